//! Descriptor heaps, and the handles that a guest has for their descriptors.
//!
//! The library's handles are pointers. A guest's are numbers of ours, which fit in a 32-bit
//! program's, and are the same for the CPU and for shaders.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;
use std::sync::{Arc, Weak};

use despina_renderer::Charge;
use despina_ring::{CallError, require};
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::d3d12::{
    CpuDescriptor, D3d12ShaderResourceViewDesc, D3d12SrvDimension, DescriptorHeapDesc,
    DescriptorHeapFlags, DescriptorHeapType, IDENTITY_MAPPING, SrvRange, Tex2dSrv,
};
use despina_wire::neptune::types::Format;
use parking_lot::Mutex;

use super::address_space::AddressSpace;
use super::resource::Resource;
use super::views::{TargetView, UnorderedView};
use crate::library::{LibraryDevice, LibraryHeap};

/// The distance between the handles of neighbours, in every type of heap.
pub(crate) const HANDLE_INCREMENT: u32 = 32;

/// The most that shaders can see in one heap.
const MAX_VISIBLE_VIEWS: u32 = 1_000_000;
const MAX_VISIBLE_SAMPLERS: u32 = 2048;

/// The memory of a descriptor and its view, here, in the library and in the driver.
const DESCRIPTOR_SIZE: u64 = 512;

/// What we know of a descriptor.
#[derive(Clone, Default)]
pub(crate) enum Descriptor {
    /// It leads to no resource.
    #[default]
    Empty,
    Read(Weak<Resource>),
    Unordered(Arc<UnorderedView>),
    Target(Arc<TargetView>),
}

impl Descriptor {
    /// A constant buffer view or a shader resource view.
    pub(crate) fn reading(resource: &Arc<Resource>) -> Self {
        Self::Read(resource.for_view())
    }

    /// Whether the library's descriptor leads to a resource that the guest has released.
    fn is_stale(&self) -> bool {
        let is_released = |resource: &Weak<Resource>| resource.strong_count() == 0;
        match self {
            Self::Read(resource) => is_released(resource),
            Self::Unordered(view) => {
                is_released(&view.resource) || view.counter.iter().any(is_released)
            }
            Self::Empty | Self::Target(_) => false,
        }
    }
}

pub(crate) struct DescriptorHeap {
    pub(crate) desc: DescriptorHeapDesc,
    /// The handle of the first descriptor.
    pub(crate) start: u64,
    /// A heap for render targets or depth buffers is ours alone.
    pub(crate) library: Option<LibraryHeap>,
    descriptors: Mutex<Vec<Descriptor>>,
    all: Arc<DescriptorHeaps>,
    _charge: Charge,
}

impl DescriptorHeap {
    pub(crate) fn memory_size(desc: &DescriptorHeapDesc) -> u64 {
        u64::from(desc.num_descriptors) * DESCRIPTOR_SIZE
    }

    pub(crate) fn is_shader_visible(&self) -> bool {
        self.desc
            .flags
            .contains(DescriptorHeapFlags::SHADER_VISIBLE)
    }

    /// The index of the descriptor that has a handle, if it is in this heap.
    #[inline]
    pub(crate) fn index_of(&self, handle: u64) -> Option<usize> {
        let offset = u32::try_from(handle.checked_sub(self.start)?).ok()?;
        let index = offset / HANDLE_INCREMENT;
        let is_inside =
            offset.is_multiple_of(HANDLE_INCREMENT) && index < self.desc.num_descriptors;
        is_inside.then_some(index as usize)
    }

    fn erase_stale_descriptors(&self, device: &LibraryDevice) {
        let Some(library) = &self.library else {
            return;
        };
        for (index, descriptor) in self.descriptors.lock().iter_mut().enumerate() {
            if descriptor.is_stale() {
                *descriptor = Descriptor::Empty;
                // SAFETY: the descriptor held a view, so it is in a heap for those.
                unsafe { write_null_view(device, library.cpu(index)) };
            }
        }
    }
}

impl Drop for DescriptorHeap {
    fn drop(&mut self) {
        self.all.0.lock().remove(self.start);
    }
}

/// # Safety
/// The handle is the library's, in a heap for views.
pub(crate) unsafe fn write_null_view(device: &LibraryDevice, handle: CpuDescriptor) {
    let desc = D3d12ShaderResourceViewDesc {
        format: Format::R8G8B8A8_UNORM,
        view_dimension: D3d12SrvDimension::TEXTURE2D,
        shader4_component_mapping: IDENTITY_MAPPING,
        range: SrvRange::Plane(Tex2dSrv {
            mip_levels: 1,
            ..Tex2dSrv::default()
        }),
    };
    let desc = desc.to_c(&mut Arena::default());
    // SAFETY: a null view has no resource, and the caller vouches for the handle.
    unsafe {
        device
            .get()
            .create_shader_resource_view(ptr::null_mut(), &desc, handle)
    };
}

