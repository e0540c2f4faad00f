//! The socket between the machine's process and the window's. Each message is JSON, and may come
//! with a file descriptor.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType, recvmsg, sendmsg, shutdown,
    socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_MESSAGE_SIZE: usize = 4096;

/// One end of a socket that keeps messages apart.
pub(super) struct Channel(OwnedFd);

impl Channel {
    /// Makes a channel, and also returns its other end.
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
        let data = [IoSlice::new(&bytes)];
        retry_on_intr(|| sendmsg(&self.0, &data, &mut files, SendFlags::NOSIGNAL))?;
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
        let message = serde_json::from_slice(&bytes[..received.bytes])?;
        Ok((message, file))
    }

    pub(super) fn hang_up(&self) {
        // The other end may have done so first.
        let _ = shutdown(&self.0, Shutdown::Both);
    }
}
