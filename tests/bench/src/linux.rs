//! `uefi` and `disk`: stock firmware starts Linux from NVMe, and Linux reads a second disk. QEMU
//! does the same.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::figure::Figure;
use crate::launch::{Running, despina, qemu};
use crate::settings::{MissingPrerequisite, Settings, require_kvm};

const FIRMWARE: &str = "/usr/share/AAVMF/AAVMF_CODE.fd";
const VARIABLES: &str = "/usr/share/AAVMF/AAVMF_VARS.fd";
const DISKS: [&str; 2] = ["disk.qcow2", "data.qcow2"];
const CPUS: u8 = 2;

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    let guest = settings
        .guest
        .as_deref()
        .filter(|_| ARCH == "aarch64" && Path::new(FIRMWARE).exists());
    let guest = guest.ok_or_else(|| {
        MissingPrerequisite("it needs an ARM64 host with Debian's firmware, and --guest".to_owned())
    })?;
    require_kvm()?;
    let folder = TempDir::new()?;
    let folder = folder.path();
    let mut ours = despina(settings, folder, CPUS, &DISKS)?;
    let mut theirs = qemu(folder, CPUS, &DISKS)?;
    ours.args(["--firmware", FIRMWARE, "--vars=vars.fd"]);
    theirs.args([
        "-drive",
        &format!("if=pflash,format=raw,readonly=on,file={FIRMWARE}"),
    ]);
    // Despina has a boot framebuffer, and does not wait at the firmware's menu.
    theirs.args([
        "-drive",
        "if=pflash,format=raw,file=vars.fd",
        "-device",
        "ramfb",
        "-boot",
        "menu=on,splash-time=0",
    ]);

    let mut samples: [Vec<[f64; 2]>; 3] = Default::default();
    for _ in 0..settings.count(3, 1) {
        let ours = boot(&mut ours, guest, folder)?;
        let theirs = boot(&mut theirs, guest, folder).context("in QEMU")?;
        for (index, pairs) in samples.iter_mut().enumerate() {
            pairs.push([ours[index], theirs[index]]);
        }
    }
    let median = |index: usize, unit| Figure::of_pairs(&samples[index], 0.5, unit);
    Ok(vec![
        median(0, "s"),
        median(1, "reads/s").and("one at a time", median(2, "reads/s")),
    ])
}

/// Returns the seconds until init, and the reads a second with several and with one under way.
fn boot(command: &mut Command, guest: &Path, folder: &Path) -> Result<[f64; 3]> {
    for (from, to) in DISKS
        .map(|name| (guest.join(name), name))
        .into_iter()
        .chain([(VARIABLES.into(), "vars.fd")])
    {
        fs::copy(&from, folder.join(to))
            .with_context(|| format!("cannot copy {}", from.display()))?;
    }
    let mut running = Running::launch(command)?;
    let (time, _) = running.await_line("init has started")?;
    let mut rate = || anyhow::Ok(running.await_line("reads a second:")?.1.parse::<f64>()?);
    Ok([time.as_secs_f64(), rate()?, rate()?])
}
