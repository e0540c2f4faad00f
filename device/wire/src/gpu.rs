//! The virtio-gpu protocol (virtio 1.3, section 5.7).
//!
//! A request is a [`Header`] and one of the bodies here, and so is a response. The comment on each
//! layout gives its name in the specification.

use zerocopy::IntoBytes;

/// Virtio's device id for a GPU (section 5.7.1).
pub const DEVICE_TYPE: u16 = 16;

/// The index of `controlq` (section 5.7.2).
pub const CONTROL_QUEUE: u16 = 0;
/// The index of `cursorq`.
pub const CURSOR_QUEUE: u16 = 1;

/// The id of the shared memory region that blobs are mapped into.
pub const HOSTMEM_REGION: u8 = 1;

/// Blobs are mapped in steps of this size.
pub const PAGE_SIZE: u64 = 4096;

/// How many [`DisplayMode`]s the response to `GET_DISPLAY_INFO` has.
pub const MAX_SCANOUTS: usize = 16;

/// In `Config::events_read`: the display information has changed.
pub const EVENT_DISPLAY: u32 = 1;

/// In `MapInfo`: the guest may map the blob cached.
pub const MAP_CACHED: u32 = 1;

/// The feature bits (section 5.7.3).
pub mod feature {
    pub const VIRGL: u64 = 1 << 0;
    pub const EDID: u64 = 1 << 1;
    pub const RESOURCE_BLOB: u64 = 1 << 3;
    pub const CONTEXT_INIT: u64 = 1 << 4;
    /// With this feature, one more field follows [`Config`](super::Config).
    pub const BLOB_ALIGNMENT: u64 = 1 << 5;
}

/// The part of a request that follows its header.
pub trait Body: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable {
    const TYPE: CommandType;
}

identifier! {
    /// The driver's name for a resource.
    ResourceId(u32)
}

impl ResourceId {
    pub const NONE: Self = Self(0);
}

identifier! {
    /// The driver's name for a rendering context.
    ContextId(u32)
}

identifier! {
    /// The index of a display output.
    ScanoutId(u32)
}

identifier! {
    /// A context's name for something that it has exported. Zero asks for fresh memory.
    BlobId(u64)
}

identifier! {
    /// `ring_idx`: one of a context's independent sequences of fences.
    Timeline(u32)
}

open_enum! {
    /// Names a capability set, and so the protocol that a context speaks.
    CapsetId {
        VIRGL2 = 2,
        VENUS = 4,
        NEPTUNE = 7,
    }
}

open_enum! {
    /// `virtio_gpu_ctrl_type`: what a request or a response is.
    CommandType {
        GET_DISPLAY_INFO = 0x100,
        RESOURCE_CREATE_2D = 0x101,
        RESOURCE_UNREF = 0x102,
        SET_SCANOUT = 0x103,
        RESOURCE_FLUSH = 0x104,
        TRANSFER_TO_HOST_2D = 0x105,
        RESOURCE_ATTACH_BACKING = 0x106,
        RESOURCE_DETACH_BACKING = 0x107,
        GET_CAPSET_INFO = 0x108,
        GET_CAPSET = 0x109,
        GET_EDID = 0x10a,
        RESOURCE_CREATE_BLOB = 0x10c,
        SET_SCANOUT_BLOB = 0x10d,
        CTX_CREATE = 0x200,
        CTX_DESTROY = 0x201,
        CTX_ATTACH_RESOURCE = 0x202,
        CTX_DETACH_RESOURCE = 0x203,
        RESOURCE_CREATE_3D = 0x204,
        TRANSFER_TO_HOST_3D = 0x205,
        TRANSFER_FROM_HOST_3D = 0x206,
        SUBMIT_3D = 0x207,
        RESOURCE_MAP_BLOB = 0x208,
        RESOURCE_UNMAP_BLOB = 0x209,
        UPDATE_CURSOR = 0x300,
        MOVE_CURSOR = 0x301,
        OK_NODATA = 0x1100,
        OK_DISPLAY_INFO = 0x1101,
        OK_CAPSET_INFO = 0x1102,
        OK_CAPSET = 0x1103,
        OK_EDID = 0x1104,
        OK_MAP_INFO = 0x1106,
        ERR_UNSPEC = 0x1200,
        ERR_OUT_OF_MEMORY = 0x1201,
        ERR_INVALID_SCANOUT_ID = 0x1202,
        ERR_INVALID_RESOURCE_ID = 0x1203,
        ERR_INVALID_CONTEXT_ID = 0x1204,
        ERR_INVALID_PARAMETER = 0x1205,
    }
}

