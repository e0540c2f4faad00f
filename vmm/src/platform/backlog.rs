//! Changes to flash that wait for room on the host's disk.
//!
//! They come from a CPU's thread, which cannot wait, as the guest could then not be paused.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use crate::room::{Wait, is_lack_of_room};
use crate::{CpuCount, Room};

/// No CPU goes on while a write waits for room, so each adds at most one.
const MAX_CHANGES: usize = CpuCount::MAX as usize;

pub(super) enum Change {
    Program { offset: u64, bytes: Vec<u8> },
    Erase { offset: u64, size: usize },
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Oldest first.
    changes: VecDeque<Change>,
    wait: Option<Wait>,
    /// Whether one has failed for another reason, and the guest has yet to hear of it.
    has_failed: bool,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(super) fn push(&mut self, change: Change, file: &Path, room: &Room) -> io::Result<()> {
        if self.changes.len() >= MAX_CHANGES {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        self.changes.push_back(change);
        self.wait.get_or_insert_with(|| room.start_waiting(file));
        Ok(())
    }

    /// Stores the changes in order. It only fails for lack of room, and keeps the rest then.
    pub(super) fn work_off(&mut self, store: impl Fn(&Change) -> io::Result<()>) -> io::Result<()> {
        while let Some(change) = self.changes.front() {
            match store(change) {
                Ok(()) => {}
                Err(error) if is_lack_of_room(&error) => return Err(error),
                Err(_) => self.has_failed = true,
            }
            self.changes.pop_front();
        }
        self.wait = None;
        Ok(())
    }

    pub(super) fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_failed)
    }
}
