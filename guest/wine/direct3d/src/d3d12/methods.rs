//! Methods whose arguments the description cannot express, or that need a step in the guest.

use core::sync::atomic::{AtomicU32, Ordering};

use despina_wire::neptune::calls::d3d12_device::{
    CheckFeatureSupport, GetDescriptorHandleIncrementSize,
};
use despina_wire::neptune::calls::d3d12_graphics_command_list::{
    OMSetRenderTargets, SetComputeRoot32BitConstants, SetGraphicsRoot32BitConstants,
};
use despina_wire::neptune::calls::d3d12_resource::GetDesc;
use despina_wire::neptune::d3d12::{CpuDescriptor, D3d12Feature, DescriptorHeapType};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::{FeatureLevel, Region, ResourceDimension};
use despina_wire::neptune::{Blob, Bool, CommandType, Guid, HResult};
use zerocopy::{FromBytes, IntoBytes};

use super::memory::flush_uploads;
use crate::arguments::{array, read, to_result, wide_text};
use crate::calls::forward;
use crate::com::Pointer;
use crate::host::host;

/// `WKPDID_D3DDebugObjectNameW`.
const NAME: Guid = Guid::from_u128(0x4cca5fd8_921f_42c8_8566_70caf2a9b741);

/// `D3D12_FEATURE_DATA_FEATURE_LEVELS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Levels {
    count: u32,
    requested: *const FeatureLevel,
    highest: FeatureLevel,
}

