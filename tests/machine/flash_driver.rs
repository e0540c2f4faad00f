//! Firmware's sequences for changing the variables' flash. Each returns whether the status says
//! that it worked.

use crate::Bench;

pub(crate) const VARIABLES: u64 = 0x0400_0000;
pub(crate) const BLOCK_SIZE: usize = 256 << 10;

impl Bench {
    pub(crate) fn send_to_flash(&self, offset: usize, code: usize) {
        self.put(
            VARIABLES + offset as u64,
            &u32::try_from(code * 0x1_0001).unwrap(),
        );
    }

    fn confirm(&self, offset: usize) -> bool {
        self.send_to_flash(offset, 0xd0);
        let status: u32 = self.get(VARIABLES);
        self.send_to_flash(0, 0x50);
        status == 0x0080_0080
    }

    pub(crate) fn erase(&self, offset: usize) -> bool {
        self.send_to_flash(offset, 0x20);
        self.confirm(offset)
    }

    pub(crate) fn program(&self, offset: usize, bytes: &[u8]) -> bool {
        self.send_to_flash(offset, 0xe8);
        self.send_to_flash(offset, bytes.len() / 4 - 1);
        for (to, word) in (VARIABLES + offset as u64..)
            .step_by(4)
            .zip(bytes.chunks(4))
        {
            self.put(to, word);
        }
        self.confirm(0)
    }
}