impl CommandType {
    pub fn is_error(self) -> bool {
        self >= Self::ERR_UNSPEC
    }
}

open_flags! {
    /// The flags of a [`Header`].
    HeaderFlags {
        /// The response must wait until the request has taken effect.
        FENCE = 1,
        /// `INFO_RING_IDX`: the fence is on the header's `timeline`.
        TIMELINE = 2,
    }
}

open_enum! {
    /// Byte formats are named in the order of their bytes in memory, packed ones from their lowest
    /// bits. The virtio specification has the 8-bit ones; the others are virgl's.
    PixelFormat {
        B8G8R8A8 = 1,
        B8G8R8X8 = 2,
        A8R8G8B8 = 3,
        X8R8G8B8 = 4,
        B5G5R5A1 = 5,
        B4G4R4A4 = 6,
        B5G6R5 = 7,
        R10G10B10A2 = 8,
        R8G8B8A8 = 67,
        X8B8G8R8 = 68,
        R16G16B16A16_FLOAT = 94,
        A8B8G8R8 = 121,
        R8G8B8X8 = 134,
    }
}

impl PixelFormat {
    /// `None` for a format that has no name here.
    pub fn bytes_per_pixel(self) -> Option<usize> {
        match self {
            Self::B8G8R8A8
            | Self::B8G8R8X8
            | Self::A8R8G8B8
            | Self::X8R8G8B8
            | Self::R10G10B10A2 => Some(4),
            Self::R8G8B8A8 | Self::X8B8G8R8 | Self::A8B8G8R8 | Self::R8G8B8X8 => Some(4),
            Self::B5G5R5A1 | Self::B4G4R4A4 | Self::B5G6R5 => Some(2),
            Self::R16G16B16A16_FLOAT => Some(8),
            _ => None,
        }
    }
}

open_enum! {
    /// Where a blob's bytes live.
    BlobMemory {
        GUEST = 1,
        HOST = 2,
    }
}

open_flags! {
    /// What the driver means to do with a blob.
    BlobFlags {
        MAPPABLE = 1,
        SHAREABLE = 2,
    }
}

