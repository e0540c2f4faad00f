//! The capset, and the bodies of the commands that are not Direct3D calls.

use core::ops::Range;

use super::d3d12::{HeapFlags, HeapType};
use super::ring::Seqno;
use super::types::{BindFlags, CpuAccess, Format, MiscFlags, Region, Texture2dDesc, Usage};
use super::{CommandType, DecodeError, EventToken, Guid, HResult, ObjectId, Reader};
pub use crate::codec::WireVersion;
use crate::gpu::{BlobId, ResourceId, Timeline};

/// The timelines whose fences wait for an event. Lower ones retire at once.
pub const EVENT_TIMELINES: Range<u32> = 32..64;

/// The body of a transport command.
pub trait Body: zerocopy::IntoBytes + zerocopy::Immutable {
    const TYPE: CommandType;
}

identifier! {
    /// The guest's name for one of a context's rings.
    RingId(u64)
}

open_flags! {
    /// How the guest uses a mapping, in place of `D3D11_MAP`.
    MapAccess {
        READ = 0x1,
        WRITE = 0x2,
        DISCARD = 0x4,
        NO_OVERWRITE = 0x8,
    }
}

open_flags! {
    /// The flags of [`ArmFence`].
    ArmFlags {
        /// The arm has an event of its own, which ends with its fence.
        AUTO_RELEASE = 1,
    }
}

open_flags! {
    /// The optional features that a host serves.
    Features {
        /// Direct3D 12 works.
        D3D12 = 1 << 0,
        /// Triton may send DXIL, and then claims feature level 12_1.
        DXIL = 1 << 6,
        /// [`BindBufferShmem`] works.
        D3D11_EXTERNAL_BUFFERS = 1 << 7,
    }
}

/// A guest offers blobs only for a dynamic buffer of at least this size.
pub const MIN_EXTERNAL_BUFFER_SIZE: u32 = 1 << 20;

/// The most blobs that a guest offers for a buffer of this size. If a discard then finds none
/// free, it stops using them.
pub fn max_external_blobs(buffer_size: u32) -> usize {
    match buffer_size {
        size if size <= 4 << 20 => 8,
        size if size <= 32 << 20 => 4,
        _ => 3,
    }
}

/// In `Map::api_flags`: fail with `WAS_STILL_DRAWING` rather than wait for the GPU.
pub const MAP_DO_NOT_WAIT: u32 = 0x10_0000;

/// In `MapReply::cookie`. Zero would name a buffer.
pub const NO_COOKIE: u32 = u32::MAX;

/// The size of a query's feedback slot: a state word, then the result.
pub const QUERY_SLOT_SIZE: usize = 128;

