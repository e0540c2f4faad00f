//! Takes frames to a window as the GPU finishes them, and keeps the program from running too far
//! ahead.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::time::Duration;

use despina_wire::neptune::HResult;
use despina_wire::neptune::calls::device_child::SetPrivateData;
use despina_wire::neptune::capture::PRESENTED_FRAME;
use windows::Win32::System::Threading::ReleaseSemaphore;

use super::back_buffers::Frame;
use super::paint::{Target, paint};
use crate::calls::maps::Readback;
use crate::com::Object;
use crate::d3d12::fences::{Action, Condition, when};
use crate::host::host;
use crate::system::OwnedHandle;
use crate::system::sync::{Condvar, Mutex};
use crate::system::time::{now, sleep};

/// A swap chain's frames, from `Present` until they are in the window.
pub(super) struct Presenter {
    state: Mutex<State>,
    frame_shown: Condvar,
    /// A semaphore that counts the frames that a program may start, if it has asked for one.
    pub(super) waitable: Option<OwnedHandle>,
}

#[derive(Default)]
struct State {
    frames_in_flight: u32,
    /// When the next frame that waits for the monitor is due.
    next_due: Duration,
}

impl Presenter {
    pub(super) fn new(waitable: Option<OwnedHandle>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            frame_shown: Condvar::default(),
            waitable,
        })
    }

    pub(super) fn frames_in_flight(&self) -> u32 {
        self.state.lock().frames_in_flight
    }

    pub(super) fn wait_until_at_most(&self, frames: u32) {
        self.frame_shown
            .wait_while(&mut self.state.lock(), |state| {
                state.frames_in_flight > frames
            });
    }

    /// Waits until `interval` has passed since the last frame was due. GDI tells of no vertical
    /// blank to wait for.
    pub(super) fn pace(&self, interval: Duration) {
        let mut state = self.state.lock();
        let due = state.next_due.max(now());
        state.next_due = due + interval;
        drop(state);
        sleep(due.saturating_sub(now()));
    }

    /// Shows the staging texture once the GPU has filled it.
    pub(super) fn queue(
        self: &Arc<Self>,
        context: Arc<Object>,
        staging: Arc<Object>,
        target: Target,
    ) {
        // This mark tells a capture on the host that the texture is a whole frame.
        staging.send(&SetPrivateData {
            guid: Some(PRESENTED_FRAME),
            ..Default::default()
        });
        self.state.lock().frames_in_flight += 1;
        let presenter = self.clone();
        host().after_gpu(context.id, move || {
            // If the device has been removed, the next `Present` says so.
            if let Ok(frame) = Readback::new(&context, &staging) {
                paint(&target, frame.bytes());
            }
            // The staging texture must be free before the next frame is let in.
            drop(context);
            drop(staging);
            presenter.note_shown();
        });
    }

    /// Shows a frame of Direct3D 12's once its condition holds.
    pub(super) fn queue_frame(
        self: &Arc<Self>,
        (frame, is_copied): (Frame, Condition),
        target: Target,
    ) -> Result<(), HResult> {
        self.state.lock().frames_in_flight += 1;
        let presenter = self.clone();
        let show = move || {
            frame.read(|pixels| paint(&target, pixels));
            presenter.note_shown();
        };
        when(is_copied, Action::Run(Box::new(show))).inspect_err(|_| self.note_shown())
    }

    fn note_shown(&self) {
        self.state.lock().frames_in_flight -= 1;
        self.frame_shown.notify_all();
        self.allow_frames(1);
    }

    /// Lets a program that waits on the semaphore start more frames.
    pub(super) fn allow_frames(&self, count: u32) {
        if let Some(waitable) = &self.waitable {
            // SAFETY: the handle is a semaphore. The call fails if the program never waits on it,
            // which is harmless.
            let _ = unsafe { ReleaseSemaphore(waitable.0, count.cast_signed(), None) };
        }
    }
}
