//! What the parent does about each thing that the child sends. Each returns when its socket closes
//! or is misused.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::SyncSender;

use despina_gpu::{
    CursorShape, Display, Frame, Gpu, HostmemMapper, Interrupt, PixelFormat, Rect, ReservedWindow,
    WindowRange,
};
use despina_renderer::MAX_SIDE;
use vhost::vhost_user::VhostUserFrontendReqHandler;
use vhost::vhost_user::message::VhostUserMMap;

use super::link::{Kind, Note};

/// Passes on interrupts, and the answers to our questions.
pub(super) fn hear_notes(
    socket: &UnixStream,
    interrupt: &dyn Interrupt,
    answers: &SyncSender<Note>,
) -> io::Result<()> {
    loop {
        let note = Note::receive(socket)?;
        match note.kind {
            Kind::ConfigChanged => interrupt.config_changed(),
            Kind::NeedsReset => interrupt.needs_reset(),
            _ => answers
                .try_send(note)
                .map_err(|_| io::ErrorKind::InvalidData)?,
        }
    }
}

pub(super) fn show_frames(mut socket: &UnixStream, display: &mut dyn Display) -> io::Result<()> {
    loop {
        let note = Note::receive(socket)?;
        match (note.kind, note.words(), note.picture) {
            (Kind::Frame, [width, height, x, y], Some(picture)) => {
                let (rows, screen) = (picture.rows(), Rect::of_size(width, height));
                let damage = Rect {
                    x,
                    y,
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
            (Kind::TurnOff, ..) => display.turn_off(),
            (Kind::Release, ..) => display.release(),
            (Kind::CursorShape, [hot_x, hot_y, ..], Some(picture)) => {
                let picture = picture.rows().to_picture(PixelFormat::B8G8R8A8);
                display.set_cursor_shape(CursorShape {
                    picture,
                    hot_x,
                    hot_y,
                });
            }
            (Kind::CursorPosition, [is_visible, x, y, _], _) => {
                display
                    .move_cursor((is_visible != 0).then_some((x.cast_signed(), y.cast_signed())));
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        socket.write_all(&[0])?;
    }
}

/// Carries out the child's requests to map blobs.
pub(super) struct Maps(pub(super) ReservedWindow);

impl Maps {
    fn range(&self, request: &VhostUserMMap) -> io::Result<WindowRange> {
        let range = WindowRange::new(request.shm_offset, request.len, self.0.size());
        let is_ours = request.shmid == Gpu::HOSTMEM_REGION && request.fd_offset == 0;
        range
            .filter(|_| is_ours)
            .ok_or(io::ErrorKind::InvalidInput.into())
    }
}

impl VhostUserFrontendReqHandler for Maps {
    #[expect(unsafe_code, reason = "the protocol's crate predates `AsFd`")]
    fn shmem_map(&self, request: &VhostUserMMap, file: &dyn AsRawFd) -> io::Result<u64> {
        // SAFETY: the caller keeps the file open during this call.
        let file = unsafe { BorrowedFd::borrow_raw(file.as_raw_fd()) };
        self.0.clone().map(self.range(request)?, file).map(|()| 0)
    }

    fn shmem_unmap(&self, request: &VhostUserMMap) -> io::Result<u64> {
        self.0.clone().unmap(self.range(request)?).map(|()| 0)
    }
}
