//! Instructions and their operands.

use super::assemble::*;
use super::check_shader;
use crate::error::ErrorKind::{self, *};
use crate::error::Quantity;
use crate::spec::Opcode::*;
use crate::spec::RegisterFile::{
    self, ConstantBuffer, Depth, ForkInstanceId, FunctionBody, FunctionTable, Immediate32,
    Immediate64, ImmediateConstants, IndexableTemp, Input, Interface, Null, Output, PatchConstant,
    Resource, Sampler, SharedMemory, Stream, Temp, This, Uav,
};
use crate::spec::Stage::{self, *};

const TEXTURE_2D: u32 = 3;
const FLOATS: u32 = 0x5555;

fn check(stage: Stage, instructions: &[Words]) -> Result<(), ErrorKind> {
    check_bare(stage, &set_up(stage, instructions))
}

fn check_bare(stage: Stage, instructions: &[Words]) -> Result<(), ErrorKind> {
    check_shader(&shader(stage, instructions), stage).map_err(|error| error.kind)
}

#[track_caller]
fn accepts(stage: Stage, instructions: &[Words]) {
    assert_eq!(check(stage, instructions), Ok(()));
}

#[track_caller]
fn refuses(stage: Stage, instructions: &[Words], kind: ErrorKind) {
    assert_eq!(check(stage, instructions), Err(kind));
}

#[test]
fn an_instruction_is_known_and_holds_its_operands() {
    accepts(Pixel, &[op(Mov, &[temp(), temp(), vec![0]])]);
    for number in [107, 209, 218, 235] {
        refuses(Pixel, &[vec![1 << 24 | number]], UnknownOpcode(number));
    }
    refuses(Pixel, &[vec![Nop as u32]], OutOfRange(Quantity::Length));
    refuses(
        Pixel,
        &[vec![CustomData as u32, 1]],
        OutOfRange(Quantity::Length),
    );
    refuses(Pixel, &[vec![CustomData as u32, u32::MAX]], Truncated);
    refuses(Pixel, &[op(Mov, &[temp()]), op(Nop, &[])], Truncated);
    refuses(
        Pixel,
        &[vec![1 << 31 | 1 << 24 | Nop as u32], op(Nop, &[])],
        Truncated,
    );
    refuses(Pixel, &[load(vec![99 << 12])], UnknownOperand);
    refuses(Pixel, &[load(vec![3 | 1 << 20, 0])], UnknownOperand);
}

#[test]
fn indices_have_a_known_form_and_nest_only_so_far() {
    let buffer = op(DclConstantBuffer, &[register(ConstantBuffer, &[0, 1])]);
    let nested = |depth| {
        (0..depth).fold(temp(), |inner, _| {
            relative(register(ConstantBuffer, &[0, 0]), inner)
        })
    };
    accepts(Pixel, &[buffer.clone(), load(nested(12))]);
    refuses(
        Pixel,
        &[buffer, load(nested(13))],
        OutOfRange(Quantity::RelativeIndexCount),
    );
    refuses(
        Pixel,
        &[load(vec![temp()[0] | 1 << 22, 0, 0])],
        WrongIndices(Temp),
    );
    refuses(Pixel, &[load(relative(temp(), temp()))], WrongIndices(Temp));
    refuses(Pixel, &[load(register(Temp, &[]))], WrongIndices(Temp));
}

