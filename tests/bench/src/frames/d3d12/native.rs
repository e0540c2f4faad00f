//! The calls made straight to vkd3d, which has a Vulkan device of its own. The process ends soon
//! after, so nothing is released.

#![expect(unsafe_code, reason = "calls vkd3d")]

use std::path::Path;
use std::{mem, ptr, slice};

use anyhow::{Result, anyhow, bail};
use despina_com::d3d12::Blob;
use despina_com::{Com, Raw, Ref};
use despina_driver::neptune::DescriptorHeap;
use despina_test_image::script::FRAMES_IN_FLIGHT;
use despina_wire::neptune::c::{self, Arena, ToC};
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::interfaces::*;
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Bool, Call, Command, EventToken, Guid, HResult, Reader, Wire};
use libloading::Library;

use super::side::Side;
use crate::frames::direct::{Arguments, NULL, PreparedCall, kept};

/// A list's own methods follow those that it inherits.
const FIRST_LIST_SLOT: usize = 9;

/// `struct vkd3d_instance_create_info`, with the one function that it needs.
#[repr(C)]
struct InstanceInfo {
    head: [usize; 2],
    signal_event: extern "C" fn(Raw) -> HResult,
    threads: [usize; 2],
    wchar_size: usize,
    rest: [usize; 3],
}

/// `struct vkd3d_device_create_info`.
#[repr(C)]
struct DeviceInfo<'a> {
    head: [usize; 2],
    minimum_level: FeatureLevel,
    instance: usize,
    instance_info: &'a InstanceInfo,
    rest: [usize; 5],
}

type CreateDevice = unsafe extern "C" fn(&DeviceInfo<'_>, &Guid, *mut Raw) -> HResult;
type Serialize = unsafe extern "C" fn(
    &c::RootSignatureDesc,
    RootSignatureVersion,
    *mut Raw,
    *mut Raw,
) -> HResult;

fn check(result: HResult) -> Result<()> {
    result
        .check()
        .map_err(|result| anyhow!("vkd3d failed with {result:?}"))
}

/// # Safety
/// `call` stores a new reference to the interface whose IID it is given.
unsafe fn create<I: InterfaceType>(
    call: impl FnOnce(&Guid, *mut Raw) -> HResult,
) -> Result<Ref<'static, I>> {
    // SAFETY: the caller promises it.
    let object = unsafe { Com::<I>::receive(|made| call(&I::INTERFACE.iid(), made)) };
    let object = object.map_err(|result| anyhow!("vkd3d failed with {result:?}"))?;
    Ok(Box::leak(Box::new(object)).get())
}

/// On this side, an object's id is its address.
fn id<I>(object: Ref<'_, I>) -> Id<I> {
    Id::new(ObjectId(object.as_raw().expose_provenance() as u64))
}

fn raw<I>(id: Id<I>) -> Raw {
    ptr::with_exposed_provenance_mut(id.erase().0.try_into().unwrap_or(0))
}

pub(super) struct Native {
    serialize: Serialize,
    device: Ref<'static, D3d12Device>,
    queue: Ref<'static, D3d12CommandQueue>,
    list: Ref<'static, D3d12GraphicsCommandList>,
    /// The open list has the first.
    allocators: Vec<Ref<'static, D3d12CommandAllocator>>,
    fence: Ref<'static, D3d12Fence>,
    submissions: u64,
}

