//! A window on X11 or Wayland.
//!
//! The desktop's libraries end their process when the desktop goes, and wait for ever when it
//! hangs. So the window is in a process of its own, whose code is in `child`.
//!
//! On the machine's side, `process` starts that child, `output` sends it pictures, and `input`
//! takes its events to the guest. The two sides exchange the messages of `protocol` over a
//! `channel`.

mod channel;
mod child;
mod desktop;
mod input;
mod output;
mod process;
mod protocol;

pub use self::child::serve;
pub use self::desktop::has_desktop;
pub use self::process::{Window, WindowProcess};
