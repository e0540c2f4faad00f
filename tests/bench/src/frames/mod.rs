//! `draws` and `dynamic`: frames a second from a KVM guest, and from calls made straight to DXVK.

pub(crate) mod direct;
mod native;
pub(crate) mod scene;

use std::env;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use despina_firmware::test_image::{self, Job};
use despina_renderer::Rows;
use despina_test_image::script::{STOPWATCH, Script};
use despina_test_image::{Message, Pixels, checksum};
use despina_test_support::to_words;
use despina_vmm::{Board, Hardware, HostmemSize, Machine, MachineHandle, SerialOutput};
use zerocopy::IntoBytes;

use self::native::Native;
use self::scene::Scene;
use crate::figure::{Figure, time};
use crate::settings::{Settings, require_kvm};

/// Tells the baseline's process that its adapter is software.
const DRAWS_ON_CPU: &str = "DESPINA_BENCH_DRAWS_ON_CPU";

pub(crate) fn draws(settings: &Settings) -> Result<Vec<Figure>> {
    measure(settings, false)
}

pub(crate) fn dynamic(settings: &Settings) -> Result<Vec<Figure>> {
    measure(settings, true)
}

fn measure(settings: &Settings, discards: bool) -> Result<Vec<Figure>> {
    require_kvm()?;
    let backend = settings.backend()?;
    let Scene { set_up, frame } = Scene::new(discards);
    eprintln!("  on {}", backend.adapter_name());
    let timed_frames = settings.count(if backend.draws_on_cpu() { 12 } else { 200 }, 2);
    let set_up = &set_up;
    let frame = &frame;
    let warm_up_frames = timed_frames / 2;
    let script = Script {
        size: scene::SIZE,
        set_up,
        frame,
        discards,
        warm_up_frames,
        timed_frames,
    };
    let rate = |time: Duration| f64::from(timed_frames) / time.as_secs_f64();
    let figure = Figure::of_rounds(settings.count(7, 1), "frames/s", || {
        let ours = in_a_guest(settings, script)?;
        scene::check(ours.pixels(script))?;
        let baseline = natively(&mut native_command(settings)?, script)?;
        scene::check(baseline.pixels(script)).context("the baseline's picture is wrong")?;
        Ok([rate(ours.time), rate(baseline.time)])
    })?;
    Ok(vec![figure])
}

/// How long a script's timed frames took, and the last of them.
struct Played {
    time: Duration,
    picture: Vec<u8>,
}

impl Played {
    fn pixels(&self, script: Script<'_>) -> Pixels<'_> {
        let [width, height] = script.size;
        Pixels {
            width,
            height,
            bytes: &self.picture,
        }
    }
}

/// The baseline has a process of its own, as the renderer takes over the DXVK of any that loads it.
/// That process inherits the renderer's settings for DXVK, and so uses the same adapter.
fn native_command(settings: &Settings) -> Result<Command> {
    let backend = settings.backend()?;
    let mut command = Command::new(env::current_exe()?);
    command.arg("--native").arg(backend.origin());
    if backend.draws_on_cpu() {
        command.env(DRAWS_ON_CPU, "1");
    }
    Ok(command)
}

fn natively(command: &mut Command, script: Script<'_>) -> Result<Played> {
    let mut input = tempfile::tempfile()?;
    input.write_all(script.to_words().as_bytes())?;
    input.rewind()?;

    let output = command.stdin(input).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the baseline ended with {}: {errors}",
        output.status
    );
    let (seconds, picture) = output
        .stdout
        .split_first_chunk()
        .context("the baseline said nothing")?;
    Ok(Played {
        time: Duration::from_secs_f64(f64::from_ne_bytes(*seconds)),
        picture: picture.to_vec(),
    })
}

/// The other end of [`natively`].
pub(crate) fn play_natively(d3d11: &Path) -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let words = to_words(&bytes);
    let script = Script::from_words(&words).context("the script is cut short")?;

    let mut native = Native::new(d3d11, script, env::var_os(DRAWS_ON_CPU).is_some())?;
    native.draw(script.warm_up_frames)?;
    let time = time(|| native.draw(script.timed_frames))?;
    let mut output = io::stdout();
    output.write_all(&time.as_secs_f64().to_ne_bytes())?;
    output.write_all(&native.picture()?)?;
    Ok(output.flush()?)
}

fn in_a_guest(settings: &Settings, script: Script<'_>) -> Result<Played> {
    let mut hardware = Hardware::new(
        test_image::RAM_SIZE,
        HostmemSize::default(),
        settings.supervisor()?.renderers(),
    )?;
    let (sender, lines) = mpsc::channel();
    hardware.serial = SerialOutput::new(StampedLines {
        line: Vec::new(),
        sender,
    });
    let load = |board: &Board| {
        test_image::load(
            &board.memory,
            &board.description.layout,
            Job::Script(script),
        )
    };
    let ending =
        Machine::new(hardware, MachineHandle::new()?)?.run(load, Some(Duration::from_secs(600)))?;

    let mut times = Vec::new();
    let mut drawn = None;
    for (time, line) in lines.try_iter() {
        match Message::parse(&line) {
            Message::Failed(cause) => bail!("the guest failed: {cause}"),
            Message::Passed { checksum } => drawn = Some(checksum),
            message => times.extend((message == STOPWATCH).then_some(time)),
        }
    }
    let ([start, end], Some(screen)) = (&times[..], ending.screen.picture) else {
        bail!("the guest did not finish: {:?}", ending.exit)
    };
    let Rows {
        width,
        height,
        bytes,
        ..
    } = screen.rows();
    let pixels = Pixels {
        width,
        height,
        bytes,
    };
    ensure!(
        drawn == Some(checksum(pixels)),
        "the screen does not show what the guest drew"
    );
    Ok(Played {
        time: *end - *start,
        picture: bytes.to_vec(),
    })
}

/// Passes each line on with the time at which it ended.
struct StampedLines {
    line: Vec<u8>,
    sender: Sender<(Instant, String)>,
}

impl Write for StampedLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.line.extend(bytes);
        if let Some(line) = self.line.strip_suffix(b"\n") {
            self.sender
                .send((Instant::now(), line.escape_ascii().to_string()))
                .map_err(io::Error::other)?;
            self.line.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
