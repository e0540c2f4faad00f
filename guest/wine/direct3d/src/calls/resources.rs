//! Creating buffers and textures, and sending them a program's data. That has no encoding in a
//! call, so it follows in an `Update`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::slice;
use core::sync::atomic::{AtomicBool, AtomicU32};

use despina_wire::neptune::calls::device::CreateTexture2D;
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{
    BufferDesc, Region, Texture1dDesc, Texture2dDesc, Texture2dDesc1, Texture3dDesc, Texture3dDesc1,
};
use despina_wire::neptune::{CommandType, HResult, Id, Interface, ObjectId};
use once_cell::race::OnceBox;
use zerocopy::IntoBytes;

use super::arguments::{array, read};
use super::contexts::{deferred_state, take_turn};
use super::forward;
use super::layout::Layout;
use super::maps::{Mappings, note_written};
use super::sharing::Sharing;
use super::surfaces::GdiSurface;
use crate::com::{Object, Origin, Pointer};
use crate::host::host;
use crate::system::sync::Mutex;

/// `D3D11_SUBRESOURCE_DATA`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct InitialData {
    pub(super) bytes: *const u8,
    pub(super) row_pitch: u32,
    pub(super) depth_pitch: u32,
}

#[derive(Default)]
pub(super) struct ResourceState {
    layout: OnceBox<Option<Layout>>,
    /// Those of the immediate context.
    pub(super) mappings: Mutex<Mappings>,
    /// Whether anything but such a mapping has written to it.
    pub(super) has_other_writers: AtomicBool,
    pub(super) sharing: Sharing,
    /// The `DXGI_USAGE` that only a swap chain's buffers have.
    pub(super) swap_chain_usage: AtomicU32,
    pub(super) gdi_surface: Mutex<Option<GdiSurface>>,
}

/// A resource's state and layout.
pub(super) fn describe(resource: &Object) -> Result<(&ResourceState, Layout), HResult> {
    let state = resource
        .state::<ResourceState>()
        .ok_or(HResult::INVALID_ARG)?;
    let layout = state.layout.get_or_init(|| Box::new(Layout::of(resource)));
    Ok((state, layout.ok_or(HResult::INVALID_ARG)?))
}

/// A texture of our own, which the program may never see.
pub(crate) fn create_texture(
    device: &Object,
    desc: &Texture2dDesc,
) -> Result<Arc<Object>, HResult> {
    let id = host().new_id();
    device
        .ask(&CreateTexture2D {
            desc: Some(*desc),
            texture: Id::new(id),
            ..Default::default()
        })
        .check()?;
    Ok(Object::created(
        id,
        Interface::Texture2D,
        Origin::of(device),
    ))
}

macro_rules! creations {
    ($($name:ident($desc:ty),)*) => {$(
        pub(super) unsafe extern "system" fn $name(
            this: Pointer,
            desc: *const $desc,
            initial_data: *const InitialData,
            output: *mut Option<Pointer>,
        ) -> HResult {
            // SAFETY: Direct3D's contract, and the output has been written.
            unsafe {
                let result = forward::$name(this, desc, initial_data, output);
                if let Some((resource, desc)) = read(output).flatten().zip(read(desc)) {
                    super::sharing::note_flags(resource.object(), desc.misc_flags);
                    initialise(resource.object(), initial_data);
                }
                result
            }
        }
    )*};
}

creations! {
    device_create_buffer(BufferDesc),
    device_create_texture1d(Texture1dDesc),
    device_create_texture2d(Texture2dDesc),
    device_create_texture3d(Texture3dDesc),
    device3_create_texture2d1(Texture2dDesc1),
    device3_create_texture3d1(Texture3dDesc1),
}

/// # Safety
/// The array is null, or has the data of every subresource.
unsafe fn initialise(resource: &Object, initial_data: *const InitialData) {
    if initial_data.is_null() {
        return;
    }
    let Ok((_, layout)) = describe(resource) else {
        return;
    };
    // SAFETY: the caller promises it.
    unsafe {
        for (subresource, data) in (0..).zip(array(initial_data, layout.subresources())) {
            update(None, resource, subresource, None, data);
        }
    }
}

/// Serves `UpdateSubresource1` too, whose one more argument is a hint.
pub(super) unsafe extern "system" fn device_context_update_subresource(
    this: Pointer,
    resource: Option<Pointer>,
    subresource: u32,
    region: *const Region,
    bytes: *const u8,
    row_pitch: u32,
    depth_pitch: u32,
) {
    let Some(resource) = resource else { return };
    // SAFETY: Direct3D's contract.
    unsafe {
        let context = this.object();
        let _turn = take_turn(context);
        note_written(Some(resource));
        let deferred = deferred_state(context).map(|_| context.id);
        update(
            deferred,
            resource.object(),
            subresource,
            read(region),
            &InitialData {
                bytes,
                row_pitch,
                depth_pitch,
            },
        );
    }
}

/// Like Direct3D, this does nothing for a box that is empty or outside the resource.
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
    let layout = describe(resource).ok().filter(|_| !data.bytes.is_null());
    let Some(footprint) =
        layout.and_then(|(_, layout)| layout.footprint(subresource, region.as_ref()))
    else {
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
        for slice in 0..footprint.slices as usize {
            for row in 0..footprint.rows as usize {
                let start = slice * data.depth_pitch as usize + row * data.row_pitch as usize;
                // SAFETY: the caller promises it.
                command.extend_from_slice(unsafe {
                    slice::from_raw_parts(data.bytes.add(start), footprint.row_bytes as usize)
                });
            }
        }
        command.resize(command.len().next_multiple_of(4), 0);
    });
}
