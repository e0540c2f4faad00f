//! What CPUID tells each CPU: the host's features, and one socket of cores with a thread each.

use kvm_bindings::{KVM_CPUID_FLAG_SIGNIFCANT_INDEX, kvm_cpuid_entry2};

use crate::registers::flag;

pub(super) type Leaf = kvm_cpuid_entry2;

const VENDOR: u32 = 0;
const FEATURES: u32 = 1;
const INTEL_CACHES: u32 = 4;
const TOPOLOGIES: [u32; 2] = [0xb, 0x1f];
const EXTENDED_FEATURES: u32 = 0x8000_0001;
const SIZES: u32 = 0x8000_0008;
const AMD_CACHES: u32 = 0x8000_001d;
const AMD_TOPOLOGY: u32 = 0x8000_001e;

const VMX: u32 = 1 << 5;
const TSC_DEADLINE: u32 = 1 << 24;
const HYPERVISOR: u32 = 1 << 31;
const SEVERAL_CORES: u32 = 1 << 28;
const CORES_ARE_NOT_THREADS: u32 = 1 << 1;
const SVM: u32 = 1 << 2;

pub(super) fn find(leaves: &[Leaf], function: u32) -> Leaf {
    leaves.iter().find(|leaf| leaf.function == function).copied().unwrap_or_default()
}

pub(super) fn address_bits(leaves: &[Leaf]) -> u32 {
    (find(leaves, SIZES).eax & 0xff).max(36)
}

/// As SMBIOS wants it.
pub(super) fn model(leaves: &[Leaf]) -> u64 {
    let Leaf { eax, edx, .. } = find(leaves, FEATURES);
    u64::from(edx) << 32 | u64::from(eax)
}

/// The leaves for the CPU with this APIC id. It gets no virtualization, or Windows would run itself under Hyper-V.
pub(super) fn for_cpu(supported: &[Leaf], id: u32, count: u32, has_tsc_deadline: bool) -> Vec<Leaf> {
    let is_amd = [b"Auth", b"Hygo"].contains(&&find(supported, VENDOR).ebx.to_le_bytes());
    let ids = count.next_power_of_two();
    let mut leaves = Vec::new();
    for mut leaf in supported.iter().copied() {
        match leaf.function {
            FEATURES => {
                leaf.ebx = id << 24 | ids << 16 | leaf.ebx & 0xffff;
                leaf.ecx = leaf.ecx & !VMX | HYPERVISOR | flag(has_tsc_deadline, TSC_DEADLINE);
                leaf.edx = leaf.edx & !SEVERAL_CORES | flag(count > 1, SEVERAL_CORES);
            }
            INTEL_CACHES | AMD_CACHES if leaf.eax & 0x1f != 0 => {
                let is_shared = leaf.eax >> 5 & 0b111 >= 3;
                let other_cores = flag(leaf.function == INTEL_CACHES, (ids - 1).min(0x3f));
                leaf.eax = other_cores << 26 | flag(is_shared, ids - 1) << 14 | leaf.eax & 0x3fff;
            }
            function if TOPOLOGIES.contains(&function) => {
                leaves.extend(topology(function, id, count).into_iter().filter(|_| leaf.index == 0));
                continue;
            }
            EXTENDED_FEATURES => {
                leaf.ecx = leaf.ecx & !(SVM | CORES_ARE_NOT_THREADS) | flag(is_amd && count > 1, CORES_ARE_NOT_THREADS);
            }
            SIZES if is_amd => leaf.ecx = ids.ilog2() << 12 | (count - 1),
            AMD_TOPOLOGY => (leaf.eax, leaf.ebx, leaf.ecx) = (id, id, 0),
            _ => {}
        }
        leaves.push(leaf);
    }
    leaves
}

/// Threads, cores, and the end. Each level has its bits of the id, its count, and its kind.
fn topology(function: u32, id: u32, count: u32) -> [Leaf; 3] {
    [(0, 0, 1, 1), (1, count.next_power_of_two().ilog2(), count, 2), (2, 0, 0, 0)].map(|(index, eax, ebx, kind)| {
        let flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX;
        Leaf { function, index, flags, eax, ebx, ecx: kind << 8 | index, edx: id, ..Leaf::default() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The emulated host is AMD's, so Intel's leaves are only checked here.
    #[test]
    fn six_of_intels_cores_share_a_socket_and_the_third_cache() {
        let leaf = |function, index, eax| Leaf { function, index, eax, ebx: !0, ecx: !0, ..Leaf::default() };
        let supported =
            [leaf(1, 0, 0), leaf(4, 0, 0xfc00_4121), leaf(4, 3, 0xfc1f_c163), leaf(4, 4, 0), leaf(0x1f, 0, 1)];
        let leaves = for_cpu(&[&supported[..], &[leaf(0x1f, 1, 7)]].concat(), 5, 6, true);
        assert_eq!([leaves[0].ebx, leaves[0].ecx, leaves[0].edx], [0x0508_ffff, !0x20, 1 << 28]);
        assert_eq!([1, 2, 3].map(|index| leaves[index].eax), [0x1c00_0121, 0x1c01_c163, 0]);
        let levels: Vec<_> = leaves[4..].iter().map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]).collect();
        assert_eq!(levels, [[0, 1, 0x100, 5], [3, 6, 0x201, 5], [0, 0, 2, 5]]);
    }
}
