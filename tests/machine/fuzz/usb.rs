//! The xHCI controller, the keyboard and the tablet, and a CD drive with its SCSI commands.

use despina_vmm::usb::{Key, Pointer, UsbDevices};
use zerocopy::IntoBytes;

use super::fuzz_sessions;
use crate::cd::{Drive, with_disc};
use crate::usb_driver::{
    CHAIN, CONTROL, GET_DESCRIPTOR, Host, IN, ON_COMPLETION, ON_SHORT_PACKET, STALL, SUCCESS,
    portsc, trb, trb_type, xhci,
};
use crate::{TestMachine, USB};

const KEYBOARD: u32 = 5;
const TABLET: u32 = 6;
const INTERRUPT_IN: [u32; 3] = [IN, 7, 0];
const LOAD: &[u8] = &[0x1b, 0, 0, 0, 3, 0];
const READ_TWO_BLOCKS: &[u8] = &[0x28, 0, 0, 0, 0, 1, 0, 0, 2, 0];

/// Its kind and number, its value, its index and its length.
type Request = ([u8; 2], u16, u16, u16);

const KEYBOARD_REQUESTS: [Request; 12] = [
    (GET_DESCRIPTOR, 0x200, 0, 255),
    (GET_DESCRIPTOR, 0x303, 0x409, 255),
    ([0x81, 6], 0x2200, 0, 255),
    ([0x21, 9], 0x200, 0, 1),
    ([0xa1, 1], 0x100, 0, 8),
    ([2, 1], 0, 0x81, 0),
    ([2, 3], 0, 0x81, 0),
    ([0x82, 0], 0, 0x81, 2),
    ([0x80, 8], 0, 0, 1),
    ([0, 9], 1, 0, 0),
    ([1, 11], 0, 0, 0),
    ([0x21, 10], 0, 0, 0),
];

const DRIVE_REQUESTS: [Request; 4] = [
    (GET_DESCRIPTOR, 0xf00, 0, 99),
    ([0, 0x30], 0, 0, 6),
    ([0xa1, 0xfe], 0, 0, 1),
    ([0x21, 0xff], 0, 0, 0),
];

fn usb(machine: &TestMachine) -> &UsbDevices {
    machine.hardware.usb.as_ref().unwrap()
}

fn with_drive() -> (TestMachine, Vec<u8>) {
    let (mut machine, disc) = with_disc(100 * 2048);
    machine.hardware.disks.clear();
    machine.hardware.uefi = None;
    (machine.restart(), disc)
}

fn type_a_letter(machine: &TestMachine) {
    for is_down in [true, false] {
        usb(machine).keyboard.set(Key(4), is_down).unwrap();
    }
}

