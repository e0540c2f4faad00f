//! What the parent does about each thing that the child sends.
//!
//! Each `serve_` function is the body of a thread, and returns when the child closes its socket or
//! misuses it.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::SyncSender;

use despina_gpu::{
    CursorShape, Display, Frame, Gpu, HostmemMapper, Interrupt, Picture, PixelFormat, Rect,
    ReservedWindow, WindowRange,
};
use despina_renderer::MAX_SIDE;
use vhost::vhost_user::message::VhostUserMMap;
use vhost::vhost_user::{Error as ProtocolError, FrontendReqHandler, VhostUserFrontendReqHandler};

use super::message::{CursorPosition, FramePlace, HotSpot, Kind, Message, Size};

/// Passes on the child's demands for a reset, and its replies to our requests.
pub(super) fn serve_control(
    socket: &UnixStream,
    interrupt: &dyn Interrupt,
    replies: &SyncSender<Message>,
) -> io::Result<()> {
    loop {
        let message = Message::receive(socket)?;
        if message.kind == Kind::NeedsReset {
            interrupt.needs_reset();
        } else if replies.try_send(message).is_err() {
            // We make one request at a time, so the child has sent a reply too many.
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
}

/// Makes the child's calls on the display, and acknowledges each.
pub(super) fn serve_display(mut socket: &UnixStream, display: &mut dyn Display) -> io::Result<()> {
    loop {
        let mut message = Message::receive(socket)?;
        match (message.kind, message.picture.take()) {
            (Kind::Frame, Some(picture)) => present(display, &message.arguments(), picture),
            (Kind::TurnOff, _) => display.turn_off(),
            (Kind::Release, _) => display.release(),
            (Kind::CursorShape, Some(picture)) => {
                let hot_spot: HotSpot = message.arguments();
                display.set_cursor_shape(CursorShape {
                    picture: picture.rows().to_picture(PixelFormat::B8G8R8A8),
                    hot_x: hot_spot.x,
                    hot_y: hot_spot.y,
                });
            }
            (Kind::MoveCursor, _) => {
                let CursorPosition { x, y } = message.arguments();
                display.move_cursor(Some((x, y)));
            }
            (Kind::HideCursor, _) => display.move_cursor(None),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        socket.write_all(&[0])?;
    }
}

/// Shows a frame, unless it does not fit its screen or the screen is too large.
fn present(display: &mut dyn Display, place: &FramePlace, picture: Picture) {
    let Size { width, height } = place.screen;
    let screen = Rect::of_size(width, height);
    let rows = picture.rows();
    let damage = Rect {
        x: place.x,
        y: place.y,
        width: rows.width,
        height: rows.height,
    };

    if damage == screen {
        display.present_whole(picture);
    } else if damage.fits(width, height) && screen.fits(MAX_SIDE, MAX_SIDE) {
        display.present(Frame {
            width,
            height,
            damage,
            rows,
        });
    }
}

/// Answers the requests on vhost-user's back-end channel.
pub(super) fn serve_maps(channel: &mut FrontendReqHandler<MapHandler>) -> io::Result<()> {
    loop {
        match channel.handle_request() {
            // A mapping that fails has been reported to the child, which tells the guest.
            Ok(_) | Err(ProtocolError::ReqHandlerError(_)) => {}
            Err(error) => return Err(io::Error::other(error)),
        }
    }
}

/// Carries out the child's `SHMEM_MAP` and `SHMEM_UNMAP` requests on the hostmem window.
pub(super) struct MapHandler(pub(super) ReservedWindow);

impl MapHandler {
    fn checked_range(&self, request: &VhostUserMMap) -> io::Result<WindowRange> {
        if request.shmid != Gpu::HOSTMEM_REGION || request.fd_offset != 0 {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        WindowRange::new(request.shm_offset, request.len, self.0.size())
            .ok_or(io::ErrorKind::InvalidInput.into())
    }
}

impl VhostUserFrontendReqHandler for MapHandler {
    #[expect(unsafe_code, reason = "the protocol's crate predates `AsFd`")]
    fn shmem_map(&self, request: &VhostUserMMap, file: &dyn AsRawFd) -> io::Result<u64> {
        let range = self.checked_range(request)?;
        // SAFETY: the caller keeps the file open during this call.
        let file = unsafe { BorrowedFd::borrow_raw(file.as_raw_fd()) };
        self.0.clone().map(range, file)?;
        Ok(0)
    }

    fn shmem_unmap(&self, request: &VhostUserMMap) -> io::Result<u64> {
        let range = self.checked_range(request)?;
        self.0.clone().unmap(range)?;
        Ok(0)
    }
}
