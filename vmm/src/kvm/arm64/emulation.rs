//! A virtual CPU's registers, and the accesses that we carry out on its behalf.

use std::mem::offset_of;

use despina_renderer::guest_warn;
use kvm_bindings::{
    KVM_REG_ARM_CORE, KVM_REG_ARM64, KVM_REG_ARM64_SYSREG, KVM_REG_SIZE_MASK, KVM_REG_SIZE_U64,
    KVM_REG_SIZE_U128, kvm_regs, kvm_vcpu_events,
};
use kvm_ioctls::{Error, VcpuFd};
use vm_memory::{Bytes, GuestAddress};

use super::access::Access;
use super::translation::Regime;
use crate::Board;

/// KVM's name for a register.
#[derive(Clone, Copy)]
pub(super) struct Register(u64);

impl Register {
    pub(super) const X0: Self = Self::core(offset_of!(kvm_regs, regs.regs));
    pub(super) const PC: Self = Self::core(offset_of!(kvm_regs, regs.pc));
    const PSTATE: Self = Self::core(offset_of!(kvm_regs, regs.pstate));
    const SP_EL0: Self = Self::core(offset_of!(kvm_regs, regs.sp));
    pub(super) const SP_EL1: Self = Self::core(offset_of!(kvm_regs, sp_el1));
    pub(super) const MIDR_EL1: Self = Self::system(0, 0, 0);
    pub(super) const MPIDR_EL1: Self = Self::system(0, 0, 5);
    pub(super) const SCTLR_EL1: Self = Self::system(1, 0, 0);
    pub(super) const CPACR_EL1: Self = Self::system(1, 0, 2);
    pub(super) const TTBR0_EL1: Self = Self::system(2, 0, 0);
    const TTBR1_EL1: Self = Self::system(2, 0, 1);
    pub(super) const TCR_EL1: Self = Self::system(2, 0, 2);
    pub(super) const MAIR_EL1: Self = Self::system(10, 2, 0);

    /// KVM has this and the timer's compare value the wrong way round, for good.
    pub(super) const VIRTUAL_COUNTER: Self = Self(Self::system(14, 3, 2).0 | 3 << 11);

    const fn core(offset: usize) -> Self {
        Self(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE as u64 | (offset / 4) as u64)
    }

    const fn system(crn: u64, crm: u64, op2: u64) -> Self {
        Self(
            KVM_REG_ARM64
                | KVM_REG_SIZE_U64
                | KVM_REG_ARM64_SYSREG as u64
                | 3 << 14
                | crn << 7
                | crm << 3
                | op2,
        )
    }

    /// There is none numbered 31.
    fn general(number: u16) -> Option<Self> {
        (number < 31).then(|| Self::core(offset_of!(kvm_regs, regs.regs) + 8 * usize::from(number)))
    }

    fn vector(number: u16) -> Self {
        let narrow = Self::core(offset_of!(kvm_regs, fp_regs.vregs) + 16 * usize::from(number));
        Self(narrow.0 & !KVM_REG_SIZE_MASK | KVM_REG_SIZE_U128)
    }

    fn get_wide(self, vcpu: &VcpuFd) -> Result<u128, Error> {
        let mut bytes = [0; 16];
        vcpu.get_one_reg(self.0, &mut bytes)
            .map(|_| u128::from_le_bytes(bytes))
    }

    pub(super) fn get(self, vcpu: &VcpuFd) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        vcpu.get_one_reg(self.0, &mut bytes)
            .map(|_| u64::from_le_bytes(bytes))
    }

    pub(super) fn set(self, vcpu: &VcpuFd, value: impl Into<u128>) -> Result<(), Error> {
        vcpu.set_one_reg(self.0, &value.into().to_le_bytes())
            .map(drop)
    }
}

/// What KVM does know of an access with no syndrome.
#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub(super) address: u64,
    pub(super) is_write: bool,
}