pub(crate) unsafe extern "system" fn d3d12_object_set_name(
    this: Pointer,
    name: *const u16,
) -> HResult {
    if name.is_null() {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    unsafe {
        let name = wide_text(name);
        this.object()
            .private_data
            .set(&NAME, name.len().try_into().unwrap_or(0), name.as_ptr())
    }
}

/// The levels to choose from are sent after the struct, in place of its pointer.
pub(crate) unsafe extern "system" fn d3d12_device_check_feature_support(
    this: Pointer,
    feature: D3d12Feature,
    data: *mut u8,
    size: u32,
) -> HResult {
    if feature != D3d12Feature::FEATURE_LEVELS {
        // SAFETY: Direct3D's contract.
        return unsafe { forward::d3d12_device_check_feature_support(this, feature, data, size) };
    }
    // SAFETY: Direct3D's contract, and the size is the struct's.
    let levels =
        unsafe { data.cast::<Levels>().as_mut() }.filter(|_| size as usize == size_of::<Levels>());
    let Some(levels) = levels else {
        return HResult::INVALID_ARG;
    };

    // SAFETY: Direct3D's contract.
    let (device, requested) = unsafe { (this.object(), array(levels.requested, levels.count)) };
    let data = [
        [levels.count, 0, 0, 0, 0, 0].as_bytes(),
        requested.as_bytes(),
    ]
    .concat();
    let reply = device.ask(&CheckFeatureSupport {
        feature,
        data: Blob(&data),
        size: data.len().try_into().unwrap_or(0),
    });
    if let Ok(([_, _, _, _, highest], _)) = <[u32; 5]>::read_from_prefix(&reply.data.0) {
        levels.highest = FeatureLevel(highest);
    }
    reply.result
}

/// Programs ask this for each descriptor that they write, so the answers are kept.
pub(crate) unsafe extern "system" fn d3d12_device_get_descriptor_handle_increment_size(
    this: Pointer,
    kind: DescriptorHeapType,
) -> u32 {
    static SIZES: [AtomicU32; 4] = [const { AtomicU32::new(0) }; _];

    let Some(size) = SIZES.get(kind.0 as usize) else {
        return 0;
    };
    if size.load(Ordering::Relaxed) == 0 {
        // SAFETY: Direct3D's contract.
        size.store(
            unsafe { this.object() }.ask(&GetDescriptorHandleIncrementSize { kind }),
            Ordering::Relaxed,
        );
    }
    size.load(Ordering::Relaxed)
}

macro_rules! root_constants {
    ($($name:ident => $call:ident,)*) => {$(
        pub(crate) unsafe extern "system" fn $name(this: Pointer, index: u32, num_values: u32, values: *const u8, offset: u32) {
            // SAFETY: Direct3D's contract, by which each value is a word.
            unsafe {
                let values = Blob(array(values, u64::from(num_values) * size_of::<u32>() as u64));
                this.object().send(&$call { index, num_values, values, offset });
            }
        }
    )*};
}

root_constants! {
    d3d12_graphics_command_list_set_compute_root32_bit_constants => SetComputeRoot32BitConstants,
    d3d12_graphics_command_list_set_graphics_root32_bit_constants => SetGraphicsRoot32BitConstants,
}

/// A range has only its first handle.
pub(crate) unsafe extern "system" fn d3d12_graphics_command_list_om_set_render_targets(
    this: Pointer,
    num_targets: u32,
    targets: *const CpuDescriptor,
    is_range: Bool,
    depth_stencil: *const CpuDescriptor,
) {
    let count = if is_range == Bool::FALSE {
        num_targets
    } else {
        num_targets.min(1)
    };
    // SAFETY: Direct3D's contract.
    unsafe {
        let targets = array(targets, count).to_vec();
        this.object().send(&OMSetRenderTargets {
            num_targets,
            targets,
            is_range,
            depth_stencil: read(depth_stencil),
        });
    }
}

pub(crate) unsafe extern "system" fn d3d12_command_queue_execute_command_lists(
    this: Pointer,
    count: u32,
    lists: *const Option<Pointer>,
) {
    /// As many as the generated method takes.
    const MAX_LISTS: usize = 256;

    flush_uploads();
    // SAFETY: Direct3D's contract.
    unsafe {
        for lists in array(lists, count).chunks(MAX_LISTS) {
            forward::d3d12_command_queue_execute_command_lists(
                this,
                lists.len().try_into().unwrap_or(0),
                lists.as_ptr(),
            );
        }
    }
}

pub(crate) unsafe extern "system" fn d3d12_resource_write_to_subresource(
    this: Pointer,
    subresource: u32,
    region: *const Region,
    data: *const u8,
    row_pitch: u32,
    depth_pitch: u32,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let (texture, given) = unsafe { (this.object(), read(region)) };
    let desc = texture.ask_once(&GetDesc {}).0;
    let Some(packing) = desc.format.packing() else {
        return HResult::INVALID_ARG;
    };
    let level = subresource % u32::from(desc.mip_levels.max(1));
    let depth = if desc.dimension == ResourceDimension::TEXTURE3D {
        desc.depth_or_array_size.into()
    } else {
        1
    };
    let [right, bottom, back] = [desc.width.try_into().unwrap_or(0), desc.height, depth]
        .map(|side: u32| (side >> level).max(1));
    let region = given.unwrap_or(Region {
        right,
        bottom,
        back,
        ..Region::default()
    });
    if region.right > right || region.bottom > bottom || region.back > back {
        return HResult::INVALID_ARG;
    }
    if region.left >= region.right || region.top >= region.bottom || region.front >= region.back {
        return HResult::OK;
    }

    let size = u64::from(region.back - region.front - 1) * u64::from(depth_pitch)
        + (packing.rows(region.bottom - region.top) - 1) * u64::from(row_pitch)
        + packing.row_bytes(region.right - region.left);
    let Ok(byte_size) = size.try_into() else {
        return HResult::OUT_OF_MEMORY;
    };
    let update = Update {
        subresource,
        row_pitch,
        depth_pitch,
        byte_size,
        has_region: 1,
        region,
        padding: 0,
    };
    // SAFETY: Direct3D's contract, by which the data covers the box at its pitches.
    let data = unsafe { array(data, size) };
    let encode = |command: &mut alloc::vec::Vec<u8>| {
        command.extend_from_slice(update.as_bytes());
        command.extend_from_slice(data);
        command.resize(command.len().next_multiple_of(size_of::<u32>()), 0);
    };
    let reply = host().exchange(CommandType::UPDATE, texture.id, encode, |reply| {
        reply.read::<HResult>()
    });
    to_result(reply.and_then(HResult::check))
}
