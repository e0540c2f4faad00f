//! A Direct3D 12 device with one queue and one command list, used as Triton uses them.

use alloc::rc::Rc;
use alloc::vec::Vec;

use despina_wire::gpu::Timeline;
use despina_wire::neptune::calls::{
    d3d12, d3d12_command_queue as queue, d3d12_descriptor_heap as heap, d3d12_device as device,
    d3d12_device_child, d3d12_graphics_command_list as list, d3d12_resource,
};
use despina_wire::neptune::d3d12::{
    CommandListType, CommandQueueDesc, CpuDescriptor, CpuPageProperty, D3d12ResourceBarrier,
    DescriptorHeapDesc, DescriptorHeapFlags, DescriptorHeapType, GpuAddress, GpuDescriptor,
    HeapDesc, HeapFlags, HeapProperties, HeapType, MemoryPool, PLACEMENT_ALIGNMENT,
    PlacedSubresourceFootprint, ResourceDesc, ResourceStates, RootSignatureDesc,
    RootSignatureVersion, TextureCopyLocation,
};
use despina_wire::neptune::interfaces::{
    D3d12CommandAllocator, D3d12CommandQueue, D3d12DescriptorHeap, D3d12Device, D3d12Device9,
    D3d12Fence, D3d12GraphicsCommandList2, D3d12Heap, D3d12Resource, D3d12RootSignature, Unknown,
};
use despina_wire::neptune::transport::{CreateHeapFromShmem, GateWait, Map, MapAccess, Unmap};
use despina_wire::neptune::types::{BindFlags, FeatureLevel, Texture2dDesc};
use despina_wire::neptune::{
    Blob, Call, Guid, HResult, Id, Interface, InterfaceType, Is, ObjectId,
};

use super::device::{Device, agreed_id, texture_desc};
use super::process::Process;
use super::ring::Ring;
use super::sharing::SharedTexture;
use crate::error::check_hresult;
use crate::kernel::{RequestId, Shmem};
use crate::{Error, Result};

/// In place of a range: the whole buffer.
const NULL_RANGE: [u64; 2] = [u64::MAX; 2];
const MAX_ROOT_SIGNATURE_SIZE: u32 = 8 << 10;

/// A buffer that stays mapped.
#[derive(Clone, Copy)]
pub struct MappedBuffer {
    pub id: Id<D3d12Resource>,
    pub address: GpuAddress,
    pub shmem: Shmem,
    /// Whether the GPU works in the blob itself. If not, commands copy it.
    pub is_in_place: bool,
}

#[derive(Clone, Copy)]
pub struct DescriptorHeap {
    pub id: Id<D3d12DescriptorHeap>,
    pub cpu_start: CpuDescriptor,
    pub gpu_start: GpuDescriptor,
    pub increment: u32,
}

impl DescriptorHeap {
    pub fn cpu(&self, index: u32) -> CpuDescriptor {
        CpuDescriptor(self.cpu_start.0 + u64::from(index * self.increment))
    }

    pub fn gpu(&self, index: u32) -> GpuDescriptor {
        GpuDescriptor(self.gpu_start.0 + u64::from(index * self.increment))
    }
}

pub struct Device12 {
    /// The ring and the map pool. It has no Direct3D 11 device.
    pub base: Device,
    pub id: Id<D3d12Device9>,
    pub queue: Id<D3d12CommandQueue>,
    /// It is always open.
    pub list: Id<D3d12GraphicsCommandList2>,
    allocator: Id<D3d12CommandAllocator>,
    fence: Id<D3d12Fence>,
    submissions: u64,
}

impl Device12 {
    /// Creates the process's ring, and a device on it.
    pub fn new(process: &Rc<Process>) -> Result<Self> {
        let mut ring = Ring::new(process, Ring::PRIMARY_SIZE)?;
        let device = process.new_id();
        let create = d3d12::D3D12CreateDevice {
            adapter: Id::NULL,
            minimum_level: FeatureLevel::LEVEL_11_0,
            iid: Some(Interface::D3d12Device.iid()),
            device,
        };
        check_hresult("D3D12CreateDevice", ring.ask(Id::<Unknown>::NULL, &create)?)?;
        Self::on(ring, Id::new(device.erase()))
    }

    /// Finds the device of a resource that someone else made.
    pub fn owning(mut ring: Ring, resource: Id<D3d12Resource>) -> Result<Self> {
        let device = ring.process.new_id();
        let reply = ring.ask(
            resource,
            &d3d12_device_child::GetDevice {
                iid: Some(D3d12Device::INTERFACE.iid()),
                device,
            },
        )?;
        check_hresult("GetDevice", reply.result)?;
        Self::on(ring, agreed_id(device.erase(), reply.device.0.id))
    }

