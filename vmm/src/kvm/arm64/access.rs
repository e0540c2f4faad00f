//! Decodes the loads and stores whose exits have no syndrome: pairs, write-back forms, and those of
//! vector registers (Arm ARM, section C4.1.94). Windows's TPM driver reads its device with one.

use crate::registers::{bits, halves};

/// How a load fills the rest of its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extension {
    Zero,
    SignTo32,
    SignTo64,
}

/// How the address follows from the base register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Addressing {
    Offset(i64),
    /// The base register changes before the access.
    PreIndex(i64),
    /// The base register changes after the access.
    PostIndex(i64),
    /// The offset is another register, or its low half, shifted left.
    Register {
        index: u16,
        is_32_bit: bool,
        is_signed: bool,
        shift: u16,
    },
}

impl Addressing {
    /// Pairs and single registers encode these three forms in the same two bits.
    fn immediate(form: u16, offset: i64) -> Self {
        match form {
            0b01 => Self::PostIndex(offset),
            0b11 => Self::PreIndex(offset),
            _ => Self::Offset(offset),
        }
    }
}

/// A decoded load or store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub(super) is_load: bool,
    pub(super) is_vector: bool,
    /// The one or two registers that are moved. Among the general registers, 31 means zero.
    pub(super) registers: Vec<u16>,
    /// How many bytes are moved for each register.
    pub(super) size: usize,
    pub(super) extension: Extension,
    /// The register with the address. Here 31 means the stack pointer.
    pub(super) base: u16,
    pub(super) addressing: Addressing,
}

/// An instruction. Its fields have the names that the Arm ARM gives them.
#[derive(Clone, Copy)]
struct Instruction(u32);

impl Instruction {
    fn field(self, first: u32, count: u32) -> u16 {
        bits(self.0, first, count)
    }

    fn signed_field(self, first: u32, count: u32) -> i64 {
        let at_top = self.0.cast_signed() << (32 - first - count);
        (at_top >> (32 - count)).into()
    }

    fn bit(self, position: u32) -> bool {
        self.field(position, 1) == 1
    }

    fn rt(self) -> u16 {
        self.field(0, 5)
    }

    fn rn(self) -> u16 {
        self.field(5, 5)
    }

    fn is_vector(self) -> bool {
        self.bit(26)
    }

    /// Decodes the class "load/store register pair".
    fn decode_pair(self) -> Option<Access> {
        let opc = self.field(30, 2);
        let form = self.field(23, 2);
        let is_load = self.bit(22);
        let imm7 = self.signed_field(15, 7);
        let rt2 = self.field(10, 5);

        // The scale is the logarithm of the size.
        let (scale, extension) = match (self.is_vector(), opc) {
            (true, 0..=2) => (2 + opc, Extension::Zero),
            (false, 0) => (2, Extension::Zero),
            (false, 1) if is_load && form != 0 => (2, Extension::SignTo64),
            (false, 2) => (3, Extension::Zero),
            _ => return None,
        };
        Some(Access {
            is_load,
            is_vector: self.is_vector(),
            registers: vec![self.rt(), rt2],
            size: 1 << scale,
            extension,
            base: self.rn(),
            addressing: Addressing::immediate(form, imm7 << scale),
        })
    }

    /// Decodes the classes "load/store register".
    fn decode_single(self) -> Option<Access> {
        let size = self.field(30, 2);
        let opc = self.field(22, 2);
        let is_vector = self.is_vector();

        let (scale, extension) = match (is_vector, size, opc) {
            (_, _, 0 | 1) => (size, Extension::Zero),
            (true, 0, _) => (4, Extension::Zero),
            (false, 0..=2, 2) => (size, Extension::SignTo64),
            (false, 0..=1, 3) => (size, Extension::SignTo32),
            _ => return None,
        };
        let is_load = if is_vector { opc & 1 == 1 } else { opc != 0 };
        Some(Access {
            is_load,
            is_vector,
            registers: vec![self.rt()],
            size: 1 << scale,
            extension,
            base: self.rn(),
            addressing: self.single_addressing(scale)?,
        })
    }

    fn single_addressing(self, scale: u16) -> Option<Addressing> {
        let has_unsigned_offset = self.bit(24);
        if has_unsigned_offset {
            let imm12 = i64::from(self.field(10, 12));
            return Some(Addressing::Offset(imm12 << scale));
        }

        let form = self.field(10, 2);
        let has_immediate = !self.bit(21);
        if has_immediate {
            let imm9 = self.signed_field(12, 9);
            return Some(Addressing::immediate(form, imm9));
        }

        // The other forms are atomic operations, and loads that authenticate their pointer.
        let option = self.field(13, 3);
        if form != 0b10 || option & 0b010 == 0 {
            return None;
        }
        let is_scaled = self.bit(12);
        Some(Addressing::Register {
            index: self.field(16, 5),
            is_32_bit: option & 0b001 == 0,
            is_signed: option & 0b100 != 0,
            shift: if is_scaled { scale } else { 0 },
        })
    }
}

impl Access {
    /// Returns `None` for any instruction that we do not carry out.
    pub(super) fn decode(instruction: u32) -> Option<Self> {
        const PAIR: u16 = 0b101;
        const SINGLE: u16 = 0b111;
        let instruction = Instruction(instruction);
        let is_load_or_store = !instruction.bit(25);
        match instruction.field(27, 3) {
            PAIR if is_load_or_store => instruction.decode_pair(),
            SINGLE if is_load_or_store => instruction.decode_single(),
            _ => None,
        }
    }

    /// Returns the address of the access, and the base register's new value if it gets one.
    pub(super) fn addresses(
        &self,
        base: u64,
        read_register: impl FnOnce(u16) -> u64,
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
                let value = read_register(index);
                let [low_half, _] = halves(value);
                let offset = match (is_32_bit, is_signed) {
                    (true, true) => i64::from(low_half.cast_signed()),
                    (true, false) => i64::from(low_half),
                    (false, _) => value.cast_signed(),
                };
                (moved(offset << shift), None)
            }
        }
    }

    /// Returns what a register holds after these bytes have been loaded.
    pub(super) fn extend(&self, loaded: u128) -> u128 {
        let unused_bits = 128 - 8 * self.size;
        let at_top = (loaded << unused_bits).cast_signed();
        let sign_extended = (at_top >> unused_bits).cast_unsigned();
        match self.extension {
            Extension::Zero => loaded,
            Extension::SignTo32 => sign_extended & u128::from(u32::MAX),
            Extension::SignTo64 => sign_extended & u128::from(u64::MAX),
        }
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
