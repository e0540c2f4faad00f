//! The numbers of the system values. Declarations and signatures agree on those up to the sample's
//! index.

pub(super) const NONE: u32 = 0;
pub(super) const POSITION: u32 = 1;
pub(super) const CLIP_DISTANCE: u32 = 2;
pub(super) const CULL_DISTANCE: u32 = 3;
pub(super) const VERTEX_ID: u32 = 6;
pub(super) const INSTANCE_ID: u32 = 8;
pub(super) const SAMPLE_INDEX: u32 = 10;

/// This and all later ones have a single component.
pub(super) const FIRST_SCALAR: u32 = 4;
pub(super) const LAST: u32 = 22;
