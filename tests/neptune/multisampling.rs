//! Drawing to multisampled textures, and resolving them.

use despina_driver::neptune::texture_desc;
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, shaders};
use despina_wire::neptune::Id;
use despina_wire::neptune::types::{BindFlags, Format, RtvDimension};

use crate::shorthands::{Shorthands, multisampled};

#[test]
fn multisampling_resolves_an_edge_into_a_shared_texture() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let desc = multisampled(texture_desc(
        16,
        16,
        Format::B8G8R8A8_UNORM,
        BindFlags::RENDER_TARGET,
    ));
    let samples = canvas.device.texture(&desc).unwrap();
    canvas.view = canvas.device.target(samples, [16; 2], Id::NULL).unwrap();
    canvas.clear(0);
    canvas.use_shaders(shaders::TRIANGLE, shaders::COLOUR);
    canvas.fill(0x00_00fe);
    let picture = canvas.texture.id.upcast();
    canvas
        .device
        .resolve(picture, samples.upcast(), desc.format);
    let pixels = canvas.pixels();
    assert_eq!([pixels[0], pixels[15], pixels[255]], [0xfe, 0x7f, 0]);
}

#[test]
fn a_plain_2d_view_of_a_multisampled_texture_reaches_all_samples() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let format = Format::B8G8R8A8_UNORM;
    let desc = texture_desc(Canvas::SIDE, Canvas::SIDE, format, BindFlags::RENDER_TARGET);
    let resource = device.texture(&multisampled(desc)).unwrap().upcast();
    let view = device.target_view(resource, format, RtvDimension::TEXTURE2D, [0; 3]);
    device.clear_target(view, [0.0, 1.0, 0.0, 1.0]);
    device.resolve(canvas.texture.id.upcast(), resource, format);
    assert_eq!(canvas.colour(), 0x00_ff00);
}
