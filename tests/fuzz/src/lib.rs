//! A fuzz target is a test whose name starts with `fuzz_`, and which calls [`fuzz`].
//!
//! Each case makes its input from a seed, usually by mutating valid traffic, so its number is all
//! that repeats it. `mutate` has the mutations, and `watchdog` catches hangs and other threads'
//! panics.

mod mutate;
mod watchdog;

use std::env;
use std::time::{Duration, Instant};

pub use fastrand::Rng;
pub use mutate::{awkward_u32, awkward_u64, mutate_bytes, mutate_list, mutate_text, mutate_words};
use watchdog::Watchdog;

/// Runs `quick_count` cases, or as many as `DESPINA_FUZZ_CASES` or `DESPINA_FUZZ_SECONDS` ask for,
/// with the seeds from `DESPINA_FUZZ_SEED` up. A case fails by panicking on any thread, by hanging,
/// or by using too much memory.
pub fn fuzz(quick_count: u64, mut case: impl FnMut(&mut Rng)) {
    let first = number_from_env("DESPINA_FUZZ_SEED").unwrap_or(0);
    let duration = number_from_env("DESPINA_FUZZ_SECONDS").map(Duration::from_secs);
    let count = match (number_from_env("DESPINA_FUZZ_CASES"), duration) {
        (Some(count), _) => count,
        (None, Some(_)) => u64::MAX,
        (None, None) => quick_count,
    };

    let watchdog = Watchdog::start();
    let start = Instant::now();
    let mut done = 0_u64;
    while done < count && duration.is_none_or(|duration| start.elapsed() < duration) {
        let seed = first.wrapping_add(done);
        watchdog.run_case(seed, || case(&mut Rng::with_seed(seed)));
        done += 1;
    }
    println!(
        "{done} cases from seed {first} passed in {} s",
        start.elapsed().as_secs()
    );
}

fn number_from_env(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    let number = text
        .parse()
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    Some(number)
}
