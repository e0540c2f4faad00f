//! A fuzz target is a test whose name starts with `fuzz_`, and which calls [`fuzz`].
//!
//! Each case makes its input from a seed, usually by mutating valid traffic, so its number is all
//! that repeats it.

mod mutate;
mod watch;

use std::env;
use std::time::{Duration, Instant};

pub use fastrand::Rng;
pub use mutate::{awkward_u32, awkward_u64, mutate_bytes, mutate_list, mutate_text, mutate_words};
use watch::Watch;

/// Runs `quick_count` cases, or as many as `DESPINA_FUZZ_CASES` or `DESPINA_FUZZ_SECONDS` ask for,
/// with the seeds from `DESPINA_FUZZ_SEED` up. A case fails by panicking on any thread, by hanging,
/// or by using too much memory.
pub fn fuzz(quick_count: u64, mut case: impl FnMut(&mut Rng)) {
    let first = setting("DESPINA_FUZZ_SEED").unwrap_or(0);
    let duration = setting("DESPINA_FUZZ_SECONDS").map(Duration::from_secs);
    let count = setting("DESPINA_FUZZ_CASES").unwrap_or(if duration.is_some() {
        u64::MAX
    } else {
        quick_count
    });
    let watch = Watch::start();
    let start = Instant::now();
    let mut done = 0_u64;
    while done < count && duration.is_none_or(|duration| start.elapsed() < duration) {
        let seed = first.wrapping_add(done);
        watch.over(seed, || case(&mut Rng::with_seed(seed)));
        done += 1;
    }
    println!(
        "{done} cases from seed {first} passed in {} s",
        start.elapsed().as_secs()
    );
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| {
        text.parse()
            .unwrap_or_else(|error| panic!("{name}: {error}"))
    })
}
