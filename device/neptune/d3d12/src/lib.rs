//! Direct3D 12 for the Neptune renderer: checks a guest's calls, and makes them on stock vkd3d.
//!
//! This crate has no stable interface of its own: depend on `despina-neptune`.
//!
//! vkd3d trusts its caller, and its descriptor handles are pointers. So a guest holds none of its
//! objects. Queues, fences, allocators and command lists are ours alone, and so are the numbers that
//! a guest knows as handles and GPU addresses.
//!
//! # The way of a call
//!
//! `despina-ring` has copied a `DrawInstanced` out of the guest's ring. Then:
//!
//! 1. `run.rs` appends its words to its command list (`objects/command_list.rs`), undecoded.
//! 2. Later the guest executes the list. `submission.rs` holds that back while the list's queue
//!    waits for a fence, and then gives the list to a *player*.
//! 3. The player decodes the call (`player/dispatch.rs`), checks it against the state that the list
//!    has set (`player/draws.rs`), and makes it on a command list of the library's.
//! 4. That list is submitted (`library/batches.rs`).
//!
//! So the library only ever sees work that is about to run, in the order in which it will.
//!
//! # Modules
//!
//! Each uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `api`, `run` | How the renderer and `despina-ring` use this crate |
//! | `calls` | The methods and functions that take effect at once |
//! | `commands` | Neptune's own commands on objects: heaps, maps, sharing, gates, `QueryInterface` |
//! | `submission` | Runs what is on a context's queues |
//! | `executor` | One context's state |
//! | `player` | The methods that a command list stores |
//! | `table`, `device` | A context's ids, and its one device |
//! | `objects` | What the ids stand for |
//! | `library` | Loads vkd3d, and follows the work of its devices |

#![warn(missing_docs)]

mod api;
mod calls;
mod commands;
mod device;
mod executor;
mod library;
mod objects;
mod player;
mod run;
mod submission;
mod table;

pub use api::Direct3D12;
pub use executor::Executor;
pub use library::{Capabilities, Vkd3d, Vkd3dError};
