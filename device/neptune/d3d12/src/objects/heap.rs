//! Heaps: memory in which resources are placed. It is the library's, or the guest's own.

#![expect(unsafe_code, reason = "calls the library")]

use std::sync::Arc;

use despina_renderer::{Charge, SharedMemory};
use despina_ring::CallError;
use despina_vulkan::{ImportedMemory, with_allocation_in};
use despina_wire::neptune::HResult;
use despina_wire::neptune::d3d12::{
    CpuPageProperty, HeapDesc, HeapFlags, HeapProperties, HeapType, MemoryPool, PLACEMENT_ALIGNMENT,
};
use despina_wire::neptune::interfaces::D3d12Heap;

use crate::library::{GpuObject, LibraryDevice};

pub(crate) struct Heap {
    /// As the guest sees it.
    pub(crate) desc: HeapDesc,
    pub(super) object: GpuObject<D3d12Heap>,
    /// Where the heap starts in the library's, if that is one of the guest's blobs.
    pub(super) offset_in_blob: Option<u64>,
}

impl Heap {
    pub(crate) fn new(
        device: &LibraryDevice,
        desc: HeapDesc,
        charge: Charge,
    ) -> Result<Self, CallError> {
        let library_desc = HeapDesc {
            properties: for_library(desc.properties),
            // The library refuses this flag, as Windows does. No other changes a result.
            flags: desc.flags & HeapFlags::ALLOW_DISPLAY,
            ..desc
        };
        Ok(Self {
            object: create(device, &library_desc, charge)?,
            desc: with_defaults(desc),
            offset_in_blob: None,
        })
    }

    /// Makes a heap that starts at `offset` in a blob, which must have room for it.
    pub(crate) fn in_blob(
        device: &LibraryDevice,
        desc: HeapDesc,
        blob: Arc<SharedMemory>,
        offset: u64,
        charge: Charge,
    ) -> Result<Self, CallError> {
        let library_desc = HeapDesc {
            size_in_bytes: blob.size() as u64,
            properties: desc.properties,
            ..HeapDesc::default()
        };
        let import = device
            .gpu()
            .and_then(|gpu| ImportedMemory::new(gpu.device, blob));
        let import = import.ok_or(HResult::NOT_IMPLEMENTED)?;
        Ok(Self {
            object: with_allocation_in(import, || create(device, &library_desc, charge))?,
            desc: with_defaults(desc),
            offset_in_blob: Some(offset),
        })
    }
}

fn create(
    device: &LibraryDevice,
    desc: &HeapDesc,
    charge: Charge,
) -> Result<GpuObject<D3d12Heap>, HResult> {
    // SAFETY: the library checks the description, and its size has been charged for.
    unsafe {
        device.create(Some(charge), |device, iid, made| {
            device.create_heap(desc, iid, made)
        })
    }
}

fn with_defaults(mut desc: HeapDesc) -> HeapDesc {
    if desc.alignment == 0 {
        desc.alignment = PLACEMENT_ALIGNMENT;
    }
    desc.properties = on_first_node(desc.properties);
    desc
}

/// There is one node, which a mask of zero stands for too.
pub(super) fn on_first_node(properties: HeapProperties) -> HeapProperties {
    HeapProperties {
        creation_node_mask: 1,
        visible_node_mask: 1,
        ..properties
    }
}

/// The custom heap that equals one of a standard type.
///
/// Every GPU is described as having memory of its own. Programs would otherwise write textures in
/// place, which no guest can.
pub(crate) fn as_custom(kind: HeapType) -> HeapProperties {
    let (cpu_page_property, memory_pool_preference) = match kind {
        HeapType::DEFAULT => (CpuPageProperty::NOT_AVAILABLE, MemoryPool::L1),
        HeapType::UPLOAD => (CpuPageProperty::WRITE_COMBINE, MemoryPool::L0),
        HeapType::READBACK => (CpuPageProperty::WRITE_BACK, MemoryPool::L0),
        _ => (CpuPageProperty::UNKNOWN, MemoryPool::UNKNOWN),
    };
    on_first_node(HeapProperties {
        cpu_page_property,
        memory_pool_preference,
        ..HeapProperties::of_type(HeapType::CUSTOM)
    })
}

/// The library may know the GPU to have no memory of its own, and would then refuse to put a custom
/// heap there.
pub(super) fn for_library(properties: HeapProperties) -> HeapProperties {
    let is_for_gpu = properties.kind == HeapType::CUSTOM
        && properties.cpu_page_property == CpuPageProperty::NOT_AVAILABLE
        && properties.memory_pool_preference != MemoryPool::UNKNOWN;
    on_first_node(if is_for_gpu {
        HeapProperties::of_type(HeapType::DEFAULT)
    } else {
        properties
    })
}
