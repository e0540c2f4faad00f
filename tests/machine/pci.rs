//! Configuration space, BARs and interrupt lines.

use std::sync::Arc;

use despina_test_support::eventually;
use despina_vmm::network::{Access, MacAddress, Network};

use crate::nvme_driver::{Command, Driver, feature};
use crate::pci_driver::{
    INTERRUPT_DISABLE, INTERRUPT_STATUS, MEMORY_AND_DMA, capability_id, config, header, msix,
};
use crate::{DISK, GPU, NETWORK, SOUND, TestMachine, USB, new_drive, wait_for};

/// Guests keep drivers, drive letters and activation by these, so a change here is a break.
#[test]
fn slots_and_identities_are_the_same_in_every_release() {
    let machine = TestMachine::with(|hardware, folder| {
        hardware
            .disks
            .extend((2..=8).map(|number| new_drive(&folder.join(number.to_string()), "MORE")));
        let (socket, _) = std::os::unix::net::UnixStream::pair().unwrap();
        hardware.audio_output = Some(Arc::new(
            despina_vmm::AudioOutput::new(std::io::sink()).unwrap(),
        ));
        hardware.network = Some(Arc::new(
            Network::new(socket, MacAddress::default(), Access::default()).unwrap(),
        ));
    });
    let identity = |slot| {
        [
            header::IDS,
            header::REVISION_AND_CLASS,
            header::SUBSYSTEM_IDS,
        ]
        .map(|offset| machine.get::<u32>(config(slot, offset)))
    };
    assert_eq!(identity(0), [0x0008_1b36, 0x0600_0000, 0x1100_1af4]);
    assert_eq!(identity(GPU), [0x1050_1af4, 0x0380_0001, 0x1100_1af4]);
    assert_eq!(identity(USB), [0x000d_1b36, 0x0c03_3001, 0x1100_1af4]);
    assert_eq!(identity(NETWORK), [0x1041_1af4, 0x0200_0001, 0x1100_1af4]);
    assert_eq!(identity(SOUND), [0x2668_8086, 0x0403_0001, 0x1100_1af4]);
    let disks: Vec<u8> = (0..32)
        .filter(|&slot| identity(slot) == [0x0010_1b36, 0x0108_0202, 0x1100_1af4])
        .collect();
    assert_eq!(disks, [4, 7, 8, 10, 11, 12, 14, 15]);
    assert!(
        (0..32)
            .filter(|slot| slot % 4 == GPU && *slot != GPU)
            .all(|slot| identity(slot) == [u32::MAX; 3])
    );
    for slot in [USB, DISK] {
        let ids: Vec<u8> = machine
            .capabilities(slot)
            .into_iter()
            .map(|(id, _)| id)
            .collect();
        assert!(ids.contains(&capability_id::POWER_MANAGEMENT));
        assert!(ids.contains(&capability_id::EXPRESS));
        assert!(ids.contains(&capability_id::MSIX));
        assert_eq!(machine.get::<u8>(config(slot, header::INTERRUPT_PIN)), 1);
    }
    // xHCI's serial bus release number says USB 3.0, and extended configuration space reads as
    // zero.
    assert_eq!(machine.get::<u8>(config(USB, 0x60)), 0x30);
    assert_eq!(machine.get::<u32>(config(DISK, 0xffc)), 0);
}

#[test]
fn bars_are_sixteen_kilobytes_and_start_switched_off() {
    let machine = TestMachine::new();
    for slot in [USB, DISK] {
        assert_eq!(
            [header::COMMAND, header::EXPANSION_ROM]
                .map(|offset| machine.get::<u16>(config(slot, offset))),
            [0, 0]
        );
        for half in [header::BAR0, header::BAR1] {
            machine.put(config(slot, half), &u32::MAX);
        }
        assert_eq!(
            [header::BAR0, header::BAR1].map(|half| machine.get::<u32>(config(slot, half))),
            [0xffff_c004, u32::MAX]
        );
    }
}

#[test]
fn two_bars_swap_places_while_decoding_and_move_by_halves() {
    let machine = TestMachine::new();
    let [usb, disk] = [USB, DISK].map(|slot| machine.enable(slot));
    let [usbs_word, disks_word] = [usb, disk].map(|bar| machine.get::<u32>(bar));
    machine.put(config(USB, header::BAR0), &u32::try_from(disk).unwrap());
    assert_eq!(machine.get::<u32>(usb), u32::MAX);
    machine.put(config(DISK, header::BAR0), &u32::try_from(usb).unwrap());
    assert_eq!(
        [usb, disk].map(|bar| machine.get::<u32>(bar)),
        [disks_word, usbs_word]
    );

    let window = &machine.board.description.layout.pci_high_window;
    let top = window.end - 0x4000;
    let [low, high]: [u32; 2] = zerocopy::transmute!(top);
    machine.put(config(DISK, header::BAR1), &high);
    assert_eq!(machine.get::<u32>(u64::from(high) << 32 | usb), disks_word);
    machine.put(config(DISK, header::BAR0), &low);
    assert!(
        machine.get::<u32>(top) == disks_word
            && (window.start | window.end).is_multiple_of(0x1_0000)
    );
    machine.put(config(DISK, header::COMMAND), &0_u16);
    assert_eq!(machine.get::<u32>(top), u32::MAX);
}

