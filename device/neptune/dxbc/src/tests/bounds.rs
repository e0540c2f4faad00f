//! The bounds that a shader gets for the CPU. The renderer's tests run such shaders.

use std::borrow::Cow;

use super::assemble::*;
use crate::Processor::{Cpu, Gpu};
use crate::error::{ErrorKind, Quantity};
use crate::format::encode::{Temp, bare, clear, source};
use crate::prepare_shader;
use crate::spec::Opcode::*;
use crate::spec::RegisterFile::{
    ConstantBuffer, IndexableTemp, Input, InputControlPoint, Null, Output, OutputControlPoint,
    PatchConstant, PrimitiveId, SharedMemory,
};
use crate::spec::Stage::{self, *};
use crate::spec::token::operand;

// The shaders here have one temporary of their own.
const FIRST: Temp = Temp(1);
const SECOND: Temp = Temp(2);
const SHARED: Temp = Temp(13);

/// A shader with 4 inputs, 6 outputs and 8 patch constants.
fn wide_shader(stage: Stage, instructions: &[Words]) -> Vec<u8> {
    let up_to = |last| signature(&[[0, 3, last, 0xf]]);
    container(&[
        (b"ISGN", up_to(3)),
        (b"OSGN", up_to(5)),
        (b"PCSG", up_to(7)),
        (b"SHEX", code(stage, &set_up(stage, instructions))),
    ])
}

/// Asserts what an instruction becomes for the CPU, and that it stays as it is for a GPU.
#[track_caller]
fn becomes(stage: Stage, declarations: &[Words], given: Words, expected: &[Words]) {
    let given = [declarations, &[given]].concat();
    let bytes = wide_shader(stage, &given);
    let for_gpu = prepare_shader(&bytes, stage, Gpu).unwrap();
    assert_eq!(instructions_of(&for_gpu), set_up(stage, &given).concat());

    let expected = [declarations, &[op(DclTemps, &[vec![14]])], expected].concat();
    let for_cpu = prepare_shader(&bytes, stage, Cpu).unwrap();
    assert_eq!(instructions_of(&for_cpu), set_up(stage, &expected).concat());
}

fn clamp(result: Temp, value: Words, last: u32) -> Words {
    let add = op(IAdd, &[result.set("x"), value, literal(0)]);
    let min = op(UMin, &[result.set("x"), result.get("x"), literal(last)]);
    [add, min].concat()
}

fn raw(bytes: u32) -> Words {
    op(DclSharedRaw, &[bare(SharedMemory, &[0]), vec![bytes]])
}

fn shared(swizzle: &str) -> Words {
    source(SharedMemory, &[0], swizzle)
}

#[test]
fn an_index_keeps_its_offset() {
    let input = |address| load(relative(register(Input, &[2]), address));
    let (set, get) = (|| FIRST.set("x"), || FIRST.get("x"));
    let expected = [
        op(IAdd, &[set(), temp(), literal(2)]),
        op(UMin, &[set(), get(), literal(3)]),
        op(IAdd, &[set(), get(), literal(2_u32.wrapping_neg())]),
        input(FIRST.address()),
    ];
    becomes(Vertex, &[], input(temp()), &expected);
}

#[test]
fn each_file_has_its_own_length() {
    let points = [op(HsControlPointPhase, &[])];
    let fork = [op(HsForkPhase, &[])];
    let declared = [op(DclInput, &[register(Input, &[9])])];
    for (stage, declarations, operand, last) in [
        (Pixel, &[][..], register(Input, &[0]), 3),
        (Vertex, &declared, register(Input, &[0]), 9),
        (Geometry, &[], register(Input, &[1, 0]), 3),
        (Domain, &[], register(InputControlPoint, &[1, 0]), 3),
        (Domain, &[], register(PatchConstant, &[0]), 7),
        (Hull, &fork, register(OutputControlPoint, &[1, 0]), 5),
    ] {
        let read = |address| load(relative(operand.clone(), address));
        let expected = [clamp(FIRST, temp(), last), read(FIRST.address())];
        becomes(stage, declarations, read(temp()), &expected);
    }

    for (phase, last) in [(points, 5), (fork, 7)] {
        let write = |address| store(relative(register(Output, &[0]), address));
        let expected = [clamp(FIRST, temp(), last), write(FIRST.address())];
        becomes(Hull, &phase, write(temp()), &expected);
    }
}

#[test]
fn a_vertex_and_its_register_are_both_bounded() {
    let read = |vertex: Words, number: Words| {
        let mut token = register(Input, &[0, 0])[0];
        token |= operand::INDEX_FORMS[0].encode(operand::RELATIVE_INDEX);
        token |= operand::INDEX_FORMS[1].encode(operand::RELATIVE_INDEX);
        load([vec![token], vertex, number].concat())
    };
    let expected = [
        clamp(SECOND, temp(), 3),
        clamp(FIRST, temp(), 2),
        read(FIRST.address(), SECOND.address()),
    ];
    becomes(Geometry, &[], read(temp(), temp()), &expected);
}

