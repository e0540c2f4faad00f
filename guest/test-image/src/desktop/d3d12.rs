//! A desktop with one application that draws with Direct3D 12. The compositor has Direct3D 11.

use alloc::rc::Rc;
use alloc::vec;

use despina_driver::Result;
use despina_driver::kernel::Adapter;
use despina_driver::neptune::{DescriptorHeap, Device12, Process, SharedTexture};
use despina_wire::gpu::Rect;
use despina_wire::neptune::calls::{d3d12_device as device, d3d12_graphics_command_list as list};
use despina_wire::neptune::d3d12::{
    DescriptorHeapType, DescriptorRangeType, HeapFlags, ResourceDesc, ResourceStates,
    TextureCopyLocation,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12Resource, D3d12RootSignature};
use despina_wire::neptune::types::PrimitiveTopology;
use despina_wire::neptune::{Blob, Id};
use zerocopy::IntoBytes;

use super::canvas::Canvas;
use super::compositor::Compositor;
use super::quads::{Constants, Style};
use super::{FIRST_MODE, change_mode, check_window, pixels_of};
use crate::pipeline12::{
    FORMAT, constants, create_pipeline, pipeline_desc, range, root_signature_desc, set_target,
    table, target_desc,
};
use crate::{Failure, Message, checksum};

const WINDOW: Rect = Rect {
    x: 152,
    y: 150,
    width: 720,
    height: 450,
};

/// Where the caption is in the window. Its rows need no padding in a buffer.
const CAPTION: Rect = Rect {
    x: 24,
    y: 392,
    width: 384,
    height: 34,
};

const CONSTANT_WORDS: u32 = 12;
const COMMON: ResourceStates = ResourceStates::empty();

struct Application {
    device: Device12,
    back_buffer: Id<D3d12Resource>,
    /// As Triton does, it presents by a copy to a shared twin of its back buffer.
    twin: Id<D3d12Resource>,
    shared: SharedTexture,
    targets: DescriptorHeap,
    views: DescriptorHeap,
    root_signature: Id<D3d12RootSignature>,
    fractal: Id<D3d12PipelineState>,
    picture: Id<D3d12PipelineState>,
}

impl Application {
    fn start(adapter: &Rc<Adapter>, caption: &Canvas) -> Result<Self> {
        let mut device = Device12::new(&Process::start(adapter)?)?;
        let desc = target_desc([WINDOW.width, WINDOW.height]);
        let back_buffer = device.resource(desc, HeapFlags::empty())?;
        let (twin, shared) = device.shared_texture(desc)?;
        let targets = device.descriptor_heap(DescriptorHeapType::RTV, 1)?;
        device.call(&device::CreateRenderTargetView {
            resource: back_buffer,
            desc: None,
            descriptor: targets.cpu(0),
        })?;

        let views = device.descriptor_heap(DescriptorHeapType::CBV_SRV_UAV, 1)?;
        let resource = upload_caption(&mut device, caption)?;
        device.call(&device::CreateShaderResourceView {
            resource,
            desc: None,
            descriptor: views.cpu(0),
        })?;

        let one_view = range(DescriptorRangeType::SRV, 1);
        let root_signature = device.root_signature(root_signature_desc(vec![
            constants(CONSTANT_WORDS),
            table(&one_view),
        ]))?;
        let mut pipeline = |pixel_shader| {
            let vertex_shader = include_bytes!("../../shaders/quads.quad_vs.dxbc");
            create_pipeline(
                &mut device,
                pipeline_desc(root_signature, vertex_shader, pixel_shader),
            )
        };
        let fractal = pipeline(include_bytes!("../../shaders/quads.fractal_ps.dxbc"))?;
        let picture = pipeline(include_bytes!("../../shaders/quads.picture_ps.dxbc"))?;
        Ok(Self {
            device,
            back_buffer,
            twin,
            shared,
            targets,
            views,
            root_signature,
            fractal,
            picture,
        })
    }

