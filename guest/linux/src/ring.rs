//! The least that a Neptune ring can be: one blob for commands, replies and data, and every command
//! awaited.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use despina_wire::gpu::{BlobFlags, BlobId, ResourceId};
use despina_wire::neptune::ring::RingStatus;
use despina_wire::neptune::transport::{
    BlobRange, Body, CreateRing, NotifyRing, RingId, SetReplyStream, WireVersion,
};
use despina_wire::neptune::{
    Call, CommandFlags, CommandType, HResult, Header, Id, Is, ObjectId, Reader, Wire, Writer,
    encode_command,
};
use vm_memory::{Bytes, MmapRegion, VolatileMemory};
use zerocopy::{FromBytes, IntoBytes};

use crate::drm::Card;

pub(crate) const VERSION: WireVersion = WireVersion::V2;
const RING: RingId = RingId(1);
const HEAD: u32 = 0;
const TAIL: u32 = 64;
const STATUS: u32 = 128;
const REPLY: u32 = 0x1000;
pub(crate) const DATA: u32 = 0x2000;
/// The program sends less than this, so the ring never wraps.
const BUFFER: u32 = 0x1_0000;

pub(crate) struct Ring<'a> {
    card: &'a Card,
    pub(crate) blob: ResourceId,
    memory: MmapRegion,
    tail: u32,
}

fn encode(
    kind: CommandType,
    flags: CommandFlags,
    object: ObjectId,
    body: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_command(
        &mut bytes,
        Header {
            kind,
            flags,
            object,
            ..Header::default()
        },
        body,
    );
    bytes
}

fn transport<B: Body>(flags: CommandFlags, object: ObjectId, body: &B) -> Vec<u8> {
    encode(B::TYPE, flags, object, |bytes| {
        bytes.extend(body.as_bytes())
    })
}

impl<'a> Ring<'a> {
    pub(crate) fn new(card: &'a Card) -> Result<Self> {
        let blob = card.create_blob(BlobId(0), BlobFlags::MAPPABLE, (2 * BUFFER).into())?;
        let ring = Self {
            card,
            blob: blob.resource,
            memory: card.map(&blob, 2 * BUFFER as usize)?,
            tail: 0,
        };
        ring.submit(&CreateRing {
            ring: RING,
            blob: blob.resource,
            head_offset: HEAD,
            tail_offset: TAIL,
            status_offset: STATUS,
            buffer_offset: BUFFER,
            buffer_size: BUFFER,
            ..CreateRing::default()
        })?;
        Ok(ring)
    }

    fn submit(&self, body: &impl Body) -> Result<()> {
        let fence = self
            .card
            .submit(0, &transport(CommandFlags::empty(), ObjectId::NULL, body))?;
        ensure!(
            Card::is_signalled(fence, 60_000),
            "a submission was not answered"
        );
        Ok(())
    }

    pub(crate) fn read<T: FromBytes + IntoBytes>(&self, offset: u32) -> Result<T> {
        let mut value = T::new_zeroed();
        self.memory
            .as_volatile_slice()
            .read_slice(value.as_mut_bytes(), offset as usize)?;
        Ok(value)
    }

    /// Returns the reply's words after the echoed type.
    fn exchange(&mut self, command: &[u8]) -> Result<Vec<u32>> {
        let window = BlobRange {
            blob: self.blob,
            offset: REPLY,
            size: DATA - REPLY,
            padding: 0,
        };
        let commands = [
            &transport(
                CommandFlags::empty(),
                ObjectId::NULL,
                &SetReplyStream { window },
            ),
            command,
        ]
        .concat();
        let memory = self.memory.as_volatile_slice();
        memory.write_slice(&commands, (BUFFER + self.tail) as usize)?;
        self.tail += u32::try_from(commands.len())?;
        memory.store(self.tail, TAIL as usize, Ordering::SeqCst)?;
        self.submit(&NotifyRing { ring: RING })?;
        while memory.load::<u32>(HEAD as usize, Ordering::Acquire)? != self.tail {
            let status = RingStatus(memory.load(STATUS as usize, Ordering::Acquire)?);
            ensure!(
                !status.contains(RingStatus::FATAL),
                "the host ended the context"
            );
            thread::sleep(Duration::from_millis(2));
        }
        Ok(self.read::<[u32; 64]>(REPLY + 4)?.to_vec())
    }

    pub(crate) fn request(&mut self, object: ObjectId, body: &impl Body) -> Result<()> {
        let result = HResult(self.exchange(&transport(CommandFlags::REPLY, object, body))?[0]);
        ensure!(
            !result.is_failure(),
            "a transport command failed with {result:?}"
        );
        Ok(())
    }

    pub(crate) fn call<'c, C: Call<'c>>(
        &mut self,
        target: Id<impl Is<C::Target>>,
        call: &C,
    ) -> Result<C::Reply> {
        let body = |bytes: &mut Vec<u8>| call.encode(&mut Writer(bytes, VERSION));
        let reply = self.exchange(&encode(C::TYPE, CommandFlags::REPLY, target.erase(), body))?;
        ensure!(
            !HResult(reply[0]).is_failure(),
            "{} failed with {:?}",
            C::NAME,
            HResult(reply[0])
        );
        Ok(<C::Reply>::decode(&mut Reader::in_version(
            &reply, VERSION,
        ))?)
    }
}
