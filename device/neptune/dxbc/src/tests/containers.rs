//! Chunks, signatures and stream output.

use super::assemble::*;
use super::check_shader;
use crate::Processor::Gpu;
use crate::error::{ErrorKind, Quantity};
use crate::spec::{Opcode, Part};
use crate::{Capture, ShaderError, Stage, prepare_input_signature, prepare_stream_output};

const NO_REGISTER: u32 = u32::MAX;

fn error_of<T>(result: Result<T, ShaderError>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind)
}

fn with_signatures(stage: Stage, inputs: Words, outputs: Words) -> Vec<u8> {
    container(&[
        (b"ISGN", inputs),
        (b"OSGN", outputs),
        (b"SHEX", code(stage, &[])),
    ])
}

#[test]
fn a_refusal_says_what_and_where() {
    let bytes = shader(Stage::Pixel, &[op(Opcode::Nop, &[]), op(Opcode::Else, &[])]);
    assert_eq!(
        check_shader(&bytes, Stage::Pixel).unwrap_err().to_string(),
        "its shader is malformed at byte 200: Else is not allowed at this place, or in this stage"
    );
    assert_eq!(bytes[200], Opcode::Else as u8);
}

#[test]
fn a_container_has_code_and_no_chunk_twice() {
    let check = |stage, chunks: &[_]| error_of(check_shader(&container(chunks), stage));
    let [inputs, outputs] = [b"ISGN", b"OSG5"].map(|tag| (tag, signature(&[])));
    let program = |stage| (b"SHEX", code(stage, &[]));
    assert_eq!(
        error_of(check_shader(b"DXIL", Stage::Pixel)),
        Some(ErrorKind::NotDxbc)
    );
    assert_eq!(
        check(Stage::Pixel, &[]),
        Some(ErrorKind::MissingPart(Part::Code))
    );
    let twice = [inputs.clone(), (b"ISG1", signature(&[]))];
    assert_eq!(
        check(Stage::Pixel, &twice),
        Some(ErrorKind::RepeatedPart(Part::Inputs))
    );

    let pixel = [inputs, outputs, (b"Aon9", vec![7]), program(Stage::Pixel)];
    assert_eq!(check(Stage::Pixel, &pixel), None);
    assert_eq!(
        check(Stage::Vertex, &pixel),
        Some(ErrorKind::WrongStage(Stage::Pixel))
    );
    let group = op(Opcode::DclThreadGroup, &[vec![1, 1, 1]]);
    assert_eq!(
        check(Stage::Compute, &[(b"SHEX", code(Stage::Compute, &[group]))]),
        None
    );
}

#[test]
fn code_has_a_known_version_and_a_length_within_its_chunk() {
    for (header, expected) in [
        ([0x50, 1], ErrorKind::OutOfRange(Quantity::Length)),
        ([0x50, 3], ErrorKind::Truncated),
        ([0x51, 2], ErrorKind::OutOfRange(Quantity::ShaderModel)),
        ([0x6_0050, 2], ErrorKind::OutOfRange(Quantity::ShaderModel)),
    ] {
        assert_eq!(
            error_of(check_shader(
                &container(&[(b"SHEX", header.to_vec())]),
                Stage::Pixel
            )),
            Some(expected)
        );
    }
}

#[test]
fn a_signature_has_names_that_end_and_fields_in_range() {
    let check = |signature| error_of(prepare_input_signature(&container(&[(b"ISGN", signature)])));
    let changed = |at: usize, word| {
        let mut words = signature(&[[0, 3, 31, 0xf]]);
        words[at] = word;
        check(words)
    };
    assert_eq!(changed(0, 1), None);
    assert_eq!(changed(0, 2), Some(ErrorKind::Truncated));
    assert_eq!(
        changed(0, 513),
        Some(ErrorKind::OutOfRange(Quantity::ElementCount))
    );
    assert_eq!(changed(2, 36), Some(ErrorKind::EndlessName));
    assert_eq!(changed(8, u32::MAX), Some(ErrorKind::EndlessName));
    assert_eq!(changed(5, 0), None);
    assert_eq!(
        changed(5, 4),
        Some(ErrorKind::OutOfRange(Quantity::ComponentType))
    );
    assert_eq!(
        changed(6, 32),
        Some(ErrorKind::OutOfRange(Quantity::ElementRegister))
    );
    assert_eq!(changed(6, NO_REGISTER), None);
    let distances = [[2, 3, 0, 0xf], [3, 3, 1, 0xf], [2, 3, 2, 1]];
    assert_eq!(check(signature(&distances[..2])), None);
    assert_eq!(
        check(signature(&distances)),
        Some(ErrorKind::OutOfRange(Quantity::ClipAndCullDistances))
    );

    let wide = |stream| {
        container(&[(
            b"ISG1",
            vec![1, 8, stream, 40, 0, 0, 3, 0, 0xf, 1, b'A'.into()],
        )])
    };
    assert_eq!(error_of(prepare_input_signature(&wide(3))), None);
    assert_eq!(
        error_of(prepare_input_signature(&wide(4))),
        Some(ErrorKind::OutOfRange(Quantity::Stream))
    );
}

