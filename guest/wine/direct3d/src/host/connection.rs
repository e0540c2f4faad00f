//! Sends calls and transport commands to the host, from any thread.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering};

use despina_wire::gpu::{BlobId, Timeline};
use despina_wire::neptune::calls::device_context3::Flush1;
use despina_wire::neptune::transport::{
    ArmFence, ArmFlags, BlobRange, Body, EVENT_TIMELINES, ExecuteStream, WireVersion,
};
use despina_wire::neptune::types::ContextType;
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, DecodeError, HResult, Header, ObjectId, Reader, Reply, Writer,
    encode_command,
};
use once_cell::race::OnceBox;

use super::bridge::{Bridge, Resource};
use super::completion::CompletionQueue;
use super::ring::{self, Ring};
use super::slots::{Pool, Slot};
use crate::system::OwnedHandle;
use crate::system::sync::{Mutex, spawn};

/// Only this version tells a guest which objects it already has, which COM's rules of identity
/// need.
const VERSION: WireVersion = WireVersion::V2;
/// Larger commands go through a slot.
const LARGEST_IN_RING: usize = ring::BUFFER_SIZE as usize / 4;
/// All of the host's devices share one queue, so one timeline serves the whole process.
const TIMELINE: Timeline = Timeline(EVENT_TIMELINES.start);

static HOST: OnceBox<Host> = OnceBox::new();

/// The process's one Neptune context.
pub(crate) struct Host {
    bridge: Bridge,
    ring: &'static Ring,
    sender: Mutex<Sender>,
    slots: Pool,
    completions: CompletionQueue,
    last_id: AtomicU64,
}

/// What a thread needs to itself from the start of a command until its reply has been read.
struct Sender {
    writer: ring::Writer,
    /// The commands that are being encoded.
    commands: Vec<u8>,
}

/// Connects the first time. A failure is printed, and the next call tries again.
pub(crate) fn connect() -> Result<&'static Host, HResult> {
    static CONNECTING: Mutex<()> = Mutex::new(());
    let _guard = CONNECTING.lock();
    HOST.get_or_try_init(|| Host::new().map(Box::new))
}

/// # Panics
/// Before [`connect`] has worked. No object exists until then.
pub(crate) fn host() -> &'static Host {
    HOST.get()
        .expect("objects are only made once there is a host")
}

extern "system" fn completion_thread(_: *mut c_void) -> u32 {
    // This thread is started while the connection is being made, and `connect` waits for that.
    let Ok(host) = connect() else { return 1 };
    host.completions.run();
    0
}

impl Host {
    fn new() -> Result<Self, HResult> {
        let Some(bridge) = Bridge::load() else {
            warn!(
                "Wine has not loaded despina.so; WINEDLLPATH must name the folder of Despina's libraries"
            );
            return Err(HResult::UNSUPPORTED);
        };
        let offered = bridge.connect()?.wire_version;
        if offered != VERSION {
            warn!(
                "the host speaks wire version {}; start it with --neptune-wire-version {}",
                offered.0, VERSION.0
            );
            return Err(HResult::UNSUPPORTED);
        }
        let (ring, writer) = Ring::new(bridge)?;
        let ring = Box::leak(Box::new(ring));
        spawn(completion_thread).map_err(|_| HResult::OUT_OF_MEMORY)?;
        Ok(Self {
            bridge,
            ring,
            sender: Mutex::new(Sender {
                writer,
                commands: Vec::new(),
            }),
            slots: Pool::new(bridge, ring),
            completions: CompletionQueue::default(),
            last_id: AtomicU64::new(0),
        })
    }

