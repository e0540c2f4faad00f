//! The process's connection to the Neptune host.

mod bridge;
mod completion;
mod ring;
mod slots;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering};

use despina_wire::gpu::BlobId;
use despina_wire::neptune::transport::{BlobRange, Body, ExecuteStream, WireVersion};
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, DecodeError, HResult, Header, ObjectId, Reader, Reply, Writer,
    encode_command,
};
use once_cell::race::OnceBox;

use self::bridge::Bridge;
pub(crate) use self::bridge::Resource;
use self::completion::Completions;
use self::ring::Ring;
use self::slots::Pool;
pub(crate) use self::slots::Slot;
use crate::system::OwnedHandle;
use crate::system::sync::{Mutex, spawn};

/// Only this version tells a guest which objects it already has, which COM's rules of identity
/// need.
const VERSION: WireVersion = WireVersion::V2;
/// Larger commands go through a slot.
const LARGEST_IN_RING: usize = ring::BUFFER_SIZE as usize / 4;

static HOST: OnceBox<Host> = OnceBox::new();

pub(crate) struct Host {
    bridge: Bridge,
    ring: &'static Ring,
    sender: Mutex<Sender>,
    slots: Pool,
    completions: Completions,
    last_id: AtomicU64,
}

struct Sender {
    writer: ring::Writer,
    /// The commands that are being encoded.
    commands: Vec<u8>,
}

/// Connects the first time. A failure is printed, and the next call tries again.
pub(crate) fn connect() -> Result<&'static Host, HResult> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    HOST.get_or_try_init(|| Host::new().map(Box::new))
}

/// # Panics
/// Before [`connect`] has worked. No object exists until then.
pub(crate) fn host() -> &'static Host {
    HOST.get()
        .expect("objects are only made once there is a host")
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
        spawn(completion::run_jobs).map_err(|_| HResult::OUT_OF_MEMORY)?;
        Ok(Self {
            bridge,
            ring,
            sender: Mutex::new(Sender {
                writer,
                commands: Vec::new(),
            }),
            slots: Pool::new(bridge, ring),
            completions: Completions::default(),
            last_id: AtomicU64::new(0),
        })
    }

    pub(crate) fn new_id(&self) -> ObjectId {
        ObjectId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub(crate) fn slot(&'static self, size: usize) -> Result<Slot, HResult> {
        self.slots.take(size)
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

    /// Waits until the host has run every command so far. The GPU may not have.
    pub(crate) fn drain(&self) {
        // A lost host shows in the next call that has a result.
        let _ = self.ring.wait_for(self.ring.tail());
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
        self.exchange(
            B::TYPE,
            target,
            |bytes| bytes.extend_from_slice(body.as_bytes()),
            decode,
        )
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
        encode_command(
            &mut sender.commands,
            Header {
                kind,
                object,
                ..Header::default()
            },
            encode,
        );
        // The call has no result. A lost host shows in the next one that has, and lack of memory
        // has been printed.
        let _ = self.flush(&mut sender);
    }

    fn exchange<T>(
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
    fn flush(&'static self, Sender { writer, commands }: &mut Sender) -> Result<(), HResult> {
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
