//! What shaders are rewritten to. The renderer's tests check what they then draw.

use super::assemble::*;
use crate::Processor::Gpu;
use crate::error::{ErrorKind, Quantity};
use crate::format::container::Container;
use crate::format::encode::{bare, clear};
use crate::format::signature::{Signature, Signatures};
use crate::spec::Opcode::*;
use crate::spec::RegisterFile::{
    self, ConstantBuffer, IndexableTemp, Input, InputControlPoint, Null, Output, PatchConstant,
    PrimitiveId, Sampler, Temp,
};
use crate::spec::Stage::{self, *};
use crate::spec::system_value::{CLIP_DISTANCE, POSITION};
use crate::{Capture, prepare_shader, prepare_stream_output};

#[track_caller]
fn becomes(stage: Stage, given: &[Words], expected: &[Words]) {
    let bytes = shader(stage, &set_up(stage, given));
    assert_eq!(
        instructions_of(&prepare_shader(&bytes, stage, Gpu).unwrap()),
        set_up(stage, expected).concat()
    );
}

#[track_caller]
fn stays(stage: Stage, given: &[Words]) {
    becomes(stage, given, given);
}

/// The register and the mask of each input, output and patch constant.
fn signatures_of(bytes: &[u8]) -> [Vec<(u32, u32)>; 3] {
    let Signatures {
        inputs,
        outputs,
        patch_constants,
    } = Signatures::read(&Container::read(bytes).unwrap()).unwrap();
    let places = |it: Signature<'_>| {
        it.elements
            .iter()
            .map(|it| (it.register.unwrap(), it.mask.0))
            .collect()
    };
    [inputs, outputs, patch_constants].map(places)
}

fn with_signatures(
    stage: Stage,
    inputs: &[[u32; 4]],
    outputs: &[[u32; 4]],
    instructions: &[Words],
) -> Vec<u8> {
    let code = code(stage, &set_up(stage, instructions));
    container(&[
        (b"ISGN", signature(inputs)),
        (b"OSGN", signature(outputs)),
        (b"SHEX", code),
    ])
}

fn array(length: u32) -> Words {
    op(DclIndexableTemp, &[vec![0, length, 4]])
}

fn element(at: u32, mask: u32) -> Words {
    masked(IndexableTemp, &[0, at], mask)
}

#[test]
fn an_array_is_written_as_widely_as_it_is_read() {
    let (read, zeros) = (load(element(1, 0xf)), clear(element(0, 0xf)));
    stays(Pixel, &[array(4), store(element(3, 0b1000)), read.clone()]);
    stays(
        Pixel,
        &[
            array(4),
            store(element(3, 0b1)),
            op(Mov, &[masked(Temp, &[0], 1), element(1, 0xf)]),
        ],
    );
    let carry = op(UAddc, &[element(0, 0xf), temp(), temp(), temp()]);
    for code in [
        vec![read.clone()],
        vec![store(element(3, 0b11)), read],
        vec![carry],
    ] {
        becomes(
            Pixel,
            &[array(4), code.concat()],
            &[array(4), zeros.clone(), code.concat()],
        );
    }
}

#[test]
fn an_array_is_declared_once_in_each_phase_that_uses_it() {
    let (write, zeros, fork) = (
        store(element(2, 0xf)),
        clear(element(0, 0xf)),
        op(HsForkPhase, &[]),
    );
    becomes(Pixel, &[array(4)], &[]);
    for given in [vec![], array(0), array(2), [array(3), array(1)].concat()] {
        becomes(
            Compute,
            &[given, write.clone()],
            &[array(3), zeros.clone(), write.clone()],
        );
    }
    let first = [fork.clone(), array(9), write.clone(), fork].concat();
    becomes(
        Hull,
        &[first.clone(), write.clone()],
        &[first, array(9), zeros, write],
    );
}

#[test]
fn a_distance_is_declared_and_written() {
    let output = |mask| masked(Output, &[1], mask);
    let declare = |mask| op(DclOutputSiv, &[output(mask), vec![CLIP_DISTANCE]]);
    for stage in [Vertex, Domain, Geometry] {
        for (given, expected) in [
            (vec![], vec![declare(0b11), clear(output(0b11))]),
            (
                vec![declare(0b11)],
                vec![declare(0b11), clear(output(0b11))],
            ),
            (
                vec![declare(1), store(output(1))],
                vec![declare(1), declare(2), clear(output(2)), store(output(1))],
            ),
            (
                vec![declare(0b11), store(output(0b11))],
                vec![declare(0b11), store(output(0b11))],
            ),
        ] {
            let bytes = with_signatures(stage, &[], &[[CLIP_DISTANCE, 3, 1, 0b11]], &given);
            assert_eq!(
                instructions_of(&prepare_shader(&bytes, stage, Gpu).unwrap()),
                set_up(stage, &expected).concat()
            );
        }
    }
}

#[test]
fn a_streamed_output_is_declared_written_and_wide_enough() {
    let capture = [Capture {
        stream: 0,
        name: b"A",
        index: 0,
        first_component: 0,
        component_count: 3,
    }];
    let bytes = with_signatures(Geometry, &[], &[[0, 3, 2, 0b10]], &[]);
    let (rewritten, output) = (
        prepare_stream_output(&bytes, &capture, Gpu).unwrap(),
        masked(Output, &[2], 0b1110),
    );
    let expected = [op(DclOutput, std::slice::from_ref(&output)), clear(output)];
    assert_eq!(
        instructions_of(&rewritten),
        set_up(Geometry, &expected).concat()
    );
    assert_eq!(signatures_of(&rewritten)[1], [(2, 0b10), (2, 0b1100)]);
}

