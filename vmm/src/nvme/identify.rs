//! The Identify command (section 5.15): what the controller says of itself and of its namespace.

use zerocopy::{FromZeros, IntoBytes};

use super::drive::NvmeDrive;
use super::limits::{
    BLOCK_SHIFT, CRITICAL_KELVIN, MAX_EVENT_REQUESTS, MAX_TRANSFER_SHIFT, NAMESPACE_ID,
    WARNING_KELVIN,
};
use super::spec::command::{ALL_NAMESPACES, Command, IdentifyCdw10};
use super::spec::completion::Status;
use super::spec::identify::{
    CNTRLTYPE_IO, FRMW_FIRST_SLOT_READ_ONLY, FRMW_ONE_SLOT, IdentifyController, IdentifyNamespace,
    LPA_EXTENDED_DATA, NSATTR_WRITE_PROTECTED, OACS_DOORBELL_BUFFER_CONFIG,
    ONCS_DATASET_MANAGEMENT, ONCS_FEATURE_SAVE_AND_SELECT, ONCS_WRITE_ZEROES, PowerStateDescriptor,
    VWC_FLUSH_ALL_NAMESPACES, VWC_PRESENT, cns,
};
use super::spec::registers::VERSION;
use crate::pci::RED_HAT;

pub(super) const FIRMWARE_REVISION: [u8; 8] = *b"1.0     ";
const SUBSYSTEM_VENDOR: u16 = 0x1af4;
const MODEL: &str = "Despina NVMe";

/// Returns the start of the data that the command asks for. The rest is zeros.
pub(super) fn identify(drive: &NvmeDrive, command: &Command) -> Result<Vec<u8>, Status> {
    match IdentifyCdw10::from(command.cdw10).cns() {
        cns::CONTROLLER => Ok(controller(drive).as_bytes().to_vec()),
        cns::NAMESPACE => match command.namespace_id {
            NAMESPACE_ID | ALL_NAMESPACES => Ok(namespace(drive).as_bytes().to_vec()),
            _ => Err(Status::INVALID_NAMESPACE),
        },
        // The list has the namespaces whose ids are above the command's.
        cns::ACTIVE_NAMESPACES => match command.namespace_id {
            0 => Ok(NAMESPACE_ID.to_le_bytes().to_vec()),
            id if id < ALL_NAMESPACES - 1 => Ok(Vec::new()),
            _ => Err(Status::INVALID_NAMESPACE),
        },
        // The namespace has no other ids, so its list of them is empty.
        cns::NAMESPACE_DESCRIPTORS => match command.namespace_id {
            NAMESPACE_ID => Ok(Vec::new()),
            _ => Err(Status::INVALID_NAMESPACE),
        },
        // Windows asks for the command set's limits. Zeros say that there are none.
        cns::COMMAND_SET_CONTROLLER => Ok(Vec::new()),
        _ => Err(Status::INVALID_FIELD),
    }
}

fn controller(drive: &NvmeDrive) -> IdentifyController {
    let serial = format!("{:20.20}", drive.serial);
    let model = format!("{MODEL:40}");
    // Section 7.9 gives this form for subsystems that have no name of their own.
    let qualified_name =
        format!("nqn.2014.08.org.nvmexpress:{RED_HAT:04x}{SUBSYSTEM_VENDOR:04x}{serial}{model}");

    IdentifyController {
        vid: RED_HAT,
        ssvid: SUBSYSTEM_VENDOR,
        sn: text_field(&serial),
        mn: text_field(&model),
        fr: FIRMWARE_REVISION,
        rab: 6,
        mdts: MAX_TRANSFER_SHIFT,
        ver: VERSION,
        cntrltype: CNTRLTYPE_IO,
        oacs: OACS_DOORBELL_BUFFER_CONFIG,
        acl: 3,
        aerl: MAX_EVENT_REQUESTS - 1,
        frmw: FRMW_ONE_SLOT | FRMW_FIRST_SLOT_READ_ONLY,
        lpa: LPA_EXTENDED_DATA,
        wctemp: WARNING_KELVIN,
        cctemp: CRITICAL_KELVIN,
        sqes: 0x66,
        cqes: 0x44,
        // Firmware probes every namespace that there could be, so this number is kept small.
        nn: NAMESPACE_ID,
        oncs: ONCS_DATASET_MANAGEMENT | ONCS_WRITE_ZEROES | ONCS_FEATURE_SAVE_AND_SELECT,
        vwc: VWC_PRESENT | VWC_FLUSH_ALL_NAMESPACES,
        subnqn: text_field(&qualified_name),
        psd0: PowerStateDescriptor {
            mp: 2500,
            ..FromZeros::new_zeroed()
        },
        ..FromZeros::new_zeroed()
    }
}

fn namespace(drive: &NvmeDrive) -> IdentifyNamespace {
    let blocks = drive.disk.size() >> BLOCK_SHIFT;

    let mut namespace = IdentifyNamespace::new_zeroed();
    namespace.nsze = blocks;
    namespace.ncap = blocks;
    namespace.nuse = blocks;
    namespace.lbaf0.lbads = BLOCK_SHIFT;
    if drive.disk.is_read_only() {
        namespace.nsattr = NSATTR_WRITE_PROTECTED;
    }
    namespace
}

/// Cuts the text to the size of a field, or pads it with zeros.
fn text_field<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    let length = text.len().min(SIZE);
    let mut field = [0; SIZE];
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field
}
