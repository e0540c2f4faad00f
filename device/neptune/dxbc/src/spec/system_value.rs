//! The numbers of the system values, from `D3D10_SB_NAME`.
//!
//! Declarations and signatures agree on the numbers up to [`SAMPLE_INDEX`].

pub(crate) const NONE: u32 = 0;
pub(crate) const POSITION: u32 = 1;
pub(crate) const CLIP_DISTANCE: u32 = 2;
pub(crate) const CULL_DISTANCE: u32 = 3;
pub(crate) const VERTEX_ID: u32 = 6;
pub(crate) const INSTANCE_ID: u32 = 8;
pub(crate) const SAMPLE_INDEX: u32 = 10;
pub(crate) const LAST: u32 = 22;

/// Whether a system value has a single component, as all do after the position and the distances.
pub(crate) fn is_scalar(system_value: u32) -> bool {
    system_value > CULL_DISTANCE
}
