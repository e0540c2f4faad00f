//! The process that puts windows together on the screen.

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_driver::Result;
use despina_driver::kernel::Adapter;
use despina_driver::neptune::{Device, Process, SharedTexture, texture_desc};
use despina_wire::gpu::Rect;
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::interfaces::{PixelShader, ShaderResourceView, Texture2D};
use despina_wire::neptune::types::{
    BindFlags, Blend, BlendDesc, BlendOp, Format, MiscFlags, RenderTargetBlendDesc, Texture2dDesc,
};
use despina_wire::neptune::{Bool, Id, Omissible};
use zerocopy::IntoBytes;

use super::canvas::{Canvas, LETTER_HEIGHT, LETTER_WIDTH};
use super::quads::{Quads, Style};
use crate::pipeline::Pipeline;

const TITLE_HEIGHT: u32 = 34;
const BORDER: u32 = 4;
const BUTTON: u32 = 12;
const SHADOW_OFFSET: u32 = 12;
const TITLE_COLOUR: u32 = 0xffd8_def0;
const SHADOW: Style = Style {
    colour: [0.0, 0.0, 0.0, 0.55],
    radius: 28.0,
    fade: 26.0,
};
const FRAME: Style = Style {
    colour: [0.15, 0.17, 0.23, 1.0],
    radius: 9.0,
    fade: 0.7,
};
const BUTTON_COLOURS: [[f32; 4]; 3] = [
    [1.0, 0.38, 0.34, 1.0],
    [1.0, 0.76, 0.2, 1.0],
    [0.3, 0.82, 0.4, 1.0],
];
const OPAQUE: Style = Style {
    colour: [1.0; 4],
    radius: 0.0,
    fade: 0.0,
};

pub(super) struct Window {
    /// Where the window's contents are on the screen.
    pub(super) area: Rect,
    texture: Id<Texture2D>,
    contents: Id<ShaderResourceView>,
    title: Id<ShaderResourceView>,
    title_width: u32,
}

pub(super) struct Compositor {
    pub(super) device: Device,
    quads: Quads,
    wallpaper: Id<PixelShader>,
    panel: Id<PixelShader>,
    picture: Id<PixelShader>,
    /// The first is drawn into next, and the last is on the screen.
    primaries: Vec<SharedTexture>,
}

impl Compositor {
    pub(super) fn start(adapter: &Rc<Adapter>) -> Result<Self> {
        let mut device = Device::new(&Process::start(adapter)?)?;
        let over = RenderTargetBlendDesc {
            blend_enable: Bool::TRUE,
            src_blend: Blend::SRC_ALPHA,
            dest_blend: Blend::INV_SRC_ALPHA,
            blend_op: BlendOp::ADD,
            src_blend_alpha: Blend::ONE,
            dest_blend_alpha: Blend::ONE,
            blend_op_alpha: BlendOp::MAX,
            render_target_write_mask: 0xf,
        };
        let blend_state_desc = Some(BlendDesc {
            render_target: [over; 8],
            ..BlendDesc::default()
        });
        let blend_state = device.create(|blend_state| device::CreateBlendState {
            blend_state_desc,
            blend_state,
        })?;
        device.run(&context::OMSetBlendState {
            blend_state,
            blend_factor: Omissible(None),
            sample_mask: u32::MAX,
        })?;
        Ok(Self {
            quads: Quads::new(&mut device)?,
            wallpaper: device
                .pixel_shader(include_bytes!("../../shaders/quads.wallpaper_ps.dxbc"))?,
            panel: device.pixel_shader(include_bytes!("../../shaders/quads.panel_ps.dxbc"))?,
            picture: device.pixel_shader(include_bytes!("../../shaders/quads.picture_ps.dxbc"))?,
            primaries: Vec::new(),
            device,
        })
    }

