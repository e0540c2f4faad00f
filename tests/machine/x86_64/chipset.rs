//! The bridges, ACPI's fixed hardware, and the ways to reset.

use std::thread;
use std::time::{Duration, Instant};

use despina_vmm::PowerChange::{Off, Reset};

use crate::{Bench, wait_for};

const SCI: u32 = 9;

#[test]
fn the_bridges_are_q35s_and_ecam_goes_where_firmware_says() {
    let bench = Bench::x86_64(|_, _| {});
    assert_eq!(
        [0, 0x1f, 0x1e].map(|slot| bench.config(slot, 0)),
        [0x29c0_8086, 0x2918_8086, u32::MAX]
    );
    bench.config(0x1f, 8);
    assert_eq!(
        (bench.inp::<u16>(0xcfe), bench.inp::<u32>(0xcf8)),
        (0x0601, 0x8000_f808)
    );
    for (register, value) in [
        (0x40, 0x601),
        (0x44, 0x80),
        (0x60, 0x0b0b_0a0a),
        (0x68, 0x0b0b_0a0a),
        (0xf0, 0xfed1_c001),
    ] {
        bench.set_config(0x1f, register, value);
        assert_eq!(bench.config(0x1f, register), value);
    }
    bench.out(0xcf8, &0_u32);
    assert_eq!(
        [0xcfc, 0xcd8, 0x402].map(|port| bench.inp::<u32>(port)),
        [u32::MAX; 3]
    );

    let gpus =
        || [0xb000_8000, 0xe000_8000].map(|address| bench.get::<u32>(address) == 0x1050_1af4);
    assert_eq!(gpus(), [false, false]);
    bench.set_config(0, 0x60, 0xb000_0001);
    assert_eq!(gpus(), [true, false]);
    bench.set_config(0, 0x60, 0xe000_0001);
    assert_eq!(gpus(), [false, true]);
}

#[test]
fn the_timer_has_its_frequency_and_interrupts_when_its_top_bit_changes() {
    let bench = Bench::x86_64(|_, _| {});
    let read = || (Instant::now(), bench.inp::<u32>(0x608), Instant::now());
    let first = read();
    thread::sleep(Duration::from_millis(50));
    let second = read();
    let ticks = |time: Duration| time.as_secs_f64() * 3_579_545.0;
    let counted = f64::from(second.1.wrapping_sub(first.1) & 0xff_ffff);
    assert!(
        (ticks(second.0 - first.2) - 1.0..ticks(second.2 - first.0) + 1.0).contains(&counted)
            && second.1 >> 24 == 0
    );

    bench.out(0x602, &1_u16);
    wait_for("the carry", || bench.is_high(SCI).then_some(()));
    assert_eq!(bench.inp::<u16>(0x600), 1);
}

#[test]
fn the_power_button_is_a_level_while_it_is_enabled_and_not_cleared() {
    let bench = Bench::x86_64(|_, _| {});
    let state = || (bench.inp::<u8>(0x601), bench.is_high(SCI));
    assert!(bench.board.press_power_button() && bench.inp::<u16>(0x604) == 1);
    assert_eq!(state(), (1, false));
    bench.out(0x602, &0x120_u16);
    assert_eq!((state(), bench.inp::<u16>(0x602)), ((1, true), 0x120));
    bench.out(0x601, &1_u8);
    assert_eq!(state(), (0, false));
}

#[test]
fn only_the_right_values_power_off_or_reset() {
    let bench = Bench::x86_64(|_, _| {});
    let write = |(port, value): (u16, &[u8])| {
        bench.out(port, value);
        bench.wires.0.lock().power_changes.pop()
    };
    let right = [
        (0x604, &[0, 0x20][..]),
        (0xcf9, &[6]),
        (0x92, &[3]),
        (0x64, &[0xfe]),
    ];
    assert_eq!(right.map(write), [Off, Reset, Reset, Reset].map(Some));
    let wrong = [
        (0x604, &[1, 0][..]),
        (0x604, &[0, 0x24]),
        (0xcf9, &[2]),
        (0xcf8, &[0, 6, 0, 0x80]),
        (0x92, &[2]),
        (0x64, &[0xd1]),
    ];
    assert_eq!(wrong.map(write), [None; 6]);
}
