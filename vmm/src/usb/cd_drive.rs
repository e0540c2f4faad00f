//! The host's side of a CD drive: a tray, which both the user and the guest can move.

use std::sync::Arc;

use parking_lot::Mutex;

use super::waker::Waker;
use crate::disk::Disk;

/// The state of a drive's tray.
#[derive(Clone, Default)]
pub(super) struct Tray {
    disc: Option<Arc<Disk>>,
    pub(super) is_open: bool,
    /// How often a disc has come or gone.
    pub(super) changes: u64,
}

impl Tray {
    /// The disc, if the drive can read it.
    pub(super) fn loaded(&self) -> Option<&Arc<Disk>> {
        if self.is_open {
            None
        } else {
            self.disc.as_ref()
        }
    }
}

/// A CD drive. The drive is plugged in when it gets its first disc, so that a guest with no disc
/// sees no drive. Its clones are the same drive.
#[derive(Clone)]
pub struct CdDrive {
    tray: Arc<Mutex<Tray>>,
    waker: Waker,
}

impl CdDrive {
    pub(super) fn new(waker: Waker) -> Self {
        Self {
            tray: Arc::default(),
            waker,
        }
    }

    /// Replaces the disc, even if the guest has locked the tray.
    pub fn insert(&self, disc: Arc<Disk>) {
        let mut tray = self.tray.lock();
        tray.disc = Some(disc);
        tray.is_open = false;
        self.note_change(&mut tray);
    }

    pub fn eject(&self) {
        let mut tray = self.tray.lock();
        if tray.disc.take().is_some() {
            self.note_change(&mut tray);
        }
    }

    pub fn has_disc(&self) -> bool {
        self.tray().loaded().is_some()
    }

    /// A copy of the tray's state at this moment.
    pub(super) fn tray(&self) -> Tray {
        self.tray.lock().clone()
    }

    pub(super) fn set_open(&self, is_open: bool) {
        let mut tray = self.tray.lock();
        if tray.is_open != is_open {
            tray.is_open = is_open;
            self.note_change(&mut tray);
        }
    }

    fn note_change(&self, tray: &mut Tray) {
        tray.changes += 1;
        self.waker.wake();
    }
}
