//! The description of Neptune's Direct3D calls, and the code generators that read it.
//!
//! Each call is described once, in `api/`; `api/README.md` explains the notation. Build scripts
//! turn the description into encoders and decoders ([`generate::wire`]), the host's dispatch
//! ([`generate::d3d11`], [`generate::d3d12`]) and the guest's COM methods ([`generate::guest`]).
//!
//! The modules, in the order in which the text passes through them:
//!
//! - `description` holds the text of the files.
//! - `tokens` splits a file into words, and `parse` reads those into the [`model`].
//! - `validate` applies the rules that span declarations. The chief one is that no call reaches
//!   DXVK unless its description says what checks it, or why nothing needs to.
//! - [`generate`] turns the model into Rust source.
//! - `error` is how any of them names the file and the line of a mistake.

#![forbid(unsafe_code)]

mod description;
mod error;
pub mod generate;
pub mod model;
mod parse;
#[cfg(test)]
mod tests;
mod tokens;
mod validate;

pub use description::api;