impl Native {
    pub(super) fn new(library: &Path) -> Result<Self> {
        extern "C" fn no_events(_: Raw) -> HResult {
            HResult::NOT_IMPLEMENTED
        }
        let instance_info = &InstanceInfo {
            head: [0; _],
            signal_event: no_events,
            threads: [0; _],
            wchar_size: 2,
            rest: [0; _],
        };
        let info = DeviceInfo {
            head: [1, 0],
            minimum_level: FeatureLevel::LEVEL_11_0,
            instance: 0,
            instance_info,
            rest: [0; _],
        };
        let kind = CommandListType::DIRECT;
        // SAFETY: each call has the arguments of Direct3D's or vkd3d's headers. The library is loaded
        // for good.
        unsafe {
            let library = Box::leak(Box::new(Library::new(library)?));
            let create_device = *library.get::<CreateDevice>(b"vkd3d_create_device")?;
            let device = create::<D3d12Device>(|iid, made| create_device(&info, iid, made))?;
            let allocators = (0..=FRAMES_IN_FLIGHT)
                .map(|_| create(|iid, made| device.create_command_allocator(kind, iid, made)));
            let allocators: Vec<Ref<'_, D3d12CommandAllocator>> =
                allocators.collect::<Result<_>>()?;
            Ok(Self {
                serialize: *library.get(b"vkd3d_serialize_root_signature")?,
                device,
                queue: create(|iid, made| {
                    device.create_command_queue(&CommandQueueDesc::default(), iid, made)
                })?,
                list: create(|iid, made| {
                    device.create_command_list(0, kind, allocators[0].as_raw(), NULL, iid, made)
                })?,
                allocators,
                fence: create(|iid, made| device.create_fence(0, 0, iid, made))?,
                submissions: 0,
            })
        }
    }

    fn resource(
        &self,
        kind: HeapType,
        desc: ResourceDesc,
        state: ResourceStates,
    ) -> Result<Ref<'static, D3d12Resource>> {
        let properties = HeapProperties::of_type(kind);
        // SAFETY: the description is valid.
        unsafe {
            create(|iid, made| {
                self.device.create_committed_resource(
                    &properties,
                    HeapFlags::empty(),
                    &desc,
                    state,
                    ptr::null(),
                    iid,
                    made,
                )
            })
        }
    }

    /// Executes the list, waits until at most `in_flight` are unfinished, and opens it again.
    fn submit(&mut self, in_flight: usize) -> Result<()> {
        self.submissions += 1;
        self.allocators.rotate_left(1);
        // SAFETY: the next allocator's last list has finished. With no event, the fence itself waits.
        unsafe {
            check(self.list.close())?;
            self.queue.execute_command_lists(1, &self.list.as_raw());
            check(self.queue.signal(self.fence.as_raw(), self.submissions))?;
            check(self.fence.set_event_on_completion(
                self.submissions.saturating_sub(in_flight as u64),
                EventToken(0),
            ))?;
            check(self.allocators[0].reset())?;
            check(self.list.reset(self.allocators[0].as_raw(), NULL))
        }
    }

    fn prepare_call(&self, command: Command<'_>) -> Result<PreparedCall> {
        let (kind, this) = (command.header.kind, self.list.as_raw());
        let slot = FIRST_LIST_SLOT + usize::from(kind.0.to_le_bytes()[0]);
        macro_rules! calls {
            ($call:ident; $($type:ty => $arguments:expr;)*) => {$(
                if kind == <$type>::TYPE {
                    let $call = <$type>::decode(&mut Reader::new(command.body))?;
                    let arguments = $arguments;
                    // SAFETY: these are the method's arguments, and all that they point to is kept.
                    return Ok(Box::new(move || _ = unsafe { arguments.pass_to(this, slot) }));
                }
            )*};
        }
        calls! { c;
            list::ResourceBarrier => (c.num_barriers, kept(&c.barriers.iter().filter_map(transition).collect::<Vec<_>>()));
            list::ClearRenderTargetView => (c.view, kept(&c.color), 0_u32, NULL);
            list::OMSetRenderTargets => (c.num_targets, kept(&c.targets), Bool::FALSE, NULL);
            list::RSSetViewports => (c.num_viewports, kept(c.viewports));
            list::RSSetScissorRects => (c.num_rects, kept(c.rects));
            list::SetDescriptorHeaps => (1_u32, kept(&[raw(c.heaps[0])]));
            list::SetGraphicsRootSignature => (raw(c.root_signature),);
            list::SetPipelineState => (raw(c.pipeline_state),);
            list::SetGraphicsRootConstantBufferView => (c.index, c.address);
            list::SetGraphicsRootDescriptorTable => (c.index, c.base_descriptor);
            list::IASetPrimitiveTopology => (c.topology,);
            list::IASetIndexBuffer => (kept(c.view.as_slice()),);
            list::IASetVertexBuffers => (c.start_slot, c.num_views, kept(&c.views));
            list::DrawIndexedInstanced => (c.index_count_per_instance, c.instance_count, 0_u32, 0_i32, 0_u32);
        }
        bail!("the baseline cannot make the call {kind:?}")
    }
}

