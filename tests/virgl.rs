//! virgl, through the system's virglrenderer, with commands written by hand. Mesa's own drivers are
//! in `emulated_host`.
//!
//! A process loads the library once, so this is one test.

use despina_driver::kernel::{Adapter, Allocation, Delivery, Driver, Surface};
use despina_simulator::Simulator;
use despina_test_support::{TestGuest, bgra, colours, needs};
use despina_virgl::{LoadError, Options};
use despina_vmm::HostmemSize;
use despina_wire::gpu::{
    CapsetId, ContextAttach, ContextCreate, ContextId, PixelFormat, Rect, ResourceUnref, Submit,
    TransferFromHost3d, TransferToHost3d,
};
use zerocopy::IntoBytes;

const CONTEXT: ContextId = ContextId(1);

/// Returns whether the device reports success, which it only does once the GPU has finished.
fn submit(guest: &TestGuest, words: &[u32]) -> bool {
    let submit = Submit {
        size: words.as_bytes().len().try_into().unwrap(),
        padding: 0,
    };
    guest
        .adapter
        .wait(
            guest
                .adapter
                .send(CONTEXT, &submit, words.as_bytes())
                .unwrap(),
        )
        .unwrap()
        .check()
        .is_ok()
}

fn show(guest: &TestGuest, surface: Surface) -> Vec<u32> {
    guest
        .adapter
        .wait(guest.adapter.flip(&Allocation::Primary(surface)).unwrap())
        .unwrap()
        .check()
        .unwrap();
    guest.screen().1
}

fn draw_and_show(guest: &TestGuest) {
    let adapter = &guest.adapter;
    let whole = Rect::of_size(8, 4);
    assert!(
        adapter
            .capset(CapsetId::VIRGL2)
            .unwrap()
            .iter()
            .any(|&byte| byte != 0)
    );
    adapter.call(CONTEXT, &ContextCreate::default()).unwrap();
    let surface = Surface::new(adapter, PixelFormat::B8G8R8A8, whole.width, whole.height).unwrap();
    let resource = surface.resource;
    adapter
        .call(
            CONTEXT,
            &ContextAttach {
                resource,
                padding: 0,
            },
        )
        .unwrap();

    let stripes = [bgra(0x11_2233, 8), bgra(0x44_5566, 24)].concat();
    surface.backing.write(&stripes);
    adapter
        .call(
            CONTEXT,
            &TransferToHost3d {
                transfer: surface.transfer(whole),
            },
        )
        .unwrap();
    assert_eq!(show(guest, surface), colours(&stripes));

    let one = 1_f32.to_bits();
    let make_view = [
        5 << 16 | 8 << 8 | 1,
        7,
        resource.0,
        PixelFormat::B8G8R8A8.0,
        0,
        0,
    ];
    let bind_it = [3 << 16 | 5, 1, 0, 7];
    let clear_to_yellow = [8 << 16 | 7, 4, one, one, 0, one, 0, 0, 0];
    assert!(submit(
        guest,
        &[&make_view[..], &bind_it, &clear_to_yellow].concat()
    ));
    adapter
        .call(
            CONTEXT,
            &TransferFromHost3d {
                transfer: surface.transfer(whole),
            },
        )
        .unwrap();
    assert_eq!(
        [colours(&surface.pixels()), show(guest, surface)],
        [[0xff_ff00; 32]; 2]
    );
    guest.assert_no_errors();

    assert!(!submit(guest, &[0xfe]), "there is no such command");
    let outside = surface.transfer(Rect { x: 7, ..whole });
    assert!(
        adapter
            .call(ContextId(0), &TransferFromHost3d { transfer: outside })
            .is_err()
    );
    adapter
        .call(
            ContextId(0),
            &ResourceUnref {
                resource,
                padding: 0,
            },
        )
        .unwrap();
    assert_eq!(guest.screen().1, [0xff_ff00; 32]);
    // This one is left to the reset.
    Surface::new(adapter, PixelFormat::B8G8R8A8, 1, 1).unwrap();
}

#[test]
fn commands_transfers_and_scanout_work_before_and_after_a_reset() {
    let mut options = Options::default();
    options.virgl = true;
    let renderers = despina_virgl::load(&options);
    if !needs("virglrenderer and EGL", renderers.is_ok()) {
        return;
    }
    assert!(matches!(
        despina_virgl::load(&options),
        Err(LoadError::AlreadyLoaded)
    ));
    let machine = Simulator::new(renderers.unwrap(), HostmemSize::default()).unwrap();
    for _ in 0..2 {
        let adapter = Adapter::boot(machine.clone(), Driver::Triton, Delivery::MsiX).unwrap();
        let guest = TestGuest {
            adapter,
            machine: machine.clone(),
        };
        draw_and_show(&guest);
        guest.assert_no_errors();
        guest.adapter.stop().unwrap();
    }
}
