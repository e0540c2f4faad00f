//! Waiting for space on the host's disk.
//!
//! A write that finds the disk full does not fail. It is noted here, and tried again until it
//! works. Meanwhile the supervisor keeps the guest paused, clock and all, so that its drivers do
//! not time out.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use crate::MachineHandle;

pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// A writer goes ahead after waiting this long for another, so that one that hangs holds up no
/// others.
const WRITE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether this failure would not happen if the user deleted something.
pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

#[derive(Default)]
struct State {
    /// A file is listed once for each write to it that waits.
    waiting: Vec<PathBuf>,
    has_given_up: bool,
    unsaved: BTreeSet<PathBuf>,
    supervisor: Option<MachineHandle>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether any write waits. The vCPUs read this after every exit, so it needs no lock.
    is_exhausted: AtomicBool,
    /// Ordinary writes share this lock. A write that cannot be repeated takes it for itself.
    write_lock: RwLock<()>,
}

/// Keeps track of a machine's writes that wait for disk space. Its clones share their state.
#[derive(Clone, Default)]
pub struct DiskSpace(Arc<Shared>);

impl DiskSpace {
    /// Returns the files to which a write is waiting.
    pub fn waiting_files(&self) -> Vec<PathBuf> {
        let mut files = self.0.state.lock().waiting.clone();
        files.sort();
        files.dedup();
        files
    }

    /// From now on, a write that finds no space fails.
    pub fn give_up(&self) {
        self.0.state.lock().has_given_up = true;
    }

    /// Returns the files to which a write has failed since [`give_up`](Self::give_up).
    pub fn unsaved(&self) -> Vec<PathBuf> {
        self.0.state.lock().unsaved.iter().cloned().collect()
    }

    /// Whether any write is waiting.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.0.is_exhausted.load(Ordering::Relaxed)
    }

    /// Has the supervisor woken whenever a write starts or stops waiting.
    pub(crate) fn report_to(&self, supervisor: &MachineHandle) {
        self.0.state.lock().supervisor = Some(supervisor.clone());
    }

    /// Repeats an attempt to write to a file for as long as it finds no space. A vCPU's thread must
    /// not call this, as a pause waits for those threads.
    pub(crate) fn retry(
        &self,
        file: &Path,
        mut attempt: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut waiting = None;
        loop {
            let shared_lock = self.0.write_lock.try_read_for(WRITE_LOCK_TIMEOUT);
            let outcome = attempt();
            drop(shared_lock);
            if !outcome.as_ref().is_err_and(is_out_of_space) {
                return outcome;
            }

            let mut state = self.0.state.lock();
            if state.has_given_up {
                state.unsaved.insert(file.to_owned());
                return outcome;
            }
            drop(state);

            if waiting.is_none() {
                waiting = Some(self.start_waiting(file));
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Holds back our other writes, so that they cannot take the last of the space from one that
    /// cannot be repeated.
    pub(crate) fn hold_back_others(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        self.0.write_lock.try_write_for(WRITE_LOCK_TIMEOUT)
    }

    /// Notes that a write waits. The guest stays paused until the result is dropped.
    pub(crate) fn start_waiting(&self, file: &Path) -> WaitingWrite {
        self.update_waiting(|waiting| waiting.push(file.to_owned()));
        WaitingWrite {
            disk_space: self.clone(),
            file: file.to_owned(),
        }
    }

    fn update_waiting(&self, update: impl FnOnce(&mut Vec<PathBuf>)) {
        let mut state = self.0.state.lock();
        update(&mut state.waiting);

        let is_exhausted = !state.waiting.is_empty();
        self.0.is_exhausted.store(is_exhausted, Ordering::Relaxed);
        if let Some(supervisor) = &state.supervisor {
            supervisor.wake();
        }
    }
}

/// One write that waits for disk space.
pub(crate) struct WaitingWrite {
    disk_space: DiskSpace,
    file: PathBuf,
}

impl Drop for WaitingWrite {
    fn drop(&mut self) {
        self.disk_space.update_waiting(|waiting| {
            if let Some(index) = waiting.iter().position(|file| *file == self.file) {
                waiting.swap_remove(index);
            }
        });
    }
}

/// Names files in a message.
pub(crate) fn list_files(files: &[PathBuf]) -> String {
    let names: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    names.join(" and ")
}
