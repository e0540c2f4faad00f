//! Catches the failures that a case cannot report itself, and names their seed.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};
use std::{env, fs, io, panic, process, thread};

const LONGEST_CASE: Duration = Duration::from_secs(120);
const MOST_RESIDENT_KIB: u64 = 8 << 20;

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Case {
    seed: u64,
    start: Instant,
}

/// Runs cases, while a thread ends the process if one takes too long or too much memory.
pub(crate) struct Watchdog {
    case: Arc<Mutex<Option<Case>>>,
    /// Holds the newest seed, for when a signal leaves no chance to print it.
    seed_file: Option<File>,
}

impl Watchdog {
    pub(crate) fn start() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                HAS_PANICKED.store(true, Ordering::Relaxed);
                report(panic);
            }));
        });
        let case = Arc::default();
        let watched = Arc::downgrade(&case);
        let name = thread::current().name().unwrap_or("a target").to_owned();
        thread::spawn(move || enforce_limits(&watched, &name));
        Self {
            case,
            seed_file: env::var_os("DESPINA_FUZZ_TRAIL").map(|path| File::create(path).unwrap()),
        }
    }

    pub(crate) fn run_case(&self, seed: u64, case: impl FnOnce()) {
        *self.case.lock().unwrap() = Some(Case {
            seed,
            start: Instant::now(),
        });
        if let Some(seed_file) = &self.seed_file {
            seed_file
                .write_all_at(format!("{seed:20}\n").as_bytes(), 0)
                .unwrap();
        }
        let returned = panic::catch_unwind(panic::AssertUnwindSafe(case)).is_ok();
        assert!(
            returned && !HAS_PANICKED.load(Ordering::Relaxed),
            "a thread panicked: DESPINA_FUZZ_SEED={seed}"
        );
    }
}

fn enforce_limits(watched: &Weak<Mutex<Option<Case>>>, name: &str) {
    while let Some(case) = watched.upgrade().map(|case| *case.lock().unwrap()) {
        let failure = match case {
            Some(case) if case.start.elapsed() > LONGEST_CASE => Some(("hangs", case.seed)),
            Some(case) if resident_kib() > MOST_RESIDENT_KIB => {
                Some(("takes too much memory", case.seed))
            }
            _ => None,
        };
        if let Some((what, seed)) = failure {
            // The test harness would hide `eprintln!`.
            let _ = writeln!(io::stderr(), "{name} {what}: DESPINA_FUZZ_SEED={seed}");
            process::abort();
        }
        thread::sleep(Duration::from_millis(200));
    }
}

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}
