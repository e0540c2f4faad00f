//! The guest's half of a ring.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::{Ordering, fence};

use despina_wire::neptune::ring::{RingStatus, Seqno};
use despina_wire::neptune::transport::{
    BlobRange, Body, CreateRing, DestroyRing, ExecuteStream, Mark, NotifyRing, RingId,
    SetReplyStream, SubmitVqSeqno, WaitVqSeqno,
};
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, HResult, Header, Id, Is, ObjectId, Reader, Wire, Writer,
    encode_command,
};
use zerocopy::IntoBytes;

use super::Process;
use crate::kernel::Shmem;
use crate::{Error, Result, size_u32};

const HEAD: usize = 0;
const TAIL: usize = 64;
const STATUS: usize = 128;
const WORKAROUNDS: usize = 160;
const BUFFER: usize = 192;
const POOL_SIZE: usize = 1 << 20;
/// For the reply to a call whose caller names no size. A real guest works it out from the
/// arguments.
const REPLY_WINDOW: usize = 16 << 10;

/// Most replies fit in this many words.
const SHORT_REPLY: usize = 16;

/// A transport command's bytes.
pub fn command(object: ObjectId, body: &impl Body) -> Vec<u8> {
    append_command(Vec::new(), object, body)
}

fn append_command<B: Body>(mut bytes: Vec<u8>, object: ObjectId, body: &B) -> Vec<u8> {
    let header = Header {
        kind: B::TYPE,
        object,
        ..Header::default()
    };
    encode_command(&mut bytes, header, |bytes| {
        bytes.extend_from_slice(body.as_bytes())
    });
    bytes
}

pub struct Ring {
    pub process: Rc<Process>,
    pub id: RingId,
    pub shmem: Shmem,
    buffer_size: usize,
    tail: Seqno,
    queue_seqno: Seqno,
    replies: Shmem,
    uploads: Option<Shmem>,
    /// Empty, and kept for its capacity.
    encoded: Vec<u8>,
}

impl Ring {
    /// That of the only ring of a process that has one.
    pub const PRIMARY_SIZE: usize = 2 << 20;
    pub const REPLY_POOL_SIZE: usize = POOL_SIZE;

    pub fn new(process: &Rc<Process>, buffer_size: usize) -> Result<Self> {
        Self::with(process, buffer_size, |_| ())
    }

    /// `adjust` may change the ring's timing.
    pub fn with(
        process: &Rc<Process>,
        buffer_size: usize,
        adjust: impl FnOnce(&mut CreateRing),
    ) -> Result<Self> {
        let (id, shmem) = (
            process.new_ring_id(),
            process.transport.shmem(BUFFER + buffer_size + 4)?,
        );
        let mut layout = Self::layout(id, &shmem, buffer_size);
        adjust(&mut layout);
        process.submit(&layout)?;
        let (tail, queue_seqno, uploads, encoded) = Default::default();
        let mut ring = Self {
            process: process.clone(),
            id,
            shmem,
            buffer_size,
            tail,
            queue_seqno,
            replies: shmem,
            uploads,
            encoded,
        };
        ring.replies = ring.new_pool(POOL_SIZE)?;
        Ok(ring)
    }

    pub fn layout(ring: RingId, shmem: &Shmem, buffer_size: usize) -> CreateRing {
        CreateRing {
            ring,
            blob: shmem.resource,
            head_offset: size_u32(HEAD),
            tail_offset: size_u32(TAIL),
            status_offset: size_u32(STATUS),
            buffer_offset: size_u32(BUFFER),
            buffer_size: size_u32(buffer_size),
            extra_offset: size_u32(BUFFER + buffer_size),
            extra_size: 4,
            idle_timeout_ns: 1_000_000,
            heartbeat_period_us: 3_000_000,
            workaround_offset: size_u32(WORKAROUNDS),
            ..CreateRing::default()
        }
    }

