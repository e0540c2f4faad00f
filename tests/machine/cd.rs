//! The CD drives.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use despina_vmm::disk::{Disk, Options};

use crate::usb_driver::{Device, GET_DESCRIPTOR, Host, IN, OUT, STALL};
use crate::{TestMachine, random_bytes, wait_for};

const PASSED: u8 = 0;
const FAILED: u8 = 1;
const PHASE_ERROR: u8 = 2;

const TEST_UNIT_READY: &[u8] = &[0; 6];
const READ_CAPACITY: &[u8] = &[0x25, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// Returns the disc's last megabyte too, or all of a smaller one.
pub(crate) fn with_disc(size: u64) -> (TestMachine, Vec<u8>) {
    let end = random_bytes(size.min(1 << 20).try_into().unwrap());
    let machine = TestMachine::with(|hardware, folder| {
        let path = folder.join("disc.iso");
        std::fs::File::create(&path)
            .unwrap()
            .write_all_at(&end, size - end.len() as u64)
            .unwrap();
        hardware.usb.as_ref().unwrap().drives[0]
            .insert(Arc::new(Disk::open(&path, &Options::READ_ONLY).unwrap()));
    });
    (machine, end)
}

pub(crate) struct Drive<'a>(pub(crate) Device<'a>);

impl<'a> Drive<'a> {
    pub(crate) fn new(machine: &'a TestMachine) -> Self {
        Self(
            Host::start(machine)
                .attach(1)
                .configure(&[[IN, 6, 0], [OUT, 2, 0]]),
        )
    }

    /// A negative length goes to the drive. Returns the status, the residue and the data.
    pub(crate) fn exchange(&self, command: &[u8], length: i32) -> (u8, u32, Vec<u8>) {
        let size = length.unsigned_abs();
        let flags = [
            u8::from(length > 0) << 7,
            0,
            command.len().try_into().unwrap(),
        ];
        let mut wrapper = [b"USBCtag!", &size.to_le_bytes()[..], &flags, command].concat();
        wrapper.resize(31, 0);
        self.0.send(&wrapper).unwrap();
        let mut data = Vec::new();
        while data.len() < length.try_into().unwrap_or(0) {
            data.extend(self.0.receive(size.min(256 << 10)).unwrap());
        }
        if length < 0 {
            self.0.send(&vec![0; size as usize]).unwrap();
        }
        let status = self.0.receive(13).unwrap();
        assert_eq!(status[..8], *b"USBStag!");
        let residue = u32::from_le_bytes(status[8..12].try_into().unwrap());
        data.truncate((size - residue) as usize);
        (status[12], residue, data)
    }

    /// Returns the data, or the sense key and its two codes.
    pub(crate) fn ask(&self, command: &[u8], length: i32) -> Result<Vec<u8>, [u8; 3]> {
        match self.exchange(command, length) {
            (PASSED, _, data) => Ok(data),
            _ => Err(Some(self.exchange(&[3, 0, 0, 0, 18, 0], 18).2)
                .map(|sense| [sense[2], sense[12], sense[13]])
                .unwrap()),
        }
    }
}

#[test]
fn it_is_a_removable_cd_rom_with_one_closed_track() {
    let (machine, _) = with_disc(100 * 2048);
    let drive = Drive::new(&machine);
    assert_eq!(
        drive.0.control(GET_DESCRIPTOR, 0x200, 0, 255).unwrap()[14..17],
        [8, 6, 0x50]
    );
    assert_eq!(drive.0.control([0xa1, 0xfe], 0, 0, 1), Ok(vec![0]));
    let inquiry = drive.ask(&[0x12, 0, 0, 0, 255, 0], 255).unwrap();
    assert_eq!(
        (&inquiry[..2], inquiry[4], inquiry.len()),
        (&[5, 0x80][..], 31, 36)
    );
    assert_eq!(
        drive.ask(&[0x12, 0, 0, 0, 5, 0], 255).unwrap().len(),
        5,
        "the allocation length holds"
    );
    assert_eq!(
        drive.ask(READ_CAPACITY, 8).unwrap(),
        [0, 0, 0, 99, 0, 0, 8, 0]
    );
    let ten = |start: [u8; 3]| drive.ask(&[start[0], start[1], start[2], 0, 0, 0, 0, 1, 0, 0], 256);
    assert_eq!(
        ten([0x43, 2, 0]).unwrap(),
        [
            0, 18, 1, 1, 0, 0x14, 1, 0, 0, 0, 2, 0, 0, 0x14, 0xaa, 0, 0, 0, 3, 25
        ]
    );
    assert_eq!(
        [1, 2].map(|format| ten([0x43, 0, format]).unwrap().len()),
        [12, 48]
    );
    assert_eq!(
        ten([0x46, 0, 0]).unwrap()[6..20],
        [0, 8, 0, 0, 3, 8, 0, 0x10, 0, 0, 0, 8, 1, 0]
    );
    assert_eq!(ten([0x51, 0, 0]).unwrap()[..4], [0, 32, 0x0e, 1]);
    assert_eq!(
        ten([0x5a, 0, 0x2a]).unwrap()[..10],
        [0, 28, 0, 0, 0, 0, 0, 0, 0x2a, 20]
    );
    assert_eq!(
        drive.ask(&[0x1a, 0, 0x3f, 0, 255, 0], 255).unwrap().len(),
        38
    );
    assert_eq!(
        [ten([0x5a, 0, 5]), ten([0xad, 0, 0])],
        [Err([5, 0x24, 0]), Err([5, 0x20, 0])]
    );
    assert_eq!(
        ten([0x5a, 0, 0xc0 | 0x2a]),
        Err([5, 0x39, 0]),
        "no values are saved"
    );
}

