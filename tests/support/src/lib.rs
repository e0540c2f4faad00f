//! What the tests of the whole product share.
//!
//! | Module | Job |
//! |---|---|
//! | `guest` | A simulated machine with the real renderer, and the drivers that run on it |
//! | `canvas` | A Direct3D device that is ready to draw, and to have its pixels read |
//! | [`shaders`] | Compiled shaders |
//! | `pictures`, `bytes` | Reading PNG files, pixels and hexadecimal |
//! | `waiting` | Waiting for other threads |
//! | [`processes`] | Running a test alone, and looking at other processes |
//! | `ports` | Addresses for the servers that tests start |
//! | `prerequisites` | Skipping a test on a machine that lacks what it needs |
//! | [`stand_ins`] | Libraries that take the place of DXVK, or make the GPU fail |

mod bytes;
mod canvas;
mod guest;
mod pictures;
mod ports;
mod prerequisites;
pub mod processes;
pub mod shaders;
pub mod stand_ins;
mod waiting;

pub use bytes::{bgra, colours, from_hex, to_words};
pub use canvas::Canvas;
pub use guest::{TestGuest, load_backend, machine};
pub use pictures::{Png, read_png};
pub use ports::unused_address;
pub use prerequisites::{has_kvm, has_tool, installed_dxvk, needs, reference_data};
pub use processes::in_own_process;
pub use waiting::{eventually, let_other_threads_run};
