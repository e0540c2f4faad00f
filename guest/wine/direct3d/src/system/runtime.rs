//! What Rust needs of a library that has no C runtime: a heap, a way to end, and the symbols that
//! the compiler assumes.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;
use core::panic::PanicInfo;
use core::ptr;

use windows::Win32::System::Memory::HEAP_FLAGS;
use windows::Win32::System::Threading::TerminateProcess;
use windows_core::link;

use super::this_process;

/// What Windows's heap gives on 64-bit CPUs. None of our types needs more.
const HEAP_ALIGNMENT: usize = 16;
/// The exit status of C's `abort`.
const ABORTED: u32 = 3;

link!("kernel32.dll" "system" fn GetProcessHeap() -> *mut c_void);
link!("kernel32.dll" "system" fn HeapAlloc(heap: *mut c_void, flags: HEAP_FLAGS, size: usize) -> *mut u8);
link!("kernel32.dll" "system" fn HeapFree(heap: *mut c_void, flags: HEAP_FLAGS, memory: *mut u8) -> i32);
// The compiler calls this in a function with a large frame.
link!("ntdll.dll" "C" fn __chkstk());
// The compiler also turns loops into calls of this.
link!("ntdll.dll" "C" fn wcslen(text: *const u16) -> usize);

/// The compiler refers to this wherever floating point is used.
#[unsafe(export_name = "_fltused")]
static USES_FLOATING_POINT: i32 = 0;

struct ProcessHeap;

// SAFETY: the heap's blocks are distinct, and have the size and the alignment that were asked for.
unsafe impl GlobalAlloc for ProcessHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > HEAP_ALIGNMENT {
            return ptr::null_mut();
        }
        // SAFETY: the process's heap always exists.
        unsafe { HeapAlloc(GetProcessHeap(), HEAP_FLAGS(0), layout.size()) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        // SAFETY: the caller got the block from `alloc`.
        unsafe { HeapFree(GetProcessHeap(), HEAP_FLAGS(0), memory) };
    }
}

#[global_allocator]
static HEAP: ProcessHeap = ProcessHeap;

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    warn!("{info}");
    loop {
        // SAFETY: the process ends here.
        let _ = unsafe { TerminateProcess(this_process(), ABORTED) };
    }
}
