//! A Direct3D 12 swap chain's textures, and the copies that take their frames to the guest.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::slice;

use despina_wire::neptune::calls::{
    d3d12_command_queue as queue, d3d12_device as device, d3d12_graphics_command_list as list,
    d3d12_object,
};
use despina_wire::neptune::capture::PRESENTED_FRAME;
use despina_wire::neptune::d3d12::{
    CommandListType, D3d12ResourceBarrier, HeapFlags, HeapProperties, HeapType, PITCH_ALIGNMENT,
    PlacedSubresourceFootprint, ResourceDesc, ResourceFlags, ResourceStates, SubresourceFootprint,
    TextureCopyLocation,
};
use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::types::Format;
use despina_wire::neptune::{Call, Guid, HResult, Id, Interface};
use windows::Win32::Graphics::Dxgi::{
    DXGI_SWAP_CHAIN_DESC1, DXGI_SWAP_EFFECT_FLIP_DISCARD, DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL,
};

use super::buffers::MAX_BUFFERS;
use super::paint::PixelLayout;
use crate::com::{Object, Origin};
use crate::d3d12::fences::Condition;
use crate::d3d12::memory::{create_buffer_in_blob, map_buffer, unmap_buffer};
use crate::host::host;

/// The state in which a program presents a buffer.
const PRESENT: ResourceStates = ResourceStates::empty();

pub(super) struct BackBuffers {
    pub(super) layout: PixelLayout,
    /// The width of a copy's rows, which are longer than a frame's.
    pub(super) padded_width: u32,
    /// The buffer that the program is to draw in next.
    pub(super) current: u32,
    textures: Vec<Arc<Object>>,
    footprint: SubresourceFootprint,
    /// There is one for each frame that can be on its way to the window.
    copies: Vec<Arc<Object>>,
    allocator: Arc<Object>,
    list: Arc<Object>,
    /// It counts the copies that are complete.
    fence: Arc<Object>,
    frames: u64,
}

/// A copy of a frame, which the GPU may not have finished.
pub(super) struct Frame {
    copy: Arc<Object>,
    size: usize,
}

impl Frame {
    /// Only call this once the frame's condition holds.
    pub(super) fn read(self, read: impl FnOnce(&[u8])) {
        if let Ok(address) = map_buffer(&self.copy) {
            // SAFETY: the buffer has that size, and nothing writes it while a frame has it.
            read(unsafe { slice::from_raw_parts(address, self.size) });
            unmap_buffer(&self.copy);
        }
    }
}

/// Creates an object for our own use. `call` is given its IID and its id.
fn create<'a, C: Call<'a, Reply = HResult>>(
    device: &Object,
    interface: Interface,
    call: impl FnOnce(Option<Guid>, Id<Unknown>) -> C,
) -> Result<Arc<Object>, HResult> {
    let id = host().new_id();
    device
        .ask(&call(Some(interface.iid()), Id::new(id)))
        .check()?;
    Ok(Object::created(id, interface, Origin::of(device)))
}

fn create_resource(
    device: &Object,
    kind: HeapType,
    desc: ResourceDesc,
    initial_state: ResourceStates,
) -> Result<Arc<Object>, HResult> {
    let (properties, desc) = (HeapProperties::of_type(kind), Some(desc));
    let placed = device::CreatePlacedResource {
        desc,
        initial_state,
        ..Default::default()
    };
    if let Some(buffer) = create_buffer_in_blob(device, properties, HeapFlags::empty(), placed) {
        return Ok(buffer);
    }
    create(device, Interface::D3d12Resource, |iid, resource| {
        device::CreateCommittedResource {
            properties: Some(properties),
            desc,
            initial_state,
            iid,
            resource,
            ..Default::default()
        }
    })
}

