//! Sends a program's bytes to a resource, in an `Update` command.

use core::slice;

use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::Region;
use despina_wire::neptune::{CommandType, ObjectId};
use zerocopy::IntoBytes;

use crate::com::Object;
use crate::host::host;
use crate::state::resource::state_and_layout;

/// `D3D11_SUBRESOURCE_DATA`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct InitialData {
    pub(super) bytes: *const u8,
    pub(super) row_pitch: u32,
    pub(super) depth_pitch: u32,
}

/// Writes to a subresource, or to a box in it. Like Direct3D, this does nothing for a box that is
/// empty or outside the resource.
///
/// # Safety
/// The data is null, or covers the box at its pitches.
pub(super) unsafe fn update(
    deferred_context: Option<ObjectId>,
    resource: &Object,
    subresource: u32,
    region: Option<Region>,
    data: &InitialData,
) {
    let Ok((_, layout)) = state_and_layout(resource) else {
        return;
    };
    if data.bytes.is_null() {
        return;
    }
    let Some(footprint) = layout.footprint(subresource, region.as_ref()) else {
        return;
    };
    let Ok(byte_size) = u32::try_from(footprint.size()) else {
        return;
    };

    let update = Update {
        subresource,
        row_pitch: footprint.row_bytes,
        depth_pitch: footprint.slice_bytes(),
        byte_size,
        has_region: region.is_some().into(),
        region: region.unwrap_or_default(),
        padding: 0,
    };
    host().write(CommandType::UPDATE, resource.id, |command| {
        command.reserve(size_of::<Update>() + 2 * size_of::<ObjectId>() + footprint.size());
        command.extend_from_slice(update.as_bytes());
        command.extend_from_slice(deferred_context.as_slice().as_bytes());

        // The program's rows may have gaps between them, which are left out.
        for slice in 0..footprint.slices as usize {
            for row in 0..footprint.rows as usize {
                let start = slice * data.depth_pitch as usize + row * data.row_pitch as usize;
                // SAFETY: the caller promises that the data covers the box at its pitches.
                let bytes = unsafe {
                    slice::from_raw_parts(data.bytes.add(start), footprint.row_bytes as usize)
                };
                command.extend_from_slice(bytes);
            }
        }
        command.resize(command.len().next_multiple_of(size_of::<u32>()), 0);
    });
}
