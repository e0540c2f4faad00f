//! One of the library's devices, and the creation of its objects.
//!
//! It has one queue, of the type that takes any work. All of a guest's queues run on that, as they
//! would end up on one Vulkan queue anyway.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;
use std::sync::Arc;

use ash::vk;
use despina_com::{Com, Raw, Ref};
use despina_renderer::Charge;
use despina_vulkan::Gpu;
use despina_wire::neptune::d3d12::{
    CommandQueueDesc, CpuDescriptor, D3d12Feature, DescriptorHeapDesc, DescriptorHeapFlags,
    GpuDescriptor, HeapFlags, HeapProperties, HeapType, ResourceDesc, ResourceStates,
};
use despina_wire::neptune::interfaces::{
    D3d12CommandQueue, D3d12DescriptorHeap, D3d12Device2, D3d12Resource,
};
use despina_wire::neptune::types::Format;
use despina_wire::neptune::{Guid, HResult, Interface, InterfaceType};
use zerocopy::IntoBytes;

use super::load::Vkd3d;
use super::timeline::{GpuObject, Timeline};

pub(crate) struct LibraryDevice {
    pub(super) library: &'static Vkd3d,
    pub(crate) queue: GpuObject<D3d12CommandQueue>,
    device: GpuObject<D3d12Device2>,
    pub(crate) timeline: Arc<Timeline>,
}

impl LibraryDevice {
    pub(crate) fn new(library: &'static Vkd3d, charge: Option<Charge>) -> Result<Self, HResult> {
        let device = library.create_device()?;
        let timeline = Arc::new(match library.borrower() {
            Some(borrower) => Timeline::Shared(borrower.gpu),
            None => Timeline::of_own_gpu(device.get())?,
        });
        let iid = Interface::D3d12CommandQueue.iid();
        let desc = CommandQueueDesc::default();
        // SAFETY: the method stores a new reference to the interface that is asked for.
        let queue =
            unsafe { Com::receive(|made| device.get().create_command_queue(&desc, &iid, made)) }?;
        Ok(Self {
            library,
            queue: GpuObject::new(queue, None, timeline.clone()),
            device: GpuObject::new(device, charge, timeline.clone()),
            timeline,
        })
    }

    #[inline]
    pub(crate) fn get(&self) -> Ref<'_, D3d12Device2> {
        self.device.get()
    }

    /// The Vulkan device, if it is ours.
    pub(crate) fn gpu(&self) -> Option<Gpu> {
        Some(self.library.borrower()?.gpu)
    }

    /// Makes an object, which keeps `charge`.
    ///
    /// # Safety
    /// `call` stores null, nothing, or a new reference to the interface whose IID it is given.
    pub(crate) unsafe fn create<I: InterfaceType>(
        &self,
        charge: Option<Charge>,
        call: impl FnOnce(Ref<'_, D3d12Device2>, &Guid, *mut Raw) -> HResult,
    ) -> Result<GpuObject<I>, HResult> {
        // SAFETY: the caller promises it.
        let com = unsafe { Com::receive(|made| call(self.get(), &I::INTERFACE.iid(), made)) }?;
        Ok(GpuObject::new(com, charge, self.timeline.clone()))
    }

    /// Makes a resource with memory of its own.
    ///
    /// # Safety
    /// The GPU can have a resource of this description.
    pub(crate) unsafe fn create_committed(
        &self,
        properties: &HeapProperties,
        desc: &ResourceDesc,
        state: ResourceStates,
        charge: Option<Charge>,
    ) -> Result<GpuObject<D3d12Resource>, HResult> {
        let flags = HeapFlags::empty();
        // SAFETY: the clear value is optional, and the caller vouches for the description.
        unsafe {
            self.create(charge, |device, iid, made| {
                device.create_committed_resource(
                    properties,
                    flags,
                    desc,
                    state,
                    ptr::null(),
                    iid,
                    made,
                )
            })
        }
    }

    /// Makes a buffer for our own use, in a heap of one of the standard types.
    pub(crate) fn create_buffer(
        &self,
        kind: HeapType,
        size: u64,
        charge: Option<Charge>,
    ) -> Result<GpuObject<D3d12Resource>, HResult> {
        let state = match kind {
            HeapType::UPLOAD => ResourceStates::GENERIC_READ,
            HeapType::READBACK => ResourceStates::COPY_DEST,
            _ => ResourceStates::empty(),
        };
        let desc = ResourceDesc::buffer(size.max(1));
        // SAFETY: a buffer may have any size, if there is memory for it.
        unsafe { self.create_committed(&HeapProperties::of_type(kind), &desc, state, charge) }
    }

    /// The Vulkan format of a texture, if the library runs on our device and has the format.
    pub(crate) fn vulkan_format(&self, format: Format) -> Option<vk::Format> {
        let format = self.library.borrower()?.vulkan_format(format);
        (format != vk::Format::UNDEFINED).then_some(format)
    }

    /// Makes a resource of an image of ours.
    ///
    /// # Safety
    /// The image suits the description, and outlives the resource's use.
    pub(crate) unsafe fn wrap_image(
        &self,
        image: vk::Image,
        desc: ResourceDesc,
    ) -> Result<GpuObject<D3d12Resource>, HResult> {
        let borrower = self.library.borrower().ok_or(HResult::NOT_IMPLEMENTED)?;
        // SAFETY: the device is that library's, and the caller vouches for the rest.
        let com = unsafe { borrower.wrap_image(self.get(), image, desc) }?;
        Ok(GpuObject::new(com, None, self.timeline.clone()))
    }

    /// Asks about a feature, whose struct `data` is.
    ///
    /// # Safety
    /// The feature's struct has no pointers.
    pub(crate) unsafe fn ask(
        &self,
        feature: D3d12Feature,
        data: &mut [u32],
    ) -> Result<(), HResult> {
        let bytes = data.as_mut_bytes();
        let size = bytes.len().try_into().map_err(|_| HResult::INVALID_ARG)?;
        // SAFETY: the library compares the size with the feature's before it touches the data.
        unsafe {
            self.get()
                .check_feature_support(feature, bytes.as_mut_ptr(), size)
        }
        .check()
    }
}

