//! What the controller says of itself: identify data (section 5.15) and log pages (section 5.14).

use super::features::Features;
use super::io::{BLOCK_SHIFT, Totals};
use super::prp::MAX_TRANSFER_SHIFT;
use super::spec::{ALL_NAMESPACES, Status, VERSION, require};
use super::{NAMESPACE, NvmeDrive};
use crate::pci::RED_HAT;
use crate::registers::flag;

pub(super) const MAX_EVENT_REQUESTS: u8 = 4;
pub(super) const WARNING_KELVIN: u16 = 343;
const CRITICAL_KELVIN: u16 = 373;
pub(super) const KELVIN: u16 = 323;
pub(super) const ERROR_LOG: u8 = 1;
pub(super) const HEALTH_LOG: u8 = 2;
/// In the health log, and in the choice of events.
pub(super) const TEMPERATURE_WARNING: u8 = 1 << 1;
const SUBSYSTEM_VENDOR: u16 = 0x1af4;
const MODEL: &str = "Despina NVMe";
const FIRMWARE_REVISION: &[u8; 8] = b"1.0     ";

fn page(fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut page = vec![0; 4096];
    fields
        .iter()
        .for_each(|(offset, value)| page[*offset..][..value.len()].copy_from_slice(value));
    page
}

/// `kind` is the specification's CNS.
pub(super) fn identify(drive: &NvmeDrive, kind: u8, namespace: u32) -> Result<Vec<u8>, Status> {
    match kind {
        0 => require(
            matches!(namespace, NAMESPACE | ALL_NAMESPACES),
            Status::INVALID_NAMESPACE,
        )
        .map(|()| blocks(drive)),
        1 => Ok(controller(drive)),
        // The active namespaces after this one.
        2 if namespace == 0 => Ok(NAMESPACE.to_le_bytes().into()),
        2 => {
            require(namespace < ALL_NAMESPACES - 1, Status::INVALID_NAMESPACE).map(|()| Vec::new())
        }
        // The namespace's other ids, of which it has none.
        3 => require(namespace == NAMESPACE, Status::INVALID_NAMESPACE).map(|()| Vec::new()),
        // Limits of the command set, which Windows asks for: none.
        6 => Ok(Vec::new()),
        _ => Err(Status::INVALID_FIELD),
    }
}

fn controller(drive: &NvmeDrive) -> Vec<u8> {
    const IO_CONTROLLER: u8 = 1;
    const ONE_READ_ONLY_FIRMWARE_SLOT: u8 = 0b11;
    const LOG_OFFSETS: u8 = 1 << 2;
    const DISCARD_ZEROS_AND_FEATURE_SELECTION: u8 = 0b1_1100;
    const WRITE_CACHE_WITH_BROADCAST_FLUSH: u8 = 0b111;
    const CENTIWATTS: u16 = 2500;
    let names = format!("{:20.20}{MODEL:40}", drive.serial);
    // The form for subsystems that have no name of their own (section 7.9).
    let qualified_name =
        format!("nqn.2014.08.org.nvmexpress:{RED_HAT:04x}{SUBSYSTEM_VENDOR:04x}{names}");
    page(&[
        (0, &RED_HAT.to_le_bytes()),
        (2, &SUBSYSTEM_VENDOR.to_le_bytes()),
        (4, names.as_bytes()),
        (64, FIRMWARE_REVISION),
        // The recommended arbitration burst.
        (72, &[6]),
        (77, &[MAX_TRANSFER_SHIFT]),
        (80, &VERSION.to_le_bytes()),
        (111, &[IO_CONTROLLER]),
        // The limits on aborts and on event requests count from zero.
        (
            258,
            &[
                3,
                MAX_EVENT_REQUESTS - 1,
                ONE_READ_ONLY_FIRMWARE_SLOT,
                LOG_OFFSETS,
            ],
        ),
        (266, &WARNING_KELVIN.to_le_bytes()),
        (268, &CRITICAL_KELVIN.to_le_bytes()),
        // The sizes of queue entries, as powers of two.
        (512, &[0x66, 0x44]),
        // Firmware probes every namespace that there could be.
        (516, &NAMESPACE.to_le_bytes()),
        (520, &[DISCARD_ZEROS_AND_FEATURE_SELECTION]),
        (525, &[WRITE_CACHE_WITH_BROADCAST_FLUSH]),
        (768, qualified_name.as_bytes()),
        (2048, &CENTIWATTS.to_le_bytes()),
    ])
}

fn blocks(drive: &NvmeDrive) -> Vec<u8> {
    let count = (drive.disk.size() >> BLOCK_SHIFT).to_le_bytes();
    // Size, capacity and use; write protection; and the one format.
    page(&[
        (0, &count),
        (8, &count),
        (16, &count),
        (99, &[drive.disk.is_read_only().into()]),
        (130, &[BLOCK_SHIFT]),
    ])
}

pub(super) fn log(id: u8, totals: &Totals, features: &Features) -> Result<Vec<u8>, Status> {
    let thousands = |blocks: u64| blocks.div_ceil(1000).to_le_bytes();
    let sized = |size: usize, fields: &[(usize, &[u8])]| Ok(page(fields)[..size].to_vec());
    match id {
        // Errors, and the effects of commands: nothing is reported.
        ERROR_LOG => sized(64, &[]),
        5 => sized(4096, &[]),
        // Health. All spare capacity is left.
        HEALTH_LOG => sized(
            512,
            &[
                (
                    0,
                    &[flag(
                        features.is_past_a_threshold(KELVIN),
                        TEMPERATURE_WARNING,
                    )],
                ),
                (1, &KELVIN.to_le_bytes()),
                (3, &[100, 10]),
                (32, &thousands(totals.blocks_read)),
                (48, &thousands(totals.blocks_written)),
                (64, &totals.reads.to_le_bytes()),
                (80, &totals.writes.to_le_bytes()),
            ],
        ),
        // The first firmware slot is active.
        3 => sized(512, &[(0, &[1]), (8, FIRMWARE_REVISION)]),
        // Windows probes for vendors' pages, and expects this rather than "invalid log page".
        _ => Err(Status::INVALID_FIELD),
    }
}
