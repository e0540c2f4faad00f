//! The way to the host with no virtual machine: the socket of `despina vtest`.

use std::io::{IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use despina_wire::gpu::{BlobFlags, BlobId, BlobMemory, CapsetId, ResourceId, Timeline};
use despina_wire::neptune::transport::Capset;
use despina_wire::vtest::{Batch, BatchFlags, Command, NEWEST_PROTOCOL};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use vm_memory::FileOffset;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::transport::Transport;

const GONE: &str = "`despina vtest` has gone";

/// The protocol counts lengths in words of this size.
const WORD: usize = size_of::<u32>();

/// The start of each request and each reply.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    body_words: u32,
    command: u32,
}

/// A connection to the server, with its Neptune context.
pub(crate) struct Vtest(UnixStream);

impl Vtest {
    pub(crate) fn connect(socket: &Path) -> Result<(Self, Capset)> {
        let mut vtest = Self(UnixStream::connect(socket)?);
        vtest.send(Command::PROTOCOL_VERSION, NEWEST_PROTOCOL.as_bytes())?;
        let _version: u32 = vtest.reply()?;

        vtest.send(Command::GET_CAPSET, [CapsetId::NEPTUNE.0, 0].as_bytes())?;
        let reply: [u32; 1 + size_of::<Capset>() / WORD] =
            vtest.reply().context("it has no Neptune capset")?;
        let [_is_known, capset @ ..] = reply;

        vtest.send(Command::CONTEXT_INIT, CapsetId::NEPTUNE.as_bytes())?;
        Ok((vtest, zerocopy::transmute!(capset)))
    }

    fn send(&mut self, command: Command, body: &[u8]) -> Result<()> {
        let header = Header {
            body_words: u32::try_from(body.len() / WORD)?,
            command: command.0,
        };
        self.write(&[header.as_bytes(), body].concat(), &[])
    }

    fn write(&mut self, mut bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        while !bytes.is_empty() {
            let parts = [IoSlice::new(bytes)];
            let send = || sendmsg(&self.0, &parts, &mut control, SendFlags::NOSIGNAL);
            let sent = retry_on_intr(send).context(GONE)?;
            bytes = &bytes[sent..];
        }
        Ok(())
    }

    fn reply<T: FromBytes + IntoBytes>(&mut self) -> Result<T> {
        let mut header = Header::default();
        self.0.read_exact(header.as_mut_bytes()).context(GONE)?;
        ensure!(
            header.body_words as usize * WORD == size_of::<T>(),
            "the reply to command {} has the wrong size",
            header.command
        );
        let mut body = T::new_zeroed();
        self.0.read_exact(body.as_mut_bytes()).context(GONE)?;
        Ok(body)
    }

    fn receive_descriptor(&mut self) -> Result<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        // A descriptor comes with one byte that means nothing.
        let mut byte = [0];
        let mut parts = [IoSliceMut::new(&mut byte)];
        retry_on_intr(|| recvmsg(&self.0, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC))?;
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => {
                descriptors.next().context(GONE)
            }
            _ => bail!(GONE),
        }
    }

    fn create_blob(
        &mut self,
        blob: BlobId,
        flags: BlobFlags,
        size: u64,
    ) -> Result<(ResourceId, OwnedFd)> {
        let body = [
            BlobMemory::HOST.as_bytes(),
            flags.as_bytes(),
            size.as_bytes(),
            blob.as_bytes(),
        ]
        .concat();
        self.send(Command::RESOURCE_CREATE_BLOB, &body)?;
        Ok((self.reply()?, self.receive_descriptor()?))
    }

    fn send_batch(&mut self, batch: Batch, commands: &[u8]) -> Result<()> {
        // The body is a count of batches, the one batch, and then its commands.
        let batch_count = 1_u32;
        let offset = u32::try_from(1 + size_of::<Batch>() / WORD)?;
        let batch = Batch {
            offset,
            size: u32::try_from(commands.len() / WORD)?,
            ..batch
        };
        let body = [batch_count.as_bytes(), batch.as_bytes(), commands].concat();
        self.send(Command::SUBMIT_CMD2, &body)
    }
}

impl Transport for Vtest {
    fn create_memory(&mut self, size: u64) -> Result<(ResourceId, FileOffset)> {
        let (resource, file) = self.create_blob(BlobId(0), BlobFlags::MAPPABLE, size)?;
        Ok((resource, FileOffset::new(file.into(), 0)))
    }

    fn create_image(&mut self, blob: BlobId, size: u64) -> Result<(ResourceId, OwnedFd)> {
        self.create_blob(blob, BlobFlags::SHAREABLE, size)
    }

    fn import_image(&mut self, image: OwnedFd) -> Result<ResourceId> {
        self.send(Command::RESOURCE_IMPORT, &[])?;
        self.write(&[0], &[image.as_fd()])?;
        let resource = self.reply()?;
        ensure!(
            resource != ResourceId(0),
            "a shared texture was released before it was opened"
        );
        Ok(resource)
    }

    fn close(&mut self, resource: ResourceId) -> Result<()> {
        self.send(Command::RESOURCE_UNREF, resource.as_bytes())
    }

    fn submit(&mut self, commands: &[u8]) -> Result<()> {
        self.send_batch(Batch::default(), commands)
    }

    fn create_fence(&mut self, timeline: Timeline) -> Result<OwnedFd> {
        let batch = Batch {
            flags: BatchFlags::HAS_TIMELINE | BatchFlags::WANTS_FENCE,
            timeline: timeline.0,
            ..Batch::default()
        };
        self.send_batch(batch, &[])?;
        self.receive_descriptor()
    }
}
