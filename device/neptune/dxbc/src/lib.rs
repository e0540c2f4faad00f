//! Checks compiled Direct3D shaders (DXBC) before DXVK sees them, and rewrites those that it would
//! mishandle.
//!
//! A shader comes from the guest, and DXVK takes it on trust. The rules here are those of shader
//! models 4 and 5, from Microsoft's `d3d11TokenizedProgramFormat.hpp` and the Direct3D 11.3
//! functional specification. A refusal breaks a game, so a rule that DXVK does not rely on is left
//! out. Triton, the guest's driver, makes up its own signatures, which may hold more or less than
//! the code declares.
//!
//! Start at [`prepare_shader`]. The modules, each of which uses only those after it:
//!
//! - `prepare` has the entry points, which rewrite a shader and then check the result.
//! - `rewrite` changes what Direct3D takes but DXVK does not, and bounds indices for the CPU.
//! - `check` refuses what is malformed.
//! - `stream_output` matches a stream output declaration with a shader's outputs.
//! - `format` reads and writes containers, signatures, instructions and operands.
//! - `error` lists what can be wrong.
//! - `spec` names the format's numbers, bit fields and limits.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod check;
mod error;
mod format;
mod prepare;
mod rewrite;
mod spec;
mod stream_output;
#[cfg(test)]
mod tests;

pub use error::ShaderError;
pub use format::hash::seal;
pub use prepare::{Processor, prepare_input_signature, prepare_shader, prepare_stream_output};
pub use spec::Stage;
pub use stream_output::{Capture, Outputs};