layouts! {
    /// `virtio_gpu_config`. This is the configuration space (section 5.7.4).
    Config {
        events_read: u32,
        events_clear: u32,
        num_scanouts: u32,
        num_capsets: u32,
        /// Blobs' sizes, and their offsets in the window, are multiples of this.
        blob_alignment: u32,
    }

    /// `virtio_gpu_ctrl_hdr`. Every request and every response begins with one.
    Header {
        kind: CommandType,
        flags: HeaderFlags,
        fence: u64,
        context: ContextId,
        timeline: u8,
        padding: [u8; 3],
    }

    /// A rectangle of pixels, measured from the top left corner (`virtio_gpu_rect`).
    Rect {
        x: u32,
        y: u32,
        width: u32,
        height: u32,
    }

    /// Asks for the preferred mode of each scanout.
    GetDisplayInfo = CommandType::GET_DISPLAY_INFO {}

    /// `virtio_gpu_display_one`.
    DisplayMode {
        rect: Rect,
        enabled: u32,
        flags: u32,
    }

    /// `virtio_gpu_resource_create_2d`.
    ResourceCreate2d = CommandType::RESOURCE_CREATE_2D {
        resource: ResourceId,
        format: PixelFormat,
        width: u32,
        height: u32,
    }

    /// `virtio_gpu_transfer_to_host_2d`.
    TransferToHost2d = CommandType::TRANSFER_TO_HOST_2D {
        rect: Rect,
        /// The offset of the rectangle's first pixel in the backing.
        offset: u64,
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_resource_attach_backing`. Its entries follow.
    AttachBacking = CommandType::RESOURCE_ATTACH_BACKING {
        resource: ResourceId,
        entries: u32,
    }

    /// `virtio_gpu_mem_entry`.
    MemoryEntry {
        address: u64,
        length: u32,
        padding: u32,
    }

    /// `virtio_gpu_resource_detach_backing`.
    DetachBacking = CommandType::RESOURCE_DETACH_BACKING {
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_get_edid`.
    GetEdid = CommandType::GET_EDID {
        scanout: ScanoutId,
        padding: u32,
    }

    /// `virtio_gpu_resp_edid`.
    Edid {
        size: u32,
        padding: u32,
        bytes: [u8; 1024],
    }

    /// `virtio_gpu_resource_create_3d`.
    ResourceCreate3d = CommandType::RESOURCE_CREATE_3D {
        resource: ResourceId,
        target: u32,
        format: PixelFormat,
        bind: u32,
        width: u32,
        height: u32,
        depth: u32,
        array_size: u32,
        last_level: u32,
        samples: u32,
        flags: u32,
        padding: u32,
    }

    /// `virtio_gpu_transfer_host_3d`. Transfers in both directions have this body.
    Transfer3d {
        x: u32,
        y: u32,
        z: u32,
        width: u32,
        height: u32,
        depth: u32,
        offset: u64,
        resource: ResourceId,
        level: u32,
        stride: u32,
        layer_stride: u32,
    }

    TransferToHost3d = CommandType::TRANSFER_TO_HOST_3D {
        transfer: Transfer3d,
    }

    TransferFromHost3d = CommandType::TRANSFER_FROM_HOST_3D {
        transfer: Transfer3d,
    }

    /// `virtio_gpu_update_cursor`. Both cursor commands have this body. With no resource, the
    /// cursor is hidden.
    Cursor {
        scanout: ScanoutId,
        x: i32,
        y: i32,
        padding: u32,
        resource: ResourceId,
        hot_x: u32,
        hot_y: u32,
        more_padding: u32,
    }

    /// `virtio_gpu_resource_unref`.
    ResourceUnref = CommandType::RESOURCE_UNREF {
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_set_scanout`.
    SetScanout = CommandType::SET_SCANOUT {
        rect: Rect,
        scanout: ScanoutId,
        resource: ResourceId,
    }

    /// `virtio_gpu_resource_flush`.
    ResourceFlush = CommandType::RESOURCE_FLUSH {
        rect: Rect,
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_get_capset_info`.
    GetCapsetInfo = CommandType::GET_CAPSET_INFO {
        index: u32,
        padding: u32,
    }

    /// `virtio_gpu_resp_capset_info`.
    CapsetInfo {
        id: CapsetId,
        max_version: u32,
        max_size: u32,
        padding: u32,
    }

    /// `virtio_gpu_get_capset`.
    GetCapset = CommandType::GET_CAPSET {
        id: CapsetId,
        version: u32,
    }

    /// `virtio_gpu_resource_create_blob`. A blob in guest memory is followed by its entries.
    ResourceCreateBlob = CommandType::RESOURCE_CREATE_BLOB {
        resource: ResourceId,
        memory: BlobMemory,
        flags: BlobFlags,
        entries: u32,
        blob_id: BlobId,
        size: u64,
    }

    /// `virtio_gpu_set_scanout_blob`.
    SetScanoutBlob = CommandType::SET_SCANOUT_BLOB {
        rect: Rect,
        scanout: ScanoutId,
        resource: ResourceId,
        width: u32,
        height: u32,
        format: PixelFormat,
        padding: u32,
        strides: [u32; 4],
        offsets: [u32; 4],
    }

    /// `virtio_gpu_ctx_create`.
    ContextCreate = CommandType::CTX_CREATE {
        name_length: u32,
        /// The low byte is a capset id.
        init: u32,
        name: [u8; 64],
    }

    /// `virtio_gpu_ctx_destroy`.
    ContextDestroy = CommandType::CTX_DESTROY {}

    /// `virtio_gpu_ctx_resource`.
    ContextAttach = CommandType::CTX_ATTACH_RESOURCE {
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_ctx_resource`.
    ContextDetach = CommandType::CTX_DETACH_RESOURCE {
        resource: ResourceId,
        padding: u32,
    }

    /// `virtio_gpu_cmd_submit`. `size` bytes of commands for the context's renderer follow.
    Submit = CommandType::SUBMIT_3D {
        size: u32,
        padding: u32,
    }

    /// `virtio_gpu_resource_map_blob`.
    MapBlob = CommandType::RESOURCE_MAP_BLOB {
        resource: ResourceId,
        padding: u32,
        offset: u64,
    }

    /// `virtio_gpu_resp_map_info`.
    MapInfo {
        caching: u32,
        padding: u32,
    }

    /// `virtio_gpu_resource_unmap_blob`.
    UnmapBlob = CommandType::RESOURCE_UNMAP_BLOB {
        resource: ResourceId,
        padding: u32,
    }
}

impl Config {
    /// Serves a driver's read of any width. Bytes past the end read as zero.
    pub fn read(&self, offset: usize, data: &mut [u8]) {
        let from_offset = self.as_bytes().get(offset..).unwrap_or_default();
        let size = from_offset.len().min(data.len());
        data[..size].copy_from_slice(&from_offset[..size]);
        data[size..].fill(0);
    }

    /// The bits that a driver's write of any width sets in `events_clear`. No other field can be
    /// written.
    pub fn events_cleared_by(offset: usize, data: &[u8]) -> u32 {
        let mut written = Self::default();
        let from_offset = written.as_mut_bytes().get_mut(offset..).unwrap_or_default();
        let size = from_offset.len().min(data.len());
        from_offset[..size].copy_from_slice(&data[..size]);
        written.events_clear
    }
}

impl Rect {
    /// The whole of an image of that size.
    pub const fn of_size(width: u32, height: u32) -> Self {
        Self {
            x: 0,
            y: 0,
            width,
            height,
        }
    }

    /// Whether the rectangle has no pixels.
    pub fn is_empty(&self) -> bool {
        self.width == 0 || self.height == 0
    }

    /// The smallest rectangle that holds both, which must each fit some image.
    pub fn union(&self, other: &Self) -> Self {
        let x = self.x.min(other.x);
        let y = self.y.min(other.y);
        let right = (self.x + self.width).max(other.x + other.width);
        let bottom = (self.y + self.height).max(other.y + other.height);
        Self {
            x,
            y,
            width: right - x,
            height: bottom - y,
        }
    }

    /// The pixels that are in both, if there are any.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let right_of = |rect: &Self| rect.x.saturating_add(rect.width);
        let bottom_of = |rect: &Self| rect.y.saturating_add(rect.height);

        let x = self.x.max(other.x);
        let y = self.y.max(other.y);
        let right = right_of(self).min(right_of(other));
        let bottom = bottom_of(self).min(bottom_of(other));
        if right <= x || bottom <= y {
            return None;
        }
        Some(Self {
            x,
            y,
            width: right - x,
            height: bottom - y,
        })
    }

    /// The same rectangle, measured from the corner of one that holds it.
    pub fn relative_to(&self, outer: &Self) -> Self {
        Self {
            x: self.x - outer.x,
            y: self.y - outer.y,
            ..*self
        }
    }

    /// Whether the rectangle lies within an image of that size.
    pub fn fits(&self, width: u32, height: u32) -> bool {
        let right = self.x.checked_add(self.width);
        let bottom = self.y.checked_add(self.height);
        right.is_some_and(|right| right <= width) && bottom.is_some_and(|bottom| bottom <= height)
    }
}