/// Each of the controller's commands, and each state of a port and of the command ring.
fn controller(machine: &TestMachine) {
    let device = Host::start(machine).enable(KEYBOARD);
    let buffer = machine.allocate(4096);
    let host = &device.host;
    machine.enable_msix(USB, host.bar);
    assert_eq!(
        [
            device.address(true),
            device.command(trb_type::RESET_DEVICE, 0, 0),
            device.address(false)
        ],
        [SUCCESS; 3]
    );
    assert_eq!(
        device.command(
            trb_type::EVALUATE_CONTEXT,
            device.input(&[[CONTROL, 4, 0]]),
            0
        ),
        SUCCESS
    );
    assert_eq!(
        device.command(
            trb_type::CONFIGURE_ENDPOINT,
            device.input(&[INTERRUPT_IN]),
            0
        ),
        SUCCESS
    );
    let waiting = device.submit(IN, &[trb(trb_type::NORMAL, buffer, 8, ON_COMPLETION); 2]);
    assert_eq!(
        [
            device.command(trb_type::STOP_ENDPOINT, 0, IN << 16),
            device.command(trb_type::SET_DEQUEUE_POINTER, waiting[1] | 1, IN << 16)
        ],
        [SUCCESS; 2]
    );
    host.event(1);
    device.submit(
        CONTROL,
        &[
            trb(trb_type::NO_OP, 0, 0, ON_COMPLETION),
            trb(
                trb_type::LINK,
                device.rings[CONTROL as usize].position() + 31,
                0,
                0,
            ),
        ],
    );
    host.event(1);
    assert_eq!(
        [
            device.command(trb_type::CONFIGURE_ENDPOINT, 0, 1 << 9),
            device.command(trb_type::DISABLE_SLOT, 0, 0)
        ],
        [SUCCESS; 2]
    );
    // Suspend, resume, run, and a warm reset.
    for (port, change) in [
        (KEYBOARD, portsc::TO_U3),
        (KEYBOARD, portsc::TO_RESUME),
        (KEYBOARD, portsc::TO_U0),
        (1, portsc::WARM_RESET),
    ] {
        machine.put(host.port(port), &(portsc::POWER | change));
        host.command(trb_type::NO_OP_COMMAND, 0, 0);
    }
    machine.put(host.bar + xhci::CRCR, &xhci::COMMAND_ABORT);
    host.event(0);
    for command in [0, xhci::RUN_WITH_INTERRUPTS | xhci::ENABLE_WRAP_EVENT].iter() {
        machine.put(host.bar + xhci::USBCMD, command);
    }
    host.command(trb_type::NO_OP_COMMAND, 0, 0);
}

fn keyboard(machine: &TestMachine) {
    let device = Host::start(machine)
        .attach(KEYBOARD)
        .configure(&[INTERRUPT_IN]);
    let buffer = machine.allocate(4096);
    for &(request, value, index, length) in &KEYBOARD_REQUESTS[..6] {
        device.control(request, value, index, length).unwrap();
    }
    assert_eq!(device.control([0x40, 0x55], 0, 0, 0), Err(STALL));
    machine.on_host(type_a_letter);
    device.receive(8).unwrap();
    device.submit(
        IN,
        &[
            trb(trb_type::NORMAL, buffer, 3, CHAIN),
            trb(trb_type::NORMAL, buffer, 20, CHAIN | ON_SHORT_PACKET),
            trb(trb_type::EVENT_DATA, 0xa2, 0, ON_COMPLETION),
        ],
    );
    device.host.event(1);
}

fn tablet(machine: &TestMachine) {
    let device = Host::start(machine)
        .attach(TABLET)
        .configure(&[INTERRUPT_IN]);
    machine.on_host(|machine| {
        usb(machine)
            .tablet
            .set(Pointer {
                wheel: 1,
                ..Pointer::default()
            })
            .unwrap()
    });
    device.receive(6).unwrap();
}

/// A read, a write that is refused, and the recovery from a wrapper that makes no sense.
fn bulk_transfers(machine: &TestMachine) {
    let drive = Drive::new(machine);
    for (request, value, index, length) in DRIVE_REQUESTS {
        drive.0.control(request, value, index, length).unwrap();
    }
    drive.ask(READ_TWO_BLOCKS, 4096).unwrap();
    drive
        .ask(&[0x2a, 0, 0, 0, 0, 0, 0, 0, 1, 0], -2048)
        .unwrap_err();
    assert_eq!(drive.0.send(b"nonsense"), Err(STALL));
    for (request, index) in [([0x21, 0xff], 0), ([2, 1], 0x81), ([2, 1], 2)] {
        drive.0.control(request, 0, index, 0).unwrap();
    }
    drive.ask(&[0; 6], 0).unwrap();
}

