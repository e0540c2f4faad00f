//! Fuzz targets. A case may end its own context, but never crashes or hangs the host, or harms
//! another context.

mod mutation;
mod on_dxvk;
mod on_vkd3d;
mod own_scenes;
mod random_calls;
mod scenes;
mod transport;

use std::env::consts::ARCH;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use despina_test_support::{TestGuest, eventually, in_own_process, needs};

/// A target counts threads, and a crash should not take other tests with it.
fn alone(target: impl FnOnce()) {
    alone_with(|_| (), target);
}

/// A mutant could hang a real GPU, and with it every other program that uses it.
pub(crate) fn alone_on_lavapipe(target: impl FnOnce()) {
    let [plain, for_this_cpu] = ["", &format!(".{ARCH}")]
        .map(|cpu| PathBuf::from(format!("/usr/share/vulkan/icd.d/lvp_icd{cpu}.json")));
    let manifest = if plain.exists() { plain } else { for_this_cpu };
    if needs("lavapipe", manifest.exists()) {
        // Older loaders know only the second name.
        alone_with(
            |command| {
                _ = command
                    .env("VK_DRIVER_FILES", &manifest)
                    .env("VK_ICD_FILENAMES", &manifest)
            },
            target,
        );
    }
}

fn alone_with(prepare: impl FnOnce(&mut Command), target: impl FnOnce()) {
    in_own_process(prepare, || {
        env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("off")).init();
        target();
    });
}

fn threads_of_contexts() -> usize {
    let names = fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .map(|it| fs::read_to_string(it.path().join("comm")));
    names
        .flatten()
        .filter(|name| name.starts_with("npt-") && !name.starts_with("npt-watchdog"))
        .count()
}

/// Runs a case that ends its process. Then every request must get its answer, and every thread end.
fn leaving_nothing<T>(guest: &TestGuest, case: impl FnOnce() -> T) -> T {
    guest.adapter.wait_until_idle().unwrap();
    let threads = threads_of_contexts();
    let usage = guest.machine.hardware.gpu.usage();
    let outcome = case();
    guest.adapter.wait_until_idle().unwrap();
    assert_eq!(guest.machine.hardware.gpu.usage(), usage);
    eventually("the context's threads end", || {
        threads_of_contexts() <= threads
    });
    outcome
}
