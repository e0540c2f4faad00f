//! `draws` and `dynamic`: frames a second from a KVM guest, and from calls made straight to DXVK.

pub(crate) mod direct;
mod native;
pub(crate) mod scene;

use std::io::{self, Write};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use despina_firmware::test_image::{self, Job};
use despina_renderer::Rows;
use despina_test_image::script::{STOPWATCH, Script};
use despina_test_image::{Message, Pixels, checksum};
use despina_vmm::{Board, Hardware, HostmemSize, Machine, MachineHandle, SerialOutput};

use self::native::Native;
use self::scene::Scene;
use crate::figure::Figure;
use crate::settings::{Settings, require_kvm};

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
    let figure = Figure::of_rounds(settings.count(7, 1), "frames/s", || {
        let times = [in_a_guest(settings, script)?, natively(settings, script)?];
        Ok(times.map(|time| f64::from(timed_frames) / time.as_secs_f64()))
    })?;
    Ok(vec![figure])
}

fn natively(settings: &Settings, script: Script<'_>) -> Result<Duration> {
    let mut native = Native::new(settings.backend()?, script)?;
    native.draw(script.warm_up_frames)?;
    let time = crate::figure::time(|| native.draw(script.timed_frames))?;
    let [width, height] = script.size;
    let bytes = &native.picture()?;
    scene::check(Pixels {
        width,
        height,
        bytes,
    })
    .context("the baseline's picture is wrong")
    .map(|()| time)
}

fn in_a_guest(settings: &Settings, script: Script<'_>) -> Result<Duration> {
    let mut hardware = Hardware::new(
        test_image::RAM_SIZE,
        HostmemSize::default(),
        vec![settings.renderer()?],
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
    scene::check(pixels).map(|()| *end - *start)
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
