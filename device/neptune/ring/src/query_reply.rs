//! The reply to `QUERY_INTERFACE`, which has two forms.
//!
//! The short one is only a result. The long one adds a [`Reference`], which can name an id other
//! than the one that the guest offered.

use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{Command, CommandFlags, HResult, Reference, Wire};

use crate::context::Context;
use crate::error::FatalError;
use crate::replies::ReplyStream;

/// The size of a command type, a result and a [`Reference`].
const LONG_REPLY_SIZE: usize = 32;

/// Whether the guest can be told which id the interface has got.
pub fn has_room_for_reference(command: Command<'_>, replies: &ReplyStream) -> bool {
    command.wants_reply() && replies.room() >= LONG_REPLY_SIZE
}

/// Captures the command, and replies to it if the guest waits.
pub fn finish_query_interface(
    context: &Context,
    command: Command<'_>,
    replies: &mut ReplyStream,
    result: HResult,
    reference: Reference,
) -> Result<(), FatalError> {
    let has_room = has_room_for_reference(command, replies);

    // A player makes room for every reply that is asked for, and could then get another id than the
    // guest did.
    let mut captured = command;
    if !has_room {
        captured.header.flags = CommandFlags::default();
    }
    context.capture_command(captured);

    if !command.wants_reply() {
        return Ok(());
    }
    // The size of the window tells which form the guest expects, unless it is a window for many
    // replies.
    let is_long = has_room
        && (replies.room() == LONG_REPLY_SIZE || context.options.wire_version >= WireVersion::V2);
    replies.write(command.header.kind, |writer| {
        result.encode(writer);
        if is_long {
            reference.encode(writer);
        }
    })
}
