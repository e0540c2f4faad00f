//! Heaps and buffers that a program maps.
//!
//! Such a heap is a blob of ours, in which the GPU works in place, and such a buffer is placed in
//! one. A host that is capturing refuses that. A buffer is then copied to a slot while it is mapped,
//! and back before each submission.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering};

use despina_wire::neptune::calls::d3d12_device::CreatePlacedResource;
use despina_wire::neptune::calls::d3d12_resource::{GetDesc, GetHeapProperties};
use despina_wire::neptune::d3d12::{
    HeapDesc, HeapFlags, HeapProperties, HeapType, MemoryPool, PLACEMENT_ALIGNMENT, RangeUint64,
    ResourceDesc, ResourceDesc1, ResourceStates,
};
use despina_wire::neptune::transport::{CreateHeapFromShmem, Map, MapAccess, MapReply, Unmap};
use despina_wire::neptune::{Guid, HResult, Id, Interface, ObjectId, c};
use once_cell::race::OnceBox;

use crate::arguments::{read, write, write_or_fail};
use crate::calls::forward;
use crate::calls::objects::hand_out_as;
use crate::com::{Object, Origin, Pointer};
use crate::from_c::FromC;
use crate::host::{Resource, Slot, host};
use crate::system::sync::Mutex;

/// In place of a range: the whole buffer.
const NULL_RANGE: [u64; 2] = [u64::MAX; 2];

/// The state of a heap that is a blob.
#[derive(Default)]
struct HeapState(OnceBox<Blob>);

struct Blob {
    /// As the program described it. The host is not told a custom heap's properties.
    desc: HeapDesc,
    address: NonNull<u8>,
    _resource: Resource,
}

// SAFETY: the mapping belongs to the process.
unsafe impl Send for Blob {}
// SAFETY: as above, and it is only the program that reads and writes there.
unsafe impl Sync for Blob {}

#[derive(Default)]
struct BufferState {
    /// Where a placed buffer is in its heap, which is its source.
    offset: AtomicUsize,
    copy: Mutex<Option<Arc<MappedCopy>>>,
    open_maps: AtomicUsize,
}

impl Drop for BufferState {
    fn drop(&mut self) {
        if let Some(copy) = self.copy.get_mut() {
            OPEN_COPIES.lock().remove(&copy.buffer);
        }
    }
}

/// What a program maps of a buffer that is not in a blob.
struct MappedCopy {
    buffer: ObjectId,
    slot: Slot,
    size: u64,
    is_readback: bool,
}

/// The copies that are mapped, by their buffers.
static OPEN_COPIES: Mutex<BTreeMap<ObjectId, Arc<MappedCopy>>> = Mutex::new(BTreeMap::new());

impl MappedCopy {
    fn fetch(&self) -> Result<(), HResult> {
        let slot = &self.slot;
        let map = Map {
            resource: self.buffer,
            access: MapAccess::READ | MapAccess::WRITE,
            blob: slot.blob(),
            blob_offset: slot.offset(),
            byte_size: self.size,
            d3d12_read_range: NULL_RANGE,
            ..Map::default()
        };
        let reply: MapReply = host().request(ObjectId::NULL, &map, |reply| reply.plain())?;
        reply.result.check()
    }

    /// This waits, as the program may next write the same bytes again.
    fn send(&self) {
        let slot = &self.slot;
        let unmap = Unmap {
            resource: self.buffer,
            blob: slot.blob(),
            blob_offset: slot.offset(),
            byte_size: self.size,
            d3d12_written_range: NULL_RANGE,
            ..Unmap::default()
        };
        host().post(ObjectId::NULL, &unmap);
        host().drain();
    }
}

/// Called before a submission, which may read what the program has written.
pub(crate) fn flush_uploads() {
    for copy in OPEN_COPIES.lock().values().filter(|copy| !copy.is_readback) {
        copy.send();
    }
}

/// Called before the program learns that work has finished, whose results it may then read.
pub(super) fn refresh_readbacks() {
    for copy in OPEN_COPIES.lock().values().filter(|copy| copy.is_readback) {
        // A lost host shows in the next call that has a result.
        let _ = copy.fetch();
    }
}

fn blob_of(heap: &Object) -> Option<&Blob> {
    heap.state::<HeapState>()?.0.get()
}

