//! The virtio-gpu device behind its PCI function, driven by the models of Windows's drivers.

mod blits;
mod frozen;
mod hostmem;
mod limits;
mod pci;
mod process;
mod requests;
mod screen;
mod traces;

use despina_driver::kernel::{Adapter, Allocation, Surface};
use despina_gpu::DisplaySize;
use despina_test_support::{Rig, bgra};
use despina_wire::gpu::{Body, CommandType, ContextId, PixelFormat, Rect, TransferToHost3d};

const NO_CONTEXT: ContextId = ContextId(0);

/// The type of a request's reply.
fn response(adapter: &Adapter, context: ContextId, body: &impl Body) -> CommandType {
    adapter
        .wait(adapter.send(context, body, &[]).unwrap())
        .unwrap()
        .header
        .kind
}

/// A surface whose pixels on the host, and in its pages, are all one colour.
fn filled(rig: &Rig, width: u32, height: u32, colour: u32) -> Surface {
    let surface = Surface::new(&rig.adapter, PixelFormat::B8G8R8A8, width, height).unwrap();
    surface.backing.write(&bgra(colour, width * height));
    rig.adapter
        .call(
            NO_CONTEXT,
            &TransferToHost3d {
                transfer: surface.transfer(Rect::of_size(width, height)),
            },
        )
        .unwrap();
    surface
}

fn show(rig: &Rig, source: &Allocation) {
    rig.adapter
        .wait(rig.adapter.flip(source).unwrap())
        .unwrap()
        .check()
        .unwrap();
}

/// Checks the screen's size, and that it has one colour within `rect` and another everywhere else.
#[track_caller]
fn assert_screen(rig: &Rig, size: [u32; 2], background: u32, (rect, colour): (Rect, u32)) {
    let (shown_size, pixels) = rig.screen();
    assert_eq!(shown_size, size);
    for (index, pixel) in (0..).zip(pixels) {
        let is_inside = rect
            .intersection(&Rect {
                x: index % size[0],
                y: index / size[0],
                width: 1,
                height: 1,
            })
            .is_some();
        assert!(
            pixel == if is_inside { colour } else { background },
            "pixel {index} is {pixel:#x}"
        );
    }
}

fn assert_follows_up_to_a_named_size(rig: &Rig) {
    for (size, [width, height]) in [
        (DisplaySize::nearest(3840, 2160), [2730, 1535]),
        (DisplaySize::exact(3840, 2160).unwrap(), [3840, 2160]),
        (DisplaySize::nearest(3800, 2000), [3800, 2000]),
        (DisplaySize::nearest(7680, 4320), [3840, 2160]),
    ] {
        rig.machine.hardware.gpu.set_display_size(size);
        assert_eq!(
            rig.adapter.await_display_event(),
            Ok(Rect::of_size(width, height))
        );
    }
}

#[track_caller]
fn assert_plain_screen(rig: &Rig, size: [u32; 2], colour: u32) {
    assert_screen(rig, size, colour, (Rect::default(), 0));
}
