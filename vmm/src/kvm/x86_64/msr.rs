//! A vCPU's model-specific registers, one at a time.

use kvm_bindings::{Msrs, kvm_msr_entry};
use kvm_ioctls::{Error, VcpuFd};

pub(super) const IA32_TIME_STAMP_COUNTER: u32 = 0x10;
pub(super) const IA32_MISC_ENABLE: u32 = 0x1a0;
pub(super) const KVM_SYSTEM_TIME_NEW: u32 = 0x4b56_4d01;

pub(super) fn read(vcpu: &VcpuFd, index: u32) -> Result<u64, Error> {
    Ok(read_if_present(vcpu, index)?.unwrap_or(0))
}

pub(super) fn write(vcpu: &VcpuFd, index: u32, value: u64) -> Result<(), Error> {
    try_write(vcpu, index, value).map(drop)
}

/// Returns `None` if the vCPU has no such register.
pub(super) fn read_if_present(vcpu: &VcpuFd, index: u32) -> Result<Option<u64>, Error> {
    let mut list = list_of_one(index, 0);
    let count = vcpu.get_msrs(&mut list)?;
    Ok((count == 1).then(|| list.as_slice()[0].data))
}

/// Returns whether the vCPU has taken the value.
pub(super) fn try_write(vcpu: &VcpuFd, index: u32, value: u64) -> Result<bool, Error> {
    Ok(vcpu.set_msrs(&list_of_one(index, value))? == 1)
}

fn list_of_one(index: u32, data: u64) -> Msrs {
    let entry = kvm_msr_entry {
        index,
        data,
        reserved: 0,
    };
    Msrs::from_entries(&[entry]).expect("one entry is within the limit")
}
