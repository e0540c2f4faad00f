//! The words through which guest and host share a ring.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A free-running count that wraps at 2³², such as the bytes that have passed through a ring.
///
/// It has no order of its own: only [`Seqno::has_reached`] is right across the wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Seqno(pub u32);

impl Seqno {
    #[inline]
    pub fn has_reached(self, goal: Self) -> bool {
        self.since(goal).cast_signed() >= 0
    }

    #[inline]
    pub fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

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

pub const MAX_BUFFER_SIZE: u32 = 16 << 20;

#[cfg(test)]
mod tests {
    use super::Seqno;

    #[test]
    fn order_holds_across_the_wrap() {
        let before = Seqno(u32::MAX - 7);
        let after = before.after(24);
        assert_eq!((after, after.since(before)), (Seqno(16), 24));
        assert!(
            after.has_reached(before) && after.has_reached(after) && !before.has_reached(after)
        );
    }
}
