//! Each instruction's number, its operands, and the stages that may use it.

use super::stage::Stage;

/// What an instruction does with a sampler, a resource or shared memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Sampler,
    /// Samples a texture through a sampler.
    Filter,
    Gather,
    Load,
    /// Loads one sample of a multisampled texture.
    LoadSample,
    TextureSize,
    BufferSize,
    /// Asks for the number or the positions of a texture's samples.
    Samples,
    /// Loads from or stores to a typed unordered access view.
    TypedUav,
    LoadRaw,
    StoreRaw,
    LoadStructured,
    StoreStructured,
    Atomic,
    /// An atomic exchange, which unlike the other atomics also suits floats.
    Exchange,
    /// Changes the hidden counter of an unordered access view.
    Counter,
}

/// What an instruction has at one place after its opcode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// A bare number.
    Word,
    /// A register that is written.
    Out,
    /// A register that is written, or the null register for a result that is not wanted.
    OutOrNull,
    /// A register that is written with one or two doubles.
    OutDoubles,
    /// A register that is written with a component for each of one or two doubles that are read.
    OutPerDouble,
    /// A register or immediate that is read.
    In,
    /// An input, which is interpolated anew.
    Interpolant,
    /// A sampler, a resource or shared memory.
    Bound(Access),
    /// One of a geometry shader's streams.
    Stream,
    /// An operand that the rule for its opcode checks.
    Own,
}

/// Which rules an instruction falls under, besides those for its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Computes or moves values.
    Operation,
    /// Opens, closes or leaves a block.
    Flow,
    /// Starts or calls a subroutine.
    Call,
    /// Starts a phase of a hull shader.
    Phase,
    /// Does nothing, and may stand anywhere.
    Inert,
    /// Declares a constant buffer, a sampler, a resource or shared memory.
    Binding,
    /// Declares a function body, a function table or an interface.
    Function,
    /// Declares how the stage is set up.
    Setting,
    /// Declares temporaries.
    Temporary,
    /// Declares inputs or outputs.
    Varying,
}

/// What is known of an instruction from its opcode alone.
pub(crate) struct Form {
    pub(crate) opcode: Opcode,
    pub(crate) class: Class,
    pub(crate) stages: &'static [Stage],
    pub(crate) slots: &'static [Slot],
}

const ANY: &[Stage] = &Stage::ALL;
const PIXEL: &[Stage] = &[Stage::Pixel];
const GEOMETRY: &[Stage] = &[Stage::Geometry];
const HULL: &[Stage] = &[Stage::Hull];
const TESSELLATION: &[Stage] = &[Stage::Hull, Stage::Domain];
const COMPUTE: &[Stage] = &[Stage::Compute];

/// Makes [`Opcode`] and [`Form::of`] from rows of `class, stages, slots: opcodes;`.
macro_rules! forms {
    ($($class:ident, $stages:ident, $slots:tt: $($name:ident = $number:literal),+;)*) => {
        /// A `D3D10_SB_OPCODE_TYPE`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Opcode {
            $($($name = $number,)+)*
        }

        impl Form {
            /// The form of the opcode with this number, if that is one that we take.
            pub(crate) fn of(number: u32) -> Option<Self> {
                use {Access::*, Slot::*};
                Some(match number {
                    $($($number => Self {
                        opcode: Opcode::$name,
                        class: Class::$class,
                        stages: $stages,
                        slots: &$slots,
                    },)+)*
                    _ => return None,
                })
            }
        }
    };
}

