//! `decode`: the instructions that a ring's thread runs for a command, from the ring's memory to
//! the object's method. The baseline makes the same calls on the same objects, with no ring.
//!
//! Callgrind counts each side in a copy of this program, on objects that do nothing.

use std::process::Command;
use std::{env, fs, mem};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use despina_driver::neptune::{Device, Process, Ring, command, texture_desc};
use despina_test_image::script::TARGET;
use despina_wire::neptune::transport::NotifyRing;
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::neptune::{self, ObjectId};
use tempfile::TempDir;
use zerocopy::IntoBytes;

use crate::figure::Figure;
use crate::frames::direct::PreparedCall;
use crate::frames::scene::{self, Scene};
use crate::no_op;
use crate::settings::{Settings, program, without_warnings};

const FRAMES: u32 = 5;
const DRAWS: u32 = FRAMES * scene::DRAWS as u32;

/// What a run under callgrind does.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Side {
    Ring,
    Direct,
}

pub(crate) fn measure(_: &Settings) -> Result<Vec<Figure>> {
    let scene = Scene::new(false);
    let commands = neptune::Command::iter(&scene.frame).count() as f64 * f64::from(FRAMES);
    let ours = count_instructions(Side::Ring)? / commands;
    let baseline = count_instructions(Side::Direct)? / commands;
    ensure!(
        ours > baseline && baseline > 1.0,
        "callgrind has counted other code"
    );
    Ok(vec![Figure::new(ours, baseline, "instructions")])
}

fn count_instructions(side: Side) -> Result<f64> {
    let folder = TempDir::new()?;
    let mut callgrind = Command::new(program("valgrind")?);
    callgrind.args(["--tool=callgrind", "--quiet"]);
    callgrind.arg(format!(
        "--callgrind-out-file={}/counts",
        folder.path().display()
    ));
    // Callgrind takes each byte of a `rep movsb` for an instruction, so glibc is kept to its vector
    // loops.
    callgrind.env(
        "GLIBC_TUNABLES",
        "glibc.cpu.x86_rep_movsb_threshold=0x1000000",
    );
    let flag = match side {
        Side::Ring => {
            callgrind.args(["--separate-threads=yes", "--fair-sched=yes"]);
            "--under-callgrind=ring"
        }
        Side::Direct => {
            callgrind.arg("--toggle-collect=*make_calls*");
            "--under-callgrind=direct"
        }
    };
    callgrind.arg(env::current_exe()?);
    callgrind.args(env::args_os().skip(1)).arg(flag);
    let output = callgrind.output()?;
    ensure!(
        output.status.success(),
        "under callgrind: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    // With a file for each thread, the frames' ring has the last.
    let files = fs::read_dir(folder.path())?.flatten();
    let last = files.map(|entry| entry.path()).max();
    let counts = fs::read_to_string(last.context("callgrind counted nothing")?)?;
    let total = counts
        .lines()
        .find_map(|line| line.strip_prefix("totals: "));
    Ok(total.context("callgrind gave no total")?.parse()?)
}

pub(crate) fn play(side: Side, settings: &Settings) -> Result<()> {
    let scene = Scene::new(false);
    match side {
        Side::Ring => {
            // Valgrind knows neither mechanism's system calls.
            despina_sandbox::use_only(despina_sandbox::Status::default());
            let guest = without_warnings(|| play_on_ring(&scene, settings))?;
            // Dropping the guest would start more threads.
            mem::forget(guest);
        }
        Side::Direct => {
            let mut device = no_op::DirectDevice::new()?;
            device.run(&scene.set_up)?;
            make_calls(&device.prepare(&scene.frame)?);
            ensure!(device.draws() == DRAWS, "some draws did not arrive");
        }
    }
    Ok(())
}

/// Callgrind counts this function, by its name.
#[inline(never)]
fn make_calls(frame: &[PreparedCall]) {
    for _ in 0..FRAMES {
        for call in frame {
            call();
        }
    }
}

fn play_on_ring(scene: &Scene, settings: &Settings) -> Result<(Device, Ring)> {
    let (machine, adapter) = no_op::load(settings)?.simulate_embedded()?;
    machine.never_sleeps.set(false);
    let process = Process::start(&adapter)?;
    let mut device = Device::new(&process)?;
    process.skip_ids_to(ObjectId(TARGET.erase().0 - 1));
    let target = texture_desc(4, 4, Format::B8G8R8A8_UNORM, BindFlags::RENDER_TARGET);
    device.texture(&target)?;
    device.ring.set_reply_window(4096)?;
    device.ring.write(scene.set_up.as_bytes())?;

    // A thread that does nothing else, and never polls.
    let mut ring = Ring::with(&process, Ring::PRIMARY_SIZE, |layout| {
        layout.idle_timeout_ns = 0
    })?;
    let doorbell = command(ObjectId::NULL, &NotifyRing { ring: ring.id });
    for _ in 0..FRAMES {
        ring.publish(scene.frame.as_bytes())?;
        adapter.wait(process.transport.submit(0, &doorbell)?)?;
        ring.drain()?;
    }
    ensure!(
        no_op::draws(&mut device)? == DRAWS,
        "some draws did not arrive"
    );
    Ok((device, ring))
}
