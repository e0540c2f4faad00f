//! Hyper-V's enlightenments (its Top-Level Functional Specification, chapter 2), which KVM
//! implements. Without them, Windows leaves the guest for each look at the time, and stops when a
//! CPU is late.

#![expect(unsafe_code, reason = "kvm-ioctls lacks this request")]

use kvm_bindings::{CpuId, KVM_CAP_HYPERV_SYNIC2, KVMIO, kvm_cpuid2, kvm_enable_cap};
use kvm_ioctls::{Kvm, VcpuFd};
use vmm_sys_util::ioctl::ioctl_with_mut_ptr;
use vmm_sys_util::ioctl_iowr_nr;

use super::cpuid::{Leaf, find};

ioctl_iowr_nr!(KVM_GET_SUPPORTED_HV_CPUID, KVMIO, 0xc1, kvm_cpuid2);

// The leaves of CPUID.
const VENDOR: u32 = 0x4000_0000;
const INTERFACE: u32 = 0x4000_0001;
const VERSION: u32 = 0x4000_0002;
const FEATURES: u32 = 0x4000_0003;
const RECOMMENDATIONS: u32 = 0x4000_0004;
const LIMITS: u32 = 0x4000_0005;
const LAST_LEAF: u32 = 0x4000_000a;
/// Linux looks for the next hypervisor's leaves this much further on.
const HYPERVISOR_STRIDE: u32 = 0x100;

// In EAX of the features: the MSRs that the guest may access.
const ACCESS_VP_RUN_TIME: u32 = 1;
const ACCESS_REFERENCE_COUNTER: u32 = 1 << 1;
const ACCESS_SYNIC: u32 = 1 << 2;
const ACCESS_SYNTHETIC_TIMERS: u32 = 1 << 3;
const ACCESS_APIC: u32 = 1 << 4;
const ACCESS_HYPERCALLS: u32 = 1 << 5;
const ACCESS_VP_INDEX: u32 = 1 << 6;
const ACCESS_REFERENCE_TSC: u32 = 1 << 9;
const ACCESS_FREQUENCIES: u32 = 1 << 11;
const PRIVILEGES: u32 = ACCESS_VP_RUN_TIME
    | ACCESS_REFERENCE_COUNTER
    | ACCESS_SYNIC
    | ACCESS_SYNTHETIC_TIMERS
    | ACCESS_APIC
    | ACCESS_HYPERCALLS
    | ACCESS_VP_INDEX
    | ACCESS_REFERENCE_TSC
    | ACCESS_FREQUENCIES;

// In EDX of the features.
const XMM_HYPERCALL_INPUT: u32 = 1 << 4;
const FREQUENCIES_AVAILABLE: u32 = 1 << 8;

// In EAX of the recommendations.
const LOCAL_TLB_FLUSH_HYPERCALL: u32 = 1 << 1;
const REMOTE_TLB_FLUSH_HYPERCALL: u32 = 1 << 2;
const APIC_THROUGH_MSRS: u32 = 1 << 3;
const RELAXED_TIMING: u32 = 1 << 5;
const NO_AUTO_EOI: u32 = 1 << 9;
const CLUSTER_IPI_HYPERCALL: u32 = 1 << 10;
const RECOMMENDED: u32 = LOCAL_TLB_FLUSH_HYPERCALL
    | REMOTE_TLB_FLUSH_HYPERCALL
    | APIC_THROUGH_MSRS
    | RELAXED_TIMING
    | NO_AUTO_EOI
    | CLUSTER_IPI_HYPERCALL;

/// In EBX of the recommendations: how often to try a spinlock before telling the hypervisor.
const SPINLOCK_RETRIES: u32 = 0xfff;

/// The CPUID leaves for those of our enlightenments that this host's KVM has.
pub(super) struct Enlightenments(Vec<Leaf>);

impl Enlightenments {
    /// Returns `None` if Linux is older than 5.11, or was built without enlightenments.
    pub(super) fn of(kvm: &Kvm) -> Option<Self> {
        let supported = supported_leaves(kvm)?;
        let leaves = (VENDOR..=LAST_LEAF).map(|function| guest_leaf(function, &supported));
        Some(Self(leaves.collect()))
    }

    /// Adds Hyper-V's leaves where Windows looks for them. KVM's own move out of the way.
    pub(super) fn add_to(&self, leaves: &mut Vec<Leaf>) {
        for leaf in leaves.iter_mut() {
            if leaf.function == VENDOR {
                // This register holds the number of KVM's last leaf.
                leaf.eax += HYPERVISOR_STRIDE;
            }
            if (VENDOR..VENDOR + HYPERVISOR_STRIDE).contains(&leaf.function) {
                leaf.function += HYPERVISOR_STRIDE;
            }
        }
        leaves.extend(&self.0);
    }

    /// Switches on the synthetic interrupt controller, if the leaves offer it.
    pub(super) fn enable(&self, vcpu: &VcpuFd) -> Result<(), kvm_ioctls::Error> {
        if find(&self.0, FEATURES).eax & ACCESS_SYNIC == 0 {
            return Ok(());
        }
        vcpu.enable_cap(&kvm_enable_cap {
            cap: KVM_CAP_HYPERV_SYNIC2,
            ..Default::default()
        })
    }
}

fn supported_leaves(kvm: &Kvm) -> Option<CpuId> {
    const MAX_LEAVES: usize = 64;
    let mut leaves = CpuId::new(MAX_LEAVES).ok()?;
    let header = leaves.as_mut_fam_struct_ptr();
    // SAFETY: KVM writes at most as many entries as the header says there is space for, and then
    // their number.
    let status = unsafe { ioctl_with_mut_ptr(kvm, KVM_GET_SUPPORTED_HV_CPUID(), header) };
    (status == 0).then_some(leaves)
}

fn guest_leaf(function: u32, supported: &CpuId) -> Leaf {
    let offered = find(supported.as_slice(), function);
    let text = |word: &[u8; 4]| u32::from_le_bytes(*word);
    let [eax, ebx, ecx, edx] = match function {
        VENDOR => [LAST_LEAF, text(b"Micr"), text(b"osof"), text(b"t Hv")],
        INTERFACE => [text(b"Hv#1"), 0, 0, 0],
        VERSION | LIMITS => [offered.eax, offered.ebx, offered.ecx, offered.edx],
        FEATURES => {
            let features = offered.edx & (XMM_HYPERCALL_INPUT | FREQUENCIES_AVAILABLE);
            [offered.eax & PRIVILEGES, 0, 0, features]
        }
        RECOMMENDATIONS => [offered.eax & RECOMMENDED, SPINLOCK_RETRIES, 0, 0],
        _ => [0; 4],
    };
    Leaf {
        function,
        eax,
        ebx,
        ecx,
        edx,
        ..Leaf::default()
    }
}
