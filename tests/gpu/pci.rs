//! The PCI function: its identity, its BARs and its interrupts.

use std::mem::offset_of;

use despina_driver::kernel::{Adapter, Delivery, Driver, Function, GuestDevice, Registers};
use despina_driver::{Interrupt, Platform};
use despina_gpu::DisplaySize;
use despina_neptune::Options;
use despina_test_support::{TestGuest, eventually, let_other_threads_run, machine};
use despina_wire::gpu::GetDisplayInfo;
use despina_wire::virtio::{CommonConfig, DeviceStatus, NO_VECTOR, capability};

use crate::NO_CONTEXT;

const COMMAND: u64 = 0x04;
const STATUS: u64 = 0x06;
const INTERRUPT_DISABLE: u32 = 1 << 10;
const MSIX: u32 = 0x11;

fn common(registers: &Registers, offset: usize) -> u64 {
    registers.common + offset as u64
}

fn registers(guest: &TestGuest) -> Registers {
    guest.adapter.registers.borrow().clone()
}

fn function(guest: &TestGuest) -> Function {
    registers(guest).function.unwrap()
}

/// Users' disks have Windows installed against these, so they must never change.
#[test]
fn the_identity_and_the_bars_are_those_that_triton_matches() {
    let function = Function::find_gpu(machine(Options::default())).unwrap();
    let header = [0x00, 0x08, 0x0c, 0x2c, 0x3c].map(|offset| function.read(offset, 4));
    assert_eq!(header, [0x1050_1af4, 0x0380_0001, 0, 0x1100_1af4, 0x0100]);
    assert_eq!(
        [0, 1, 2, 4].map(|bar| function.bar_size(bar)),
        [0, 4096, 16384, 8 << 30]
    );
    assert_eq!(
        [0x14, 0x18, 0x20].map(|offset| function.read(offset, 4) & 0xf),
        [0, 0xc, 0xc]
    );
    let (_, msix) = function.capabilities().find(|&(id, _)| id == MSIX).unwrap();
    assert_eq!(
        [
            function.read(msix + 2, 2),
            function.read(msix + 4, 4),
            function.read(msix + 8, 4)
        ],
        [2, 1, 0x801]
    );

    function.assign_bars(&mut function.platform.pci()).unwrap();
    let registers = Registers::locate_gpu(function.clone()).unwrap();
    assert_eq!(
        registers.hostmem,
        function.bar_address(4)..function.bar_address(4) + (8 << 30)
    );
    let platform = &function.platform;
    let select = |field, select, value| {
        platform.write(common(&registers, select), 2, value);
        platform.read(common(&registers, field), 2)
    };
    let features = [0, 1, 2].map(|word| {
        select(
            offset_of!(CommonConfig, device_feature),
            offset_of!(CommonConfig, device_feature_select),
            word,
        )
    });
    let sizes = [0, 1, 2].map(|queue| {
        select(
            offset_of!(CommonConfig, queue_size),
            offset_of!(CommonConfig, queue_select),
            queue,
        )
    });
    assert_eq!((features, sizes), ([0x3b, 1, 0], [1024, 64, 0]));
    assert_eq!([8, 12].map(|offset| registers.read_config(offset)), [1, 2]);
    assert_eq!(
        registers.read_config(16) as usize,
        rustix::param::page_size()
    );
}

#[test]
fn vectors_read_back_with_msix_off_unless_they_are_outside_the_table() {
    let guest = TestGuest::new(Options::default(), Delivery::Intx);
    let vector = common(
        &registers(&guest),
        offset_of!(CommonConfig, config_msix_vector),
    );
    let read_back = |value| {
        guest.machine.write(vector, 2, value);
        guest.machine.read(vector, 2)
    };
    assert_eq!([0, 2, 3].map(read_back), [0, 2, NO_VECTOR.into()]);
}

#[test]
fn intx_is_a_level_that_reading_the_isr_lowers_and_the_command_register_masks() {
    let guest = TestGuest::new(Options::default(), Delivery::Intx);
    let function = function(&guest);
    let isr = registers(&guest).isr;
    guest.machine.read(isr, 1);
    let line = || guest.machine.take_interrupt() == Some(Interrupt::Line);
    assert!(!line());
    guest
        .adapter
        .send(NO_CONTEXT, &GetDisplayInfo {}, &[])
        .unwrap();
    eventually("the line rises", line);
    let command = function.read(COMMAND, 2);
    function.write(COMMAND, 2, command | INTERRUPT_DISABLE);
    assert_eq!((line(), function.read(STATUS, 2) & 8), (false, 8));
    function.write(COMMAND, 2, command);
    assert!(line());
    assert_eq!(
        [
            guest.machine.read(isr, 1),
            guest.machine.read(isr, 1),
            function.read(STATUS, 2) & 8
        ],
        [1, 0, 0]
    );
    assert!(!line());
}

#[test]
fn a_configuration_change_reads_as_three_and_waiting_replies_as_one_after_it() {
    let machine = machine(Options::default());
    let adapter = Adapter::boot(machine.clone(), Driver::DisplayOnly, Delivery::Intx).unwrap();
    let isr = adapter.registers.borrow().isr;
    adapter.send(NO_CONTEXT, &GetDisplayInfo {}, &[]).unwrap();
    eventually("the line rises", || machine.take_interrupt().is_some());
    machine
        .hardware
        .gpu
        .set_display_size(DisplaySize::nearest(800, 600));
    assert_eq!([(); 3].map(|()| machine.read(isr, 1)), [3, 1, 0]);
}