    /// Makes primaries of a new size. The old ones go first, though one of them is still on the
    /// screen.
    pub(super) fn set_mode(&mut self, mode: Rect) -> Result<()> {
        for old in core::mem::take(&mut self.primaries) {
            self.device.release(old.id)?;
            self.device.process().runtime()?.close(old.resource)?;
        }
        let desc = texture_desc(
            mode.width,
            mode.height,
            Format::B8G8R8A8_UNORM,
            BindFlags::RENDER_TARGET,
        );
        let desc = Texture2dDesc {
            misc_flags: MiscFlags::LINEAR_EXPORT,
            ..desc
        };
        self.primaries = [
            self.device.shared_texture(&desc)?,
            self.device.shared_texture(&desc)?,
        ]
        .into();
        Ok(())
    }

    pub(super) fn add_window(
        &mut self,
        title: &str,
        texture: Id<Texture2D>,
        area: Rect,
    ) -> Result<Window> {
        let device = &mut self.device;
        let mut text = Canvas::new(title.bytes().map(|_| LETTER_WIDTH).sum(), LETTER_HEIGHT, 0);
        text.write(0, 0, TITLE_COLOUR, title);
        let lettering = device.texture(&texture_desc(
            text.width,
            LETTER_HEIGHT,
            Format::B8G8R8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        ))?;
        device.update(lettering, None, text.width * 4, text.pixels.as_bytes())?;
        let title = device.shader_view(lettering)?;
        let contents = device.shader_view(texture)?;
        device.release(lettering)?;
        Ok(Window {
            area,
            texture,
            contents,
            title,
            title_width: text.width,
        })
    }

    pub(super) fn remove_window(&mut self, window: Window) -> Result<()> {
        self.device.release(window.title)?;
        self.device.release(window.contents)?;
        self.device.release(window.texture)
    }

    /// Draws a frame and flips to it. The last window is on top.
    pub(super) fn present(&mut self, windows: &[&Window]) -> Result<()> {
        let primary = self.primaries[0];
        let screen = Rect::of_size(primary.desc.width, primary.desc.height);
        self.quads.begin(&mut self.device, primary.id, screen)?;
        self.quads
            .draw(&mut self.device, self.wallpaper, screen, OPAQUE)?;
        for window in windows {
            self.draw_window(window)?;
        }
        self.device.finish_frame()?;

        self.primaries.rotate_left(1);
        let adapter = self.device.process().adapter();
        let flip = adapter.flip(&primary.as_allocation())?;
        adapter.wait(flip)?.check()?;
        Ok(())
    }

    fn draw_window(&mut self, window: &Window) -> Result<()> {
        let device = &mut self.device;
        let Rect {
            x,
            y,
            width,
            height,
        } = window.area;

        let frame = Rect {
            x: x - BORDER,
            y: y - TITLE_HEIGHT,
            width: width + 2 * BORDER,
            height: height + TITLE_HEIGHT + BORDER,
        };
        let shadow = Rect {
            y: frame.y + SHADOW_OFFSET,
            ..frame
        };
        self.quads.draw(device, self.panel, shadow, SHADOW)?;
        self.quads.draw(device, self.panel, frame, FRAME)?;

        for (place, colour) in (1..).zip(BUTTON_COLOURS) {
            let button = Rect {
                x: x + width - 2 * BUTTON * place,
                y: frame.y + (TITLE_HEIGHT - BUTTON) / 2,
                width: BUTTON,
                height: BUTTON,
            };
            let round = Style {
                colour,
                radius: BUTTON as f32 / 2.0,
                ..FRAME
            };
            self.quads.draw(device, self.panel, button, round)?;
        }

        let title = Rect {
            x: x + BUTTON,
            y: frame.y + (TITLE_HEIGHT - LETTER_HEIGHT) / 2,
            width: window.title_width,
            height: LETTER_HEIGHT,
        };
        device.bind_picture(window.title)?;
        self.quads
            .draw(device, self.picture, title, Style::default())?;
        device.bind_picture(window.contents)?;
        self.quads.draw(device, self.picture, window.area, OPAQUE)?;
        device.bind_picture(Id::NULL)
    }

    /// The size and the pixels of the frame that is on the screen.
    pub(super) fn read_screen(&mut self) -> Result<(Texture2dDesc, Vec<u8>)> {
        self.device.read_texture(self.primaries[1].id)
    }
}
