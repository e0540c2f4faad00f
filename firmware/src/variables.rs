//! Reads EDK2's store of authenticated UEFI variables (its
//! `MdeModulePkg/Include/Guid/VariableFormat.h`).

use uuid::{Uuid, uuid};
use zerocopy::FromBytes;
use zerocopy::little_endian::{U16, U32};

const AUTHENTICATED_STORE: Uuid = uuid!("aaf32c78-947b-439a-a180-2e144ec37792");
const GLOBAL_VARIABLES: Uuid = uuid!("8be4df61-93ca-11d2-aa0d-00e098032b8c");
const SECURE_BOOT_SWITCH: Uuid = uuid!("f0a30bc7-af08-4556-99c4-001009c93a44");

const VARIABLE_START: u16 = 0x55aa;
const ADDED: u8 = 0x3f;
/// It counts until its replacement has been added.
const BEING_REPLACED: u8 = 0x3e;

/// `EFI_FIRMWARE_VOLUME_HEADER`, as far as its length.
#[derive(FromBytes)]
#[repr(C)]
struct VolumeHeader {
    _identity: [u8; 48],
    header_length: U16,
}

/// `VARIABLE_STORE_HEADER`.
#[derive(FromBytes)]
#[repr(C)]
struct StoreHeader {
    signature: [u8; 16],
    _size_format_and_state: [u8; 12],
}

/// `AUTHENTICATED_VARIABLE_HEADER`. The name and the data follow.
#[derive(FromBytes)]
#[repr(C)]
struct VariableHeader {
    start_id: U16,
    state: u8,
    _attributes_and_authentication: [u8; 33],
    name_size: U32,
    data_size: U32,
    vendor: [u8; 16],
}

/// Whether firmware that has Secure Boot would enforce it: there is a platform key, and its menu
/// has not turned it off.
pub fn enforces_secure_boot(store: &[u8]) -> bool {
    let has_platform_key = find(store, GLOBAL_VARIABLES, "PK").is_some_and(|key| !key.is_empty());
    let is_turned_off = find(store, SECURE_BOOT_SWITCH, "SecureBootEnable") == Some(&[0]);
    has_platform_key && !is_turned_off
}

fn find<'a>(store: &'a [u8], vendor: Uuid, name: &str) -> Option<&'a [u8]> {
    let (volume, _) = VolumeHeader::read_from_prefix(store).ok()?;
    let (header, mut rest) =
        StoreHeader::read_from_prefix(store.get(volume.header_length.get().into()..)?).ok()?;
    if Uuid::from_bytes_le(header.signature) != AUTHENTICATED_STORE {
        return None;
    }
    let wanted_name: Vec<u8> = name
        .encode_utf16()
        .chain([0])
        .flat_map(u16::to_le_bytes)
        .collect();
    let mut value = None;
    while let Ok((variable, body)) = VariableHeader::read_from_prefix(rest)
        && variable.start_id == VARIABLE_START
        && let Some((name, body)) = body.split_at_checked(variable.name_size.get() as usize)
        && let Some(data) = body.get(..variable.data_size.get() as usize)
    {
        let is_live = [ADDED, BEING_REPLACED].contains(&variable.state);
        if is_live && Uuid::from_bytes_le(variable.vendor) == vendor && name == wanted_name {
            value = Some(data);
        }
        let size = (size_of::<VariableHeader>() + name.len() + data.len()).next_multiple_of(4);
        rest = rest.get(size..).unwrap_or_default();
    }
    value
}