    /// Draws the Julia set of a point, with the caption on top.
    fn present(&mut self, [real, imaginary]: [f32; 2]) -> Result<()> {
        let device = &mut self.device;
        device.transition(self.back_buffer, COMMON, ResourceStates::RENDER_TARGET)?;
        set_target(device, self.targets.cpu(0), [WINDOW.width, WINDOW.height])?;
        device.record(&list::SetDescriptorHeaps {
            num_heaps: 1,
            heaps: &[self.views.id],
        })?;
        device.record(&list::SetGraphicsRootSignature {
            root_signature: self.root_signature,
        })?;
        device.record(&list::SetGraphicsRootDescriptorTable {
            index: 1,
            base_descriptor: self.views.gpu(0),
        })?;
        device.record(&list::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLESTRIP,
        })?;

        let whole = Rect::of_size(WINDOW.width, WINDOW.height);
        // The fractal's shader takes the point in place of a colour.
        for (pipeline_state, area, colour) in [
            (self.fractal, whole, [real, imaginary, 0.0, 0.0]),
            (self.picture, CAPTION, [1.0; 4]),
        ] {
            let constants = Constants::new(
                area,
                whole,
                Style {
                    colour,
                    ..Style::default()
                },
            );
            let values = Blob(constants.as_bytes());
            device.record(&list::SetPipelineState { pipeline_state })?;
            device.record(&list::SetGraphicsRoot32BitConstants {
                index: 0,
                num_values: CONSTANT_WORDS,
                values,
                offset: 0,
            })?;
            device.record(&list::DrawInstanced {
                vertex_count_per_instance: 4,
                instance_count: 1,
                ..Default::default()
            })?;
        }
        device.transition(self.back_buffer, ResourceStates::RENDER_TARGET, COMMON)?;
        device.record(&list::CopyResource {
            dst_resource: self.twin,
            src_resource: self.back_buffer,
        })?;
        device.finish()
    }
}

/// Makes a texture of the caption, by way of a buffer in the guest's memory.
fn upload_caption(device: &mut Device12, caption: &Canvas) -> Result<Id<D3d12Resource>> {
    let desc = ResourceDesc::texture(CAPTION.width, CAPTION.height, FORMAT);
    let texture = device.resource(desc, HeapFlags::empty())?;
    let (placed, _) = device.footprint(desc)?;
    let buffer = device.upload(caption.pixels.as_bytes())?;
    device.transition(texture, COMMON, ResourceStates::COPY_DEST)?;
    device.record(&list::CopyTextureRegion {
        dst: Some(TextureCopyLocation::subresource(texture, 0)),
        src: Some(TextureCopyLocation::footprint(buffer.id, placed)),
        ..Default::default()
    })?;
    device.transition(
        texture,
        ResourceStates::COPY_DEST,
        ResourceStates::PIXEL_SHADER_RESOURCE,
    )?;
    Ok(texture)
}

/// Shows two frames, and checks each. Returns the message that says that it passed.
pub(crate) fn run(
    adapter: &Rc<Adapter>,
    tell: &mut dyn FnMut(Message<'_>),
) -> core::result::Result<Message<'static>, Failure> {
    let mut caption = Canvas::new(CAPTION.width, CAPTION.height, 0xff0d_1018);
    caption.write(12, 10, 0xff5a_d878, "Drawn with Direct3D 12");
    let mut application = Application::start(adapter, &caption)?;
    tell(Message::Progress("the Direct3D 12 application has started"));

    let mut compositor = Compositor::start(adapter)?;
    compositor.set_mode(change_mode(adapter, FIRST_MODE, tell)?)?;
    let opened = compositor.device.open(&application.shared)?;
    let window = compositor.add_window("Fractal - Direct3D 12", opened, WINDOW)?;

    let mut shown = None;
    for point in [[-0.4, 0.6], [-0.79, 0.165]] {
        application.present(point)?;
        compositor.present(&[&window])?;

        let (_, drawn) = application.device.read_texture(application.back_buffer)?;
        check_window(
            pixels_of(WINDOW, &drawn),
            CAPTION,
            caption.pixels.as_bytes(),
            "the caption is not what was uploaded",
        )?;
        let (_, bytes) = compositor.read_screen()?;
        let screen = pixels_of(FIRST_MODE, &bytes);
        check_window(screen, WINDOW, &drawn, "the window is not what was drawn")?;
        if shown.replace(checksum(screen)) == Some(checksum(screen)) {
            return Err(Failure::Check("the fractal does not change"));
        }
    }
    Ok(Message::Passed {
        checksum: shown.unwrap_or_default(),
    })
}
