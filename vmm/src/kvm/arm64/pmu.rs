//! The guest's performance counters. Windows's loader divides by the cycle counter, so it must run.

use std::fs;
use std::path::Path;

use despina_firmware::arm64::PMU_LINE;
use kvm_bindings::{
    KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT, KVM_ARM_VCPU_PMU_V3_IRQ,
    KVM_ARM_VCPU_PMU_V3_SET_PMU, kvm_device_attr,
};
use kvm_ioctls::{Error, VcpuFd};
use rustix::thread::{CpuSet, sched_getaffinity};

/// One kind of core, on a host that has several. A guest's counters only run on one.
pub(super) struct CoreKind {
    pmu: u32,
    pub(super) cores: CpuSet,
}

fn read_number(path: impl AsRef<Path>) -> Option<u32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// Reads a list such as `0-3,6`.
fn parse_cores(list: &str) -> impl Iterator<Item = usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(CpuSet::MAX_CPU - 1))
    };
    list.trim().split(',').filter_map(range).flatten()
}

impl CoreKind {
    /// Of the cores that we may use, the kind that gets the most done together.
    pub(super) fn choose() -> Option<Self> {
        let allowed = sched_getaffinity(None).ok()?;
        let kind = |pmu: fs::DirEntry| {
            let (list, mut cores, mut capacity) = (
                fs::read_to_string(pmu.path().join("cpus")).ok()?,
                CpuSet::new(),
                0,
            );
            for core in parse_cores(&list).filter(|&core| allowed.is_set(core)) {
                cores.set(core);
                capacity += read_number(format!("/sys/devices/system/cpu/cpu{core}/cpu_capacity"))
                    .unwrap_or(1);
            }
            Some((
                capacity,
                Self {
                    pmu: read_number(pmu.path().join("type"))?,
                    cores,
                },
            ))
        };
        let kinds: Vec<_> = fs::read_dir("/sys/bus/event_source/devices")
            .ok()?
            .flatten()
            .filter_map(kind)
            .collect();
        let is_mixed = kinds.len() > 1;
        kinds
            .into_iter()
            .max_by_key(|(capacity, _)| *capacity)
            .map(|(_, kind)| kind)
            .filter(|_| is_mixed)
    }
}

fn set(vcpu: &VcpuFd, attribute: u32, value: &u32) -> Result<(), Error> {
    let (group, addr) = (
        KVM_ARM_VCPU_PMU_V3_CTRL,
        std::ptr::from_ref(value).expose_provenance() as u64,
    );
    vcpu.set_device_attr(&kvm_device_attr {
        group,
        attr: attribute.into(),
        addr,
        flags: 0,
    })
}

/// The GIC must be ready.
pub(super) fn start(vcpus: &[VcpuFd], kind: Option<&CoreKind>) -> Result<(), Error> {
    kind.map_or(Ok(()), |kind| {
        set(&vcpus[0], KVM_ARM_VCPU_PMU_V3_SET_PMU, &kind.pmu)
    })?;
    vcpus.iter().try_for_each(|vcpu| {
        set(vcpu, KVM_ARM_VCPU_PMU_V3_IRQ, &PMU_LINE)?;
        set(vcpu, KVM_ARM_VCPU_PMU_V3_INIT, &0)
    })
}
