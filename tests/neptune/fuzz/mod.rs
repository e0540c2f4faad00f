//! Fuzz targets. A case may end its own context, but never crashes or hangs the host, or harms another context.

mod mutation;
mod on_dxvk;
mod own_scenes;
mod random_calls;
mod scenes;
mod transport;

use std::fs;

use despina_test_support::{Rig, eventually, in_own_process};

/// A target counts threads, and a crash should not take other tests with it.
fn alone(target: impl FnOnce()) {
    in_own_process(
        |_| (),
        || {
            env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("off")).init();
            target();
        },
    );
}

fn threads_of_contexts() -> usize {
    let names = fs::read_dir("/proc/self/task").unwrap().flatten().map(|it| fs::read_to_string(it.path().join("comm")));
    names.flatten().filter(|name| name.starts_with("npt-") && !name.starts_with("npt-watchdog")).count()
}

/// Runs a case that ends its process. Then every request must get its answer, and every thread end.
fn leaving_nothing<T>(rig: &Rig, case: impl FnOnce() -> T) -> T {
    rig.adapter.settle().unwrap();
    let (threads, usage) = (threads_of_contexts(), rig.machine.hardware.gpu.usage());
    let outcome = case();
    rig.adapter.settle().unwrap();
    assert_eq!(rig.machine.hardware.gpu.usage(), usage);
    eventually("the context's threads end", || threads_of_contexts() <= threads);
    outcome
}