forms! {
    Inert, ANY, []: CustomData = 53, Nop = 58, Abort = 207, DebugBreak = 208;

    Operation, ANY, []: Sync = 190;
    Operation, ANY, [Out, In]:
        Exp = 25, Frc = 26, FtoI = 27, FtoU = 28, INeg = 40, ItoF = 43, Log = 47, Mov = 54,
        Not = 59, RoundNe = 64, RoundNi = 65, RoundPi = 66, RoundZ = 67, Rsq = 68, Sqrt = 75,
        UtoF = 86, Rcp = 129, F32toF16 = 130, F16toF32 = 131, CountBits = 134, FirstBitHi = 135,
        FirstBitLo = 136, FirstBitShi = 137, BfRev = 141;
    Operation, ANY, [Out, In, In]:
        Add = 0, And = 1, Div = 14, Dp2 = 15, Dp3 = 16, Dp4 = 17, Eq = 24, Ge = 29, IAdd = 30,
        IEq = 32, IGe = 33, ILt = 34, IMax = 36, IMin = 37, INe = 39, IShl = 41, IShr = 42, Lt = 49,
        Min = 51, Max = 52, Mul = 56, Ne = 57, Or = 60, ULt = 79, UGe = 80, UMax = 83, UMin = 84,
        UShr = 85, Xor = 87;
    Operation, ANY, [Out, In, In, In]:
        IMad = 35, Mad = 50, Movc = 55, UMad = 82, UBfe = 138, IBfe = 139, Msad = 213;
    Operation, ANY, [Out, In, In, In, In]: Bfi = 140;
    Operation, ANY, [OutOrNull, OutOrNull, In]: SinCos = 77;
    Operation, ANY, [OutOrNull, OutOrNull, In, In]:
        IMul = 38, UDiv = 78, UMul = 81, UAddc = 132, USubb = 133;
    Operation, ANY, [OutOrNull, OutOrNull, In, In, In]: Swapc = 142;

    Operation, ANY, [OutDoubles, In]: DMov = 199, FtoD = 202, DRcp = 212, ItoD = 216, UtoD = 217;
    Operation, ANY, [OutDoubles, In, In]:
        DAdd = 191, DMax = 192, DMin = 193, DMul = 194, DDiv = 210;
    Operation, ANY, [OutDoubles, In, In, In]: DMovc = 200, DFma = 211;
    Operation, ANY, [OutPerDouble, In]: DtoF = 201, DtoI = 214, DtoU = 215;
    Operation, ANY, [OutPerDouble, In, In]: DEq = 195, DGe = 196, DLt = 197, DNe = 198;

    Operation, PIXEL, [In]: Discard = 13;
    Operation, PIXEL, [Out, In]:
        DerivRtx = 11, DerivRty = 12, DerivRtxCoarse = 122, DerivRtxFine = 123,
        DerivRtyCoarse = 124, DerivRtyFine = 125;
    Operation, PIXEL, [Out, Interpolant]: EvalCentroid = 205;
    Operation, PIXEL, [Out, Interpolant, In]: EvalSnapped = 203, EvalSampleIndex = 204;
    Operation, GEOMETRY, []: Cut = 9, Emit = 19, EmitThenCut = 20;
    Operation, GEOMETRY, [Stream]: EmitStream = 117, CutStream = 118, EmitThenCutStream = 119;

    Operation, PIXEL, [Out, In, Bound(Filter), Bound(Sampler)]: Sample = 69, Lod = 108;
    Operation, PIXEL, [Out, In, Bound(Filter), Bound(Sampler), In]: SampleC = 70, SampleB = 74;
    Operation, ANY, [Out, In, Bound(Filter), Bound(Sampler), In]: SampleCLz = 71, SampleL = 72;
    Operation, ANY, [Out, In, Bound(Filter), Bound(Sampler), In, In]: SampleD = 73;
    Operation, ANY, [Out, In, Bound(Gather), Bound(Sampler)]: Gather4 = 109;
    Operation, ANY, [Out, In, Bound(Gather), Bound(Sampler), In]: Gather4C = 126;
    Operation, ANY, [Out, In, In, Bound(Gather), Bound(Sampler)]: Gather4Po = 127;
    Operation, ANY, [Out, In, In, Bound(Gather), Bound(Sampler), In]: Gather4PoC = 128;
    Operation, ANY, [Out, In, Bound(Load)]: Ld = 45;
    Operation, ANY, [Out, In, Bound(LoadSample), In]: LdMs = 46;
    Operation, ANY, [Out, In, Bound(TextureSize)]: ResInfo = 61;
    Operation, ANY, [Out, Bound(BufferSize)]: BufInfo = 121;
    Operation, ANY, [Out, Bound(Samples)]: SampleInfo = 111;
    Operation, ANY, [Out, Bound(Samples), In]: SamplePos = 110;

    Operation, ANY, [Out, In, Bound(TypedUav)]: LdUavTyped = 163;
    Operation, ANY, [Bound(TypedUav), In, In]: StoreUavTyped = 164;
    Operation, ANY, [Out, In, Bound(LoadRaw)]: LdRaw = 165;
    Operation, ANY, [Bound(StoreRaw), In, In]: StoreRaw = 166;
    Operation, ANY, [Out, In, In, Bound(LoadStructured)]: LdStructured = 167;
    Operation, ANY, [Bound(StoreStructured), In, In, In]: StoreStructured = 168;
    Operation, ANY, [Bound(Atomic), In, In]:
        AtomicAnd = 169, AtomicOr = 170, AtomicXor = 171, AtomicIAdd = 173, AtomicIMax = 174,
        AtomicIMin = 175, AtomicUMax = 176, AtomicUMin = 177;
    Operation, ANY, [Bound(Atomic), In, In, In]: AtomicCmpStore = 172;
    Operation, ANY, [Out, Bound(Atomic), In, In]:
        ImmAtomicIAdd = 180, ImmAtomicAnd = 181, ImmAtomicOr = 182, ImmAtomicXor = 183,
        ImmAtomicIMax = 186, ImmAtomicIMin = 187, ImmAtomicUMax = 188, ImmAtomicUMin = 189;
    Operation, ANY, [Out, Bound(Exchange), In, In]: ImmAtomicExch = 184;
    Operation, ANY, [Out, Bound(Atomic), In, In, In]: ImmAtomicCmpExch = 185;
    Operation, ANY, [Out, Bound(Counter)]: ImmAtomicAlloc = 178, ImmAtomicConsume = 179;

    // For tiled resources. The second output says whether all the tiles that were read are mapped,
    // and the last input of a `Cl` form limits the level of detail.
    Operation, PIXEL, [Out, OutOrNull, In, Bound(Filter), Bound(Sampler), In]: SampleClS = 230;
    Operation, PIXEL, [Out, OutOrNull, In, Bound(Filter), Bound(Sampler), In, In]:
        SampleBClS = 231, SampleCClS = 233;
    Operation, ANY, [Out, OutOrNull, In, Bound(Filter), Bound(Sampler), In]:
        SampleLS = 228, SampleCLzS = 229;
    Operation, ANY, [Out, OutOrNull, In, Bound(Filter), Bound(Sampler), In, In, In]:
        SampleDClS = 232;
    Operation, ANY, [Out, OutOrNull, In, Bound(Gather), Bound(Sampler)]: Gather4S = 219;
    Operation, ANY, [Out, OutOrNull, In, Bound(Gather), Bound(Sampler), In]: Gather4CS = 220;
    Operation, ANY, [Out, OutOrNull, In, In, Bound(Gather), Bound(Sampler)]: Gather4PoS = 221;
    Operation, ANY, [Out, OutOrNull, In, In, Bound(Gather), Bound(Sampler), In]: Gather4PoCS = 222;
    Operation, ANY, [Out, OutOrNull, In, Bound(Load)]: LdS = 223;
    Operation, ANY, [Out, OutOrNull, In, Bound(LoadSample), In]: LdMsS = 224;
    Operation, ANY, [Out, OutOrNull, In, Bound(TypedUav)]: LdUavTypedS = 225;
    Operation, ANY, [Out, OutOrNull, In, Bound(LoadRaw)]: LdRawS = 226;
    Operation, ANY, [Out, OutOrNull, In, In, Bound(LoadStructured)]: LdStructuredS = 227;
    Operation, ANY, [Out, In]: CheckAccessFullyMapped = 234;

    Flow, ANY, []:
        Break = 2, Continue = 7, Default = 10, Else = 18, EndIf = 21, EndLoop = 22, EndSwitch = 23,
        Loop = 48, Ret = 62;
    Flow, ANY, [In]: Breakc = 3, Case = 6, Continuec = 8, If = 31, Retc = 63, Switch = 76;
    Call, ANY, [Own]: Call = 4, Label = 44;
    Call, ANY, [In, Own]: Callc = 5;
    Call, ANY, [Word, Own]: InterfaceCall = 120;
    Phase, HULL, []: HsDecls = 113, HsControlPointPhase = 114, HsForkPhase = 115, HsJoinPhase = 116;

    Binding, ANY, [Own]:
        DclConstantBuffer = 89, DclSampler = 90, DclUavRaw = 157, DclResourceRaw = 161;
    Binding, ANY, [Own, Word]:
        DclResource = 88, DclUavTyped = 156, DclUavStructured = 158, DclResourceStructured = 162;
    Binding, COMPUTE, [Own, Word]: DclSharedRaw = 159;
    Binding, COMPUTE, [Own, Word, Word]: DclSharedStructured = 160;
    Function, ANY, [Word]: DclFunctionBody = 144;
    Function, ANY, [Word, Word]: DclFunctionTable = 145;
    Function, ANY, [Word, Word, Word]: DclInterface = 146;
    Temporary, ANY, [Word]: DclTemps = 104;
    Temporary, ANY, [Word, Word, Word]: DclIndexableTemp = 105;
    Varying, ANY, [Own]: DclInput = 95, DclOutput = 101;
    Varying, ANY, [Own, Word]:
        DclIndexRange = 91, DclInputSgv = 96, DclInputSiv = 97, DclOutputSgv = 102,
        DclOutputSiv = 103;
    Varying, PIXEL, [Own]: DclInputPs = 98;
    Varying, PIXEL, [Own, Word]: DclInputPsSgv = 99, DclInputPsSiv = 100;
    Setting, ANY, []: DclGlobalFlags = 106;
    Setting, GEOMETRY, []: DclOutputTopology = 92, DclInputPrimitive = 93;
    Setting, GEOMETRY, [Word]: DclMaxOutputVertexCount = 94, DclGsInstanceCount = 206;
    Setting, GEOMETRY, [Stream]: DclStream = 143;
    Setting, TESSELLATION, []: DclInputControlPointCount = 147, DclTessDomain = 149;
    Setting, HULL, []:
        DclOutputControlPointCount = 148, DclTessPartitioning = 150, DclTessOutputPrimitive = 151;
    Setting, HULL, [Word]:
        DclMaxTessFactor = 152, DclForkInstanceCount = 153, DclJoinInstanceCount = 154;
    Setting, COMPUTE, [Word, Word, Word]: DclThreadGroup = 155;
}

impl Opcode {
    /// Whether the instruction is one of those for tiled resources.
    pub(crate) fn is_for_tiles(self) -> bool {
        (Self::Gather4S as u32..=Self::CheckAccessFullyMapped as u32).contains(&(self as u32))
    }
}