fn transition(barrier: &D3d12ResourceBarrier) -> Option<c::D3d12ResourceBarrier> {
    let BarrierDetails::Transition(it) = barrier.details else {
        return None;
    };
    Some(c::D3d12ResourceBarrier::transition(
        raw(it.resource),
        it.subresource,
        it.state_before,
        it.state_after,
    ))
}

/// # Safety
/// The buffer is one that the CPU can reach, and has that size.
unsafe fn map(buffer: Ref<'static, D3d12Resource>, size: usize) -> Result<&'static mut [u8]> {
    let mut data = ptr::null_mut();
    // SAFETY: the caller promises it, and the buffer is never unmapped.
    unsafe {
        check(buffer.map(0, ptr::null(), &mut data))?;
        Ok(slice::from_raw_parts_mut(data, size))
    }
}

impl Side for Native {
    type Frame = Vec<PreparedCall>;

    fn list(&self) -> ObjectId {
        id(self.list).erase()
    }

    fn root_signature(&mut self, desc: RootSignatureDesc<'_>) -> Result<Id<D3d12RootSignature>> {
        let mut arena = Arena::default();
        let desc = desc.to_c(&mut arena);
        // SAFETY: the description is valid, and the function stores a blob.
        unsafe {
            let blob = Com::<Blob>::receive(|made| {
                (self.serialize)(&desc, RootSignatureVersion::V1_0, made, ptr::null_mut())
            });
            let blob = blob.map_err(|result| anyhow!("serialising failed with {result:?}"))?;
            let bytes = blob.get().bytes();
            create(|iid, made| {
                self.device
                    .create_root_signature(0, bytes.as_ptr(), bytes.len() as u64, iid, made)
            })
            .map(id)
        }
    }

    fn pipeline(&mut self, desc: GraphicsPipelineStateDesc<'_>) -> Result<Id<D3d12PipelineState>> {
        let arena = &mut Arena::default();
        let desc = c::GraphicsPipelineStateDesc {
            root_signature: raw(desc.root_signature),
            vs: desc.vs.to_c(arena),
            ps: desc.ps.to_c(arena),
            input_layout: desc.input_layout.to_c(arena),
            blend_state: desc.blend_state,
            sample_mask: desc.sample_mask,
            rasterizer_state: desc.rasterizer_state,
            primitive_topology_type: desc.primitive_topology_type,
            num_render_targets: desc.num_render_targets,
            rtv_formats: desc.rtv_formats,
            sample_desc: desc.sample_desc,
            // SAFETY: the rest is numbers and pointers, for which zero means none.
            ..unsafe { mem::zeroed() }
        };
        // SAFETY: the description is valid.
        unsafe { create(|iid, made| self.device.create_graphics_pipeline_state(&desc, iid, made)) }
            .map(id)
    }

    fn descriptor_heap(
        &mut self,
        kind: DescriptorHeapType,
        num_descriptors: u32,
    ) -> Result<DescriptorHeap> {
        let mut desc = DescriptorHeapDesc {
            kind,
            num_descriptors,
            ..Default::default()
        };
        desc.flags.set(
            DescriptorHeapFlags::SHADER_VISIBLE,
            kind == DescriptorHeapType::CBV_SRV_UAV,
        );
        let (mut cpu_start, mut gpu_start) = Default::default();
        // SAFETY: the description is valid, and the getters only write their results.
        unsafe {
            let heap = create::<D3d12DescriptorHeap>(|iid, made| {
                self.device.create_descriptor_heap(&desc, iid, made)
            })?;
            heap.get_cpu_descriptor_handle_for_heap_start(&mut cpu_start);
            heap.get_gpu_descriptor_handle_for_heap_start(&mut gpu_start);
            Ok(DescriptorHeap {
                id: id(heap),
                cpu_start,
                gpu_start,
                increment: self.device.get_descriptor_handle_increment_size(kind),
            })
        }
    }

    fn texture(&mut self, desc: ResourceDesc, view: CpuDescriptor) -> Result<Id<D3d12Resource>> {
        let texture = self.resource(HeapType::DEFAULT, desc, ResourceStates::empty())?;
        // SAFETY: the descriptor is in a heap for render targets.
        unsafe {
            self.device
                .create_render_target_view(texture.as_raw(), ptr::null(), view)
        };
        Ok(id(texture))
    }

    fn shader_view(&mut self, texture: Id<D3d12Resource>, view: CpuDescriptor) -> Result<()> {
        // SAFETY: the descriptor is in a heap for views.
        unsafe {
            self.device
                .create_shader_resource_view(raw(texture), ptr::null(), view)
        };
        Ok(())
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<GpuAddress> {
        let buffer = self.resource(
            HeapType::UPLOAD,
            ResourceDesc::buffer(bytes.len() as u64),
            ResourceStates::GENERIC_READ,
        )?;
        // SAFETY: the buffer has just been made so.
        unsafe {
            map(buffer, bytes.len())?.copy_from_slice(bytes);
            Ok(buffer.get_gpu_virtual_address())
        }
    }

    fn prepare(&mut self, commands: &[u32]) -> Result<Self::Frame> {
        Command::iter(commands)
            .map(|command| self.prepare_call(command))
            .collect()
    }

    fn play(&mut self, frame: &Self::Frame, count: u32) -> Result<()> {
        for remaining in (0..count).rev() {
            for call in frame {
                call();
            }
            self.submit(if remaining == 0 { 0 } else { FRAMES_IN_FLIGHT })?;
        }
        Ok(())
    }

    fn read(&mut self, texture: Id<D3d12Resource>, desc: ResourceDesc) -> Result<Vec<u8>> {
        let width: u32 = desc.width.try_into()?;
        let row_pitch = (4 * width).next_multiple_of(PITCH_ALIGNMENT);
        let size = row_pitch * desc.height;
        let footprint = SubresourceFootprint {
            format: desc.format,
            width,
            height: desc.height,
            depth: 1,
            row_pitch,
        };
        let buffer = self.resource(
            HeapType::READBACK,
            ResourceDesc::buffer(size.into()),
            ResourceStates::COPY_DEST,
        )?;
        let to = c::TextureCopyLocation::footprint(
            buffer.as_raw(),
            PlacedSubresourceFootprint {
                offset: 0,
                footprint,
            },
        );
        let barrier = c::D3d12ResourceBarrier::transition(
            raw(texture),
            0,
            ResourceStates::empty(),
            ResourceStates::COPY_SOURCE,
        );
        // SAFETY: the buffer has room for the texture.
        let bytes = unsafe {
            self.list.resource_barrier(1, &barrier);
            self.list.copy_texture_region(
                &to,
                0,
                0,
                0,
                &c::TextureCopyLocation::subresource(raw(texture), 0),
                ptr::null(),
            );
            self.submit(0)?;
            map(buffer, size as usize)?
        };
        Ok(bytes
            .chunks(row_pitch as usize)
            .flat_map(|row| &row[..4 * width as usize])
            .copied()
            .collect())
    }
}
