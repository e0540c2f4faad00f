//! What belongs to one ring, or to the control queue, rather than to the whole context: where
//! replies go.

use despina_renderer::{SharedRange, guest_warn};
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{CommandType, HResult, Wire, Writer};

use crate::fault::Fatal;

/// A command type and a result.
const REPLY_HEADER_SIZE: usize = 8;
/// More than the outputs of any refused call take when they are empty.
const MAX_BLANK_REPLY_SIZE: usize = 256;

#[derive(Default)]
pub(crate) struct Path {
    /// The command has waited long enough, and must now fail rather than stop as too early.
    pub(crate) is_last_attempt: bool,
    window: Option<SharedRange>,
    cursor: usize,
    was_used: bool,
    encoded: Vec<u8>,
}

impl Path {
    pub(super) fn set_window(&mut self, window: SharedRange) {
        (self.window, self.cursor, self.was_used) = (Some(window), 0, true);
    }

    /// Whether a window has been set or written since the last time.
    pub(crate) fn take_was_used(&mut self) -> bool {
        std::mem::take(&mut self.was_used)
    }

    pub(super) fn room(&self) -> usize {
        self.window
            .as_ref()
            .map_or(0, |window| window.size() - self.cursor)
    }

    /// Writes the echoed command type, and then whatever `body` encodes.
    pub(crate) fn reply(
        &mut self,
        kind: CommandType,
        version: WireVersion,
        body: impl FnOnce(&mut Writer<'_>),
    ) -> Result<(), Fatal> {
        self.encoded.clear();
        kind.encode(&mut self.encoded);
        body(&mut Writer(&mut self.encoded, version));
        // Guests size the window from their own arguments, and get it wrong for some calls with
        // null outputs.
        if self.encoded.len() > self.room() && self.room() >= REPLY_HEADER_SIZE {
            guest_warn!(
                "the reply to command {kind:?} needs {} bytes, but has {}",
                self.encoded.len(),
                self.room()
            );
            return self.reply_blank(kind, HResult::OUT_OF_MEMORY);
        }
        self.send()
    }

    /// Replies to a call whose outputs we cannot encode. Zeros read as null pointers and empty
    /// arrays.
    pub(crate) fn reply_blank(&mut self, kind: CommandType, result: HResult) -> Result<(), Fatal> {
        self.encoded.clear();
        kind.encode(&mut self.encoded);
        result.encode(&mut self.encoded);
        self.encoded.resize(
            self.room().clamp(REPLY_HEADER_SIZE, MAX_BLANK_REPLY_SIZE),
            0,
        );
        self.send()
    }

    fn send(&mut self) -> Result<(), Fatal> {
        let window = self
            .window
            .as_ref()
            .filter(|_| self.encoded.len() <= self.room())
            .ok_or(Fatal::NoReplyWindow)?;
        window.write(self.cursor, &self.encoded);
        (self.cursor, self.was_used) = (self.cursor + self.encoded.len(), true);
        Ok(())
    }
}
