//! The exits from the guest that only x86-64 has: ports, Hyper-V's hypercalls, and triple faults.

#![expect(unsafe_code, reason = "reads the details of an exit from a union")]

use std::slice;

use despina_renderer::guest_warn;
use kvm_bindings::{
    KVM_EXIT_HYPERV, KVM_EXIT_HYPERV_HCALL, KVM_EXIT_IO, KVM_EXIT_IO_IN, KVM_EXIT_SHUTDOWN, kvm_run,
};
use kvm_ioctls::VcpuFd;

use crate::Board;
use crate::exit::BootEnd;

const HV_STATUS_INVALID_HYPERCALL_CODE: u64 = 2;

/// Handles the vCPU's last exit. Fails if the boot cannot go on.
pub(crate) fn handle_exit(vcpu: &mut VcpuFd, board: &Board) -> Result<(), BootEnd> {
    let run = vcpu.get_kvm_run();
    match run.exit_reason {
        KVM_EXIT_IO => access_port(run, board),
        KVM_EXIT_HYPERV => {
            // SAFETY: the reason says which member KVM has filled in.
            let exit = unsafe { &mut run.__bindgen_anon_1.hyperv };
            // The hypercalls that reach us are for VMBus, which we do not offer. The other exits
            // only say that SynIC's pages have moved.
            if exit.type_ == KVM_EXIT_HYPERV_HCALL {
                exit.u.hcall.result = HV_STATUS_INVALID_HYPERCALL_CODE;
            }
        }
        KVM_EXIT_SHUTDOWN => return Err(end_after_triple_fault(board)),
        reason => {
            return Err(BootEnd::crash(format_args!(
                "KVM stopped it for reason {reason}"
            )));
        }
    }
    Ok(())
}

/// A PC resets, and some systems restart in just this way. For the test image, whose machine alone
/// has a sleep control register, it is a crash.
fn end_after_triple_fault(board: &Board) -> BootEnd {
    if board.description.layout.sleep_control.is_some() {
        return BootEnd::crash("its CPU took a fault that it could not handle");
    }
    guest_warn!("a CPU took a fault that it could not handle, which restarts the guest");
    BootEnd::Restart
}

/// A string instruction makes many accesses in one exit, which kvm-ioctls would run together.
fn access_port(run: &mut kvm_run, board: &Board) {
    // SAFETY: the caller has seen that KVM filled this member in.
    let access = unsafe { run.__bindgen_anon_1.io };
    let width = usize::from(access.size);
    let size = width * access.count as usize;
    let offset = usize::try_from(access.data_offset).unwrap_or(0);
    let mapping = (&raw mut *run).cast::<u8>();
    // SAFETY: KVM keeps that much data at that offset in the mapping that `run` starts, and leaves
    // it alone until the vCPU runs again.
    let data = unsafe { slice::from_raw_parts_mut(mapping.add(offset), size) };

    for value in data.chunks_exact_mut(width) {
        if u32::from(access.direction) == KVM_EXIT_IO_IN {
            board.read_port(access.port, value);
        } else {
            board.write_port(access.port, value);
        }
    }
}
