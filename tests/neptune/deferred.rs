//! Deferred contexts and their command lists.

use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, eventually, shaders};
use despina_wire::neptune::calls::device_context as context;
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{BindFlags, PrimitiveTopology, QueryKind, Usage};
use despina_wire::neptune::{Bool, Id};

use crate::feedback::{registered_query, result};
use crate::read_buffer;
use crate::shorthands::Shorthands;

#[test]
fn a_deferred_context_records_draws_maps_updates_and_queries_for_later() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    let (occlusion, pool) = registered_query(&mut canvas, QueryKind::OCCLUSION, 8);
    let immediate = canvas.device.context;
    let deferred = canvas.device.deferred_context();
    let buffer = canvas
        .device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[1; 4])
        .unwrap();

    canvas.device.context = Id::new(deferred.erase());
    canvas
        .device
        .target(canvas.texture.id, [16; 2], Id::NULL)
        .unwrap();
    canvas.constants = canvas.device.bound_constants(16).unwrap();
    canvas.use_shaders(shaders::COVER, shaders::COLOUR);
    canvas.device.set_topology(PrimitiveTopology::TRIANGLELIST);
    canvas
        .device
        .run(&context::Begin {
            query: occlusion.upcast(),
        })
        .unwrap();
    canvas.fill(0xde_fe44);
    canvas
        .device
        .run(&context::End {
            query: occlusion.upcast(),
        })
        .unwrap();
    canvas
        .device
        .send_update(buffer.erase(), Update::default(), Some(deferred), &[2; 4])
        .unwrap();
    canvas.device.run(&context::Flush {}).unwrap();
    let command_list = canvas.device.finish_list(Bool::FALSE);
    canvas.device.release(deferred).unwrap();
    canvas.device.context = immediate;

    assert_eq!(
        (
            canvas.colour(),
            read_buffer(&mut canvas.device, buffer, 4),
            result(&pool, 1)
        ),
        (0, vec![1; 4], None)
    );
    canvas.device.execute_list(command_list);
    assert_eq!(
        (canvas.colour(), read_buffer(&mut canvas.device, buffer, 4)),
        (0xde_fe44, vec![2; 4])
    );
    eventually("the recorded query is published", || {
        result(&pool, 1) == Some(256)
    });
}
