//! One application for each way in which pixels reach the compositor.

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_driver::Result;
use despina_driver::kernel::{Adapter, Allocation, GuestDevice, Surface};
use despina_driver::neptune::{Device, Process, SharedTexture, texture_desc};
use despina_wire::gpu::{PixelFormat, Rect};
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::device_context::ClearState;
use despina_wire::neptune::interfaces::PixelShader;
use despina_wire::neptune::transport::ExportInfo;
use despina_wire::neptune::types::{BindFlags, Format};
use zerocopy::IntoBytes;

use super::canvas::{Canvas, LETTER_HEIGHT, LETTER_WIDTH};
use super::quads::{Quads, Style};
use crate::cubes::Cubes;
use crate::pipeline::Pipeline;

/// Flip model: the compositor samples its back buffer.
pub(super) struct FlipModelApp {
    pub(super) device: Device,
    pub(super) back_buffer: SharedTexture,
    cubes: Cubes,
}

impl FlipModelApp {
    pub(super) fn start(adapter: &Rc<Adapter>, area: Rect) -> Result<Self> {
        let Rect { width, height, .. } = area;
        let mut device = Device::new(&Process::start(adapter)?)?;
        let desc = texture_desc(
            width,
            height,
            Format::B8G8R8A8_UNORM,
            BindFlags::RENDER_TARGET,
        );
        let back_buffer = device.shared_texture(&desc)?;
        Ok(Self {
            cubes: Cubes::new(&mut device, [width, height])?,
            back_buffer,
            device,
        })
    }

    pub(super) fn present(&mut self) -> Result<()> {
        self.cubes.draw(&mut self.device, self.back_buffer.id)?;
        self.device.finish_frame()
    }

    /// Starts a frame that never ends.
    pub(super) fn hang(&mut self) -> Result<()> {
        let device = &mut self.device;
        let whole = Rect::of_size(self.back_buffer.desc.width, self.back_buffer.desc.height);
        let endless = device.pixel_shader(include_bytes!("../../shaders/quads.endless_ps.dxbc"))?;
        device.run(&ClearState {})?;
        let mut quads = Quads::new(device)?;
        quads.begin(device, self.back_buffer.id, whole)?;
        quads.draw(device, endless, whole, Style::default())?;
        device.finish_frame()
    }

    /// Dies in the middle of a frame, with its ring running and a fence pending that nothing will
    /// fire.
    pub(super) fn kill(mut self) -> Result<()> {
        let scratch = self.device.texture(&self.back_buffer.desc)?;
        self.cubes.draw(&mut self.device, scratch)?;
        let process = self.device.process();
        let fence = process
            .transport
            .submit(process.next_event_timeline(), &[])?;
        process.end()?;
        process.adapter().wait(fence)?;
        Ok(())
    }
}

/// Blit model: the kernel copies its back buffer to guest memory, converting it, and the CPU takes
/// it from there.
pub(super) struct BlitModelApp {
    pub(super) device: Device,
    pub(super) back_buffer: SharedTexture,
    staging: Surface,
    quads: Quads,
    fractal: Id<PixelShader>,
}

impl BlitModelApp {
    pub(super) fn start(adapter: &Rc<Adapter>, area: Rect) -> Result<Self> {
        let Rect { width, height, .. } = area;
        let mut device = Device::new(&Process::start(adapter)?)?;
        let desc = texture_desc(
            width,
            height,
            Format::R8G8B8A8_UNORM,
            BindFlags::RENDER_TARGET,
        );
        Ok(Self {
            back_buffer: device.shared_texture(&desc)?,
            staging: Surface::new(adapter, PixelFormat::B8G8R8X8, width, height)?,
            quads: Quads::new(&mut device)?,
            fractal: device.pixel_shader(include_bytes!("../../shaders/quads.fractal_ps.dxbc"))?,
            device,
        })
    }

    /// Draws the Julia set of a point, and returns the staging surface's pixels.
    pub(super) fn present(&mut self, [real, imaginary]: [f32; 2]) -> Result<Vec<u8>> {
        let whole = Rect::of_size(self.staging.width, self.staging.height);
        self.quads
            .begin(&mut self.device, self.back_buffer.id, whole)?;
        // The fractal's shader takes the point in place of a colour.
        let style = Style {
            colour: [real, imaginary, 0.0, 0.0],
            ..Style::default()
        };
        self.quads
            .draw(&mut self.device, self.fractal, whole, style)?;
        self.device.finish_frame()?;

        let source = self.back_buffer.as_allocation();
        let runtime = self.device.process().runtime()?;
        runtime.blit(&source, &Allocation::Paged(self.staging), &[whole])?;
        Ok(self.staging.pixels())
    }
}

/// GDI: the CPU draws in a shadow surface, and the kernel copies it to a surface that the
/// compositor has opened.
pub(super) struct Console {
    kernel: GuestDevice,
    shadow: Surface,
    surface: Surface,
    pub(super) canvas: Canvas,
    next_line: u32,
}

impl Console {
    const MARGIN: u32 = 16;
    const LINE_HEIGHT: u32 = LETTER_HEIGHT + 10;
    const BACKGROUND: u32 = 0xff0d_1018;
    const PROMPT_COLOUR: u32 = 0xff5a_d878;
    const TEXT_COLOUR: u32 = 0xffc4_cce0;

    pub(super) fn start(adapter: &Rc<Adapter>, area: Rect) -> Result<Self> {
        let Rect { width, height, .. } = area;
        let surface = || Surface::new(adapter, PixelFormat::B8G8R8A8, width, height);
        let console = Self {
            kernel: GuestDevice::new(adapter),
            shadow: surface()?,
            surface: surface()?,
            canvas: Canvas::new(width, height, Self::BACKGROUND),
            next_line: Self::MARGIN,
        };
        console.show(Rect::of_size(width, height))?;
        Ok(console)
    }

    /// Describes the surface as Triton describes one that was never exported.
    pub(super) fn as_texture(&self) -> SharedTexture {
        let Surface {
            resource,
            width,
            height,
            ..
        } = self.surface;
        let desc = texture_desc(
            width,
            height,
            Format::B8G8R8A8_UNORM,
            BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET,
        );
        SharedTexture {
            id: Id::NULL,
            resource,
            desc,
            info: ExportInfo {
                plane_count: 1,
                ..ExportInfo::default()
            },
        }
    }

    pub(super) fn print(&mut self, line: &str) -> Result<()> {
        let y = self.next_line;
        self.next_line += Self::LINE_HEIGHT;
        self.canvas.write(Self::MARGIN, y, Self::PROMPT_COLOUR, ">");
        self.canvas
            .write(Self::MARGIN + 2 * LETTER_WIDTH, y, Self::TEXT_COLOUR, line);
        self.show(Rect {
            x: Self::MARGIN,
            y,
            width: self.canvas.width - Self::MARGIN,
            height: LETTER_HEIGHT,
        })
    }

    /// Paints the whole surface afresh, as GDI does after a reset of the GPU.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.canvas.pixels.fill(Self::BACKGROUND);
        self.next_line = Self::MARGIN;
        self.show(Rect::of_size(self.surface.width, self.surface.height))
    }

    fn show(&self, dirty: Rect) -> Result<()> {
        self.shadow.backing.write(self.canvas.pixels.as_bytes());
        self.kernel.blit(
            &Allocation::Paged(self.shadow),
            &Allocation::Primary(self.surface),
            &[dirty],
        )
    }
}
