//! How much room resources take in a heap, and how they lie in a buffer.

#![expect(unsafe_code, reason = "calls the library")]

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_device::{
    GetCopyableFootprints, GetCopyableFootprintsReply, GetResourceAllocationInfo,
};
use despina_wire::neptune::calls::d3d12_device4::GetResourceAllocationInfo1;
use despina_wire::neptune::calls::d3d12_device8::{
    GetCopyableFootprints1, GetResourceAllocationInfo2,
};
use despina_wire::neptune::d3d12::{
    PLACEMENT_ALIGNMENT, PlacedSubresourceFootprint, ResourceAllocationInfo,
    ResourceAllocationInfo1, ResourceDesc, SubresourceFootprint,
};
use despina_wire::neptune::types::Format;
use despina_wire::neptune::{Done, ObjectId, Present, Wide};

use super::handler::{Handle, counted, present};
use crate::executor::Executor;
use crate::library::LibraryDevice;
use crate::objects::resource::allocation_info;
use crate::objects::shape::Shape;

/// Two planes of the most levels and layers.
const MAX_SUBRESOURCES: u32 = 2 * 15 * 2048;

const MAX_DESCRIPTIONS: usize = 4096;

/// Direct3D's answers for a description that is not valid.
const NO_ALLOCATION: ResourceAllocationInfo = ResourceAllocationInfo {
    size_in_bytes: u64::MAX,
    alignment: PLACEMENT_ALIGNMENT,
};
const NO_FOOTPRINT: PlacedSubresourceFootprint = PlacedSubresourceFootprint {
    offset: u64::MAX,
    footprint: SubresourceFootprint {
        format: Format(u32::MAX),
        width: u32::MAX,
        height: u32::MAX,
        depth: u32::MAX,
        row_pitch: u32::MAX,
    },
};

/// Lays resources out one after another. Returns the whole, and where each is.
fn allocate<D: Copy + Into<ResourceDesc>>(
    device: &LibraryDevice,
    descs: &[D],
) -> Result<(Wide<ResourceAllocationInfo>, Vec<ResourceAllocationInfo1>), CallError> {
    require(
        descs.len() <= MAX_DESCRIPTIONS,
        "there are at most 4,096 descriptions",
    )?;
    let mut whole = ResourceAllocationInfo {
        size_in_bytes: 0,
        alignment: 1,
    };
    let mut parts = vec![ResourceAllocationInfo1::default(); descs.len()];
    for (&desc, part) in descs.iter().zip(&mut parts) {
        let shape = Shape::supported(desc.into(), device);
        let ResourceAllocationInfo {
            size_in_bytes,
            alignment,
        } = shape.map_or(NO_ALLOCATION, |shape| allocation_info(device, &shape));
        if size_in_bytes == u64::MAX {
            return Ok((Wide(NO_ALLOCATION), parts));
        }
        let offset = whole.size_in_bytes.next_multiple_of(alignment.max(1));
        *part = ResourceAllocationInfo1 {
            offset,
            alignment,
            size_in_bytes,
        };
        whole.size_in_bytes = offset + size_in_bytes;
        whole.alignment = whole.alignment.max(alignment);
    }
    whole.size_in_bytes = whole.size_in_bytes.next_multiple_of(whole.alignment);
    Ok((Wide(whole), parts))
}

impl Handle<'_> for GetResourceAllocationInfo {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = &executor.objects.device(target)?.library;
        let (whole, _) = allocate(device, counted(&self.descs, self.num_descs, "descs")?)?;
        Ok(whole)
    }
}

impl Handle<'_> for GetResourceAllocationInfo1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = &executor.objects.device(target)?.library;
        let (result, infos) = allocate(device, counted(&self.descs, self.num_descs, "descs")?)?;
        Ok(Self::Reply { result, infos })
    }
}

impl Handle<'_> for GetResourceAllocationInfo2 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = &executor.objects.device(target)?.library;
        let (result, infos) = allocate(device, counted(&self.descs, self.num_descs, "descs")?)?;
        Ok(Self::Reply { result, infos })
    }
}

impl Handle<'_> for GetCopyableFootprints {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let device = executor.objects.device(target)?.library.get();
        let desc = present(&self.desc, "desc")?;
        require(
            self.num_subresources <= MAX_SUBRESOURCES,
            "a resource can have that many subresources",
        )?;
        let count = self.num_subresources as usize;
        let mut reply = GetCopyableFootprintsReply {
            result: Done,
            layouts: vec![NO_FOOTPRINT; count],
            num_rows: vec![u32::MAX; count],
            row_sizes: vec![u64::MAX; count],
            total_bytes: Present(u64::MAX),
        };
        if Shape::new(*desc).is_ok() {
            // SAFETY: each array has that many elements, and the library checks the range.
            unsafe {
                device.get_copyable_footprints(
                    desc,
                    self.first_subresource,
                    self.num_subresources,
                    self.base_offset,
                    reply.layouts.as_mut_ptr(),
                    reply.num_rows.as_mut_ptr(),
                    reply.row_sizes.as_mut_ptr(),
                    &mut reply.total_bytes.0,
                );
            }
        }
        Ok(reply)
    }
}

impl Handle<'_> for GetCopyableFootprints1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let Self {
            desc,
            first_subresource,
            num_subresources,
            base_offset,
        } = *self;
        let call = GetCopyableFootprints {
            desc: desc.map(Into::into),
            first_subresource,
            num_subresources,
            base_offset,
        };
        let GetCopyableFootprintsReply {
            result,
            layouts,
            num_rows,
            row_sizes,
            total_bytes,
        } = call.handle(executor, target)?;
        Ok(Self::Reply {
            result,
            layouts,
            num_rows,
            row_sizes,
            total_bytes,
        })
    }
}
