//! Where the first vCPU starts. The test image starts in 64-bit mode at privilege level 3, where
//! software KVM runs it at full speed. The names are those of Intel's manual, volume 3.

use despina_firmware::Entry;
use kvm_bindings::{kvm_regs, kvm_segment};
use kvm_ioctls::VcpuFd;

use super::msr::{self, KVM_SYSTEM_TIME_NEW};
use crate::arch::GIB;
use crate::kvm::setup::write_page_table;
use crate::{Board, Error};

const PAGE_SIZE: u64 = 4096;
const LARGE_PAGE_SIZE: u64 = 2 << 20;

// In an entry of a page table.
const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const LARGE_PAGE: u64 = 1 << 7;

const CR0_PE: u64 = 1;
const CR0_MP: u64 = 1 << 1;
const CR0_ET: u64 = 1 << 4;
const CR0_NE: u64 = 1 << 5;
const CR0_WP: u64 = 1 << 16;
const CR0_PG: u64 = 1 << 31;
const CR4_PAE: u64 = 1 << 5;
const CR4_OSFXSR: u64 = 1 << 9;
const CR4_OSXMMEXCPT: u64 = 1 << 10;
const EFER_LME: u64 = 1 << 8;
const EFER_LMA: u64 = 1 << 10;
const RFLAGS_ALWAYS_SET: u64 = 1 << 1;
const SYSTEM_TIME_ENABLED: u64 = 1;

// The selectors are those of a program under Linux. There is no table that they would index.
const CODE_SELECTOR: u16 = 0x33;
const DATA_SELECTOR: u16 = 0x2b;
const TYPE_EXECUTE_READ_ACCESSED: u8 = 0xb;
const TYPE_READ_WRITE_ACCESSED: u8 = 0x3;

/// Prepares a vCPU to start at the entry.
pub(crate) fn set_entry(vcpu: &VcpuFd, board: &Board, entry: &Entry) -> Result<(), Error> {
    match entry {
        // KVM's reset state is what firmware expects.
        Entry::Reset => Ok(()),
        Entry::Linux { .. } => Err(Error::Unsupported("on x86-64, a kernel needs firmware")),
        Entry::Program {
            start,
            argument,
            stack_top,
            page_tables,
            kvm_clock,
        } => {
            let root_table = page_tables.start + PAGE_SIZE;
            write_identity_map(board, root_table)?;
            enter_user_mode(vcpu, root_table)?;
            if let Some(page) = kvm_clock {
                msr::write(vcpu, KVM_SYSTEM_TIME_NEW, page | SYSTEM_TIME_ENABLED)
                    .map_err(Error::kvm("give the guest a clock"))?;
            }

            let registers = kvm_regs {
                rip: *start,
                rdi: *argument,
                // A C function expects a return address on an aligned stack.
                rsp: stack_top - size_of::<u64>() as u64,
                rflags: RFLAGS_ALWAYS_SET,
                ..Default::default()
            };
            vcpu.set_regs(&registers)
                .map_err(Error::kvm("set the CPU's registers"))
        }
    }
}

/// Maps the whole address space to itself with large pages. The other tables follow the root.
fn write_identity_map(board: &Board, root_table: u64) -> Result<(), Error> {
    const ACCESS: u64 = PRESENT | WRITABLE | USER;
    let memory = &board.memory;
    let gigabytes = board.description.layout.pci_high_window.end / GIB;
    let pointer_table = root_table + PAGE_SIZE;
    let first_directory = pointer_table + PAGE_SIZE;

    write_page_table(memory, root_table, [pointer_table | ACCESS])?;

    let directories = (0..gigabytes).map(|index| (first_directory + index * PAGE_SIZE) | ACCESS);
    write_page_table(memory, pointer_table, directories)?;

    let page_count = gigabytes * GIB / LARGE_PAGE_SIZE;
    let pages = (0..page_count).map(|index| (index * LARGE_PAGE_SIZE) | LARGE_PAGE | ACCESS);
    write_page_table(memory, first_directory, pages)
}

fn enter_user_mode(vcpu: &VcpuFd, root_table: u64) -> Result<(), Error> {
    let flat = kvm_segment {
        limit: u32::MAX,
        present: 1,
        dpl: 3,
        s: 1,
        g: 1,
        ..Default::default()
    };
    let code = kvm_segment {
        selector: CODE_SELECTOR,
        type_: TYPE_EXECUTE_READ_ACCESSED,
        l: 1,
        ..flat
    };
    let data = kvm_segment {
        selector: DATA_SELECTOR,
        type_: TYPE_READ_WRITE_ACCESSED,
        db: 1,
        ..flat
    };

    let mut registers = vcpu
        .get_sregs()
        .map_err(Error::kvm("read the CPU's registers"))?;
    registers.cs = code;
    registers.ss = data;
    registers.ds = data;
    registers.es = data;
    registers.cr0 = CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_PG;
    registers.cr3 = root_table;
    registers.cr4 = CR4_PAE | CR4_OSFXSR | CR4_OSXMMEXCPT;
    registers.efer = EFER_LME | EFER_LMA;
    // With no handlers, any exception shuts the guest down.
    registers.idt.limit = 0;
    vcpu.set_sregs(&registers)
        .map_err(Error::kvm("put the CPU in 64-bit mode"))
}
