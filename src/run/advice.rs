//! Says at start-up what would keep a guest from being seen, or Windows from booting or from
//! installing.

use std::path::Path;

use anyhow::Result;
use despina_firmware::descriptors::{Firmware, SecureBoot};
use despina_vmm::{Hardware, Machine};

use crate::settings::{Place, Settings};

pub(super) fn if_unseen(settings: &Settings) {
    let is_scripted = settings.control.is_some()
        || settings.png.is_some()
        || settings.serial != Some(Place::NONE);
    if settings.viewers.leave_the_screen_unseen() && !is_scripted {
        log::warn!("there is no desktop for a window. To see the guest, add --vnc");
    }
}

pub(super) fn for_new_tpm(disk: &Path) {
    log::warn!(
        "{} is new to Despina, and gets a new TPM. If it has one elsewhere, name swtpm's folder with --tpm-state",
        disk.display()
    );
}

pub(super) fn for_windows(
    settings: &Settings,
    hardware: &Hardware,
    firmware: Option<&Firmware>,
) -> Result<()> {
    Machine::host_shortcomings()?
        .into_iter()
        .for_each(|lack| log::warn!("{lack}"));
    if settings.cdrom.is_empty() {
        return Ok(());
    }
    let needs = [
        (hardware.cpus.get() >= 2, "2 CPUs"),
        (hardware.ram_size >= 4 << 30, "4G of memory"),
        (
            hardware
                .disks
                .iter()
                .any(|drive| drive.disk.size() >= 64_000_000_000),
            "a disk of 64G",
        ),
        (hardware.tpm.is_some(), "a TPM"),
        (
            firmware.is_some_and(|firmware| firmware.secure_boot != Some(SecureBoot::Off)),
            "firmware with Secure Boot",
        ),
    ];
    let unmet: Vec<_> = needs
        .into_iter()
        .filter_map(|(is_met, need)| (!is_met).then_some(need))
        .collect();
    if !unmet.is_empty() {
        log::warn!(
            "Windows 11's Setup would refuse this machine, as it needs {}",
            unmet.join(", ")
        );
    }
    Ok(())
}
