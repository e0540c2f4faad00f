//! One description for every kind of resource, and the sizes of a resource's parts.
//!
//! DXVK trusts its caller, so every creation, update and copy is checked against these.

#![expect(unsafe_code, reason = "asks DXVK for descriptions")]

use despina_com::Ref;
use despina_wire::neptune::Packing;
use despina_wire::neptune::interfaces::{Buffer, Resource, Texture1D, Texture2D, Texture3D};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, CpuAccess, Format, MiscFlags, Region, ResourceDimension, Texture1dDesc,
    Texture2dDesc, Texture2dDesc1, Texture3dDesc, Texture3dDesc1, Usage,
};

/// `D3D11_REQ_TEXTURE2D_U_OR_V_DIMENSION`, which is also the limit for one dimension.
pub(crate) const MAX_TEXTURE_SIDE: u32 = 16384;
/// `D3D11_REQ_TEXTURE3D_U_V_OR_W_DIMENSION`.
const MAX_VOLUME_SIDE: u32 = 2048;
/// `D3D11_REQ_TEXTURE2D_ARRAY_AXIS_DIMENSION`.
const MAX_ARRAY_SIZE: u32 = 2048;
/// `D3D11_MAX_MULTISAMPLE_SAMPLE_COUNT`.
const MAX_SAMPLES: u32 = 32;
/// The most that Direct3D 11 lets one resource hold.
pub(crate) const MAX_RESOURCE_SIZE: u64 = 4 << 30;

/// `D3D11_2_TILED_RESOURCE_TILE_SIZE_IN_BYTES`.
pub(crate) const TILE_SIZE: u64 = 64 << 10;
/// The most that a tiled resource may span. Direct3D's limit is the GPU's address space.
const MAX_TILED_SIZE: u64 = 64 << 30;
/// What DXVK keeps for each tile of a resource, mapped or not.
const TILE_ENTRY_SIZE: u64 = 128;

const CUBE_FACES: u32 = 6;

/// Drivers pad the length of rows and their number, some of them by more than this.
const ASSUMED_ROW_ALIGNMENT: u64 = 64;
const ASSUMED_ROW_COUNT_ALIGNMENT: u64 = 4;

/// A size in texels, or in bytes for a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) depth: u32,
}

impl Extent {
    const fn new(width: u32, height: u32, depth: u32) -> Self {
        Self {
            width,
            height,
            depth,
        }
    }

    /// The size of a region. An inverted region is empty.
    pub(crate) fn of(region: &Region) -> Self {
        Self {
            width: region.right.saturating_sub(region.left),
            height: region.bottom.saturating_sub(region.top),
            depth: region.back.saturating_sub(region.front),
        }
    }

    /// The region of this size that starts at the origin.
    pub(crate) fn whole_region(self) -> Region {
        Region {
            right: self.width,
            bottom: self.height,
            back: self.depth,
            ..Region::default()
        }
    }
}

/// An extent as it lies in memory. A row is one of blocks, in a format that has them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub(crate) row_bytes: u64,
    pub(crate) rows: u64,
    pub(crate) slices: u64,
}

impl Footprint {
    /// The number of bytes when the rows are tightly packed.
    pub(crate) fn size(self) -> u64 {
        self.row_bytes * self.rows * self.slices
    }

    /// The number of bytes from the first to the last, when rows and slices have these pitches.
    pub(crate) fn span(self, row_pitch: u32, depth_pitch: u32) -> u64 {
        if self.size() == 0 {
            return 0;
        }
        let last_slice = u64::from(depth_pitch) * (self.slices - 1);
        let last_row = u64::from(row_pitch) * (self.rows - 1);
        last_slice + last_row + self.row_bytes
    }
}

/// The description of any kind of resource.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ResourceDesc {
    pub(crate) dimension: ResourceDimension,
    pub(crate) extent: Extent,
    pub(crate) mip_levels: u32,
    pub(crate) array_size: u32,
    pub(crate) samples: u32,
    pub(crate) format: Format,
    pub(crate) usage: Usage,
    pub(crate) bind_flags: BindFlags,
    pub(crate) cpu_access: CpuAccess,
    pub(crate) misc_flags: MiscFlags,
    pub(crate) structure_stride: u32,
}

