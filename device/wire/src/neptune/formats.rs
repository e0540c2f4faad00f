//! How the texels of each DXGI format lie in memory.

use super::types::{Format, Texture2dDesc};
use crate::gpu::PixelFormat;

/// A format stores blocks of texels, row after row. In most formats a block is one texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub block_bytes: u32,
    pub block_width: u32,
    pub block_height: u32,
    /// Half as many rows of chroma follow the rows of luma.
    pub has_chroma_plane: bool,
}

impl Packing {
    /// The packing of a buffer.
    pub const BYTES: Self = Self::blocks(1, 1, 1);

    const fn blocks(block_bytes: u32, block_width: u32, block_height: u32) -> Self {
        Self {
            block_bytes,
            block_width,
            block_height,
            has_chroma_plane: false,
        }
    }

    /// The bytes in one row of memory, in an image of this width.
    pub fn row_bytes(self, width: u32) -> u64 {
        u64::from(width.div_ceil(self.block_width)) * u64::from(self.block_bytes)
    }

    /// The rows of memory in an image of this height.
    pub fn rows(self, height: u32) -> u64 {
        let rows = u64::from(height.div_ceil(self.block_height));
        if self.has_chroma_plane {
            rows + rows.div_ceil(2)
        } else {
            rows
        }
    }
}

impl Format {
    /// How the format lies in memory. `None` for formats that no resource can have, as Direct3D or
    /// DXVK has no storage for them.
    pub fn packing(self) -> Option<Packing> {
        let within = |first: Self, last: Self| (first..=last).contains(&self);
        let texels = |bytes| Packing::blocks(bytes, 1, 1);
        Some(match self {
            _ if within(Self::R32G32B32A32_TYPELESS, Self::R32G32B32A32_SINT) => texels(16),
            _ if within(Self::R32G32B32_TYPELESS, Self::R32G32B32_SINT) => texels(12),
            _ if within(Self::R16G16B16A16_TYPELESS, Self::X32_TYPELESS_G8X24_UINT) => texels(8),
            _ if within(Self::R10G10B10A2_TYPELESS, Self::X24_TYPELESS_G8_UINT) => texels(4),
            _ if within(Self::R8G8_TYPELESS, Self::R16_SINT) => texels(2),
            _ if within(Self::R8_TYPELESS, Self::A8_UNORM) => texels(1),
            Self::R10G10B10_XR_BIAS_A2_UNORM => return None,
            _ if within(Self::B8G8R8A8_UNORM, Self::B8G8R8X8_UNORM_SRGB) => texels(4),
            _ if within(Self::BC1_TYPELESS, Self::BC1_UNORM_SRGB) => Packing::blocks(8, 4, 4),
            _ if within(Self::BC4_TYPELESS, Self::BC4_SNORM) => Packing::blocks(8, 4, 4),
            _ if within(Self::BC2_TYPELESS, Self::BC5_SNORM) => Packing::blocks(16, 4, 4),
            _ if within(Self::BC6H_TYPELESS, Self::BC7_UNORM_SRGB) => Packing::blocks(16, 4, 4),
            Self::R9G9B9E5_SHAREDEXP | Self::AYUV => texels(4),
            Self::B5G6R5_UNORM | Self::B5G5R5A1_UNORM | Self::B4G4R4A4_UNORM => texels(2),
            Self::R8G8_B8G8_UNORM | Self::G8R8_G8B8_UNORM | Self::YUY2 => Packing::blocks(4, 2, 1),
            Self::NV12 | Self::YUV420_OPAQUE => Packing {
                has_chroma_plane: true,
                ..Packing::blocks(2, 2, 1)
            },
            _ => return None,
        })
    }

