//! Renderers that hang, crash or run out of memory. Only lavapipe is ever hung.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use despina_driver::kernel::Delivery;
use despina_driver::neptune::texture_desc;
use despina_neptune::Options;
use despina_test_image::Pipeline;
use despina_test_support::stand_ins::use_faulty_gpu;
use despina_test_support::{Canvas, TestGuest, eventually, has_kvm, shaders};
use despina_wire::neptune::calls::d3d11::D3D11CreateDevice;
use despina_wire::neptune::types::{BindFlags, Format};
use despina_wire::neptune::{Call, CommandType, Header, Id, ObjectId, Wire, encode_command};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;
use zerocopy::IntoBytes;

use crate::{Outcome, Server, despina, run};

const ON_LAVAPIPE: &str = "--gpu=llvmpipe";

/// Records what `draw` does to a canvas. Returns the capture's file.
fn capture(folder: &Path, draw: impl FnOnce(&mut Canvas)) -> PathBuf {
    let mut options = Options::default();
    options.capture = Some(folder.to_owned());
    let guest = TestGuest::new(options, Delivery::MsiX);
    let mut canvas = Canvas::on_device(guest.device(), [512; 2], Format::B8G8R8A8_UNORM);
    draw(&mut canvas);
    canvas.pixels();
    drop((canvas, guest));
    folder.read_dir().unwrap().next().unwrap().unwrap().path()
}

/// A capture in which the canvas is filled after so many textures of 16 MiB are made.
fn capture_with_textures(folder: &Path, count: usize) -> PathBuf {
    capture(folder, |canvas| {
        let desc = texture_desc(
            2048,
            2048,
            Format::R8G8B8A8_UNORM,
            BindFlags::SHADER_RESOURCE,
        );
        for _ in 0..count {
            canvas.device.texture(&desc).unwrap();
        }
        canvas.fill(0x00_ff00);
    })
}

fn replay(capture: &Path) -> Command {
    let mut command = despina(["replay", ON_LAVAPIPE, "--png"]);
    command.arg(capture.with_extension("png")).arg(capture);
    command
}

/// Starts a server, and stalls its GPU. `submit` must send it commands through the control queue,
/// and return its connection.
pub(crate) fn assert_a_hang_ends<T>(server: &mut Command, submit: impl FnOnce(&[u8]) -> T) {
    let gpu = use_faulty_gpu(server.args([ON_LAVAPIPE, "--gpu-timeout=1"]), u64::MAX);
    let mut server = Server::logging_to(server, Stdio::piped());
    fs::write(gpu.path().join("stalled"), "").unwrap();

    // Releasing a device waits for the GPU.
    let device = ObjectId(1);
    let create = D3D11CreateDevice {
        device: Id::new(device),
        ..Default::default()
    };
    let header = |kind, object| Header {
        kind,
        object,
        ..Header::default()
    };
    let mut commands = Vec::new();
    let creation = header(D3D11CreateDevice::TYPE, ObjectId::NULL);
    encode_command(&mut commands, creation, |bytes| create.encode(bytes));
    encode_command(&mut commands, header(CommandType::RELEASE, device), |_| {});
    let _connection = submit(&commands);

    eventually("the server ends", || server.0.try_wait().unwrap().is_some());
    let log = io::read_to_string(server.0.stderr.take().unwrap()).unwrap();
    assert_eq!(server.0.wait().unwrap().code(), Some(1), "{log}");
    assert!(log.contains("error: ") && log.contains("has hung"), "{log}");
}

#[test]
fn the_desktop_draws_again_after_a_hang_a_crash_and_kills() {
    if !has_kvm() {
        return;
    }
    let flags = "smoke --scene=recovery --json --gpu-timeout=3 --kills=6 --recovery-time=120";
    let Outcome { stdout, stderr, .. } = run(despina(flags.split(' ')).arg(ON_LAVAPIPE));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(
        report["passed"] == true && report["recoveries"] == 8,
        "{stdout}{stderr}"
    );

    let causes = Vec::from_iter(
        stderr
            .lines()
            .filter(|line| line.contains("being replaced")),
    );
    assert_eq!(causes.len(), 8, "{stderr}");
    assert!(
        causes[0].contains("has hung") && causes[1].contains("SIGABRT"),
        "{stderr}"
    );
    assert!(
        causes.iter().all(|line| line.contains("of context ")),
        "{stderr}"
    );
}

#[test]
fn a_replay_of_a_shader_that_never_ends_fails_and_says_why() {
    // With this step the shader's loops end at once. The file then gets a step of zero.
    const STEP: [f32; 2] = [1234.5; 2];
    let folder = tempfile::tempdir().unwrap();
    let file = capture(folder.path(), |canvas| {
        let endless = include_bytes!("../../guest/test-image/shaders/quads.endless_ps.dxbc");
        canvas.use_shaders(shaders::COVER, endless);
        let constants = canvas.device.bound_constants(48).unwrap();
        let values = [[0.0; 2], [0.0; 2], [0.0; 2], [0.0; 2], STEP, [0.0; 2]];
        canvas
            .device
            .write_discarding(constants, values.as_bytes())
            .unwrap();
        canvas.draw();
    });
    run(&mut replay(&file)).assert_passed();

    let mut bytes = fs::read(&file).unwrap();
    let start = bytes
        .windows(8)
        .position(|window| window == STEP.as_bytes());
    bytes[start.unwrap()..][..8].fill(0);
    fs::write(&file, bytes).unwrap();
    run(replay(&file).arg("--gpu-timeout=1")).assert_failed(&["has hung", "of context"]);
}

#[test]
fn a_texture_past_the_memory_limit_is_refused_with_its_size() {
    let folder = tempfile::tempdir().unwrap();
    let file = capture_with_textures(folder.path(), 12);
    let outcome = run(replay(&file).arg("--gpu-memory=128M"));
    assert!(
        outcome.stderr.contains("it needs 16777216 bytes"),
        "{}",
        outcome.stderr
    );
    assert!(matches!(outcome.status, Some(0 | 1)), "{}", outcome.stderr);
}

#[test]
#[expect(unsafe_code, reason = "sets a child's limit")]
fn a_replay_that_uses_up_its_address_space_ends_in_a_picture_or_an_error() {
    // The replay itself reserves 10 GiB for the guest. Its renderer has the same limit.
    const LIMIT: Option<u64> = Some(11 << 30);
    let folder = tempfile::tempdir().unwrap();
    let file = capture_with_textures(folder.path(), 64);
    let limit = Rlimit {
        current: LIMIT,
        maximum: LIMIT,
    };
    let mut command = replay(&file);
    // SAFETY: the hook makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::As, limit)?)) };
    let outcome = run(&mut command);
    assert!(matches!(outcome.status, Some(0 | 1)), "{}", outcome.stderr);
}

#[test]
fn compiled_shaders_are_kept_for_the_next_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = capture_with_textures(folder.path(), 0);
    let cache = folder.path().join("cache");
    let cached_files = || {
        let mut command = replay(&file);
        command.env_remove("MESA_SHADER_CACHE_DIR");
        run(command.env("XDG_CACHE_HOME", &cache)).assert_passed();
        let entries = walkdir::WalkDir::new(cache.join("despina/shaders")).into_iter();
        let sizes = entries.map(|entry| entry.unwrap().metadata().unwrap());
        sizes
            .filter(|file| file.is_file() && file.len() > 0)
            .count()
    };
    // One file is the cache's index.
    assert!(cached_files() > 1);
}