#[test]
fn a_masked_vector_is_pending_until_it_is_unmasked_by_an_access_of_any_width() {
    let guest = TestGuest::default();
    let table = function(&guest).bar_address(1);
    let data_and_control = table + 16 + 8;
    let pending = table + 0x800;
    guest
        .machine
        .board
        .write(data_and_control, &[1, 0, 0, 0, 1, 0, 0, 0]);
    let request_id = guest
        .adapter
        .send(NO_CONTEXT, &GetDisplayInfo {}, &[])
        .unwrap();
    eventually("the vector is pending", || {
        guest.machine.read(pending, 4) == 0b10
    });
    assert_eq!(guest.adapter.is_answered(request_id), Ok(false));
    guest.machine.write(data_and_control + 4, 1, 0);
    guest.adapter.wait(request_id).unwrap();
    assert_eq!(guest.machine.read(pending, 4), 0);
}

#[test]
fn bars_move_while_the_device_runs_and_blobs_move_with_the_window() {
    let guest = TestGuest::default();
    let device = GuestDevice::for_neptune(&guest.adapter, "").unwrap();
    let blob = device.shmem(4096).unwrap();
    blob.memory.write(0, b"moved");
    let old = registers(&guest);
    let new_window = old.hostmem.end;
    function(&guest).move_bar(4, new_window);
    assert!(
        guest
            .machine
            .memory(old.hostmem.start + blob.offset, 5)
            .is_none()
    );
    assert_eq!(
        guest
            .machine
            .memory(new_window + blob.offset, 5)
            .unwrap()
            .to_vec(),
        b"moved"
    );

    let status = offset_of!(CommonConfig, device_status);
    function(&guest).move_bar(2, old.common + 0x10_0000);
    assert_eq!(
        [old.common, old.common + 0x10_0000].map(|at| guest.machine.read(at + status as u64, 1)),
        [0xff, 15]
    );
    function(&guest).write(COMMAND, 2, 0);
    assert_eq!(guest.machine.read(old.common + 0x10_0000, 4), u32::MAX);
    assert!(guest.machine.memory(new_window, 1).is_none());

    function(&guest).move_bar(2, old.common);
    function(&guest).write(COMMAND, 2, 6);
    guest.adapter.display_mode().unwrap();
}

#[test]
fn the_registers_can_be_reached_through_configuration_space() {
    let guest = TestGuest::default();
    let function = function(&guest);
    let is_access = |&(id, at): &(u32, u64)| {
        id == u32::from(capability::ID)
            && function.read(at + 3, 1) == u32::from(capability::PCI_ACCESS)
    };
    let (_, at) = function.capabilities().find(is_access).unwrap();
    function.write(at + 4, 1, 2);
    function.write(
        at + 8,
        4,
        offset_of!(CommonConfig, device_status).try_into().unwrap(),
    );
    function.write(at + 12, 4, 1);
    assert_eq!(function.read(at + 16, 1), 15);
    function.write(at + 16, 1, 0);
    assert_eq!(registers(&guest).status(), DeviceStatus::empty());
}

#[test]
fn features_that_were_not_offered_or_lack_version_1_are_refused() {
    let guest = TestGuest::default();
    let registers = registers(&guest);
    for (low, high, is_accepted) in [
        (0x19, 1, true),
        (0, 1, true),
        (0x19, 0, false),
        (0x04, 1, false),
    ] {
        registers.reset().unwrap();
        for (word, value) in [(0, low), (1, high)] {
            guest.machine.write(
                common(&registers, offset_of!(CommonConfig, driver_feature_select)),
                4,
                word,
            );
            guest.machine.write(
                common(&registers, offset_of!(CommonConfig, driver_feature)),
                4,
                value,
            );
        }
        guest.machine.write(
            common(&registers, offset_of!(CommonConfig, device_status)),
            1,
            11,
        );
        assert_eq!(
            registers.status().contains(DeviceStatus::FEATURES_OK),
            is_accepted,
            "{high:x}:{low:x}"
        );
    }
}

#[test]
fn no_run_of_accesses_keeps_a_driver_from_starting_afterwards() {
    let machine = machine(Options::default());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let adapter = Adapter::boot(machine.clone(), Driver::Triton, Delivery::Polling).unwrap();
        let registers = adapter.registers.borrow().clone();
        let config = machine.board.description.layout.pci_config.start + (1 << 15);
        let places = [
            registers.common,
            registers.common,
            registers.isr,
            registers.device,
            registers.common + 0x3000,
            registers.function.unwrap().bar_address(1),
            config + 0x40,
        ];
        for _ in 0..2000 {
            let address = random.choice(places).unwrap() + random.u64(..0x90);
            let size = random.choice([1, 2, 4, 8]).unwrap();
            let mut data = random
                .choice([0, 1, 15, u64::MAX, random.clone().u64(..)])
                .unwrap()
                .to_le_bytes();
            if random.bool() {
                machine.board.write(address, &data[..size])
            } else {
                machine.board.read(address, &mut data[..size])
            }
        }
    }
    let_other_threads_run();
    assert!(Adapter::boot(machine, Driver::Triton, Delivery::Polling).is_ok());
}

#[test]
fn without_the_bus_master_bit_no_request_is_taken_and_nothing_is_lost() {
    let guest = TestGuest::new(Options::default(), Delivery::Intx);
    let function = function(&guest);
    function.write(COMMAND, 2, 0b010);
    let request_id = guest
        .adapter
        .send(NO_CONTEXT, &GetDisplayInfo {}, &[])
        .unwrap();
    let_other_threads_run();
    assert_eq!(guest.adapter.is_answered(request_id), Ok(false));
    function.write(COMMAND, 2, 0b110);
    guest.adapter.wait(request_id).unwrap().check().unwrap();
}
