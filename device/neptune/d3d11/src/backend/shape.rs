//! The sizes of resources and their parts, against which every copy is checked.

#![expect(unsafe_code, reason = "asks DXVK for descriptions")]

use despina_wire::neptune::Packing;
use despina_wire::neptune::interfaces::{Buffer, Resource, Texture1D, Texture2D, Texture3D};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, CpuAccess, Format, MiscFlags, Region, ResourceDimension, Texture1dDesc,
    Texture2dDesc, Texture2dDesc1, Texture3dDesc, Texture3dDesc1, Usage,
};

use super::com::Ref;

pub(crate) const MAX_TEXTURE_SIDE: u32 = 16384;
const MAX_VOLUME_SIDE: u32 = 2048;
const MAX_ARRAY_SIZE: u32 = 2048;
const MAX_SAMPLES: u32 = 32;
/// The most that Direct3D 11 lets one resource hold.
pub(crate) const MAX_RESOURCE_SIZE: u64 = 4 << 30;

/// A size in texels, or in bytes for a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) depth: u32,
}

impl Extent {
    /// An inverted region is empty.
    pub(crate) fn of(region: &Region) -> Self {
        Self {
            width: region.right.saturating_sub(region.left),
            height: region.bottom.saturating_sub(region.top),
            depth: region.back.saturating_sub(region.front),
        }
    }

    pub(crate) fn whole_region(self) -> Region {
        Region {
            right: self.width,
            bottom: self.height,
            back: self.depth,
            ..Region::default()
        }
    }
}

/// An extent in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub(crate) row_bytes: u64,
    pub(crate) rows: u64,
    pub(crate) slices: u64,
}

impl Footprint {
    /// When tightly packed.
    pub(crate) fn size(self) -> u64 {
        self.row_bytes * self.rows * self.slices
    }

    /// From the first byte to the last, with these pitches.
    pub(crate) fn span(self, row_pitch: u32, depth_pitch: u32) -> u64 {
        if self.size() == 0 {
            return 0;
        }
        u64::from(depth_pitch) * (self.slices - 1)
            + u64::from(row_pitch) * (self.rows - 1)
            + self.row_bytes
    }
}

/// The description of any kind of resource.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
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

/// Each arm gives the fields that differ between the kinds of resource.
macro_rules! shapes {
    ($($($kind:ty),+ => |$desc:ident| { $dimension:ident, $extent:expr, $($field:ident: $value:expr),* })*) => {$(
        shapes! { @each $($kind),+ => $desc {
            let (width, height, depth) = $extent;
            Shape {
                $($field: $value,)*
                ..Shape {
                    dimension: ResourceDimension::$dimension,
                    extent: Extent { width, height, depth },
                    mip_levels: 1,
                    array_size: 1,
                    samples: 1,
                    usage: $desc.usage,
                    bind_flags: $desc.bind_flags,
                    cpu_access: $desc.cpu_access_flags,
                    misc_flags: $desc.misc_flags,
                    ..Shape::default()
                }
            }
        } }
    )*};
    (@each $($kind:ty),+ => $desc:ident $body:block) => {$(
        impl From<&$kind> for Shape {
            fn from($desc: &$kind) -> Self $body
        }
    )+};
}

shapes! {
    BufferDesc => |d| { BUFFER, (d.byte_width, 1, 1), structure_stride: d.structure_byte_stride }
    Texture1dDesc => |d| {
        TEXTURE1D, (d.width, 1, 1), format: d.format, mip_levels: d.mip_levels, array_size: d.array_size
    }
    Texture2dDesc, Texture2dDesc1 => |d| {
        TEXTURE2D, (d.width, d.height, 1), format: d.format, mip_levels: d.mip_levels, array_size: d.array_size,
        samples: d.sample_desc.count
    }
    Texture3dDesc, Texture3dDesc1 => |d| {
        TEXTURE3D, (d.width, d.height, d.depth), format: d.format, mip_levels: d.mip_levels
    }
}

impl Shape {
    pub(crate) const SHARING_FLAGS: MiscFlags = MiscFlags::SHARED
        .union(MiscFlags::SHARED_KEYEDMUTEX)
        .union(MiscFlags::SHARED_NTHANDLE)
        .union(MiscFlags::LINEAR_EXPORT);

    pub(crate) const TILING_FLAGS: MiscFlags = MiscFlags::TILED.union(MiscFlags::TILE_POOL);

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

    /// DXVK keeps a texture that only the CPU and copies use in plain buffers.
    pub(crate) fn is_on_the_gpu(&self) -> bool {
        self.usage != Usage::STAGING && (!self.bind_flags.is_empty() || self.cpu_access.is_empty())
    }

    /// Whether DXVK keeps it as an image of depths.
    pub(crate) fn is_depth(&self) -> bool {
        self.format.is_depth() || self.bind_flags.contains(BindFlags::DEPTH_STENCIL)
    }

