//! Runs renderers in a child process, and replaces the child when it fails.
//!
//! The virtio-gpu device stays in the parent, with all that the guest's kernel knows of. When the
//! child crashes, hangs or outgrows its memory, the guest sees what it would on a PC after a GPU
//! reset: its programs lose their devices, make new ones, and go on.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use despina_supervisor::{Launcher, Restart, Supervisor};
//!
//! // A program that calls `Parent::serve`.
//! let launcher = Launcher::new(Command::new("renderer"))?;
//! let supervisor = Supervisor::start(launcher, Restart::Always)?;
//! let renderers = supervisor.renderers();
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Rings are in memory that the guest and the child both map, so Direct3D calls never pass through
//! the parent. The parent does not trust the child, and its control thread never waits for it.
//!
//! | Module | Job |
//! |---|---|
//! | `parent` | [`Supervisor`], and the renderers that stand in for the child's |
//! | `child` | [`Parent`]: runs the parent's requests on the real renderers |
//! | `protocol` | What the two say to each other |
//! | `channel` | The socket that carries it |

#![warn(missing_docs)]

mod channel;
mod child;
mod parent;
mod protocol;

pub use child::{Parent, Service};
pub use parent::{Launcher, Restart, Supervisor};
