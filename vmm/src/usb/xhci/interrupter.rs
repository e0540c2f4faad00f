//! An event ring of one segment, and the registers that go with it (xHCI 1.2, sections 4.9.4, 4.17
//! and 5.5.2).

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::IntoBytes;

use super::ring::{self, CYCLE, Fault, Ring, TRB_SIZE, Trb};
use crate::registers::{bits, flag, join_halves};

const MANAGEMENT: u64 = 0x00;
const MODERATION: u64 = 0x04;
const TABLE_SIZE: u64 = 0x08;
const TABLE: u64 = 0x10;
const TABLE_HIGH: u64 = 0x14;
const DEQUEUE: u64 = 0x18;
const DEQUEUE_HIGH: u64 = 0x1c;

const PENDING: u32 = 1;
const ENABLED: u32 = 1 << 1;
const HANDLER_BUSY: u32 = 1 << 3;

#[derive(Clone, Copy)]
struct Segment {
    start: u64,
    end: u64,
    enqueue: u64,
    cycle: u32,
}

/// Keeps interrupts apart (section 4.17.2).
struct Moderation {
    interval: u16,
    /// When the counter reaches zero.
    end: Instant,
}

impl Moderation {
    /// The unit of the interval and of the counter.
    const TICK: Duration = Duration::from_nanos(250);

    fn counter(&self) -> u16 {
        let left = self.end.saturating_duration_since(Instant::now());
        left.as_nanos()
            .div_ceil(Self::TICK.as_nanos())
            .try_into()
            .unwrap_or(u16::MAX)
    }

    fn count_from(&mut self, ticks: u16) {
        self.end = Instant::now() + Self::TICK * ticks.into();
    }
}

impl Default for Moderation {
    fn default() -> Self {
        const ONE_MILLISECOND: u16 = 4000;
        Self {
            interval: ONE_MILLISECOND,
            end: Instant::now(),
        }
    }
}

#[derive(Default)]
pub(super) struct Interrupter {
    pub(super) is_pending: bool,
    pub(super) is_enabled: bool,
    is_handler_busy: bool,
    moderation: Moderation,
    table_size: u32,
    table: [u32; 2],
    dequeue: [u32; 2],
    /// It is read with the first event, as the table's address may come in halves, in either order.
    segment: Option<Segment>,
    /// Events for which the ring has no room. While there are any, the controller starts nothing.
    backlog: VecDeque<Trb>,
    /// Whether to see if the ring has events that the guest must be told of.
    may_interrupt: bool,
}

impl Interrupter {
    pub(super) fn read(&self, offset: u64) -> u32 {
        match offset {
            MANAGEMENT => flag(self.is_pending, PENDING) | flag(self.is_enabled, ENABLED),
            MODERATION => {
                u32::from(self.moderation.counter()) << 16 | u32::from(self.moderation.interval)
            }
            TABLE_SIZE => self.table_size,
            TABLE => self.table[0],
            TABLE_HIGH => self.table[1],
            DEQUEUE => self.dequeue[0] | flag(self.is_handler_busy, HANDLER_BUSY),
            DEQUEUE_HIGH => self.dequeue[1],
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, offset: u64, value: u32) {
        match offset {
            MANAGEMENT => {
                if value & PENDING != 0 {
                    self.acknowledge();
                }
                self.is_enabled = value & ENABLED != 0;
            }
            MODERATION => {
                self.moderation.interval = bits(value, 0, 16);
                self.moderation.count_from(bits(value, 16, 16));
            }
            TABLE_SIZE => self.table_size = value & 0xffff,
            TABLE => (self.table[0], self.segment) = (value & !0xf, None),
            TABLE_HIGH => (self.table[1], self.segment) = (value, None),
            DEQUEUE => {
                self.dequeue[0] = value & !HANDLER_BUSY;
                self.is_handler_busy &= value & HANDLER_BUSY == 0;
                self.may_interrupt = true;
            }
            DEQUEUE_HIGH => self.dequeue[1] = value,
            _ => {}
        }
    }

    pub(super) fn acknowledge(&mut self) {
        if std::mem::take(&mut self.is_pending) {
            self.moderation.count_from(self.moderation.interval);
        }
    }

    /// When an interrupt that is being held back can go.
    pub(super) fn next_due(&self) -> Option<Instant> {
        (self.may_interrupt && self.segment.is_some()).then_some(self.moderation.end)
    }

    pub(super) fn is_full(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub(super) fn queue(&mut self, event: Trb) {
        self.backlog.push_back(event);
    }

    /// Moves queued events into the ring. Returns whether a new interrupt is pending.
    pub(super) fn flush(&mut self, memory: &GuestMemoryMmap) -> Result<bool, Fault> {
        if self.table_size == 0 {
            self.backlog.clear();
        }
        if self.segment.is_none() && self.is_full() {
            let [start, count]: [u64; 2] = ring::read(memory, join_halves(self.table))?;
            let start = Ring(start).address();
            let end = start.saturating_add((count & 0xffff) * TRB_SIZE);
            self.segment = Some(Segment {
                start,
                end,
                enqueue: start,
                cycle: CYCLE,
            });
        }
        let Some(segment) = &mut self.segment else {
            return Ok(false);
        };
        let dequeue = Ring(join_halves(self.dequeue)).address();
        while let Some(event) = self.backlog.front() {
            let next = segment
                .enqueue
                .checked_add(TRB_SIZE)
                .filter(|next| *next < segment.end);
            if next.unwrap_or(segment.start) == dequeue {
                break;
            }
            // The cycle bit hands the event over, so it goes last.
            memory.write_slice(&event.as_bytes()[..12], GuestAddress(segment.enqueue))?;
            memory.store(
                event.control | segment.cycle,
                GuestAddress(segment.enqueue | 12),
                Ordering::Release,
            )?;
            segment.cycle ^= flag(next.is_none(), CYCLE);
            segment.enqueue = next.unwrap_or(segment.start);
            self.backlog.pop_front();
            self.may_interrupt = true;
        }
        self.may_interrupt &= !self.is_handler_busy && segment.enqueue != dequeue;
        let is_due = self.may_interrupt && self.moderation.counter() == 0;
        self.may_interrupt &= !is_due;
        self.is_pending |= is_due;
        self.is_handler_busy |= is_due;
        Ok(is_due)
    }
}
