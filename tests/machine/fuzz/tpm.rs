//! The TPM's registers, with the real swtpm behind them.

use std::sync::Arc;

use despina_test_support::from_hex;
use despina_vmm::tpm::Tpm;

use super::fuzz_sessions;
use crate::tpm::{run, with_tpm};
use crate::{Bench, wait_for};

const BASE: u64 = 0x0c00_0000;
/// swtpm 0.7 leaks a descriptor at each restart.
const CASES_PER_SWTPM: u32 = 500;

fn await_response(bench: &Bench) {
    wait_for("the response", || {
        (bench.get::<u8>(BASE + 0x4c) == 0).then_some(())
    });
}

/// Starts it, and asks for random bytes.
fn commands(bench: &Bench) {
    for command in ["80010000000c000001440000", "80010000000c0000017b0020"] {
        for request in [0x08, 0x40] {
            bench.put(BASE + request, &1_u32);
        }
        for (at, bytes) in (BASE + 0x80..).step_by(8).zip(from_hex(command).chunks(8)) {
            bench.put(at, bytes);
        }
        bench.put(BASE + 0x4c, &1_u32);
        await_response(bench);
        assert_eq!(bench.get::<u32>(BASE + 0x86), 0);
        for request in [0x40, 0x08] {
            bench.put(BASE + request, &2_u32);
        }
    }
}

#[test]
fn fuzz_tpm() {
    let Some(mut bench) = with_tpm() else { return };
    (bench.hardware.disks, bench.hardware.usb) = Default::default();
    let mut cases = 0_u32;
    fuzz_sessions(bench.restart(), 50, &[commands], |bench| {
        await_response(bench);
        assert_eq!(
            run(bench, "8001 0000000a 00000001"),
            0x143,
            "swtpm says that there is no such command"
        );
        cases += 1;
        if cases.is_multiple_of(CASES_PER_SWTPM) {
            bench.hardware.tpm = Some(Arc::new(
                Tpm::start(&bench.path(&cases.to_string())).unwrap(),
            ));
        }
    });
}