    /// Makes a blob, and has the ring wait until the host knows of it.
    pub fn new_pool(&mut self, size: usize) -> Result<Shmem> {
        let pool = self.process.transport.shmem(size)?;
        self.queue_seqno = self.queue_seqno.after(1);
        let mark = Mark {
            ring: self.id,
            seqno: self.queue_seqno,
            padding: 0,
        };
        self.post(ObjectId::NULL, &WaitVqSeqno { mark })?;
        self.process.submit(&SubmitVqSeqno { mark }).map(|()| pool)
    }

    pub fn head(&self) -> Seqno {
        Seqno(self.shmem.memory.u32_at(HEAD).load(Ordering::Acquire))
    }

    /// The place after the last command written.
    pub fn mark(&self) -> Mark {
        Mark {
            ring: self.id,
            seqno: self.tail,
            padding: 0,
        }
    }

    pub fn status(&self) -> RingStatus {
        RingStatus(self.shmem.memory.u32_at(STATUS).load(Ordering::Acquire))
    }

    pub fn wait_for(&self, seqno: Seqno) -> Result<()> {
        self.process
            .adapter()
            .platform()
            .wait(|| match self.head().has_reached(seqno) {
                false if self.status().contains(RingStatus::FATAL) => Err(Error::ContextLost),
                has_reached => Ok(has_reached.then_some(())),
            })
    }

    /// Waits until the host has run everything.
    pub fn drain(&self) -> Result<()> {
        self.wait_for(self.tail)
    }

    /// Puts commands in the ring without ringing the doorbell.
    pub fn publish(&mut self, commands: &[u8]) -> Result<()> {
        let end = self.tail.after(size_u32(commands.len()));
        self.wait_for(Seqno(end.0.wrapping_sub(size_u32(self.buffer_size))))?;
        let (memory, start) = (&self.shmem.memory, self.tail.0 as usize % self.buffer_size);
        let (before_wrap, after_wrap) =
            commands.split_at(commands.len().min(self.buffer_size - start));
        memory.write(BUFFER + start, before_wrap);
        memory.write(BUFFER, after_wrap);
        memory.u32_at(TAIL).store(end.0, Ordering::Release);
        self.tail = end;
        Ok(())
    }

    /// Sends whole commands. Large ones go through the upload pool, and are waited for.
    pub fn write(&mut self, commands: &[u8]) -> Result<()> {
        if commands.len() > (self.buffer_size / 16).max(256) {
            return self.write_indirectly(commands);
        }
        self.publish(commands)?;
        fence(Ordering::SeqCst);
        if self.status().contains(RingStatus::IDLE) {
            let doorbell = self
                .process
                .transport
                .submit(0, &command(ObjectId::NULL, &NotifyRing { ring: self.id }))?;
            self.process.adapter().forget(doorbell);
        }
        Ok(())
    }

    fn write_indirectly(&mut self, commands: &[u8]) -> Result<()> {
        let pool = match self
            .uploads
            .take_if(|pool| pool.memory.size() >= commands.len())
        {
            Some(pool) => pool,
            None => self.new_pool(commands.len().next_power_of_two().max(POOL_SIZE))?,
        };
        self.uploads.replace(pool).map_or(Ok(()), |outgrown| {
            self.process.transport.close(outgrown.resource)
        })?;
        pool.memory.write(0, commands);
        let stream = BlobRange {
            blob: pool.resource,
            offset: 0,
            size: size_u32(commands.len()),
            padding: 0,
        };
        self.post(ObjectId::NULL, &ExecuteStream { stream })?;
        self.drain()
    }

    /// Names the window for the next replies: the start of the pool.
    pub fn set_reply_window(&mut self, size: usize) -> Result<()> {
        let window = BlobRange {
            blob: self.replies.resource,
            offset: 0,
            size: size_u32(size),
            padding: 0,
        };
        self.post(ObjectId::NULL, &SetReplyStream { window })
    }