#[test]
fn what_is_written_is_writable_and_has_fitting_components() {
    let double = vec![1 | (Immediate64 as u32) << 12, 0, 0];
    accepts(
        Pixel,
        &[op(
            UDiv,
            &[masked(Null, &[], 0), temp(), temp(), literal(3)],
        )],
    );
    accepts(Pixel, &[op(DAdd, &[temp(), temp(), double.clone()])]);
    refuses(
        Pixel,
        &[op(DAdd, &[temp(), double, temp()])],
        WrongComponents(Immediate64),
    );
    refuses(
        Pixel,
        &[op(DMov, &[masked(Null, &[], 0), temp()])],
        WrongOperand(Null),
    );
    refuses(Pixel, &[store(literal(0))], WrongOperand(Immediate32));
    refuses(
        Pixel,
        &[store(masked(Temp, &[0], 0))],
        WrongComponents(Temp),
    );
    refuses(
        Pixel,
        &[op(DMov, &[masked(Temp, &[0], 0b110), temp()])],
        WrongComponents(Temp),
    );
    refuses(Pixel, &[op(DtoF, &[temp(), temp()])], WrongComponents(Temp));
    let depth = register(Depth, &[]);
    refuses(
        Pixel,
        &[op(DclOutput, &[masked(Depth, &[], 0)]), store(depth)],
        WrongComponents(Depth),
    );
}

#[test]
fn a_declared_register_exists() {
    for (stage, opcode, file, rest, count) in [
        (Vertex, DclInput, Input, vec![], 32),
        (Vertex, DclOutput, Output, vec![], 32),
        (Pixel, DclOutput, Output, vec![], 8),
        (Pixel, DclSampler, Sampler, vec![], 16),
        (Pixel, DclResourceRaw, Resource, vec![], 128),
        (Pixel, DclUavRaw, Uav, vec![], 64),
        (Pixel, Mov, Temp, temp(), 65536),
        (Geometry, DclStream, Stream, vec![], 4),
        (Compute, DclSharedRaw, SharedMemory, vec![4], 8192),
    ] {
        let naming = |number| [op(opcode, &[register(file, &[number]), rest.clone()])];
        accepts(stage, &naming(count - 1));
        refuses(stage, &naming(count), NoSuchRegister(file, count));
    }
    let constant = |number| [op(DclInput, &[register(PatchConstant, &[number])])];
    accepts(Domain, &constant(30));
    refuses(
        Domain,
        &constant(31),
        OutOfRange(Quantity::PatchConstantCount),
    );
    let buffer = |slot| {
        [op(
            DclConstantBuffer,
            &[register(ConstantBuffer, &[slot, 1])],
        )]
    };
    accepts(Pixel, &buffer(13));
    refuses(Pixel, &buffer(14), NoSuchRegister(ConstantBuffer, 14));
    refuses(
        Pixel,
        &[op(DclIndexableTemp, &[vec![8192, 1, 4]])],
        NoSuchRegister(IndexableTemp, 8192),
    );
}

