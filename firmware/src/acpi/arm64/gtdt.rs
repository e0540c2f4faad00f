//! The generic timer description table (ACPI 6.3, section 5.2.24), which gives the interrupts of
//! each CPU's timers.

use zerocopy::{Immutable, IntoBytes};

use crate::acpi::table::{HEADER_SIZE, Table};
use crate::arm64;

/// The address of a block of registers that the machine does not have.
const NOT_PROVIDED: u64 = u64::MAX;

/// A timer's flag. With no other flag, its interrupt is level-triggered and active high.
const ALWAYS_ON: u32 = 1 << 2;

/// The body of the table.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Gtdt {
    cnt_control_base_address: u64,
    reserved: u32,
    secure_el1_timer_gsiv: u32,
    secure_el1_timer_flags: u32,
    non_secure_el1_timer_gsiv: u32,
    non_secure_el1_timer_flags: u32,
    virtual_el1_timer_gsiv: u32,
    virtual_el1_timer_flags: u32,
    el2_timer_gsiv: u32,
    el2_timer_flags: u32,
    cnt_read_base_address: u64,
    platform_timer_count: u32,
    platform_timer_offset: u32,
    virtual_el2_timer_gsiv: u32,
    virtual_el2_timer_flags: u32,
}
const _: () = assert!(HEADER_SIZE + size_of::<Gtdt>() == 104);

pub(super) fn gtdt() -> Table {
    let [secure_line, physical_line, virtual_line, hypervisor_line] = arm64::TIMER_LINES;
    let body = Gtdt {
        cnt_control_base_address: NOT_PROVIDED,
        secure_el1_timer_gsiv: secure_line,
        non_secure_el1_timer_gsiv: physical_line,
        non_secure_el1_timer_flags: ALWAYS_ON,
        virtual_el1_timer_gsiv: virtual_line,
        el2_timer_gsiv: hypervisor_line,
        cnt_read_base_address: NOT_PROVIDED,
        ..Gtdt::default()
    };
    Table::with_body(b"GTDT", 3, &body)
}
