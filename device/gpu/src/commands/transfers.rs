//! The commands that copy between a resource on the host and its backing in guest memory.

use despina_renderer::{ContextId, Direction, Rect};
use despina_wire::gpu::{Transfer3d, TransferToHost2d};

use super::action::{Action, CommandResult};
use crate::copy_engine::{Job, Layout, Surface, Transfer};
use crate::error::RequestError;
use crate::state::{DeviceState, Resource};

/// Runs `TRANSFER_TO_HOST_2D`.
pub(super) fn transfer_2d(state: &mut DeviceState, transfer: TransferToHost2d) -> CommandResult {
    let resource = state.resources.get(transfer.resource)?;
    let rect = transfer.rect;
    // Linux sends transfers for blobs in its own memory too, which need none.
    if resource.is_in_guest() || rect.is_empty() {
        return Ok(Action::Done);
    }

    if resource.in_renderer().is_some() {
        let as_3d = Transfer3d {
            x: rect.x,
            y: rect.y,
            width: rect.width,
            height: rect.height,
            depth: 1,
            offset: transfer.offset,
            resource: transfer.resource,
            ..Default::default()
        };
        return transfer_3d(state, ContextId(0), Direction::ToHost, as_3d);
    }

    let transfer = prepare(resource, rect, Some(transfer.offset), 0)?;
    Ok(Action::Copy(Job::TransferToHost(transfer)))
}

/// Runs `TRANSFER_TO_HOST_3D` or `TRANSFER_FROM_HOST_3D`.
pub(super) fn transfer_3d(
    state: &mut DeviceState,
    context: ContextId,
    direction: Direction,
    transfer: Transfer3d,
) -> CommandResult {
    let resource = state.resources.get(transfer.resource)?;
    if let Some(resource) = resource.in_renderer() {
        return Ok(Action::forward(move |done| {
            resource.transfer(context, direction, transfer, done);
        }));
    }
    if transfer.z != 0 || transfer.depth > 1 || transfer.level != 0 {
        return Err(RequestError::Parameter(
            "images have one slice and one level",
        ));
    }

    let rect = Rect {
        x: transfer.x,
        y: transfer.y,
        width: transfer.width,
        height: transfer.height,
    };
    // Older Triton drivers send neither offset nor stride, and mean the rectangle's own place in
    // the backing.
    let has_offset = transfer.offset != 0 || transfer.stride != 0;
    let offset = has_offset.then_some(transfer.offset);

    let transfer = prepare(resource, rect, offset, transfer.stride)?;
    Ok(Action::Copy(match direction {
        Direction::ToHost => Job::TransferToHost(transfer),
        Direction::FromHost => Job::TransferFromHost(transfer),
    }))
}

/// The guest pages in which Windows draws its blue screen. No transfer ever brings that to us.
pub(crate) fn blue_screen_surface(state: &mut DeviceState) -> Option<Surface> {
    let resource = state.resources.get(state.blue_screen_resource?).ok()?;
    let whole = resource.surface(None).ok()?.whole();
    let transfer = prepare(resource, whole, None, 0).ok()?;
    Some(transfer.pages)
}

/// Checks a transfer of `rect` against both the image and its backing.
///
/// With a stride of zero, and with no offset, the backing is taken to be laid out as the whole
/// image is.
fn prepare(
    resource: &Resource,
    rect: Rect,
    offset: Option<u64>,
    stride: u32,
) -> Result<Transfer, RequestError> {
    let image = resource.surface(None)?;
    image.check(rect)?;
    let backing = resource.require_backing()?;

    let format = image.format()?;
    let pixel_size = format.bytes_per_pixel().unwrap_or(0) as u64;
    let stride = match stride {
        0 => u64::from(image.whole().width) * pixel_size,
        _ => stride.into(),
    };
    let own_offset = u64::from(rect.y) * stride + u64::from(rect.x) * pixel_size;
    let layout = Layout {
        format,
        width: rect.width,
        height: rect.height,
        stride,
        offset: offset.unwrap_or(own_offset),
    };

    let pages = Surface::in_guest_memory(backing, layout)?;
    Ok(Transfer { image, rect, pages })
}
