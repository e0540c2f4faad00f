//! Builds containers and instructions.

use crate::format::code::{self, Code};
use crate::format::container::{self, Container, NewChunk};
use crate::format::encode::{self, length};
pub(super) use crate::format::encode::{Words, literal, op, op_with_controls};
use crate::spec::token::operand;
use crate::spec::{Mask, Opcode, RegisterFile, Stage};

pub(super) fn container(chunks: &[(&[u8; 4], Words)]) -> Vec<u8> {
    let chunks: Vec<_> = chunks
        .iter()
        .map(|(tag, body)| NewChunk {
            tag: **tag,
            body: body.clone(),
        })
        .collect();
    container::write(&chunks)
}

/// Each element is a system value, a component type, a register and a mask. All are called `A`.
pub(super) fn signature(elements: &[[u32; 4]]) -> Words {
    const HEADER_SIZE: u32 = 8;
    const ELEMENT_SIZE: u32 = 24;
    let name_offset = HEADER_SIZE + ELEMENT_SIZE * length(elements);

    let mut words = vec![length(elements), HEADER_SIZE];
    for (semantic_index, element) in (0..).zip(elements) {
        words.extend([name_offset, semantic_index]);
        words.extend(element);
    }
    words.push(b'A'.into());
    words
}

pub(super) fn code(stage: Stage, instructions: &[Words]) -> Words {
    code::write(code::model_5(stage), &instructions.concat())
}

/// A shader whose signatures each have register 0.
pub(super) fn shader(stage: Stage, instructions: &[Words]) -> Vec<u8> {
    let one = || signature(&[[0, 3, 0, 0xf]]);
    container(&[
        (b"ISGN", one()),
        (b"OSGN", one()),
        (b"PCSG", one()),
        (b"SHDR", code(stage, instructions)),
    ])
}

pub(super) fn instructions_of(bytes: &[u8]) -> Words {
    Code::read(&Container::read(bytes).unwrap())
        .unwrap()
        .instructions
        .words()
}

pub(super) fn masked(file: RegisterFile, indices: &[u32], mask: u32) -> Words {
    encode::destination(file, indices, Mask(mask))
}

pub(super) fn register(file: RegisterFile, indices: &[u32]) -> Words {
    masked(file, indices, 0xf)
}

/// Adds `address` to an operand's last index.
pub(super) fn relative(mut register: Words, address: Words) -> Words {
    let last_index = register.len() - 2;
    register[0] |= operand::INDEX_FORMS[last_index].encode(operand::IMMEDIATE_PLUS_RELATIVE_INDEX);
    [register, address].concat()
}

pub(super) fn temp() -> Words {
    register(RegisterFile::Temp, &[0])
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
        op_with_controls(DclInputControlPointCount, 3, &[]),
        op_with_controls(DclTessDomain, 2, &[]),
    ];
    let hull = [
        DclOutputControlPointCount,
        DclTessPartitioning,
        DclTessOutputPrimitive,
    ]
    .map(|it| op_with_controls(it, 3, &[]));
    let settings = match stage {
        Stage::Vertex | Stage::Pixel => vec![],
        Stage::Geometry => vec![
            op_with_controls(DclInputPrimitive, 3, &[]),
            op_with_controls(DclOutputTopology, 1, &[]),
            op(DclMaxOutputVertexCount, &[vec![3]]),
        ],
        Stage::Hull => [&[op(HsDecls, &[])], &patch[..], &hull].concat(),
        Stage::Domain => patch.to_vec(),
        Stage::Compute => vec![op(DclThreadGroup, &[vec![1, 1, 1]])],
    };
    [&settings, instructions].concat()
}