#[test]
fn an_index_within_an_address_is_bounded() {
    let buffer = [op(DclConstantBuffer, &[register(ConstantBuffer, &[0, 1])])];
    let input = |address| relative(register(Input, &[0]), address);
    let constant = |address| load(relative(register(ConstantBuffer, &[0, 0]), address));
    let expected = [clamp(SECOND, temp(), 3), constant(input(SECOND.address()))];
    becomes(Vertex, &buffer, constant(input(temp())), &expected);

    let expected = [
        clamp(SECOND, temp(), 3),
        clamp(FIRST, input(SECOND.address()), 3),
        load(input(FIRST.address())),
    ];
    becomes(Vertex, &[], load(input(input(temp()))), &expected);
}

#[test]
fn a_raw_address_leaves_room_for_all_that_is_accessed() {
    let check = |last, access: &dyn Fn(Words) -> Words| {
        let expected = [clamp(SHARED, temp(), last), access(SHARED.get("x"))];
        becomes(Compute, &[raw(64)], access(temp()), &expected);
    };
    let (x, xy) = (|| Temp(0).set("x"), || masked(SharedMemory, &[0], 0b11));
    check(48, &|at| op(LdRaw, &[temp(), at, shared("xyzw")]));
    check(60, &|at| op(LdRaw, &[x(), at, shared("xyzw")]));
    check(52, &|at| op(LdRaw, &[x(), at, shared("z")]));
    check(56, &|at| op(StoreRaw, &[xy(), at, temp()]));
    check(60, &|at| op(AtomicOr, &[xy(), at, temp()]));
    check(60, &|at| op(ImmAtomicExch, &[x(), xy(), at, temp()]));
}

#[test]
fn a_structured_address_is_bounded_as_a_whole() {
    let memory = || masked(SharedMemory, &[0], 1);
    let declaration = [op(DclSharedStructured, &[memory(), vec![8, 5]])];
    let (set, get) = (|it| SHARED.set(it), |it| SHARED.get(it));
    let bound = |index, offset| {
        let instructions = [
            op(IMad, &[set("x"), index, literal(8), offset]),
            op(UMin, &[set("z"), get("x"), literal(36)]),
            op(UDiv, &[set("x"), bare(Null, &[]), get("z"), literal(8)]),
            op(UDiv, &[bare(Null, &[]), set("y"), get("z"), literal(8)]),
        ];
        instructions.concat()
    };

    let write = |index, offset| op(StoreStructured, &[memory(), index, offset, temp()]);
    let expected = [bound(temp(), literal(4)), write(get("x"), get("y"))];
    becomes(Compute, &declaration, write(temp(), literal(4)), &expected);

    let add = |address| op(AtomicIAdd, &[memory(), address, temp()]);
    let expected = [
        op(IAdd, &[set("xy"), temp(), literal(0)]),
        bound(get("x"), get("y")),
        add(get("xy")),
    ];
    becomes(Compute, &declaration, add(temp()), &expected);
}

#[test]
fn an_access_that_is_larger_than_the_memory_is_left_out() {
    let read = op(LdRaw, &[temp(), literal(0), shared("xyzw")]);
    becomes(Compute, &[raw(8)], read, &[clear(temp())]);
    let write = op(StoreRaw, &[register(SharedMemory, &[0]), temp(), temp()]);
    becomes(Compute, &[raw(8)], write, &[]);
}

#[test]
fn what_is_bounded_already_is_left_alone() {
    let element = || relative(register(IndexableTemp, &[0, 0]), temp());
    let instructions = [
        op(DclConstantBuffer, &[register(ConstantBuffer, &[0, 1])]),
        op(DclIndexableTemp, &[vec![0, 4, 4]]),
        op(DclTemps, &[vec![1]]),
        store(element()),
        load(element()),
        load(relative(register(ConstantBuffer, &[0, 0]), temp())),
        load(register(Input, &[0])),
    ];
    let bytes = shader(Vertex, &instructions);
    let prepared = prepare_shader(&bytes, Vertex, Cpu);
    assert!(matches!(prepared, Ok(Cow::Borrowed(_))));
}

#[test]
fn a_large_shader_has_room_for_its_bounds() {
    let mut instructions = vec![raw(32 << 10), op(DclTemps, &[vec![4096]])];
    instructions.resize(50_000, op(LdRaw, &[temp(), temp(), shared("x")]));
    let bytes = shader(Compute, &set_up(Compute, &instructions));
    assert!(prepare_shader(&bytes, Compute, Cpu).is_ok());
}

#[test]
fn an_instruction_may_not_outgrow_its_length() {
    // A temporary takes one word more than this address does.
    let address = || bare(PrimitiveId, &[]);
    let input = relative(register(Input, &[0, 0]), address());
    let padded = op(Mov, &[temp(), input, vec![0; 120]]);
    let instructions = [op(DclInput, &[address()]), padded];
    let bytes = wide_shader(Geometry, &instructions);
    assert!(prepare_shader(&bytes, Geometry, Gpu).is_ok());
    let error = prepare_shader(&bytes, Geometry, Cpu).unwrap_err();
    assert_eq!(error.kind, ErrorKind::OutOfRange(Quantity::Length));
}