#[test]
fn a_register_that_is_used_is_declared_once() {
    let output = masked(Output, &[3], 0b101);
    becomes(
        Vertex,
        &[store(output.clone())],
        &[op(DclOutput, std::slice::from_ref(&output)), store(output)],
    );
    let (declare, read) = (
        op(DclInput, &[bare(PrimitiveId, &[])]),
        load(register(PrimitiveId, &[])),
    );
    for count in [0, 2] {
        becomes(
            Geometry,
            &[declare.repeat(count), read.clone()],
            &[declare.clone(), read.clone()],
        );
    }
    let sampler = op(DclSampler, &[bare(Sampler, &[0])]);
    becomes(Pixel, &[sampler.repeat(2)], &[sampler]);
}

#[test]
fn signatures_cover_what_the_code_uses() {
    let rewrite = |stage, inputs: &[_], outputs: &[_], instructions: &[Words]| {
        signatures_of(
            &prepare_shader(
                &with_signatures(stage, inputs, outputs, instructions),
                stage,
                Gpu,
            )
            .unwrap(),
        )
    };
    let (input, write) = (
        masked(Input, &[0], 0b101),
        store(masked(Output, &[0], 0b100)),
    );
    let vertex = rewrite(
        Vertex,
        &[[0, 3, 0, 0b101]],
        &[[0, 3, 0, 1]],
        &[op(DclInput, &[input]), write.clone()],
    );
    assert_eq!(vertex, [vec![(0, 0b111)], vec![(0, 1), (0, 0b100)], vec![]]);
    let pixel = rewrite(
        Pixel,
        &[],
        &[[0, 3, 0, 1]],
        &[load(register(Input, &[7])), write.clone()],
    );
    assert_eq!(pixel, [vec![(7, 0xf)], vec![(0, 0b111)], vec![]]);
    let hull = rewrite(Hull, &[[0, 3, 2, 1]], &[], &[op(HsForkPhase, &[]), write]);
    assert_eq!(hull, [vec![(2, 1)], vec![(2, 0xf)], vec![(0, 0xf)]]);
    let reads = [
        load(register(InputControlPoint, &[0, 1])),
        load(register(PatchConstant, &[4])),
    ];
    assert_eq!(
        rewrite(Domain, &[], &[], &reads),
        [vec![(1, 0xf)], vec![], vec![(4, 0xf)]]
    );

    let bare = container(&[(b"SHEX", code(Pixel, &[]))]);
    let whole = container(&[
        (b"ISGN", vec![0, 8]),
        (b"OSGN", vec![0, 8]),
        (b"SHEX", code(Pixel, &[])),
    ]);
    assert_eq!(prepare_shader(&bare, Pixel, Gpu).as_deref(), Ok(&whole[..]));
}

#[test]
fn a_system_value_that_dxvk_lacks_in_a_stage_is_an_ordinary_register() {
    let (input, output) = (register(Input, &[3, 0]), register(Output, &[0]));
    let declare = |opcode, operand: &Words, value| op(opcode, &[operand.clone(), vec![value]]);
    let ordinary = op(DclInput, std::slice::from_ref(&input));
    stays(Geometry, &[declare(DclInputSiv, &input, POSITION)]);
    becomes(
        Geometry,
        &[declare(DclInputSiv, &input, CLIP_DISTANCE)],
        std::slice::from_ref(&ordinary),
    );
    let phase = op(HsControlPointPhase, &[]);
    let given = [
        phase.clone(),
        declare(DclInputSiv, &input, POSITION),
        declare(DclOutputSiv, &output, POSITION),
    ];
    becomes(Hull, &given, &[phase, ordinary, op(DclOutput, &[output])]);
}

#[test]
fn a_declared_size_is_one_that_vulkan_has() {
    let buffer = |size| {
        [op(
            DclConstantBuffer,
            &[register(ConstantBuffer, &[0, size])],
        )]
    };
    for size in [0, 4096, 4097] {
        becomes(Pixel, &buffer(size), &buffer(4096));
    }
    let input = |vertices| [op(DclInput, &[register(Input, &[vertices, 0])])];
    becomes(Geometry, &input(2), &input(3));
}

#[test]
fn what_has_no_effect_goes() {
    let (ret, label) = (op(Ret, &[]), op(Label, &[bare(RegisterFile::Label, &[0])]));
    becomes(
        Pixel,
        &[
            op(Abort, &[]),
            op(DebugBreak, &[]),
            vec![CustomData as u32, 2],
        ],
        &[],
    );
    let block = [op(If, &[temp()]), ret.clone(), op(EndIf, &[]), load(temp())].concat();
    becomes(
        Pixel,
        &[
            block.clone(),
            ret.clone(),
            block.clone(),
            label.clone(),
            load(temp()),
        ],
        &[block, ret, label, load(temp())],
    );
}

#[test]
fn a_result_that_is_not_wanted_goes_to_a_free_temporary() {
    let count = |result| op(CountBits, &[result, temp()]);
    let given = [op(DclTemps, &[vec![2]]), count(bare(Null, &[]))];
    becomes(
        Pixel,
        &given,
        &[op(DclTemps, &[vec![10]]), count(masked(Temp, &[2], 1))],
    );
}

#[test]
fn rewriting_grows_a_shader_only_so_far() {
    let interpolation = op(EvalCentroid, &[temp(), register(Input, &[0])]);
    let error_of = |count| {
        prepare_shader(&shader(Pixel, &[interpolation.repeat(count)]), Pixel, Gpu)
            .err()
            .map(|it| it.kind)
    };
    assert_eq!(error_of(5_000), None);
    assert_eq!(
        error_of(20_000),
        Some(ErrorKind::OutOfRange(Quantity::Length))
    );
}
