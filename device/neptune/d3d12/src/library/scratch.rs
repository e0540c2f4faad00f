//! The few descriptors and buffers that we need ourselves.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;

use despina_wire::neptune::HResult;
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::d3d12::{
    CpuDescriptor, D3d12RenderTargetViewDesc, DescriptorHeapDesc, DescriptorHeapType, HeapType,
    RtvRange, Tex2dRtv,
};
use despina_wire::neptune::interfaces::D3d12Resource;
use despina_wire::neptune::types::{Format, RtvDimension};

use super::device::{LibraryDevice, LibraryHeap};
use super::timeline::GpuObject;

/// One for each render target, and then a null one.
const TARGET_DESCRIPTORS: u32 = 9;

/// A command list reads these descriptors at once, so each is written just before the call that
/// takes it.
pub(crate) struct Scratch {
    pub(crate) targets: LibraryHeap,
    pub(crate) depth: LibraryHeap,
    pub(crate) unordered: LibraryHeap,
    /// Only ever named in barriers.
    pub(crate) buffer: GpuObject<D3d12Resource>,
}

impl Scratch {
    pub(crate) fn new(device: &LibraryDevice) -> Result<Self, HResult> {
        let heap = |kind, num_descriptors| {
            let desc = DescriptorHeapDesc {
                kind,
                num_descriptors,
                ..Default::default()
            };
            // SAFETY: the heap is small.
            unsafe { LibraryHeap::new(device, &desc) }
        };
        let scratch = Self {
            targets: heap(DescriptorHeapType::RTV, TARGET_DESCRIPTORS)?,
            depth: heap(DescriptorHeapType::DSV, 1)?,
            unordered: heap(DescriptorHeapType::CBV_SRV_UAV, 1)?,
            buffer: device.create_buffer(HeapType::DEFAULT, 1, None)?,
        };
        let null = D3d12RenderTargetViewDesc {
            format: Format::R8G8B8A8_UNORM,
            view_dimension: RtvDimension::TEXTURE2D,
            range: RtvRange::Plane(Tex2dRtv::default()),
        };
        let null = null.to_c(&mut Arena::default());
        // SAFETY: the descriptor is in a heap for render targets.
        unsafe {
            device
                .get()
                .create_render_target_view(ptr::null_mut(), &null, scratch.null_target())
        };
        Ok(scratch)
    }

    pub(crate) fn null_target(&self) -> CpuDescriptor {
        self.targets.cpu(TARGET_DESCRIPTORS as usize - 1)
    }
}
