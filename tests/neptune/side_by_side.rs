//! A program's loading threads, each with a ring of its own, beside the one that draws.

use despina_driver::neptune::{Device, Ring, texture_desc};
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, bgra, shaders};
use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::types::{BindFlags, Format};

use crate::is_resource;

/// Textures of this size are made and filled while other rings go on.
const SIDE: u32 = 1024;

fn loader(canvas: &Canvas) -> Device {
    let ring = Ring::new(canvas.device.process(), Ring::PRIMARY_SIZE).unwrap();
    Device::on(ring, canvas.device.id, canvas.device.context)
}

#[test]
fn what_other_rings_load_while_one_draws_is_whole_when_it_is_used() {
    let guest = TestGuest::default();
    let mut canvas = Canvas::new(&guest);
    let mut loaders = [(); 3].map(|()| loader(&canvas));
    let desc = texture_desc(
        SIDE,
        SIDE,
        Format::B8G8R8A8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );

    let mut loaded = Vec::new();
    for colour in 1..=12 {
        let loader = &mut loaders[colour as usize % 3];
        let shader = loader.pixel_shader(shaders::COPY).unwrap();
        let texture = loader.texture(&desc).unwrap();
        canvas.fill(colour);
        loader
            .update(texture, None, 4 * SIDE, &bgra(colour, SIDE * SIDE))
            .unwrap();
        assert_eq!(canvas.colour(), colour);
        loaded.push((colour, texture, shader));
    }

    for (colour, texture, pixel_shader) in loaded {
        canvas.sample(texture);
        let set = device_context::PSSetShader {
            pixel_shader,
            ..Default::default()
        };
        canvas.device.run(&set).unwrap();
        canvas.draw();
        assert_eq!(canvas.colour(), colour);
    }
}

#[test]
fn a_texture_that_is_released_while_it_is_still_being_made_goes_away() {
    let guest = TestGuest::with_memory(256 << 20);
    let mut canvas = Canvas::new(&guest);
    let mut loader = loader(&canvas);
    let desc = texture_desc(
        2048,
        2048,
        Format::B8G8R8A8_UNORM,
        BindFlags::SHADER_RESOURCE,
    );
    for _ in 0..40 {
        let texture = loader.texture(&desc).unwrap();
        let made = loader.ring.mark();
        canvas
            .device
            .ring
            .release(texture.erase(), &[made])
            .unwrap();
    }
    canvas.assert_healthy();

    // Together they would have been far too large.
    let last = loader.texture(&desc).unwrap();
    assert!(is_resource(&mut loader.ring, last));
}
