//! The test image. The host starts it with paging on, all memory mapped to itself, and a stack.
//!
//! On x86-64 it runs at privilege level 3, where software KVM is as fast as hardware. So it has no
//! interrupts, and reaches every device through memory.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "runs on bare metal")]

extern crate alloc;

mod clock;
mod cpu;
mod runtime;

use alloc::alloc::{Layout, alloc_zeroed};
use alloc::rc::Rc;
use core::fmt::{self, Write};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use despina_driver::kernel::Delivery;
use despina_driver::{Interrupt, Memory, PciLayout, Platform};
use despina_test_image::script::Script;
use despina_test_image::{BootInfo, Failure, Message, Task};
use linked_list_allocator::LockedHeap;

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

/// The panic handler finds the serial port through this.
static BOOT_INFO: AtomicPtr<BootInfo> = AtomicPtr::new(ptr::null_mut());

static LAST_CLOCK: AtomicU64 = AtomicU64::new(0);

const PAGE_SIZE: usize = 4096;

/// The virtual machine, as the host has described it.
#[derive(Clone, Copy)]
struct Machine(&'static BootInfo);

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address.try_into().unwrap_or(0))
}

impl Platform for Machine {
    fn pci(&self) -> PciLayout {
        self.0.pci
    }

    fn mmio_gpu(&self) -> Option<u64> {
        Some(self.0.mmio_gpu).filter(|&base| base != 0)
    }

    fn read(&self, address: u64, size: usize) -> u32 {
        // SAFETY: the drivers only name registers.
        unsafe { cpu::read_register(address, size) }
    }

    fn write(&self, address: u64, size: usize, value: u32) {
        // SAFETY: the drivers only name registers.
        unsafe { cpu::write_register(address, size, value) };
    }

    fn allocate(&self, size: usize) -> Option<u64> {
        let layout = Layout::from_size_align(size.max(1), PAGE_SIZE).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        Some(start.as_ptr().expose_provenance() as u64)
    }

    fn memory(&self, address: u64, size: usize) -> Option<Memory> {
        let start = NonNull::new(pointer(address))?;
        // SAFETY: everything is mapped for good, and the drivers only name pages that are theirs.
        Some(unsafe { Memory::new(start, size) })
    }

    fn take_interrupt(&self) -> Option<Interrupt> {
        None
    }

    /// The host ends a guest that hangs.
    fn idle(&self, _round: u32) -> bool {
        // Reading it this often catches even a small step back.
        if self.0.task == Task::Busy {
            self.read_clock();
        }
        core::hint::spin_loop();
        true
    }
}

impl Write for Machine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.write(self.0.serial, 1, byte.into());
        }
        Ok(())
    }
}

impl Machine {
    fn print_line(mut self, line: fmt::Arguments<'_>) {
        // The serial port takes everything.
        let _ = writeln!(self, "{line}");
    }

    /// Fails if the clock has run backwards.
    fn read_clock(self) -> u64 {
        let now = clock::read(self.0);
        let last = LAST_CLOCK.swap(now, Ordering::Relaxed);
        if now < last {
            self.fail(format_args!("the clock went back from {last} to {now}"));
        }
        now
    }

    fn fail(self, cause: fmt::Arguments<'_>) -> ! {
        self.print_line(format_args!("{}{cause}", Message::Failed("")));
        cpu::power_off(self.0)
    }
}

#[unsafe(no_mangle)]
extern "C" fn _start(info: &'static BootInfo) -> ! {
    BOOT_INFO.store(ptr::from_ref(info).cast_mut(), Ordering::Relaxed);
    let machine = Machine(info);
    machine.print_line(format_args!("the test image has started"));
    let [start, end] = info.heap.map(pointer);
    // SAFETY: the host sets this memory aside for the heap.
    unsafe { HEAP.lock().init(start, end.addr() - start.addr()) };

    let mut tell = |message: Message<'_>| machine.print_line(format_args!("{message}"));
    let outcome = match info.task {
        Task::Scene => despina_test_image::run(
            info.scene,
            info.sabotage,
            Rc::new(machine),
            Delivery::Polling,
            &mut tell,
        ),
        Task::Recovery => despina_test_image::run_recovery(
            info.faults,
            Rc::new(machine),
            Delivery::Polling,
            &mut tell,
        ),
        Task::Busy => despina_test_image::run_busy(
            info.faults,
            Rc::new(machine),
            info.tpm,
            &|| machine.read_clock(),
            &mut tell,
        ),
        Task::Script => match Script::from_words(script_words(info)) {
            Some(script) => script.play(Rc::new(machine), &mut tell),
            None => Err(Failure::Check("the script is cut short")),
        },
        Task::Nothing => loop {
            core::hint::spin_loop();
        },
    };
    match outcome {
        Ok(()) => cpu::power_off(info),
        Err(failure) => machine.fail(format_args!("{failure}")),
    }
}

fn script_words(info: &BootInfo) -> &'static [u32] {
    let [start, end] = info.script.map(pointer);
    let count = (end.addr() - start.addr()) / size_of::<u32>();
    // SAFETY: the host has put whole words there, and nothing writes to them.
    unsafe { core::slice::from_raw_parts(start.cast(), count) }
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the boot information is stored before anything can panic, and lives for ever.
    let machine = Machine(unsafe { &*BOOT_INFO.load(Ordering::Relaxed) });
    match panic.location() {
        Some(location) => machine.fail(format_args!("a panic at {location}: {}", panic.message())),
        None => machine.fail(format_args!("a panic: {}", panic.message())),
    }
}
