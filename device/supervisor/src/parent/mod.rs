//! What runs in the parent. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `supervisor` | [`Supervisor`]: the public face. Start here |
//! | `recovery` | The thread that replaces one child after another |
//! | `session` | Watches one child, from its start to its failure |
//! | `renderer`, `context`, `resource` | The device's traits, which turn its calls into requests |
//! | `state` | What outlives a child, and is given to the next |
//! | `rings` | Where the guest must be told that a context is lost |
//! | `incoming` | Acts on a child's events |
//! | `texture` | An image's pixels, when a child has them |
//! | `connection` | The requests, calls and loans of one child |
//! | `outbox` | Sends requests without waiting |
//! | `launcher`, `process` | Starts a child, and ends it |
//! | `cause`, `backoff`, `waker` | Why a child is replaced, how soon, and how the thread hears of it |

mod backoff;
mod cause;
mod connection;
mod context;
mod incoming;
mod launcher;
mod outbox;
mod process;
mod recovery;
mod renderer;
mod resource;
mod rings;
mod session;
mod state;
mod supervisor;
mod texture;
mod waker;

pub use launcher::Launcher;
pub use recovery::Restart;
pub use supervisor::Supervisor;
