//! Encodes instructions and operands.

use super::opcode::Opcode;
use super::operand::{File, Mask};
use super::reader::EXTENDED;

pub(crate) type Words = Vec<u32>;

/// In an operand token.
const ONE_COMPONENT: u32 = 1;
const FOUR_COMPONENTS: u32 = 2;
const SWIZZLED: u32 = 1 << 2;

pub(crate) fn length<T>(items: &[T]) -> u32 {
    items.len().try_into().unwrap_or(u32::MAX)
}

/// The body of a chunk of code.
pub(crate) fn program(version: u32, instructions: &[u32]) -> Words {
    [
        &[version, length(instructions).saturating_add(2)],
        instructions,
    ]
    .concat()
}

/// `control` is the part of the opcode token whose meaning depends on the opcode.
pub(crate) fn controlled(opcode: Opcode, control: u32, parts: &[Words]) -> Words {
    with_length([vec![opcode as u32 | control << 11], parts.concat()].concat())
}

/// Stores an instruction's length in its first word.
pub(crate) fn with_length(mut instruction: Words) -> Words {
    const FIELD: u32 = 0x7f << 24;
    instruction[0] = instruction[0] & !FIELD | length(&instruction) << 24;
    instruction
}

pub(crate) fn op(opcode: Opcode, parts: &[Words]) -> Words {
    controlled(opcode, 0, parts)
}

fn operand(components: u32, file: File, indices: &[u32]) -> Words {
    [
        &[components | (file as u32) << 12 | length(indices) << 20],
        indices,
    ]
    .concat()
}

/// A register without components, such as a stream.
pub(crate) fn bare(file: File, indices: &[u32]) -> Words {
    operand(0, file, indices)
}

/// A register to write or to declare.
pub(crate) fn target(file: File, indices: &[u32], mask: Mask) -> Words {
    operand(FOUR_COMPONENTS | mask.0 << 4, file, indices)
}

/// The numbers of the components in a text such as "xxw".
fn components(names: &str) -> impl Iterator<Item = u32> {
    names.bytes().map(|name| {
        if name == b'w' {
            3
        } else {
            u32::from(name - b'x')
        }
    })
}

/// A register to read. A short swizzle is repeated.
pub(crate) fn source(file: File, indices: &[u32], swizzle: &str) -> Words {
    let places = components(&swizzle.repeat(4))
        .zip(0..4)
        .map(|(component, place)| component << (2 * place))
        .sum::<u32>();
    operand(FOUR_COMPONENTS | SWIZZLED | places << 4, file, indices)
}

/// For an operand that has no modifier yet.
pub(crate) fn negated(mut source: Words) -> Words {
    const NEGATION: u32 = 1 | 1 << 6;
    source[0] |= EXTENDED;
    source.insert(1, NEGATION);
    source
}

/// A plain temporary.
#[derive(Clone, Copy)]
pub(crate) struct Temp(pub(super) u32);

impl Temp {
    pub(crate) fn set(self, mask: &str) -> Words {
        self.masked(
            components(mask)
                .map(|component| Mask(1 << component))
                .collect(),
        )
    }

    pub(crate) fn masked(self, mask: Mask) -> Words {
        target(File::Temp, &[self.0], mask)
    }

    pub(crate) fn get(self, swizzle: &str) -> Words {
        source(File::Temp, &[self.0], swizzle)
    }
}

pub(crate) fn float(value: f32) -> Words {
    literal(value.to_bits())
}

pub(crate) fn literal(value: u32) -> Words {
    [operand(ONE_COMPONENT, File::Immediate32, &[]), vec![value]].concat()
}

/// An instruction that writes zeros.
pub(crate) fn clear(target: Words) -> Words {
    op(
        Opcode::Mov,
        &[
            target,
            operand(FOUR_COMPONENTS, File::Immediate32, &[]),
            vec![0; 4],
        ],
    )
}
