//! The commands of a drive that reads CDs and DVDs (SPC-3 and MMC-5).

mod replies;

use std::ops::Range;
use std::sync::Arc;

use despina_renderer::guest_warn;

use self::replies::Disc;
use super::CdDrive;
use super::tray::Tray;
use crate::disk::Disk;

const BLOCK_SIZE: u32 = 2048;

const TEST_UNIT_READY: u8 = 0x00;
const REQUEST_SENSE: u8 = 0x03;
const INQUIRY: u8 = 0x12;
const MODE_SENSE_6: u8 = 0x1a;
const START_STOP_UNIT: u8 = 0x1b;
const PREVENT_REMOVAL: u8 = 0x1e;
const READ_CAPACITY: u8 = 0x25;
const READ_10: u8 = 0x28;
const READ_TOC: u8 = 0x43;
const GET_CONFIGURATION: u8 = 0x46;
const GET_EVENT_STATUS: u8 = 0x4a;
const READ_DISC_INFORMATION: u8 = 0x51;
const MODE_SENSE_10: u8 = 0x5a;
const READ_12: u8 = 0xa8;

/// Which of a mode page's values are asked for.
const SAVED_VALUES: u8 = 3;

/// Why a command failed: the sense key, the additional code and its qualifier.
#[derive(Clone, Copy, Default)]
struct Sense([u8; 3]);

impl Sense {
    const NO_DISC: Self = Self([2, 0x3a, 0]);
    const READ_ERROR: Self = Self([3, 0x11, 0]);
    const UNKNOWN_COMMAND: Self = Self([5, 0x20, 0]);
    const OUT_OF_RANGE: Self = Self([5, 0x21, 0]);
    const INVALID_FIELD: Self = Self([5, 0x24, 0]);
    const NOTHING_IS_SAVED: Self = Self([5, 0x39, 0]);
    const LOCKED: Self = Self([5, 0x53, 2]);
    const DISC_CHANGED: Self = Self([6, 0x28, 0]);
}

/// What a command has yet to send. Blocks are read as they are taken, as a command can ask for
/// gigabytes.
pub(super) enum Data {
    Bytes(Vec<u8>),
    Blocks(Arc<Disk>, Range<u64>),
}

impl Data {
    pub(super) const NONE: Self = Self::Bytes(Vec::new());

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Blocks(_, range) => range.end - range.start,
        }
    }
}

pub(super) struct Unit {
    drive: CdDrive,
    sense: Sense,
    is_locked: bool,
    /// How many of the tray's changes have been told by failing a command, and how many as an
    /// event.
    changes_told: u64,
    events_told: u64,
}

impl Unit {
    pub(super) fn new(drive: CdDrive) -> Self {
        let changes = drive.tray().changes;
        Self {
            drive,
            sense: Sense::default(),
            is_locked: false,
            changes_told: changes,
            events_told: changes,
        }
    }

    pub(super) fn reset(&mut self) {
        (self.sense, self.is_locked) = (Sense::default(), false);
    }

    /// If it fails, the next command can ask why.
    pub(super) fn run(&mut self, command: [u8; 16]) -> Option<Data> {
        let outcome = self.try_run(command);
        self.sense = outcome.as_ref().err().copied().unwrap_or_default();
        outcome.ok()
    }

    /// Takes as much as fits, and returns how much that was.
    pub(super) fn read(&mut self, data: &mut Data, buffer: &mut [u8]) -> Option<usize> {
        let count = buffer
            .len()
            .min(data.size().try_into().unwrap_or(usize::MAX));
        match data {
            Data::Bytes(bytes) => buffer[..count].copy_from_slice(bytes.drain(..count).as_slice()),
            Data::Blocks(disc, range) => {
                if let Err(error) = disc.read(&mut buffer[..count], range.start) {
                    guest_warn!("cannot read the disc in a CD drive: {error}");
                    (self.sense, *data) = (Sense::READ_ERROR, Data::NONE);
                    return None;
                }
                range.start += count as u64;
            }
        }
        Some(count)
    }

