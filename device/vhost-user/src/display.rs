//! Sends the picture to the front end by the vhost-user-gpu protocol or, if the front end has no
//! socket for that, to another display.

use std::io;
use std::sync::Arc;

use despina_gpu::{CursorShape, Display, DisplaySize, Frame, Picture, PixelFormat, Rect};
use parking_lot::Mutex;
use vhost::vhost_user::GpuBackend;
use vhost::vhost_user::gpu_message::{
    VhostUserGpuCursorPos, VhostUserGpuCursorUpdate, VhostUserGpuScanout, VhostUserGpuUpdate,
};

/// The protocol's cursors have no other size.
const CURSOR_SIDE: u32 = 64;

/// The scanout of a screen that is off.
const SCREEN_OFF: Rect = Rect::of_size(0, 0);

/// The socket that a front end passes with `GPU_SET_SOCKET`, if it has. Clones share the socket.
#[derive(Clone, Default)]
pub(crate) struct DisplaySocket(Arc<Mutex<Option<GpuBackend>>>);

impl DisplaySocket {
    pub(crate) fn set(&self, socket: Option<GpuBackend>) {
        *self.0.lock() = socket;
    }

    fn get(&self) -> Option<GpuBackend> {
        self.0.lock().clone()
    }

    /// Asks the front end for the size of its window, and waits for the answer.
    pub(crate) fn preferred_size(&self) -> Option<DisplaySize> {
        let info = self.get()?.get_display_info().ok()?;
        let mode = info.pmodes[0];
        if mode.enabled == 0 {
            return None;
        }
        Some(DisplaySize::nearest(mode.r.width, mode.r.height))
    }
}

/// The device's display in a back end.
pub(crate) struct FrontEndDisplay {
    socket: DisplaySocket,
    fallback: Box<dyn Display>,
    /// The scanout that the front end was last told of.
    screen: Rect,
    /// The protocol only takes a cursor's shape together with its position, which comes next.
    unsent_cursor: Option<CursorShape>,
}

impl FrontEndDisplay {
    pub(crate) fn new(socket: DisplaySocket, fallback: Box<dyn Display>) -> Self {
        Self {
            socket,
            fallback,
            screen: SCREEN_OFF,
            unsent_cursor: None,
        }
    }

    fn send_scanout(&mut self, socket: &GpuBackend, screen: Rect) -> io::Result<()> {
        if self.screen != screen {
            socket.set_scanout(&VhostUserGpuScanout {
                scanout_id: 0,
                width: screen.width,
                height: screen.height,
            })?;
            self.screen = screen;
        }
        Ok(())
    }

    fn send_frame(&mut self, socket: &GpuBackend, frame: Frame<'_>) -> io::Result<()> {
        self.send_scanout(socket, Rect::of_size(frame.width, frame.height))?;

        let update = VhostUserGpuUpdate {
            scanout_id: 0,
            x: frame.damage.x,
            y: frame.damage.y,
            width: frame.damage.width,
            height: frame.damage.height,
        };
        let pixels = frame.rows.to_picture(PixelFormat::B8G8R8X8);
        socket.update_scanout(&update, pixels.rows().bytes)
    }

    fn send_cursor(&mut self, socket: &GpuBackend, position: Option<(i32, i32)>) -> io::Result<()> {
        let Some((x, y)) = position else {
            return socket.cursor_pos_hide(&VhostUserGpuCursorPos::default());
        };
        let pos = VhostUserGpuCursorPos {
            scanout_id: 0,
            x: x.cast_unsigned(),
            y: y.cast_unsigned(),
        };
        let Some(shape) = self.unsent_cursor.take() else {
            return socket.cursor_pos(&pos);
        };

        let mut square = Picture::black(PixelFormat::B8G8R8A8, CURSOR_SIDE, CURSOR_SIDE);
        square.paste(0, 0, shape.picture.rows());
        let pixels = square.rows().bytes.try_into().map_err(io::Error::other)?;
        let update = VhostUserGpuCursorUpdate {
            pos,
            hot_x: shape.hot_x,
            hot_y: shape.hot_y,
        };
        socket.cursor_update(&update, pixels)
    }
}

/// A failure to send is no fault, as QEMU closes the socket whenever it stops the device.
fn log_failure(result: io::Result<()>) {
    if let Err(error) = result {
        log::debug!("the front end's display is gone: {error}");
    }
}

impl Display for FrontEndDisplay {
    fn present(&mut self, frame: Frame<'_>) {
        match self.socket.get() {
            Some(socket) => log_failure(self.send_frame(&socket, frame)),
            None => self.fallback.present(frame),
        }
    }

    fn present_whole(&mut self, picture: Picture) {
        match self.socket.get() {
            Some(socket) => log_failure(self.send_frame(&socket, Frame::whole(picture.rows()))),
            None => self.fallback.present_whole(picture),
        }
    }

    fn turn_off(&mut self) {
        match self.socket.get() {
            Some(socket) => log_failure(self.send_scanout(&socket, SCREEN_OFF)),
            None => self.fallback.turn_off(),
        }
    }

    /// Nothing is sent, as it is the front end that has made the reset.
    fn release(&mut self) {
        self.screen = SCREEN_OFF;
        self.unsent_cursor = None;
        self.fallback.release();
    }

    fn set_cursor_shape(&mut self, shape: CursorShape) {
        match self.socket.get() {
            Some(_) => self.unsent_cursor = Some(shape),
            None => self.fallback.set_cursor_shape(shape),
        }
    }

    fn move_cursor(&mut self, position: Option<(i32, i32)>) {
        match self.socket.get() {
            Some(socket) => log_failure(self.send_cursor(&socket, position)),
            None => self.fallback.move_cursor(position),
        }
    }
}
