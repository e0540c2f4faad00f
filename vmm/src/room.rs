//! Waiting for room on the host's disk.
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

use crate::Remote;

pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// A writer goes ahead after waiting this long for another, so that one that hangs holds up no
/// others.
const TIME_FOR_TURN: Duration = Duration::from_secs(5);

/// Whether this failure would not happen if the user deleted something.
pub fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

#[derive(Default)]
struct State {
    /// A file is here once for each write to it that waits.
    waiting: Vec<PathBuf>,
    has_given_up: bool,
    unsaved: BTreeSet<PathBuf>,
    supervisor: Option<Remote>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether any write waits. The guest's CPUs look at it after every exit.
    is_lacking: AtomicBool,
    /// Each attempt to write shares it.
    turn: RwLock<()>,
}

/// The writes of one machine that wait for room. Its clones are the same.
#[derive(Clone, Default)]
pub struct Room(Arc<Shared>);

impl Room {
    /// The files that a write is waiting for.
    pub fn awaited_by(&self) -> Vec<PathBuf> {
        let mut files = self.0.state.lock().waiting.clone();
        files.sort();
        files.dedup();
        files
    }

    /// From now on, a write that finds no room fails.
    pub fn give_up(&self) {
        self.0.state.lock().has_given_up = true;
    }

    /// The files to which a write has failed since then.
    pub fn unsaved(&self) -> Vec<PathBuf> {
        self.0.state.lock().unsaved.iter().cloned().collect()
    }

    pub(crate) fn is_lacking(&self) -> bool {
        self.0.is_lacking.load(Ordering::Relaxed)
    }

    /// It is woken whenever a write starts or stops waiting.
    pub(crate) fn report_to(&self, supervisor: &Remote) {
        self.0.state.lock().supervisor = Some(supervisor.clone());
    }

    /// Repeats an attempt to write to a file for as long as it lacks room. A CPU's thread must not
    /// call this, as a pause waits for those.
    pub(crate) fn retry(
        &self,
        file: &Path,
        mut attempt: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut wait = None;
        loop {
            let turn = self.0.turn.try_read_for(TIME_FOR_TURN);
            let outcome = attempt();
            drop(turn);
            if !outcome.as_ref().is_err_and(is_lack_of_room) {
                return outcome;
            }
            let mut state = self.0.state.lock();
            if state.has_given_up {
                state.unsaved.insert(file.to_owned());
                return outcome;
            }
            drop(state);
            wait.get_or_insert_with(|| self.start_waiting(file));
            thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Holds back our other writes, so that they cannot take the last of the room from one that
    /// cannot be repeated.
    pub(crate) fn hold_back_others(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        self.0.turn.try_write_for(TIME_FOR_TURN)
    }

    /// The guest stays paused until the result is dropped.
    pub(crate) fn start_waiting(&self, file: &Path) -> Wait {
        self.change_waiting(|waiting| waiting.push(file.to_owned()));
        Wait {
            room: self.clone(),
            file: file.to_owned(),
        }
    }

    fn change_waiting(&self, change: impl FnOnce(&mut Vec<PathBuf>)) {
        let mut state = self.0.state.lock();
        change(&mut state.waiting);
        self.0
            .is_lacking
            .store(!state.waiting.is_empty(), Ordering::Relaxed);
        if let Some(supervisor) = &state.supervisor {
            supervisor.wake();
        }
    }
}

/// One write that waits for room.
pub(crate) struct Wait {
    room: Room,
    file: PathBuf,
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.room.change_waiting(|waiting| {
            if let Some(index) = waiting.iter().position(|file| *file == self.file) {
                waiting.swap_remove(index);
            }
        });
    }
}

/// Names files in a message.
pub(crate) fn list(files: &[PathBuf]) -> String {
    let names: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    names.join(" and ")
}
