//! The TPM's registers, with the real swtpm behind them.

use std::sync::Arc;

use despina_test_support::from_hex;
use despina_vmm::tpm::Tpm;

use super::fuzz_sessions;
use crate::TestMachine;
use crate::tpm::{BUFFER, RESPONSE_CODE, UNKNOWN_COMMAND, await_response, crb, run, with_tpm};

/// swtpm 0.7 leaks a descriptor at each restart.
const CASES_PER_SWTPM: u32 = 500;

/// Starts it, and asks for random bytes.
fn commands(machine: &TestMachine) {
    for command in ["80010000000c000001440000", "80010000000c0000017b0020"] {
        for request in [crb::LOCALITY_CONTROL, crb::REQUEST] {
            machine.put(request, &1_u32);
        }
        for (at, bytes) in (BUFFER..).step_by(8).zip(from_hex(command).chunks(8)) {
            machine.put(at, bytes);
        }
        machine.put(crb::START, &1_u32);
        await_response(machine);
        assert_eq!(machine.get::<u32>(RESPONSE_CODE), 0);
        for request in [crb::REQUEST, crb::LOCALITY_CONTROL] {
            machine.put(request, &2_u32);
        }
    }
}

#[test]
fn fuzz_tpm() {
    let Some(mut machine) = with_tpm() else {
        return;
    };
    machine.hardware.disks.clear();
    machine.hardware.usb = None;
    let mut cases = 0_u32;
    fuzz_sessions(machine.restart(), 50, &[commands], |machine| {
        await_response(machine);
        assert_eq!(
            run(machine, "8001 0000000a 00000001"),
            UNKNOWN_COMMAND,
            "swtpm says that there is no such command"
        );
        cases += 1;
        if cases.is_multiple_of(CASES_PER_SWTPM) {
            machine.hardware.tpm = Some(Arc::new(
                Tpm::start(&machine.path(&cases.to_string())).unwrap(),
            ));
        }
    });
}
