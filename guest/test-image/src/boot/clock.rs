//! The clock that Linux would tell time by.

use core::arch::asm;

use despina_test_image::BootInfo;

/// Returns the ticks of the virtual counter.
#[cfg(target_arch = "aarch64")]
pub(crate) fn read(_: &BootInfo) -> u64 {
    let count;
    // SAFETY: the image runs at EL1, which may read the counter, and only the output changes.
    unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) count) };
    count
}

/// KVM's `pvclock_vcpu_time_info`, which turns the time stamp counter into nanoseconds.
#[cfg(target_arch = "x86_64")]
#[repr(C)]
struct TimeInfo {
    /// Is odd while KVM is changing the rest.
    version: u32,
    padding: u32,
    tsc_timestamp: u64,
    system_time: u64,
    tsc_to_system_mul: u32,
    tsc_shift: i8,
}

/// Returns the nanoseconds of KVM's clock. The time stamp counter alone would show nothing on
/// software KVM, where it is the host's own.
#[cfg(target_arch = "x86_64")]
pub(crate) fn read(info: &BootInfo) -> u64 {
    let address = usize::try_from(info.kvm_clock).expect("addresses have 64 bits");
    let page = core::ptr::with_exposed_provenance::<TimeInfo>(address);
    // SAFETY: the host has set this aligned page aside, and any bytes are a valid `TimeInfo`.
    let read_page = || unsafe { page.read_volatile() };
    loop {
        let version = read_page().version;
        let time = read_page();
        let counter = read_time_stamp_counter();
        if version % 2 != 0 || read_page().version != version {
            continue;
        }

        let ticks = u128::from(counter.wrapping_sub(time.tsc_timestamp));
        let shift = time.tsc_shift.unsigned_abs();
        let ticks = if time.tsc_shift < 0 {
            ticks >> shift
        } else {
            ticks << shift
        };
        let nanoseconds = (ticks * u128::from(time.tsc_to_system_mul)) >> 32;
        return time.system_time + u64::try_from(nanoseconds).expect("that is centuries");
    }
}

#[cfg(target_arch = "x86_64")]
fn read_time_stamp_counter() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the host lets any privilege level read the counter, and only the outputs change.
    unsafe { asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high) };
    u64::from(high) << 32 | u64::from(low)
}
