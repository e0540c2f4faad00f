//! Descriptor heaps, and the calls that write descriptors.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;
use std::sync::Arc;

use despina_ring::{CallError, require};
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::calls::{d3d12_descriptor_heap, d3d12_device};
use despina_wire::neptune::d3d12::{
    ConstantBufferViewDesc, CpuDescriptor, DescriptorHeapDesc, DescriptorHeapType as HeapType,
    GpuAddress, GpuDescriptor,
};
use despina_wire::neptune::{Done, HResult, ObjectId, Wide};

use super::handler::{Handle, counted, present};
use crate::device::Device;
use crate::executor::Executor;
use crate::objects::descriptors::{
    Descriptor, DescriptorHeap, Descriptors, HANDLE_INCREMENT, write_null_view,
};
use crate::objects::resource::CONSTANT_BUFFER_ALIGNMENT;
use crate::objects::views::{TargetView, UnorderedView, check_shader_resource};

const MAX_CONSTANT_BUFFER_SIZE: u32 = 64 << 10;
const MAX_ANISOTROPY: u32 = 16;

impl Handle<'_> for d3d12_device::CreateDescriptorHeap {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = executor.live_device(target)?;
        let desc = *present(&self.desc, "desc")?;
        let charge = device.reserve(DescriptorHeap::memory_size(&desc))?;
        let heap = device
            .descriptor_heaps
            .create(&device.library, desc, charge)?;
        executor.add(self.heap.erase(), heap, self.iid)
    }
}

impl Handle<'_> for d3d12_device::GetDescriptorHandleIncrementSize {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<u32, CallError> {
        executor.objects.device(target)?;
        Ok(HANDLE_INCREMENT)
    }
}

impl Handle<'_> for d3d12_descriptor_heap::GetDesc {
    fn handle(
        &self,
        executor: &mut Executor,
        target: ObjectId,
    ) -> Result<Wide<DescriptorHeapDesc>, CallError> {
        Ok(Wide(executor.objects.descriptor_heap(target)?.desc))
    }
}

impl Handle<'_> for d3d12_descriptor_heap::GetCPUDescriptorHandleForHeapStart {
    fn handle(
        &self,
        executor: &mut Executor,
        target: ObjectId,
    ) -> Result<Wide<CpuDescriptor>, CallError> {
        Ok(Wide(CpuDescriptor(
            executor.objects.descriptor_heap(target)?.start,
        )))
    }
}

impl Handle<'_> for d3d12_descriptor_heap::GetGPUDescriptorHandleForHeapStart {
    fn handle(
        &self,
        executor: &mut Executor,
        target: ObjectId,
    ) -> Result<Wide<GpuDescriptor>, CallError> {
        let heap = executor.objects.descriptor_heap(target)?;
        Ok(Wide(GpuDescriptor(if heap.is_shader_visible() {
            heap.start
        } else {
            0
        })))
    }
}

/// Has `write` make a view at the library's handle. If it fails, the descriptor is a null one.
fn write_view(
    device: &Device,
    handle: CpuDescriptor,
    write: impl FnOnce(CpuDescriptor) -> Result<Descriptor, CallError>,
) -> Result<Done, CallError> {
    let slot = device
        .descriptor_heaps
        .find(handle, 1, HeapType::CBV_SRV_UAV)?;
    let handle = slot.library_handle().ok_or(HResult::FAIL)?;
    let outcome = write(handle);
    if outcome.is_err() {
        // SAFETY: the handle is in a heap for views.
        unsafe { write_null_view(&device.library, handle) };
    }
    slot.set(outcome.clone().unwrap_or_default());
    outcome.map(|_| Done)
}

impl Handle<'_> for d3d12_device::CreateConstantBufferView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        write_view(device, self.descriptor, |handle| {
            let mut view = ConstantBufferViewDesc::default();
            let mut descriptor = Descriptor::Empty;
            if let Some(desc) = self
                .desc
                .filter(|desc| desc.buffer_location.0 != 0 && desc.size_in_bytes != 0)
            {
                let (buffer, offset) = device.resources.buffer_at(desc.buffer_location)?;
                require(
                    offset.is_multiple_of(CONSTANT_BUFFER_ALIGNMENT),
                    "constants start at a multiple of 256 bytes",
                )?;
                // The library cuts the view off where the buffer ends.
                view.buffer_location = GpuAddress(buffer.library_address.0 + offset);
                view.size_in_bytes = desc
                    .size_in_bytes
                    .min(MAX_CONSTANT_BUFFER_SIZE)
                    .next_multiple_of(256);
                descriptor = Descriptor::reading(&buffer);
            }
            // SAFETY: the address is zero or in a buffer, and the handle is in a heap for views.
            unsafe {
                device
                    .library
                    .get()
                    .create_constant_buffer_view(&view, handle)
            };
            Ok(descriptor)
        })
    }
}

impl Handle<'_> for d3d12_device::CreateShaderResourceView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        let resource = executor.objects.resource_or_null(self.resource.erase())?;
        write_view(device, self.descriptor, |handle| {
            match resource {
                Some(resource) => check_shader_resource(&resource.shape, self.desc.as_ref())?,
                None => require(self.desc.is_some(), "a null view has a description")?,
            }
            let desc = self.desc.map(|desc| desc.to_c(&mut Arena::default()));
            let raw = resource.map_or(ptr::null_mut(), |resource| resource.as_raw());
            // SAFETY: the view is within its resource, and the handle is in a heap for views.
            unsafe {
                device.library.get().create_shader_resource_view(
                    raw,
                    desc.as_ref().map_or(ptr::null(), ptr::from_ref),
                    handle,
                )
            };
            Ok(resource.map(Descriptor::reading).unwrap_or_default())
        })
    }
}

