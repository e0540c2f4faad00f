//! `decode`: the instructions that a ring's thread runs for a command, from the ring's memory to
//! the object's method.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use despina_driver::neptune::{Device, Process, Ring, command, texture_desc};
use despina_test_image::script::{CONTEXT, DEVICE, TARGET};
use despina_test_support::to_words;
use despina_wire::neptune::transport::NotifyRing;
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::neptune::{Id, ObjectId};
use tempfile::TempDir;
use zerocopy::IntoBytes;

use crate::figure::Figure;
use crate::frames::commands;
use crate::frames::scene::{self, Scene};
use crate::no_op;
use crate::setting::{Setting, program, without_warnings};

/// Upstream's generated C decoder with a lookup cache, on x86-64 and on upstream's frame. It is not
/// ours to build.
const UPSTREAM: f64 = 334.0;
/// Where the frame starts in upstream's file.
const UPSTREAM_FRAME: usize = 73_280;
const FRAMES: u32 = 5;

/// Upstream's scene, which makes its own device, if it is here.
fn upstreams_scene() -> Result<Option<Scene>> {
    let Some(folder) = env::var_os("DESPINA_NEPTUNE_DATA") else {
        return Ok(None);
    };
    let path = Path::new(&folder).join("scenes/drawcalls.npt");
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (set_up, frame) = bytes
        .split_at_checked(UPSTREAM_FRAME)
        .context("upstream's scene is cut short")?;
    Ok(Some(Scene {
        set_up: to_words(set_up),
        frame: to_words(frame),
    }))
}

pub(crate) fn measure(_: &Setting) -> Result<Vec<Figure>> {
    let folder = TempDir::new()?;
    let mut callgrind = Command::new(program("valgrind")?);
    callgrind.args([
        "--tool=callgrind",
        "--separate-threads=yes",
        "--fair-sched=yes",
        "--quiet",
    ]);
    // Callgrind takes each byte of a `rep movsb` for an instruction, so glibc is kept to its vector
    // loops.
    callgrind.env(
        "GLIBC_TUNABLES",
        "glibc.cpu.x86_rep_movsb_threshold=0x1000000",
    );
    callgrind.arg(format!(
        "--callgrind-out-file={}/counts",
        folder.path().display()
    ));
    let output = callgrind
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .arg("--under-callgrind")
        .output()?;
    ensure!(
        output.status.success(),
        "under callgrind: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    // There is a file for each thread, and the frames' ring had the last.
    let last = fs::read_dir(folder.path())?
        .flatten()
        .map(|entry| entry.path())
        .max()
        .context("it counted nothing")?;
    let counts = fs::read_to_string(last)?;
    let total: f64 = counts
        .lines()
        .find_map(|line| line.strip_prefix("totals: "))
        .context("it has no total")?
        .parse()?;
    let scene = upstreams_scene()?.unwrap_or_else(|| {
        eprintln!("  on our own frame, as DESPINA_NEPTUNE_DATA is not set");
        Scene::new(false)
    });
    let commands = commands(&scene.frame).count() as f64 * f64::from(FRAMES);
    ensure!(total > 10.0 * commands, "the count is of another thread");
    Ok(vec![Figure::new(
        total / commands,
        UPSTREAM,
        "instructions",
    )])
}

pub(crate) fn play(setting: &Setting) -> Result<()> {
    // It is never dropped, as that would start more threads.
    let guest = without_warnings(|| {
        let (machine, adapter) = no_op::load(setting)?.simulate()?;
        machine.never_sleeps.set(false);
        let process = Process::start(&adapter)?;
        let (mut device, scene) = match upstreams_scene()? {
            Some(scene) => (
                Device::on(
                    Ring::new(&process, Ring::PRIMARY_SIZE)?,
                    Id::new(DEVICE),
                    Id::new(CONTEXT),
                ),
                scene,
            ),
            None => {
                let mut device = Device::new(&process)?;
                process.skip_ids_to(ObjectId(TARGET.erase().0 - 1));
                device.texture(&texture_desc(
                    4,
                    4,
                    Format::B8G8R8A8_UNORM,
                    BindFlags::RENDER_TARGET,
                ))?;
                (device, Scene::new(false))
            }
        };
        device.ring.set_reply_window(4096)?;
        device.ring.write(scene.set_up.as_bytes())?;

        // A thread that does nothing else, and never polls.
        let mut ring = Ring::with(&process, Ring::PRIMARY_SIZE, |layout| {
            layout.idle_timeout_ns = 0
        })?;
        for _ in 0..FRAMES {
            ring.publish(scene.frame.as_bytes())?;
            adapter.wait(
                process
                    .transport
                    .submit(0, &command(ObjectId::NULL, &NotifyRing { ring: ring.id }))?,
            )?;
            ring.drain()?;
        }
        ensure!(
            no_op::draws(&mut device)? == FRAMES * u32::from(scene::DRAWS),
            "some draws did not arrive"
        );
        Ok((device, ring))
    });
    guest.map(std::mem::forget)
}
