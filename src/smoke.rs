//! `despina smoke`: boots the test image, and checks its verdict and the screen.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use despina_firmware::test_image::{self, Job};
use despina_gpu::DisplaySize;
use despina_renderer::Picture;
use despina_sandbox::Role;
use despina_test_image::{Message, Pixels, Sabotage, Scene, checksum, cubes};
use despina_viewer::{GuestConsole, WindowOptions};
use despina_vmm::{
    Board, Exit, GpuDevice, HostmemSize, Machine, MachineHandle, RunOutcome, SerialOutput,
};

use crate::output::picture::save_png;
use crate::subsystems::graphics::{GraphicsOptions, RendererOptions};
use crate::subsystems::window::{PendingWindow, Window};
use crate::values::choices::{Display, Renderer};
use crate::values::size;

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
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = size::hostmem)]
    hostmem: HostmemSize,

    /// Where the renderer runs
    #[arg(
        long,
        value_name = "KIND",
        default_value = "embedded",
        ignore_case = true,
        value_parser = Renderer::among(&[Renderer::Embedded, Renderer::Process])
    )]
    renderer: Renderer,

    /// Have the cubes scene misbehave, to test the test
    #[arg(long, hide = true)]
    sabotage: Option<SabotageName>,

    #[command(flatten)]
    graphics: GraphicsOptions,
}

impl Arguments {
    fn scene(&self) -> Scene {
        match self.scene {
            SceneName::Cubes => Scene::Cubes,
            SceneName::Desktop => Scene::Desktop,
        }
    }

    fn sabotage(&self) -> Sabotage {
        match self.sabotage {
            None => Sabotage::None,
            Some(SabotageName::Hang) => Sabotage::Hang,
            Some(SabotageName::SkipDepthTest) => Sabotage::SkipDepthTest,
            Some(SabotageName::ShowAnotherTexture) => Sabotage::ShowAnotherTexture,
        }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}

/// What is known of a run, however far it got.
#[derive(Default)]
struct Findings {
    adapter: Option<String>,
    screen: Option<Arc<Picture>>,
    window: Option<Window>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let start = Instant::now();
    let mut findings = Findings::default();
    let tested = test(arguments, &mut findings);
    let saved = match (&findings.screen, &arguments.png) {
        (Some(screen), Some(path)) => save_png(screen.rows(), path),
        _ => Ok(()),
    };
    let outcome = tested.and(saved);

    report(arguments, &findings, &outcome, start.elapsed())?;
    if let Some(window) = findings.window {
        window.linger(arguments.timeout().saturating_sub(start.elapsed()));
    }
    outcome
}

/// Prints the result. Without `--json`, a failure is left for `main` to print.
fn report(
    arguments: &Arguments,
    findings: &Findings,
    outcome: &Result<()>,
    elapsed: Duration,
) -> io::Result<()> {
    let scene = arguments.scene.to_possible_value().unwrap_or_default();
    let scene = scene.get_name();
    let screen = findings.screen.as_deref().map(Picture::rows);
    let seconds = elapsed.as_secs_f64();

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
    } else if outcome.is_ok()
        && let Some(screen) = screen
        && let Some(adapter) = &findings.adapter
    {
        let size = format!("{}x{}", screen.width, screen.height);
        writeln!(
            io::stdout(),
            "passed: {scene}, {size}, on {adapter}, in {seconds:.2} s"
        )?;
    }
    Ok(())
}

fn test(arguments: &Arguments, findings: &mut Findings) -> Result<()> {
    let verdict = Arc::new(Verdict::new());
    match boot(arguments, &verdict, findings)? {
        Exit::PoweredOff => {}
        Exit::TimedOut => bail!(
            "the guest had not finished after {} s. On a slow host, raise --timeout",
            arguments.timeout
        ),
        Exit::Forced => bail!("interrupted"),
        Exit::Crashed(cause) => bail!("the guest crashed: {cause}"),
    }

    let guests_checksum = match verdict.get() {
        Some(Ok(checksum)) => *checksum,
        Some(Err(cause)) => bail!("the guest's check failed: {cause}"),
        None => bail!("the guest powered off without a verdict"),
    };
    let screen = findings
        .screen
        .as_deref()
        .context("the guest left the screen off")?;
    check_screen(screen, guests_checksum, arguments.scene())
}

/// Runs the test image until it stops.
fn boot(arguments: &Arguments, verdict: &Arc<Verdict>, findings: &mut Findings) -> Result<Exit> {
    Machine::check_host()?;
    let sandbox = arguments.graphics.prepare_process()?;
    let window = PendingWindow::start(arguments.display, sandbox);

    let renderers = RendererOptions::from(arguments.graphics.clone());
    let (mut hardware, adapter) =
        renderers.hardware(arguments.renderer, test_image::RAM_SIZE, arguments.hostmem)?;
    findings.adapter = adapter;
    despina_sandbox::confine(Role::Host)?;
    hardware.serial = SerialOutput::new(MessageReader {
        line: Vec::new(),
        verdict: verdict.clone(),
        gpu: hardware.gpu.clone(),
    });

    let remote = MachineHandle::new()?;
    findings.window = window.open(&GuestConsole::new(&hardware, &remote), window_options())?;

    let job = Job::Scene(arguments.scene(), arguments.sabotage());
    let load = |board: &Board| test_image::load(&board.memory, &board.description.layout, job);
    let RunOutcome { exit, screen } =
        Machine::new(hardware, remote)?.run(load, Some(arguments.timeout()))?;
    findings.screen = screen.picture;
    Ok(exit)
}

fn window_options() -> WindowOptions {
    WindowOptions {
        title: "Despina".to_owned(),
        size: DisplaySize::nearest(1440, 810),
        is_full_screen: false,
        // The test image chooses its own sizes.
        resizes_guest: false,
        advice_if_lost: "It stops when the test is over".to_owned(),
    }
}

/// The guest has checked the picture that it read back. This checks the one that reached the
/// screen.
fn check_screen(screen: &Picture, guests_checksum: u64, scene: Scene) -> Result<()> {
    let rows = screen.rows();
    let pixels = Pixels {
        width: rows.width,
        height: rows.height,
        bytes: rows.bytes,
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

/// The other end of the guest's serial port, on which the test image sends a message a line.
struct MessageReader {
    line: Vec<u8>,
    verdict: Arc<Verdict>,
    gpu: Arc<GpuDevice>,
}

impl MessageReader {
    fn end_line(&mut self) {
        let line = self.line.escape_ascii().to_string().replace("\\'", "'");
        self.line.clear();
        match Message::parse(&line) {
            Message::Progress(step) => log::info!("guest: {step}"),
            Message::Resize { width, height } => {
                let size = DisplaySize::nearest(width, height);
                self.gpu.set_display_size(size);
            }
            Message::Passed { checksum } => self.record(Ok(checksum)),
            Message::Failed(cause) => self.record(Err(cause.to_owned())),
        }
    }

    /// Only the first verdict counts.
    fn record(&self, verdict: Result<u64, String>) {
        self.verdict.get_or_init(|| verdict);
    }
}

impl Write for MessageReader {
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
