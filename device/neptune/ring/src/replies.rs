//! Where the replies to one route's commands go.
//!
//! Before a command that wants a reply, the guest names a *window* in a blob with
//! `SET_REPLY_STREAM`. It reads the reply from there once the ring's head has passed the command.

use std::mem;

use despina_renderer::{SharedRange, guest_warn};
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{CommandType, HResult, Wire, Writer};

use crate::error::FatalError;

/// The size of a command type and a result.
const REPLY_HEADER_SIZE: usize = 8;
/// More than the outputs of any refused call take when they are empty.
const MAX_BLANK_REPLY_SIZE: usize = 256;

/// The window for replies of one ring, or of the control queue.
pub struct ReplyStream {
    version: WireVersion,
    window: Option<SharedRange>,
    /// Where in the window the next reply goes.
    cursor: usize,
    was_used: bool,
    /// The reply that is being encoded. It is kept for its allocation.
    buffer: Vec<u8>,
}

impl ReplyStream {
    pub(crate) fn new(version: WireVersion) -> Self {
        Self {
            version,
            window: None,
            cursor: 0,
            was_used: false,
            buffer: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn set_window(&mut self, window: SharedRange) {
        self.window = Some(window);
        self.cursor = 0;
        self.was_used = true;
    }

    /// Whether a window has been set or written since the last call.
    #[inline]
    pub(crate) fn take_was_used(&mut self) -> bool {
        mem::take(&mut self.was_used)
    }

    /// How many bytes the window has left.
    #[inline]
    pub fn room(&self) -> usize {
        match &self.window {
            Some(window) => window.size() - self.cursor,
            None => 0,
        }
    }

    /// Writes the echoed command type, and then whatever `encode_body` encodes.
    pub fn write(
        &mut self,
        kind: CommandType,
        encode_body: impl FnOnce(&mut Writer<'_>),
    ) -> Result<(), FatalError> {
        self.buffer.clear();
        kind.encode(&mut self.buffer);
        encode_body(&mut Writer(&mut self.buffer, self.version));

        // Guests size the window from their own arguments, and get it wrong for some calls with
        // null outputs.
        if self.buffer.len() > self.room() && self.room() >= REPLY_HEADER_SIZE {
            guest_warn!(
                "the reply to command {kind:?} needs {} bytes, but has {}",
                self.buffer.len(),
                self.room()
            );
            return self.write_blank(kind, HResult::OUT_OF_MEMORY);
        }
        self.flush()
    }

    /// Replies to a command that has no outputs.
    pub fn write_result(&mut self, kind: CommandType, result: HResult) -> Result<(), FatalError> {
        self.write(kind, |writer| result.encode(writer))
    }

    /// Replies to a call whose outputs cannot be encoded. The guest reads the zeros that follow the
    /// result as null pointers and empty arrays.
    pub fn write_blank(&mut self, kind: CommandType, result: HResult) -> Result<(), FatalError> {
        self.buffer.clear();
        kind.encode(&mut self.buffer);
        result.encode(&mut self.buffer);

        let size = self.room().clamp(REPLY_HEADER_SIZE, MAX_BLANK_REPLY_SIZE);
        self.buffer.resize(size, 0);
        self.flush()
    }

    /// Copies the encoded reply to the window.
    #[inline]
    fn flush(&mut self) -> Result<(), FatalError> {
        match &self.window {
            Some(window) if self.buffer.len() <= self.room() => {
                window.write(self.cursor, &self.buffer);
            }
            _ => return Err(FatalError::NoReplyWindow),
        }
        self.cursor += self.buffer.len();
        self.was_used = true;
        Ok(())
    }
}
