//! A device that is ready to draw over a small texture.

use despina_driver::neptune::{Device, SharedTexture, texture_desc};
use despina_test_image::Pipeline;
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::device_context as context;
use despina_wire::neptune::interfaces::{Buffer, RenderTargetView, Texture2D};
use despina_wire::neptune::types::{BindFlags, Format, PrimitiveTopology};
use zerocopy::IntoBytes;

use crate::{Rig, colours, shaders};

/// An opaque `0xRRGGBB` as a shader takes it.
fn as_floats(colour: u32) -> [f32; 4] {
    let [blue, green, red, _] = colour.to_le_bytes();
    [red, green, blue, u8::MAX].map(|channel| f32::from(channel) / 255.0)
}

/// An image of one opaque `0xRRGGBB`, with blue first.
pub fn bgra(colour: u32, pixels: u32) -> Vec<u8> {
    (colour | 0xff00_0000).to_le_bytes().repeat(pixels as usize)
}

pub struct Canvas {
    pub device: Device,
    pub texture: SharedTexture,
    pub view: Id<RenderTargetView>,
    pub constants: Id<Buffer>,
}

impl Canvas {
    pub const SIDE: u32 = 16;

    pub fn new(rig: &Rig) -> Self {
        Self::of(rig.device(), [Self::SIDE; 2], Format::B8G8R8A8_UNORM)
    }

    pub fn of(mut device: Device, size: [u32; 2], format: Format) -> Self {
        let texture = device
            .shared_texture(&texture_desc(
                size[0],
                size[1],
                format,
                BindFlags::RENDER_TARGET,
            ))
            .unwrap();
        let view = device.target(texture.id, size, Id::NULL).unwrap();
        let constants = device.bound_constants(16).unwrap();
        device
            .run(&context::IASetPrimitiveTopology {
                topology: PrimitiveTopology::TRIANGLELIST,
            })
            .unwrap();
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
        let device = &mut self.device;
        let vertex_shader = device.vertex_shader(vertex).unwrap();
        let pixel_shader = device.pixel_shader(pixel).unwrap();
        device
            .run(&context::VSSetShader {
                vertex_shader,
                ..Default::default()
            })
            .unwrap();
        device
            .run(&context::PSSetShader {
                pixel_shader,
                ..Default::default()
            })
            .unwrap();
    }

    pub fn set_colour(&mut self, colour: u32) {
        self.device
            .write_discarding(self.constants, as_floats(colour).as_bytes())
            .unwrap();
    }

    pub fn draw(&mut self) {
        self.device
            .run(&context::Draw {
                vertex_count: 3,
                start_vertex_location: 0,
            })
            .unwrap();
    }

    pub fn fill(&mut self, colour: u32) {
        self.set_colour(colour);
        self.draw();
    }

    pub fn clear(&mut self, colour: u32) {
        self.device
            .run(&context::ClearRenderTargetView {
                render_target_view: self.view,
                color_rgba: as_floats(colour),
            })
            .unwrap();
    }

    /// Has later draws copy another texture of this device.
    pub fn sample(&mut self, texture: Id<Texture2D>) {
        self.use_shaders(shaders::COVER, shaders::COPY);
        let view = self.device.shader_view(texture).unwrap();
        self.device.bind_picture(view).unwrap();
        self.device.release(view).unwrap();
    }

    pub fn pixels(&mut self) -> Vec<u32> {
        colours(&self.device.read_texture(self.texture.id).unwrap().1)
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
