//! Starts the test image: in 64-bit mode at privilege level 3, where software KVM runs it at full
//! speed.

use despina_firmware::Entry;
use kvm_bindings::{kvm_regs, kvm_segment};
use kvm_ioctls::VcpuFd;

use crate::arch::GIB;
use crate::kvm::setup::write_page_table;
use crate::{Board, Error};

const PAGE: u64 = 4096;
const LARGE_PAGE: u64 = 2 << 20;

/// KVM's reset state is what firmware expects.
pub(crate) fn set_entry(vcpu: &VcpuFd, board: &Board, entry: &Entry) -> Result<(), Error> {
    const PRESENT_WRITABLE_USER: u64 = 0b111;
    const IS_LARGE: u64 = 1 << 7;
    let (start, argument, stack_top, page_tables) = match entry {
        Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
        } => (start, argument, stack_top, page_tables),
        Entry::Reset => return Ok(()),
        Entry::Linux { .. } => {
            return Err(Error::Unsupported("on x86-64, a kernel needs firmware"));
        }
    };
    let (root, gigabytes) = (
        page_tables.start + PAGE,
        board.description.layout.pci_high_window.end / GIB,
    );
    let (pointers, directories) = (root + PAGE, root + 2 * PAGE);
    write_page_table(&board.memory, root, [pointers | PRESENT_WRITABLE_USER])?;
    write_page_table(
        &board.memory,
        pointers,
        (0..gigabytes).map(|index| (directories + index * PAGE) | PRESENT_WRITABLE_USER),
    )?;
    let pages = (0..gigabytes * GIB / LARGE_PAGE)
        .map(|index| (index * LARGE_PAGE) | IS_LARGE | PRESENT_WRITABLE_USER);
    write_page_table(&board.memory, directories, pages)?;

    let mut special = vcpu
        .get_sregs()
        .map_err(Error::kvm("read the CPU's registers"))?;
    let flat = kvm_segment {
        limit: u32::MAX,
        present: 1,
        dpl: 3,
        s: 1,
        g: 1,
        ..Default::default()
    };
    special.cs = kvm_segment {
        selector: 0x33,
        type_: 0xb,
        l: 1,
        ..flat
    };
    special.ss = kvm_segment {
        selector: 0x2b,
        type_: 0x3,
        db: 1,
        ..flat
    };
    (special.ds, special.es) = (special.ss, special.ss);
    // Paging, write protection and a native FPU; PAE and SSE; long mode.
    (special.cr0, special.cr3, special.cr4, special.efer) = (0x8001_0033, root, 0x620, 0x500);
    // With no handlers, any exception shuts the guest down.
    special.idt.limit = 0;
    vcpu.set_sregs(&special)
        .map_err(Error::kvm("put the CPU in 64-bit mode"))?;
    // A C function expects a return address on an aligned stack.
    let registers = kvm_regs {
        rip: *start,
        rdi: *argument,
        rsp: stack_top - 8,
        rflags: 2,
        ..Default::default()
    };
    vcpu.set_regs(&registers)
        .map_err(Error::kvm("set the CPU's registers"))
}
