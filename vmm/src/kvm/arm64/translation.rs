//! Walks the guest's page tables (Arm ARM, chapter D8), as KVM on ARM64 will not do that for us.

/// The bits of a descriptor, or of a base register, that can hold an address.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

// A descriptor's lowest two bits say what it is.
const DESCRIPTOR_TYPE: u64 = 0b11;
const BLOCK: u64 = 0b01;
const TABLE_OR_PAGE: u64 = 0b11;
/// The logarithm of a descriptor's size.
const DESCRIPTOR_SHIFT: u64 = 3;

const SCTLR_MMU_ENABLE: u64 = 1;
/// This bit of a virtual address chooses between the lower and the upper range.
const UPPER_RANGE: u64 = 1 << 55;

/// EL1's registers that control translation.
pub(super) struct Regime {
    pub(super) sctlr: u64,
    pub(super) tcr: u64,
    /// The base registers of the lower and of the upper range.
    pub(super) ttbr: [u64; 2],
}

/// How one of the two ranges of virtual addresses is translated.
struct AddressRange {
    root_table: u64,
    /// How many bits of a virtual address count.
    address_bits: u64,
    /// The logarithm of the size of a page, and of a table.
    granule_bits: u64,
}

impl Regime {
    /// Returns the physical address, without checking permissions. `read` reads a descriptor at a
    /// physical address.
    pub(super) fn translate(&self, address: u64, read: impl Fn(u64) -> u64) -> Option<u64> {
        if self.sctlr & SCTLR_MMU_ENABLE == 0 {
            return Some(address);
        }
        self.range_of(address).walk(address, read)
    }

    fn range_of(&self, address: u64) -> AddressRange {
        // The fields TG0 and TG1 encode the granule differently. We take a reserved value for 4
        // KiB.
        const LOWER_GRANULE_BITS: [u64; 4] = [12, 16, 14, 12];
        const UPPER_GRANULE_BITS: [u64; 4] = [12, 14, 12, 16];
        const TTBR_FLAGS: u64 = 0xf;

        // The register has the same fields for each range, 16 bits apart.
        let (fields, granules, ttbr) = if address & UPPER_RANGE == 0 {
            (self.tcr, LOWER_GRANULE_BITS, self.ttbr[0])
        } else {
            (self.tcr >> 16, UPPER_GRANULE_BITS, self.ttbr[1])
        };
        let size_offset = low_bits(fields, 6);
        let granule = ((fields >> 14) & 0b11) as usize;
        AddressRange {
            root_table: ttbr & ADDRESS_MASK & !TTBR_FLAGS,
            address_bits: 64 - size_offset.clamp(12, 47),
            granule_bits: granules[granule],
        }
    }
}

impl AddressRange {
    fn walk(&self, address: u64, read: impl Fn(u64) -> u64) -> Option<u64> {
        let address = low_bits(address, self.address_bits);
        let index_bits = self.granule_bits - DESCRIPTOR_SHIFT;
        let level_count = (self.address_bits - self.granule_bits).div_ceil(index_bits);

        let mut table = self.root_table;
        for levels_below in (0..level_count).rev() {
            // Each descriptor of this table covers this many bits of the address.
            let covered_bits = self.granule_bits + levels_below * index_bits;
            let index = low_bits(address >> covered_bits, index_bits);
            let descriptor = read(table + (index << DESCRIPTOR_SHIFT));

            match (descriptor & DESCRIPTOR_TYPE, levels_below) {
                (TABLE_OR_PAGE, 1..) => table = output_address(descriptor, self.granule_bits),
                (TABLE_OR_PAGE, 0) | (BLOCK, 1..) => {
                    let start = output_address(descriptor, covered_bits);
                    return Some(start | low_bits(address, covered_bits));
                }
                _ => return None,
            }
        }
        None
    }
}

fn low_bits(value: u64, count: u64) -> u64 {
    value & ((1 << count) - 1)
}

/// Returns the address in a descriptor, which is aligned to that many bits.
fn output_address(descriptor: u64, alignment_bits: u64) -> u64 {
    descriptor & ADDRESS_MASK & (u64::MAX << alignment_bits)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn translate(tcr: u64, address: u64, entries: &[(u64, u64)]) -> Option<u64> {
        let memory: HashMap<u64, u64> = entries.iter().copied().collect();
        let regime = Regime {
            sctlr: 1,
            tcr,
            ttbr: [0x1_0000, 0x1234 << 48 | 0x2_0801],
        };
        regime.translate(address, |at| memory.get(&at).copied().unwrap_or(0))
    }

    #[test]
    fn a_kernel_address_as_windows_has_them_takes_four_levels() {
        let tables = [
            (0x2_0800 + 8 * 0xf0, 0x3003),
            (0x3008, 0x4003),
            (0x4010, 0x5003),
            (0x5018, 1 << 54 | 0x7_7703),
        ];
        let tcr = 2 << 30 | 17 << 16;
        assert_eq!(
            translate(tcr, 0xffff_f800_4040_3abc, &tables),
            Some(0x7_7abc)
        );
        assert_eq!(translate(tcr, 0xffff_f800_4040_4abc, &tables), None);
    }

    #[test]
    fn blocks_and_larger_granules_translate() {
        assert_eq!(
            translate(25, 0x4123_4567, &[(0x1_0008, 0x8000_0401)]),
            Some(0x8123_4567)
        );
        let tables = [(0x1_0008, 0x3_0003), (0x3_0010, 0x9_0003)];
        assert_eq!(
            translate(1 << 14 | 22, 0x2002_fedc, &tables),
            Some(0x9_fedc)
        );
        assert_eq!(translate(2 << 14 | 28, 0x200_bedc, &tables), Some(0x9_3edc));
    }
}
