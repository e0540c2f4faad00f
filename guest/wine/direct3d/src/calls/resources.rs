//! Creating buffers and textures, and giving them a program's data. The data has no encoding in a
//! call, so it follows in an update.

use alloc::sync::Arc;

use despina_wire::neptune::calls::device::CreateTexture2D;
use despina_wire::neptune::types::{
    BufferDesc, Region, Texture1dDesc, Texture2dDesc, Texture2dDesc1, Texture3dDesc, Texture3dDesc1,
};
use despina_wire::neptune::{HResult, Id, Interface};

use super::bindings::note_written;
use super::forward;
use super::sharing::note_flags;
use super::updates::{InitialData, update};
use crate::arguments::{array, read};
use crate::com::{Object, Origin, Pointer};
use crate::host::host;
use crate::state::context::{deferred_state, lock_context};
use crate::state::resource::state_and_layout;

/// Creates a texture for our own use, which the program may never see.
pub(crate) fn create_texture(
    device: &Object,
    desc: &Texture2dDesc,
) -> Result<Arc<Object>, HResult> {
    let id = host().new_id();
    let create = CreateTexture2D {
        desc: Some(*desc),
        texture: Id::new(id),
        ..Default::default()
    };
    device.ask(&create).check()?;

    let origin = Origin::of(device);
    Ok(Object::created(id, Interface::Texture2D, origin))
}

macro_rules! creations {
    ($($name:ident($desc:ty),)*) => {$(
        pub(crate) unsafe extern "system" fn $name(
            this: Pointer,
            desc: *const $desc,
            initial_data: *const InitialData,
            output: *mut Option<Pointer>,
        ) -> HResult {
            // SAFETY: Direct3D's contract, and the output has been written.
            unsafe {
                let result = forward::$name(this, desc, initial_data, output);
                if let Some((resource, desc)) = read(output).flatten().zip(read(desc)) {
                    note_flags(resource.object(), desc.misc_flags);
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

/// Sends a new resource its initial data.
///
/// # Safety
/// The array is null, or has the data of every subresource.
unsafe fn initialise(resource: &Object, initial_data: *const InitialData) {
    if initial_data.is_null() {
        return;
    }
    let Ok((_, layout)) = state_and_layout(resource) else {
        return;
    };
    // SAFETY: the caller promises that the array has the data of every subresource.
    unsafe {
        for (subresource, data) in (0..).zip(array(initial_data, layout.subresources())) {
            update(None, resource, subresource, None, data);
        }
    }
}

/// Serves `UpdateSubresource1` too, whose one more argument is a hint.
pub(crate) unsafe extern "system" fn device_context_update_subresource(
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
        let _guard = lock_context(context);
        note_written(Some(resource));
        let deferred = deferred_state(context).map(|_| context.id);
        let data = InitialData {
            bytes,
            row_pitch,
            depth_pitch,
        };
        update(
            deferred,
            resource.object(),
            subresource,
            read(region),
            &data,
        );
    }
}
