//! Starts the driver, and runs the scene that the host chose.

use alloc::rc::Rc;

use despina_driver::Platform;
use despina_driver::kernel::{Adapter, Delivery, Driver};

use crate::busy::Workload;
use crate::{Failure, Faults, Message, Sabotage, Scene, cubes, desktop};

/// Runs a scene, which leaves its last frame on the screen. If it passes, its last message says so.
pub fn run(
    scene: Scene,
    sabotage: Sabotage,
    platform: Rc<dyn Platform>,
    delivery: Delivery,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<(), Failure> {
    with_driver(platform, delivery, tell, |adapter, tell| match scene {
        Scene::Cubes => cubes::run(adapter, sabotage, tell),
        Scene::Desktop => desktop::run(adapter, tell),
        Scene::D3d12 => desktop::d3d12::run(adapter, tell),
    })
}

/// The same for a desktop whose renderer fails again and again. The host must cause the faults that
/// it is asked for.
pub fn run_recovery(
    faults: Faults,
    platform: Rc<dyn Platform>,
    delivery: Delivery,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<(), Failure> {
    with_driver(platform, delivery, tell, |adapter, tell| {
        desktop::recovery::run(adapter, faults, tell, &mut || Ok(()))
    })
}

/// Like [`run_recovery`], and uses the other devices between frames. `tpm` is the address of the
/// TPM's registers.
pub fn run_busy(
    faults: Faults,
    platform: Rc<dyn Platform>,
    tpm: u64,
    read_clock: &dyn Fn() -> u64,
    tell: &mut dyn FnMut(Message<'_>),
) -> Result<(), Failure> {
    let mut workload = Workload::start(&platform, tpm)?;
    with_driver(platform, Delivery::Polling, tell, |adapter, tell| {
        desktop::recovery::run(adapter, faults, tell, &mut || workload.run(read_clock))
    })
}

fn with_driver(
    platform: Rc<dyn Platform>,
    delivery: Delivery,
    tell: &mut dyn FnMut(Message<'_>),
    scene: impl FnOnce(&Rc<Adapter>, &mut dyn FnMut(Message<'_>)) -> Result<Message<'static>, Failure>,
) -> Result<(), Failure> {
    let adapter = Adapter::boot(platform, Driver::Triton, delivery)?;
    tell(Message::Progress("the GPU has started"));
    let passed = scene(&adapter, tell)?;
    if let Some(error) = adapter.wait_until_idle()?.pop() {
        return Err(error.into());
    }
    tell(passed);
    Ok(())
}
