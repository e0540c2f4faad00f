//! A virtio-gpu device with blob resources and a hostmem window. It knows nothing of KVM, PCI or
//! Direct3D.
//!
//! A hypervisor makes a [`Gpu`] from its renderers, a [`HostmemMapper`] and a [`Display`], and
//! activates it with its queues and an [`Interrupt`]. [`ReservedWindow`] and [`LatestFrame`] are a
//! mapper and a display that suit most.
//!
//! ```
//! use despina_gpu::{Gpu, LatestFrame, ReservedWindow};
//!
//! let (window, screen) = (ReservedWindow::new(1 << 30)?, LatestFrame::default());
//! let gpu = Gpu::new(Vec::new(), Box::new(window.clone()), Box::new(screen.clone()))?;
//!
//! let mut scanouts = [0; 4];
//! gpu.read_config(8, &mut scanouts);
//! assert_eq!(u32::from_le_bytes(scanouts), 1);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The device has two threads. The *control* thread runs the queues, and waits for a renderer only
//! at a reset. The *paint* thread moves pixels, which can mean waiting for the GPU.

#![warn(missing_docs)]

mod control;
mod device;
mod display;
mod display_size;
mod edid;
mod hostmem;
mod monitor;
mod paint;
mod queues;

pub use despina_renderer::{Picture, PixelFormat, Rect, Renderer, Rows};
pub use device::{Gpu, Usage};
pub use display::{CursorShape, Display, Frame, LatestFrame, Shown};
pub use display_size::DisplaySize;
pub use hostmem::{HostmemMapper, ReservedWindow, WindowRange};
pub use queues::Interrupt;
#[doc(hidden)]
pub use queues::Ledger;