#[test]
fn declared_sizes_are_bounded() {
    let shared = |slot, stride, count| {
        op(
            DclSharedStructured,
            &[register(SharedMemory, &[slot]), vec![stride, count]],
        )
    };
    accepts(Compute, &[shared(0, 16, 1024), shared(1, 4, 4096)]);
    let constants = |words: u32| {
        [
            vec![CustomData as u32 | 3 << 11, words + 2],
            vec![0; words as usize],
        ]
        .concat()
    };
    accepts(Pixel, &[constants(4 * 4096)]);
    let array = |length| op(DclIndexableTemp, &[vec![0, length, 4]]);
    for (stage, instructions, quantity) in [
        (
            Compute,
            vec![shared(0, 16, 1024), shared(1, 4, 4097)],
            Quantity::SharedMemorySize,
        ),
        (
            Compute,
            vec![shared(0, 1 << 16, (1 << 16) + 1)],
            Quantity::SharedMemorySize,
        ),
        (Compute, vec![shared(0, 2, 2)], Quantity::Stride),
        (
            Pixel,
            vec![constants(4 * 4097)],
            Quantity::ConstantBufferSize,
        ),
        (Pixel, vec![constants(3)], Quantity::ConstantBufferSize),
        (
            Pixel,
            vec![array(8193), store(register(IndexableTemp, &[0, 0]))],
            Quantity::IndexableTempSize,
        ),
        (
            Pixel,
            vec![array(1), store(register(IndexableTemp, &[0, 8192]))],
            Quantity::IndexableTempSize,
        ),
        (
            Pixel,
            vec![op(DclIndexRange, &[register(Input, &[30]), vec![3]])],
            Quantity::IndexRange,
        ),
        (
            Pixel,
            vec![op(DclInputPsSiv, &[register(Input, &[0]), vec![23]])],
            Quantity::SystemValue,
        ),
        (
            Pixel,
            vec![op_with_controls(DclInputPs, 8, &[register(Input, &[0])])],
            Quantity::Interpolation,
        ),
        (
            Pixel,
            vec![op(DclResource, &[register(Resource, &[0]), vec![FLOATS]])],
            Quantity::ResourceDimension,
        ),
        (
            Pixel,
            vec![op_with_controls(
                DclResource,
                1,
                &[register(Resource, &[0]), vec![7]],
            )],
            Quantity::ReturnType,
        ),
        (
            Hull,
            vec![op(HsForkPhase, &[]), op(DclForkInstanceCount, &[vec![129]])],
            Quantity::InstanceCount,
        ),
        (
            Geometry,
            vec![op(DclGsInstanceCount, &[vec![33]])],
            Quantity::InstanceCount,
        ),
        (
            Geometry,
            vec![load(register(Input, &[3, 0]))],
            Quantity::VertexIndex,
        ),
    ] {
        refuses(stage, &instructions, OutOfRange(quantity));
    }
    refuses(
        Pixel,
        &[op(DclTemps, &[vec![65537]])],
        NoSuchRegister(Temp, 65536),
    );
    refuses(
        Pixel,
        &[op(DclIndexRange, &[register(Input, &[]), vec![1]])],
        WrongIndices(Input),
    );
}

#[test]
fn a_stage_is_set_up_once_and_within_its_limits() {
    for (stage, setting, quantity) in [
        (
            Compute,
            op(DclThreadGroup, &[vec![8, 0, 1]]),
            Quantity::ThreadGroupSize,
        ),
        (
            Compute,
            op(DclThreadGroup, &[vec![32, 32, 2]]),
            Quantity::ThreadGroupSize,
        ),
        (
            Compute,
            op(DclThreadGroup, &[vec![1, 1, 65]]),
            Quantity::ThreadGroupSize,
        ),
        (
            Geometry,
            op(DclMaxOutputVertexCount, &[vec![1025]]),
            Quantity::OutputVertexCount,
        ),
        (
            Geometry,
            op_with_controls(DclInputPrimitive, 4, &[]),
            Quantity::Primitive,
        ),
        (
            Hull,
            op_with_controls(DclOutputControlPointCount, 33, &[]),
            Quantity::ControlPointCount,
        ),
        (Domain, op(DclTessDomain, &[]), Quantity::Tessellation),
    ] {
        assert_eq!(check_bare(stage, &[setting]), Err(OutOfRange(quantity)));
    }
    assert_eq!(check_bare(Compute, &[]), Err(Missing(DclThreadGroup)));
    assert_eq!(
        check_bare(Hull, &[op(HsForkPhase, &[])]),
        Err(Missing(DclInputControlPointCount))
    );
    refuses(
        Compute,
        &[op(DclThreadGroup, &[vec![2, 1, 1]])],
        Repeated(DclThreadGroup),
    );
}

#[test]
fn what_is_used_is_declared_once() {
    let buffer = |size| op(DclConstantBuffer, &[register(ConstantBuffer, &[0, size])]);
    refuses(
        Pixel,
        &[buffer(1), buffer(2)],
        Redeclared(ConstantBuffer, 0),
    );
    for (file, indices) in [(ConstantBuffer, &[1, 0][..]), (ImmediateConstants, &[0])] {
        refuses(
            Vertex,
            &[load(register(file, indices))],
            Undeclared(file, indices[0]),
        );
    }
    for file in [Resource, Uav, SharedMemory] {
        refuses(
            Compute,
            &[op(LdRaw, &[temp(), temp(), register(file, &[1])])],
            Undeclared(file, 1),
        );
    }
    refuses(
        Pixel,
        &[op(EvalCentroid, &[temp(), register(Input, &[40])])],
        WrongOperand(Input),
    );
    // Triton's signatures may lack what the code declares.
    let input = register(Input, &[5]);
    accepts(
        Vertex,
        &[
            load(temp()),
            op(DclInput, std::slice::from_ref(&input)),
            load(input),
        ],
    );
}

