//! The methods of Direct3D 12 that deal in pointers to memory, which no call of the protocol
//! describes.

use std::slice;

use despina_wire::neptune::HResult;
use despina_wire::neptune::d3d12::RangeUint64;
use despina_wire::neptune::interfaces::D3d12Resource;
use despina_wire::neptune::types::Region;

use crate::reference::{Ref, com_method};

/// `ID3DBlob`.
pub enum Blob {}

impl<'a> Ref<'a, Blob> {
    com_method! { 3 => fn get_buffer_pointer() -> *const u8 }
    com_method! { 4 => fn get_buffer_size() -> usize }

    /// The blob's contents.
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: neither method takes anything. A blob never changes, and owns that many bytes.
        unsafe {
            match self.get_buffer_size() {
                0 => &[],
                size => slice::from_raw_parts(self.get_buffer_pointer(), size),
            }
        }
    }
}

impl Ref<'_, D3d12Resource> {
    com_method! {
        Self::MAP_SLOT => pub fn map(
            subresource: u32,
            read_range: *const RangeUint64,
            data: *mut *mut u8,
        ) -> HResult
    }
    com_method! {
        Self::UNMAP_SLOT => pub fn unmap(subresource: u32, written_range: *const RangeUint64,) -> ()
    }
    com_method! {
        Self::WRITE_TO_SUBRESOURCE_SLOT => pub fn write_to_subresource(
            subresource: u32,
            region: *const Region,
            data: *const u8,
            row_pitch: u32,
            depth_pitch: u32,
        ) -> HResult
    }
}
