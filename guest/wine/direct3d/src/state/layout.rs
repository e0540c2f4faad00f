//! How large the parts of a resource are, which decides how many of the program's bytes go to the
//! host.

use despina_wire::neptune::calls::{buffer, resource, texture1d, texture2d, texture3d};
use despina_wire::neptune::types::{Region, ResourceDimension, Usage};
use despina_wire::neptune::{Interface, Packing};

use crate::com::Object;

/// Width, height and depth: in texels, or in bytes for a buffer.
pub(crate) type Extent = [u32; 3];

/// The parts of a resource's description that maps and updates need.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    extent: Extent,
    mip_levels: u32,
    array_size: u32,
    packing: Packing,
    pub(crate) is_buffer: bool,
    pub(crate) usage: Usage,
}

/// An extent in memory, with its rows tightly packed. That is how the host maps everything.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    pub(crate) row_bytes: u32,
    pub(crate) rows: u32,
    pub(crate) slices: u32,
}

impl Footprint {
    pub(crate) fn slice_bytes(self) -> u32 {
        self.row_bytes.saturating_mul(self.rows)
    }

    pub(crate) fn size(self) -> usize {
        self.row_bytes as usize * self.rows as usize * self.slices as usize
    }
}

impl Layout {
    /// Asks the host, which has filled in the number of levels. There is no layout for an object
    /// that is not a resource, or whose format has no known packing.
    pub(crate) fn of(object: &Object) -> Option<Self> {
        let layout = match dimension_of(object) {
            ResourceDimension::BUFFER => {
                let desc = object.ask_once(&buffer::GetDesc {}).desc.0;
                Self {
                    extent: [desc.byte_width, 1, 1],
                    mip_levels: 1,
                    array_size: 1,
                    packing: Packing::BYTES,
                    is_buffer: true,
                    usage: desc.usage,
                }
            }
            ResourceDimension::TEXTURE1D => {
                let desc = object.ask_once(&texture1d::GetDesc {}).desc.0;
                Self {
                    extent: [desc.width, 1, 1],
                    mip_levels: desc.mip_levels,
                    array_size: desc.array_size,
                    packing: desc.format.packing()?,
                    is_buffer: false,
                    usage: desc.usage,
                }
            }
            ResourceDimension::TEXTURE2D => {
                let desc = object.ask_once(&texture2d::GetDesc {}).desc.0;
                Self {
                    extent: [desc.width, desc.height, 1],
                    mip_levels: desc.mip_levels,
                    array_size: desc.array_size,
                    packing: desc.format.packing()?,
                    is_buffer: false,
                    usage: desc.usage,
                }
            }
            ResourceDimension::TEXTURE3D => {
                let desc = object.ask_once(&texture3d::GetDesc {}).desc.0;
                Self {
                    extent: [desc.width, desc.height, desc.depth],
                    mip_levels: desc.mip_levels,
                    array_size: 1,
                    packing: desc.format.packing()?,
                    is_buffer: false,
                    usage: desc.usage,
                }
            }
            _ => return None,
        };
        Some(layout)
    }

    pub(crate) fn subresources(&self) -> u32 {
        self.mip_levels * self.array_size
    }

    fn extent_of(&self, subresource: u32) -> Option<Extent> {
        if subresource >= self.subresources() {
            return None;
        }
        let level = subresource.checked_rem(self.mip_levels)?;
        Some(self.extent.map(|side| (side >> level).max(1)))
    }

    /// The footprint of a subresource, or of a box in it. There is none for a box that is empty or
    /// reaches outside.
    pub(crate) fn footprint(&self, subresource: u32, region: Option<&Region>) -> Option<Footprint> {
        let mut extent = self.extent_of(subresource)?;
        if let Some(region) = region {
            let ranges = [
                region.left..region.right,
                region.top..region.bottom,
                region.front..region.back,
            ];
            let block = [self.packing.block_width, self.packing.block_height, 1];
            for axis in 0..extent.len() {
                let range = &ranges[axis];
                if range.is_empty() || range.end > extent[axis].next_multiple_of(block[axis]) {
                    return None;
                }
                extent[axis] = range.end - range.start;
            }
        }
        let [width, height, slices] = extent;
        let row_bytes = self.packing.row_bytes(width).try_into().ok()?;
        Some(Footprint {
            row_bytes,
            rows: self.packing.rows(height).try_into().ok()?,
            slices,
        })
    }
}

fn dimension_of(object: &Object) -> ResourceDimension {
    // These two are nearly all resources, and need no question.
    if object.is_known_as(Interface::Buffer) {
        ResourceDimension::BUFFER
    } else if object.is_known_as(Interface::Texture2D) {
        ResourceDimension::TEXTURE2D
    } else {
        object.ask_once(&resource::GetType {}).resource_dimension.0
    }
}
