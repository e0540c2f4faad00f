//! The limits that several modules apply. Each other limit is beside its rule.

/// The registers for inputs, for outputs, and for patch constants.
pub(crate) const REGISTERS: u32 = 32;
/// The components of a register.
pub(crate) const COMPONENTS: u32 = 4;
/// The streams of a geometry shader.
pub(crate) const STREAMS: u32 = 4;
/// The clip and cull distances of a vertex, together.
pub(crate) const MAX_DISTANCES: u32 = 8;
/// The control points of a patch.
pub(crate) const MAX_CONTROL_POINTS: u32 = 32;
/// The size of a constant buffer, in vectors of four words.
pub(crate) const MAX_CONSTANTS: u32 = 4096;
/// The slots that hold class instances.
pub(crate) const INTERFACE_SLOTS: u32 = 253;
/// Plain temporaries. The specification has 4,096 for both kinds together, but Wine's compiler does
/// not keep to that.
pub(crate) const MAX_TEMPS: u32 = 1 << 16;
/// Indexable temporaries. Unlike plain ones, these all take room on the stack of lavapipe's
/// threads.
pub(crate) const MAX_INDEXABLE_TEMPS: u32 = 8192;
