//! The exit from the guest that only ARM64 has: an access to a device whose syndrome does not
//! describe it. KVM cannot carry that out, so we fetch the instruction, decode it and do it.

#![expect(unsafe_code, reason = "reads the details of an exit from a union")]

use despina_renderer::guest_warn;
use kvm_bindings::{KVM_EXIT_ARM_NISV, kvm_vcpu_events};
use kvm_ioctls::{Error, VcpuFd};
use vm_memory::{Bytes, GuestAddress};

use super::access::Access;
use super::register::Register;
use super::translation::Regime;
use crate::Board;
use crate::exit::BootEnd;

const INSTRUCTION_SIZE: u64 = 4;
const PAGE_SIZE: u64 = 4096;
/// Devices expect at most this many bytes at a time.
const MAX_ACCESS_SIZE: usize = 8;

/// In the syndrome of a data abort.
const WRITE_NOT_READ: u64 = 1 << 6;

// In PSTATE.
const USES_SP_EL1: u64 = 1;
const AARCH32: u64 = 1 << 4;
const BRANCH_TYPE: u64 = 0b11 << 10;
const SOFTWARE_STEP: u64 = 1 << 21;

/// What KVM does know of the access.
#[derive(Clone, Copy)]
struct DataAbort {
    /// A physical address in the page that was accessed.
    address: u64,
    is_write: bool,
}

/// Handles the vCPU's last exit. Fails if the boot cannot go on.
pub(crate) fn handle_exit(vcpu: &mut VcpuFd, board: &Board) -> Result<(), BootEnd> {
    let reason = vcpu.get_kvm_run().exit_reason;
    if reason != KVM_EXIT_ARM_NISV {
        return Err(BootEnd::crash(format_args!(
            "KVM stopped it for reason {reason}"
        )));
    }
    // SAFETY: the reason says which member KVM has filled in.
    let exit = unsafe { vcpu.get_kvm_run().__bindgen_anon_1.arm_nisv };
    log::debug!("an access to {:#x} has no syndrome", exit.fault_ipa);

    let abort = DataAbort {
        address: exit.fault_ipa,
        is_write: exit.esr_iss & WRITE_NOT_READ != 0,
    };
    emulate(vcpu, board, abort).map_err(|error| {
        BootEnd::crash(format_args!(
            "KVM cannot finish an access to a device: {error}"
        ))
    })
}

/// Carries the instruction out, or else gives the guest an external abort.
fn emulate(vcpu: &VcpuFd, board: &Board, abort: DataAbort) -> Result<(), Error> {
    let pc = Register::PC.get(vcpu)?;
    let pstate = Register::PSTATE.get(vcpu)?;
    let instruction = fetch_instruction(vcpu, board, pc)?;
    let stack_pointer = if pstate & USES_SP_EL1 == 0 {
        Register::SP_EL0
    } else {
        Register::SP_EL1
    };

    let is_done = match Access::decode(instruction) {
        Some(access) if pstate & AARCH32 == 0 => {
            perform(vcpu, board, &access, stack_pointer, abort)?
        }
        _ => false,
    };
    if !is_done {
        guest_warn!(
            "instruction {instruction:#010x} at {pc:#x} cannot access the device at {:#x}",
            abort.address
        );
        let mut events = kvm_vcpu_events::default();
        events.exception.ext_dabt_pending = 1;
        return vcpu.set_vcpu_events(&events);
    }

    // An instruction that completes clears these bits, as do those that KVM carries out.
    let next_pstate = pstate & !(SOFTWARE_STEP | BRANCH_TYPE);
    if next_pstate != pstate {
        Register::PSTATE.set(vcpu, next_pstate)?;
    }
    Register::PC.set(vcpu, pc.wrapping_add(INSTRUCTION_SIZE))
}

/// If the address is not mapped, this returns zero, which is no instruction.
fn fetch_instruction(vcpu: &VcpuFd, board: &Board, pc: u64) -> Result<u32, Error> {
    let regime = Regime {
        sctlr: Register::SCTLR_EL1.get(vcpu)?,
        tcr: Register::TCR_EL1.get(vcpu)?,
        ttbr: [
            Register::TTBR0_EL1.get(vcpu)?,
            Register::TTBR1_EL1.get(vcpu)?,
        ],
    };
    let read_descriptor = |address| u64::from_le_bytes(read_physical(board, address));
    match regime.translate(pc, read_descriptor) {
        Some(address) => Ok(u32::from_le_bytes(read_physical(board, address))),
        None => Ok(0),
    }
}

/// Reads RAM or a device, as firmware has code and page tables in flash.
fn read_physical<const N: usize>(board: &Board, address: u64) -> [u8; N] {
    let mut bytes = [0; N];
    let from_ram = board.memory.read_slice(&mut bytes, GuestAddress(address));
    if from_ram.is_err() {
        board.read(address, &mut bytes);
    }
    bytes
}

/// Returns whether the access was done. The CPU has checked permissions for one page and one
/// direction, so an access that goes beyond those is refused.
fn perform(
    vcpu: &VcpuFd,
    board: &Board,
    access: &Access,
    stack_pointer: Register,
    abort: DataAbort,
) -> Result<bool, Error> {
    let base = Register::general(access.base).unwrap_or(stack_pointer);
    let read_index = |number| match Register::general(number) {
        Some(register) => register.get(vcpu).unwrap_or(0),
        None => 0,
    };
    let (virtual_address, new_base) = access.addresses(base.get(vcpu)?, read_index);

    let offset_in_page = virtual_address % PAGE_SIZE;
    let total_size = (access.size * access.registers.len()) as u64;
    if access.is_load == abort.is_write || offset_in_page + total_size > PAGE_SIZE {
        return Ok(false);
    }

    let mut address = abort.address / PAGE_SIZE * PAGE_SIZE + offset_in_page;
    for &number in &access.registers {
        // `None` is the zero register.
        let register = if access.is_vector {
            Some(Register::vector(number))
        } else {
            Register::general(number)
        };
        if access.is_load {
            let value = load(board, address, access.size);
            if let Some(register) = register {
                register.set(vcpu, access.extend(value))?;
            }
        } else {
            let value = match register {
                Some(register) => register.get_wide(vcpu)?,
                None => 0,
            };
            store(board, address, access.size, value);
        }
        address += access.size as u64;
    }

    if let Some(value) = new_base {
        base.set(vcpu, value)?;
    }
    Ok(true)
}

fn load(board: &Board, address: u64, size: usize) -> u128 {
    let mut bytes = [0; size_of::<u128>()];
    let addresses = (address..).step_by(MAX_ACCESS_SIZE);
    for (address, part) in addresses.zip(bytes[..size].chunks_mut(MAX_ACCESS_SIZE)) {
        board.read(address, part);
    }
    u128::from_le_bytes(bytes)
}

fn store(board: &Board, address: u64, size: usize, value: u128) {
    let bytes = value.to_le_bytes();
    let addresses = (address..).step_by(MAX_ACCESS_SIZE);
    for (address, part) in addresses.zip(bytes[..size].chunks(MAX_ACCESS_SIZE)) {
        board.write(address, part);
    }
}
