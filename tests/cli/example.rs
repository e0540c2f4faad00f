//! The example hypervisor.

use std::path::Path;
use std::process::Command;

use despina_test_support::{has_kvm, needs, read_png};

use crate::{assert_shows_cubes, run};

#[test]
fn it_renders_a_neptune_frame_on_virtio_mmio() {
    let example = Path::new(env!("CARGO_BIN_EXE_despina")).with_file_name("examples/hypervisor");
    if !has_kvm()
        || !needs(
            "the example, which `cargo test --workspace` builds",
            example.exists(),
        )
    {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let outcome = run(Command::new(example).arg(folder.path().join("frame.png")));
    outcome.assert_passed();
    assert!(outcome.stdout.contains("PASSED"), "{}", outcome.stdout);
    assert_shows_cubes(read_png(&folder.path().join("frame.png")));
}