#[test]
fn depth_has_no_register_but_a_distance_has() {
    let check = |stage, element| {
        error_of(check_shader(
            &with_signatures(stage, signature(&[]), signature(&[element])),
            stage,
        ))
    };
    let refused = Some(ErrorKind::OutOfRange(Quantity::ElementRegister));
    assert_eq!(check(Stage::Pixel, [0, 3, NO_REGISTER, 1]), None);
    assert_eq!(check(Stage::Pixel, [2, 3, NO_REGISTER, 1]), refused);
}

#[test]
fn stream_output_stays_within_a_register_of_the_last_stage() {
    let check = |stage, name, component_count| {
        let bytes = with_signatures(stage, signature(&[]), signature(&[[0, 3, 0, 0b0110]]));
        error_of(prepare_stream_output(
            &bytes,
            &[Capture {
                stream: 0,
                name,
                index: 0,
                first_component: 0,
                component_count,
            }],
            Gpu,
        ))
    };
    assert_eq!(check(Stage::Vertex, b"a", 2), None);
    assert_eq!(check(Stage::Domain, b"other", 4), None);
    assert_eq!(check(Stage::Vertex, b"a", 3), None);
    assert_eq!(
        check(Stage::Vertex, b"a", 4),
        Some(ErrorKind::CapturePastRegister)
    );
    assert_eq!(
        check(Stage::Pixel, b"a", 2),
        Some(ErrorKind::WrongStage(Stage::Pixel))
    );
    assert_eq!(
        check(Stage::Geometry, b"a", 2),
        Some(ErrorKind::Missing(Opcode::DclInputPrimitive))
    );
}

#[test]
fn the_counts_of_classes_are_bounded() {
    let check = |types, types_in_slot| {
        let classes = vec![0, types, 1, 1, 0, 28, 40, 0, 0, 0, 1, types_in_slot, 0, 0];
        let code = code(
            Stage::Compute,
            &[op(Opcode::DclThreadGroup, &[vec![1, 1, 1]])],
        );
        error_of(check_shader(
            &container(&[(b"IFCE", classes), (b"SHEX", code)]),
            Stage::Compute,
        ))
    };
    assert_eq!(check(1, 1), None);
    assert_eq!(check(3, 1), Some(ErrorKind::Truncated));
    assert_eq!(
        check(4097, 1),
        Some(ErrorKind::OutOfRange(Quantity::ClassCount))
    );
    assert_eq!(
        check(1, 4097),
        Some(ErrorKind::OutOfRange(Quantity::ClassCount))
    );
}

#[test]
fn an_input_layout_shows_dxvk_only_the_signature() {
    let inputs = (b"ISGN", signature(&[[0, 3, 0, 0xf]]));
    let with_garbage = container(&[
        (b"OSGN", vec![u32::MAX; 4]),
        inputs.clone(),
        (b"SHEX", vec![0x50, 0]),
    ]);
    assert_eq!(
        prepare_input_signature(&with_garbage),
        Ok(container(&[inputs]))
    );
    assert_eq!(
        error_of(prepare_input_signature(&container(&[]))),
        Some(ErrorKind::MissingPart(Part::Inputs))
    );
}

#[test]
fn stream_output_needs_only_the_signature_of_an_earlier_stage() {
    let outputs = (b"OSGN", signature(&[[0, 3, 0, 0xf]]));
    let expected = container(&[
        (b"ISGN", vec![0, 8]),
        outputs.clone(),
        (b"SHEX", code(Stage::Vertex, &[op(Opcode::Ret, &[])])),
    ]);
    for bytes in [
        container(&[outputs]),
        shader(Stage::Domain, &[op(Opcode::Mov, &[])]),
    ] {
        assert_eq!(
            prepare_stream_output(&bytes, &[], Gpu).as_deref(),
            Ok(&expected[..])
        );
    }
}

#[test]
fn control_points_that_are_passed_on_exist() {
    use Opcode::*;
    let check = |outputs, register, phase| {
        let settings = [
            DclInputControlPointCount,
            DclTessDomain,
            DclTessPartitioning,
            DclTessOutputPrimitive,
        ];
        let settings = settings
            .map(|opcode| op_with_controls(opcode, 3, &[]))
            .concat();
        let code = code(
            Stage::Hull,
            &[
                settings,
                op_with_controls(DclOutputControlPointCount, outputs, &[]),
                op(phase, &[]),
            ],
        );
        let [inputs, outputs] = [register, 0].map(|register| signature(&[[0, 3, register, 0xf]]));
        let chunks = [
            (b"ISGN", inputs),
            (b"OSGN", outputs),
            (b"PCSG", signature(&[])),
            (b"SHEX", code),
        ];
        error_of(check_shader(&container(&chunks), Stage::Hull))
    };
    assert_eq!(check(3, 0, HsForkPhase), None);
    assert_eq!(check(0, 1, HsForkPhase), None);
    assert_eq!(check(4, 1, HsControlPointPhase), None);
    assert_eq!(
        check(4, 0, HsForkPhase),
        Some(ErrorKind::OutOfRange(Quantity::ControlPointCount))
    );
    assert_eq!(check(3, 1, HsForkPhase), None);
    assert_eq!(check(3, NO_REGISTER, HsForkPhase), None);
}
