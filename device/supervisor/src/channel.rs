//! A socket that carries whole messages, each with at most one file.
//!
//! A message that is too large for the socket travels in a file of its own.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use despina_renderer::memory_file;
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_INLINE_SIZE: usize = 16 << 10;
/// Stands for a message that is in the packet's file. No message is encoded like this, as the byte
/// would be the start of a longer number.
const IN_FILE: [u8; 1] = [0xff];

/// Anything that has a file, which it keeps open.
pub(crate) type SharedFile = Arc<dyn AsFd + Send + Sync>;

/// A message that is ready to be sent.
pub(crate) struct Packet {
    bytes: Vec<u8>,
    file: Option<SharedFile>,
    /// The size of the message, wherever it is.
    pub(crate) size: usize,
}

impl Packet {
    /// A message that has a file must be small.
    pub(crate) fn new(message: &impl Serialize, file: Option<SharedFile>) -> io::Result<Self> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let size = bytes.len();
        if size <= MAX_INLINE_SIZE {
            return Ok(Self { bytes, file, size });
        }

        let mut overflow = memory_file(c"despina-message")?;
        overflow.write_all(&bytes)?;
        Ok(Self {
            bytes: IN_FILE.to_vec(),
            file: Some(Arc::new(overflow)),
            size,
        })
    }
}

/// One end of the socket. Any number of threads may send at once.
pub(crate) struct Channel(pub(crate) OwnedFd);

impl Channel {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let kind = SocketType::SEQPACKET;
        let (one, other) = socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    /// Waits for room, if need be.
    pub(crate) fn send(&self, packet: &Packet) -> io::Result<()> {
        self.send_with(packet, SendFlags::empty())
    }

    /// Returns whether there was room.
    pub(crate) fn try_send(&self, packet: &Packet) -> io::Result<bool> {
        match self.send_with(packet, SendFlags::DONTWAIT) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            sent => sent.map(|()| true),
        }
    }

    fn send_with(&self, packet: &Packet, flags: SendFlags) -> io::Result<()> {
        let file = packet.file.as_ref().map(|file| file.as_fd());
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }

        let bytes = [IoSlice::new(&packet.bytes)];
        retry_on_intr(|| sendmsg(self, &bytes, &mut control, flags | SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Waits for a message of any size, from a sender that is trusted.
    pub(crate) fn receive<M: DeserializeOwned>(&self) -> io::Result<(M, Option<File>)> {
        let mut buffer = [0; MAX_INLINE_SIZE];
        let (bytes, file) = self.receive_packet(&mut buffer, RecvFlags::empty())?;
        match file {
            Some(overflow) if bytes == IN_FILE => {
                let size = usize::try_from(overflow.metadata()?.len()).map_err(io::Error::other)?;
                let mut bytes = vec![0; size];
                overflow.read_exact_at(&mut bytes, 0)?;
                Ok((decode(&bytes)?, None))
            }
            file => Ok((decode(bytes)?, file)),
        }
    }

    /// Takes a small message, if one has come. Nothing that the sender does can make this wait.
    pub(crate) fn try_receive<M: DeserializeOwned>(&self) -> io::Result<Option<(M, Option<File>)>> {
        let mut buffer = [0; MAX_INLINE_SIZE];
        match self.receive_packet(&mut buffer, RecvFlags::DONTWAIT) {
            Ok((bytes, file)) => Ok(Some((decode(bytes)?, file))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn receive_packet<'a>(
        &self,
        buffer: &'a mut [u8],
        flags: RecvFlags,
    ) -> io::Result<(&'a [u8], Option<File>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let received =
            retry_on_intr(|| recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut control, flags))?;
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }

        let file = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut files)) => files.next().map(File::from),
            _ => None,
        };
        Ok((&buffer[..received.bytes], file))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn decode<M: DeserializeOwned>(bytes: &[u8]) -> io::Result<M> {
    postcard::from_bytes(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_message_reaches_only_a_receiver_that_trusts_its_sender() {
        let (sender, receiver) = Channel::pair().unwrap();
        let large = Vec::from_iter(0..100_000_u32);
        let packet = Packet::new(&large, None).unwrap();

        sender.send(&packet).unwrap();
        assert_eq!(receiver.receive::<Vec<u32>>().unwrap().0, large);
        sender.send(&packet).unwrap();
        assert!(receiver.try_receive::<Vec<u32>>().is_err());
        assert!(receiver.try_receive::<Vec<u32>>().unwrap().is_none());
    }

    #[test]
    fn a_full_socket_makes_no_sender_wait() {
        let (sender, _receiver) = Channel::pair().unwrap();
        let packet = Packet::new(&1_u32, None).unwrap();
        assert!((0..1_000_000).any(|_| !sender.try_send(&packet).unwrap()));
    }
}