    pub(crate) fn is_planar(&self) -> bool {
        self.format
            .packing()
            .is_some_and(|packing| packing.has_chroma_plane)
    }

    /// The part of an update's region that is within a subresource, or `None` if the update is to
    /// be skipped.
    pub(crate) fn clip(&self, subresource: u32, region: &Region) -> Option<Region> {
        let Extent {
            width,
            height,
            depth,
        } = self.subresource(subresource)?;
        let (right, bottom, back) = (
            region.right.min(width),
            region.bottom.min(height),
            region.back.min(depth),
        );
        let is_allowed = if self.is_buffer() {
            right == region.right
        } else {
            // Cutting rows off would move the place where the data's chroma starts.
            self.can_be_cut_at(&[region.left, region.top, right, bottom])
                && (bottom == region.bottom || !self.is_planar())
        };
        is_allowed.then_some(Region {
            right,
            bottom,
            back,
            ..*region
        })
    }

    /// A sample of chroma belongs to two rows and two columns.
    pub(crate) fn can_be_cut_at(&self, places: &[u32]) -> bool {
        !self.is_planar() || places.iter().all(|at| at.is_multiple_of(2))
    }

    fn packing(&self) -> Option<Packing> {
        if self.is_buffer() {
            Some(Packing::BYTES)
        } else {
            self.format.packing()
        }
    }

    pub(crate) fn mip_extent(&self, level: u32) -> Extent {
        let side = |side: u32| side.checked_shr(level).unwrap_or(0).max(1);
        Extent {
            width: side(self.extent.width),
            height: side(self.extent.height),
            depth: side(self.extent.depth),
        }
    }

    pub(crate) fn subresource(&self, index: u32) -> Option<Extent> {
        (index.checked_div(self.mip_levels)? < self.array_size)
            .then(|| self.mip_extent(index % self.mip_levels))
    }

    pub(crate) fn footprint(&self, extent: Extent) -> Option<Footprint> {
        let packing = self.packing()?;
        let (row_bytes, rows) = (packing.row_bytes(extent.width), packing.rows(extent.height));
        Some(Footprint {
            row_bytes,
            rows,
            slices: extent.depth.into(),
        })
    }

    /// About how much memory a sound resource takes. Drivers pad rows and levels, some of them by
    /// more than this.
    pub(crate) fn memory_size(&self) -> u64 {
        let Extent {
            width,
            height,
            depth,
        } = self.extent;
        if self.is_buffer() {
            return width.into();
        }
        let all_levels = u32::BITS - (width | height | depth).leading_zeros();
        let levels = if self.mip_levels == 0 {
            all_levels
        } else {
            self.mip_levels.min(all_levels)
        };
        let padded = |it: Footprint| {
            it.row_bytes.next_multiple_of(64) * it.rows.next_multiple_of(4) * it.slices
        };
        let layer: u64 = (0..levels)
            .filter_map(|level| self.footprint(self.mip_extent(level)))
            .map(padded)
            .sum();
        layer * u64::from(self.array_size * self.samples)
    }

    /// Whether DXVK, which trusts its caller, may be asked for such a texture. It checks the rest
    /// itself.
    pub(crate) fn is_sound_texture(&self) -> bool {
        let Extent {
            width,
            height,
            depth,
        } = self.extent;
        let max_side = if self.dimension == ResourceDimension::TEXTURE3D {
            MAX_VOLUME_SIDE
        } else {
            MAX_TEXTURE_SIDE
        };
        let is_within_limits = [width, height, depth]
            .iter()
            .all(|side| (1..=max_side).contains(side))
            && (1..=MAX_ARRAY_SIZE).contains(&self.array_size)
            && (1..=MAX_SAMPLES).contains(&self.samples);
        let Some((packing, footprint)) = self.format.packing().zip(self.footprint(self.extent))
        else {
            return false;
        };
        let is_subsampled = packing.block_width == 2;
        let is_cube = self.misc_flags.contains(MiscFlags::TEXTURECUBE);
        is_within_limits
            && footprint.size() * u64::from(self.array_size * self.samples) <= MAX_RESOURCE_SIZE
            && self.has_sound_usage()
            && (self.samples == 1
                || self.cpu_access.is_empty() && self.usage != Usage::STAGING && !is_cube)
            && (!is_cube
                || self.dimension == ResourceDimension::TEXTURE2D
                    && width == height
                    && self.array_size >= 6)
            && (!self.is_depth() || self.dimension != ResourceDimension::TEXTURE3D)
            && (!is_subsampled
                || self.dimension == ResourceDimension::TEXTURE2D && width.is_multiple_of(2))
            && (!packing.has_chroma_plane || height.is_multiple_of(2) && self.mip_levels == 1)
    }

    pub(crate) fn has_sound_usage(&self) -> bool {
        self.usage <= Usage::STAGING
            && (self.usage != Usage::STAGING || self.bind_flags.is_empty())
            && !self.misc_flags.intersects(Self::TILING_FLAGS)
    }
}
