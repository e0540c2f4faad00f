//! The process's one ring. All threads write to it in turn, so the host sees their calls in the
//! order of their making.

use alloc::vec::Vec;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use core::time::Duration;

use despina_wire::neptune::ring::{RingStatus, Seqno};
use despina_wire::neptune::transport::{
    BlobRange, Body, CreateRing, NotifyRing, RingId, SetReplyStream,
};
use despina_wire::neptune::{CommandType, HResult, Header, encode_command};

use super::bridge::{Bridge, Resource};
use crate::system::time::{Backoff, now};

const ID: RingId = RingId(1);

// Where the parts lie in the ring's blob. Each word has a cache line of its own.
const HEAD: u32 = 0;
const TAIL: u32 = 64;
const STATUS: u32 = 128;
const BUFFER: u32 = 4096;
pub(super) const BUFFER_SIZE: u32 = 2 << 20;
const REPLY: u32 = BUFFER + BUFFER_SIZE;
/// Private data stays in the guest, so the longest reply is 128 references.
const REPLY_SIZE: u32 = 64 << 10;

/// How long the host polls an empty ring before it needs a doorbell.
const IDLE_TIMEOUT_NS: u64 = 1_000_000;
const HEARTBEAT_PERIOD_US: u32 = 1_000_000;
/// A host that has missed this many heartbeats is taken for dead.
const MISSED_HEARTBEATS: u32 = 60;

/// Appends a transport command that is on no object.
pub(super) fn append<B: Body>(commands: &mut Vec<u8>, body: &B) {
    let header = Header {
        kind: B::TYPE,
        ..Header::default()
    };
    encode_command(commands, header, |bytes| {
        bytes.extend_from_slice(body.as_bytes())
    });
}

/// The shared memory, and how far the host has come. Any thread may look at that.
pub(super) struct Ring {
    bridge: Bridge,
    blob: Resource,
    memory: NonNull<u8>,
    is_lost: AtomicBool,
}

// SAFETY: the words are atomic, and only the holder of the one `Writer` touches the rest of the
// memory.
unsafe impl Sync for Ring {}
// SAFETY: the mapping belongs to the process.
unsafe impl Send for Ring {}

/// The right to write to the ring, and to read its replies.
pub(super) struct Writer {
    /// Where the tail was at the last doorbell.
    last_doorbell: Seqno,
}

impl Ring {
    pub(super) fn new(bridge: Bridge) -> Result<(Self, Writer), HResult> {
        let (blob, memory) = bridge.create_memory((REPLY + REPLY_SIZE) as usize)?;
        let ring = Self {
            bridge,
            blob,
            memory,
            is_lost: AtomicBool::new(false),
        };
        ring.submit(&CreateRing {
            ring: ID,
            blob: ring.blob.id,
            head_offset: HEAD,
            tail_offset: TAIL,
            status_offset: STATUS,
            buffer_offset: BUFFER,
            buffer_size: BUFFER_SIZE,
            idle_timeout_ns: IDLE_TIMEOUT_NS,
            heartbeat_period_us: HEARTBEAT_PERIOD_US,
            ..CreateRing::default()
        })?;
        Ok((
            ring,
            Writer {
                last_doorbell: Seqno(0),
            },
        ))
    }

    /// Sends a command by the control queue.
    fn submit(&self, body: &impl Body) -> Result<(), HResult> {
        let mut command = Vec::new();
        append(&mut command, body);
        self.bridge
            .submit(&command)
            .map_err(|_| self.mark_lost("the host cannot be reached"))
    }

    fn word(&self, offset: u32) -> &AtomicU32 {
        // SAFETY: the words are aligned and within the mapping, and both sides use them atomically.
        unsafe { self.memory.add(offset as usize).cast().as_ref() }
    }

    fn head(&self) -> Seqno {
        Seqno(self.word(HEAD).load(Ordering::Acquire))
    }

    /// The place after the last command.
    pub(super) fn tail(&self) -> Seqno {
        Seqno(self.word(TAIL).load(Ordering::Relaxed))
    }

    fn status(&self) -> RingStatus {
        RingStatus(self.word(STATUS).load(Ordering::Acquire))
    }

    /// Whether the host has passed a place where the tail once was, however often the counts have
    /// wrapped since.
    pub(super) fn has_passed(&self, seqno: Seqno) -> bool {
        let head = self.head();
        !(1..=self.tail().since(head)).contains(&seqno.since(head))
    }