layouts! {
    /// What `GET_CAPSET` returns for Neptune.
    Capset {
        wire_version: WireVersion,
        features: Features,
        reserved: [u32; 13],
    }

    /// Bytes in a shared-memory blob.
    BlobRange {
        blob: ResourceId,
        offset: u32,
        size: u32,
        padding: u32,
    }

    /// Says where the next reply is to be written.
    SetReplyStream = CommandType::SET_REPLY_STREAM {
        window: BlobRange,
    }

    /// Runs commands that are too large for the ring, from a blob.
    ExecuteStream = CommandType::EXECUTE_STREAM {
        stream: BlobRange,
    }

    /// Makes a ring in a blob. The offsets count from the start of the blob.
    CreateRing = CommandType::CREATE_RING {
        ring: RingId,
        blob: ResourceId,
        head_offset: u32,
        tail_offset: u32,
        status_offset: u32,
        buffer_offset: u32,
        buffer_size: u32,
        extra_offset: u32,
        extra_size: u32,
        idle_timeout_ns: u64,
        /// Zero for no heartbeat.
        heartbeat_period_us: u32,
        has_priority: u32,
        priority: i32,
        /// Zero for none.
        workaround_offset: u32,
    }

    /// Ends a ring.
    DestroyRing = CommandType::DESTROY_RING {
        ring: RingId,
    }

    /// The doorbell, which wakes a ring that has said it is idle.
    NotifyRing = CommandType::NOTIFY_RING {
        ring: RingId,
    }

    /// Stores a word in a ring's extra area.
    WriteRingExtra = CommandType::WRITE_RING_EXTRA {
        ring: RingId,
        offset: u32,
        value: u32,
    }

    /// A point on one of a ring's counters. A release is followed by one for each ring that may
    /// still use its object.
    Mark {
        ring: RingId,
        seqno: Seqno,
        padding: u32,
    }

    /// Holds up a context's control-queue commands until a ring's head has reached the mark.
    WaitRingSeqno = CommandType::WAIT_RING_SEQNO {
        mark: Mark,
    }

    /// Tells a ring how far the control queue has come.
    SubmitVqSeqno = CommandType::SUBMIT_VQ_SEQNO {
        mark: Mark,
    }

    /// Holds up a ring until [`SubmitVqSeqno`] has reached the mark.
    WaitVqSeqno = CommandType::WAIT_VQ_SEQNO {
        mark: Mark,
    }

    /// Holds up a ring until another ring's head has reached the mark.
    WaitPeer = CommandType::WAIT_PEER {
        mark: Mark,
    }

    /// `IUnknown::QueryInterface`, on the object that the header names.
    QueryInterface = CommandType::QUERY_INTERFACE {
        iid: Guid,
        new_id: ObjectId,
    }

    /// `UpdateSubresource`. A context's id may follow, and then the data, padded to 8 bytes.
    Update = CommandType::UPDATE {
        subresource: u32,
        row_pitch: u32,
        depth_pitch: u32,
        byte_size: u32,
        has_region: u32,
        region: Region,
        padding: u32,
    }

    /// Maps a subresource, and copies it to a blob if the guest is to read it.
    Map = CommandType::MAP {
        context: ObjectId,
        resource: ObjectId,
        subresource: u32,
        access: MapAccess,
        api_flags: u32,
        blob: ResourceId,
        d3d12_read_range: [u64; 2],
        /// The most that may be copied. Zero for the rest of the blob.
        byte_size: u64,
        rows: u32,
        slices: u32,
        blob_offset: u32,
        padding: u32,
    }

    /// The reply to [`Map`].
    MapReply {
        result: HResult,
        row_pitch: u32,
        depth_pitch: u32,
        mapped_size: u32,
        cookie: u32,
    }

    /// Copies what the guest wrote from a blob to a subresource.
    Unmap = CommandType::UNMAP {
        context: ObjectId,
        resource: ObjectId,
        subresource: u32,
        blob: ResourceId,
        d3d12_written_range: [u64; 2],
        byte_size: u64,
        /// Empty to close a `Map`. Otherwise this one command maps, writes and unmaps.
        access: MapAccess,
        blob_offset: u32,
    }

    /// Offers a blob as storage for the dynamic buffer that the header names. A [`Map`] that
    /// discards may then land on it, and says so with the cookie.
    BindBufferShmem = CommandType::BIND_BUFFER_SHMEM {
        blob: ResourceId,
        cookie: u32,
        /// The size of the buffer.
        byte_size: u64,
        reserved: u32,
        padding: u32,
    }

    /// Makes a Direct3D 12 heap of a blob's pages, on the device that the header names. The guest
    /// then reads and writes its buffers in place.
    CreateHeapFromShmem = CommandType::CREATE_HEAP_FROM_SHMEM {
        new_id: ObjectId,
        blob: ResourceId,
        offset: u32,
        size: u64,
        heap_type: HeapType,
        heap_flags: HeapFlags,
    }

    /// Where one plane of an exported texture lies.
    Plane {
        offset: u64,
        pitch: u64,
    }

    /// How an exported texture lies in memory, as far as the guest is concerned.
    ExportInfo {
        modifier: u64,
        allocation_size: u64,
        plane_count: u32,
        texture_layout: u32,
        planes: [Plane; 4],
    }

    /// Offers a texture as a blob resource, and writes its `ExportInfo` to shared memory.
    ExportBlob = CommandType::EXPORT_BLOB {
        blob_id: BlobId,
        info_blob: ResourceId,
        info_offset: u32,
    }

    /// Makes a texture, on the device that the header names, that shares a resource's pixels.
    OpenResource = CommandType::OPEN_RES {
        new_id: ObjectId,
        resource: ResourceId,
        width: u32,
        height: u32,
        mip_levels: u32,
        array_size: u32,
        format: Format,
        sample_count: u32,
        usage: Usage,
        bind_flags: BindFlags,
        cpu_access_flags: CpuAccess,
        misc_flags: MiscFlags,
        padding: u32,
        info: ExportInfo,
    }

    /// Introduces an event's token.
    EventRegister = CommandType::EVENT_REGISTER {
        token: EventToken,
    }

    /// Pairs an event with the next fence on a timeline.
    ArmFence = CommandType::ARM_FENCE {
        token: EventToken,
        timeline: Timeline,
        flags: ArmFlags,
    }

    /// Gives up an event's token.
    EventRelease = CommandType::EVENT_RELEASE {
        token: EventToken,
    }

    /// Holds the next virtio-gpu fence on a timeline until a Direct3D 12 fence has the value.
    GateWait = CommandType::GATE_WAIT {
        fence: ObjectId,
        value: u64,
        timeline: Timeline,
        padding: u32,
    }

    /// Asks for a query's results in shared memory. The range's size is that of one result.
    RegisterQuery = CommandType::REGISTER_QUERY {
        slot: BlobRange,
    }

    /// Asks for a fence's value in shared memory. Later guests add 8 bytes that only matter to
    /// Direct3D 12.
    RegisterFence = CommandType::REGISTER_FENCE {
        blob: ResourceId,
        offset: u32,
    }
}

