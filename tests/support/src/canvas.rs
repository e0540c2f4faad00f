//! A device that is ready to draw over a small texture.

use despina_driver::neptune::{Device, SharedTexture, texture_desc};
use despina_test_image::Pipeline;
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::device_context as context;
use despina_wire::neptune::interfaces::{Buffer, RenderTargetView, Texture2D};
use despina_wire::neptune::types::{BindFlags, Format, PrimitiveTopology};
use zerocopy::IntoBytes;

use crate::{TestGuest, colours, shaders};

/// An opaque `0xRRGGBB` as a shader takes it.
fn as_floats(colour: u32) -> [f32; 4] {
    let [blue, green, red, _] = colour.to_le_bytes();
    [red, green, blue, u8::MAX].map(|channel| f32::from(channel) / 255.0)
}

/// A render target, with shaders that cover it in one colour at each draw.
pub struct Canvas {
    pub device: Device,
    pub texture: SharedTexture,
    pub view: Id<RenderTargetView>,
    /// The constant buffer from which the pixel shader takes its colour.
    pub constants: Id<Buffer>,
}

impl Canvas {
    /// The width and the height that `new` gives.
    pub const SIDE: u32 = 16;

    /// A small canvas, in a guest process of its own.
    pub fn new(guest: &TestGuest) -> Self {
        Self::on_device(guest.device(), [Self::SIDE; 2], Format::B8G8R8A8_UNORM)
    }

    pub fn on_device(mut device: Device, size: [u32; 2], format: Format) -> Self {
        let [width, height] = size;
        let desc = texture_desc(width, height, format, BindFlags::RENDER_TARGET);
        let texture = device.shared_texture(&desc).unwrap();
        let view = device.target(texture.id, size, Id::NULL).unwrap();
        let constants = device.bound_constants(16).unwrap();
        let set_topology = context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLELIST,
        };
        device.run(&set_topology).unwrap();

        let mut canvas = Self {
            device,
            texture,
            view,
            constants,
        };
        canvas.use_shaders(shaders::COVER, shaders::COLOUR);
        canvas
    }

    pub fn use_shaders(&mut self, vertex: &[u8], pixel: &[u8]) {
        let set_vertex_shader = context::VSSetShader {
            vertex_shader: self.device.vertex_shader(vertex).unwrap(),
            ..Default::default()
        };
        let set_pixel_shader = context::PSSetShader {
            pixel_shader: self.device.pixel_shader(pixel).unwrap(),
            ..Default::default()
        };
        self.device.run(&set_vertex_shader).unwrap();
        self.device.run(&set_pixel_shader).unwrap();
    }

    /// Sets the colour of later draws, as `0xRRGGBB`.
    pub fn set_colour(&mut self, colour: u32) {
        self.device
            .write_discarding(self.constants, as_floats(colour).as_bytes())
            .unwrap();
    }

    /// Draws one triangle, which covers the canvas.
    pub fn draw(&mut self) {
        let draw = context::Draw {
            vertex_count: 3,
            start_vertex_location: 0,
        };
        self.device.run(&draw).unwrap();
    }

    pub fn fill(&mut self, colour: u32) {
        self.set_colour(colour);
        self.draw();
    }

    pub fn clear(&mut self, colour: u32) {
        let clear = context::ClearRenderTargetView {
            render_target_view: self.view,
            color_rgba: as_floats(colour),
        };
        self.device.run(&clear).unwrap();
    }

    /// Has later draws copy another texture of this device.
    pub fn sample(&mut self, texture: Id<Texture2D>) {
        self.use_shaders(shaders::COVER, shaders::COPY);
        let view = self.device.shader_view(texture).unwrap();
        self.device.bind_picture(view).unwrap();
        self.device.release(view).unwrap();
    }

    /// Reads back each pixel's colour, as `0xRRGGBB`.
    pub fn pixels(&mut self) -> Vec<u32> {
        let (_, bytes) = self.device.read_texture(self.texture.id).unwrap();
        colours(&bytes)
    }

    /// The colour of every pixel, which must be the same.
    #[track_caller]
    pub fn colour(&mut self) -> u32 {
        let pixels = self.pixels();
        assert!(
            pixels.iter().all(|&pixel| pixel == pixels[0]),
            "the canvas has several colours: {pixels:x?}"
        );
        pixels[0]
    }

    /// Shows that the context and its device still work.
    #[track_caller]
    pub fn assert_healthy(&mut self) {
        self.fill(0x13_57_9b);
        assert_eq!(self.colour(), 0x13_57_9b);
    }
}
