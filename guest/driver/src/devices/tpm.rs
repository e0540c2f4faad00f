//! A TPM's command response buffer (TCG's PC Client Platform TPM Profile, section 6.5.3).

use alloc::rc::Rc;
use alloc::vec::Vec;

use crate::size::size_u32;
use crate::{Error, Platform, Result};

const LOC_CTRL: u64 = 0x08;
const CTRL_REQ: u64 = 0x40;
const CTRL_START: u64 = 0x4c;
const DATA_BUFFER: u64 = 0x80;
const BUFFER_SIZE: u32 = 0xf80;

const REQUEST_ACCESS: u32 = 1;
const COMMAND_READY: u32 = 1;
/// The TPM clears this bit when the response is in the buffer.
const INVOKE: u32 = 1;

// A command or a response starts with a tag of 16 bits, and a size and a code of 32. All are
// big-endian (the TPM 2.0 library, part 1).
const HEADER_SIZE: u32 = 10;
const SIZE_OFFSET: u32 = 2;
const CODE_OFFSET: u32 = 6;
const TPM_RC_SUCCESS: u32 = 0;

pub struct Tpm {
    platform: Rc<dyn Platform>,
    base: u64,
}

impl Tpm {
    /// Takes locality 0, whose registers are at `base`.
    pub fn new(platform: Rc<dyn Platform>, base: u64) -> Self {
        platform.write(base + LOC_CTRL, 4, REQUEST_ACCESS);
        Self { platform, base }
    }

    pub fn start_command(&self, tag: u16, code: u32, body: &[u8]) {
        let size = HEADER_SIZE + size_u32(body.len());
        let command = [
            &tag.to_be_bytes()[..],
            &size.to_be_bytes(),
            &code.to_be_bytes(),
            body,
        ];

        self.platform.write(self.base + CTRL_REQ, 4, COMMAND_READY);
        for (address, byte) in (self.base + DATA_BUFFER..).zip(command.concat()) {
            self.platform.write(address, 1, byte.into());
        }
        self.platform.write(self.base + CTRL_START, 4, INVOKE);
    }

    /// Waits for the response, and returns what follows its header.
    pub fn wait(&self) -> Result<Vec<u8>> {
        let has_ended = || Ok(self.platform.read(self.base + CTRL_START, 4) & INVOKE == 0);
        self.platform.wait_until(has_ended)?;

        let code = self.read_u32(CODE_OFFSET);
        if code != TPM_RC_SUCCESS {
            return Err(Error::Tpm(code));
        }
        let size = self.read_u32(SIZE_OFFSET).min(BUFFER_SIZE);
        Ok((HEADER_SIZE..size).map(|at| self.read_byte(at)).collect())
    }

    fn read_u32(&self, offset: u32) -> u32 {
        u32::from_be_bytes([0, 1, 2, 3].map(|at| self.read_byte(offset + at)))
    }

    fn read_byte(&self, offset: u32) -> u8 {
        let address = self.base + DATA_BUFFER + u64::from(offset);
        self.platform.read(address, 1).to_le_bytes()[0]
    }
}
