//! Turns the bytes of a control request into a typed command (virtio 1.3, section 5.7.6).
//!
//! Only lengths are checked here. The values are checked by the command, against the device's
//! state.

use despina_wire::gpu::{
    AttachBacking, CommandType, ContextAttach, ContextCreate, ContextDetach, DetachBacking,
    GetCapset, GetCapsetInfo, GetEdid, MapBlob, ResourceCreate2d, ResourceCreate3d,
    ResourceCreateBlob, ResourceFlush, ResourceUnref, SetScanout, SetScanoutBlob, Submit,
    Transfer3d, TransferToHost2d, UnmapBlob,
};
use zerocopy::FromBytes;

use crate::error::RequestError;

/// A request of the control queue. The slices are what follows a command's fixed part.
pub(super) enum Command<'a> {
    GetCapsetInfo(GetCapsetInfo),
    GetCapset(GetCapset),

    GetDisplayInfo,
    GetEdid(GetEdid),
    SetScanout(SetScanout),
    SetScanoutBlob(SetScanoutBlob),
    Flush(ResourceFlush),

    Create2d(ResourceCreate2d),
    Create3d(ResourceCreate3d),
    Unref(ResourceUnref),
    AttachBacking(AttachBacking, &'a [u8]),
    DetachBacking(DetachBacking),

    CreateBlob(ResourceCreateBlob, &'a [u8]),
    MapBlob(MapBlob),
    UnmapBlob(UnmapBlob),

    TransferToHost2d(TransferToHost2d),
    TransferToHost3d(Transfer3d),
    TransferFromHost3d(Transfer3d),

    CreateContext(ContextCreate),
    DestroyContext,
    AttachResource(ContextAttach),
    DetachResource(ContextDetach),
    Submit(&'a [u8]),
}

impl<'a> Command<'a> {
    /// Parses what follows a header of type `kind`.
    pub(super) fn parse(kind: CommandType, body: &'a [u8]) -> Result<Self, RequestError> {
        Ok(match kind {
            CommandType::GET_CAPSET_INFO => Self::GetCapsetInfo(read(body)?),
            CommandType::GET_CAPSET => Self::GetCapset(read(body)?),

            CommandType::GET_DISPLAY_INFO => Self::GetDisplayInfo,
            CommandType::GET_EDID => Self::GetEdid(read(body)?),
            CommandType::SET_SCANOUT => Self::SetScanout(read(body)?),
            CommandType::SET_SCANOUT_BLOB => Self::SetScanoutBlob(read(body)?),
            CommandType::RESOURCE_FLUSH => Self::Flush(read(body)?),

            CommandType::RESOURCE_CREATE_2D => Self::Create2d(read(body)?),
            CommandType::RESOURCE_CREATE_3D => Self::Create3d(read(body)?),
            CommandType::RESOURCE_UNREF => Self::Unref(read(body)?),
            CommandType::RESOURCE_ATTACH_BACKING => {
                let (attach, entries) = split(body)?;
                Self::AttachBacking(attach, entries)
            }
            CommandType::RESOURCE_DETACH_BACKING => Self::DetachBacking(read(body)?),

            CommandType::RESOURCE_CREATE_BLOB => {
                let (create, entries) = split(body)?;
                Self::CreateBlob(create, entries)
            }
            CommandType::RESOURCE_MAP_BLOB => Self::MapBlob(read(body)?),
            CommandType::RESOURCE_UNMAP_BLOB => Self::UnmapBlob(read(body)?),

            CommandType::TRANSFER_TO_HOST_2D => Self::TransferToHost2d(read(body)?),
            CommandType::TRANSFER_TO_HOST_3D => Self::TransferToHost3d(read(body)?),
            CommandType::TRANSFER_FROM_HOST_3D => Self::TransferFromHost3d(read(body)?),

            CommandType::CTX_CREATE => Self::CreateContext(read(body)?),
            CommandType::CTX_DESTROY => Self::DestroyContext,
            CommandType::CTX_ATTACH_RESOURCE => Self::AttachResource(read(body)?),
            CommandType::CTX_DETACH_RESOURCE => Self::DetachResource(read(body)?),
            CommandType::SUBMIT_3D => {
                let (submit, rest) = split::<Submit>(body)?;
                let commands = rest.get(..submit.size as usize);
                Self::Submit(commands.ok_or(RequestError::Truncated)?)
            }

            _ => return Err(RequestError::UnknownCommand),
        })
    }
}

/// Reads a command's fixed part, and ignores any bytes after it.
pub(super) fn read<T: FromBytes>(body: &[u8]) -> Result<T, RequestError> {
    let (fixed, _) = split(body)?;
    Ok(fixed)
}

/// Reads a command's fixed part, and returns the bytes after it too.
fn split<T: FromBytes>(body: &[u8]) -> Result<(T, &[u8]), RequestError> {
    T::read_from_prefix(body).map_err(|_| RequestError::Truncated)
}
