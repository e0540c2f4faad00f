//! Register access and power-off, which differ by CPU.
//!
//! Registers are accessed with plain loads and stores. On ARM64 the compiler might choose other
//! forms, for which the CPU does not tell a hypervisor what to do.

use core::arch::asm;

use despina_test_image::BootInfo;

/// # Safety
/// The address is that of a device's register of this size.
pub(crate) unsafe fn read_register(address: u64, size: usize) -> u32 {
    let value: u32;
    // SAFETY: the caller promises that a register of this size is at the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match size {
            1 => asm!("movzx {:e}, byte ptr [{}]", out(reg) value, in(reg) address),
            2 => asm!("movzx {:e}, word ptr [{}]", out(reg) value, in(reg) address),
            _ => asm!("mov {:e}, [{}]", out(reg) value, in(reg) address),
        }
    }
    // SAFETY: the caller promises that a register of this size is at the address.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        match size {
            1 => asm!("ldrb {:w}, [{}]", out(reg) value, in(reg) address),
            2 => asm!("ldrh {:w}, [{}]", out(reg) value, in(reg) address),
            _ => asm!("ldr {:w}, [{}]", out(reg) value, in(reg) address),
        }
    }
    value
}

/// # Safety
/// As for [`read_register`].
pub(crate) unsafe fn write_register(address: u64, size: usize, value: u32) {
    // SAFETY: the caller promises that a register of this size is at the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match size {
            1 => asm!("mov [{}], {:l}", in(reg) address, in(reg) value),
            2 => asm!("mov [{}], {:x}", in(reg) address, in(reg) value),
            _ => asm!("mov [{}], {:e}", in(reg) address, in(reg) value),
        }
    }
    // SAFETY: the caller promises that a register of this size is at the address.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        match size {
            1 => asm!("strb {:w}, [{}]", in(reg) value, in(reg) address),
            2 => asm!("strh {:w}, [{}]", in(reg) value, in(reg) address),
            _ => asm!("str {:w}, [{}]", in(reg) value, in(reg) address),
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn power_off(info: &BootInfo) -> ! {
    // The fields of ACPI's sleep control register.
    const SLP_EN: u32 = 1 << 5;
    const SLP_TYP_S5: u32 = 5 << 2;
    loop {
        // SAFETY: the host says that the register is there.
        unsafe { write_register(info.sleep_control, 1, SLP_EN | SLP_TYP_S5) };
    }
}

#[cfg(target_arch = "aarch64")]
pub(crate) fn power_off(_: &BootInfo) -> ! {
    const PSCI_SYSTEM_OFF: u64 = 0x8400_0008;
    loop {
        // SAFETY: the call touches no memory, and changes at most the registers that a C call may.
        unsafe { asm!("hvc #0", in("x0") PSCI_SYSTEM_OFF, clobber_abi("C")) };
    }
}