    pub(super) fn wait_for(&self, seqno: Seqno) -> Result<(), HResult> {
        self.wait_until(|| self.has_passed(seqno))
    }

    fn wait_until(&self, is_over: impl Fn() -> bool) -> Result<(), HResult> {
        let period = Duration::from_micros(HEARTBEAT_PERIOD_US.into());
        let mut backoff = Backoff::default();
        let mut last_status = RingStatus::empty();
        let mut next_check = None;
        let mut missed_heartbeats = 0;

        while !is_over() {
            let status = self.status();
            if self.is_lost.load(Ordering::Relaxed) || status.contains(RingStatus::FATAL) {
                return Err(
                    self.mark_lost("the host has ended this process's context; its log says why")
                );
            }
            // Reading the clock is slow, so a wait only does that once it has begun to sleep.
            let has_slept = backoff.pause();
            if !has_slept || now() <= *next_check.get_or_insert_with(|| now() + period) {
                continue;
            }
            next_check = None;

            // A host that is alive changes the status word in each period.
            if status == last_status {
                missed_heartbeats += 1;
            } else {
                missed_heartbeats = 0;
            }
            last_status = status;
            if missed_heartbeats == MISSED_HEARTBEATS {
                return Err(self.mark_lost("the host has stopped"));
            }
            // A doorbell fails at once if a vtest server has died.
            self.submit(&NotifyRing { ring: ID })?;
        }
        Ok(())
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    /// From now on every call fails, as on a removed device.
    fn mark_lost(&self, reason: &str) -> HResult {
        if !self.is_lost.swap(true, Ordering::Relaxed) {
            warn!("the device is removed: {reason}");
        }
        HResult::DEVICE_REMOVED
    }

    /// Puts whole commands in the ring. They must fit in it.
    pub(super) fn write(&self, writer: &mut Writer, commands: &[u8]) -> Result<(), HResult> {
        let size = match u32::try_from(commands.len()) {
            Ok(size) if size <= BUFFER_SIZE => size,
            _ => return Err(HResult::FAIL),
        };
        if self.is_lost.load(Ordering::Relaxed) {
            return Err(HResult::DEVICE_REMOVED);
        }
        let tail = self.tail();
        self.wait_until(|| tail.since(self.head()) <= BUFFER_SIZE - size)?;

        let start = tail.0 % BUFFER_SIZE;
        let (before_wrap, after_wrap) = commands.split_at(size.min(BUFFER_SIZE - start) as usize);
        for (offset, part) in [(start, before_wrap), (0, after_wrap)] {
            // SAFETY: the part ends within the buffer, and the host has finished with that stretch
            // of it.
            unsafe {
                let destination = self.memory.add((BUFFER + offset) as usize).as_ptr();
                destination.copy_from(part.as_ptr(), part.len());
            }
        }
        self.word(TAIL).store(tail.after(size).0, Ordering::Release);

        // The host stores the status and then loads the tail. With a full fence on each side, one
        // sees the other.
        fence(Ordering::SeqCst);
        // One doorbell is enough until the host has run the commands that it was for.
        let is_waking = !self.has_passed(writer.last_doorbell);
        if self.status().contains(RingStatus::IDLE) && !is_waking {
            writer.last_doorbell = tail.after(size);
            self.submit(&NotifyRing { ring: ID })?;
        }
        Ok(())
    }

    /// Returns the command that must come before a command that asks for a reply.
    pub(super) fn reply_window(&self) -> SetReplyStream {
        SetReplyStream {
            window: BlobRange {
                blob: self.blob.id,
                offset: REPLY,
                size: REPLY_SIZE,
                padding: 0,
            },
        }
    }

    /// Waits for the last command's reply, and returns the window's words after the echoed type.
    pub(super) fn await_reply<'a>(
        &'a self,
        _: &'a Writer,
        kind: CommandType,
    ) -> Result<&'a [u32], HResult> {
        self.wait_for(self.tail())?;
        // SAFETY: the window is within the mapping. The host writes it again only for a command
        // that needs the writer.
        let words: &[u32] = unsafe {
            slice::from_raw_parts(
                self.memory.add(REPLY as usize).cast().as_ptr(),
                REPLY_SIZE as usize / 4,
            )
        };
        words.strip_prefix(&[kind.0]).ok_or(HResult::OUT_OF_MEMORY)
    }
}