    /// Sends a command with the reply flag set, and returns the words of its window after the
    /// echoed type.
    pub fn exchange(&mut self, command: &[u8], window_size: usize) -> Result<Vec<u32>> {
        let mut command = command.to_vec();
        command[mem::offset_of!(Header, flags)..][..4]
            .copy_from_slice(CommandFlags::REPLY.as_bytes());
        self.set_reply_window(window_size)?;
        self.write(&command)?;
        let kind = CommandType(command.first_chunk().copied().map_or(0, u32::from_le_bytes));
        self.await_reply(kind, &mut alloc::vec![0; window_size / 4])
            .map(<[u32]>::to_vec)
    }

    /// Copies the start of the window, and returns what follows the echoed type.
    fn await_reply<'a>(&self, kind: CommandType, words: &'a mut [u32]) -> Result<&'a [u32]> {
        self.drain()?;
        self.replies.memory.read(0, words.as_mut_bytes());
        words
            .strip_prefix(&[kind.0])
            .ok_or(Error::Device("replied to another command"))
    }

    /// Sends a transport command that has no reply.
    pub fn post(&mut self, object: ObjectId, body: &impl Body) -> Result<()> {
        let bytes = append_command(mem::take(&mut self.encoded), object, body);
        self.write_and_recycle(bytes)
    }

    fn write_and_recycle(&mut self, mut commands: Vec<u8>) -> Result<()> {
        let sent = self.write(&commands);
        commands.clear();
        self.encoded = commands;
        sent
    }

    /// Sends a transport command whose reply is only a result.
    pub fn request(&mut self, object: ObjectId, body: &impl Body) -> Result<HResult> {
        Ok(HResult(self.exchange(&command(object, body), 8)?[0]))
    }

    /// Releases an object, once the other rings have passed their marks.
    pub fn release(&mut self, object: ObjectId, after: &[Mark]) -> Result<()> {
        let mut bytes = Vec::new();
        let header = Header {
            kind: CommandType::RELEASE,
            object,
            ..Header::default()
        };
        encode_command(&mut bytes, header, |bytes| {
            bytes.extend_from_slice(after.as_bytes())
        });
        self.write(&bytes)
    }

    fn write_call<'a, C: Call<'a>>(
        &mut self,
        object: ObjectId,
        flags: CommandFlags,
        call: &C,
    ) -> Result<()> {
        let mut bytes = mem::take(&mut self.encoded);
        let header = Header {
            kind: C::TYPE,
            flags,
            object,
            ..Header::default()
        };
        encode_command(&mut bytes, header, |bytes| {
            call.encode(&mut Writer(bytes, self.process.version))
        });
        self.write_and_recycle(bytes)
    }

    /// Makes a call without asking for its reply.
    pub fn send<'a, C: Call<'a>>(
        &mut self,
        target: Id<impl Is<C::Target>>,
        call: &C,
    ) -> Result<()> {
        self.write_call(target.erase(), CommandFlags::empty(), call)
    }

    /// Makes a call and waits for its reply.
    pub fn ask<'a, C: Call<'a>>(
        &mut self,
        target: Id<impl Is<C::Target>>,
        call: &C,
    ) -> Result<C::Reply> {
        self.set_reply_window(REPLY_WINDOW)?;
        self.write_call(target.erase(), CommandFlags::REPLY, call)?;
        let read = |words: &mut [u32]| {
            Ok(<C::Reply>::decode(&mut Reader::in_version(
                self.await_reply(C::TYPE, words)?,
                self.process.version,
            ))?)
        };
        read(&mut [0; SHORT_REPLY]).or_else(|_: Error| read(&mut alloc::vec![0; REPLY_WINDOW / 4]))
    }

    /// The host first runs what is in the ring.
    pub fn destroy(self) -> Result<()> {
        self.process.submit(&DestroyRing { ring: self.id })?;
        let blobs = [Some(self.shmem), Some(self.replies), self.uploads];
        blobs
            .iter()
            .flatten()
            .try_for_each(|blob| self.process.transport.close(blob.resource))
    }
}