/// Firmware has code and page tables in flash.
fn read_physical<const N: usize>(board: &Board, address: u64) -> [u8; N] {
    let mut bytes = [0; N];
    if board
        .memory
        .read_slice(&mut bytes, GuestAddress(address))
        .is_err()
    {
        board.read(address, &mut bytes);
    }
    bytes
}

/// Carries the access out, or gives the guest an external abort.
pub(super) fn emulate(vcpu: &VcpuFd, board: &Board, fault: Fault) -> Result<(), Error> {
    const AARCH32: u64 = 1 << 4;
    // An instruction that completes clears these, as do those that KVM carries out.
    const STEP_AND_BRANCH_TYPE: u64 = 1 << 21 | 0b11 << 10;
    let (pc, state) = (Register::PC.get(vcpu)?, Register::PSTATE.get(vcpu)?);
    let ttbr = [
        Register::TTBR0_EL1.get(vcpu)?,
        Register::TTBR1_EL1.get(vcpu)?,
    ];
    let regime = Regime {
        sctlr: Register::SCTLR_EL1.get(vcpu)?,
        tcr: Register::TCR_EL1.get(vcpu)?,
        ttbr,
    };
    let code = regime.translate(pc, |address| {
        u64::from_le_bytes(read_physical(board, address))
    });
    let instruction = code.map_or(0, |address| {
        u32::from_le_bytes(read_physical(board, address))
    });
    let stack = if state & 1 == 1 {
        Register::SP_EL1
    } else {
        Register::SP_EL0
    };

    if let Some(access) = Access::decode(instruction).filter(|_| state & AARCH32 == 0)
        && perform(vcpu, board, &access, stack, fault)?
    {
        if state & STEP_AND_BRANCH_TYPE != 0 {
            Register::PSTATE.set(vcpu, state & !STEP_AND_BRANCH_TYPE)?;
        }
        return Register::PC.set(vcpu, pc.wrapping_add(4));
    }
    guest_warn!(
        "instruction {instruction:#010x} at {pc:#x} cannot access the device at {:#x}",
        fault.address
    );
    let mut events = kvm_vcpu_events::default();
    events.exception.ext_dabt_pending = 1;
    vcpu.set_vcpu_events(&events)
}

/// The CPU has checked permissions for one page and one direction. An access that goes beyond those
/// is refused.
fn perform(
    vcpu: &VcpuFd,
    board: &Board,
    access: &Access,
    stack: Register,
    fault: Fault,
) -> Result<bool, Error> {
    const PAGE: u64 = 4096;
    let base = Register::general(access.base).unwrap_or(stack);
    let general = |number| {
        Register::general(number)
            .and_then(|register| register.get(vcpu).ok())
            .unwrap_or(0)
    };
    let (start, new_base) = access.addresses(base.get(vcpu)?, general);
    if access.is_load == fault.is_write
        || start % PAGE + (access.size * access.registers.len()) as u64 > PAGE
    {
        return Ok(false);
    }
    let addresses = (fault.address / PAGE * PAGE + start % PAGE..).step_by(access.size);
    for (address, &number) in addresses.zip(&access.registers) {
        let register = if access.is_vector {
            Some(Register::vector(number))
        } else {
            Register::general(number)
        };
        // Devices expect at most eight bytes at a time.
        let parts = (address..).step_by(8);
        if access.is_load {
            let mut bytes = [0; 16];
            parts
                .zip(bytes[..access.size].chunks_mut(8))
                .for_each(|(address, part)| board.read(address, part));
            register.map_or(Ok(()), |register| {
                register.set(vcpu, access.extend(u128::from_le_bytes(bytes)))
            })?;
        } else {
            let bytes = register
                .map_or(Ok(0), |register| register.get_wide(vcpu))?
                .to_le_bytes();
            parts
                .zip(bytes[..access.size].chunks(8))
                .for_each(|(address, part)| board.write(address, part));
        }
    }
    new_base
        .map_or(Ok(()), |value| base.set(vcpu, value))
        .map(|()| true)
}
