//! Configuration space, BARs, and MSI-X.

use despina_test_support::eventually;

use super::fuzz_sessions;
use crate::nvme_driver::{Command, Driver, feature};
use crate::pci_driver::{MEMORY_AND_DMA, capability_id, config, header, msix};
use crate::virtio_driver::{Virtio, structure, virtio_capability};
use crate::{DISK, GPU, TestMachine, wait_for};

/// Sizes each BAR and places it, and writes the first registers of each capability back as they
/// are.
fn enumeration(machine: &TestMachine) {
    for slot in machine.slots() {
        for (bar, register) in (0..).zip((0x10..0x28).step_by(4).map(|offset| config(slot, offset)))
        {
            machine.put(register, &u32::MAX);
            let is_high_half = machine.get::<u32>(register) & 1 == 1;
            machine.put(
                register,
                &if is_high_half {
                    0
                } else {
                    0x1000_0000 + (u32::from(slot) << 20) + (bar << 16)
                },
            );
        }
        for register in machine
            .capabilities(slot)
            .into_iter()
            .flat_map(|(_, at)| [at, at + 4])
        {
            machine.put(register, &machine.get::<u32>(register));
        }
        machine.put(config(slot, header::COMMAND), &MEMORY_AND_DMA);
    }
}

/// An interrupt is raised under each kind of mask, which is then lifted.
fn interrupts(machine: &TestMachine) {
    let mut driver = Driver::start(machine);
    let msix_capability = machine.capability(DISK, capability_id::MSIX);
    let mut under_mask = |register: u64, [masked, unmasked]: [&[u8]; 2]| {
        machine.put(register, masked);
        driver
            .admin
            .submit(Command::get_feature(feature::WRITE_CACHE));
        wait_for("a completion", || driver.admin.peek()).unwrap();
        machine.put(register, unmasked);
        driver.admin.complete().unwrap();
    };
    under_mask(config(DISK, header::COMMAND), [&[6, 4], &[6, 0]]);
    let bar = machine.enable(DISK);
    machine.enable_msix(DISK, bar);
    under_mask(msix_capability + msix::CONTROL, [&[0, 0xc0], &[0, 0x80]]);
    under_mask(
        bar + u64::from(machine.get::<u32>(msix_capability + msix::TABLE_OFFSET))
            + msix::ENTRY_CONTROL,
        [&[1, 0, 0, 0], &[0; 4]],
    );
}

/// Moves the GPU's window, and reaches its registers and its vectors through configuration space.
fn indirect_access(machine: &TestMachine) {
    let mut gpu = Virtio::start(machine, GPU, 0);
    let window: [u32; 2] =
        zerocopy::transmute!(machine.board.description.layout.pci_high_window.start);
    for (offset, half) in (0x20..).step_by(4).zip(window) {
        machine.put(config(GPU, offset), &half);
    }
    let access = virtio_capability(machine, &machine.capabilities(GPU), structure::PCI_ACCESS);
    for [bar, offset, length, value] in [
        [1, 0, 4, 0x0809_0040_u32],
        [1, 12, 4, 0],
        [2, 26, 2, 0],
        [2, 0x3000, 2, 0],
    ] {
        for (at, field) in (access + 4..).step_by(4).zip([bar, offset, length, value]) {
            machine.put(at, &field);
        }
        machine.get::<u32>(access + 16);
    }
    machine.put(
        machine.capability(GPU, capability_id::MSIX) + msix::CONTROL,
        &msix::ENABLE,
    );
    gpu.size_asked_for();
}

/// All but the bit that shows an interrupt.
fn configuration(machine: &TestMachine) -> Vec<u32> {
    let register = |slot, offset| {
        machine.get::<u32>(config(slot, offset)) & if offset == 4 { !(1 << 19) } else { !0 }
    };
    machine
        .slots()
        .flat_map(|slot| {
            (0..0x100)
                .step_by(4)
                .map(move |offset| register(slot, offset))
        })
        .collect()
}

#[test]
fn fuzz_pci() {
    let machine = TestMachine::with(|hardware, _| hardware.uefi = None);
    machine.clear_configuration();
    let cleared = configuration(&machine);
    fuzz_sessions(
        machine.restart(),
        200,
        &[enumeration, interrupts, indirect_access],
        |machine| {
            assert!(
                configuration(machine) == cleared,
                "a bit that is read-only has changed"
            );
            let mut driver = Driver::start(machine);
            machine.enable_msix(DISK, driver.bar);
            machine.take_messages();
            driver.read(0, 512);
            eventually("the I/O queue's message", || {
                machine.take_messages().contains(&1)
            });
        },
    );
}
