//! Carries SCSI commands over two bulk endpoints (USB Mass Storage, Bulk-Only Transport 1.0).

use std::mem;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, IntoBytes};

use super::CdDrive;
use super::descriptors::{Endpoint, Profile, Speed};
use super::device::{Answer, Class, GET_CLASS, Refusal, SET_CLASS, Setup, TO_HOST};
use super::scsi::{Data, Unit};

const GET_MAX_LUN: u8 = 0xfe;
const RESET: u8 = 0xff;

#[derive(FromBytes)]
#[repr(C)]
struct CommandWrapper {
    signature: [u8; 4],
    tag: [u8; 4],
    length: U32,
    flags: u8,
    unit: u8,
    command_length: u8,
    command: [u8; 16],
}

#[derive(Clone, Copy)]
enum Verdict {
    Passed,
    Failed,
    PhaseError,
}

/// A command between its wrapper and its status.
struct Exchange {
    tag: [u8; 4],
    is_to_host: bool,
    /// What the host has yet to move. It gets zeros beyond the data, and what it sends is dropped,
    /// so nothing stalls.
    left: u32,
    /// What the host expected, less the data that it has had.
    residue: u32,
    data: Data,
    verdict: Verdict,
}

enum Phase {
    Idle,
    Busy(Exchange),
    /// A wrapper made no sense. Only a reset helps.
    Lost,
}

pub(super) struct Storage {
    drive: CdDrive,
    unit: Unit,
    phase: Phase,
}

impl Storage {
    pub(super) fn new(drive: &CdDrive) -> Self {
        Self {
            drive: drive.clone(),
            unit: Unit::new(drive.clone()),
            phase: Phase::Idle,
        }
    }

    fn begin(&mut self, wrapper: &[u8]) -> Option<Exchange> {
        let wrapper = CommandWrapper::read_from_bytes(wrapper).ok()?;
        if wrapper.signature != *b"USBC"
            || wrapper.unit != 0
            || !(1..=16).contains(&wrapper.command_length)
        {
            return None;
        }
        let (length, is_to_host) = (wrapper.length.get(), wrapper.flags & TO_HOST != 0);
        let room = if is_to_host { length } else { 0 };
        let (data, verdict) = match self.unit.run(wrapper.command) {
            Some(data) if data.size() > room.into() => (data, Verdict::PhaseError),
            Some(data) => (data, Verdict::Passed),
            None => (Data::NONE, Verdict::Failed),
        };
        Some(Exchange {
            tag: wrapper.tag,
            is_to_host,
            left: length,
            residue: length,
            data,
            verdict,
        })
    }
}

fn dword(length: usize) -> u32 {
    length.try_into().unwrap_or(u32::MAX)
}

impl Class for Storage {
    fn profile(&self) -> Profile {
        Profile {
            speed: Speed::Super,
            // Those of QEMU's device.
            vendor: 0x46f4,
            product: 0x0001,
            name: "CD-ROM",
            class: [0x08, 0x06, 0x50],
            class_descriptor: Vec::new(),
            endpoints: vec![
                Endpoint::Bulk {
                    address: TO_HOST | 1,
                },
                Endpoint::Bulk { address: 2 },
            ],
        }
    }

    fn is_plugged(&self) -> bool {
        self.drive.tray().changes != 0
    }

    fn reset(&mut self) {
        self.phase = Phase::Idle;
        self.unit.reset();
    }

    fn control(&mut self, setup: Setup, _: &[u8]) -> Answer {
        match (setup.kind, setup.request) {
            (GET_CLASS, GET_MAX_LUN) => Ok(vec![0]),
            (SET_CLASS, RESET) => {
                self.phase = Phase::Idle;
                Ok(Vec::new())
            }
            _ => Err(Refusal::Stall),
        }
    }

    fn send(&mut self, limit: usize) -> Answer {
        match &mut self.phase {
            Phase::Busy(Exchange {
                left: 0,
                tag,
                residue,
                verdict,
                ..
            }) => {
                let status = [b"USBS", &*tag, residue.as_bytes(), &[*verdict as u8]].concat();
                self.phase = Phase::Idle;
                Ok(status)
            }
            Phase::Busy(exchange) if exchange.is_to_host => {
                let mut bytes = vec![0; limit.min(exchange.left as usize)];
                match self.unit.read(&mut exchange.data, &mut bytes) {
                    Some(count) => exchange.residue -= dword(count),
                    None => exchange.verdict = Verdict::Failed,
                }
                exchange.left -= dword(bytes.len());
                Ok(bytes)
            }
            Phase::Idle | Phase::Busy(_) => Err(Refusal::NotYet),
            Phase::Lost => Err(Refusal::Stall),
        }
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.phase = match mem::replace(&mut self.phase, Phase::Lost) {
            Phase::Idle => Phase::Busy(self.begin(bytes).ok_or(Refusal::Stall)?),
            Phase::Busy(exchange) if !exchange.is_to_host && exchange.left != 0 => {
                Phase::Busy(Exchange {
                    left: exchange.left.saturating_sub(dword(bytes.len())),
                    ..exchange
                })
            }
            Phase::Busy(_) | Phase::Lost => return Err(Refusal::Stall),
        };
        Ok(())
    }
}
