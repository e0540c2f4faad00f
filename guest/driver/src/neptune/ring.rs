//! The guest's half of a ring: a circular buffer in shared memory that carries commands to the
//! host.
//!
//! The guest writes commands and advances the tail. A host thread runs them and advances the head.
//! The guest only needs a doorbell, and so a VM exit, when that thread has said that it is idle.
//! Replies, and commands that are too large for the buffer, travel in blobs of their own.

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

use super::encode::{append_command, command};
use super::process::{COMMAND_TIMELINE, Process};
use crate::kernel::Shmem;
use crate::size::size_u32;
use crate::{Error, Result};

// The layout of a ring's blob, which the guest chooses. The words that the two sides write are in
// different cache lines. An extra region follows the buffer.
const HEAD: usize = 0;
const TAIL: usize = 64;
const STATUS: usize = 128;
const WORKAROUNDS: usize = 160;
const BUFFER: usize = 192;
const EXTRA_SIZE: usize = 4;

/// The size of the reply pool, and the least size of the upload pool.
const POOL_SIZE: usize = 1 << 20;
/// The room for the reply to any call. A real guest works it out from the arguments.
const REPLY_WINDOW_SIZE: usize = 16 << 10;
/// Most replies fit in this many words.
const SHORT_REPLY_WORDS: usize = 16;
/// Commands of up to this size go into even the smallest ring directly.
const MIN_DIRECT_SIZE: usize = 256;

/// A ring, with its pools.
pub struct Ring {
    pub process: Rc<Process>,
    pub id: RingId,
    pub shmem: Shmem,
    buffer_size: usize,
    tail: Seqno,
    /// Counts the times that the ring has waited for the control queue.
    queue_seqno: Seqno,
    reply_pool: Shmem,
    upload_pool: Option<Shmem>,
    /// Commands are encoded here. The vector is empty between them, and is kept for its capacity.
    scratch: Vec<u8>,
}

impl Ring {
    /// The size of a process's first ring.
    pub const PRIMARY_SIZE: usize = 2 << 20;
    pub const REPLY_POOL_SIZE: usize = POOL_SIZE;

    pub fn new(process: &Rc<Process>, buffer_size: usize) -> Result<Self> {
        Self::with(process, buffer_size, |_| ())
    }

    /// Creates a ring whose timing `adjust` may change.
    pub fn with(
        process: &Rc<Process>,
        buffer_size: usize,
        adjust: impl FnOnce(&mut CreateRing),
    ) -> Result<Self> {
        let id = process.new_ring_id();
        let shmem = process.transport.shmem(BUFFER + buffer_size + EXTRA_SIZE)?;
        let mut layout = Self::layout(id, &shmem, buffer_size);
        adjust(&mut layout);
        process.submit(&layout)?;

        let mut ring = Self {
            process: process.clone(),
            id,
            shmem,
            buffer_size,
            tail: Seqno::default(),
            queue_seqno: Seqno::default(),
            // Making a pool takes a working ring, so the real one comes next.
            reply_pool: shmem,
            upload_pool: None,
            scratch: Vec::new(),
        };
        ring.reply_pool = ring.new_pool(POOL_SIZE)?;
        Ok(ring)
    }

