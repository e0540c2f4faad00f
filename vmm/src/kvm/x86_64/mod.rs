//! KVM on an x86-64 host.

mod cpuid;
pub(crate) mod host;
mod hyperv;
mod program;