impl Handle<'_> for d3d12_device::CreateUnorderedAccessView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        let resource = executor.objects.resource_or_null(self.resource.erase())?;
        let counter = executor
            .objects
            .resource_or_null(self.counter.erase())?
            .filter(|_| resource.is_some());
        write_view(device, self.descriptor, |handle| {
            require(
                resource.is_some() || self.desc.is_some(),
                "a null view has a description",
            )?;
            let view = resource
                .map(|resource| UnorderedView::new(resource, counter, self.desc))
                .transpose()?;
            let desc = self.desc.map(|desc| desc.to_c(&mut Arena::default()));
            let [resource, counter] =
                [resource, counter].map(|it| it.map_or(ptr::null_mut(), |it| it.as_raw()));
            // SAFETY: the view is within its resources, and the handle is in a heap for views.
            unsafe {
                device.library.get().create_unordered_access_view(
                    resource,
                    counter,
                    desc.as_ref().map_or(ptr::null(), ptr::from_ref),
                    handle,
                )
            };
            Ok(view
                .map(Arc::new)
                .map(Descriptor::Unordered)
                .unwrap_or_default())
        })
    }
}

/// Stores a target's view. If that could not be made, the descriptor is a null one.
fn set_target(
    slot: &Descriptors,
    view: Option<Result<TargetView, CallError>>,
) -> Result<Done, CallError> {
    slot.set(Descriptor::Empty);
    if let Some(view) = view {
        slot.set(Descriptor::Target(Arc::new(view?)));
    }
    Ok(Done)
}

impl Handle<'_> for d3d12_device::CreateRenderTargetView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let slot = executor.live_device(target)?.descriptor_heaps.find(
            self.descriptor,
            1,
            HeapType::RTV,
        )?;
        let resource = executor.objects.resource_or_null(self.resource.erase())?;
        set_target(
            &slot,
            resource.map(|resource| TargetView::of_color(resource, self.desc.as_ref())),
        )
    }
}

impl Handle<'_> for d3d12_device::CreateDepthStencilView {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let slot = executor.live_device(target)?.descriptor_heaps.find(
            self.descriptor,
            1,
            HeapType::DSV,
        )?;
        let resource = executor.objects.resource_or_null(self.resource.erase())?;
        set_target(
            &slot,
            resource.map(|resource| TargetView::of_depth(resource, self.desc.as_ref())),
        )
    }
}

impl Handle<'_> for d3d12_device::CreateSampler {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        let slot = device
            .descriptor_heaps
            .find(self.descriptor, 1, HeapType::SAMPLER)?;
        let handle = slot.library_handle().ok_or(HResult::FAIL)?;
        let mut desc = *present(&self.desc, "desc")?;
        desc.max_anisotropy = desc.max_anisotropy.clamp(1, MAX_ANISOTROPY);
        // SAFETY: the handle is in a heap for samplers, and the library checks the enums.
        unsafe { device.library.get().create_sampler(&desc, handle) };
        Ok(Done)
    }
}

impl Handle<'_> for d3d12_device::CopyDescriptorsSimple {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        if self.count > 0 {
            let mut from = device
                .descriptor_heaps
                .find(self.src_start, self.count, self.kind)?;
            let mut to = device
                .descriptor_heaps
                .find(self.dst_start, self.count, self.kind)?;
            to.copy_from(&mut from, &device.library)?;
        }
        Ok(Done)
    }
}

impl<'a> Handle<'a> for d3d12_device::CopyDescriptors<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let device = executor.live_device(target)?;
        let dst_starts = counted(&self.dst_starts, self.num_dst_ranges, "dst_starts")?;
        let src_starts = counted(&self.src_starts, self.num_src_ranges, "src_starts")?;
        let mut destinations = find_ranges(device, dst_starts, self.dst_sizes, self.kind)?
            .into_iter()
            .peekable();
        let mut sources = find_ranges(device, src_starts, self.src_sizes, self.kind)?
            .into_iter()
            .peekable();

        while let (Some(to), Some(from)) = (destinations.peek_mut(), sources.peek_mut()) {
            to.copy_from(from, &device.library)?;
            destinations.next_if(Descriptors::is_empty);
            sources.next_if(Descriptors::is_empty);
        }
        Ok(Done)
    }
}

/// Without sizes, each range is one descriptor. Empty ranges are left out.
fn find_ranges(
    device: &Device,
    starts: &[CpuDescriptor],
    sizes: &[u32],
    kind: HeapType,
) -> Result<Vec<Descriptors>, CallError> {
    /// Twice what a heap that shaders see can have. Ranges may repeat, so their heaps are no limit.
    const MAX_COPIED: u64 = 2_000_000;

    let mut ranges = Vec::new();
    let mut total = 0;
    for (index, &start) in starts.iter().enumerate() {
        let size = sizes.get(index).copied().unwrap_or(1);
        total += u64::from(size);
        require(
            total <= MAX_COPIED,
            "at most two million descriptors are copied",
        )?;
        if size > 0 {
            ranges.push(device.descriptor_heaps.find(start, size, kind)?);
        }
    }
    Ok(ranges)
}