    /// Whether no channel has a type, which leaves that to each view.
    pub fn is_typeless(self) -> bool {
        matches!(
            self,
            Self::R32G32B32A32_TYPELESS
                | Self::R32G32B32_TYPELESS
                | Self::R16G16B16A16_TYPELESS
                | Self::R32G32_TYPELESS
                | Self::R32G8X24_TYPELESS
                | Self::R10G10B10A2_TYPELESS
                | Self::R8G8B8A8_TYPELESS
                | Self::R16G16_TYPELESS
                | Self::R32_TYPELESS
                | Self::R24G8_TYPELESS
                | Self::R8G8_TYPELESS
                | Self::R16_TYPELESS
                | Self::R8_TYPELESS
                | Self::BC1_TYPELESS
                | Self::BC2_TYPELESS
                | Self::BC3_TYPELESS
                | Self::BC4_TYPELESS
                | Self::BC5_TYPELESS
                | Self::B8G8R8A8_TYPELESS
                | Self::B8G8R8X8_TYPELESS
                | Self::BC6H_TYPELESS
                | Self::BC7_TYPELESS
        )
    }

    /// For the formats of depth with stencil, the typeless format of their family.
    pub fn stencil_family(self) -> Option<Self> {
        let families = [
            Self::R32G8X24_TYPELESS..=Self::X32_TYPELESS_G8X24_UINT,
            Self::R24G8_TYPELESS..=Self::X24_TYPELESS_G8_UINT,
        ];
        families
            .iter()
            .find(|family| family.contains(&self))
            .map(|family| *family.start())
    }

    /// Whether the format can only hold depths, with or without stencil.
    pub fn is_depth(self) -> bool {
        self.stencil_family().is_some() || self == Self::D32_FLOAT || self == Self::D16_UNORM
    }

    /// virtio-gpu's name for the same bytes, for the formats that can be shown and copied.
    pub fn pixel_format(self) -> Option<PixelFormat> {
        Some(match self {
            Self::B8G8R8A8_UNORM | Self::B8G8R8A8_UNORM_SRGB | Self::B8G8R8A8_TYPELESS => {
                PixelFormat::B8G8R8A8
            }
            Self::B8G8R8X8_UNORM | Self::B8G8R8X8_UNORM_SRGB | Self::B8G8R8X8_TYPELESS => {
                PixelFormat::B8G8R8X8
            }
            Self::R8G8B8A8_UNORM | Self::R8G8B8A8_UNORM_SRGB | Self::R8G8B8A8_TYPELESS => {
                PixelFormat::R8G8B8A8
            }
            Self::R10G10B10A2_UNORM | Self::R10G10B10A2_TYPELESS => PixelFormat::R10G10B10A2,
            Self::R16G16B16A16_FLOAT | Self::R16G16B16A16_TYPELESS => {
                PixelFormat::R16G16B16A16_FLOAT
            }
            Self::B5G6R5_UNORM => PixelFormat::B5G6R5,
            Self::B5G5R5A1_UNORM => PixelFormat::B5G5R5A1,
            Self::B4G4R4A4_UNORM => PixelFormat::B4G4R4A4,
            _ => return None,
        })
    }
}

impl Texture2dDesc {
    /// As [`Format::pixel_format`]. A multisampled texture can be shared, but not shown.
    pub fn pixel_format(&self) -> Option<PixelFormat> {
        match self.sample_desc.count {
            1 => self.format.pixel_format(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Format;

    #[test]
    fn sizes_count_rows_of_memory() {
        let size = |format: Format, width, height| {
            format
                .packing()
                .map(|p| (p.row_bytes(width), p.rows(height)))
        };
        assert_eq!(size(Format::B8G8R8A8_UNORM, 10, 6), Some((40, 6)));
        assert_eq!(size(Format::BC1_UNORM, 10, 6), Some((24, 2)));
        assert_eq!(size(Format::BC4_UNORM, 4, 4), Some((8, 1)));
        assert_eq!(size(Format::BC5_UNORM, 1, 1), Some((16, 1)));
        assert_eq!(size(Format::NV12, 10, 6), Some((10, 9)));
        assert_eq!(size(Format::UNKNOWN, 1, 1), None);
    }
}
