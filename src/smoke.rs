//! `despina smoke`: boots the test image, and checks its verdict and the screen.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use despina_firmware::test_image::{self, Job};
use despina_gpu::DisplaySize;
use despina_renderer::{Picture, Rows};
use despina_sandbox::Role;
use despina_test_image::{Message, Pixels, Sabotage, Scene, checksum, cubes};
use despina_viewer::{GuestConsole, WindowOptions};
use despina_vmm::{Board, Ending, Exit, GpuDevice, HostmemSize, Machine, Remote, SerialOutput};

use crate::graphics::{Graphics, Renderers};
use crate::picture::save_png;
use crate::settings::{Display, Renderer};
use crate::window::{PendingWindow, Window};

const MAX_LINE_LENGTH: usize = 1024;

#[derive(Clone, Copy, ValueEnum)]
enum SceneName {
    /// One process draws lit, textured boxes
    Cubes,
    /// A compositor and its applications, with a killed one and a resize on the way
    Desktop,
}

#[derive(Clone, Copy, ValueEnum)]
enum SabotageName {
    Hang,
    SkipDepthTest,
    ShowAnotherTexture,
}

#[derive(Args)]
pub(crate) struct Arguments {
    /// What the test image draws
    #[arg(long, value_name = "NAME", default_value = "cubes", ignore_case = true)]
    scene: SceneName,

    /// Save the screen, even if the test fails
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,

    /// With a window, the last picture stays up until that is closed or the time runs out
    #[arg(long, value_name = "KIND", default_value = "none", ignore_case = true)]
    display: Display,

    /// Print the result as a JSON object
    #[arg(long)]
    json: bool,

    /// Fail if the guest has not finished after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,

    /// The size of the window in which the guest sees the renderer's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = crate::size::hostmem)]
    hostmem: HostmemSize,

    /// Where the renderer runs
    #[arg(long, value_name = "KIND", default_value = "embedded", ignore_case = true, value_parser = Renderer::among(&[Renderer::Embedded, Renderer::Process]))]
    renderer: Renderer,

    /// Have the cubes scene misbehave, to test the test
    #[arg(long, hide = true)]
    sabotage: Option<SabotageName>,

    #[command(flatten)]
    graphics: Graphics,
}

/// What is known of a run, however far it got.
#[derive(Default)]
struct Findings {
    adapter: Option<String>,
    screen: Option<Arc<Picture>>,
    window: Option<Window>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (start, mut findings) = (Instant::now(), Findings::default());
    let tested = test(arguments, &mut findings);
    let screen = findings.screen.as_deref().map(Picture::rows);
    let saved = screen
        .zip(arguments.png.as_deref())
        .map_or(Ok(()), |(rows, path)| save_png(rows, path));
    let outcome = tested.and(saved);

    let scene = arguments
        .scene
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default();
    let seconds = start.elapsed().as_secs_f64();
    if arguments.json {
        let report = serde_json::json!({
            "passed": outcome.is_ok(),
            "scene": scene,
            "adapter": findings.adapter,
            "width": screen.map(|rows| rows.width),
            "height": screen.map(|rows| rows.height),
            "seconds": (seconds * 1000.0).round() / 1000.0,
            "error": outcome.as_ref().err().map(|error| format!("{error:#}")),
        });
        writeln!(io::stdout(), "{report}")?;
    } else if let (Ok(()), Some(Rows { width, height, .. }), Some(adapter)) =
        (&outcome, screen, &findings.adapter)
    {
        writeln!(
            io::stdout(),
            "passed: {scene}, {width}x{height}, on {adapter}, in {seconds:.2} s"
        )?;
    }
    if let Some(window) = findings.window {
        window
            .linger(Duration::from_secs(arguments.timeout.into()).saturating_sub(start.elapsed()));
    }
    outcome
}

