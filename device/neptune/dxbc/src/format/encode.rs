//! A small assembler, which makes the words of operands and of instructions.
//!
//! `op(Mov, &[r0.set("xy"), r1.get("zw")])` is `mov r0.xy, r1.zwzw`.

use crate::spec::token::{EXTENDED, opcode, operand};
use crate::spec::{Mask, Opcode, RegisterFile};

/// Some encoded operands or instructions.
pub(crate) type Words = Vec<u32>;

/// A slice's length, as the format stores one.
pub(crate) fn length<T>(items: &[T]) -> u32 {
    items.len().try_into().unwrap_or(u32::MAX)
}

/// An instruction. Each of `parts` is an operand or some bare words.
pub(crate) fn op(opcode: Opcode, parts: &[Words]) -> Words {
    op_with_controls(opcode, 0, parts)
}

/// An instruction with controls, the bits of the opcode token whose meaning depends on the opcode.
pub(crate) fn op_with_controls(opcode: Opcode, controls: u32, parts: &[Words]) -> Words {
    let token = opcode::NUMBER.encode(opcode as u32) | opcode::CONTROLS.encode(controls);
    let mut words = vec![token];
    words.extend(parts.iter().flatten());
    with_length(words)
}

/// Stores an instruction's length in its opcode token.
pub(crate) fn with_length(mut instruction: Words) -> Words {
    instruction[0] = opcode::LENGTH.replace(instruction[0], length(&instruction));
    instruction
}

/// An instruction that writes zeros.
pub(crate) fn clear(destination: Words) -> Words {
    let components = operand::COMPONENT_COUNT.encode(operand::FOUR_COMPONENTS);
    let mut zeros = register(components, RegisterFile::Immediate32, &[]);
    zeros.extend([0; 4]);
    op(Opcode::Mov, &[destination, zeros])
}

/// An operand with fixed indices. `components` has the token's fields that select components.
fn register(components: u32, file: RegisterFile, indices: &[u32]) -> Words {
    let token = components
        | operand::REGISTER_FILE.encode(file as u32)
        | operand::INDEX_COUNT.encode(length(indices));
    let mut words = vec![token];
    words.extend(indices);
    words
}

/// A register without components, such as a stream.
pub(crate) fn bare(file: RegisterFile, indices: &[u32]) -> Words {
    let components = operand::COMPONENT_COUNT.encode(operand::NO_COMPONENTS);
    register(components, file, indices)
}

/// A register to write or to declare.
pub(crate) fn destination(file: RegisterFile, indices: &[u32], mask: Mask) -> Words {
    let components = operand::COMPONENT_COUNT.encode(operand::FOUR_COMPONENTS)
        | operand::SELECTION_MODE.encode(operand::MASK_MODE)
        | operand::MASK.encode(mask.0);
    register(components, file, indices)
}

/// A register to read. A short swizzle is repeated, so "xy" is "xyxy".
pub(crate) fn source(file: RegisterFile, indices: &[u32], swizzle: &str) -> Words {
    let mut sources = 0;
    for (field, name) in operand::SWIZZLE_SOURCES.iter().zip(swizzle.bytes().cycle()) {
        sources |= field.encode(component(name));
    }
    let components = operand::COMPONENT_COUNT.encode(operand::FOUR_COMPONENTS)
        | operand::SELECTION_MODE.encode(operand::SWIZZLE_MODE)
        | operand::SWIZZLE.encode(sources);
    register(components, file, indices)
}

/// The number of the component that a letter names.
fn component(name: u8) -> u32 {
    match name {
        b'x' => 0,
        b'y' => 1,
        b'z' => 2,
        _ => 3,
    }
}

/// Negates a source that has no modifier yet.
pub(crate) fn negated(mut source: Words) -> Words {
    source[0] |= EXTENDED;
    source.insert(1, operand::NEGATION);
    source
}

/// An immediate of one component.
pub(crate) fn literal(value: u32) -> Words {
    let components = operand::COMPONENT_COUNT.encode(operand::ONE_COMPONENT);
    let mut words = register(components, RegisterFile::Immediate32, &[]);
    words.push(value);
    words
}

pub(crate) fn float(value: f32) -> Words {
    literal(value.to_bits())
}

/// A plain temporary, `r#`, by its number.
#[derive(Clone, Copy)]
pub(crate) struct Temp(pub(crate) u32);

impl Temp {
    /// The temporary as a destination, with components such as "xy".
    pub(crate) fn set(self, components: &str) -> Words {
        let masks = components.bytes().map(|name| Mask::only(component(name)));
        self.masked(masks.collect())
    }

    /// The temporary as a destination.
    pub(crate) fn masked(self, mask: Mask) -> Words {
        destination(RegisterFile::Temp, &[self.0], mask)
    }

    /// The temporary's x, as the address in a relative index.
    pub(crate) fn address(self) -> Words {
        let components = operand::COMPONENT_COUNT.encode(operand::FOUR_COMPONENTS)
            | operand::SELECTION_MODE.encode(operand::SELECT_ONE_MODE);
        register(components, RegisterFile::Temp, &[self.0])
    }

    /// The temporary as a source.
    pub(crate) fn get(self, swizzle: &str) -> Words {
        source(RegisterFile::Temp, &[self.0], swizzle)
    }
}