/// Makes a heap of a new blob, if the program can map it and the host allows that.
fn create_heap_in_blob(device: &Object, mut desc: HeapDesc) -> Option<Arc<Object>> {
    let is_plain = matches!(desc.alignment, 0 | PLACEMENT_ALIGNMENT)
        && !desc
            .flags
            .intersects(HeapFlags::SHARED | HeapFlags::ALLOW_DISPLAY);
    let is_in_system_memory = desc.properties.kind != HeapType::CUSTOM
        || desc.properties.memory_pool_preference == MemoryPool::L0;
    if !desc.properties.is_cpu_visible()
        || !is_in_system_memory
        || !is_plain
        || !(1..=u64::from(u32::MAX)).contains(&desc.size_in_bytes)
    {
        return None;
    }
    let size = desc.size_in_bytes.next_multiple_of(PLACEMENT_ALIGNMENT);
    let (resource, address) = host().create_memory(size.try_into().ok()?).ok()?;
    let create = CreateHeapFromShmem {
        new_id: host().new_id(),
        blob: resource.id,
        offset: 0,
        size: desc.size_in_bytes,
        heap_type: desc.properties.kind,
        heap_flags: desc.flags,
    };
    host()
        .request(device.id, &create, |reply| reply.read::<HResult>())
        .ok()?
        .check()
        .ok()?;

    desc.alignment = PLACEMENT_ALIGNMENT;
    [
        desc.properties.creation_node_mask,
        desc.properties.visible_node_mask,
    ] = [1; _];
    let heap = Object::created(create.new_id, Interface::D3d12Heap, Origin::of(device));
    heap.state::<HeapState>()?.0.get_or_init(|| {
        Box::new(Blob {
            desc,
            address,
            _resource: resource,
        })
    });
    Some(heap)
}

/// Makes a buffer in a heap of its own. If that fails, the host is to make it, or to say why not.
pub(crate) fn create_buffer_in_blob(
    device: &Object,
    properties: HeapProperties,
    flags: HeapFlags,
    mut call: CreatePlacedResource,
) -> Option<Arc<Object>> {
    let size_in_bytes = call.desc.filter(ResourceDesc::is_buffer)?.width;
    let heap = create_heap_in_blob(
        device,
        HeapDesc {
            size_in_bytes,
            properties,
            alignment: 0,
            flags,
        },
    )?;
    call.heap = heap.id();
    call.iid = Some(Interface::D3d12Resource.iid());
    call.resource = Id::new(host().new_id());
    device.ask(&call).check().ok()?;

    let origin = Origin {
        creator: Some(device),
        source: Some(&heap),
    };
    Some(Object::created(
        call.resource.erase(),
        Interface::D3d12Resource,
        origin,
    ))
}

macro_rules! heap_creations {
    ($($name:ident($($session:ident)?),)*) => {$(
        pub(crate) unsafe extern "system" fn $name(
            this: Pointer,
            desc: *const HeapDesc,
            $($session: Option<Pointer>,)?
            iid: *const Guid,
            output: *mut Option<Pointer>,
        ) -> HResult {
            // SAFETY: Direct3D's contract.
            unsafe {
                let wanted = read(desc).filter(|_| !output.is_null());
                match wanted.and_then(|desc| create_heap_in_blob(this.object(), desc)) {
                    Some(heap) => hand_out_as(Some(&heap), iid, output),
                    None => forward::$name(this, desc, $($session,)? iid, output),
                }
            }
        }
    )*};
}

heap_creations! {
    d3d12_device_create_heap(),
    d3d12_device4_create_heap1(session),
}

macro_rules! committed_creations {
    ($($name:ident($desc:ty $(, $session:ident)?),)*) => {$(
        pub(crate) unsafe extern "system" fn $name(
            this: Pointer,
            properties: *const HeapProperties,
            flags: HeapFlags,
            desc: *const $desc,
            initial_state: ResourceStates,
            clear_value: *const c::ClearValue,
            $($session: Option<Pointer>,)?
            iid: *const Guid,
            output: *mut Option<Pointer>,
        ) -> HResult {
            // SAFETY: Direct3D's contract.
            unsafe {
                let call = CreatePlacedResource {
                    desc: read(desc).map(Into::into),
                    initial_state,
                    clear_value: read(clear_value).map(|value| value.decode()),
                    ..Default::default()
                };
                let wanted = read(properties).filter(|_| !output.is_null());
                match wanted.and_then(|properties| create_buffer_in_blob(this.object(), properties, flags, call)) {
                    Some(buffer) => hand_out_as(Some(&buffer), iid, output),
                    None => forward::$name(this, properties, flags, desc, initial_state, clear_value, $($session,)? iid, output),
                }
            }
        }
    )*};
}

committed_creations! {
    d3d12_device_create_committed_resource(ResourceDesc),
    d3d12_device4_create_committed_resource1(ResourceDesc, session),
    d3d12_device8_create_committed_resource2(ResourceDesc1, session),
}

