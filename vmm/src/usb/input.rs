//! The host's side of the keyboard and the tablet: what it does becomes reports, which wait for the
//! guest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::Waker;
use super::locks::{LockState, Locks};

/// Half a minute of typing at the keyboard's top speed.
const MAX_WAITING: usize = 4096;

/// The guest is so far behind that a change was merged with the one before. It still ends in the
/// right state.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the guest is not reading its input")]
pub struct Backlog;

#[derive(Default)]
pub(super) struct Reports {
    /// The state of the controls, as a report.
    pub(super) current: Vec<u8>,
    pub(super) waiting: VecDeque<Vec<u8>>,
    last_is_motion: bool,
    /// They only mean something for the keyboard.
    pub(super) locks: LockState,
}

#[derive(Clone)]
pub(super) struct Source {
    pub(super) reports: Arc<Mutex<Reports>>,
    waker: Waker,
}

impl Source {
    fn new(size: usize, waker: Waker) -> Self {
        Self {
            reports: Arc::new(Mutex::new(Reports {
                current: vec![0; size],
                ..Reports::default()
            })),
            waker,
        }
    }

    /// Of several motions in a row, only the last matters.
    fn push(&self, reports: &mut Reports, report: Vec<u8>, is_motion: bool) -> Result<(), Backlog> {
        let is_merged = std::mem::replace(&mut reports.last_is_motion, is_motion) && is_motion;
        let is_lost = !is_merged && reports.waiting.len() == MAX_WAITING;
        if is_merged || is_lost {
            reports.waiting.pop_back();
        }
        reports.waiting.push_back(report);
        self.waker.wake();
        if is_lost { Err(Backlog) } else { Ok(()) }
    }
}

/// A key by its place, as a usage of HID's keyboard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u8);

#[derive(Clone)]
pub struct Keyboard {
    pub(super) source: Source,
    held: Arc<Mutex<Vec<Key>>>,
}

impl Keyboard {
    pub(super) fn new(waker: Waker) -> Self {
        Self {
            source: Source::new(8, waker),
            held: Arc::default(),
        }
    }

    pub fn set(&self, key: Key, is_down: bool) -> Result<(), Backlog> {
        const FIRST_MODIFIER: u8 = 0xe0;
        const TOO_MANY_KEYS: u8 = 1;
        let mut held = self.held.lock();
        match (held.contains(&key), is_down) {
            (false, true) => held.push(key),
            (true, false) => held.retain(|other| *other != key),
            _ => return Ok(()),
        }
        let mut report = vec![0, 0];
        for &Key(usage) in held.iter() {
            match usage.wrapping_sub(FIRST_MODIFIER) {
                modifier @ 0..8 => report[0] |= 1 << modifier,
                _ => report.push(usage),
            }
        }
        if report.len() > 8 {
            report[2..].fill(TOO_MANY_KEYS);
        }
        report.resize(8, 0);
        let mut reports = self.source.reports.lock();
        reports.current.clone_from(&report);
        self.source.push(&mut reports, report, false)
    }

    /// As the guest has last set them.
    pub fn lights(&self) -> Locks {
        Locks::from_bits_truncate(self.source.reports.lock().locks.lights())
    }

    /// Those that the guest will have when it gets the next key. They are ahead of the lights.
    pub fn locks(&self) -> Locks {
        let reports = self.source.reports.lock();
        reports
            .locks
            .after(reports.waiting.iter().map(Vec::as_slice), Instant::now())
    }

    /// How many changes the guest has yet to read.
    pub fn waiting(&self) -> usize {
        self.source.reports.lock().waiting.len()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buttons {
    pub left: bool,
    pub right: bool,
    pub middle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    /// From the screen's top left corner, up to [`Self::MAX`] at the opposite one.
    pub position: [u16; 2],
    pub buttons: Buttons,
    /// Notches away from the user, since the last report.
    pub wheel: i8,
}

impl Pointer {
    pub const MAX: u16 = 0x7fff;
}

#[derive(Clone)]
pub struct Tablet(pub(super) Source);

impl Tablet {
    pub(super) fn new(waker: Waker) -> Self {
        Self(Source::new(6, waker))
    }

    pub fn set(
        &self,
        Pointer {
            position,
            buttons,
            wheel,
        }: Pointer,
    ) -> Result<(), Backlog> {
        let buttons =
            u8::from(buttons.left) | u8::from(buttons.right) << 1 | u8::from(buttons.middle) << 2;
        let [x, y] = position.map(|value| value.min(Pointer::MAX).to_le_bytes());
        let report = |wheel: i8| {
            vec![
                buttons,
                x[0],
                x[1],
                y[0],
                y[1],
                wheel.max(-127).cast_unsigned(),
            ]
        };
        let mut reports = self.0.reports.lock();
        let is_motion = wheel == 0 && reports.current[0] == buttons;
        reports.current = report(0);
        self.0.push(&mut reports, report(wheel), is_motion)
    }
}
