//! The keyboard and the tablet.

use std::time::{Duration, Instant};

use despina_test_support::let_other_threads_run;
use despina_vmm::usb::{Backlog, Buttons, Key, Pointer};

use crate::TestMachine;
use crate::usb_driver::{Device, GET_DESCRIPTOR, Host, IN, ON_COMPLETION, trb, trb_type};

/// With the interval that its descriptor asks for.
fn interrupt_device(machine: &TestMachine, port: u32) -> Device<'_> {
    let device = Host::start(machine).attach(port);
    let interval = *device
        .control(GET_DESCRIPTOR, 0x200, 0, 255)
        .unwrap()
        .last()
        .unwrap();
    device.configure(&[[IN, 7, u32::from(interval) - 1]])
}

pub(crate) fn keyboard(machine: &TestMachine) -> Device<'_> {
    interrupt_device(machine, 5)
}

pub(crate) fn tablet(machine: &TestMachine) -> Device<'_> {
    interrupt_device(machine, 6)
}

#[test]
fn the_keyboard_takes_the_requests_of_firmware_and_of_windows() {
    let machine = TestMachine::new();
    let device = keyboard(&machine);
    let configuration = device.control(GET_DESCRIPTOR, 0x200, 0, 255).unwrap();
    assert_eq!(
        (&configuration[14..17], configuration[7] & 0x20),
        (&[3, 1, 1][..], 0),
        "it boots, and wakes nothing"
    );
    assert_eq!(
        device.control([0x81, 6], 0x2200, 0, 255).unwrap().len(),
        usize::from(configuration[25])
    );
    // Set the idle rate, clear a halt, choose the boot protocol, and light Num Lock.
    for (request, value, index, length) in [
        ([0x21, 10], 0, 0, 0),
        ([2, 1], 0, 0x81, 0),
        ([0x21, 11], 0, 0, 0),
        ([0x21, 9], 0x200, 0, 1),
    ] {
        device.control(request, value, index, length).unwrap();
    }
    assert_eq!(
        [
            device.control([0xa1, 3], 0, 0, 1),
            device.control([0xa1, 1], 0x200, 0, 1)
        ],
        [Ok(vec![0]), Ok(vec![1])]
    );

    let keys = &machine.hardware.usb.as_ref().unwrap().keyboard;
    for usage in [0xe1, 4, 5, 6, 7, 8, 9, 10] {
        keys.set(Key(usage), true).unwrap();
    }
    keys.set(Key(4), false).unwrap();
    let reports: Vec<_> = (0..9).map(|_| device.receive(8).unwrap()).collect();
    assert_eq!(
        reports[6..],
        [
            [2, 0, 4, 5, 6, 7, 8, 9],
            [2, 0, 1, 1, 1, 1, 1, 1],
            [2, 0, 5, 6, 7, 8, 9, 10]
        ]
    );
}

#[test]
fn a_thousand_key_changes_all_arrive_an_interval_apart() {
    let machine = TestMachine::new();
    let device = keyboard(&machine);
    let keys = &machine.hardware.usb.as_ref().unwrap().keyboard;
    let changes = || {
        (4..54)
            .cycle()
            .flat_map(|usage| [(usage, true), (usage, false)])
            .take(1000)
    };
    for (usage, is_down) in changes() {
        keys.set(Key(usage), is_down).unwrap();
    }
    let start = Instant::now();
    for (count, (usage, is_down)) in (0..).zip(changes()) {
        assert_eq!(
            device.receive(8).unwrap()[2],
            if is_down { usage } else { 0 }
        );
        assert!(start.elapsed() >= count * Duration::from_millis(8));
    }
}

#[test]
fn an_unchanged_report_is_repeated_at_the_idle_rate_and_never_at_zero() {
    let machine = TestMachine::new();
    let device = keyboard(&machine);
    let start = Instant::now();
    machine
        .hardware
        .usb
        .as_ref()
        .unwrap()
        .keyboard
        .set(Key(4), true)
        .unwrap();
    device.control([0x21, 10], 5 << 8, 0, 0).unwrap();
    for count in 0..4 {
        assert_eq!(device.receive(8).unwrap()[2], 4);
        assert!(start.elapsed() >= count * Duration::from_millis(20));
    }
    device.control([0x21, 10], 0, 0, 0).unwrap();
    device.submit(
        IN,
        &[trb(trb_type::NORMAL, machine.allocate(8), 8, ON_COMPLETION)],
    );
    let_other_threads_run();
    assert_eq!(device.host.peek(1), None);
}

#[test]
fn a_guest_that_does_not_read_costs_bounded_memory_and_no_key_sticks() {
    let machine = TestMachine::new();
    let device = Host::start(&machine).attach(5).configure(&[[IN, 7, 0]]);
    let keys = &machine.hardware.usb.as_ref().unwrap().keyboard;
    let outcomes: Vec<_> = (0..10_000)
        .map(|count| keys.set(Key(4), count % 2 == 0))
        .collect();
    assert_eq!((&outcomes[9999], keys.waiting()), (&Err(Backlog), 4096));
    assert_eq!(
        (0..4096).map(|_| device.receive(8).unwrap()).last(),
        Some(vec![0; 8])
    );
}

#[test]
fn the_tablet_merges_motion_and_keeps_each_click_where_it_was() {
    let machine = TestMachine::new();
    let device = tablet(&machine);
    let host = &machine.hardware.usb.as_ref().unwrap().tablet;
    assert_eq!(
        device.control([0x81, 6], 0x2200, 0, 255).unwrap()[..4],
        [5, 1, 9, 2],
        "it is a mouse"
    );
    for (x, right, wheel) in [
        (1, false, 0),
        (2, false, 0),
        (3, true, 0),
        (4, true, 0),
        (u16::MAX, true, 0),
        (6, false, -1),
    ] {
        host.set(Pointer {
            position: [x, 0x1234],
            buttons: Buttons {
                right,
                ..Buttons::default()
            },
            wheel,
        })
        .unwrap();
    }
    let expected = [
        [0, 2, 0, 0x34, 0x12, 0],
        [2, 3, 0, 0x34, 0x12, 0],
        [2, 0xff, 0x7f, 0x34, 0x12, 0],
        [0, 6, 0, 0x34, 0x12, 0xff],
    ];
    assert_eq!([(); 4].map(|()| device.receive(8).unwrap()), expected);
}
