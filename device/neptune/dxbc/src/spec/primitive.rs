//! The primitives that a geometry shader takes and gives.

// `D3D10_SB_PRIMITIVE`.
const POINT: u32 = 1;
const LINE: u32 = 2;
const TRIANGLE: u32 = 3;
const LINE_WITH_ADJACENCY: u32 = 6;
const TRIANGLE_WITH_ADJACENCY: u32 = 7;
const PATCH_OF_1: u32 = 8;
const PATCH_OF_32: u32 = 39;

// `D3D10_SB_PRIMITIVE_TOPOLOGY`.
const POINT_LIST: u32 = 1;
const LINE_STRIP: u32 = 3;
const TRIANGLE_STRIP: u32 = 5;

/// How many vertices an input primitive has, or `None` if there is no such primitive.
pub(crate) fn vertex_count(primitive: u32) -> Option<u32> {
    match primitive {
        POINT => Some(1),
        LINE => Some(2),
        TRIANGLE => Some(3),
        LINE_WITH_ADJACENCY => Some(4),
        TRIANGLE_WITH_ADJACENCY => Some(6),
        PATCH_OF_1..=PATCH_OF_32 => Some(primitive - PATCH_OF_1 + 1),
        _ => None,
    }
}

pub(crate) fn is_output_topology(topology: u32) -> bool {
    matches!(topology, POINT_LIST | LINE_STRIP | TRIANGLE_STRIP)
}
