//! The numbers of the system values. Declarations and signatures agree on those up to the sample's
//! index.

pub(crate) const NONE: u32 = 0;
pub(crate) const POSITION: u32 = 1;
pub(crate) const CLIP_DISTANCE: u32 = 2;
pub(crate) const CULL_DISTANCE: u32 = 3;
pub(crate) const VERTEX_ID: u32 = 6;
pub(crate) const INSTANCE_ID: u32 = 8;
pub(crate) const SAMPLE_INDEX: u32 = 10;

/// This and all later ones have a single component.
pub(crate) const FIRST_SCALAR: u32 = 4;
pub(crate) const LAST: u32 = 22;
