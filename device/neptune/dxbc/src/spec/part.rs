//! The chunks of a container that DXVK reads.

/// The four letters with which a chunk starts.
pub(crate) type Tag = [u8; 4];

/// What a chunk holds. Several tags may stand for one part, in different versions of its layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Code,
    Inputs,
    Outputs,
    PatchConstants,
    Classes,
}

impl Part {
    pub(crate) const COUNT: usize = Self::Classes as usize + 1;

    /// Returns `None` for a chunk that DXVK skips, such as one for reflection or for debuggers.
    pub(crate) fn of(tag: Tag) -> Option<Self> {
        match &tag {
            b"SHDR" | b"SHEX" => Some(Self::Code),
            b"ISGN" | b"ISG1" => Some(Self::Inputs),
            b"OSGN" | b"OSG1" | b"OSG5" => Some(Self::Outputs),
            b"PCSG" | b"PSG1" => Some(Self::PatchConstants),
            b"IFCE" => Some(Self::Classes),
            _ => None,
        }
    }
}
