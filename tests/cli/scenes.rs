//! Recorded scenes, each beside the picture that stock DXVK drew for it on lavapipe.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use despina_neptune::{Backend, BackendOptions};
use despina_test_support::{read_png, reference_data};

use crate::replay::replay;

/// A GPU filters and rounds in its own way. So many of its pixels may be off by more than a little.
const SHARE_THAT_MAY_DIFFER: f64 = 0.02;
const A_LITTLE: u8 = 8;

fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files
}

/// Whether the renderer here is the one that drew the pictures.
fn is_reference_renderer() -> bool {
    let backend = Backend::load(&BackendOptions::default()).unwrap();
    cfg!(target_arch = "x86_64") && backend.adapter_name().starts_with("llvmpipe")
}

#[track_caller]
fn assert_replays_to_its_picture(scene: &Path, flags: &[&str]) {
    let expected = read_png(&scene.with_extension("png"));
    let colours: HashSet<_> = expected.pixels.iter().collect();
    assert!(colours.len() > 2, "{} is blank", scene.display());

    let (outcome, picture) = replay(scene, flags);
    outcome.assert_passed();
    let mut picture = picture.unwrap();
    if expected.pixels.iter().all(|pixel| pixel[3] == u8::MAX) {
        // A picture of what was presented has no alpha, as a screen ignores it.
        for pixel in &mut picture.pixels {
            pixel[3] = u8::MAX;
        }
    }
    if is_reference_renderer() {
        let share = picture.difference(&expected, 0);
        assert_eq!(share, 0.0, "{}", scene.display());
    } else {
        let share = picture.difference(&expected, A_LITTLE);
        assert!(
            share < SHARE_THAT_MAY_DIFFER,
            "{}: {share}",
            scene.display()
        );
    }
}

#[test]
fn our_own_scenes_replay_to_their_pictures() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenes");
    let scenes = files_with_extension(&folder, "capture");
    assert_eq!(scenes.len(), 6);
    for scene in scenes {
        assert_replays_to_its_picture(&scene, &[]);
    }
}

#[test]
fn upstreams_scenes_replay_to_their_pictures() {
    let Some(data) = reference_data() else { return };
    let scenes = files_with_extension(&data.join("scenes"), "npt");
    assert!(scenes.len() >= 9, "there are only {scenes:?}");
    for scene in scenes {
        assert_replays_to_its_picture(&scene, &["--texture", "4096"]);
    }
}
