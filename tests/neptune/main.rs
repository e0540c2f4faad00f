//! The Neptune renderer, driven through real rings by the model of Triton.

mod bindings;
mod checks;
mod common;
mod copies;
mod direct3d;
mod draw_checks;
mod feedback;
mod fences;
mod fuzz;
mod fuzz_shaders;
mod gpu_faults;
mod limits;
mod maps;
mod objects;
mod ordinary_calls;
mod rewritten_shaders;
mod rings;
mod sharing;
mod textures;
mod updates;
mod version_2;

use common::{
    SMALL_RING, assert_fatal, is_resource, query, read_buffer, staging_buffer, stall_ring,
};
