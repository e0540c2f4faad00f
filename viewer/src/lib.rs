//! Shows a guest's screen and plays its sound to people, and takes their keys and pointer to it.
//!
//! A viewer is given a [`GuestConsole`]. It pulls the newest picture whenever it is ready for one,
//! so a slow viewer skips frames and holds up nobody.
//!
//! | Module | Job |
//! |---|---|
//! | [`vnc`] | The VNC server |
//! | `window` | A window on the host's desktop, with the `window` feature |
//! | [`sound`] | The host's audio device, and WAV files |
//! | [`keys`] | Keys by name and by character |
//! | `input_sink`, `pixels` | What the viewers share for input and for pictures |

mod console;
mod input_sink;
pub mod keys;
mod pixels;
pub mod sound;
pub mod vnc;
#[cfg(feature = "window")]
pub mod window;
mod window_options;

pub use self::console::GuestConsole;
pub use self::input_sink::tablet_position;
pub use self::window_options::WindowOptions;
