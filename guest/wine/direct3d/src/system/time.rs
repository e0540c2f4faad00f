//! The clock, and waiting.

use core::hint;
use core::time::Duration;

use windows::Win32::System::Performance::QueryPerformanceCounter;
use windows::Win32::System::Threading::SwitchToThread;
use windows_core::link;

/// Wine's performance counter and Windows's delays both count in these.
const NANOSECONDS_PER_TICK: u64 = 100;

link!("ntdll.dll" "system" fn NtDelayExecution(is_alertable: bool, ticks: *const i64) -> i32);

pub(crate) fn performance_counter() -> i64 {
    let mut ticks = 0;
    // SAFETY: the pointer is to a counter.
    let _ = unsafe { QueryPerformanceCounter(&mut ticks) };
    ticks
}

pub(crate) fn from_ticks(ticks: i64) -> Duration {
    Duration::from_nanos(ticks.cast_unsigned() * NANOSECONDS_PER_TICK)
}

/// The time since some fixed moment.
pub(crate) fn now() -> Duration {
    from_ticks(performance_counter())
}

/// Unlike `Sleep`, this can be shorter than a millisecond.
pub(crate) fn sleep(duration: Duration) {
    let ticks =
        i64::try_from(duration.as_nanos() / u128::from(NANOSECONDS_PER_TICK)).unwrap_or(i64::MAX);
    // SAFETY: the pointer is to a time. A negative one is relative.
    unsafe { NtDelayExecution(false, &-ticks) };
}

/// Pauses between looks at shared memory, for longer the longer the wait has been.
#[derive(Default)]
pub(crate) struct Backoff {
    pauses: u32,
}

impl Backoff {
    /// Most replies come within a few microseconds, sooner than a system call would return.
    const SPINS: u32 = 1000;
    /// The host's thread may need this very CPU.
    const YIELDS: u32 = 50;
    const SLEEP_STEP: Duration = Duration::from_micros(20);
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);

    /// Returns whether it slept.
    pub(crate) fn pause(&mut self) -> bool {
        self.pauses = self.pauses.saturating_add(1);
        let sleeps = self.pauses.saturating_sub(Self::SPINS + Self::YIELDS);
        if self.pauses <= Self::SPINS {
            hint::spin_loop();
        } else if sleeps == 0 {
            // SAFETY: the function takes nothing.
            let _ = unsafe { SwitchToThread() };
        } else {
            sleep(Self::LONGEST_SLEEP.min(Self::SLEEP_STEP * sleeps));
        }
        sleeps > 0
    }
}