    fn on(ring: Ring, id: Id<D3d12Device9>) -> Result<Self> {
        let base = Device::on(ring, Id::NULL, Id::NULL);
        let mut this = Self {
            base,
            id,
            queue: Id::NULL,
            list: Id::NULL,
            allocator: Id::NULL,
            fence: Id::NULL,
            submissions: 0,
        };
        this.queue = this.create_queue()?;
        this.fence = this.create_fence()?;
        (this.allocator, this.list) = this.create_list(CommandListType::DIRECT)?;
        Ok(this)
    }

    /// Makes a call on the device that returns an object. `call` is given its IID and its id.
    pub fn create<'a, C: Call<'a, Reply = HResult>, I: InterfaceType>(
        &mut self,
        call: impl FnOnce(Option<Guid>, Id<Unknown>) -> C,
    ) -> Result<Id<I>>
    where
        D3d12Device9: Is<C::Target>,
    {
        let id = self.base.process().new_id();
        let result = self
            .base
            .ring
            .ask(self.id, &call(Some(I::INTERFACE.iid()), id))?;
        check_hresult(C::NAME, result)?;
        Ok(Id::new(id.erase()))
    }

    /// Makes a call on the device that returns nothing.
    pub fn call<'a, C: Call<'a>>(&mut self, call: &C) -> Result<()>
    where
        D3d12Device9: Is<C::Target>,
    {
        self.base.ring.send(self.id, call)
    }

    /// Makes a call on the command list.
    pub fn record<'a, C: Call<'a>>(&mut self, call: &C) -> Result<()>
    where
        D3d12GraphicsCommandList2: Is<C::Target>,
    {
        self.base.ring.send(self.list, call)
    }

    pub fn create_queue(&mut self) -> Result<Id<D3d12CommandQueue>> {
        self.create(|iid, queue| device::CreateCommandQueue {
            desc: Some(CommandQueueDesc::default()),
            iid,
            queue,
        })
    }

    pub fn create_fence(&mut self) -> Result<Id<D3d12Fence>> {
        self.create(|iid, fence| device::CreateFence {
            iid,
            fence,
            ..Default::default()
        })
    }

    /// Makes a list that is open.
    pub fn create_list(
        &mut self,
        kind: CommandListType,
    ) -> Result<(Id<D3d12CommandAllocator>, Id<D3d12GraphicsCommandList2>)> {
        let allocator = self.create(|iid, allocator| device::CreateCommandAllocator {
            kind,
            iid,
            allocator,
        })?;
        let list = self.create(|iid, list| device::CreateCommandList {
            kind,
            allocator,
            iid,
            list,
            ..Default::default()
        })?;
        Ok((allocator, list))
    }

    /// Has the host serialise a root signature, and creates that.
    pub fn root_signature(
        &mut self,
        desc: RootSignatureDesc<'_>,
    ) -> Result<Id<D3d12RootSignature>> {
        let serialize = d3d12::D3D12SerializeRootSignature {
            desc: Some(desc),
            version: RootSignatureVersion::V1_0,
            blob_size: Some(MAX_ROOT_SIGNATURE_SIZE),
            message_size: None,
        };
        let reply = self.base.ring.ask(Id::<Unknown>::NULL, &serialize)?;
        check_hresult("Serialising a root signature", reply.result)?;
        let (blob, blob_length) = (Blob(&reply.blob.0), reply.blob.0.len() as u64);
        self.create(|iid, root_signature| device::CreateRootSignature {
            node_mask: 0,
            blob,
            blob_length,
            iid,
            root_signature,
        })
    }

    /// Shaders can see a heap of views or of samplers.
    pub fn descriptor_heap(
        &mut self,
        kind: DescriptorHeapType,
        num_descriptors: u32,
    ) -> Result<DescriptorHeap> {
        let mut flags = DescriptorHeapFlags::empty();
        flags.set(
            DescriptorHeapFlags::SHADER_VISIBLE,
            matches!(
                kind,
                DescriptorHeapType::CBV_SRV_UAV | DescriptorHeapType::SAMPLER
            ),
        );
        let desc = Some(DescriptorHeapDesc {
            kind,
            num_descriptors,
            flags,
            node_mask: 0,
        });
        let id = self.create(|iid, heap| device::CreateDescriptorHeap { desc, iid, heap })?;

        let ring = &mut self.base.ring;
        Ok(DescriptorHeap {
            id,
            cpu_start: ring
                .ask(id, &heap::GetCPUDescriptorHandleForHeapStart {})?
                .0,
            gpu_start: ring
                .ask(id, &heap::GetGPUDescriptorHandleForHeapStart {})?
                .0,
            increment: ring.ask(self.id, &device::GetDescriptorHandleIncrementSize { kind })?,
        })
    }

