//! The device in a child process, so that a renderer's crash is not the machine's.
//!
//! If the child ends, a fallback device with no renderer takes its queues over, and answers all
//! that the child left unanswered.
//!
//! | File | Job |
//! |---|---|
//! | `gpu_process` | What the transport calls. Start here |
//! | `failover` | Makes those calls on the child or, once it has ended, on the fallback device |
//! | `config_cache` | The configuration space, so that a vCPU need not ask the child |
//! | `notifications` | Kicks and interrupts, and the child's deadline |
//! | `child` | Starts and ends the child |
//! | `front_end` | Our vhost-user requests |
//! | `handlers` | What the parent does about each thing that the child sends |
//! | `message` | Our own messages, for what vhost-user has no words for |
//! | `in_child` | The only part that runs in the child |

mod child;
mod config_cache;
mod failover;
mod front_end;
mod gpu_process;
mod handlers;
mod in_child;
mod message;
mod notifications;

pub use gpu_process::GpuProcess;
pub use in_child::{Parent, exit_at_once};
