//! Firmware's sequences for changing the flash that holds its variables.

use crate::TestMachine;

/// Where the ARM64 board maps that flash.
pub(crate) const VARIABLES: u64 = 0x0400_0000;
pub(crate) const BLOCK_SIZE: usize = 256 << 10;

/// The Intel command set of the Common Flash Interface.
pub(crate) mod cfi {
    pub(crate) const ERASE_BLOCK: u32 = 0x20;
    pub(crate) const PROGRAM_WORD: u32 = 0x40;
    pub(crate) const CLEAR_STATUS: u32 = 0x50;
    pub(crate) const SET_UP_LOCK: u32 = 0x60;
    pub(crate) const READ_STATUS: u32 = 0x70;
    pub(crate) const READ_IDENTIFIER: u32 = 0x90;
    pub(crate) const CONFIRM: u32 = 0xd0;
    pub(crate) const PROGRAM_BUFFER: u32 = 0xe8;
    pub(crate) const READ_ARRAY: u32 = 0xff;

    /// The status of both chips when they are ready, and have no error.
    pub(crate) const READY: u32 = 0x0080_0080;
}

impl TestMachine {
    /// The flash is two 16-bit chips side by side, and each gets the code.
    pub(crate) fn send_to_flash(&self, address: u64, code: u32) {
        self.put(address, &(code << 16 | code));
    }

    /// Confirms an operation, and returns whether the status says that it worked.
    fn confirm(&self, address: u64) -> bool {
        self.send_to_flash(address, cfi::CONFIRM);
        let status: u32 = self.get(VARIABLES);
        self.send_to_flash(VARIABLES, cfi::CLEAR_STATUS);
        status == cfi::READY
    }

    /// Returns whether the block was erased.
    pub(crate) fn erase(&self, offset: usize) -> bool {
        let block = VARIABLES + offset as u64;
        self.send_to_flash(block, cfi::ERASE_BLOCK);
        self.confirm(block)
    }

    /// Returns whether the bytes were programmed.
    pub(crate) fn program(&self, offset: usize, bytes: &[u8]) -> bool {
        let start = VARIABLES + offset as u64;
        let last_word = u32::try_from(bytes.len() / 4 - 1).unwrap();
        self.send_to_flash(start, cfi::PROGRAM_BUFFER);
        self.send_to_flash(start, last_word);
        for (address, word) in (start..).step_by(4).zip(bytes.chunks(4)) {
            self.put(address, word);
        }
        self.confirm(VARIABLES)
    }
}
