//! Keeps an ARM64 host's caches from hiding what a guest has written.

#![expect(unsafe_code, reason = "cache maintenance has no intrinsics")]

use std::arch::asm;

use vm_memory::VolatileSlice;

/// Call this before reading memory that the guest may map uncached, as it does a framebuffer.
/// Without Armv8.4's FWB, such a guest's stores go past the caches, and we would read the lines
/// that our last read left there.
pub(super) fn discard_stale_lines(memory: &VolatileSlice<'_>) {
    let pointer = memory.ptr_guard();
    let start = pointer.as_ptr().addr();
    let line_size = smallest_line_size();
    for line in (start - start % line_size..start + pointer.len()).step_by(line_size) {
        // SAFETY: the line holds a byte of the slice, so its page is mapped. Cleaning it first
        // loses no store, and Linux allows the instruction at EL0.
        unsafe { asm!("dc civac, {}", in(reg) line, options(nostack, preserves_flags)) };
    }
    // SAFETY: a barrier only waits, here until the lines are gone.
    unsafe { asm!("dsb sy", options(nostack, preserves_flags)) };
}

/// Returns the smallest line size of all the data caches, in bytes.
fn smallest_line_size() -> usize {
    let cache_type: usize;
    // SAFETY: reading it has no effect, and Linux allows that at EL0.
    unsafe {
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags))
    };
    // CTR_EL0.DminLine counts words of four bytes.
    let log2_of_words = (cache_type >> 16) & 0xf;
    4 << log2_of_words
}
