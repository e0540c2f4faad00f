//! Builds containers and instructions.

use super::super::Stage;
use super::super::opcode::Opcode;
use super::super::operand::File;

pub(super) type Words = Vec<u32>;

fn count<T>(items: &[T]) -> u32 {
    items.len().try_into().unwrap()
}

pub(super) fn container(chunks: &[(&[u8; 4], Words)]) -> Vec<u8> {
    let mut words = vec![u32::from_le_bytes(*b"DXBC"), 0, 0, 0, 0, 1, 0, count(chunks)];
    words.resize(8 + chunks.len(), 0);
    for (place, (tag, body)) in chunks.iter().enumerate() {
        words[8 + place] = 4 * count(&words);
        words.extend([u32::from_le_bytes(**tag), 4 * count(body)].iter().chain(body));
    }
    words[6] = 4 * count(&words);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Each element is a system value, a component type, a register and a mask. All are called `A`.
pub(super) fn signature(elements: &[[u32; 4]]) -> Words {
    let name = 8 + 24 * count(elements);
    let fields = elements.iter().zip(0..).flat_map(|(&[a, b, c, d], index)| [name, index, a, b, c, d]);
    [count(elements), 8].into_iter().chain(fields).chain([b'A'.into()]).collect()
}

pub(super) fn code(stage: Stage, instructions: &[Words]) -> Words {
    let tokens = instructions.concat();
    [vec![(stage as u32) << 16 | 0x50, count(&tokens) + 2], tokens].concat()
}

/// Each of its signatures has register 0.
pub(super) fn shader(stage: Stage, instructions: &[Words]) -> Vec<u8> {
    let one = || signature(&[[0, 3, 0, 0xf]]);
    container(&[(b"ISGN", one()), (b"OSGN", one()), (b"PCSG", one()), (b"SHDR", code(stage, instructions))])
}

pub(super) fn controlled(opcode: Opcode, control: u32, parts: &[Words]) -> Words {
    let parts = parts.concat();
    [vec![opcode as u32 | control << 11 | (count(&parts) + 1) << 24], parts].concat()
}

pub(super) fn op(opcode: Opcode, parts: &[Words]) -> Words {
    controlled(opcode, 0, parts)
}

pub(super) fn masked(file: File, indices: &[u32], mask: u32) -> Words {
    [&[2 | mask << 4 | (file as u32) << 12 | count(indices) << 20], indices].concat()
}

pub(super) fn register(file: File, indices: &[u32]) -> Words {
    masked(file, indices, 0xf)
}

/// Adds `address` to an operand's last index.
pub(super) fn relative(mut operand: Words, address: Words) -> Words {
    operand[0] |= 3 << (22 + 3 * (operand.len() - 2));
    [operand, address].concat()
}

pub(super) fn temp() -> Words {
    register(File::Temp, &[0])
}

pub(super) fn literal(value: u32) -> Words {
    vec![1 | (File::Immediate32 as u32) << 12, value]
}

pub(super) fn load(source: Words) -> Words {
    op(Opcode::Mov, &[temp(), source])
}

pub(super) fn store(target: Words) -> Words {
    op(Opcode::Mov, &[target, temp()])
}
