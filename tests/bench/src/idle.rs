//! `idle` and `desktop-memory`: what 30 programs cost that each have a device, and do nothing.

use std::time::Duration;
use std::{fs, process, thread};

use anyhow::{Context, Result};
use despina_driver::neptune::{Device, Process};

use crate::figure::Figure;
use crate::ring::ask;
use crate::settings::{Settings, simulate};

const PROGRAMS: usize = 30;

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    let supervisor = settings.supervisor()?;
    let child = supervisor
        .process_id()
        .context("the renderer has no process")?;
    let processes = [process::id(), child];
    let (_machine, adapter) = simulate(supervisor.renderers())?;
    let memory_with_none = memory(processes)?;

    let mut devices = Vec::new();
    for _ in 0..PROGRAMS {
        let mut device = Device::new(&Process::start(&adapter)?)?;
        device.finish_frame()?;
        devices.push(device);
    }
    thread::sleep(Duration::from_secs(1));

    let period = Duration::from_secs(settings.count(10, 1).into());
    let before = cpu_time(processes)?;
    thread::sleep(period);
    let used = cpu_time(processes)?.saturating_sub(before);
    let memory = memory(processes)?;
    devices.iter_mut().try_for_each(ask)?;

    Ok(vec![
        Figure::new(used.div_duration_f64(period), 1.0, "cores"),
        Figure::new(memory, memory_with_none, "MiB"),
    ])
}

/// How long the threads that the processes now have have run for.
fn cpu_time(processes: [u32; 2]) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for process in processes {
        for thread in fs::read_dir(format!("/proc/{process}/task"))? {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            let nanoseconds = statistics.split(' ').next().unwrap_or_default();
            total += Duration::from_nanos(nanoseconds.parse()?);
        }
    }
    Ok(total)
}

/// The resident MiB of the processes together. What both have mapped counts twice.
fn memory(processes: [u32; 2]) -> Result<f64> {
    let mut total = 0.0;
    for process in processes {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kib = line
            .context("a process has no size")?
            .trim_end_matches("kB");
        total += kib.trim().parse::<f64>()? / 1024.0;
    }
    Ok(total)
}
