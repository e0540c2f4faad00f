//! A small target, and what is needed to fill it with a colour.

use despina_driver::neptune::{DescriptorHeap, Device12};
use despina_test_image::pipeline12::{
    constants, create_pipeline, pipeline_desc, range, root_signature_desc, set_target, table,
    target_desc,
};
use despina_test_support::{TestGuest, colours, shaders};
use despina_wire::neptune::calls::{d3d12_device as device, d3d12_graphics_command_list as list};
use despina_wire::neptune::d3d12::{
    DescriptorHeapType, DescriptorRangeType, HeapFlags, ResourceStates,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12Resource, D3d12RootSignature};
use despina_wire::neptune::types::PrimitiveTopology;
use despina_wire::neptune::{Blob, Id};
use zerocopy::IntoBytes;

pub(crate) const SIDE: u32 = 16;
pub(crate) const COMMON: ResourceStates = ResourceStates::empty();

pub(crate) fn floats(colour: u32) -> [f32; 4] {
    let [blue, green, red, _] = colour.to_le_bytes().map(|level| f32::from(level) / 255.0);
    [red, green, blue, 1.0]
}

/// The root signature has a colour, and then a table of one texture.
pub(crate) struct Canvas12 {
    pub(crate) device: Device12,
    pub(crate) texture: Id<D3d12Resource>,
    pub(crate) targets: DescriptorHeap,
    pub(crate) views: DescriptorHeap,
    pub(crate) root_signature: Id<D3d12RootSignature>,
    pub(crate) pipeline: Id<D3d12PipelineState>,
}

impl Canvas12 {
    pub(crate) fn new(guest: &TestGuest) -> Self {
        let mut device = Device12::new(&guest.process()).unwrap();
        let texture = device
            .resource(target_desc([SIDE; 2]), HeapFlags::empty())
            .unwrap();
        let targets = device.descriptor_heap(DescriptorHeapType::RTV, 2).unwrap();
        let views = device
            .descriptor_heap(DescriptorHeapType::CBV_SRV_UAV, 4)
            .unwrap();
        device
            .call(&device::CreateRenderTargetView {
                resource: texture,
                desc: None,
                descriptor: targets.cpu(0),
            })
            .unwrap();

        let one_view = range(DescriptorRangeType::SRV, 1);
        let root_signature = device
            .root_signature(root_signature_desc(vec![constants(4), table(&one_view)]))
            .unwrap();
        let pipeline = create_pipeline(
            &mut device,
            pipeline_desc(root_signature, shaders::COVER, shaders::COLOUR),
        )
        .unwrap();
        let mut canvas = Self {
            device,
            texture,
            targets,
            views,
            root_signature,
            pipeline,
        };
        canvas.begin();
        canvas
    }

    /// Sets all of the state for a draw.
    fn begin(&mut self) {
        let device = &mut self.device;
        device
            .transition(self.texture, COMMON, ResourceStates::RENDER_TARGET)
            .unwrap();
        set_target(device, self.targets.cpu(0), [SIDE; 2]).unwrap();
        device
            .record(&list::SetDescriptorHeaps {
                num_heaps: 1,
                heaps: &[self.views.id],
            })
            .unwrap();
        device
            .record(&list::SetGraphicsRootSignature {
                root_signature: self.root_signature,
            })
            .unwrap();
        device
            .record(&list::SetPipelineState {
                pipeline_state: self.pipeline,
            })
            .unwrap();
        device
            .record(&list::IASetPrimitiveTopology {
                topology: PrimitiveTopology::TRIANGLELIST,
            })
            .unwrap();
    }

    pub(crate) fn set_colour(&mut self, colour: u32) {
        let values = floats(colour);
        self.device
            .record(&list::SetGraphicsRoot32BitConstants {
                index: 0,
                num_values: 4,
                values: Blob(values.as_bytes()),
                offset: 0,
            })
            .unwrap();
    }

    pub(crate) fn draw(&mut self) {
        self.device
            .record(&list::DrawInstanced {
                vertex_count_per_instance: 3,
                instance_count: 1,
                ..Default::default()
            })
            .unwrap();
    }

    pub(crate) fn fill(&mut self, colour: u32) {
        self.set_colour(colour);
        self.draw();
    }

    /// Runs the list, returns the target's colours, and starts the next list.
    pub(crate) fn colours(&mut self) -> Vec<u32> {
        self.device
            .transition(self.texture, ResourceStates::RENDER_TARGET, COMMON)
            .unwrap();
        let (_, bytes) = self.device.read_texture(self.texture).unwrap();
        self.begin();
        colours(&bytes)
    }

    #[track_caller]
    pub(crate) fn assert_filled(&mut self, colour: u32) {
        assert_eq!(self.colours(), [colour; (SIDE * SIDE) as usize]);
    }
}
