//! What the machine's process and the window's say to each other. Both are one build, so this may
//! change.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType, recvmsg, sendmsg, shutdown,
    socketpair,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_MESSAGE_SIZE: usize = 4096;

/// The first message to the window's process, which leaves the desktop alone until then.
#[derive(Serialize, Deserialize)]
pub(super) struct Open {
    pub(super) title: String,
    pub(super) size: [u32; 2],
    pub(super) is_full_screen: bool,
}

/// What the window is to show. The next is not sent until it has answered with [`Event::Updated`].
#[derive(Serialize, Deserialize)]
pub(super) enum Update {
    /// Comes with a file of `B8G8R8X8` pixels, which stay as they are until a later picture has
    /// been answered.
    Picture {
        size: [u32; 2],
    },
    NoPicture,
    /// Comes with a file of `R8G8B8A8` pixels.
    Cursor {
        size: [u32; 2],
        hot_spot: [u32; 2],
    },
    NoCursor,
}

/// What has happened to the window.
#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Opened,
    CannotOpen {
        reason: String,
    },
    Updated,
    Key {
        usage: u8,
        is_down: bool,
    },
    /// In the tablet's units.
    Motion {
        position: [u16; 2],
    },
    Button {
        button: Button,
        is_down: bool,
    },
    Wheel {
        notches: i8,
    },
    FocusLost,
    Resized {
        size: [u32; 2],
    },
    CloseRequested,
    /// Someone has closed it without asking, and the process ends.
    Destroyed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Button {
    Left,
    Right,
    Middle,
}

/// One end of a socket that keeps messages apart.
pub(super) struct Link(OwnedFd);

impl Link {
    /// Also returns the other end.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(ours), theirs))
    }

    pub(super) fn from_standard_input() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?))
    }

    pub(super) fn send(
        &self,
        message: &impl Serialize,
        file: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut files = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            files.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        retry_on_intr(|| {
            sendmsg(
                &self.0,
                &[IoSlice::new(&bytes)],
                &mut files,
                SendFlags::NOSIGNAL,
            )
        })?;
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Option<OwnedFd>)> {
        let mut bytes = [0; MAX_MESSAGE_SIZE];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut files = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut bytes)],
                &mut files,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        if received.bytes == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let file = match files.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut files)) => files.next(),
            _ => None,
        };
        Ok((serde_json::from_slice(&bytes[..received.bytes])?, file))
    }

    pub(super) fn hang_up(&self) {
        // The other end may have done so first.
        let _ = shutdown(&self.0, Shutdown::Both);
    }
}
