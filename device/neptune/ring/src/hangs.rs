//! Decides when work that makes no progress has hung.
//!
//! Work hangs when it has shown no sign of life for the time limit. Slow work that does show one,
//! such as a long compilation, gets [`PATIENCE`] times as long.
//!
//! | Work | Its sign of life |
//! |---|---|
//! | A submission on a GPU | None |
//! | A submission on a software GPU, which compiles as it draws | The process touches new memory |
//! | A call, or a flush that a library's threads work on | The process uses the CPU |

#![expect(unsafe_code, reason = "the standard library has no `getrusage`")]

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use despina_renderer::{Failure, FailureKind, PendingWork};

const PATIENCE: u32 = 10;
/// A shader that only runs causes no page faults, and a compiler thousands.
const MIN_PAGE_FAULTS: i64 = 16;
/// The process is using the CPU if it has had one core for this fraction of the time.
const MIN_CPU_DIVISOR: u32 = 10;

/// The kinds of work that can hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WorkKind {
    Submission,
    Flush,
    Call,
    Job,
}

/// The same work is the same value from one tick to the next.
pub(crate) type Work = (WorkKind, PendingWork);

/// What the process has used since it started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    cpu_time: Duration,
    page_faults: i64,
}

impl Usage {
    pub(crate) fn now() -> Self {
        // SAFETY: the struct is all integers, and the call only writes to it.
        let usage = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let duration = |time: libc::timeval| {
            Duration::from_secs(time.tv_sec.unsigned_abs())
                + Duration::from_micros(time.tv_usec.unsigned_abs())
        };
        Self {
            cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
            page_faults: usage.ru_minflt + usage.ru_majflt,
        }
    }
}

/// For how long a piece of work has been seen.
#[derive(Clone, Copy, Default)]
struct Age {
    total: Duration,
    since_sign_of_life: Duration,
}

/// Follows the work that is pending from tick to tick.
pub(crate) struct HangDetector {
    time_limit: Duration,
    draws_on_cpu: bool,
    usage: Usage,
    ages: HashMap<Work, Age>,
}

impl HangDetector {
    pub(crate) fn new(time_limit: Duration, draws_on_cpu: bool) -> Self {
        Self {
            time_limit,
            draws_on_cpu,
            usage: Usage::default(),
            ages: HashMap::new(),
        }
    }

    /// Takes all that is pending, `elapsed` after the last tick. Returns the work that has hung.
    pub(crate) fn tick(
        &mut self,
        elapsed: Duration,
        usage: Usage,
        pending: &[Work],
    ) -> Option<Failure> {
        let before = mem::replace(&mut self.usage, usage);
        let uses_cpu = usage.cpu_time.saturating_sub(before.cpu_time) > elapsed / MIN_CPU_DIVISOR;
        let compiles =
            self.draws_on_cpu && usage.page_faults - before.page_faults >= MIN_PAGE_FAULTS;

        self.ages.retain(|work, _| pending.contains(work));
        let is_gpu_slow = self.ages.keys().any(|work| work.0 == WorkKind::Submission);

        for &(kind, work) in pending {
            let Some(age) = self.ages.get_mut(&(kind, work)) else {
                self.ages.insert((kind, work), Age::default());
                continue;
            };
            let is_alive = match kind {
                WorkKind::Submission => compiles,
                // This work may be waiting for the GPU, which is not its fault.
                _ if is_gpu_slow => {
                    *age = Age::default();
                    continue;
                }
                _ => uses_cpu,
            };

            age.total += elapsed;
            age.since_sign_of_life += elapsed;
            if is_alive {
                age.since_sign_of_life = Duration::ZERO;
            }
            if age.since_sign_of_life >= self.time_limit
                || age.total >= self.time_limit.saturating_mul(PATIENCE)
            {
                return Some(Failure {
                    kind: FailureKind::Hang(age.total),
                    context: work.context,
                });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use despina_renderer::ContextId;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn work(kind: WorkKind, serial: u64, context: u32) -> Work {
        let context = Some(ContextId(context));
        (kind, PendingWork { serial, context })
    }

    /// The second in which work hangs under a limit of five, and whose it is.
    fn first_hang(
        draws_on_cpu: bool,
        each_second: Usage,
        pending: impl Fn(u64) -> Vec<Work>,
    ) -> Option<(u32, u32)> {
        let mut detector = HangDetector::new(5 * SECOND, draws_on_cpu);
        (0..200).find_map(|second| {
            let usage = Usage {
                cpu_time: each_second.cpu_time * second,
                page_faults: each_second.page_faults * i64::from(second),
            };
            let failure = detector.tick(SECOND, usage, &pending(second.into()))?;
            Some((second, failure.context?.0))
        })
    }

    const ASLEEP: Usage = Usage {
        cpu_time: Duration::ZERO,
        page_faults: 0,
    };
    const LOOPING: Usage = Usage {
        cpu_time: SECOND,
        page_faults: 0,
    };
    const COMPILING: Usage = Usage {
        cpu_time: SECOND,
        page_faults: 1000,
    };

    #[test]
    fn a_submission_hangs_at_the_limit_unless_a_software_gpu_is_compiling() {
        let stuck = |_| vec![work(WorkKind::Submission, 1, 7)];
        assert_eq!(first_hang(false, COMPILING, stuck), Some((5, 7)));
        assert_eq!(first_hang(true, LOOPING, stuck), Some((5, 7)));
        assert_eq!(first_hang(true, COMPILING, stuck), Some((50, 7)));
    }

    #[test]
    fn a_call_hangs_at_the_limit_unless_the_process_is_busy() {
        let stuck = |_| vec![work(WorkKind::Call, 1, 7)];
        assert_eq!(first_hang(false, ASLEEP, stuck), Some((5, 7)));
        assert_eq!(first_hang(false, LOOPING, stuck), Some((50, 7)));
    }

    #[test]
    fn a_slow_gpu_is_no_hang_and_a_call_that_waits_for_it_is_never_blamed() {
        let waiting = work(WorkKind::Call, 1, 8);
        let slow = |second| vec![waiting, work(WorkKind::Submission, second / 5, 7)];
        assert_eq!(first_hang(true, LOOPING, slow), None);

        let stuck = |_| vec![waiting, work(WorkKind::Submission, 1, 7)];
        assert_eq!(first_hang(false, ASLEEP, stuck), Some((5, 7)));
    }
}
