//! Everything on the x86-64 board's ports.

use despina_fuzz::{Rng, awkward_u32};

use crate::TestMachine;

const DEVICES: [(u16, u16); 8] = [
    (0x64, 1),
    (0x70, 2),
    (0x92, 1),
    (0x3f8, 8),
    (0x510, 12),
    (0x600, 12),
    (0xcf8, 8),
    (0xfffe, 2),
];

/// Most of these devices have an index and data, which random accesses would seldom pair.
fn access(machine: &TestMachine, rng: &mut Rng) {
    let value = if rng.bool() {
        awkward_u32(rng)
    } else {
        rng.u32(..0x60)
    }
    .to_le_bytes();
    let width = 1 << rng.u8(..3);
    let (first, count) = DEVICES[rng.usize(..DEVICES.len())];
    match rng.u8(..8) {
        0 | 1 => machine.set_cmos(if rng.u8(..8) == 0 { 0x32 } else { rng.u8(..14) }, value[0]),
        2 => _ = machine.cmos(rng.u8(..14)),
        3 => {
            let slot = [0, 1, 0x1f][rng.usize(..3)];
            machine.out(0xcf8, &(1 << 31 | slot << 11 | rng.u32(..0x100)));
            machine.out(0xcfc + rng.u16(..4), &value[..width]);
        }
        4 => machine.out(0x510, &rng.u16(0x18..0x30)),
        5 => machine
            .board
            .read_port(first + rng.u16(..count), &mut [0; 4][..width]),
        _ => machine.out(first + rng.u16(..count), &value[..width]),
    }
}

#[test]
fn fuzz_ports() {
    let mut current = Some(TestMachine::x86_64(|hardware, _| {
        (hardware.disks, hardware.usb) = Default::default()
    }));
    despina_fuzz::fuzz(300, |rng| {
        let machine = current.take().unwrap();
        for _ in 0..rng.u32(..400) {
            access(&machine, rng);
        }
        assert!(
            machine.files().contains_key("etc/acpi/tables") && machine.config(0, 0) == 0x29c0_8086
        );
        machine.set_time([0x00, 0x30, 0x12, 0x28, 0x02, 0x24, 0x20], 0x02);
        assert_eq!(
            [7, 8, 9].map(|register| machine.cmos(register)),
            [0x28, 0x02, 0x24]
        );
        current = Some(machine.restart());
    });
}
