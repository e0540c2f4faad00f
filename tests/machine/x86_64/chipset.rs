//! The bridges, ACPI's fixed hardware, and the ways to reset.

use std::thread;
use std::time::{Duration, Instant};

use despina_test_support::eventually;
use despina_vmm::PowerChange::{Off, Reset};

use super::{CONFIG_ADDRESS, CONFIG_DATA};
use crate::TestMachine;

/// ACPI's interrupt line.
const SCI: u32 = 9;

// The bridges' slots.
const HOST_BRIDGE: u32 = 0;
const LPC_BRIDGE: u32 = 0x1f;
/// The host bridge's register that places ECAM.
const PCIEXBAR: u32 = 0x60;

// The ports of ACPI's fixed hardware.
const PM1_STATUS: u16 = 0x600;
const PM1_ENABLE: u16 = 0x602;
const PM1_CONTROL: u16 = 0x604;
const PM_TIMER: u16 = 0x608;

// The ports through which a PC can be reset.
const KEYBOARD_COMMAND: u16 = 0x64;
const SYSTEM_CONTROL_A: u16 = 0x92;
const RESET_CONTROL: u16 = 0xcf9;

#[test]
fn the_bridges_are_q35s_and_ecam_goes_where_firmware_says() {
    let machine = TestMachine::x86_64(|_, _| {});
    assert_eq!(
        [HOST_BRIDGE, LPC_BRIDGE, 0x1e].map(|slot| machine.config(slot, 0)),
        [0x29c0_8086, 0x2918_8086, u32::MAX]
    );
    machine.config(LPC_BRIDGE, 8);
    assert_eq!(
        (
            machine.inp::<u16>(CONFIG_DATA + 2),
            machine.inp::<u32>(CONFIG_ADDRESS)
        ),
        (0x0601, 0x8000_f808)
    );
    for (register, value) in [
        (0x40, 0x601),
        (0x44, 0x80),
        (0x60, 0x0b0b_0a0a),
        (0x68, 0x0b0b_0a0a),
        (0xf0, 0xfed1_c001),
    ] {
        machine.set_config(LPC_BRIDGE, register, value);
        assert_eq!(machine.config(LPC_BRIDGE, register), value);
    }
    machine.out(CONFIG_ADDRESS, &0_u32);
    assert_eq!(
        [CONFIG_DATA, 0xcd8, 0x402].map(|port| machine.inp::<u32>(port)),
        [u32::MAX; 3]
    );

    let gpus =
        || [0xb000_8000, 0xe000_8000].map(|address| machine.get::<u32>(address) == 0x1050_1af4);
    assert_eq!(gpus(), [false, false]);
    machine.set_config(HOST_BRIDGE, PCIEXBAR, 0xb000_0001);
    assert_eq!(gpus(), [true, false]);
    machine.set_config(HOST_BRIDGE, PCIEXBAR, 0xe000_0001);
    assert_eq!(gpus(), [false, true]);
}

#[test]
fn the_timer_has_its_frequency_and_interrupts_when_its_top_bit_changes() {
    let machine = TestMachine::x86_64(|_, _| {});
    let read = || (Instant::now(), machine.inp::<u32>(PM_TIMER), Instant::now());
    let (before_first, first, after_first) = read();
    thread::sleep(Duration::from_millis(50));
    let (before_second, second, after_second) = read();

    let ticks = |time: Duration| time.as_secs_f64() * 3_579_545.0;
    let fewest = ticks(before_second - after_first) - 1.0;
    let most = ticks(after_second - before_first) + 1.0;
    let counted = f64::from(second.wrapping_sub(first) & 0xff_ffff);
    assert!((fewest..most).contains(&counted));
    assert_eq!(second >> 24, 0, "the timer has 24 bits");

    machine.out(PM1_ENABLE, &1_u16);
    eventually("the carry", || machine.is_high(SCI));
    assert_eq!(machine.inp::<u16>(PM1_STATUS), 1);
}

#[test]
fn the_power_button_is_a_level_while_it_is_enabled_and_not_cleared() {
    let machine = TestMachine::x86_64(|_, _| {});
    let state = || (machine.inp::<u8>(PM1_STATUS + 1), machine.is_high(SCI));
    assert!(machine.board.press_power_button() && machine.inp::<u16>(PM1_CONTROL) == 1);
    assert_eq!(state(), (1, false));
    machine.out(PM1_ENABLE, &0x120_u16);
    assert_eq!(
        (state(), machine.inp::<u16>(PM1_ENABLE)),
        ((1, true), 0x120)
    );
    machine.out(PM1_STATUS + 1, &1_u8);
    assert_eq!(state(), (0, false));
}

#[test]
fn only_the_right_values_power_off_or_reset() {
    let machine = TestMachine::x86_64(|_, _| {});
    let write = |(port, value): (u16, &[u8])| {
        machine.out(port, value);
        machine.requests().power_changes.pop()
    };
    let right = [
        (PM1_CONTROL, &[0, 0x20][..]),
        (RESET_CONTROL, &[6]),
        (SYSTEM_CONTROL_A, &[3]),
        (KEYBOARD_COMMAND, &[0xfe]),
    ];
    assert_eq!(right.map(write), [Off, Reset, Reset, Reset].map(Some));
    let wrong = [
        (PM1_CONTROL, &[1, 0][..]),
        (PM1_CONTROL, &[0, 0x24]),
        (RESET_CONTROL, &[2]),
        (CONFIG_ADDRESS, &[0, 6, 0, 0x80]),
        (SYSTEM_CONTROL_A, &[2]),
        (KEYBOARD_COMMAND, &[0xd1]),
    ];
    assert_eq!(wrong.map(write), [None; 6]);
}
