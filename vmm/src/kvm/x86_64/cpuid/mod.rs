//! What CPUID tells each CPU: those of the host's features that we know, and one socket of cores
//! with a thread each.

mod known;
#[cfg(test)]
mod tests;

use std::arch::x86_64::__cpuid;

use kvm_bindings::{KVM_CPUID_FLAG_SIGNIFCANT_INDEX, kvm_cpuid_entry2};

use crate::registers::{bits, flag, join_halves};

pub(super) type Leaf = kvm_cpuid_entry2;

// The leaves, by their function numbers.
const VENDOR: u32 = 0;
const FEATURES: u32 = 1;
const INTEL_CACHES: u32 = 4;
const STRUCTURED_FEATURES: u32 = 7;
const TOPOLOGY: u32 = 0xb;
const XSAVE: u32 = 0xd;
const TOPOLOGY_V2: u32 = 0x1f;
const EXTENDED_VENDOR: u32 = 0x8000_0000;
const EXTENDED_FEATURES: u32 = 0x8000_0001;
const BRAND_STRING: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];
const SIZES: u32 = 0x8000_0008;
const AMD_CACHES: u32 = 0x8000_001d;
const AMD_TOPOLOGY: u32 = 0x8000_001e;

// In the features' ECX.
const TSC_DEADLINE: u32 = 1 << 24;
const HYPERVISOR: u32 = 1 << 31;
/// In the features' EDX, where the manuals call it HTT.
const SEVERAL_CORES: u32 = 1 << 28;
/// In the structured features' EDX.
const ARCH_CAPABILITIES: u32 = 1 << 29;
/// In the extended features' ECX, where AMD calls it CmpLegacy.
const CORES_ARE_NOT_THREADS: u32 = 1 << 1;

/// The legacy region and the header, with which every XSAVE area starts.
const XSAVE_BASE_SIZE: u32 = 576;

/// What the guests' CPUs are made from.
pub(super) struct HostCpu {
    /// What KVM offers.
    pub(super) supported: Vec<Leaf>,
    /// KVM leaves these leaves blank.
    pub(super) brand_string: [Leaf; 3],
    /// Older kernels say this apart from the leaves.
    pub(super) has_tsc_deadline: bool,
}

pub(super) fn host_brand_string() -> [Leaf; 3] {
    BRAND_STRING.map(|function| {
        let text = __cpuid(function);
        Leaf {
            function,
            eax: text.eax,
            ebx: text.ebx,
            ecx: text.ecx,
            edx: text.edx,
            ..Leaf::default()
        }
    })
}

/// Returns the first leaf of a function, or zeros if there is none.
pub(super) fn find(leaves: &[Leaf], function: u32) -> Leaf {
    leaves
        .iter()
        .find(|leaf| leaf.function == function)
        .copied()
        .unwrap_or_default()
}

impl HostCpu {
    /// Returns the width of a physical address. A CPU that does not say has 36 bits.
    pub(super) fn address_bits(&self) -> u32 {
        let [physical_bits, ..] = find(&self.supported, SIZES).eax.to_le_bytes();
        u32::from(physical_bits).max(36)
    }

    /// Returns the processor's id as SMBIOS wants it.
    pub(super) fn model(&self) -> u64 {
        let Leaf { eax, edx, .. } = find(&self.supported, FEATURES);
        join_halves([eax, edx])
    }

    /// Returns the leaves for the CPU with this APIC id, in a guest that has `count`.
    pub(super) fn guest_leaves(&self, id: u32, count: u32) -> Vec<Leaf> {
        let mut leaves = self.features();
        describe_topology(&mut leaves, id, count, self.is_amd());
        leaves
    }

    /// Hygon's CPUs are AMD's design.
    fn is_amd(&self) -> bool {
        let vendor_start = find(&self.supported, VENDOR).ebx.to_le_bytes();
        matches!(&vendor_start, b"Auth" | b"Hygo")
    }