#[test]
fn the_end_of_a_six_gigabyte_disc_reads_and_beyond_it_fails() {
    let (machine, end) = with_disc(6 << 30);
    let drive = Drive::new(&machine);
    assert!(
        drive
            .ask(&[0x28, 0, 0, 0x2f, 0xfe, 0, 0, 2, 0, 0], 1 << 20)
            .unwrap()
            == end
    );
    assert!(
        drive
            .ask(&[0xa8, 0, 0, 0x2f, 0xff, 0xff, 0, 0, 0, 1, 0, 0], 2048)
            .unwrap()
            == end[end.len() - 2048..]
    );
    assert_eq!(
        drive.ask(&[0x28, 0, 0, 0x2f, 0xff, 0xff, 0, 0, 2, 0], 4096),
        Err([5, 0x21, 0])
    );
    assert_eq!(
        drive.ask(&[0x46, 0, 0, 0, 0, 0, 0, 0, 8, 0], 8).unwrap()[7],
        0x10,
        "it is a DVD"
    );
}

/// The specification's thirteen cases. Those in which the drive would take data come down to a
/// refused command.
#[test]
fn every_disagreement_about_length_or_direction_ends_in_a_status() {
    let (machine, _) = with_disc(2048);
    let drive = Drive::new(&machine);
    let write = &[0x2a, 0, 0, 0, 0, 0, 0, 0, 1, 0][..];
    let cases = [
        (TEST_UNIT_READY, 0, PASSED, 0),
        (READ_CAPACITY, 0, PHASE_ERROR, 0),
        (write, 0, FAILED, 0),
        (TEST_UNIT_READY, 64, PASSED, 64),
        (READ_CAPACITY, 64, PASSED, 56),
        (READ_CAPACITY, 8, PASSED, 0),
        (READ_CAPACITY, 4, PHASE_ERROR, 0),
        (write, 64, FAILED, 64),
        (TEST_UNIT_READY, -64, PASSED, 64),
        (READ_CAPACITY, -8, PHASE_ERROR, 8),
        (write, -4096, FAILED, 4096),
        (write, -2048, FAILED, 2048),
        (write, -512, FAILED, 512),
    ];
    for (case, (command, length, status, residue)) in (1..).zip(cases) {
        let outcome = drive.exchange(command, length);
        assert_eq!((outcome.0, outcome.1), (status, residue), "case {case}");
    }
    let clear_halts = || [0x81, 2].map(|endpoint| drive.0.control([2, 1], 0, endpoint, 0).unwrap());
    assert_eq!(drive.0.send(b"nonsense"), Err(STALL));
    clear_halts();
    assert_eq!(drive.0.receive(13), Err(STALL), "only a reset helps");
    drive.0.control([0x21, 0xff], 0, 0, 0).unwrap();
    clear_halts();
    assert!(drive.ask(TEST_UNIT_READY, 0).is_ok());
}

#[test]
fn the_guest_is_told_when_a_disc_or_a_drive_comes_and_goes() {
    let (machine, _) = with_disc(2048);
    let drive = Drive::new(&machine);
    let [first, second] = &machine.hardware.usb.as_ref().unwrap().drives;
    let event = || drive.ask(&[0x4a, 1, 0, 0, 0x10, 0, 0, 0, 8, 0], 8).unwrap()[4..6].to_vec();
    let ready = || drive.ask(TEST_UNIT_READY, 0).map(drop);
    assert_eq!((event(), ready()), (vec![0, 2], Ok(())));
    first.eject();
    assert_eq!(
        (event(), ready(), ready()),
        (vec![3, 0], Err([2, 0x3a, 0]), Err([2, 0x3a, 0]))
    );
    first.insert(machine.hardware.disks[0].disk.clone());
    assert_eq!(
        (event(), ready(), ready()),
        (vec![2, 2], Err([6, 0x28, 0]), Ok(()))
    );

    let eject = |is_locked: bool| {
        drive.ask(&[0x1e, 0, 0, 0, is_locked.into(), 0], 0).unwrap();
        (
            drive.ask(&[0x1b, 0, 0, 0, 2, 0], 0).map(drop),
            first.has_disc(),
        )
    };
    assert_eq!(
        [eject(true), eject(false)],
        [(Err([5, 0x53, 2]), true), (Ok(()), false)]
    );
    assert_eq!(
        (drive.ask(&[0x1b, 0, 0, 0, 3, 0], 0).map(drop), ready()),
        (Ok(()), Err([6, 0x28, 0])),
        "it loads again"
    );
    drive.ask(&[0x1e, 0, 0, 0, 3, 0], 0).unwrap();
    assert!(
        drive.ask(&[0x1b, 0, 0, 0, 2, 0], 0).is_ok(),
        "a persistent hold is no lock"
    );

    assert_eq!(machine.get::<u32>(drive.0.host.port(2)) & 1, 0);
    second.insert(machine.hardware.disks[0].disk.clone());
    assert_eq!(
        wait_for("the port's event", || drive.0.host.peek(0)).parameter,
        2 << 24
    );
}
