//! The bit fields of the 32-bit tokens that a shader's code is made of.
//!
//! An instruction is an opcode token, and then its operands. An operand is an operand token, and
//! then its indices or its immediate values.

use std::ops::Range;

/// The size of a token in bytes. Lengths within the code are counted in these.
pub(crate) const WORD: usize = size_of::<u32>();

/// In an opcode or an operand token, says that another token follows and extends it.
pub(crate) const EXTENDED: u32 = 1 << 31;

/// Some adjacent bits of a token.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    shift: u32,
    width: u32,
}

impl Field {
    pub(crate) const fn new(bits: Range<u32>) -> Self {
        Self {
            shift: bits.start,
            width: bits.end - bits.start,
        }
    }

    /// The field's bits, in their place in a token.
    pub(crate) const fn mask(self) -> u32 {
        ((1 << self.width) - 1) << self.shift
    }

    pub(crate) const fn get(self, token: u32) -> u32 {
        (token & self.mask()) >> self.shift
    }

    /// Moves a value to the field's place.
    pub(crate) const fn encode(self, value: u32) -> u32 {
        value << self.shift
    }

    /// Returns the token with a new value in this field.
    pub(crate) const fn replace(self, token: u32, value: u32) -> u32 {
        (token & !self.mask()) | self.encode(value)
    }
}

/// The first token of the code.
pub(crate) mod version {
    use super::Field;

    /// The major version in four bits, above the minor version.
    pub(crate) const SHADER_MODEL: Field = Field::new(0..8);
    pub(crate) const STAGE: Field = Field::new(16..32);

    pub(crate) const MODEL_4_0: u32 = 0x40;
    pub(crate) const MODEL_4_1: u32 = 0x41;
    pub(crate) const MODEL_5_0: u32 = 0x50;
}

/// The first token of an instruction.
pub(crate) mod opcode {
    use super::Field;

    pub(crate) const NUMBER: Field = Field::new(0..11);
    /// The meaning of these bits depends on the opcode. See [`super::control`].
    pub(crate) const CONTROLS: Field = Field::new(11..24);
    /// The instruction's length in words, with this token.
    pub(crate) const LENGTH: Field = Field::new(24..31);
}

/// The fields of an opcode token that only some opcodes have.
pub(crate) mod control {
    use super::Field;

    /// In `dcl_constantbuffer`: whether the buffer is indexed dynamically.
    pub(crate) const ACCESS_PATTERN: Field = Field::new(11..12);
    /// In `sync`: whether it waits for the thread group, or fences the group's memory.
    pub(crate) const SYNC_GROUP: Field = Field::new(11..13);
    /// In the declaration of an input.
    pub(crate) const INTERPOLATION_MODE: Field = Field::new(11..15);
    /// In the declaration of a typed resource.
    pub(crate) const RESOURCE_DIMENSION: Field = Field::new(11..16);
    /// In the declaration of a primitive, a count of control points, or a tessellator's setting.
    pub(crate) const SETTING: Field = Field::new(11..17);
    /// In `dcl_outputtopology`.
    pub(crate) const OUTPUT_TOPOLOGY: Field = Field::new(11..18);
    /// In a block of custom data, which has its length in the next word.
    pub(crate) const CUSTOM_DATA_CLASS: Field = Field::new(11..32);
    /// In `dcl_globalflags`.
    pub(crate) const EARLY_DEPTH_STENCIL: Field = Field::new(13..14);

    /// The controls of a conditional instruction that tests for any value but zero.
    pub(crate) const TEST_NONZERO: u32 = 1 << 7;
}

/// The first token of an operand.
pub(crate) mod operand {
    use super::Field;

    pub(crate) const COMPONENT_COUNT: Field = Field::new(0..2);
    pub(crate) const NO_COMPONENTS: u32 = 0;
    pub(crate) const ONE_COMPONENT: u32 = 1;
    pub(crate) const FOUR_COMPONENTS: u32 = 2;

    /// For four components: which of the next three fields picks among them.
    pub(crate) const SELECTION_MODE: Field = Field::new(2..4);
    pub(crate) const MASK_MODE: u32 = 0;
    pub(crate) const SWIZZLE_MODE: u32 = 1;
    pub(crate) const SELECT_ONE_MODE: u32 = 2;

    pub(crate) const MASK: Field = Field::new(4..8);
    pub(crate) const SWIZZLE: Field = Field::new(4..12);
    pub(crate) const SELECTED_COMPONENT: Field = Field::new(4..6);

    /// Within a swizzle: the component that is read for each of x, y, z and w.
    pub(crate) const SWIZZLE_SOURCES: [Field; 4] = [
        Field::new(0..2),
        Field::new(2..4),
        Field::new(4..6),
        Field::new(6..8),
    ];

    /// The header calls this the operand's type.
    pub(crate) const REGISTER_FILE: Field = Field::new(12..20);
    pub(crate) const INDEX_COUNT: Field = Field::new(20..22);

    /// How each index is given. The forms that are not named here have 64 bits.
    pub(crate) const INDEX_FORMS: [Field; 3] =
        [Field::new(22..25), Field::new(25..28), Field::new(28..31)];
    pub(crate) const IMMEDIATE_INDEX: u32 = 0;
    pub(crate) const RELATIVE_INDEX: u32 = 2;
    pub(crate) const IMMEDIATE_PLUS_RELATIVE_INDEX: u32 = 3;

    /// All that says which register is meant: its file, and the count and forms of its indices.
    pub(crate) const LOCATION: Field = Field::new(12..31);

    /// A whole token that extends an operand: its type is "modifier", and the modifier negates.
    pub(crate) const NEGATION: u32 = 1 | (1 << 6);
}

/// The words that follow the operand in some declarations.
pub(crate) mod declaration {
    use super::Field;

    /// For an input or an output.
    pub(crate) const SYSTEM_VALUE: Field = Field::new(0..16);
    /// For a typed resource: the type of its first component.
    pub(crate) const RETURN_TYPE: Field = Field::new(0..4);
    /// For an interface: how many function tables are listed after this word.
    pub(crate) const TABLE_COUNT: Field = Field::new(0..16);
    /// For an interface: how many slots it takes.
    pub(crate) const ARRAY_LENGTH: Field = Field::new(16..32);
}
