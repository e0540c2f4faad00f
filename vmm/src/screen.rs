//! One screen for two devices: the GPU while a driver has it, and otherwise the boot framebuffer.
//!
//! That driver is an operating system's, as `virtio/firmware.rs` keeps firmware's away.

use std::sync::Arc;
use std::time::Duration;

use despina_gpu::{CursorShape, Display, Frame, LatestFrame, Shown};
use despina_renderer::Picture;
use parking_lot::{Condvar, Mutex};

use crate::platform::BootFramebuffer;

/// The boot framebuffer is plain RAM, so nothing says when it changes.
const BOOT_POLL: Duration = Duration::from_millis(33);

#[derive(Default)]
struct State {
    boot: Option<BootFramebuffer>,
    changes: u64,
}

/// Its clones are the same screen.
#[derive(Clone, Default)]
pub struct Screen {
    gpu: LatestFrame,
    state: Arc<Mutex<State>>,
    has_changed: Arc<Condvar>,
}

impl Screen {
    pub fn shown(&self) -> Shown {
        let mut shown = self.gpu.shown();
        if !shown.is_claimed {
            let framebuffer = self.state.lock().boot.clone();
            shown.picture = framebuffer.map(|framebuffer| Arc::new(framebuffer.read()));
        }
        shown
    }

    pub fn watch(&self) -> Watch {
        Watch {
            screen: self.clone(),
            changes: None,
            boot_picture: None,
        }
    }

    pub(crate) fn has_boot_framebuffer(&self) -> bool {
        self.state.lock().boot.is_some()
    }

    pub(crate) fn set_boot_framebuffer(&self, framebuffer: Option<BootFramebuffer>) {
        self.state.lock().boot = framebuffer;
        self.announce();
    }

    fn announce(&self) {
        self.state.lock().changes += 1;
        self.has_changed.notify_all();
    }
}

impl Display for Screen {
    fn present(&mut self, frame: Frame<'_>) {
        self.gpu.present(frame);
        self.announce();
    }

    fn present_whole(&mut self, picture: Picture) {
        self.gpu.present_whole(picture);
        self.announce();
    }

    fn turn_off(&mut self) {
        self.gpu.turn_off();
        self.announce();
    }

    fn release(&mut self) {
        self.gpu.release();
        self.announce();
    }

    fn set_cursor_shape(&mut self, shape: CursorShape) {
        self.gpu.set_cursor_shape(shape);
        self.announce();
    }

    fn move_cursor(&mut self, position: Option<(i32, i32)>) {
        self.gpu.move_cursor(position);
        self.announce();
    }
}

/// One viewer's place in a screen's history. A slow viewer skips frames.
pub struct Watch {
    screen: Screen,
    changes: Option<u64>,
    boot_picture: Option<Arc<Picture>>,
}

impl Watch {
    /// Returns what is shown if that may have changed since the last call, after waiting at most so
    /// long for it to.
    pub fn next(&mut self, limit: Duration) -> Option<Shown> {
        let limit = if self.boot_picture.is_some() {
            limit.min(BOOT_POLL)
        } else {
            limit
        };
        let mut state = self.screen.state.lock();
        self.screen.has_changed.wait_while_for(
            &mut state,
            |state| Some(state.changes) == self.changes,
            limit,
        );
        let is_announced = self.changes.replace(state.changes) != Some(state.changes);
        drop(state);
        let shown = (is_announced || self.boot_picture.is_some()).then(|| self.screen.shown())?;
        let earlier = std::mem::replace(
            &mut self.boot_picture,
            shown.picture.clone().filter(|_| !shown.is_claimed),
        );
        (is_announced || earlier != self.boot_picture).then_some(shown)
    }
}
