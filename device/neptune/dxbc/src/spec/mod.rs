//! The format's numbers, bit fields and limits, under names. Nothing here reads a shader.
//!
//! The names follow `d3d11TokenizedProgramFormat.hpp`, without its prefixes.

mod interpolation_mode;
pub(crate) mod limits;
mod mask;
mod opcode;
mod part;
mod phase;
pub(crate) mod primitive;
mod register_file;
mod stage;
pub(crate) mod system_value;
pub(crate) mod token;

pub(crate) use interpolation_mode::InterpolationMode;
pub(crate) use mask::Mask;
pub(crate) use opcode::{Access, Class, Form, Opcode, Slot};
pub(crate) use part::{Part, Tag};
pub(crate) use phase::Phase;
pub(crate) use register_file::RegisterFile;
pub use stage::Stage;