    fn try_run(&mut self, command: [u8; 16]) -> Result<Data, Sense> {
        let number = |bytes: Range<usize>| {
            command[bytes]
                .iter()
                .fold(0, |sum, &byte| sum << 8 | u32::from(byte))
        };
        let tray = self.drive.tray();
        let is_about_drive =
            [INQUIRY, REQUEST_SENSE, GET_CONFIGURATION, GET_EVENT_STATUS].contains(&command[0]);
        let image = tray.loaded().ok_or(Sense::NO_DISC);
        if !is_about_drive
            && std::mem::replace(&mut self.changes_told, tray.changes) != tray.changes
            && image.is_ok()
        {
            return Err(Sense::DISC_CHANGED);
        }
        let disc = image.map(|image| Disc::of_size(image.size()));
        let (reply, limit) = match command[0] {
            READ_10 => return blocks(image?, number(2..6), number(7..9)),
            READ_12 => return blocks(image?, number(2..6), number(6..10)),
            TEST_UNIT_READY => return disc.map(|_| Data::NONE),
            START_STOP_UNIT => return self.move_tray(command[4]).map(|()| Data::NONE),
            PREVENT_REMOVAL => {
                // The other two are about a recorder's hold on its tray.
                if let prevent @ (0 | 1) = command[4] & 3 {
                    self.is_locked = prevent == 1;
                }
                return Ok(Data::NONE);
            }
            REQUEST_SENSE => (Some(replies::sense(self.sense.0)), number(4..5)),
            INQUIRY => (
                replies::inquiry(command[1] & 1 != 0, command[2]),
                number(3..5),
            ),
            MODE_SENSE_6 | MODE_SENSE_10 if command[2] >> 6 == SAVED_VALUES => {
                return Err(Sense::NOTHING_IS_SAVED);
            }
            MODE_SENSE_6 => (
                replies::mode_sense_6(command[2], self.is_locked),
                number(4..5),
            ),
            MODE_SENSE_10 => (
                replies::mode_sense_10(command[2], self.is_locked),
                number(7..9),
            ),
            READ_CAPACITY => (Some(disc?.capacity()), 8),
            // Older drivers have the format in the last byte.
            READ_TOC => {
                let (format, as_time) = (command[2] & 0xf | command[9] >> 6, command[1] & 2 != 0);
                (disc?.contents(format, command[6], as_time), number(7..9))
            }
            READ_DISC_INFORMATION => (
                Some(disc?.information()).filter(|_| command[1] & 7 == 0),
                number(7..9),
            ),
            GET_CONFIGURATION => (
                replies::configuration(disc.ok(), command[1] & 3, number(2..4)),
                number(7..9),
            ),
            GET_EVENT_STATUS => (
                (command[1] & 1 != 0).then(|| self.event(&tray, command[4])),
                number(7..9),
            ),
            other => {
                log::debug!("a CD drive does not have command {other:#04x}");
                return Err(Sense::UNKNOWN_COMMAND);
            }
        };
        let mut reply = reply.ok_or(Sense::INVALID_FIELD)?;
        reply.truncate(limit as usize);
        Ok(Data::Bytes(reply))
    }

    fn move_tray(&self, flags: u8) -> Result<(), Sense> {
        const EJECT: u8 = 2;
        const LOAD: u8 = 3;
        match flags {
            EJECT if self.is_locked => return Err(Sense::LOCKED),
            EJECT | LOAD => self.drive.set_open(flags == EJECT),
            // The others start and stop the motor.
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, tray: &Tray, classes: u8) -> Vec<u8> {
        const MEDIA: u8 = 4;
        const NOTHING_TO_TELL: u8 = 0x80;
        const ARRIVAL: u8 = 2;
        const REMOVAL: u8 = 3;
        if classes & 1 << MEDIA == 0 {
            return vec![0, 2, NOTHING_TO_TELL, 1 << MEDIA];
        }
        let has_disc = tray.loaded().is_some();
        let event = match std::mem::replace(&mut self.events_told, tray.changes) {
            told if told == tray.changes => 0,
            _ if has_disc => ARRIVAL,
            _ => REMOVAL,
        };
        vec![
            0,
            6,
            MEDIA,
            1 << MEDIA,
            event,
            u8::from(has_disc) << 1 | u8::from(tray.is_open),
            0,
            0,
        ]
    }
}

fn blocks(image: &Arc<Disk>, first: u32, count: u32) -> Result<Data, Sense> {
    let [start, size] = [first, count].map(|blocks| u64::from(blocks) * u64::from(BLOCK_SIZE));
    if start + size > image.size().next_multiple_of(BLOCK_SIZE.into()) {
        return Err(Sense::OUT_OF_RANGE);
    }
    Ok(Data::Blocks(image.clone(), start..start + size))
}