impl BackBuffers {
    pub(super) fn new(device: &Object, chain: &DXGI_SWAP_CHAIN_DESC1) -> Result<Self, HResult> {
        let format = Format(chain.Format.0.cast_unsigned());
        let flips = matches!(
            chain.SwapEffect,
            DXGI_SWAP_EFFECT_FLIP_DISCARD | DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL
        );
        let is_allowed =
            flips && (2..=MAX_BUFFERS).contains(&chain.BufferCount) && chain.SampleDesc.Count == 1;
        let Some((layout, packing)) = PixelLayout::of(format)
            .zip(format.packing())
            .filter(|_| is_allowed)
        else {
            return Err(HResult::INVALID_CALL);
        };

        let desc = ResourceDesc {
            flags: ResourceFlags::ALLOW_RENDER_TARGET,
            ..ResourceDesc::texture(chain.Width, chain.Height, format)
        };
        let textures = (0..chain.BufferCount)
            .map(|_| create_resource(device, HeapType::DEFAULT, desc, PRESENT));
        let textures = textures.collect::<Result<_, _>>()?;
        let row_pitch = (chain.Width * packing.block_bytes).next_multiple_of(PITCH_ALIGNMENT);

        let kind = CommandListType::DIRECT;
        let allocator = create(
            device,
            Interface::D3d12CommandAllocator,
            |iid, allocator| device::CreateCommandAllocator {
                kind,
                iid,
                allocator,
            },
        )?;
        let list = create(device, Interface::D3d12GraphicsCommandList, |iid, list| {
            device::CreateCommandList {
                kind,
                allocator: allocator.id(),
                iid,
                list,
                ..Default::default()
            }
        })?;
        Ok(Self {
            layout,
            padded_width: row_pitch / packing.block_bytes,
            current: 0,
            textures,
            footprint: SubresourceFootprint {
                format,
                width: chain.Width,
                height: chain.Height,
                depth: 1,
                row_pitch,
            },
            copies: Vec::new(),
            allocator,
            list,
            fence: create(device, Interface::D3d12Fence, |iid, fence| {
                device::CreateFence {
                    iid,
                    fence,
                    ..Default::default()
                }
            })?,
            frames: 0,
        })
    }

    pub(super) fn get(&self, index: u32) -> Option<&Object> {
        self.textures.get(index as usize).map(Arc::as_ref)
    }

    /// Whether the program still has one of the buffers.
    pub(super) fn are_in_use(&self) -> bool {
        self.textures
            .iter()
            .any(|texture| Arc::strong_count(texture) > 1)
    }

    /// Copies the current buffer on the program's queue, after the work that draws it.
    pub(super) fn copy_frame(
        &mut self,
        device: &Object,
        queue: &Object,
    ) -> Result<(Frame, Condition), HResult> {
        let size = self.footprint.row_pitch as usize * self.footprint.height as usize;
        let copy = match self.copies.iter().find(|copy| Arc::strong_count(copy) == 1) {
            Some(copy) => copy.clone(),
            None => {
                let copy = create_resource(
                    device,
                    HeapType::READBACK,
                    ResourceDesc::buffer(size as u64),
                    ResourceStates::COPY_DEST,
                )?;
                self.copies.push(copy.clone());
                copy
            }
        };

        let texture = &self.textures[self.current as usize];
        let transition = |before, after| {
            let barriers = alloc::vec![D3d12ResourceBarrier::transition(
                texture.id(),
                before,
                after
            )];
            self.list.send(&list::ResourceBarrier {
                num_barriers: 1,
                barriers,
            });
        };
        transition(PRESENT, ResourceStates::COPY_SOURCE);
        self.list.send(&list::CopyTextureRegion {
            dst: Some(TextureCopyLocation::footprint(
                copy.id(),
                PlacedSubresourceFootprint {
                    offset: 0,
                    footprint: self.footprint,
                },
            )),
            src: Some(TextureCopyLocation::subresource(texture.id(), 0)),
            ..Default::default()
        });
        transition(ResourceStates::COPY_SOURCE, PRESENT);
        self.list.send(&list::Close {});
        queue.send(&queue::ExecuteCommandLists {
            num_lists: 1,
            lists: &[self.list.id()],
        });
        // Despina's allocators hold nothing, so this one need not wait for the GPU.
        self.list.send(&list::Reset {
            allocator: self.allocator.id(),
            initial_state: Id::NULL,
        });
        // This mark tells a capture on the host that the texture is a whole frame.
        texture.send(&d3d12_object::SetPrivateData {
            guid: Some(PRESENTED_FRAME),
            ..Default::default()
        });

        self.frames += 1;
        queue
            .ask(&queue::Signal {
                fence: self.fence.id(),
                value: self.frames,
            })
            .check()?;
        Ok((
            Frame { copy, size },
            Condition::of(&self.fence, self.frames),
        ))
    }

    pub(super) fn rotate(&mut self) {
        self.current += 1;
        if self.get(self.current).is_none() {
            self.current = 0;
        }
    }
}