#[test]
fn a_resource_is_used_as_what_it_is() {
    let (texture, sampler, uav) = (
        register(Resource, &[0]),
        register(Sampler, &[0]),
        register(Uav, &[0]),
    );
    let with = |dimension, instruction| {
        let declaration =
            op_with_controls(DclResource, dimension, &[texture.clone(), vec![FLOATS]]);
        let others = [(DclSampler, &sampler), (DclUavRaw, &uav)]
            .map(|(opcode, it)| op(opcode, std::slice::from_ref(it)));
        check(Pixel, &[declaration, others.concat(), instruction])
    };
    let sample = |from: &Words| op(Sample, &[temp(), temp(), from.clone(), sampler.clone()]);
    assert_eq!(with(TEXTURE_2D, sample(&texture)), Ok(()));
    assert_eq!(with(1, sample(&texture)), Err(WrongResource(Resource, 0)));
    assert_eq!(with(TEXTURE_2D, sample(&uav)), Err(WrongOperand(Uav)));
    assert_eq!(
        with(TEXTURE_2D, sample(&relative(texture.clone(), temp()))),
        Err(WrongIndices(Resource))
    );
    assert_eq!(
        with(TEXTURE_2D, load(texture.clone())),
        Err(WrongOperand(Resource))
    );
    assert_eq!(
        with(1, op(ResInfo, &[temp(), temp(), texture.clone()])),
        Err(WrongResource(Resource, 0))
    );
    let typed_store = op(StoreUavTyped, &[uav.clone(), temp(), temp()]);
    assert_eq!(with(TEXTURE_2D, typed_store), Err(WrongResource(Uav, 0)));
    let gapped_store = op(StoreRaw, &[masked(Uav, &[0], 0b101), temp(), temp()]);
    assert_eq!(with(TEXTURE_2D, gapped_store), Err(WrongComponents(Uav)));
}

#[test]
fn blocks_are_balanced() {
    let [if_, switch] = [If, Switch].map(|opcode| op(opcode, &[temp()]));
    let case = |value| op(Case, &[literal(value)]);
    let bare = |opcode| op(opcode, &[]);
    let cases = [
        switch.clone(),
        case(1),
        case(2),
        bare(Continue),
        bare(Default),
        bare(Break),
        bare(EndSwitch),
    ];
    accepts(
        Pixel,
        &[
            bare(Loop),
            cases.concat(),
            if_.clone(),
            bare(Ret),
            bare(Else),
            bare(EndIf),
            bare(EndLoop),
        ],
    );
    for opcode in [Else, EndIf, EndLoop, EndSwitch, Break, Continue, Default] {
        refuses(Pixel, &[bare(opcode)], Misplaced(opcode));
    }
    refuses(
        Pixel,
        &[if_.clone(), bare(Else), bare(Else)],
        Misplaced(Else),
    );
    refuses(Pixel, &[if_.clone(), bare(Ret)], OpenBlock);
    refuses(
        Hull,
        &[bare(HsForkPhase), if_.clone(), bare(HsForkPhase)],
        OpenBlock,
    );
    refuses(Pixel, &[switch, case(1), case(1)], Repeated(Case));
    refuses(Pixel, &vec![if_; 257], OutOfRange(Quantity::NestingDepth));
    accepts(Pixel, &[bare(Ret), bare(Ret)]);
    refuses(
        Pixel,
        &[bare(Ret), op(DclTemps, &[vec![1]])],
        Misplaced(DclTemps),
    );
}