/// Neighbouring descriptors, all within one heap.
pub(crate) struct Descriptors {
    heap: Arc<DescriptorHeap>,
    first: usize,
    count: usize,
}

impl Descriptors {
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The library's handle for the first, in a heap for views or samplers.
    pub(crate) fn library_handle(&self) -> Option<CpuDescriptor> {
        Some(self.heap.library.as_ref()?.cpu(self.first))
    }

    pub(crate) fn get(&self, index: usize) -> Descriptor {
        self.heap.descriptors.lock()[self.first..][..self.count][index].clone()
    }

    /// Notes what the first now is. The caller has written the library's.
    pub(crate) fn set(&self, descriptor: Descriptor) {
        self.heap.descriptors.lock()[self.first] = descriptor;
    }

    /// Copies as many as both have from `source`, and takes those off the front of both.
    pub(crate) fn copy_from(
        &mut self,
        source: &mut Self,
        device: &LibraryDevice,
    ) -> Result<(), CallError> {
        let kind = self.heap.desc.kind;
        require(kind == source.heap.desc.kind, "the heaps are of one type")?;
        let count = self.count.min(source.count);

        let mut descriptors = self.heap.descriptors.lock();
        if Arc::ptr_eq(&self.heap, &source.heap) {
            for offset in 0..count {
                descriptors[self.first + offset] = descriptors[source.first + offset].clone();
            }
        } else {
            let copied = source.heap.descriptors.lock();
            descriptors[self.first..][..count].clone_from_slice(&copied[source.first..][..count]);
        }
        drop(descriptors);

        if let Some((to, from)) = self.library_handle().zip(source.library_handle()) {
            let count = count.try_into().unwrap_or(0);
            // SAFETY: both ranges are within heaps of this type.
            unsafe { device.get().copy_descriptors_simple(count, to, from, kind) };
        }
        for range in [self, source] {
            range.first += count;
            range.count -= count;
        }
        Ok(())
    }
}

/// All of one device's descriptor heaps.
pub(crate) struct DescriptorHeaps(Mutex<AddressSpace<Weak<DescriptorHeap>>>);

impl DescriptorHeaps {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(AddressSpace::new(u32::BITS))))
    }

    pub(crate) fn create(
        self: &Arc<Self>,
        device: &LibraryDevice,
        desc: DescriptorHeapDesc,
        charge: Charge,
    ) -> Result<Arc<DescriptorHeap>, CallError> {
        let (is_librarys, max_visible) = match desc.kind {
            DescriptorHeapType::CBV_SRV_UAV => (true, MAX_VISIBLE_VIEWS),
            DescriptorHeapType::SAMPLER => (true, MAX_VISIBLE_SAMPLERS),
            DescriptorHeapType::RTV | DescriptorHeapType::DSV => (false, 0),
            _ => return Err(CallError::Unmet("the heap's type is known")),
        };
        let is_visible = desc.flags.contains(DescriptorHeapFlags::SHADER_VISIBLE);
        require(
            !is_visible || (1..=max_visible).contains(&desc.num_descriptors),
            "shaders can see that many descriptors",
        )?;
        let size = u64::from(desc.num_descriptors) * u64::from(HANDLE_INCREMENT);
        let handles = self
            .0
            .lock()
            .find_room(size)
            .ok_or(CallError::Limit("descriptors"))?;

        let library_desc = DescriptorHeapDesc {
            node_mask: 0,
            ..desc
        };
        // SAFETY: the heap is within the limits.
        let library = is_librarys.then(|| unsafe { LibraryHeap::new(device, &library_desc) });
        let heap = Arc::new(DescriptorHeap {
            desc,
            start: handles.start,
            library: library.transpose()?,
            descriptors: Mutex::new(vec![Descriptor::Empty; desc.num_descriptors as usize]),
            all: self.clone(),
            _charge: charge,
        });
        self.0.lock().insert(handles, Arc::downgrade(&heap));
        Ok(heap)
    }

    pub(crate) fn heap_of(&self, handle: u64) -> Option<Arc<DescriptorHeap>> {
        self.0.lock().get(handle)?.0.upgrade()
    }

    /// `count` descriptors from `handle` on, in a heap of this type.
    pub(crate) fn find(
        &self,
        CpuDescriptor(handle): CpuDescriptor,
        count: u32,
        kind: DescriptorHeapType,
    ) -> Result<Descriptors, CallError> {
        let found = self.heap_of(handle).and_then(|heap| {
            let first = heap.index_of(handle)?;
            let count = count as usize;
            let fits =
                heap.desc.kind == kind && first + count <= heap.desc.num_descriptors as usize;
            fits.then_some(Descriptors { heap, first, count })
        });
        found.ok_or(CallError::Unmet(
            "the descriptors are in a heap of the right type",
        ))
    }

    /// Makes every descriptor of a released resource a null one.
    pub(crate) fn erase_stale_descriptors(&self, device: &LibraryDevice) {
        let heaps: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        for heap in heaps {
            heap.erase_stale_descriptors(device);
        }
    }
}