impl ResourceDesc {
    /// The flags by which a guest asks for a resource that other devices can open.
    pub(crate) const SHARING_FLAGS: MiscFlags = MiscFlags::SHARED
        .union(MiscFlags::SHARED_KEYEDMUTEX)
        .union(MiscFlags::SHARED_NTHANDLE)
        .union(MiscFlags::LINEAR_EXPORT);

    /// Asks DXVK for a resource's description.
    pub(crate) fn of(resource: Ref<'_, Resource>) -> Self {
        macro_rules! describe {
            ($interface:ty, $desc:ty) => {{
                let mut desc = <$desc>::default();
                // SAFETY: a resource of this dimension has that interface at the same address.
                unsafe { Ref::<$interface>::new(resource.as_non_null()).get_desc(&mut desc) };
                Self::from(&desc)
            }};
        }

        let mut dimension = ResourceDimension::UNKNOWN;
        // SAFETY: the method only fills in the value.
        unsafe { resource.get_type(&mut dimension) };
        match dimension {
            ResourceDimension::BUFFER => describe!(Buffer, BufferDesc),
            ResourceDimension::TEXTURE1D => describe!(Texture1D, Texture1dDesc),
            ResourceDimension::TEXTURE2D => describe!(Texture2D, Texture2dDesc),
            ResourceDimension::TEXTURE3D => describe!(Texture3D, Texture3dDesc),
            _ => Self::default(),
        }
    }

    pub(crate) fn is_buffer(&self) -> bool {
        self.dimension == ResourceDimension::BUFFER
    }

    pub(crate) fn is_tiled(&self) -> bool {
        self.misc_flags.contains(MiscFlags::TILED)
    }

    pub(crate) fn is_tile_pool(&self) -> bool {
        self.misc_flags.contains(MiscFlags::TILE_POOL)
    }

    /// Whether DXVK has an image for the texture. It keeps one that only the CPU and copies use in
    /// plain buffers.
    pub(crate) fn is_on_the_gpu(&self) -> bool {
        self.usage != Usage::STAGING && (!self.bind_flags.is_empty() || self.cpu_access.is_empty())
    }

    /// Whether DXVK keeps the texture as an image of depths.
    pub(crate) fn is_depth(&self) -> bool {
        self.format.is_depth() || self.bind_flags.contains(BindFlags::DEPTH_STENCIL)
    }

    /// Whether a plane of chroma follows that of luma, as in NV12.
    pub(crate) fn is_planar(&self) -> bool {
        self.format
            .packing()
            .is_some_and(|packing| packing.has_chroma_plane)
    }

    /// The part of an update's region that is within a subresource, or `None` if the update is to
    /// be skipped.
    pub(crate) fn clip(&self, subresource: u32, region: &Region) -> Option<Region> {
        let extent = self.subresource(subresource)?;
        let clipped = Region {
            right: region.right.min(extent.width),
            bottom: region.bottom.min(extent.height),
            back: region.back.min(extent.depth),
            ..*region
        };

        let is_allowed = if self.is_buffer() {
            clipped.right == region.right
        } else {
            let edges = [clipped.left, clipped.top, clipped.right, clipped.bottom];
            // Cutting rows off would move the place where the data's chroma starts.
            let moves_chroma = clipped.bottom != region.bottom && self.is_planar();
            self.can_be_cut_at(&edges) && !moves_chroma
        };
        is_allowed.then_some(clipped)
    }

    /// Whether a box may have its edges at these coordinates. In a planar format they must be even,
    /// as a sample of chroma belongs to two rows and two columns.
    pub(crate) fn can_be_cut_at(&self, edges: &[u32]) -> bool {
        !self.is_planar() || edges.iter().all(|edge| edge.is_multiple_of(2))
    }

    fn packing(&self) -> Option<Packing> {
        if self.is_buffer() {
            Some(Packing::BYTES)
        } else {
            self.format.packing()
        }
    }

    /// The size of a mip level, which need not exist.
    pub(crate) fn mip_extent(&self, level: u32) -> Extent {
        let shrink = |side: u32| side.checked_shr(level).unwrap_or(0).max(1);
        Extent {
            width: shrink(self.extent.width),
            height: shrink(self.extent.height),
            depth: shrink(self.extent.depth),
        }
    }

