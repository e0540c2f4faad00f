//! `draws`, `dynamic` and `program`: frames a second from a KVM guest, and from the same calls made
//! straight to DXVK.

mod baseline;
mod captured;
pub(crate) mod d3d12;
pub(crate) mod direct;
mod guest;
mod native;
mod played;
pub(crate) mod scene;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use despina_test_image::script::Script;
use despina_test_image::{Pixels, checksum};

pub(crate) use self::baseline::play_natively;
use self::baseline::{native_command, natively, venus_command};
use self::guest::in_a_guest;
use self::scene::Scene;
use crate::figure::Figure;
use crate::settings::{MissingPrerequisite, Settings, require_kvm};

pub(crate) fn draws(settings: &Settings) -> Result<Vec<Figure>> {
    cells(settings, false)
}

pub(crate) fn dynamic(settings: &Settings) -> Result<Vec<Figure>> {
    cells(settings, true)
}

fn cells(settings: &Settings, discards: bool) -> Result<Vec<Figure>> {
    let scene = Scene::new(discards);
    let script = script(settings, &scene, scene::SIZE, discards, 200)?;
    measure(settings, script, scene::check)
}

pub(crate) fn program(settings: &Settings) -> Result<Vec<Figure>> {
    let path = settings.capture.as_deref();
    let path = path.ok_or_else(|| MissingPrerequisite("it needs --capture".to_owned()))?;
    let (scene, size) = captured::last_frame(&fs::read(path)?).context("in the capture")?;
    let script = script(settings, &scene, size, true, 4000)?;

    measure(settings, script, |pixels| {
        let is_blank = pixels
            .bytes
            .chunks(4)
            .all(|pixel| *pixel == pixels.bytes[..4]);
        ensure!(!is_blank, "the picture is blank");
        Ok(())
    })
}

fn script<'a>(
    settings: &Settings,
    scene: &'a Scene,
    size: [u32; 2],
    discards: bool,
    frames_on_gpu: u32,
) -> Result<Script<'a>> {
    let draws_on_cpu = settings.backend()?.draws_on_cpu();
    let timed_frames = settings.count(frames_on_gpu / if draws_on_cpu { 16 } else { 1 }, 2);
    Ok(Script {
        size,
        set_up: &scene.set_up,
        frame: &scene.frame,
        discards,
        warm_up_frames: timed_frames / 2,
        timed_frames,
    })
}

/// Both sides must draw the same picture, which must pass `check`.
fn measure(
    settings: &Settings,
    script: Script<'_>,
    check: fn(Pixels<'_>) -> Result<()>,
) -> Result<Vec<Figure>> {
    require_kvm()?;
    eprintln!("  on {}", settings.backend()?.adapter_name());
    let against = |mut command: Command| {
        Figure::of_rounds(settings.count(7, 1), "frames/s", || {
            let sides = [
                in_a_guest(settings, script)?,
                natively(&mut command, script)?,
            ];
            let [ours, baseline] = sides.each_ref().map(|side| side.pixels(script));
            check(ours)?;
            ensure!(
                checksum(ours) == checksum(baseline),
                "the baseline draws another picture"
            );
            Ok(sides.map(|side| f64::from(script.timed_frames) / side.time.as_secs_f64()))
        })
    };

    let mut figure = against(native_command(settings)?)?;
    if let Some(manifest) = &settings.venus {
        figure = figure.and("over Venus", against(venus_command(settings, manifest)?)?);
    }
    Ok(vec![figure])
}