/// Each command that a drive has, with the most that it may send.
const SCSI_COMMANDS: [(&[u8], i32); 15] = [
    (&[0x12, 0, 0, 0, 255, 0], 255),
    (&[0x12, 1, 0, 0, 255, 0], 255),
    (&[0x25, 0, 0, 0, 0, 0, 0, 0, 0, 0], 8),
    (&[0x43, 2, 0, 0, 0, 0, 0, 1, 0, 0], 256),
    (&[0x43, 0, 2, 0, 0, 0, 0, 1, 0, 0], 256),
    (&[0x46, 0, 0, 0, 0, 0, 0, 1, 0, 0], 256),
    (&[0x4a, 1, 0, 0, 0x10, 0, 0, 0, 8, 0], 8),
    (&[0x51, 0, 0, 0, 0, 0, 0, 1, 0, 0], 256),
    (&[0x5a, 0, 0x2a, 0, 0, 0, 0, 1, 0, 0], 256),
    (&[0x1a, 0, 0x3f, 0, 255, 0], 255),
    (&[0x03, 0, 0, 0, 18, 0], 18),
    (&[0x1e, 0, 0, 0, 1, 0], 0),
    (&[0x1b, 0, 0, 0, 2, 0], 0),
    (&[0xa8, 0, 0, 0, 0, 99, 0, 0, 0, 1, 0, 0], 2048),
    (READ_TWO_BLOCKS, 4096),
];

fn assert_disc_reads(drive: &Drive<'_>, disc: &[u8]) {
    // The guest may have opened the tray, and the first command after each move of it fails to say
    // so.
    let outcomes = [(LOAD, 0), (LOAD, 0), (&[0; 6], 0), (READ_TWO_BLOCKS, 4096)];
    let [.., blocks] = outcomes.map(|(command, length)| drive.exchange(command, length));
    assert!(blocks == (0, 0, disc[2048..][..4096].to_vec()));
}

#[test]
fn fuzz_xhci() {
    let (machine, disc) = with_drive();
    fuzz_sessions(
        machine,
        150,
        &[controller, controller, keyboard, tablet, bulk_transfers],
        |machine| {
            assert_disc_reads(&Drive::new(machine), &disc);
        },
    );
}

/// With the transfers left valid, every case reaches a device's requests.
#[test]
fn fuzz_usb_requests() {
    let mut current = Some(with_drive().0);
    despina_fuzz::fuzz(100, |rng| {
        let machine = current.take().unwrap();
        let device = Host::start(&machine).attach(rng.choice([1, KEYBOARD, TABLET]).unwrap());
        let identity = || device.control(GET_DESCRIPTOR, 0x100, 0, 18).unwrap();
        let before = identity();
        for (request, value, index, length) in
            rng.choose_multiple(KEYBOARD_REQUESTS.into_iter().chain(DRIVE_REQUESTS), 8)
        {
            let mut setup = [u16::from_le_bytes(request), value, index, length];
            despina_fuzz::mutate_bytes(rng, setup.as_mut_bytes());
            // The driver's buffer is one page.
            let [request, value, index, _] = setup;
            let length = setup[3].min(4096);
            match device.control(request.to_le_bytes(), value, index, length) {
                Ok(reply) => assert!(reply.len() <= length.into(), "{setup:x?}"),
                Err(code) => assert_eq!(code, STALL, "{setup:x?}"),
            }
        }
        assert_eq!(identity(), before);
        current = Some(machine.restart());
    });
}

/// The same, for a drive's commands.
#[test]
fn fuzz_scsi() {
    let (machine, disc) = with_drive();
    let drive = Drive::new(&machine);
    let first_free = machine.next_page.get();
    despina_fuzz::fuzz(200, |rng| {
        machine.next_page.set(first_free);
        for _ in 0..8 {
            let (command, length) = SCSI_COMMANDS[rng.usize(..SCSI_COMMANDS.len())];
            let mut command = command.to_vec();
            despina_fuzz::mutate_bytes(rng, &mut command);
            let length = if rng.u8(..4) == 0 {
                rng.i32(-5000..5000) >> rng.u8(..12)
            } else {
                length
            };
            let (status, residue, _) = drive.exchange(&command, length);
            assert!(
                status <= 2 && residue <= length.unsigned_abs(),
                "{command:x?}"
            );
        }
        assert_disc_reads(&drive, &disc);
    });
}