fn test(arguments: &Arguments, findings: &mut Findings) -> Result<()> {
    let scene = match arguments.scene {
        SceneName::Cubes => Scene::Cubes,
        SceneName::Desktop => Scene::Desktop,
    };
    let sabotage = arguments
        .sabotage
        .map_or(Sabotage::None, |name| match name {
            SabotageName::Hang => Sabotage::Hang,
            SabotageName::SkipDepthTest => Sabotage::SkipDepthTest,
            SabotageName::ShowAnotherTexture => Sabotage::ShowAnotherTexture,
        });
    Machine::check_host()?;
    let sandbox = arguments.graphics.prepare_process()?;
    let window = PendingWindow::start(arguments.display, sandbox);
    let renderers = Renderers::from(arguments.graphics.clone());
    let mut hardware;
    (hardware, findings.adapter) =
        renderers.hardware(arguments.renderer, test_image::RAM_SIZE, arguments.hostmem)?;
    despina_sandbox::confine(Role::Host)?;
    let verdict = Arc::new(Verdict::new());
    hardware.serial = SerialOutput::new(Console {
        line: Vec::new(),
        verdict: verdict.clone(),
        gpu: hardware.gpu.clone(),
    });
    let load = |board: &Board| {
        test_image::load(
            &board.memory,
            &board.description.layout,
            Job::Scene(scene, sabotage),
        )
    };
    let timeout = Duration::from_secs(arguments.timeout.into());
    let remote = Remote::new()?;
    let options = WindowOptions {
        title: "Despina".to_owned(),
        size: DisplaySize::nearest(1440, 810),
        is_full_screen: false,
        // The test image chooses its own sizes.
        resizes_guest: false,
        advice_if_lost: "It stops when the test is over".to_owned(),
    };
    findings.window = window.open(&GuestConsole::new(&hardware, &remote), options)?;
    let Ending { exit, screen } = Machine::new(hardware, remote)?.run(load, Some(timeout))?;
    findings.screen = screen.picture;

    match exit {
        Exit::PoweredOff => {}
        Exit::TimedOut => {
            bail!(
                "the guest had not finished after {} s. On a slow host, raise --timeout",
                arguments.timeout
            )
        }
        Exit::Forced => bail!("interrupted"),
        Exit::Crashed(cause) => bail!("the guest crashed: {cause}"),
    }
    let verdict = verdict
        .get()
        .context("the guest powered off without a verdict")?;
    let guests_checksum = verdict
        .clone()
        .map_err(|cause| anyhow!("the guest's check failed: {cause}"))?;
    let Rows {
        width,
        height,
        bytes,
        ..
    } = findings
        .screen
        .as_deref()
        .context("the guest left the screen off")?
        .rows();
    let pixels = Pixels {
        width,
        height,
        bytes,
    };
    ensure!(
        checksum(pixels) == guests_checksum,
        "the screen does not show the picture that the guest checked"
    );
    if scene == Scene::Cubes {
        cubes::check(pixels).context("the screen is wrong")?;
    }
    Ok(())
}

/// The checksum of the picture that passed, or why none did.
type Verdict = OnceLock<Result<u64, String>>;

/// The other end of the guest's serial port.
struct Console {
    line: Vec<u8>,
    verdict: Arc<Verdict>,
    gpu: Arc<GpuDevice>,
}

impl Console {
    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line)
            .escape_ascii()
            .to_string()
            .replace("\\'", "'");
        match Message::parse(&line) {
            Message::Progress(step) => log::info!("guest: {step}"),
            Message::Resize { width, height } => self
                .gpu
                .set_display_size(DisplaySize::nearest(width, height)),
            Message::Passed { checksum } => drop(self.verdict.set(Ok(checksum))),
            Message::Failed(cause) => drop(self.verdict.set(Err(cause.to_owned()))),
        }
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            if byte == b'\n' {
                self.end_line();
            } else if self.line.len() < MAX_LINE_LENGTH {
                self.line.push(byte);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