    /// Makes a resource in the GPU's own memory, in the common state.
    pub fn resource(
        &mut self,
        desc: ResourceDesc,
        heap_flags: HeapFlags,
    ) -> Result<Id<D3d12Resource>> {
        let properties = Some(HeapProperties::of_type(HeapType::DEFAULT));
        self.create(|iid, resource| device::CreateCommittedResource {
            properties,
            heap_flags,
            desc: Some(desc),
            iid,
            resource,
            ..Default::default()
        })
    }

    /// Makes a texture that the compositor can open with Direct3D 11.
    pub fn shared_texture(
        &mut self,
        desc: ResourceDesc,
    ) -> Result<(Id<D3d12Resource>, SharedTexture)> {
        let id = self.resource(
            desc,
            HeapFlags::SHARED | HeapFlags::ALLOW_DISPLAY | HeapFlags::LINEAR_EXPORT,
        )?;
        Ok((id, self.base.share(Id::new(id.erase()), as_d3d11(&desc))?))
    }

    /// Makes a heap of a new blob, or else an ordinary one, with a buffer over all of it.
    pub fn mapped_buffer(&mut self, size: usize) -> Result<MappedBuffer> {
        let size_in_bytes = (size as u64).next_multiple_of(PLACEMENT_ALIGNMENT);
        let shmem = self.base.ring.new_pool(
            size_in_bytes
                .try_into()
                .map_err(|_| Error::NoRoom("a buffer"))?,
        )?;
        let mut heap: Id<D3d12Heap> = self.base.process().new_id();
        let from_blob = CreateHeapFromShmem {
            new_id: heap.erase(),
            blob: shmem.resource,
            offset: 0,
            size: size_in_bytes,
            heap_type: HeapType::CUSTOM,
            heap_flags: HeapFlags::empty(),
        };
        let is_in_place = self.base.ring.request(self.id.erase(), &from_blob)? == HResult::OK;
        if !is_in_place {
            let properties = HeapProperties {
                cpu_page_property: CpuPageProperty::WRITE_BACK,
                memory_pool_preference: MemoryPool::L0,
                ..HeapProperties::of_type(HeapType::CUSTOM)
            };
            let desc = Some(HeapDesc {
                size_in_bytes,
                properties,
                ..HeapDesc::default()
            });
            heap = self.create(|iid, heap| device::CreateHeap { desc, iid, heap })?;
        }

        let desc = Some(ResourceDesc::buffer(size as u64));
        let id = self.create(|iid, resource| device::CreatePlacedResource {
            heap,
            desc,
            iid,
            resource,
            ..Default::default()
        })?;
        self.base.release(heap)?;
        let address = self
            .base
            .ring
            .ask(id, &d3d12_resource::GetGPUVirtualAddress {})?
            .0;
        Ok(MappedBuffer {
            id,
            address,
            shmem,
            is_in_place,
        })
    }

