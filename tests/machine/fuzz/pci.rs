//! Configuration space, BARs, and MSI-X.

use despina_test_support::eventually;

use super::fuzz_sessions;
use crate::nvme_driver::{Command, Driver, feature};
use crate::pci_driver::{MEMORY_AND_DMA, capability_id, config, header, msix};
use crate::virtio_driver::{Virtio, structure, virtio_capability};
use crate::{Bench, DISK, GPU, wait_for};

/// Sizes each BAR and places it, and writes the first registers of each capability back as they
/// are.
fn enumeration(bench: &Bench) {
    for slot in bench.slots() {
        for (bar, register) in (0..).zip((0x10..0x28).step_by(4).map(|offset| config(slot, offset)))
        {
            bench.put(register, &u32::MAX);
            let is_high_half = bench.get::<u32>(register) & 1 == 1;
            bench.put(
                register,
                &if is_high_half {
                    0
                } else {
                    0x1000_0000 + (u32::from(slot) << 20) + (bar << 16)
                },
            );
        }
        for register in bench
            .capabilities(slot)
            .into_iter()
            .flat_map(|(_, at)| [at, at + 4])
        {
            bench.put(register, &bench.get::<u32>(register));
        }
        bench.put(config(slot, header::COMMAND), &MEMORY_AND_DMA);
    }
}

/// An interrupt is raised under each kind of mask, which is then lifted.
fn interrupts(bench: &Bench) {
    let mut driver = Driver::start(bench);
    let msix_capability = bench.capability(DISK, capability_id::MSIX);
    let mut under_mask = |register: u64, [masked, unmasked]: [&[u8]; 2]| {
        bench.put(register, masked);
        driver
            .admin
            .submit(Command::get_feature(feature::WRITE_CACHE));
        wait_for("a completion", || driver.admin.peek()).unwrap();
        bench.put(register, unmasked);
        driver.admin.complete().unwrap();
    };
    under_mask(config(DISK, header::COMMAND), [&[6, 4], &[6, 0]]);
    let bar = bench.enable(DISK);
    bench.enable_msix(DISK, bar);
    under_mask(msix_capability + msix::CONTROL, [&[0, 0xc0], &[0, 0x80]]);
    under_mask(
        bar + u64::from(bench.get::<u32>(msix_capability + msix::TABLE_OFFSET))
            + msix::ENTRY_CONTROL,
        [&[1, 0, 0, 0], &[0; 4]],
    );
}

/// Moves the GPU's window, and reaches its registers and its vectors through configuration space.
fn indirect_access(bench: &Bench) {
    let mut gpu = Virtio::start(bench, GPU, 0);
    let window: [u32; 2] =
        zerocopy::transmute!(bench.board.description.layout.pci_high_window.start);
    for (offset, half) in (0x20..).step_by(4).zip(window) {
        bench.put(config(GPU, offset), &half);
    }
    let access = virtio_capability(bench, &bench.capabilities(GPU), structure::PCI_ACCESS);
    for [bar, offset, length, value] in [
        [1, 0, 4, 0x0809_0040_u32],
        [1, 12, 4, 0],
        [2, 26, 2, 0],
        [2, 0x3000, 2, 0],
    ] {
        for (at, field) in (access + 4..).step_by(4).zip([bar, offset, length, value]) {
            bench.put(at, &field);
        }
        bench.get::<u32>(access + 16);
    }
    bench.put(
        bench.capability(GPU, capability_id::MSIX) + msix::CONTROL,
        &msix::ENABLE,
    );
    gpu.size_asked_for();
}

/// All but the bit that shows an interrupt.
fn configuration(bench: &Bench) -> Vec<u32> {
    let register = |slot, offset| {
        bench.get::<u32>(config(slot, offset)) & if offset == 4 { !(1 << 19) } else { !0 }
    };
    bench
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
    let bench = Bench::with(|hardware, _| hardware.uefi = None);
    bench.clear_configuration();
    let cleared = configuration(&bench);
    fuzz_sessions(
        bench.restart(),
        200,
        &[enumeration, interrupts, indirect_access],
        |bench| {
            assert!(
                configuration(bench) == cleared,
                "a bit that is read-only has changed"
            );
            let mut driver = Driver::start(bench);
            bench.enable_msix(DISK, driver.bar);
            bench.take_messages();
            driver.read(0, 512);
            eventually("the I/O queue's message", || {
                bench.take_messages().contains(&1)
            });
        },
    );
}
