//! Starts the driver, and runs the scene that the host chose.

use alloc::rc::Rc;

use despina_driver::Platform;
use despina_driver::kernel::{Adapter, Delivery, Driver};

use crate::{Failure, Message, Sabotage, Scene, cubes, desktop};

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
    if let Some(error) = adapter.wait_until_idle()?.pop() {
        return Err(error.into());
    }
    tell(passed);
    Ok(())
}
