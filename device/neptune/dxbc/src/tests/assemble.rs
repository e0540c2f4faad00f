//! Builds containers and instructions.

use super::super::encode::length as count;
pub(super) use super::super::encode::{Words, controlled, literal, op};
use super::super::opcode::Opcode;
use super::super::operand::{File, Mask};
use super::super::{Stage, container, encode};

pub(super) fn container(chunks: &[(&[u8; 4], Words)]) -> Vec<u8> {
    container::write(
        &chunks
            .iter()
            .map(|(tag, body)| (**tag, body.clone()))
            .collect::<Vec<_>>(),
    )
}

/// Each element is a system value, a component type, a register and a mask. All are called `A`.
pub(super) fn signature(elements: &[[u32; 4]]) -> Words {
    let name = 8 + 24 * count(elements);
    let fields = elements
        .iter()
        .zip(0..)
        .flat_map(|(&[a, b, c, d], index)| [name, index, a, b, c, d]);
    [count(elements), 8]
        .into_iter()
        .chain(fields)
        .chain([b'A'.into()])
        .collect()
}

pub(super) fn code(stage: Stage, instructions: &[Words]) -> Words {
    encode::program((stage as u32) << 16 | 0x50, &instructions.concat())
}

/// Each of its signatures has register 0.
pub(super) fn shader(stage: Stage, instructions: &[Words]) -> Vec<u8> {
    let one = || signature(&[[0, 3, 0, 0xf]]);
    container(&[
        (b"ISGN", one()),
        (b"OSGN", one()),
        (b"PCSG", one()),
        (b"SHDR", code(stage, instructions)),
    ])
}

pub(super) fn masked(file: File, indices: &[u32], mask: u32) -> Words {
    encode::target(file, indices, Mask(mask))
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

pub(super) fn load(source: Words) -> Words {
    op(Opcode::Mov, &[temp(), source])
}

pub(super) fn store(target: Words) -> Words {
    op(Opcode::Mov, &[target, temp()])
}

/// Gives the instructions the settings that their stage needs, with primitives of three vertices.
pub(super) fn set_up(stage: Stage, instructions: &[Words]) -> Vec<Words> {
    use Opcode::*;
    let patch = [
        controlled(DclInputControlPointCount, 3, &[]),
        controlled(DclTessDomain, 2, &[]),
    ];
    let hull = [
        DclOutputControlPointCount,
        DclTessPartitioning,
        DclTessOutputPrimitive,
    ]
    .map(|it| controlled(it, 3, &[]));
    let settings = match stage {
        Stage::Vertex | Stage::Pixel => vec![],
        Stage::Geometry => vec![
            controlled(DclInputPrimitive, 3, &[]),
            controlled(DclOutputTopology, 1, &[]),
            op(DclMaxOutputVertexCount, &[vec![3]]),
        ],
        Stage::Hull => [&[op(HsDecls, &[])], &patch[..], &hull].concat(),
        Stage::Domain => patch.to_vec(),
        Stage::Compute => vec![op(DclThreadGroup, &[vec![1, 1, 1]])],
    };
    [&settings, instructions].concat()
}
