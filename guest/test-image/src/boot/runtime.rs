//! The functions that compiled code expects a C library to provide.
//!
//! Their accesses are volatile, or the compiler would see what each loop does and have the function
//! call itself.

use core::ffi::c_int;

/// Eight bytes at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Word(u64);

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    let words = size - size % size_of::<Word>();
    // SAFETY: the caller passes two ranges of that size.
    unsafe {
        for at in (0..words).step_by(size_of::<Word>()) {
            let word = from.add(at).cast::<Word>().read_volatile();
            to.add(at).cast::<Word>().write_volatile(word);
        }
        for at in words..size {
            to.add(at).write_volatile(from.add(at).read_volatile());
        }
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    // SAFETY: the caller passes two ranges of that size, and each byte is read before it is
    // overwritten.
    unsafe {
        let copy = |at: usize| to.add(at).write_volatile(from.add(at).read_volatile());
        if to.cast_const() < from {
            for at in 0..size {
                copy(at);
            }
        } else {
            for at in (0..size).rev() {
                copy(at);
            }
        }
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, value: c_int, size: usize) -> *mut u8 {
    let byte = value.to_le_bytes()[0];
    let word = Word(u64::from_ne_bytes([byte; 8]));
    let words = size - size % size_of::<Word>();
    // SAFETY: the caller passes a range of that size.
    unsafe {
        for at in (0..words).step_by(size_of::<Word>()) {
            to.add(at).cast::<Word>().write_volatile(word);
        }
        for at in words..size {
            to.add(at).write_volatile(byte);
        }
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, size: usize) -> c_int {
    for at in 0..size {
        // SAFETY: the caller passes two ranges of that size.
        let difference = unsafe {
            c_int::from(left.add(at).read_volatile()) - c_int::from(right.add(at).read_volatile())
        };
        if difference != 0 {
            return difference;
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, size: usize) -> c_int {
    // SAFETY: the caller passes two ranges of that size.
    unsafe { memcmp(left, right, size) }
}

/// The precompiled `alloc` crate names these two, but a panic here never unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    unreachable!("nothing unwinds")
}
