//! Walks the guest's page tables (Arm ARM, chapter D8), as KVM on ARM64 will not do that for us.

const ADDRESS: u64 = (1 << 48) - 1;
const VALID: u64 = 1;
const NOT_A_BLOCK: u64 = 2;

/// EL1's registers that control translation.
pub(super) struct Regime {
    pub(super) sctlr: u64,
    pub(super) tcr: u64,
    pub(super) ttbr: [u64; 2],
}

impl Regime {
    /// Permissions are not checked. `read` takes a physical address.
    pub(super) fn translate(&self, address: u64, read: impl Fn(u64) -> u64) -> Option<u64> {
        if self.sctlr & 1 == 0 {
            return Some(address);
        }
        let is_upper = address >> 55 & 1 == 1;
        let (unused_bits, granule) = if is_upper {
            (
                self.tcr >> 16 & 0x3f,
                [12, 14, 12, 16][(self.tcr >> 30 & 3) as usize],
            )
        } else {
            (
                self.tcr & 0x3f,
                [12, 16, 14, 12][(self.tcr >> 14 & 3) as usize],
            )
        };
        let (bits, stride) = (64 - unused_bits.clamp(12, 47), granule - 3);
        let address = address & ((1 << bits) - 1);
        let mut table = self.ttbr[usize::from(is_upper)] & ADDRESS & !0xf;
        for level in (0..(bits - granule).div_ceil(stride)).rev() {
            let shift = granule + level * stride;
            let entry = read(table + 8 * (address >> shift & ((1 << stride) - 1)));
            match (entry & (VALID | NOT_A_BLOCK), level) {
                (3, 1..) => table = (entry & ADDRESS) >> granule << granule,
                (3, 0) | (VALID, 1..) => {
                    return Some(
                        (entry & ADDRESS) >> shift << shift | address & ((1 << shift) - 1),
                    );
                }
                _ => break,
            }
        }
        None
    }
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
