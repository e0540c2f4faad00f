//! The TPM's registers, with the real swtpm behind them.

use std::sync::Arc;

use despina_test_support::processes::{children, has_ended, signal};
use despina_vmm::tpm::Tpm;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::{Bench, has_tool, wait_for};

const BASE: u64 = 0x0c00_0000;
pub(crate) const BUFFER: u64 = BASE + 0x80;
pub(crate) const START_UP: &str = "8001 0000000c 00000144 0000";
const ALREADY_STARTED: u32 = 0x100;
const FAILURE: u32 = 0x101;
pub(crate) const PASSWORD: &str = "00000009 40000009 0000 00 0000";

pub(crate) fn with_tpm() -> Option<Bench> {
    has_tool("swtpm").then(|| {
        Bench::with(|hardware, folder| {
            hardware.tpm = Some(Arc::new(Tpm::start(&folder.join("a, b")).unwrap()))
        })
    })
}

/// Uses single bytes throughout.
pub(crate) fn start(bench: &Bench, command: &str) {
    let digits = command.replace(' ', "");
    let bytes = (0..digits.len())
        .step_by(2)
        .map(|index| u8::from_str_radix(&digits[index..][..2], 16).unwrap());
    for request in [0x08, 0x40] {
        bench.put(BASE + request, &1_u8);
    }
    for (address, byte) in (BASE + 0x80..).zip(bytes) {
        bench.put(address, &byte);
    }
    bench.put(BASE + 0x4c, &1_u8);
}

/// Returns the response's code.
pub(crate) fn run(bench: &Bench, command: &str) -> u32 {
    start(bench, command);
    response(bench)
}

pub(crate) fn response(bench: &Bench) -> u32 {
    wait_for("the response", || {
        (bench.get::<u8>(BASE + 0x4c) == 0).then_some(())
    });
    u32::from_be_bytes([6, 7, 8, 9].map(|offset| bench.get(BASE + 0x80 + offset)))
}

#[test]
fn the_registers_take_any_width_and_the_buffers_last_byte_is_reachable() {
    let Some(bench) = with_tpm() else { return };
    assert_eq!(bench.get::<u8>(BASE + 0x30) & 0xf, 1, "it is CRB");
    let size = u64::from(bench.get::<u32>(BASE + 0x58));
    assert_eq!(
        [0x5c, 0x68].map(|offset| bench.get::<u64>(BASE + offset)),
        [BASE + 0x80; 2]
    );
    bench.put(BASE + 0x7f + size, &0x5a_u8);
    assert_eq!((0x80 + size, bench.get::<u8>(BASE + 0xfff)), (0x1000, 0x5a));
    assert_eq!(run(&bench, "8001 ffffffff 00000144"), 0x142);
}

pub(crate) fn define_space() -> String {
    format!("8002 0000002d 0000012a 40000001 {PASSWORD} 0000 000e 01500000 000b 00020002 0000 0008")
}

/// Ends swtpm, and starts another on its state.
fn assert_space_is_stored(bench: Bench) {
    let Bench {
        board,
        mut hardware,
        folder,
        ..
    } = bench;
    drop((board, hardware.tpm.take()));
    hardware.tpm = Some(Arc::new(Tpm::start(&folder.path().join("a, b")).unwrap()));
    let bench = Bench::boot(hardware, folder);
    let already_defined = 0x14c;
    assert_eq!(
        [START_UP, &define_space()].map(|command| run(&bench, command)),
        [0, already_defined]
    );
}

#[test]
fn a_restart_starts_it_afresh_and_what_it_stores_outlasts_the_process() {
    let Some(bench) = with_tpm() else { return };
    assert_eq!(
        [START_UP, START_UP, &define_space()].map(|command| run(&bench, command)),
        [0, ALREADY_STARTED, 0]
    );
    let bench = bench.restart();
    assert_eq!(run(&bench, START_UP), 0);
    assert!(
        Tpm::start(&bench.path("a, b"))
            .err()
            .unwrap()
            .to_string()
            .contains("lock")
    );
    assert_space_is_stored(bench);
}

/// The one that this thread has started.
fn swtpm() -> u32 {
    children("/proc/thread-self")[0]
}

/// Version 0.7 leaks one at each restart.
#[test]
fn an_swtpm_that_runs_out_of_descriptors_loses_nothing() {
    let Some(mut bench) = with_tpm() else { return };
    assert_eq!(
        [START_UP, &define_space()].map(|command| run(&bench, command)),
        [0; 2]
    );
    let swtpm = Pid::from_raw(swtpm().cast_signed());
    prlimit(
        swtpm,
        Resource::Nofile,
        Rlimit {
            current: Some(32),
            maximum: Some(32),
        },
    )
    .unwrap();
    for _ in 0..40 {
        bench = bench.restart();
        assert!([0, FAILURE].contains(&run(&bench, START_UP)));
    }
    assert_space_is_stored(bench);
}

#[test]
fn when_swtpm_dies_commands_fail_and_the_machine_still_restarts() {
    let Some(bench) = with_tpm() else { return };
    assert_eq!(run(&bench, START_UP), 0);
    signal(swtpm(), Signal::STOP);
    start(&bench, START_UP);
    signal(swtpm(), Signal::KILL);
    assert_eq!([response(&bench), run(&bench, START_UP)], [FAILURE; 2]);
    assert_eq!(run(&bench.restart(), START_UP), FAILURE);
}

#[test]
fn a_stalled_swtpm_holds_up_neither_a_restart_nor_the_end_and_may_still_recover() {
    let Some(bench) = with_tpm() else { return };
    let swtpm = swtpm();
    assert_eq!(run(&bench, START_UP), 0);
    signal(swtpm, Signal::STOP);
    start(&bench, START_UP);
    let bench = bench.restart();
    start(&bench, START_UP);
    signal(swtpm, Signal::CONT);
    assert_eq!(
        response(&bench),
        0,
        "the response from before the restart is not mistaken for this one"
    );

    signal(swtpm, Signal::STOP);
    start(&bench, START_UP);
    drop(bench);
    assert!(has_ended(swtpm));
}
