//! The host's side of a CD drive.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Waker;
use crate::disk::Disk;

#[derive(Clone, Default)]
pub(super) struct Tray {
    disc: Option<Arc<Disk>>,
    pub(super) is_open: bool,
    /// How often a disc has come or gone.
    pub(super) changes: u64,
}

impl Tray {
    pub(super) fn loaded(&self) -> Option<&Arc<Disk>> {
        self.disc.as_ref().filter(|_| !self.is_open)
    }
}

/// It is plugged in when it gets its first disc, so that a guest with none sees no drive.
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
        self.change(|tray| (tray.disc, tray.is_open) = (Some(disc), false));
    }

    pub fn eject(&self) {
        if self.tray().disc.is_some() {
            self.change(|tray| tray.disc = None);
        }
    }

    pub fn has_disc(&self) -> bool {
        self.tray().loaded().is_some()
    }

    pub(super) fn tray(&self) -> Tray {
        self.tray.lock().clone()
    }

    pub(super) fn set_open(&self, is_open: bool) {
        if self.tray().is_open != is_open {
            self.change(|tray| tray.is_open = is_open);
        }
    }

    fn change(&self, change: impl FnOnce(&mut Tray)) {
        let mut tray = self.tray.lock();
        change(&mut tray);
        tray.changes += 1;
        self.waker.wake();
    }
}
