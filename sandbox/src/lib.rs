//! Confines a thread for good, and with it every thread and process that it goes on to start.
//!
//! Each kind of thread takes on a [`Role`]. A seccomp filter then limits its system calls, and for
//! a renderer, Landlock limits the files that it can open. Both belong to a thread and not to the
//! process, so the threads of one process can have different roles.
//!
//! | Module | Job |
//! |---|---|
//! | `role` | The kinds of thread |
//! | `confine` | Puts a thread, or a piece of work, in a role |
//! | `status` | Finds out which of the two mechanisms the kernel has |
//! | `seccomp`, `syscalls` | Each role's filter, and the lists of calls that it is made from |
//! | `files` | Landlock's rules |
//! | `gpu_drivers`, `shader_cache` | The files that GPU drivers need |

mod confine;
mod files;
mod gpu_drivers;
mod role;
mod seccomp;
mod shader_cache;
mod status;
mod syscalls;
mod temporary_thread;
#[cfg(test)]
mod tests;

pub use confine::{confine, spawn, use_only, within};
pub use files::Files;
pub use role::Role;
pub use shader_cache::{shader_cache_variables, use_own_shader_cache};
pub use status::Status;