impl Update {
    /// Returns the command, the context to run it on (null for the immediate one), and its data.
    #[inline]
    pub fn decode(body: &[u32]) -> Result<(Self, ObjectId, &[u8]), DecodeError> {
        let mut reader = Reader::new(body);
        let update: Self = reader.plain()?;
        let size = update.byte_size as usize;
        let names_context = size_of_val(reader.rest()) >= size + size_of::<ObjectId>();
        let context = if names_context {
            reader.read()?
        } else {
            ObjectId::NULL
        };
        Ok((update, context, reader.bytes(size)?))
    }
}

impl Map {
    /// Reads the command. Older guests end it before `blob_offset`.
    pub fn decode(body: &[u32]) -> Result<Self, DecodeError> {
        Reader::new(body).plain_or_shorter(core::mem::offset_of!(Self, blob_offset))
    }
}

impl OpenResource {
    /// Asks for a texture like `desc`.
    pub fn new(
        new_id: ObjectId,
        resource: ResourceId,
        desc: &Texture2dDesc,
        info: ExportInfo,
    ) -> Self {
        Self {
            new_id,
            resource,
            width: desc.width,
            height: desc.height,
            mip_levels: desc.mip_levels,
            array_size: desc.array_size,
            format: desc.format,
            sample_count: desc.sample_desc.count,
            usage: desc.usage,
            bind_flags: desc.bind_flags,
            cpu_access_flags: desc.cpu_access_flags,
            misc_flags: desc.misc_flags,
            padding: 0,
            info,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neptune::Header;

    #[test]
    fn commands_have_the_sizes_that_guests_send() {
        fn size<T>() -> usize {
            size_of::<Header>() + size_of::<T>()
        }
        assert_eq!(size::<SetReplyStream>(), 40);
        assert_eq!(size::<CreateRing>(), 88);
        assert_eq!(size::<WaitPeer>(), 40);
        assert_eq!(size::<QueryInterface>(), 48);
        assert_eq!(size::<Update>(), 72);
        assert_eq!(size::<Map>(), 96);
        assert_eq!(size::<Unmap>(), 80);
        assert_eq!(size::<BindBufferShmem>(), 48);
        assert_eq!(size::<CreateHeapFromShmem>(), 56);
        assert_eq!(size::<ExportBlob>(), 40);
        assert_eq!(size::<OpenResource>(), 168);
        assert_eq!(size::<ArmFence>(), 40);
        assert_eq!(size::<GateWait>(), 48);
        assert_eq!(size::<RegisterQuery>(), 40);
        assert_eq!(size::<RegisterFence>(), 32);

        assert_eq!(size_of::<Capset>(), 60);
        assert_eq!(size_of::<ExportInfo>(), 88);
        assert_eq!(4 + size_of::<MapReply>(), 24);
    }

    #[test]
    fn both_forms_of_update_find_their_data() {
        let fixed = [0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0xdead];
        let short = [&fixed[..], &[0x0003_0201, 0]].concat();
        let long = [&fixed[..], &[9, 0, 0x0003_0201, 0]].concat();
        for (body, context) in [(short, 0), (long, 9)] {
            let (_, named, data) = Update::decode(&body).unwrap();
            assert_eq!((named, data), (ObjectId(context), &[1, 2, 3][..]));
        }
    }
}
