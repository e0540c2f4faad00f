//! Direct3D 11 for the Neptune renderer: checks a guest's calls, and makes them on stock DXVK.
//!
//! This crate has no stable interface of its own: depend on `despina-neptune`.
//!
//! DXVK trusts its caller, as on Windows the runtime has checked each call before a driver sees it.
//! This crate stands where that runtime would.
//!
//! # The way of a call
//!
//! `despina-ring` has copied a `DrawIndexed` out of the guest's ring. Then:
//!
//! 1. `run.rs` takes it off the batch, as a header and a body of words.
//! 2. `calls/dispatch.rs` finds the call by its command type, and decodes the body into a struct.
//! 3. Code generated from the call's description in `despina-idl` looks up its objects
//!    (`objects/lookup.rs`) and tests its requirements (`calls/checks.rs`).
//! 4. The same code calls DXVK's method through the object's vtable (`despina-com`).
//!
//! If a check fails, the call has had no effect, and is run again the long way. There its handler
//! in `calls/draws.rs` may bring its arguments into range. Otherwise the failure is logged.
//!
//! # Modules
//!
//! Each uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `api`, `run` | The two traits through which `despina-ring` uses this crate |
//! | `calls` | The methods and functions of Direct3D and DXGI |
//! | `commands` | Neptune's own commands on objects: maps, sharing, feedback, `QueryInterface` |
//! | `jobs` | Runs the slow part of a command while the context's other rings go on |
//! | `recording_memory` | Charges for what deferred contexts record |
//! | `executor` | One context's devices and objects, its frames, and its memory |
//! | `objects`, `queries`, `open_maps`, `reclaim`, `reserver` | The parts of that |
//! | `dxvk` | Loads DXVK, has its devices share one of Vulkan, and works round what it lacks |

#![warn(missing_docs)]

mod api;
mod calls;
mod commands;
mod dxvk;
mod executor;
mod jobs;
mod objects;
mod open_maps;
mod queries;
mod reclaim;
mod recording_memory;
mod reserver;
mod run;

pub use api::Direct3D11;
pub use dxvk::{Backend, BackendOptions, LoadError};
pub use executor::Executor;
pub use queries::QueryVersioning;