    /// Returns the leaves as they are the same for each of the guest's CPUs.
    fn features(&self) -> Vec<Leaf> {
        let mut leaves: Vec<Leaf> = self.supported.iter().filter_map(known::part_of).collect();
        let xsave_size = xsave_size(&leaves);
        for leaf in &mut leaves {
            match (leaf.function, leaf.index) {
                (VENDOR, _) => leaf.eax = leaf.eax.min(known::LAST_BASIC_LEAF),
                (EXTENDED_VENDOR, _) => leaf.eax = leaf.eax.min(known::LAST_EXTENDED_LEAF),
                (FEATURES, _) => leaf.ecx |= HYPERVISOR | flag(self.has_tsc_deadline, TSC_DEADLINE),
                (STRUCTURED_FEATURES, 0) => {
                    leaf.eax = leaf.eax.min(known::LAST_STRUCTURED_SUBLEAF);
                    // KVM emulates this MSR on any CPU, but no AMD has it, and Windows 11 crashes
                    // on one that does. Without the bit, KVM makes the MSR fault too.
                    if self.is_amd() {
                        leaf.edx &= !ARCH_CAPABILITIES;
                    }
                }
                // KVM keeps EBX, here and in the next subleaf, at the size of the components that
                // the guest enables.
                (XSAVE, 0) => leaf.ecx = xsave_size,
                _ => {}
            }
        }
        leaves.extend(self.brand_string);
        leaves
    }
}

/// Returns the size of an XSAVE area in the standard form, with every component.
fn xsave_size(leaves: &[Leaf]) -> u32 {
    const FIRST_COMPONENT_SUBLEAF: u32 = 2;
    let mut end = XSAVE_BASE_SIZE;
    for leaf in leaves {
        if leaf.function == XSAVE && leaf.index >= FIRST_COMPONENT_SUBLEAF {
            let size = leaf.eax;
            let offset = leaf.ebx;
            end = end.max(offset + size);
        }
    }
    end
}

/// Makes the leaves say that this is core `id` of `count`, in each of the places that guests look.
fn describe_topology(leaves: &mut Vec<Leaf>, id: u32, count: u32, is_amd: bool) {
    const APIC_ID_SHIFT: u32 = 24;
    const ID_COUNT_SHIFT: u32 = 16;
    const AMD_ID_BITS_SHIFT: u32 = 12;

    // The socket reserves a power of two of APIC ids.
    let ids = count.next_power_of_two();
    let mut further_levels = Vec::new();
    for leaf in leaves.iter_mut() {
        match leaf.function {
            FEATURES => {
                let brand_and_line_size = leaf.ebx & 0xffff;
                leaf.ebx = (id << APIC_ID_SHIFT) | (ids << ID_COUNT_SHIFT) | brand_and_line_size;
                leaf.edx |= flag(count > 1, SEVERAL_CORES);
            }
            INTEL_CACHES | AMD_CACHES => describe_sharing(leaf, ids),
            TOPOLOGY | TOPOLOGY_V2 => {
                let [threads, cores, end] = topology_levels(leaf.function, id, count);
                *leaf = threads;
                further_levels.extend([cores, end]);
            }
            EXTENDED_FEATURES => leaf.ecx |= flag(is_amd && count > 1, CORES_ARE_NOT_THREADS),
            SIZES if is_amd => leaf.ecx = (ids.ilog2() << AMD_ID_BITS_SHIFT) | (count - 1),
            AMD_TOPOLOGY => {
                leaf.eax = id;
                leaf.ebx = id;
            }
            _ => {}
        }
    }
    leaves.extend(further_levels);
}

/// Each core has its own first two levels of cache, and all share the third.
fn describe_sharing(cache: &mut Leaf, ids: u32) {
    const SHARERS_SHIFT: u32 = 14;
    const CORES_SHIFT: u32 = 26;
    const MAX_OTHER_CORES: u32 = 63;

    let cache_type = bits(cache.eax, 0, 5);
    let is_end_of_list = cache_type == 0;
    if is_end_of_list {
        return;
    }
    let level = bits(cache.eax, 5, 3);
    let other_sharers = if level >= 3 { ids - 1 } else { 0 };
    let other_cores = match cache.function {
        INTEL_CACHES => (ids - 1).min(MAX_OTHER_CORES),
        _ => 0,
    };
    let properties = u32::from(bits(cache.eax, 0, SHARERS_SHIFT));
    cache.eax = (other_cores << CORES_SHIFT) | (other_sharers << SHARERS_SHIFT) | properties;
}

/// Returns the subleaves for one thread in each core, for the cores, and for the end of the list.
fn topology_levels(function: u32, id: u32, count: u32) -> [Leaf; 3] {
    const END: u32 = 0;
    const THREADS: u32 = 1;
    const CORES: u32 = 2;
    let level = |index: u32, kind: u32, id_bits: u32, cpus: u32| Leaf {
        function,
        index,
        flags: KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
        eax: id_bits,
        ebx: cpus,
        ecx: kind << 8 | index,
        edx: id,
        ..Leaf::default()
    };
    [
        level(0, THREADS, 0, 1),
        level(1, CORES, count.next_power_of_two().ilog2(), count),
        level(2, END, 0, 0),
    ]
}
