//! The words through which guest and host share a ring.
//!
//! A ring is a circular buffer of commands in a blob. The guest moves its tail as it writes, and
//! the host moves its head as it runs them. Both are [`Seqno`]s.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A free-running count that wraps at 2³², such as the bytes that have passed through a ring.
///
/// The count has no order of its own: only [`Seqno::has_reached`] is right across the wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Seqno(pub u32);

impl Seqno {
    /// Whether the count is at `goal`, or less than half of its range past it.
    #[inline]
    pub fn has_reached(self, goal: Self) -> bool {
        self.since(goal).cast_signed() >= 0
    }

    /// How far the count has moved from an earlier value.
    #[inline]
    pub fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// The count once that many more bytes have passed.
    #[inline]
    pub fn after(self, bytes: u32) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

open_flags! {
    /// The low byte of a ring's status word. The rest counts heartbeats.
    RingStatus {
        /// The host is asleep, or about to be, and needs a doorbell.
        IDLE = 1,
        /// The context is dead.
        FATAL = 2,
        ALIVE = 4,
    }
}

/// What each heartbeat adds to the status word.
pub const HEARTBEAT: u32 = 0x100;

open_flags! {
    /// How Triton is to rewrite shaders for the host.
    Workarounds {
        /// Triton declares every vertex input as a float. With this, it gives each the type of its
        /// input layout.
        TYPED_VERTEX_INPUTS = 0x2,
        /// The host has written the word.
        PRESENT = 0x8000_0000,
    }
}

/// The most bytes that a ring's buffer may have.
pub const MAX_BUFFER_SIZE: u32 = 16 << 20;

#[cfg(test)]
mod tests {
    use super::Seqno;

    #[test]
    fn order_holds_across_the_wrap() {
        let before = Seqno(u32::MAX - 7);
        let after = before.after(24);
        assert_eq!(after, Seqno(16));
        assert_eq!(after.since(before), 24);
        assert!(after.has_reached(before));
        assert!(after.has_reached(after));
        assert!(!before.has_reached(after));
    }
}
