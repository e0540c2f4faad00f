//! The guest's performance counters. Windows's loader divides by the cycle counter, so that must
//! run.

use std::ops::RangeInclusive;
use std::path::Path;
use std::{fs, ptr};

use despina_firmware::arm64::PMU_LINE;
use kvm_bindings::{
    KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT, KVM_ARM_VCPU_PMU_V3_IRQ,
    KVM_ARM_VCPU_PMU_V3_SET_PMU, kvm_device_attr,
};
use kvm_ioctls::{Error, VcpuFd};
use rustix::thread::{CpuSet, sched_getaffinity};

/// Each of the host's PMUs has a folder here.
const EVENT_SOURCES: &str = "/sys/bus/event_source/devices";

/// One kind of core, on a host that has several. A guest's counters only run on one kind.
pub(super) struct CoreKind {
    /// The kernel's number for these cores' PMU.
    pmu: u32,
    pub(super) cores: CpuSet,
    /// How much work the cores get done together, in the scheduler's units.
    capacity: u32,
}

impl CoreKind {
    /// Picks the kind that gets the most done on the cores that we may use. Returns `None` if the
    /// host has only one kind.
    pub(super) fn choose() -> Option<Self> {
        let allowed = sched_getaffinity(None).ok()?;
        let sources = fs::read_dir(EVENT_SOURCES).ok()?.flatten();
        let kinds: Vec<_> = sources
            .filter_map(|source| Self::read(&source.path(), &allowed))
            .collect();
        if kinds.len() < 2 {
            return None;
        }
        kinds.into_iter().max_by_key(|kind| kind.capacity)
    }

    /// Returns `None` for an event source that does not belong to cores.
    fn read(source: &Path, allowed: &CpuSet) -> Option<Self> {
        let list = fs::read_to_string(source.join("cpus")).ok()?;
        let mut kind = Self {
            pmu: read_number(source.join("type"))?,
            cores: CpuSet::new(),
            capacity: 0,
        };
        for core in parse_cores(&list).filter(|&core| allowed.is_set(core)) {
            let capacity = read_number(format!("/sys/devices/system/cpu/cpu{core}/cpu_capacity"));
            kind.cores.set(core);
            kind.capacity += capacity.unwrap_or(1);
        }
        Some(kind)
    }
}

fn read_number(path: impl AsRef<Path>) -> Option<u32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// Reads a list such as `0-3,6`.
fn parse_cores(list: &str) -> impl Iterator<Item = usize> {
    list.trim().split(',').filter_map(parse_range).flatten()
}

fn parse_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: usize = first.parse().ok()?;
    let last: usize = last.parse().ok()?;
    Some(first..=last.min(CpuSet::MAX_CPU - 1))
}

/// Gives each vCPU its counters. The GIC must be ready.
pub(super) fn start(vcpus: &[VcpuFd], kind: Option<&CoreKind>) -> Result<(), Error> {
    if let Some(kind) = kind {
        // This choice holds for the whole guest.
        set_attribute(&vcpus[0], KVM_ARM_VCPU_PMU_V3_SET_PMU, kind.pmu)?;
    }
    for vcpu in vcpus {
        set_attribute(vcpu, KVM_ARM_VCPU_PMU_V3_IRQ, PMU_LINE)?;
        set_attribute(vcpu, KVM_ARM_VCPU_PMU_V3_INIT, 0)?;
    }
    Ok(())
}

fn set_attribute(vcpu: &VcpuFd, attribute: u32, value: u32) -> Result<(), Error> {
    vcpu.set_device_attr(&kvm_device_attr {
        group: KVM_ARM_VCPU_PMU_V3_CTRL,
        attr: attribute.into(),
        addr: ptr::from_ref(&value).expose_provenance() as u64,
        flags: 0,
    })
}
