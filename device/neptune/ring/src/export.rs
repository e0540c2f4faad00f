//! The part of `EXPORT_BLOB` that is the same for every API.

use std::sync::Arc;

use despina_renderer::{BlobId, Image, Texture};
use despina_wire::neptune::transport::{ExportBlob, ExportInfo, Plane};
use despina_wire::neptune::types::Texture2dDesc;
use zerocopy::IntoBytes;

use crate::call_error::{CallError, require};
use crate::context::Context;

/// Keeps a texture until the guest's kernel makes a blob of it, and tells the guest its layout.
/// Whoever opens the blob finds `desc` as the image's description.
pub fn export_texture(
    context: &Context,
    export: &ExportBlob,
    desc: &Texture2dDesc,
    texture: Arc<dyn Texture>,
) -> Result<(), CallError> {
    require(export.blob_id != BlobId(0), "the blob id is not zero")?;
    let info_slot = context
        .resources
        .range(
            export.info_blob,
            export.info_offset,
            size_of::<ExportInfo>(),
        )
        .ok_or(CallError::OutsideBlob(export.info_blob))?;

    let image = Image::of_texture(desc.width, desc.height, desc.pixel_format(), texture);
    let image = image.with_description(desc.as_bytes().to_vec());
    context.offer_export(export.blob_id, Arc::new(image))?;
    info_slot.write(0, nominal_layout(desc).as_bytes());
    Ok(())
}

/// The image is in whatever layout the GPU likes. Guests only hand these numbers back, so they need
/// only be plausible.
fn nominal_layout(desc: &Texture2dDesc) -> ExportInfo {
    let packing = desc.format.packing();
    let pitch = packing.map_or(1, |packing| packing.row_bytes(desc.width));
    let rows = packing.map_or(1, |packing| packing.rows(desc.height));
    let mut info = ExportInfo {
        allocation_size: pitch * rows,
        plane_count: 1,
        ..ExportInfo::default()
    };
    info.planes[0] = Plane { offset: 0, pitch };
    info
}
