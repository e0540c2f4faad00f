//! The requests and the checks of the screen that several of these tests use.

use despina_driver::kernel::{Adapter, Allocation, Surface};
use despina_gpu::DisplaySize;
use despina_test_support::{TestGuest, bgra};
use despina_wire::gpu::{Body, CommandType, ContextId, PixelFormat, Rect, TransferToHost3d};

pub(crate) const NO_CONTEXT: ContextId = ContextId(0);

/// The type of a request's reply.
pub(crate) fn response(adapter: &Adapter, context: ContextId, body: &impl Body) -> CommandType {
    let request = adapter.send(context, body, &[]).unwrap();
    adapter.wait(request).unwrap().header.kind
}

/// A surface whose pixels on the host, and in its pages, are all one colour.
pub(crate) fn filled(guest: &TestGuest, width: u32, height: u32, colour: u32) -> Surface {
    let surface = Surface::new(&guest.adapter, PixelFormat::B8G8R8A8, width, height).unwrap();
    surface.backing.write(&bgra(colour, width * height));
    let transfer = surface.transfer(Rect::of_size(width, height));
    guest
        .adapter
        .call(NO_CONTEXT, &TransferToHost3d { transfer })
        .unwrap();
    surface
}

/// Puts an allocation on the screen, and waits until it is there.
pub(crate) fn show(guest: &TestGuest, source: &Allocation) {
    let flip = guest.adapter.flip(source).unwrap();
    guest.adapter.wait(flip).unwrap().check().unwrap();
}

/// Checks the screen's size, and that it has one colour within `rect` and another everywhere else.
#[track_caller]
pub(crate) fn assert_screen(
    guest: &TestGuest,
    size: [u32; 2],
    background: u32,
    (rect, colour): (Rect, u32),
) {
    let (shown_size, pixels) = guest.screen();
    assert_eq!(shown_size, size);
    for (index, pixel) in (0..).zip(pixels) {
        let place = Rect {
            x: index % size[0],
            y: index / size[0],
            width: 1,
            height: 1,
        };
        let is_inside = rect.intersection(&place).is_some();
        let expected = if is_inside { colour } else { background };
        assert!(pixel == expected, "pixel {index} is {pixel:#x}");
    }
}

/// Checks that the guest is asked for the host's size, up to a limit that an exact size raises.
pub(crate) fn assert_follows_up_to_a_named_size(guest: &TestGuest) {
    for (size, [width, height]) in [
        (DisplaySize::nearest(3840, 2160), [2730, 1535]),
        (DisplaySize::exact(3840, 2160).unwrap(), [3840, 2160]),
        (DisplaySize::nearest(3800, 2000), [3800, 2000]),
        (DisplaySize::nearest(7680, 4320), [3840, 2160]),
    ] {
        guest.machine.hardware.gpu.set_display_size(size);
        assert_eq!(
            guest.adapter.await_display_event(),
            Ok(Rect::of_size(width, height))
        );
    }
}

#[track_caller]
pub(crate) fn assert_plain_screen(guest: &TestGuest, size: [u32; 2], colour: u32) {
    assert_screen(guest, size, colour, (Rect::default(), 0));
}
