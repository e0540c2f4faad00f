//! The kinds of register that an operand can name.

macro_rules! register_files {
    ($($name:ident = $number:literal,)*) => {
        /// A kind of register, such as `r#` or `cb#`. It is a `D3D10_SB_OPERAND_TYPE`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum RegisterFile {
            $($name = $number,)*
        }

        impl RegisterFile {
            pub(crate) fn from_number(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

register_files! {
    Temp = 0,
    Input = 1,
    Output = 2,
    IndexableTemp = 3,
    Immediate32 = 4,
    Immediate64 = 5,
    Sampler = 6,
    Resource = 7,
    ConstantBuffer = 8,
    ImmediateConstants = 9,
    Label = 10,
    PrimitiveId = 11,
    Depth = 12,
    Null = 13,
    Rasterizer = 14,
    OutputCoverage = 15,
    Stream = 16,
    FunctionBody = 17,
    FunctionTable = 18,
    Interface = 19,
    ControlPointId = 22,
    ForkInstanceId = 23,
    JoinInstanceId = 24,
    InputControlPoint = 25,
    OutputControlPoint = 26,
    PatchConstant = 27,
    DomainPoint = 28,
    This = 29,
    Uav = 30,
    SharedMemory = 31,
    ThreadId = 32,
    GroupId = 33,
    ThreadIdInGroup = 34,
    InputCoverage = 35,
    ThreadIndexInGroup = 36,
    GsInstanceId = 37,
    DepthGreaterEqual = 38,
    DepthLessEqual = 39,
    StencilRef = 41,
    InnerCoverage = 42,
}

// A varying is a register through which a value enters or leaves a stage. Some are numbered, such
// as `v3`. The others are special registers, such as `oDepth`, of which a stage has one each.
impl RegisterFile {
    pub(crate) fn is_numbered_varying(self) -> bool {
        matches!(
            self,
            Self::Input
                | Self::Output
                | Self::InputControlPoint
                | Self::OutputControlPoint
                | Self::PatchConstant
        )
    }

    pub(crate) fn is_special_varying(self) -> bool {
        let is_scalar_input = matches!(
            self,
            Self::PrimitiveId
                | Self::GsInstanceId
                | Self::InputCoverage
                | Self::InnerCoverage
                | Self::ThreadIndexInGroup
                | Self::ControlPointId
                | Self::ForkInstanceId
                | Self::JoinInstanceId
        );
        is_scalar_input || self.is_special_vector() || self.is_special_output()
    }

    /// Whether this is a special register with three components. All the others have one.
    pub(crate) fn is_special_vector(self) -> bool {
        matches!(
            self,
            Self::ThreadId | Self::GroupId | Self::ThreadIdInGroup | Self::DomainPoint
        )
    }

    fn is_special_output(self) -> bool {
        matches!(
            self,
            Self::Depth
                | Self::DepthGreaterEqual
                | Self::DepthLessEqual
                | Self::OutputCoverage
                | Self::StencilRef
        )
    }

    /// Whether this is a varying that a shader writes.
    pub(crate) fn is_output(self) -> bool {
        self == Self::Output || self.is_special_output()
    }
}
