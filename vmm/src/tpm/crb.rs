//! The command response buffer interface, with one locality (TCG's PC Client Platform TPM Profile,
//! section 6.5.3). Commands run on a thread, and the guest polls for their end.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};

use super::{BUFFER_SIZE, FAILURE, Tpm, WRONG_COMMAND_SIZE, claimed_size};
use crate::DiskSpace;
use crate::lifecycle::{Lifecycle, StillBusy};
use crate::registers::{BusDevice, flag, halves, read_dwords, read_registers, write_registers};

const LOCALITY_STATE: u64 = 0x00;
const LOCALITY_CONTROL: u64 = 0x08;
const LOCALITY_STATUS: u64 = 0x0c;
const INTERFACE: u64 = 0x30;
const VENDOR: u64 = 0x34;
const REQUEST: u64 = 0x40;
const STATUS: u64 = 0x44;
const START: u64 = 0x4c;
const COMMAND_SIZE: u64 = 0x58;
const COMMAND_LOW: u64 = 0x5c;
const COMMAND_HIGH: u64 = 0x60;
const RESPONSE_SIZE: u64 = 0x64;
const RESPONSE_LOW: u64 = 0x68;
const RESPONSE_HIGH: u64 = 0x6c;
const BUFFER: u64 = 0x80;

/// Version 1 of CRB, which is the only interface and is selected, with transfers of 64 bytes.
const CRB_INTERFACE: u32 = 1 << 17 | 1 << 14 | 3 << 11 | 1 << 4 | 1;
const IBM: u32 = 0x1014;

pub(crate) struct Crb {
    address: u64,
    buffer: Vec<u8>,
    is_granted: bool,
    is_idle: bool,
    /// While a command runs.
    response: Option<Receiver<Vec<u8>>>,
    tpm: Arc<Tpm>,
    disk_space: DiskSpace,
}

impl Crb {
    pub(crate) fn new(tpm: Arc<Tpm>, address: u64, disk_space: DiskSpace) -> Self {
        Self {
            address,
            buffer: vec![0; BUFFER_SIZE.into()],
            is_granted: false,
            is_idle: true,
            response: None,
            tpm,
            disk_space,
        }
    }

    fn register(&self, register: u64) -> u32 {
        const VALID_AND_NOT_ESTABLISHED: u32 = 0x81;
        let [buffer_low, buffer_high] = halves(self.address + BUFFER);
        match register {
            LOCALITY_STATE => VALID_AND_NOT_ESTABLISHED | flag(self.is_granted, 1 << 1),
            LOCALITY_STATUS => self.is_granted.into(),
            INTERFACE => CRB_INTERFACE,
            VENDOR => IBM,
            STATUS => flag(self.is_idle, 1 << 1),
            START => self.response.is_some().into(),
            COMMAND_SIZE | RESPONSE_SIZE => BUFFER_SIZE.into(),
            COMMAND_LOW | RESPONSE_LOW => buffer_low,
            COMMAND_HIGH | RESPONSE_HIGH => buffer_high,
            _ => 0,
        }
    }

    fn start_command(&mut self) {
        match claimed_size(&self.buffer) {
            Some(size) => {
                self.response = Some(self.tpm.run(self.buffer[..size].to_vec(), &self.disk_space))
            }
            None => write_registers(&mut self.buffer, 0, &WRONG_COMMAND_SIZE),
        }
    }

    fn collect_response(&mut self) {
        let response = match self.response.as_ref().map(Receiver::try_recv) {
            Some(Ok(response)) => response,
            None | Some(Err(TryRecvError::Empty)) => return,
            Some(Err(TryRecvError::Disconnected)) => FAILURE.into(),
        };
        write_registers(&mut self.buffer, 0, &response);
        self.response = None;
    }
}

impl Lifecycle for Crb {
    fn start(&mut self) {
        self.tpm.power_on(&self.disk_space);
    }

    /// A command may run on. Its response waits in a channel until the guest reads a register.
    fn pause(&mut self) -> Result<(), StillBusy> {
        Ok(())
    }

    /// A pause holds nothing back.
    fn resume(&mut self) {}

    /// The TPM forgets this boot when the next one's `start` powers it on.
    fn reset(&mut self) {}

    /// The thread belongs to the `Tpm`, so that a restart need not wait for swtpm.
    fn stop(&mut self) {}
}

impl BusDevice for Crb {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        self.collect_response();
        match offset.checked_sub(BUFFER) {
            Some(offset) => read_registers(&self.buffer, offset, data),
            None => read_dwords(offset, data, |register| self.register(register)),
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        if let Some(offset) = offset.checked_sub(BUFFER) {
            return write_registers(&mut self.buffer, offset, data);
        }
        // Every bit that can be written is in its register's first byte. A command cannot be
        // cancelled.
        for (register, value) in (offset..).zip(data) {
            match (register, value & 0b11) {
                (LOCALITY_CONTROL, request @ (1 | 2)) => self.is_granted = request == 1,
                (REQUEST, request @ (1 | 2)) => self.is_idle = request == 2,
                (START, 1) if self.response.is_none() => self.start_command(),
                _ => {}
            }
        }
    }
}
