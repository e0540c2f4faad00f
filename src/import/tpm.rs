//! The TPM, whose state may hold BitLocker's key. QEMU is only told of swtpm's socket, so we look
//! for the state.

use std::env;
use std::path::{self, PathBuf};

use super::command_line::CommandLine;
use super::configuration::Configuration;

/// What swtpm keeps in its folder, for a TPM 2.0.
const STATE_FILE: &str = "tpm2-00.permall";

const SUSPEND: &str = "suspend BitLocker under QEMU first, or have its recovery key at hand";

pub(super) fn import(line: &mut CommandLine, configuration: &mut Configuration) {
    let devices = line.take_if(|option| {
        option
            .device()
            .is_some_and(|family| family.starts_with("tpm-"))
    });
    let backend = line.take_last("tpmdev");
    if devices.is_empty() && backend.is_none() {
        return configuration.set("tpm", "off");
    }
    if let Some(backend) = &backend
        && backend.subject != "emulator"
    {
        let reason = format!(
            "its keys cannot leave the host's TPM. To go on with a new one, {SUSPEND}; then take \
             it out"
        );
        return configuration.report.refuse(&backend.label(), reason);
    }
    configuration.set("tpm", "on");

    let chardev =
        backend.and_then(|backend| line.find("chardev", backend.properties.get("chardev")?));
    let socket = chardev
        .and_then(|chardev| chardev.properties.get("path"))
        .unwrap_or_default();
    carry_over_state(socket, configuration);
}

/// Names the state of the swtpm on this socket if it can be found, and says what the user must
/// check.
fn carry_over_state(socket: &str, configuration: &mut Configuration) {
    let folder = likely_folder(socket, configuration.get("uuid"));
    let found = folder
        .as_ref()
        .filter(|folder| folder.join(STATE_FILE).is_file());

    let task = if let Some(folder) = found.and_then(|folder| folder.to_str()) {
        configuration.set_path("tpm-state", folder);
        format!(
            "check that {folder} is this guest's TPM. The firmware measures another machine, so \
             {SUSPEND}"
        )
    } else if socket.contains("/qemu-server/") {
        format!(
            "Proxmox's tpmstate0 is a volume, which tpm-state cannot name, so the guest gets a NEW \
             TPM: {SUSPEND}"
        )
    } else {
        let hint = folder
            .map(|folder| format!(" (perhaps {})", folder.display()))
            .unwrap_or_default();
        format!(
            "set tpm-state to swtpm's folder, which holds {STATE_FILE}{hint}, or the guest gets a \
             NEW TPM. Either way, {SUSPEND}"
        )
    };
    configuration.report.add_task(task);
}

/// libvirt names the folder after the machine's UUID. Scripts tend to put the socket in the folder
/// itself.
fn likely_folder(socket: &str, uuid: Option<&str>) -> Option<PathBuf> {
    if let Some(uuid) = uuid.filter(|_| socket.contains("/libvirt/")) {
        let is_system = socket.starts_with("/run/libvirt/") || socket.starts_with("/var/");
        let root = match env::home_dir() {
            Some(home) if !is_system => home.join(".config/libvirt/qemu/swtpm"),
            _ => PathBuf::from("/var/lib/libvirt/swtpm"),
        };
        return Some(root.join(uuid).join("tpm2"));
    }
    Some(path::absolute(socket).ok()?.parent()?.to_owned())
}
