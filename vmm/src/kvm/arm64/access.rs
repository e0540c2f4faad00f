//! Decodes the loads and stores whose exits have no syndrome: pairs, write-back forms, and those of
//! vector registers (Arm ARM, section C4.1.94). Windows's TPM driver reads its device with one.

use crate::registers::bits;

/// How a load fills the rest of its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extension {
    Zero,
    SignTo32,
    SignTo64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Addressing {
    Offset(i64),
    /// The base register changes before the access.
    PreIndex(i64),
    PostIndex(i64),
    /// Another register, or its low half, shifted left.
    Register {
        index: u16,
        is_32_bit: bool,
        is_signed: bool,
        shift: u16,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub(super) is_load: bool,
    pub(super) is_vector: bool,
    /// One or two. Among the general registers, 31 is zero.
    pub(super) registers: Vec<u16>,
    /// In bytes, for each register.
    pub(super) size: usize,
    pub(super) extension: Extension,
    /// 31 is the stack pointer.
    pub(super) base: u16,
    pub(super) addressing: Addressing,
}

fn signed(instruction: u32, first: u32, count: u32) -> i64 {
    (instruction.cast_signed() << (32 - first - count) >> (32 - count)).into()
}

impl Access {
    pub(super) fn decode(instruction: u32) -> Option<Self> {
        let field = |first, count| bits(instruction, first, count);
        let (is_vector, base, first) = (field(26, 1) == 1, field(5, 5), field(0, 5));
        let (registers, is_load, (scale, extension), addressing) =
            match (field(27, 3), field(25, 1)) {
                (0b101, 0) => {
                    let (is_load, form) = (field(22, 1) == 1, field(23, 2));
                    let width = match (is_vector, field(30, 2)) {
                        (true, size @ 0..=2) => (2 + size, Extension::Zero),
                        (false, size @ (0 | 2)) => (2 + size / 2, Extension::Zero),
                        (false, 1) if is_load && form != 0 => (2, Extension::SignTo64),
                        _ => return None,
                    };
                    (
                        vec![first, field(10, 5)],
                        is_load,
                        width,
                        indexed(form, signed(instruction, 15, 7) << width.0),
                    )
                }
                (0b111, 0) => {
                    let operation = field(22, 2);
                    let width = match (is_vector, field(30, 2), operation) {
                        (_, size, 0 | 1) => (size, Extension::Zero),
                        (true, 0, _) => (4, Extension::Zero),
                        (false, size @ 0..=2, 2) => (size, Extension::SignTo64),
                        (false, size @ 0..=1, 3) => (size, Extension::SignTo32),
                        _ => return None,
                    };
                    let addressing = match (field(24, 1), field(21, 1), field(10, 2)) {
                        (1, ..) => Addressing::Offset(i64::from(field(10, 12)) << width.0),
                        (_, 0, form) => indexed(form, signed(instruction, 12, 9)),
                        (_, _, 0b10) if field(14, 1) == 1 => Addressing::Register {
                            index: field(16, 5),
                            is_32_bit: field(13, 1) == 0,
                            is_signed: field(15, 1) == 1,
                            shift: field(12, 1) * width.0,
                        },
                        _ => return None,
                    };
                    (
                        vec![first],
                        if is_vector {
                            operation & 1 == 1
                        } else {
                            operation != 0
                        },
                        width,
                        addressing,
                    )
                }
                _ => return None,
            };
        Some(Self {
            is_load,
            is_vector,
            registers,
            size: 1 << scale,
            extension,
            base,
            addressing,
        })
    }

    /// The address of the access, and the base register's new value if it gets one.
    pub(super) fn addresses(
        &self,
        base: u64,
        register: impl FnOnce(u16) -> u64,
    ) -> (u64, Option<u64>) {
        let moved = |offset| base.wrapping_add_signed(offset);
        match self.addressing {
            Addressing::Offset(offset) => (moved(offset), None),
            Addressing::PreIndex(offset) => (moved(offset), Some(moved(offset))),
            Addressing::PostIndex(offset) => (base, Some(moved(offset))),
            Addressing::Register {
                index,
                is_32_bit,
                is_signed,
                shift,
            } => {
                let unused = if is_32_bit { 32 } else { 0 };
                let high = register(index) << unused;
                let offset = if is_signed {
                    high.cast_signed() >> unused
                } else {
                    (high >> unused).cast_signed()
                };
                (moved(offset << shift), None)
            }
        }
    }

    /// What a register holds after these bytes have been loaded.
    pub(super) fn extend(&self, loaded: u128) -> u128 {
        let unused = 128 - 8 * self.size;
        let signed = ((loaded << unused).cast_signed() >> unused).cast_unsigned();
        match self.extension {
            Extension::Zero => loaded,
            Extension::SignTo32 => signed & u128::from(u32::MAX),
            Extension::SignTo64 => signed & u128::from(u64::MAX),
        }
    }
}

fn indexed(form: u16, offset: i64) -> Addressing {
    match form {
        0b01 => Addressing::PostIndex(offset),
        0b11 => Addressing::PreIndex(offset),
        _ => Addressing::Offset(offset),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encodings are GNU as's.
    #[test]
    fn each_form_decodes() {
        let summary = |instruction| {
            let access = Access::decode(instruction).unwrap();
            let addresses = access.addresses(0x1000, |_| 0x1_ffff_fffe);
            (
                access.is_load,
                access.is_vector,
                access.registers,
                access.size,
                access.base,
                addresses,
            )
        };
        // ldp x1, x2, [x3, #16]
        assert_eq!(
            summary(0xa941_0861),
            (true, false, vec![1, 2], 8, 3, (0x1010, None))
        );
        // stp w1, wzr, [sp, #-8]!
        assert_eq!(
            summary(0x29bf_7fe1),
            (false, false, vec![1, 31], 4, 31, (0xff8, Some(0xff8)))
        );
        // ldp q0, q1, [x2], #32
        assert_eq!(
            summary(0xacc1_0440),
            (true, true, vec![0, 1], 16, 2, (0x1000, Some(0x1020)))
        );
        // strb w4, [x5], #-1
        assert_eq!(
            summary(0x381f_f4a4),
            (false, false, vec![4], 1, 5, (0x1000, Some(0xfff)))
        );
        // str q3, [x1, #48]
        assert_eq!(
            summary(0x3d80_0c23),
            (false, true, vec![3], 16, 1, (0x1030, None))
        );
        // ldr d0, [x1, w2, sxtw #3]
        assert_eq!(
            summary(0xfc62_d820),
            (true, true, vec![0], 8, 1, (0xff0, None))
        );
    }

    #[test]
    fn signs_extend_to_the_registers_width() {
        // ldrsb w0, [x1], #1; ldrsh x0, [x1, #2]!; ldpsw x0, x2, [x1]
        let loaded = [
            (0x38c0_1420, 0x80),
            (0x7880_2c20, 0x8000),
            (0x6940_0820, 0x7000_0000),
        ];
        let extended =
            loaded.map(|(instruction, value)| Access::decode(instruction).unwrap().extend(value));
        assert_eq!(extended, [0xffff_ff80, 0xffff_ffff_ffff_8000, 0x7000_0000]);
    }

    #[test]
    fn exclusives_atomics_and_other_instructions_do_not() {
        // ldxr x0, [x1]; ldadd x0, x2, [x1]; prfm pldl1keep, [x1]; ld1 {v0.16b}, [x1]; nop
        let others = [
            0xc85f_7c20,
            0xf820_0022,
            0xf980_0020,
            0x4c40_7020,
            0xd503_201f,
        ];
        assert_eq!(others.map(Access::decode), [const { None }; 5]);
    }
}