    /// Makes the command that creates a ring in a blob.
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
            extra_size: size_u32(EXTRA_SIZE),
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
        self.process.submit(&SubmitVqSeqno { mark })?;
        Ok(pool)
    }

    /// How far the host has got.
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

    /// Waits until the head has reached `seqno`, or the host has marked the ring as fatal.
    pub fn wait_for(&self, seqno: Seqno) -> Result<()> {
        self.process.adapter().platform().wait_until(|| {
            let has_reached = self.head().has_reached(seqno);
            if !has_reached && self.status().contains(RingStatus::FATAL) {
                return Err(Error::ContextLost);
            }
            Ok(has_reached)
        })
    }

    /// Waits until the host has run everything.
    pub fn drain(&self) -> Result<()> {
        self.wait_for(self.tail)
    }

    /// Puts commands in the ring without ringing the doorbell.
    pub fn publish(&mut self, commands: &[u8]) -> Result<()> {
        let end = self.tail.after(size_u32(commands.len()));
        // There is room once the head is no more than one buffer behind the new tail.
        self.wait_for(Seqno(end.0.wrapping_sub(size_u32(self.buffer_size))))?;

        let memory = &self.shmem.memory;
        let start = self.tail.0 as usize % self.buffer_size;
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
        if commands.len() > (self.buffer_size / 16).max(MIN_DIRECT_SIZE) {
            return self.write_indirectly(commands);
        }
        self.publish(commands)?;

        // The host sets IDLE and then looks at the tail once more. With a full fence on both sides,
        // at least one of them sees what the other wrote.
        fence(Ordering::SeqCst);
        if self.status().contains(RingStatus::IDLE) {
            self.notify()?;
        }
        Ok(())
    }

    /// Rings the doorbell.
    fn notify(&self) -> Result<()> {
        let bytes = command(ObjectId::NULL, &NotifyRing { ring: self.id });
        let request = self.process.transport.submit(COMMAND_TIMELINE, &bytes)?;
        self.process.adapter().forget(request);
        Ok(())
    }

    /// Returns the upload pool, after replacing it if it is smaller than `size`.
    fn upload_pool(&mut self, size: usize) -> Result<Shmem> {
        if let Some(pool) = self.upload_pool
            && pool.memory.size() >= size
        {
            return Ok(pool);
        }
        let pool = self.new_pool(size.next_power_of_two().max(POOL_SIZE))?;
        if let Some(outgrown) = self.upload_pool.replace(pool) {
            self.process.transport.close(outgrown.resource)?;
        }
        Ok(pool)
    }

    fn write_indirectly(&mut self, commands: &[u8]) -> Result<()> {
        let pool = self.upload_pool(commands.len())?;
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
            blob: self.reply_pool.resource,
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
        let flags = &mut command[mem::offset_of!(Header, flags)..][..size_of::<CommandFlags>()];
        flags.copy_from_slice(CommandFlags::REPLY.as_bytes());
        self.set_reply_window(window_size)?;
        self.write(&command)?;

        let kind = CommandType(command.first_chunk().copied().map_or(0, u32::from_le_bytes));
        let mut window = alloc::vec![0; window_size / size_of::<u32>()];
        Ok(self.await_reply(kind, &mut window)?.to_vec())
    }

    /// Copies the start of the window, and returns what follows the echoed type.
    fn await_reply<'a>(&self, kind: CommandType, words: &'a mut [u32]) -> Result<&'a [u32]> {
        self.drain()?;
        self.reply_pool.memory.read(0, words.as_mut_bytes());
        words
            .strip_prefix(&[kind.0])
            .ok_or(Error::Device("replied to another command"))
    }

    /// Sends a transport command that has no reply.
    pub fn post(&mut self, object: ObjectId, body: &impl Body) -> Result<()> {
        let mut bytes = mem::take(&mut self.scratch);
        append_command(&mut bytes, object, body);
        self.write_and_recycle(bytes)
    }

    fn write_and_recycle(&mut self, mut commands: Vec<u8>) -> Result<()> {
        let sent = self.write(&commands);
        commands.clear();
        self.scratch = commands;
        sent
    }

    /// Sends a transport command whose reply is only a result.
    pub fn request(&mut self, object: ObjectId, body: &impl Body) -> Result<HResult> {
        let window_size = size_of::<CommandType>() + size_of::<HResult>();
        let reply = self.exchange(&command(object, body), window_size)?;
        Ok(HResult(reply[0]))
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
        let mut bytes = mem::take(&mut self.scratch);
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

    /// Makes an asynchronous call, which has no reply.
    pub fn send<'a, C: Call<'a>>(
        &mut self,
        target: Id<impl Is<C::Target>>,
        call: &C,
    ) -> Result<()> {
        self.write_call(target.erase(), CommandFlags::empty(), call)
    }

    /// Makes a synchronous call, and returns its reply.
    pub fn ask<'a, C: Call<'a>>(
        &mut self,
        target: Id<impl Is<C::Target>>,
        call: &C,
    ) -> Result<C::Reply> {
        self.set_reply_window(REPLY_WINDOW_SIZE)?;
        self.write_call(target.erase(), CommandFlags::REPLY, call)?;

        let decode = |window: &mut [u32]| -> Result<C::Reply> {
            let words = self.await_reply(C::TYPE, window)?;
            let mut reader = Reader::in_version(words, self.process.version);
            Ok(<C::Reply>::decode(&mut reader)?)
        };
        // Copying the whole window is slow, so its start is tried first.
        match decode(&mut [0; SHORT_REPLY_WORDS]) {
            Ok(reply) => Ok(reply),
            Err(_) => decode(&mut alloc::vec![0; REPLY_WINDOW_SIZE / size_of::<u32>()]),
        }
    }

    /// Destroys the ring and frees its blobs. The host first runs what is in the ring.
    pub fn destroy(self) -> Result<()> {
        self.process.submit(&DestroyRing { ring: self.id })?;

        let transport = &self.process.transport;
        transport.close(self.shmem.resource)?;
        transport.close(self.reply_pool.resource)?;
        if let Some(pool) = self.upload_pool {
            transport.close(pool.resource)?;
        }
        Ok(())
    }
}