#[test]
fn each_stage_and_phase_keeps_to_its_own() {
    refuses(
        Vertex,
        &[op_with_controls(DclGlobalFlags, 4, &[])],
        Misplaced(DclGlobalFlags),
    );
    refuses(Vertex, &[op(Emit, &[])], Misplaced(Emit));
    refuses(Compute, &[op(Discard, &[temp()])], Misplaced(Discard));
    refuses(Pixel, &[op_with_controls(Sync, 1, &[])], Misplaced(Sync));
    refuses(
        Vertex,
        &[op(DclOutput, &[register(Depth, &[])])],
        WrongOperand(Depth),
    );
    refuses(Compute, &[load(register(Input, &[0]))], WrongOperand(Input));
    let instance = op(DclInput, &[register(ForkInstanceId, &[])]);
    accepts(
        Hull,
        &[
            op(HsForkPhase, &[]),
            instance.clone(),
            op(HsForkPhase, &[]),
            instance.clone(),
        ],
    );
    refuses(
        Hull,
        &[op(HsControlPointPhase, &[]), instance],
        WrongOperand(ForkInstanceId),
    );
    refuses(
        Hull,
        &[op(DclForkInstanceCount, &[vec![1]])],
        Misplaced(DclForkInstanceCount),
    );
    refuses(Hull, &[load(temp())], Misplaced(Mov));
    refuses(
        Hull,
        &[op(HsForkPhase, &[]), op(HsControlPointPhase, &[])],
        Misplaced(HsControlPointPhase),
    );
}

#[test]
fn calls_end_and_can_be_inlined() {
    let [label, call] = [Label, Call]
        .map(|opcode| move |number| op(opcode, &[register(RegisterFile::Label, &[number])]));
    let chain = |depth: u32, calls| -> Vec<Words> {
        (0..depth)
            .flat_map(|next| [call(next).repeat(calls), op(Ret, &[]), label(next)])
            .collect()
    };
    accepts(Pixel, &chain(32, 1));
    refuses(Pixel, &chain(33, 1), OutOfRange(Quantity::CallDepth));
    refuses(Pixel, &chain(32, 2), OutOfRange(Quantity::InlinedSize));
    refuses(Pixel, &[label(0), call(0)], OutOfRange(Quantity::CallDepth));
    refuses(Pixel, &[call(0)], Undeclared(RegisterFile::Label, 0));
    refuses(
        Pixel,
        &[label(0), label(0)],
        Redeclared(RegisterFile::Label, 0),
    );
}

#[test]
fn a_call_through_an_interface_reaches_its_tables_bodies() {
    let class = [
        op(DclFunctionBody, &[vec![0]]),
        op(DclFunctionTable, &[vec![0, 1, 0]]),
        op(DclInterface, &[vec![0, 1, 1 << 16 | 1, 0]]),
    ]
    .concat();
    let call = |site| op(InterfaceCall, &[vec![site], register(Interface, &[0, 0])]);
    let body = op(Label, &[register(FunctionBody, &[0])]);
    accepts(
        Pixel,
        &[
            class.clone(),
            call(0),
            body.clone(),
            load(register(This, &[0])),
        ],
    );
    refuses(
        Pixel,
        &[class.clone(), call(1)],
        Undeclared(FunctionTable, 0),
    );
    refuses(
        Pixel,
        std::slice::from_ref(&body),
        Undeclared(FunctionBody, 0),
    );
    refuses(
        Pixel,
        &[op(DclFunctionTable, &[vec![0, 1, 7]])],
        Undeclared(FunctionBody, 7),
    );
    refuses(
        Pixel,
        &[class, body, call(0)],
        OutOfRange(Quantity::CallDepth),
    );
    refuses(Pixel, &[call(0)], Undeclared(Interface, 0));
    refuses(
        Pixel,
        &[op(DclFunctionTable, &[vec![0, u32::MAX]])],
        Truncated,
    );
}
