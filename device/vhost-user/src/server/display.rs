//! Sends the picture down the front end's display socket or, if it has none, to another display.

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

/// Its clones lead to the same place.
#[derive(Clone, Default)]
pub(super) struct Output(Arc<Mutex<Option<GpuBackend>>>);

impl Output {
    pub(super) fn connect(&self, socket: Option<GpuBackend>) {
        *self.0.lock() = socket;
    }

    fn socket(&self) -> Option<GpuBackend> {
        self.0.lock().clone()
    }

    /// The size of the front end's window. This waits for it to answer.
    pub(super) fn wanted_size(&self) -> Option<DisplaySize> {
        let mode = self.socket()?.get_display_info().ok()?.pmodes[0];
        (mode.enabled != 0).then(|| DisplaySize::nearest(mode.r.width, mode.r.height))
    }

    pub(super) fn display(&self, otherwise: Box<dyn Display>) -> impl Display + use<> {
        Router {
            output: self.clone(),
            otherwise,
            size: [0; 2],
            new_shape: None,
            hot_spot: [0; 2],
        }
    }
}

struct Router {
    output: Output,
    otherwise: Box<dyn Display>,
    /// Of the front end's surface, which is zero while the screen is off.
    size: [u32; 2],
    /// It can only be sent with a position.
    new_shape: Option<Picture>,
    hot_spot: [u32; 2],
}

/// QEMU closes the socket whenever it stops the device.
fn note(outcome: io::Result<()>) {
    outcome.unwrap_or_else(|error| log::debug!("the front end's display is gone: {error}"));
}

impl Router {
    fn resize(&mut self, socket: &GpuBackend, size @ [width, height]: [u32; 2]) -> io::Result<()> {
        if self.size != size {
            socket.set_scanout(&VhostUserGpuScanout {
                scanout_id: 0,
                width,
                height,
            })?;
            self.size = size;
        }
        Ok(())
    }

    fn send(&mut self, socket: &GpuBackend, frame: Frame<'_>) -> io::Result<()> {
        self.resize(socket, [frame.width, frame.height])?;
        let Rect {
            x,
            y,
            width,
            height,
        } = frame.damage;
        let pixels = frame.rows.to_picture(PixelFormat::B8G8R8X8);
        socket.update_scanout(
            &VhostUserGpuUpdate {
                scanout_id: 0,
                x,
                y,
                width,
                height,
            },
            pixels.rows().bytes,
        )
    }

    fn send_cursor(&mut self, socket: &GpuBackend, position: Option<(i32, i32)>) -> io::Result<()> {
        let Some((x, y)) = position else {
            return socket.cursor_pos_hide(&VhostUserGpuCursorPos::default());
        };
        let (pos, [hot_x, hot_y]) = (
            VhostUserGpuCursorPos {
                scanout_id: 0,
                x: x.cast_unsigned(),
                y: y.cast_unsigned(),
            },
            self.hot_spot,
        );
        let Some(shape) = self.new_shape.take() else {
            return socket.cursor_pos(&pos);
        };
        let pixels = shape.rows().bytes.try_into().map_err(io::Error::other)?;
        socket.cursor_update(&VhostUserGpuCursorUpdate { pos, hot_x, hot_y }, pixels)
    }
}

impl Display for Router {
    fn present(&mut self, frame: Frame<'_>) {
        match self.output.socket() {
            Some(socket) => note(self.send(&socket, frame)),
            None => self.otherwise.present(frame),
        }
    }

    fn present_whole(&mut self, picture: Picture) {
        match self.output.socket() {
            Some(socket) => note(self.send(&socket, Frame::whole(picture.rows()))),
            None => self.otherwise.present_whole(picture),
        }
    }

    fn turn_off(&mut self) {
        match self.output.socket() {
            Some(socket) => note(self.resize(&socket, [0; 2])),
            None => self.otherwise.turn_off(),
        }
    }

    /// The front end has made the reset, so it knows.
    fn release(&mut self) {
        (self.size, self.new_shape) = ([0; 2], None);
        self.otherwise.release();
    }

    fn set_cursor_shape(&mut self, shape: CursorShape) {
        if self.output.socket().is_none() {
            return self.otherwise.set_cursor_shape(shape);
        }
        let square = self.new_shape.insert(Picture::black(
            PixelFormat::B8G8R8A8,
            CURSOR_SIDE,
            CURSOR_SIDE,
        ));
        square.paste(0, 0, shape.picture.rows());
        self.hot_spot = [shape.hot_x, shape.hot_y];
    }

    fn move_cursor(&mut self, position: Option<(i32, i32)>) {
        match self.output.socket() {
            Some(socket) => note(self.send_cursor(&socket, position)),
            None => self.otherwise.move_cursor(position),
        }
    }
}
