//! Changes to flash that wait for space on the host's disk.
//!
//! They come from a vCPU's thread, which cannot wait, as the guest could then not be paused.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use crate::disk_space::{WaitingWrite, is_out_of_space};
use crate::{CpuCount, DiskSpace};

/// No vCPU goes on while a write waits for space, so each adds at most one change.
const MAX_CHANGES: usize = CpuCount::MAX as usize;

pub(super) enum Change {
    Program { offset: u64, bytes: Vec<u8> },
    Erase { offset: u64, size: usize },
}

#[derive(Default)]
pub(super) struct PendingChanges {
    /// The oldest change is at the front.
    changes: VecDeque<Change>,
    /// Keeps the guest paused while there are changes.
    waiting: Option<WaitingWrite>,
    /// Whether a change has failed for another reason, and the guest has yet to hear of it.
    has_failed: bool,
}

impl PendingChanges {
    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(super) fn push(
        &mut self,
        change: Change,
        file: &Path,
        disk_space: &DiskSpace,
    ) -> io::Result<()> {
        if self.changes.len() >= MAX_CHANGES {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        self.changes.push_back(change);
        if self.waiting.is_none() {
            self.waiting = Some(disk_space.start_waiting(file));
        }
        Ok(())
    }

    /// Applies the changes in order. It only fails for lack of space, and then keeps the rest.
    pub(super) fn apply_all(
        &mut self,
        apply: impl Fn(&Change) -> io::Result<()>,
    ) -> io::Result<()> {
        while let Some(change) = self.changes.front() {
            match apply(change) {
                Ok(()) => {}
                Err(error) if is_out_of_space(&error) => return Err(error),
                Err(_) => self.has_failed = true,
            }
            self.changes.pop_front();
        }
        self.waiting = None;
        Ok(())
    }

    pub(super) fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_failed)
    }
}
