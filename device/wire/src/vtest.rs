//! virglrenderer's vtest protocol, which stands in for the virtio device on a Unix socket.
//!
//! A message is a length in words, a command, and that many words. A descriptor travels with one
//! byte of its own.

open_enum! {
    /// What a message asks for.
    Command {
        RESOURCE_UNREF = 3,
        RESOURCE_BUSY_WAIT = 7,
        /// The length of this one counts bytes.
        CREATE_RENDERER = 8,
        PING_PROTOCOL_VERSION = 10,
        PROTOCOL_VERSION = 11,
        GET_PARAM = 15,
        GET_CAPSET = 16,
        CONTEXT_INIT = 17,
        RESOURCE_CREATE_BLOB = 18,
        SUBMIT_CMD2 = 24,
        /// Despina's own. The message has no body, and is followed by the descriptor that came with
        /// another client's texture. The reply is a resource id for that texture, or zero if no
        /// client has it any more.
        RESOURCE_IMPORT = 0x4453_0001,
    }
}

/// The highest version of the protocol that we speak.
pub const NEWEST_PROTOCOL: u32 = 4;

open_flags! {
    /// The flags of a [`Batch`].
    BatchFlags {
        HAS_TIMELINE = 1,
        WANTS_FENCE = 4,
    }
}

layouts! {
    /// `SUBMIT_CMD2` is a count, that many of these, and their commands. Offsets and sizes are in
    /// words of its body.
    Batch {
        flags: BatchFlags,
        offset: u32,
        size: u32,
        sync_offset: u32,
        sync_count: u32,
        timeline: u32,
        reserved: [u32; 2],
    }
}
