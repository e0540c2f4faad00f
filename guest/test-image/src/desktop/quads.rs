//! Draws rectangles with the shaders of `quads.hlsl`.

use despina_driver::Result;
use despina_driver::neptune::Device;
use despina_wire::gpu::Rect;
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::device_context as context;
use despina_wire::neptune::interfaces::{Buffer, PixelShader, Texture2D};
use despina_wire::neptune::types::PrimitiveTopology;
use zerocopy::{Immutable, IntoBytes};

use crate::pipeline::Pipeline;

/// The constant buffer of `quads.hlsl`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Constants {
    area: [f32; 4],
    screen_size: [f32; 2],
    radius: f32,
    fade: f32,
    colour: [f32; 4],
}

impl Constants {
    pub(super) fn new(area: Rect, screen: Rect, style: Style) -> Self {
        Self {
            area: [area.x, area.y, area.width, area.height].map(|number| number as f32),
            screen_size: [screen.width as f32, screen.height as f32],
            radius: style.radius,
            fade: style.fade,
            colour: style.colour,
        }
    }
}

/// How a rectangle looks.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    pub(super) colour: [f32; 4],
    /// The radius of the corners, in pixels.
    pub(super) radius: f32,
    /// How far to each side of the edge the colour fades, in pixels.
    pub(super) fade: f32,
}

pub(super) struct Quads {
    constants: Id<Buffer>,
    screen: Rect,
}

impl Quads {
    pub(super) fn new(device: &mut Device) -> Result<Self> {
        let vertex_shader =
            device.vertex_shader(include_bytes!("../../shaders/quads.quad_vs.dxbc"))?;
        device.run(&context::VSSetShader {
            vertex_shader,
            ..Default::default()
        })?;
        device.run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLESTRIP,
        })?;
        Ok(Self {
            constants: device.bound_constants(size_of::<Constants>())?,
            screen: Rect::default(),
        })
    }

    /// Makes a texture the target of the draws that follow.
    pub(super) fn begin(
        &mut self,
        device: &mut Device,
        texture: Id<Texture2D>,
        screen: Rect,
    ) -> Result<()> {
        self.screen = screen;
        // The view lives on while it is bound.
        let view = device.target(texture, [screen.width, screen.height], Id::NULL)?;
        device.release(view)
    }

    pub(super) fn draw(
        &self,
        device: &mut Device,
        pixel_shader: Id<PixelShader>,
        area: Rect,
        style: Style,
    ) -> Result<()> {
        let constants = Constants::new(area, self.screen, style);
        device.write_discarding(self.constants, constants.as_bytes())?;
        device.run(&context::PSSetShader {
            pixel_shader,
            ..Default::default()
        })?;
        device.run(&context::Draw {
            vertex_count: 4,
            start_vertex_location: 0,
        })
    }
}
