//! `despina replay`, and the captures that it plays.

use std::fs;
use std::path::{Path, PathBuf};

use despina_test_support::stand_ins::use_gpu_that_holds_up_exit;
use despina_test_support::{Png, has_kvm, read_png, to_words};
use despina_wire::neptune::{CommandType, Header};
use zerocopy::IntoBytes;

use crate::{Outcome, assert_shows_cubes, despina, run};

/// A capture of the cubes scene in format 1, which every later release must play.
fn first_format() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/cubes-format-1.capture")
}

pub(crate) fn replay(file: &Path, arguments: &[&str]) -> (Outcome, Option<Png>) {
    let folder = tempfile::tempdir().unwrap();
    let png = folder.path().join("out.png");
    let outcome = run(despina(["replay"])
        .arg(file)
        .arg("--png")
        .arg(&png)
        .args(arguments));
    (outcome, png.exists().then(|| read_png(&png)))
}

fn replay_bytes(bytes: &[u8]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let (outcome, picture) = replay(file.path(), &[]);
    assert_eq!(picture.is_some(), outcome.status == Some(0));
    outcome
}

/// Where each of a capture's records begins.
fn record_offsets(capture: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| {
        Some(at + 8 + (to_words(&capture[at..at + 8])[1] as usize).next_multiple_of(4))
            .filter(|&at| at < capture.len())
    };
    std::iter::successors(Some(16), next).collect()
}