macro_rules! placed_creations {
    ($($name:ident($desc:ty),)*) => {$(
        pub(crate) unsafe extern "system" fn $name(
            this: Pointer,
            heap: Option<Pointer>,
            offset: u64,
            desc: *const $desc,
            initial_state: ResourceStates,
            clear_value: *const c::ClearValue,
            iid: *const Guid,
            output: *mut Option<Pointer>,
        ) -> HResult {
            // SAFETY: Direct3D's contract, and the output has been written.
            unsafe {
                let result = forward::$name(this, heap, offset, desc, initial_state, clear_value, iid, output);
                if let Some(resource) = read(output).flatten()
                    && let Some(state) = resource.object().state::<BufferState>()
                {
                    state.offset.store(offset.try_into().unwrap_or(0), Ordering::Relaxed);
                }
                result
            }
        }
    )*};
}

placed_creations! {
    d3d12_device_create_placed_resource(ResourceDesc),
    d3d12_device8_create_placed_resource1(ResourceDesc1),
}

pub(crate) unsafe extern "system" fn d3d12_heap_get_desc(
    this: Pointer,
    result: *mut HeapDesc,
) -> *mut HeapDesc {
    // SAFETY: Direct3D's contract.
    unsafe {
        match blob_of(this.object()) {
            Some(blob) => write(result, blob.desc),
            None => return forward::d3d12_heap_get_desc(this, result),
        }
    }
    result
}

pub(crate) unsafe extern "system" fn d3d12_resource_get_heap_properties(
    this: Pointer,
    properties: *mut HeapProperties,
    flags: *mut HeapFlags,
) -> HResult {
    // SAFETY: Direct3D's contract.
    unsafe {
        let result = forward::d3d12_resource_get_heap_properties(this, properties, flags);
        if let Some(blob) = this.object().source.as_deref().and_then(blob_of) {
            write(properties, blob.desc.properties);
        }
        result
    }
}

/// Maps a buffer, and returns its address.
pub(crate) fn map_buffer(buffer: &Object) -> Result<*mut u8, HResult> {
    let state = buffer.state::<BufferState>().ok_or(HResult::INVALID_ARG)?;
    if let Some(blob) = buffer.source.as_deref().and_then(blob_of) {
        return Ok(blob
            .address
            .as_ptr()
            .wrapping_add(state.offset.load(Ordering::Relaxed)));
    }

    let mut kept = state.copy.lock();
    let copy = match &*kept {
        Some(copy) => copy.clone(),
        None => {
            let size = buffer.ask_once(&GetDesc {}).0.width;
            let slot = host().slot(size.try_into().map_err(|_| HResult::OUT_OF_MEMORY)?)?;
            let is_readback =
                buffer.ask_once(&GetHeapProperties {}).properties.0.kind == HeapType::READBACK;
            kept.insert(Arc::new(MappedCopy {
                buffer: buffer.id,
                slot,
                size,
                is_readback,
            }))
            .clone()
        }
    };
    // A copy that is mapped already may have bytes that the host lacks.
    if copy.is_readback || state.open_maps.load(Ordering::Relaxed) == 0 {
        copy.fetch()?;
    }
    state.open_maps.fetch_add(1, Ordering::Relaxed);
    let address = copy.slot.as_ptr();
    OPEN_COPIES.lock().insert(buffer.id, copy);
    Ok(address)
}

pub(crate) fn unmap_buffer(buffer: &Object) {
    let Some(state) = buffer.state::<BufferState>() else {
        return;
    };
    let kept = state.copy.lock();
    let Some(copy) = kept
        .as_ref()
        .filter(|_| state.open_maps.load(Ordering::Relaxed) > 0)
    else {
        return;
    };
    if state.open_maps.fetch_sub(1, Ordering::Relaxed) == 1 {
        OPEN_COPIES.lock().remove(&buffer.id);
    }
    if !copy.is_readback {
        copy.send();
    }
}

/// A texture can only be mapped without its address, for the sake of `WriteToSubresource`.
pub(crate) unsafe extern "system" fn d3d12_resource_map(
    this: Pointer,
    subresource: u32,
    _read: *const RangeUint64,
    output: *mut *mut u8,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let resource = unsafe { this.object() };
    let is_visible = resource
        .ask_once(&GetHeapProperties {})
        .properties
        .0
        .is_cpu_visible();
    let mapped = match resource.ask_once(&GetDesc {}).0.is_buffer() {
        true if is_visible && subresource == 0 => map_buffer(resource),
        false if is_visible && output.is_null() => Ok(ptr::null_mut()),
        _ => Err(HResult::INVALID_ARG),
    };
    // SAFETY: Direct3D's contract.
    unsafe { write_or_fail(output, mapped) }
}

/// The range is only a hint, and programs that write give an empty one too.
pub(crate) unsafe extern "system" fn d3d12_resource_unmap(
    this: Pointer,
    _subresource: u32,
    _written: *const RangeUint64,
) {
    // SAFETY: Direct3D's contract.
    unmap_buffer(unsafe { this.object() });
}
