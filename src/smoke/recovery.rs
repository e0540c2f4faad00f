//! The host's part in the recovery scene: causes faults, and checks how soon the guest draws again
//! and that nothing is left behind.

use std::fs;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use despina_supervisor::Supervisor;
use despina_test_image::{Fault, Faults};
use despina_vmm::{MachineHandle, Request};
use rustix::param::page_size;
use rustix::process::{Pid, Signal, kill_process};

use crate::values::size::MIB;

/// By this many faults, every cache and pool has its full size.
const WARM_UP_FAULTS: u64 = 5;
const MAX_MEMORY_GROWTH: u64 = 32 * MIB;
const MAX_FILE_GROWTH: usize = 8;

/// What the guest has just said.
pub(super) enum Step {
    Fault(Fault),
    Drawn { faults: u64 },
}

/// What a scene that has passed has shown.
pub(super) struct Summary {
    pub(super) recoveries: u64,
    /// The longest time to a right frame, beyond the time limit where that applies.
    pub(super) slowest: Duration,
    /// How much more memory the two processes had at the end than after the first few faults.
    pub(super) memory_growth: u64,
}

/// The faults to cause. A real GPU is never hung, as the host's desktop may be on it.
pub(super) fn faults(supervisor: &Supervisor, kills: u64) -> Faults {
    let is_lavapipe = supervisor
        .adapter()
        .is_some_and(|name| name.starts_with("llvmpipe"));
    let first = if is_lavapipe {
        Fault::Hang
    } else {
        Fault::Freeze
    };
    Faults { first, kills }
}

/// The thread that follows the guest's steps.
pub(super) struct Tester(JoinHandle<Result<Summary>>);

impl Tester {
    /// A right frame must come within `max_delay` of when the renderer can be known to have failed.
    /// If a check fails, the machine is stopped.
    pub(super) fn start(
        supervisor: Supervisor,
        max_delay: Duration,
        machine: MachineHandle,
    ) -> Result<(Self, Sender<Step>)> {
        let (sender, steps) = mpsc::channel();
        let work = move || {
            follow(&supervisor, max_delay, &steps).inspect_err(|_| machine.send(Request::Stop))
        };
        let thread = thread::Builder::new()
            .name("faults".to_owned())
            .spawn(work)?;
        Ok((Self(thread), sender))
    }

    /// Call this once the sender has been dropped.
    pub(super) fn finish(self) -> Result<Summary> {
        self.0
            .join()
            .map_err(|_| anyhow!("the tester has panicked"))?
    }
}

fn follow(supervisor: &Supervisor, max_delay: Duration, steps: &Receiver<Step>) -> Result<Summary> {
    let mut summary = Summary {
        recoveries: 0,
        slowest: Duration::ZERO,
        memory_growth: 0,
    };
    let mut known_by = Instant::now();
    let mut after_warm_up = None;

    for step in steps {
        match step {
            Step::Fault(fault) => known_by = Instant::now() + cause(fault, supervisor)?,
            Step::Drawn { faults } => {
                let delay = known_by.elapsed();
                log::info!("recovery {faults} took {delay:.2?}");
                ensure!(
                    delay <= max_delay,
                    "recovery {faults} took {delay:.1?}. On a slow host, raise --recovery-time"
                );
                summary.slowest = summary.slowest.max(delay);

                summary.recoveries = supervisor.recoveries();
                ensure!(
                    summary.recoveries == faults,
                    "{faults} faults led to {} recoveries",
                    summary.recoveries
                );
                if faults >= WARM_UP_FAULTS {
                    let usage = Usage::now(supervisor)?;
                    summary.memory_growth =
                        usage.growth_since(after_warm_up.get_or_insert(usage))?;
                }
            }
        }
    }
    ensure!(
        summary.memory_growth <= MAX_MEMORY_GROWTH,
        "the recoveries left {} MiB behind",
        summary.memory_growth / MIB
    );
    Ok(summary)
}

/// Returns how long the supervisor needs in order to know of the fault.
fn cause(fault: Fault, supervisor: &Supervisor) -> Result<Duration> {
    let (signal, time_to_notice) = match fault {
        Fault::Hang => return Ok(supervisor.time_limit()),
        Fault::Freeze => (Signal::STOP, supervisor.time_limit()),
        Fault::Crash => (Signal::ABORT, Duration::ZERO),
        Fault::Kill => (Signal::KILL, Duration::ZERO),
    };
    let child = Pid::from_raw(child_id(supervisor)?.cast_signed()).context("it has no id")?;
    kill_process(child, signal)?;
    Ok(time_to_notice)
}

fn child_id(supervisor: &Supervisor) -> Result<u32> {
    supervisor
        .process_id()
        .context("the renderer has no process")
}

/// What this process and the renderer's hold.
#[derive(Clone, Copy)]
struct Usage {
    resident_bytes: u64,
    own_files: usize,
}

impl Usage {
    fn now(supervisor: &Supervisor) -> Result<Self> {
        let child = child_id(supervisor)?.to_string();
        Ok(Self {
            resident_bytes: resident_bytes("self")? + resident_bytes(&child)?,
            own_files: fs::read_dir("/proc/self/fd")?.count(),
        })
    }

    fn growth_since(&self, earlier: &Self) -> Result<u64> {
        ensure!(
            self.own_files <= earlier.own_files + MAX_FILE_GROWTH,
            "the recoveries left {} files open",
            self.own_files - earlier.own_files
        );
        Ok(self.resident_bytes.saturating_sub(earlier.resident_bytes))
    }
}

fn resident_bytes(process: &str) -> Result<u64> {
    let sizes = fs::read_to_string(format!("/proc/{process}/statm"))?;
    let pages: u64 = sizes.split(' ').nth(1).unwrap_or_default().parse()?;
    Ok(pages * page_size() as u64)
}
