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

const FIRST: u32 = 0x4000_0000;
const INTERFACE: u32 = FIRST + 1;
const VERSION: u32 = FIRST + 2;
const FEATURES: u32 = FIRST + 3;
const ADVICE: u32 = FIRST + 4;
const LIMITS: u32 = FIRST + 5;
const LAST: u32 = FIRST + 10;
/// Where Linux looks for the next hypervisor's leaves.
const STRIDE: u32 = 0x100;

/// The MSRs of run time, the reference counter, SynIC, its timers, the APIC, hypercalls and the
/// CPU's index; the reference TSC page; and the frequencies.
const PRIVILEGES: u32 = 0x7f | 1 << 9 | 1 << 11;
const SYNIC: u32 = 1 << 2;
/// Hypercalls' input in XMM registers, and that the frequencies can be read.
const EXTRAS: u32 = 1 << 4 | 1 << 8;
/// Hypercalls to flush this TLB and others; the APIC through MSRs; relaxed timing; no automatic end
/// of interrupt; and a hypercall for interrupts between CPUs.
const RECOMMENDED: u32 = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 5 | 1 << 9 | 1 << 10;
const SPINS_BEFORE_YIELDING: u32 = 0xfff;

/// Those of ours that this host's KVM has.
pub(super) struct Enlightenments(Vec<Leaf>);

impl Enlightenments {
    /// Linux has been able to say since 5.11, unless it is built without them.
    pub(super) fn of(kvm: &Kvm) -> Option<Self> {
        let mut supported = CpuId::new(64).ok()?;
        // SAFETY: KVM writes at most as many entries as the header says there is room for, and then
        // their number.
        let status = unsafe {
            ioctl_with_mut_ptr(
                kvm,
                KVM_GET_SUPPORTED_HV_CPUID(),
                supported.as_mut_fam_struct_ptr(),
            )
        };
        let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
        let leaf = |function| {
            let offered = find(supported.as_slice(), function);
            let [eax, ebx, ecx, edx] = match function {
                FIRST => [LAST, word(b"Micr"), word(b"osof"), word(b"t Hv")],
                INTERFACE => [word(b"Hv#1"), 0, 0, 0],
                VERSION | LIMITS => [offered.eax, offered.ebx, offered.ecx, offered.edx],
                FEATURES => [offered.eax & PRIVILEGES, 0, 0, offered.edx & EXTRAS],
                ADVICE => [offered.eax & RECOMMENDED, SPINS_BEFORE_YIELDING, 0, 0],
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
        };
        (status == 0).then(|| Self((FIRST..=LAST).map(leaf).collect()))
    }

    /// KVM's own leaves move out of the way.
    pub(super) fn add_to(&self, leaves: &mut Vec<Leaf>) {
        for leaf in leaves
            .iter_mut()
            .filter(|leaf| (FIRST..FIRST + STRIDE).contains(&leaf.function))
        {
            if leaf.function == FIRST {
                leaf.eax += STRIDE;
            }
            leaf.function += STRIDE;
        }
        leaves.extend(&self.0);
    }

    pub(super) fn enable(&self, vcpu: &VcpuFd) -> Result<(), kvm_ioctls::Error> {
        if find(&self.0, FEATURES).eax & SYNIC == 0 {
            return Ok(());
        }
        vcpu.enable_cap(&kvm_enable_cap {
            cap: KVM_CAP_HYPERV_SYNIC2,
            ..Default::default()
        })
    }
}
