//! `draws-d3d12`: the frame of `draws` with Direct3D 12, through a ring and straight to vkd3d.
//!
//! `scene` makes its calls on a `side`: `ours` or `native`. Each side records its list afresh for
//! every frame, as programs do.

mod native;
mod ours;
mod scene;
mod side;

use anyhow::{Result, ensure};
use despina_neptune::Vkd3d;
use despina_test_image::Pixels;

use self::native::Native;
use self::ours::Ours;
use self::scene::Scene;
use self::side::Side;
use super::scene::{SIZE, check};
use crate::figure::{Figure, time};
use crate::settings::{MissingPrerequisite, Settings};

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    let library = Vkd3d::locate(None).map_err(|error| MissingPrerequisite(error.to_string()))?;
    let frames = settings.count(
        if settings.backend()?.draws_on_cpu() {
            12
        } else {
            200
        },
        2,
    );
    let (_machine, adapter) = settings.simulate()?;
    let mut ours = Scene::new(Ours::new(&adapter)?)?;
    let mut native = Scene::new(Native::new(&library)?)?;

    let figure = Figure::of_rounds(settings.count(7, 1), "frames/s", || {
        Ok([rate(&mut ours, frames)?, rate(&mut native, frames)?])
    })?;
    let pictures = [ours.picture()?, native.picture()?];
    let [width, height] = SIZE;
    check(Pixels {
        width,
        height,
        bytes: &pictures[0],
    })?;
    ensure!(
        pictures[0] == pictures[1],
        "the baseline draws another picture"
    );
    Ok(vec![figure])
}

fn rate(scene: &mut Scene<impl Side>, frames: u32) -> Result<f64> {
    scene.draw(frames / 2)?;
    let time = time(|| scene.draw(frames))?;
    Ok(f64::from(frames) / time.as_secs_f64())
}