#[test]
fn a_shared_line_stays_high_until_each_device_has_been_served() {
    let machine = TestMachine::with(|hardware, folder| {
        hardware
            .disks
            .extend(["2", "3"].map(|name| new_drive(&folder.join(name), name)));
    });
    let mut drivers = [DISK, 8].map(|slot| Driver::start_at(&machine, slot));
    for driver in &mut drivers {
        driver
            .admin
            .submit(Command::get_feature(feature::NUMBER_OF_QUEUES));
        wait_for("a completion", || driver.admin.peek()).unwrap();
    }
    let status = |slot| machine.get::<u16>(config(slot, header::STATUS)) & INTERRUPT_STATUS != 0;
    eventually("both interrupts", || status(DISK) && status(8));
    drivers[0].admin.complete().unwrap();
    assert!(machine.line_is_high(DISK) && !status(DISK) && status(8));
    machine.put(
        config(8, header::COMMAND),
        &(MEMORY_AND_DMA | INTERRUPT_DISABLE),
    );
    assert!(!machine.line_is_high(DISK) && status(8));
    machine.put(config(8, header::COMMAND), &MEMORY_AND_DMA);
    assert!(machine.line_is_high(DISK));
    drivers[1].admin.complete().unwrap();
    assert!(!machine.line_is_high(DISK));
}

#[test]
fn no_run_of_accesses_to_any_device_keeps_drivers_from_working_afterwards() {
    for seed in 0..20 {
        let machine = TestMachine::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let [usb, disk] = [USB, DISK].map(|slot| machine.enable(slot));
        let mut blocks = vec![
            0x0400_0000,
            0x0900_0000,
            0x0901_0000,
            0x0902_0000,
            0x0908_0000,
            disk,
            disk + 0x1000,
        ];
        blocks.extend([0x40, 0x440, 0x1000, 0x2000].map(|offset| usb + offset));
        let junk: Vec<u64> = (0..1024)
            .map(|_| {
                crate::RAM
                    + random.u64(..0x2000)
                    + (random.u64(..) & 0xffff_ff00_0000_0000) * random.u64(..2)
            })
            .collect();
        machine.put(crate::RAM, &junk[..]);
        // The drivers get pages that no junk can have reached.
        machine.allocate(8 << 20);
        for _ in 0..3000 {
            let size = 1 << random.usize(..4);
            let address = blocks[random.usize(..blocks.len())]
                + random.u64(..0x48) / size as u64 * size as u64;
            let value = [
                random.u64(..),
                random.u64(..16),
                crate::RAM + random.u64(..0x2000),
                crate::RAM,
            ][random.usize(..4)];
            machine.board.write(address, &value.to_le_bytes()[..size]);
            machine.bytes(address + 1, size);
        }
        assert_eq!(
            Driver::start(&machine)
                .admin
                .run(Command::get_feature(feature::WRITE_CACHE)),
            Ok(1)
        );
        assert_eq!(
            crate::usb_driver::Host::start(&machine)
                .attach(5)
                .control([0x80, 8], 0, 0, 1),
            Ok(vec![0])
        );
    }
}

#[test]
fn a_function_in_d3_is_silent_and_keeps_its_state_and_other_sleep_states_are_discarded() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    driver
        .admin
        .submit(Command::get_feature(feature::NUMBER_OF_QUEUES));
    eventually("the interrupt", || machine.line_is_high(DISK));
    let control = machine.capability(DISK, capability_id::POWER_MANAGEMENT) + 4;
    let bar = machine.get::<u64>(config(DISK, header::BAR0)) & !0xf;
    let enter = |state: u16| {
        machine.put(control, &state);
        (
            machine.get::<u16>(control) & 3,
            machine.get::<u32>(bar) != u32::MAX,
            machine.line_is_high(DISK),
        )
    };
    assert_eq!(
        [1, 3, 2, 0].map(enter),
        [
            (0, true, true),
            (3, false, false),
            (3, false, false),
            (0, true, true)
        ]
    );
    driver.admin.complete().unwrap();
}

#[test]
fn a_message_waits_for_the_bus_master_bit() {
    let machine = TestMachine::new();
    let mut driver = Driver::start(&machine);
    let bar = machine.get::<u64>(config(DISK, header::BAR0)) & !0xf;
    machine.enable_msix(DISK, bar);
    let capability = machine.capability(DISK, capability_id::MSIX);
    machine.put(
        capability + msix::CONTROL,
        &(msix::ENABLE | msix::FUNCTION_MASK),
    );
    driver
        .admin
        .submit(Command::get_feature(feature::NUMBER_OF_QUEUES));
    let pending = bar + u64::from(machine.get::<u32>(capability + msix::PENDING_OFFSET));
    eventually("a pending vector", || machine.get::<u64>(pending) == 1);
    machine.set_bus_master(DISK, false);
    machine.put(capability + msix::CONTROL, &msix::ENABLE);
    assert!(machine.take_messages().is_empty());
    machine.set_bus_master(DISK, true);
    assert_eq!(machine.take_messages(), [0]);
}
