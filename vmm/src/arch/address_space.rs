//! What both architectures' physical address spaces have in common.

use std::ops::Range;

use despina_firmware::Layout;

pub(crate) const GIB: u64 = 1 << 30;

/// Returns the addresses for 64-bit BARs. They lie just above RAM, so that hosts with few address
/// bits can reach them. The range is twice the hostmem window's size, so that the window fits at
/// its natural alignment wherever the other BARs go.
pub(super) fn pci_high_window(ram_end: u64, hostmem_size: u64) -> Range<u64> {
    let alignment = hostmem_size.max(GIB);
    let start = ram_end.max(4 * GIB).next_multiple_of(alignment);
    start..start + 2 * alignment
}

/// Returns how many bits of physical address a guest needs.
pub(crate) fn address_bits(layout: &Layout) -> u32 {
    layout.pci_high_window.end.next_power_of_two().ilog2()
}
