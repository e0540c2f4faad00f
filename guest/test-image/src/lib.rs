//! The test image's scenes, and what it and the host that boots it agree on.
//!
//! The scenes only need a [`Platform`], so they also run on the host. `boot/` is the rest of the
//! image.

#![no_std]

extern crate alloc;

pub mod cubes;
mod desktop;
mod pipeline;
mod protocol;
pub mod script;

use alloc::rc::Rc;

pub use despina_driver::PciLayout;
use despina_driver::Platform;
use despina_driver::kernel::{Adapter, Delivery, Driver};
pub use pipeline::Pipeline;
pub use protocol::{BootInfo, Message, Sabotage, Scene, Task, checksum};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Driver(#[from] despina_driver::Error),
    #[error("the picture is wrong: {0}")]
    WrongPicture(#[from] cubes::Mismatch),
    #[error("{0}")]
    Check(&'static str),
}

/// Pixels in the order blue, green, red and one more byte, tightly packed.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    pub width: u32,
    pub height: u32,
    pub bytes: &'a [u8],
}

impl Pixels<'_> {
    pub fn rgb(&self, x: u32, y: u32) -> [u8; 3] {
        let at = (y * self.width + x) as usize * 4;
        [self.bytes[at + 2], self.bytes[at + 1], self.bytes[at]]
    }
}

/// Runs a scene, which leaves its last frame on the screen. If it passes, its last message says so.
pub fn run(
    scene: Scene,
    sabotage: Sabotage,
    platform: Rc<dyn Platform>,
    delivery: Delivery,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<(), Failure> {
    let adapter = Adapter::boot(platform, Driver::Triton, delivery)?;
    tell(Message::Progress("the GPU has started"));
    let passed = match scene {
        Scene::Cubes => cubes::run(&adapter, sabotage, tell)?,
        Scene::Desktop => desktop::run(&adapter, tell)?,
    };
    if let Some(error) = adapter.settle()?.pop() {
        return Err(error.into());
    }
    tell(passed);
    Ok(())
}