    /// The size of a subresource, if it exists. The index counts the mip levels of each array layer
    /// in turn.
    pub(crate) fn subresource(&self, index: u32) -> Option<Extent> {
        let layer = index.checked_div(self.mip_levels)?;
        if layer >= self.array_size {
            return None;
        }
        Some(self.mip_extent(index % self.mip_levels))
    }

    /// How an extent of this resource lies in memory, if its format is known.
    pub(crate) fn footprint(&self, extent: Extent) -> Option<Footprint> {
        let packing = self.packing()?;
        Some(Footprint {
            row_bytes: packing.row_bytes(extent.width),
            rows: packing.rows(extent.height),
            slices: extent.depth.into(),
        })
    }

    /// About how much memory a sound resource takes.
    pub(crate) fn memory_size(&self) -> u64 {
        if !self.is_tiled() {
            return self.size_of_contents();
        }
        // No subresource takes less than a tile.
        let subresources = u64::from(self.array_size * self.actual_mip_levels());
        (self.size_of_contents() / TILE_SIZE + subresources) * TILE_ENTRY_SIZE
    }

    fn size_of_contents(&self) -> u64 {
        if self.is_buffer() {
            return self.extent.width.into();
        }

        let mut layer_size = 0;
        for level in 0..self.actual_mip_levels() {
            if let Some(footprint) = self.footprint(self.mip_extent(level)) {
                let row_bytes = footprint.row_bytes.next_multiple_of(ASSUMED_ROW_ALIGNMENT);
                let rows = footprint.rows.next_multiple_of(ASSUMED_ROW_COUNT_ALIGNMENT);
                layer_size += row_bytes * rows * footprint.slices;
            }
        }
        layer_size * u64::from(self.array_size * self.samples)
    }

    /// Zero levels ask for the full chain, down to one texel, and no texture has more than that.
    fn actual_mip_levels(&self) -> u32 {
        let longest_side = self
            .extent
            .width
            .max(self.extent.height)
            .max(self.extent.depth);
        let full_chain = u32::BITS - longest_side.leading_zeros();
        match self.mip_levels {
            0 => full_chain,
            levels => levels.min(full_chain),
        }
    }

    /// Whether DXVK, which trusts its caller, may be asked for such a texture. It checks the rest
    /// itself.
    pub(crate) fn is_sound_texture(&self) -> bool {
        self.is_within_limits()
            && self.has_sound_usage()
            && self.has_sound_samples()
            && self.has_sound_faces()
            && self.has_sound_format()
    }

    fn is_within_limits(&self) -> bool {
        let max_side = match self.dimension {
            ResourceDimension::TEXTURE3D => MAX_VOLUME_SIDE,
            _ => MAX_TEXTURE_SIDE,
        };
        let sides = [self.extent.width, self.extent.height, self.extent.depth];
        let has_sound_counts = sides.iter().all(|side| (1..=max_side).contains(side))
            && (1..=MAX_ARRAY_SIZE).contains(&self.array_size)
            && (1..=MAX_SAMPLES).contains(&self.samples);
        // The products below could overflow with larger numbers.
        if !has_sound_counts {
            return false;
        }

        let Some(footprint) = self.footprint(self.extent) else {
            return false;
        };
        let max_size = if self.is_tiled() {
            MAX_TILED_SIZE
        } else {
            MAX_RESOURCE_SIZE
        };
        footprint.size() * u64::from(self.array_size * self.samples) <= max_size
    }

    /// Whether the usage is a known one, and agrees with the flags. This applies to buffers too.
    pub(crate) fn has_sound_usage(&self) -> bool {
        let is_known = self.usage <= Usage::STAGING;
        let is_bound_staging = self.usage == Usage::STAGING && !self.bind_flags.is_empty();
        let is_only_for_gpu = self.usage == Usage::DEFAULT && self.cpu_access.is_empty();
        let has_tiles = self.is_tiled() || self.is_tile_pool();
        is_known && !is_bound_staging && (is_only_for_gpu || !has_tiles)
    }