    /// Takes an object id. The guest chooses these, so that a creation needs no reply.
    pub(crate) fn new_id(&self) -> ObjectId {
        ObjectId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Takes at least `size` bytes of memory that the host can read and write.
    pub(crate) fn slot(&'static self, size: usize) -> Result<Slot, HResult> {
        self.slots.take(size)
    }

    /// Makes a blob of zeros, which is mapped for as long as the resource lives.
    pub(crate) fn create_memory(&self, size: usize) -> Result<(Resource, NonNull<u8>), HResult> {
        self.bridge.create_memory(size)
    }

    /// Makes a resource of an exported texture, and a handle by which any process can import that.
    pub(crate) fn create_image(
        &self,
        blob: BlobId,
        size: u64,
    ) -> Result<(Resource, OwnedHandle), HResult> {
        self.bridge.create_image(blob, size)
    }

    pub(crate) fn import_image(&self, image: &OwnedHandle) -> Result<Resource, HResult> {
        self.bridge.import_image(image)
    }

    /// Whether a call has found that the host is gone.
    pub(crate) fn is_lost(&self) -> bool {
        self.ring.is_lost()
    }

    /// Waits until the host has run every command so far. The GPU may not have.
    pub(crate) fn drain(&self) {
        // A lost host shows in the next call that has a result.
        let _ = self.ring.wait_for(self.ring.tail());
    }

    /// Flushes an immediate context, and runs `callback` on another thread once the GPU has
    /// finished or been lost.
    ///
    /// The callback must not call this itself.
    pub(crate) fn after_gpu(
        &'static self,
        context: ObjectId,
        callback: impl FnOnce() + Send + 'static,
    ) {
        let submit = |token| {
            let arm = ArmFence {
                token,
                timeline: TIMELINE,
                flags: ArmFlags::AUTO_RELEASE,
            };
            self.post(ObjectId::NULL, &arm);

            let flush = Flush1 {
                context_type: ContextType::ALL,
                event: token,
            };
            self.send(context, &flush);
            self.bridge.create_fence(TIMELINE).ok()
        };
        self.completions.push(submit, Box::new(callback));
    }

    /// Makes a call without waiting for it.
    pub(crate) fn send<'a, C: Call<'a>>(&'static self, target: ObjectId, call: &C) {
        self.write(C::TYPE, target, |bytes| {
            call.encode(&mut Writer(bytes, VERSION))
        });
    }

    /// Makes a call and waits for its reply.
    pub(crate) fn ask<'a, C: Call<'a>>(&'static self, target: ObjectId, call: &C) -> C::Reply {
        let encode = |bytes: &mut Vec<u8>| call.encode(&mut Writer(bytes, VERSION));
        self.exchange(C::TYPE, target, encode, |reply| reply.read())
            .unwrap_or_else(Reply::failed)
    }

    /// Sends a transport command without waiting for it.
    pub(crate) fn post<B: Body>(&'static self, target: ObjectId, body: &B) {
        self.write(B::TYPE, target, |bytes| {
            bytes.extend_from_slice(body.as_bytes())
        });
    }

    /// Sends a transport command, and has `decode` read its reply.
    pub(crate) fn request<B: Body, T>(
        &'static self,
        target: ObjectId,
        body: &B,
        decode: impl FnOnce(&mut Reader<'_>) -> Result<T, DecodeError>,
    ) -> Result<T, HResult> {
        let encode = |bytes: &mut Vec<u8>| bytes.extend_from_slice(body.as_bytes());
        self.exchange(B::TYPE, target, encode, decode)
    }

    /// Gives up one registration of an id.
    pub(crate) fn release(&'static self, id: ObjectId) {
        self.write(CommandType::RELEASE, id, |_| ());
    }

    /// Sends a command whose body `encode` appends, in whole words.
    pub(crate) fn write(
        &'static self,
        kind: CommandType,
        object: ObjectId,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut sender = self.sender.lock();
        let header = Header {
            kind,
            object,
            ..Header::default()
        };
        encode_command(&mut sender.commands, header, encode);
        // The call has no result. A lost host shows in the next one that has, and lack of memory
        // has been printed.
        let _ = self.flush(&mut sender);
    }

    /// Sends a command that asks for a reply, and waits for it.
    pub(crate) fn exchange<T>(
        &'static self,
        kind: CommandType,
        object: ObjectId,
        encode: impl FnOnce(&mut Vec<u8>),
        decode: impl FnOnce(&mut Reader<'_>) -> Result<T, DecodeError>,
    ) -> Result<T, HResult> {
        let mut sender = self.sender.lock();
        ring::append(&mut sender.commands, &self.ring.reply_window());
        let header = Header {
            kind,
            object,
            flags: CommandFlags::REPLY,
            ..Header::default()
        };
        encode_command(&mut sender.commands, header, encode);
        self.flush(&mut sender)?;
        let reply = self.ring.await_reply(&sender.writer, kind)?;
        decode(&mut Reader::in_version(reply, VERSION)).map_err(|_| HResult::FAIL)
    }

    /// Moves the encoded commands to the ring.
    fn flush(&'static self, sender: &mut Sender) -> Result<(), HResult> {
        let Sender { writer, commands } = sender;
        if commands.len() <= LARGEST_IN_RING {
            let written = self.ring.write(writer, commands);
            commands.clear();
            return written;
        }

        let large = core::mem::take(commands);
        let size = u32::try_from(large.len()).map_err(|_| HResult::OUT_OF_MEMORY)?;
        let slot = self.slot(large.len())?;
        // SAFETY: the slot has that size, and nobody else has it yet.
        unsafe {
            slot.as_ptr()
                .copy_from_nonoverlapping(large.as_ptr(), large.len())
        };
        let stream = BlobRange {
            blob: slot.blob(),
            offset: slot.offset(),
            size,
            padding: 0,
        };
        let mut command = Vec::new();
        ring::append(&mut command, &ExecuteStream { stream });
        self.ring.write(writer, &command)
    }
}
