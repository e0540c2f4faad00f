//! The renderer in a child process, which is replaced when it fails.

use std::fs;
use std::process::Command;
use std::rc::Rc;

use despina_driver::Error;
use despina_driver::kernel::{Allocation, Delivery};
use despina_driver::neptune::{Device, Ring};
use despina_simulator::Simulator;
use despina_supervisor::Supervisor;
use despina_test_support::processes::signal;
use despina_test_support::{Canvas, TestGuest, eventually, in_own_process};
use despina_wire::gpu::CapsetId;
use despina_wire::neptune::ring::RingStatus;
use despina_wire::neptune::transport::RingId;
use despina_wire::neptune::types::Format;
use rustix::process::Signal;

use crate::traces::{run_desktop, run_sessions};
use crate::{assert_plain_screen, filled, show};

fn supervised(flags: &[&str]) -> (TestGuest, Supervisor) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_despina"));
    command.arg("renderer-process").args(flags);
    command.env("RUST_LOG", "error");
    TestGuest::supervised(command)
}

/// A machine on which no driver has started.
fn machine() -> Rc<Simulator> {
    let (guest, _) = supervised(&[]);
    guest.adapter.stop().unwrap();
    guest.machine
}

fn is_removed(ring: &Ring) -> bool {
    ring.status().contains(RingStatus::FATAL)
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
fn only_a_guest_that_keeps_reading_the_capset_and_makes_no_context_gets_a_hint() {
    let test = || {
        env_logger::Builder::new()
            .filter_level(log::LevelFilter::Warn)
            .init();
        for version in ["--neptune-wire-version=2", "--neptune-wire-version=1"] {
            let (guest, _) = supervised(&[version]);
            let read = |guest: &TestGuest, capset, times| {
                for _ in 0..times {
                    guest.adapter.capset(capset).unwrap();
                }
            };
            read(&guest, CapsetId::VIRGL2, 20);
            read(&guest, CapsetId::NEPTUNE, 5);
            guest.process();
            read(&guest, CapsetId::NEPTUNE, 20);

            log::warn!("another driver is installed");
            guest.adapter.stop().unwrap();
            let guest = TestGuest::boot(guest.machine, Delivery::MsiX);
            read(&guest, CapsetId::NEPTUNE, 20);
        }
    };
    if let Some(log) = in_own_process(|_| (), test) {
        let endings = ["installed", "wire-version 1", "installed", "wire-version 2"];
        let lines = Vec::from_iter(log.lines().filter(|line| line.contains("WARN")));
        assert_eq!(lines.len(), endings.len(), "{log}");
        for (line, ending) in lines.into_iter().zip(endings) {
            assert!(line.ends_with(ending), "{log}");
        }
    }
}

#[test]
fn every_thread_of_the_child_is_confined_and_it_ends_with_the_device() {
    let (guest, supervisor) = supervised(&[]);
    Canvas::new(&guest).assert_healthy();
    let process = format!("/proc/{}", supervisor.process_id().unwrap());
    let threads = fs::read_dir(format!("{process}/task")).unwrap().flatten();
    let statuses: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok())
        .collect();
    assert!(statuses.len() > 5 && statuses.iter().all(|status| status.contains("Seccomp:\t2")));
    drop((guest, supervisor));
    assert!(!fs::exists(process).unwrap());
}

#[test]
fn a_child_that_is_killed_in_mid_frame_leaves_no_request_unanswered_and_is_replaced() {
    let (guest, supervisor) = supervised(&[]);
    let mut canvas = Canvas::new(&guest);
    canvas.fill(0x00_aa00);
    canvas.device.finish_frame().unwrap();
    show(&guest, &canvas.texture.as_allocation());
    assert_plain_screen(&guest, [Canvas::SIDE; 2], 0x00_aa00);
    let unused = guest.process();

    let process = canvas.device.process().clone();
    let fence = process.transport.submit(40, &[]).unwrap();
    let child = supervisor.process_id().unwrap();
    signal(child, Signal::STOP);
    canvas.fill(0xaa_0000);
    let flip = guest.adapter.flip(&canvas.texture.as_allocation()).unwrap();
    signal(child, Signal::KILL);

    guest.adapter.wait(fence).unwrap();
    assert!(is_removed(&canvas.device.ring));
    assert_eq!(supervisor.recoveries(), 1);
    let failure = supervisor.last_failure().unwrap();
    let blame = format!("context {}", process.transport.main);
    assert!(
        failure.contains("signal: 9") && failure.ends_with(&blame),
        "{failure}"
    );
    guest.adapter.wait(flip).unwrap();
    // The driver would notice a reply that came twice.
    guest.adapter.wait_until_idle().unwrap();

    // A ring that the lost context makes from now on is dead too.
    let shmem = process.transport.shmem(8192).unwrap();
    let layout = Ring::layout(RingId(99), &shmem, 4096);
    assert!(matches!(
        process.submit(&layout),
        Err(Error::Refused { .. })
    ));
    let mut status = [0; 4];
    shmem
        .memory
        .read(layout.status_offset as usize, &mut status);
    assert_eq!(RingStatus(u32::from_le_bytes(status)), RingStatus::FATAL);

    // The kernel can still show the texture, and a context that had run nothing has lost nothing.
    show(&guest, &canvas.texture.as_allocation());
    assert_plain_screen(&guest, [Canvas::SIDE; 2], 0);
    let device = Device::new(&unused).unwrap();
    Canvas::on_device(device, [8, 8], Format::B8G8R8A8_UNORM).assert_healthy();
}

#[test]
fn a_child_that_stops_holds_up_neither_the_screen_nor_a_reset_and_is_replaced() {
    let (guest, supervisor) = supervised(&["--gpu-timeout=3"]);
    Canvas::new(&guest).assert_healthy();
    let child = supervisor.process_id().unwrap();
    signal(child, Signal::STOP);

    // These are more requests than the child's socket holds.
    for _ in 0..200 {
        guest.process().end().unwrap();
    }
    guest.adapter.stop().unwrap();
    let guest = TestGuest::boot(guest.machine, Delivery::MsiX);
    let surface = filled(&guest, 32, 24, 0x65_4321);
    show(&guest, &Allocation::Primary(surface));
    assert_plain_screen(&guest, [32, 24], 0x65_4321);

    eventually("the child has gone", || {
        !fs::exists(format!("/proc/{child}")).unwrap()
    });
    assert!(supervisor.last_failure().unwrap().contains("has hung"));
    Canvas::new(&guest).assert_healthy();
}

#[test]
fn requests_that_had_to_queue_reach_a_child_that_was_only_slow() {
    let (guest, supervisor) = supervised(&[]);
    let mut canvas = Canvas::new(&guest);
    canvas.assert_healthy();
    let child = supervisor.process_id().unwrap();

    signal(child, Signal::STOP);
    let processes = Vec::from_iter((0..500).map(|_| guest.process()));
    signal(child, Signal::CONT);
    Device::new(&processes[499]).unwrap();
    canvas.assert_healthy();
    assert_eq!(supervisor.recoveries(), 0);
}
