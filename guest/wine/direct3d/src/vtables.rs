//! The table of methods for each interface, generated from the call description.
//!
//! A table names a function for each method. By default that is the generated one in
//! `calls::forward`. An import of the same name here takes its place, so the list below is all the
//! methods that are written by hand.

use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering};

use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Bool, EventToken, Guid, HResult, Interface, c};

use crate::calls::contexts::{
    device_context_clear_state, device_context_execute_command_list,
    device_context_finish_command_list, device_context_flush, device_context_get_data,
    device_context1_swap_device_context_state, multithread_enter,
    multithread_get_multithread_protected, multithread_leave,
    multithread_set_multithread_protected,
};
use crate::calls::fences::{
    device_context3_flush1, device_context4_signal, device5_create_fence,
    dxgi_device2_enqueue_set_event, fence_set_event_on_completion,
};
use crate::calls::forward::*;
use crate::calls::maps::{device_context_map, device_context_unmap};
use crate::calls::objects::{
    device_child_get_device, device_create_input_layout, device_get_immediate_context,
    device1_get_immediate_context1, device2_get_immediate_context2, device3_get_immediate_context3,
    dxgi_device_get_adapter, dxgi_device_sub_object_get_device,
    dxgi_device_sub_object_get_device as d3d12_device_child_get_device, dxgi_object_get_parent,
    get_private_data as device_child_get_private_data, get_private_data as device_get_private_data,
    get_private_data as dxgi_object_get_private_data,
    get_private_data as d3d12_object_get_private_data,
    set_private_data as device_child_set_private_data, set_private_data as device_set_private_data,
    set_private_data as dxgi_object_set_private_data,
    set_private_data as d3d12_object_set_private_data,
    set_private_data_interface as device_child_set_private_data_interface,
    set_private_data_interface as device_set_private_data_interface,
    set_private_data_interface as dxgi_object_set_private_data_interface,
    set_private_data_interface as d3d12_object_set_private_data_interface, unknown_query_interface,
    unsupported as device3_read_from_subresource, unsupported as device3_write_to_subresource,
    unsupported as dxgi_factory2_create_swap_chain_for_composition,
    unsupported as dxgi_factory2_create_swap_chain_for_core_window,
};
use crate::calls::resources::{
    device_context_update_subresource,
    device_context_update_subresource as device_context1_update_subresource1, device_create_buffer,
    device_create_texture1d, device_create_texture2d, device_create_texture3d,
    device3_create_texture2d1, device3_create_texture3d1,
};
use crate::calls::sharing::{
    device_open_shared_resource, device1_open_shared_resource_by_name,
    device1_open_shared_resource1, dxgi_resource_get_shared_handle,
    dxgi_resource1_create_shared_handle, texture2d_get_desc, texture2d1_get_desc1,
};
use crate::calls::surfaces::{
    dxgi_surface_map, dxgi_surface_unmap, dxgi_surface1_get_dc, dxgi_surface1_release_dc,
};
use crate::calls::tiles::device_context2_update_tiles;
use crate::calls::updates::InitialData;
use crate::calls::usage::{dxgi_device_create_surface, dxgi_resource_get_usage};
use crate::com::{Entry, Pointer, unknown_add_ref, unknown_release};
use crate::d3d12::fences::{
    d3d12_device1_set_event_on_multiple_fence_completion, d3d12_fence_get_completed_value,
    d3d12_fence_set_event_on_completion, d3d12_fence_signal,
};
use crate::d3d12::memory::{
    d3d12_device_create_committed_resource, d3d12_device_create_heap,
    d3d12_device_create_placed_resource, d3d12_device4_create_committed_resource1,
    d3d12_device4_create_heap1, d3d12_device8_create_committed_resource2,
    d3d12_device8_create_placed_resource1, d3d12_heap_get_desc, d3d12_resource_get_heap_properties,
    d3d12_resource_map, d3d12_resource_unmap,
};
use crate::d3d12::methods::{
    d3d12_command_queue_execute_command_lists, d3d12_device_check_feature_support,
    d3d12_device_get_descriptor_handle_increment_size,
    d3d12_graphics_command_list_om_set_render_targets,
    d3d12_graphics_command_list_set_compute_root32_bit_constants,
    d3d12_graphics_command_list_set_graphics_root32_bit_constants, d3d12_object_set_name,
    d3d12_resource_write_to_subresource,
};
use crate::dxgi::factory::{
    dxgi_adapter_enum_outputs, dxgi_factory_create_swap_chain, dxgi_factory_get_window_association,
    dxgi_factory_make_window_association, dxgi_factory2_create_swap_chain_for_hwnd,
    register_budget_event as dxgi_adapter3_register_video_memory_budget_change_notification_event,
    unregister_budget_event as dxgi_adapter3_unregister_video_memory_budget_change_notification,
};

/// A method that the host refuses, and that has no encoding. It serves any signature, as on 64-bit
/// Windows the caller removes the arguments.
macro_rules! refused {
    ($name:literal, $result:ident) => {{
        extern "system" fn refuse() -> HResult {
            static HAS_WARNED: AtomicBool = AtomicBool::new(false);
            if !HAS_WARNED.swap(true, Ordering::Relaxed) {
                warn!("the program calls {}, which is not offered", $name);
            }
            HResult::$result
        }
        refuse
    }};
}

include!(concat!(env!("OUT_DIR"), "/vtables.rs"));
