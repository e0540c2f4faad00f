//! The device in a child process, reached by vhost-user.

use std::fs::{self, File};
use std::process::Command;
use std::rc::Rc;

use despina_driver::kernel::{Adapter, Allocation, Delivery, Driver, GuestDevice};
use despina_simulator::Simulator;
use despina_test_support::processes::signal;
use despina_test_support::{Canvas, TestGuest, eventually};
use despina_wire::gpu::CapsetId;
use rustix::process::Signal;

use crate::traces::{run_desktop, run_sessions};
use crate::{assert_plain_screen, filled, show};

fn machine() -> Rc<Simulator> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_despina"));
    command.arg("renderer-process").env("RUST_LOG", "error");
    Simulator::with_gpu_process(command).unwrap()
}

fn boot(machine: Rc<Simulator>) -> TestGuest {
    TestGuest {
        adapter: Adapter::boot(machine.clone(), Driver::Triton, Delivery::MsiX).unwrap(),
        machine,
    }
}

fn child(guest: &TestGuest) -> u32 {
    guest.machine.hardware.gpu.process().unwrap().id()
}

#[test]
fn sessions_on_intx() {
    run_sessions(machine(), Delivery::Intx);
}

#[test]
fn sessions_on_msix() {
    run_sessions(machine(), Delivery::MsiX);
}

#[test]
fn the_desktop_scene_passes() {
    run_desktop(machine());
}

#[test]
fn a_window_follows_up_to_a_named_size() {
    crate::assert_follows_up_to_a_named_size(&boot(machine()));
}

#[test]
fn only_a_guest_that_keeps_reading_the_capset_and_makes_no_context_gets_a_hint() {
    for (flags, hint) in [
        (None, "Try --neptune-wire-version 1"),
        (
            Some("--neptune-wire-version=1"),
            "Try --neptune-wire-version 2",
        ),
    ] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_despina"));
        command
            .arg("renderer-process")
            .args(flags)
            .env_remove("RUST_LOG")
            .stderr(File::create(&log).unwrap());
        let guest = boot(Simulator::with_gpu_process(command).unwrap());
        let hints_after_reading = |guest: &TestGuest, capset, times| {
            for _ in 0..times {
                guest.adapter.capset(capset).unwrap();
            }
            fs::read_to_string(&log).unwrap().matches(hint).count()
        };
        assert_eq!(hints_after_reading(&guest, CapsetId::VIRGL2, 20), 0);
        assert_eq!(hints_after_reading(&guest, CapsetId::NEPTUNE, 5), 0);
        guest.process();
        assert_eq!(hints_after_reading(&guest, CapsetId::NEPTUNE, 20), 0);

        // Another driver is installed.
        guest.adapter.stop().unwrap();
        assert_eq!(
            hints_after_reading(&boot(guest.machine), CapsetId::NEPTUNE, 20),
            1
        );
    }
}

#[test]
fn every_thread_of_the_child_is_confined_and_it_ends_with_the_device() {
    let guest = boot(machine());
    Canvas::new(&guest).assert_healthy();
    let process = format!("/proc/{}", child(&guest));
    let threads = fs::read_dir(format!("{process}/task")).unwrap().flatten();
    let statuses: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok())
        .collect();
    assert!(statuses.len() > 5 && statuses.iter().all(|status| status.contains("Seccomp:\t2")));
    drop(guest);
    assert!(!fs::exists(process).unwrap());
}

#[test]
fn a_child_that_is_killed_in_mid_frame_leaves_no_request_unanswered() {
    let guest = boot(machine());
    let mut canvas = Canvas::new(&guest);
    canvas.fill(0x00_aa00);
    canvas.device.finish_frame().unwrap();
    show(&guest, &canvas.texture.as_allocation());

    // The fence outlasts its entry in the available ring, and the flip is never even taken.
    let fence = canvas.device.process().transport.submit(40, &[]).unwrap();
    for _ in 0..1100 {
        guest.adapter.display_mode().unwrap();
    }
    canvas.fill(0xaa_0000);
    signal(child(&guest), Signal::STOP);
    let flip = guest.adapter.flip(&canvas.texture.as_allocation()).unwrap();
    signal(child(&guest), Signal::KILL);
    assert!(guest.adapter.wait(fence).unwrap().header.kind.is_error());
    guest.adapter.wait(flip).unwrap();
    // The driver would notice a reply that came twice.
    guest.adapter.wait_until_idle().unwrap();
    assert_plain_screen(&guest, [Canvas::SIDE; 2], 0x00_aa00);

    // Direct3D is gone, but the display works, before a reset and after.
    assert!(
        GuestDevice::for_neptune(&guest.adapter, "")
            .and_then(|device| device.shmem(4096))
            .is_err()
    );
    show(
        &guest,
        &Allocation::Primary(filled(&guest, 64, 48, 0x12_3456)),
    );
    assert_plain_screen(&guest, [64, 48], 0x12_3456);
    guest.adapter.stop().unwrap();
    let guest = boot(guest.machine);
    show(
        &guest,
        &Allocation::Primary(filled(&guest, 32, 24, 0x65_4321)),
    );
    assert_plain_screen(&guest, [32, 24], 0x65_4321);
}

#[test]
fn a_child_that_hangs_is_ended() {
    let guest = boot(machine());
    signal(child(&guest), Signal::STOP);
    guest.adapter.stop().unwrap();
    eventually("the child has gone", || {
        !fs::exists(format!("/proc/{}", child(&guest))).unwrap()
    });
    boot(guest.machine).adapter.display_mode().unwrap();
}