    fn is_cube(&self) -> bool {
        self.misc_flags.contains(MiscFlags::TEXTURECUBE)
    }

    /// Only the GPU can use a multisampled texture, and not as a cube.
    fn has_sound_samples(&self) -> bool {
        if self.samples == 1 {
            return true;
        }
        self.cpu_access.is_empty() && self.usage != Usage::STAGING && !self.is_cube()
    }

    /// A cube has six square faces.
    fn has_sound_faces(&self) -> bool {
        if !self.is_cube() {
            return true;
        }
        self.dimension == ResourceDimension::TEXTURE2D
            && self.extent.width == self.extent.height
            && self.array_size >= CUBE_FACES
    }

    /// Whether the format is known, and can have this dimension and extent.
    fn has_sound_format(&self) -> bool {
        let Some(packing) = self.format.packing() else {
            return false;
        };
        if self.is_depth() && self.dimension == ResourceDimension::TEXTURE3D {
            return false;
        }

        let is_subsampled = packing.block_width == 2;
        let can_be_subsampled =
            self.dimension == ResourceDimension::TEXTURE2D && self.extent.width.is_multiple_of(2);
        if is_subsampled && !can_be_subsampled {
            return false;
        }

        let can_be_planar = self.extent.height.is_multiple_of(2) && self.mip_levels == 1;
        !packing.has_chroma_plane || can_be_planar
    }
}

impl From<&BufferDesc> for ResourceDesc {
    fn from(desc: &BufferDesc) -> Self {
        Self {
            dimension: ResourceDimension::BUFFER,
            extent: Extent::new(desc.byte_width, 1, 1),
            mip_levels: 1,
            array_size: 1,
            samples: 1,
            format: Format::default(),
            usage: desc.usage,
            bind_flags: desc.bind_flags,
            cpu_access: desc.cpu_access_flags,
            misc_flags: desc.misc_flags,
            structure_stride: desc.structure_byte_stride,
        }
    }
}

impl From<&Texture1dDesc> for ResourceDesc {
    fn from(desc: &Texture1dDesc) -> Self {
        Self {
            dimension: ResourceDimension::TEXTURE1D,
            extent: Extent::new(desc.width, 1, 1),
            mip_levels: desc.mip_levels,
            array_size: desc.array_size,
            samples: 1,
            format: desc.format,
            usage: desc.usage,
            bind_flags: desc.bind_flags,
            cpu_access: desc.cpu_access_flags,
            misc_flags: desc.misc_flags,
            structure_stride: 0,
        }
    }
}

/// The two versions of the description differ only in a field that we do not keep.
macro_rules! from_texture_2d {
    ($desc:ty) => {
        impl From<&$desc> for ResourceDesc {
            fn from(desc: &$desc) -> Self {
                Self {
                    dimension: ResourceDimension::TEXTURE2D,
                    extent: Extent::new(desc.width, desc.height, 1),
                    mip_levels: desc.mip_levels,
                    array_size: desc.array_size,
                    samples: desc.sample_desc.count,
                    format: desc.format,
                    usage: desc.usage,
                    bind_flags: desc.bind_flags,
                    cpu_access: desc.cpu_access_flags,
                    misc_flags: desc.misc_flags,
                    structure_stride: 0,
                }
            }
        }
    };
}
from_texture_2d!(Texture2dDesc);
from_texture_2d!(Texture2dDesc1);

/// As for two dimensions, there are two versions.
macro_rules! from_texture_3d {
    ($desc:ty) => {
        impl From<&$desc> for ResourceDesc {
            fn from(desc: &$desc) -> Self {
                Self {
                    dimension: ResourceDimension::TEXTURE3D,
                    extent: Extent::new(desc.width, desc.height, desc.depth),
                    mip_levels: desc.mip_levels,
                    array_size: 1,
                    samples: 1,
                    format: desc.format,
                    usage: desc.usage,
                    bind_flags: desc.bind_flags,
                    cpu_access: desc.cpu_access_flags,
                    misc_flags: desc.misc_flags,
                    structure_stride: 0,
                }
            }
        }
    };
}
from_texture_3d!(Texture3dDesc);
from_texture_3d!(Texture3dDesc1);