/// One of the library's descriptor heaps.
pub(crate) struct LibraryHeap {
    pub(crate) object: GpuObject<D3d12DescriptorHeap>,
    cpu_start: CpuDescriptor,
    gpu_start: GpuDescriptor,
    increment: u64,
}

impl LibraryHeap {
    /// # Safety
    /// The heap is within Direct3D's limits.
    pub(crate) unsafe fn new(
        device: &LibraryDevice,
        desc: &DescriptorHeapDesc,
    ) -> Result<Self, HResult> {
        let mut cpu_start = CpuDescriptor::default();
        let mut gpu_start = GpuDescriptor::default();
        // SAFETY: the caller vouches for the description, and the getters only write their results.
        unsafe {
            let object: GpuObject<D3d12DescriptorHeap> = device
                .create(None, |device, iid, made| {
                    device.create_descriptor_heap(desc, iid, made)
                })?;
            object
                .get()
                .get_cpu_descriptor_handle_for_heap_start(&mut cpu_start);
            if desc.flags.contains(DescriptorHeapFlags::SHADER_VISIBLE) {
                object
                    .get()
                    .get_gpu_descriptor_handle_for_heap_start(&mut gpu_start);
            }
            let increment = device
                .get()
                .get_descriptor_handle_increment_size(desc.kind)
                .into();
            Ok(Self {
                object,
                cpu_start,
                gpu_start,
                increment,
            })
        }
    }

    /// The library's handle for a descriptor. It is a pointer, so the index must be in the heap.
    #[inline]
    pub(crate) fn cpu(&self, index: usize) -> CpuDescriptor {
        CpuDescriptor(self.cpu_start.0 + index as u64 * self.increment)
    }

    /// The same for shaders, in a heap that they can see.
    #[inline]
    pub(crate) fn gpu(&self, index: usize) -> GpuDescriptor {
        GpuDescriptor(self.gpu_start.0 + index as u64 * self.increment)
    }
}

/// Maps a buffer for as long as `access` runs, and gives that its first `size` bytes.
///
/// # Safety
/// The resource is a buffer of at least that size.
pub(crate) unsafe fn with_mapped<T>(
    buffer: Ref<'_, D3d12Resource>,
    size: usize,
    access: impl FnOnce(&mut [u8]) -> T,
) -> Result<T, HResult> {
    let mut data = ptr::null_mut();
    // SAFETY: a map that succeeds gives all of the buffer. If the GPU writes there meanwhile, the
    // bytes are wrong, but nothing depends on them that is not checked.
    unsafe {
        buffer.map(0, ptr::null(), &mut data).check()?;
        let result = access(std::slice::from_raw_parts_mut(data, size));
        buffer.unmap(0, ptr::null());
        Ok(result)
    }
}