#[test]
fn a_capture_of_the_smoke_test_replays_to_the_same_picture() {
    if !has_kvm() {
        return;
    }
    for version in ["1", "2"] {
        let folder = tempfile::tempdir().unwrap();
        let smoke = [
            "smoke",
            "--png",
            "live.png",
            "--capture",
            "new/folder",
            "--neptune-wire-version",
            version,
        ];
        for _ in 0..2 {
            run(despina(smoke).current_dir(&folder)).assert_passed();
        }
        let captures: Vec<_> = fs::read_dir(folder.path().join("new/folder"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert_eq!(
            captures.len(),
            2,
            "each run has one context that draws, and keeps its own capture"
        );
        let (outcome, picture) = replay(&captures[0], &[]);
        outcome.assert_passed();
        assert!(picture.unwrap() == read_png(&folder.path().join("live.png")));
    }
}

#[test]
fn each_process_of_the_desktop_replays_with_the_textures_that_it_opened() {
    if !has_kvm() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    run(despina(["smoke", "--scene", "desktop", "--capture"]).arg(folder.path())).assert_passed();
    let mut sizes = Vec::new();
    for capture in fs::read_dir(&folder).unwrap() {
        let (outcome, picture) = replay(&capture.unwrap().path(), &[]);
        outcome.assert_passed();
        let Png { size, pixels } = picture.unwrap();
        // The console's background, which only the kernel's copies had put in the surface.
        assert!(size != [1440, 810] || pixels[750 * 1440 + 750] == [0x0d, 0x10, 0x18, 0xff]);
        sizes.push(size);
    }
    sizes.sort_unstable();
    assert_eq!(sizes, [[320, 200], [520, 330], [720, 450], [1440, 810]]);
}

#[test]
fn a_direct3d_12_process_replays_to_the_window_that_it_drew() {
    if !has_kvm() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let arguments = [
        "smoke",
        "--scene",
        "d3d12",
        "--png",
        "live.png",
        "--capture",
        "captures",
    ];
    run(despina(arguments).current_dir(&folder)).assert_passed();
    let screen = read_png(&folder.path().join("live.png"));
    let window = screen
        .pixels
        .chunks(1024)
        .skip(150)
        .take(450)
        .flat_map(|row| &row[152..][..720]);

    let captures = fs::read_dir(folder.path().join("captures")).unwrap();
    let mut pictures = captures.map(|capture| replay(&capture.unwrap().path(), &[]).1.unwrap());
    let picture = pictures.find(|picture| picture.size == [720, 450]).unwrap();
    assert!(picture.pixels.iter().eq(window));
}

#[test]
fn each_capture_format_still_plays() {
    for capture in [
        first_format(),
        first_format().with_file_name("cubes-format-2.capture"),
    ] {
        let (outcome, picture) = replay(&capture, &[]);
        outcome.assert_passed();
        assert_shows_cubes(picture.unwrap());
    }
}

#[test]
fn a_log_filter_prints_calls_by_name_with_their_arguments() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = run(despina(["replay", "--png", "out.png"])
        .arg(first_format())
        .current_dir(&folder)
        .env("RUST_LOG", "despina::calls"));
    assert!(outcome.stderr.contains(
        "DrawIndexed { index_count: 36, start_index_location: 0, base_vertex_location: 0 }"
    ));
    assert!(
        outcome.stderr.contains("format: D32_FLOAT")
            && outcome.stderr.contains("semantic_name: \"NORMAL\"")
    );
}

#[test]
fn a_truncated_or_corrupt_capture_names_the_byte() {
    let capture = fs::read(first_format()).unwrap();
    let at = record_offsets(&capture)[20];
    let with = |offset: usize, word: u32| {
        [&capture[..offset], word.as_bytes(), &capture[offset + 4..]].concat()
    };
    let place = format!("at byte {at}:");
    replay_bytes(&capture[..at + 3]).assert_failed(&[&place, "ends within"]);
    replay_bytes(&capture[..at + 20]).assert_failed(&[&place, "ends within"]);
    replay_bytes(&with(at, 77)).assert_failed(&[&place, "no record of kind"]);
    replay_bytes(&with(at + 4, u32::MAX)).assert_failed(&[&place, "ends within"]);
    replay_bytes(&with(at + 8, 0x7f00_0000)).assert_failed(&[&place, "is unknown"]);
    replay_bytes(&with(at + 8 + 16, 8)).assert_failed(&[&place, "size as 8"]);
    replay_bytes(&with(8, 99)).assert_failed(&["at byte 8:", "later Despina"]);
    replay_bytes(&capture[..12]).assert_failed(&["at byte 0:"]);
}

#[test]
fn a_truncated_or_corrupt_bare_stream_names_the_byte() {
    let command = |kind: u32, size: u32| {
        Header {
            kind: CommandType(kind),
            size,
            ..Header::default()
        }
        .as_bytes()
        .to_vec()
    };
    let good = command(CommandType::RELEASE.0, 24).repeat(3);
    let after_good = |bad: &[u8]| replay_bytes(&[&good, bad, &good].concat());
    replay_bytes(&good[..60]).assert_failed(&["at byte 48:", "ends within a command's header"]);
    after_good(&command(CommandType::RELEASE.0, 1 << 30))
        .assert_failed(&["at byte 72:", "ends within a command"]);
    after_good(&command(0xff00_4c06, 25)).assert_failed(&["at byte 72:", "size as 25"]);
    after_good(&command(0xff00_4c06, 24))
        .assert_failed(&["at byte 72:", "DeviceContext.Draw is malformed"]);
    replay_bytes(&[]).assert_failed(&["ends at byte 0", "--texture"]);

    // This one is only found by the host, which also says why.
    let outcome = after_good(&command(0x0009_0000, 24));
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("0x90000 is unknown"),
        "{}",
        outcome.stderr
    );
    assert!(outcome.stderr.contains("at byte 72:"), "{}", outcome.stderr);
}

#[test]
fn a_missing_file_or_texture_is_an_error() {
    replay(Path::new("no-such-file"), &[])
        .0
        .assert_failed(&["cannot open no-such-file"]);
    let (outcome, _) = replay(&first_format(), &["--texture", "4096"]);
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("no 2D texture with the id 4096"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_driver_that_is_slow_to_exit_is_not_waited_for_and_the_status_and_output_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let replay_to = |png: &str| {
        let mut command = despina(["replay", "--png", png]);
        let _gpu = use_gpu_that_holds_up_exit(&mut command);
        run(command.arg(first_format()).current_dir(&folder))
    };
    let outcome = replay_to("out.png");
    outcome.assert_passed();
    assert!(outcome.stdout.starts_with("played "));
    assert_shows_cubes(read_png(&folder.path().join("out.png")));
    replay_to("missing/out.png").assert_failed(&["missing/out.png"]);
}
