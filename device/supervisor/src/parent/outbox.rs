//! Sends requests to a child that may be slow, stopped or not yet started, without ever waiting.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cause::Cause;
use crate::channel::{Channel, Packet};

const MAX_PACKETS: usize = 1 << 18;
/// This is more than the device lets a guest have pending.
const MAX_BYTES: usize = 768 << 20;

/// The requests for which the socket has had no room, oldest first.
#[derive(Default)]
pub(super) struct Outbox {
    channel: Option<Arc<Channel>>,
    queue: VecDeque<Packet>,
    bytes: usize,
}

impl Outbox {
    pub(super) fn open(&mut self, channel: Arc<Channel>) {
        self.channel = Some(channel);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Sends a packet, or queues it.
    pub(super) fn push(&mut self, packet: Packet) -> Result<(), Cause> {
        if self.queue.len() >= MAX_PACKETS || self.bytes + packet.size > MAX_BYTES {
            return Err(Cause::Behind);
        }
        self.bytes += packet.size;
        self.queue.push_back(packet);
        self.flush()
    }

    /// Sends as much as the socket has room for.
    pub(super) fn flush(&mut self) -> Result<(), Cause> {
        let Some(channel) = &self.channel else {
            return Ok(());
        };
        while let Some(oldest) = self.queue.front()
            && channel.try_send(oldest)?
        {
            self.bytes -= oldest.size;
            self.queue.pop_front();
        }
        Ok(())
    }
}