    /// Makes a mapped buffer with these contents.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<MappedBuffer> {
        let buffer = self.mapped_buffer(bytes.len())?;
        if buffer.is_in_place {
            buffer.shmem.memory.write(0, bytes);
            return Ok(buffer);
        }
        self.map(&buffer, MapAccess::WRITE)?;
        buffer.shmem.memory.write(0, bytes);
        let unmap = Unmap {
            resource: buffer.id.erase(),
            blob: buffer.shmem.resource,
            byte_size: bytes.len() as u64,
            d3d12_written_range: NULL_RANGE,
            ..Unmap::default()
        };
        self.base.ring.post(ObjectId::NULL, &unmap)?;
        Ok(buffer)
    }

    /// The first `size` bytes of a buffer that the GPU has finished with.
    pub fn read(&mut self, buffer: &MappedBuffer, size: usize) -> Result<Vec<u8>> {
        if !buffer.is_in_place {
            self.map(buffer, MapAccess::READ)?;
        }
        Ok(buffer.shmem.memory.part(0, size).to_vec())
    }

    fn map(&mut self, buffer: &MappedBuffer, access: MapAccess) -> Result<()> {
        let map = Map {
            resource: buffer.id.erase(),
            access,
            blob: buffer.shmem.resource,
            d3d12_read_range: NULL_RANGE,
            ..Map::default()
        };
        self.base.ring.post(ObjectId::NULL, &map)?;
        self.base.ring.drain()
    }

    pub fn transition(
        &mut self,
        resource: Id<D3d12Resource>,
        before: ResourceStates,
        after: ResourceStates,
    ) -> Result<()> {
        let barriers = alloc::vec![D3d12ResourceBarrier::transition(resource, before, after)];
        self.record(&list::ResourceBarrier {
            num_barriers: 1,
            barriers,
        })
    }

    /// Executes the list, and opens it again. Returns a request that is answered when the GPU has
    /// finished.
    pub fn submit(&mut self) -> Result<RequestId> {
        self.submissions += 1;
        let (fence, value) = (self.fence, self.submissions);
        let ring = &mut self.base.ring;
        check_hresult("Close", ring.ask(self.list, &list::Close {})?)?;
        ring.send(
            self.queue,
            &queue::ExecuteCommandLists {
                num_lists: 1,
                lists: &[self.list.upcast()],
            },
        )?;
        ring.send(self.queue, &queue::Signal { fence, value })?;
        ring.send(
            self.list,
            &list::Reset {
                allocator: self.allocator,
                initial_state: Id::NULL,
            },
        )?;

        // The next virtio-gpu fence on this timeline is held back until the fence has the value.
        let timeline = ring.process.next_event_timeline();
        ring.post(
            ObjectId::NULL,
            &GateWait {
                fence: fence.erase(),
                value,
                timeline: Timeline(timeline.into()),
                padding: 0,
            },
        )?;
        ring.process.transport.submit(timeline, &[])
    }

    /// Executes the list, and waits for it.
    pub fn finish(&mut self) -> Result<()> {
        let request = self.submit()?;
        self.base.process().adapter().wait(request)?.check()?;
        check_hresult(
            "The device",
            self.base
                .ring
                .ask(self.id, &device::GetDeviceRemovedReason {})?,
        )
    }

    /// How a texture's first level lies in a buffer, and the size of that.
    pub fn footprint(&mut self, desc: ResourceDesc) -> Result<(PlacedSubresourceFootprint, usize)> {
        let reply = self.base.ring.ask(
            self.id,
            &device::GetCopyableFootprints {
                desc: Some(desc),
                num_subresources: 1,
                ..Default::default()
            },
        )?;
        let size = reply
            .total_bytes
            .0
            .try_into()
            .ok()
            .filter(|&size| size != usize::MAX);
        let found = reply.layouts.first().copied().zip(size);
        found.ok_or(Error::Call("GetCopyableFootprints", HResult::INVALID_ARG))
    }

    /// Reads the first level of a texture that is in the common state, tightly packed.
    pub fn read_texture(&mut self, texture: Id<D3d12Resource>) -> Result<(Texture2dDesc, Vec<u8>)> {
        let desc = self.base.ring.ask(texture, &d3d12_resource::GetDesc {})?.0;
        let (placed, size) = self.footprint(desc)?;
        let Some(packing) = desc
            .format
            .packing()
            .filter(|_| desc.sample_desc.count == 1)
        else {
            return Err(Error::Call("Reading a texture", HResult::INVALID_ARG));
        };
        let buffer = self.mapped_buffer(size)?;
        self.transition(
            texture,
            ResourceStates::empty(),
            ResourceStates::COPY_SOURCE,
        )?;
        self.record(&list::CopyTextureRegion {
            dst: Some(TextureCopyLocation::footprint(buffer.id, placed)),
            src: Some(TextureCopyLocation::subresource(texture, 0)),
            ..Default::default()
        })?;
        self.transition(
            texture,
            ResourceStates::COPY_SOURCE,
            ResourceStates::empty(),
        )?;
        self.finish()?;

        let padded = self.read(&buffer, size)?;
        self.base.release(buffer.id)?;
        self.base.process().transport.close(buffer.shmem.resource)?;
        let row_size = packing
            .row_bytes(placed.footprint.width)
            .try_into()
            .unwrap_or(usize::MAX);
        let rows = padded.chunks(placed.footprint.row_pitch as usize);
        Ok((
            as_d3d11(&desc),
            rows.flat_map(|row| row.iter().take(row_size))
                .copied()
                .collect(),
        ))
    }
}

/// A texture's first level, as Direct3D 11 would describe it.
fn as_d3d11(desc: &ResourceDesc) -> Texture2dDesc {
    let bind_flags = BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET;
    texture_desc(
        desc.width.try_into().unwrap_or(0),
        desc.height,
        desc.format,
        bind_flags,
    )
}
