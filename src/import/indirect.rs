//! Options that add or change other options: `-readconfig`, `-set` and `-global`.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::option::{QemuOption, device_family};
use super::properties::Properties;
use crate::host::whole_file::{self, TEXT_LIMIT};

/// Proxmox's files for q35 hold only bridges and USB controllers, and are not on the host that a
/// guest moves to.
const PROXMOX_BOARDS: [&str; 3] = [
    "/usr/share/qemu-server/pve-q35.cfg",
    "/usr/share/qemu-server/pve-q35-4.0.cfg",
    "/usr/share/qemu-server/pve-usb.cfg",
];

/// Carries these options out. A `-global` that reaches no `-device` stays, with the one property
/// `DRIVER.PROPERTY`.
pub(super) fn expand(written: Vec<QemuOption>) -> Result<Vec<QemuOption>> {
    let mut options = Vec::new();
    for option in written {
        match option.name.as_str() {
            "readconfig" if PROXMOX_BOARDS.contains(&option.value.as_str()) => {}
            "readconfig" => {
                let context = || {
                    format!(
                        "-readconfig {} may hold disks or restrictions",
                        option.value
                    )
                };
                options.extend(read_config(&option.value).with_context(context)?);
            }
            "set" => apply_set(&option.value, &mut options)?,
            _ => options.push(option),
        }
    }

    let globals: Vec<_> = options
        .extract_if(.., |option| option.name == "global")
        .collect();
    // The last one counts, and each only fills in what is not yet set.
    for global in globals.iter().rev() {
        apply_global(global, &mut options)?;
    }
    Ok(options)
}

/// Reads the options in a file. The file has sections such as `[drive "ID"]`, each with lines of
/// `KEY = "VALUE"`.
fn read_config(path: &str) -> Result<Vec<QemuOption>> {
    let bytes = whole_file::read(Path::new(path), TEXT_LIMIT)?.context("it is too large")?;
    let text = String::from_utf8(bytes).context("it is not UTF-8")?;

    let mut sections: Vec<(&str, Properties)> = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let mut properties = Properties::default();
            if let Some(id) = quoted(heading) {
                properties.set("id", id);
            }
            let group = heading.split_whitespace().next().unwrap_or_default();
            sections.push((group, properties));
        } else if let Some((key, rest)) = line.split_once('=')
            && let Some(value) = quoted(rest)
            && let Some((_, properties)) = sections.last_mut()
        {
            properties.set(key.trim(), value);
        } else {
            bail!("its line {number} cannot be read");
        }
    }

    let as_option = |(group, properties): (&str, Properties)| {
        QemuOption::new(option_of_group(group), &properties.to_string(), properties)
    };
    Ok(sections.into_iter().map(as_option).collect())
}

fn quoted(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once('"')?;
    Some(rest.split_once('"')?.0)
}

fn option_of_group(group: &str) -> &str {
    match group {
        "acpi" => "acpitable",
        "boot-opts" => "boot",
        "memory" => "m",
        "smp-opts" => "smp",
        other => other,
    }
}

/// Applies a `-set`, whose value is `GROUP.ID.KEY=VALUE`.
fn apply_set(setting: &str, options: &mut [QemuOption]) -> Result<()> {
    let (path, value) = setting.split_once('=').unwrap_or_default();
    let [group, id, key] = path.splitn(3, '.').collect::<Vec<_>>()[..] else {
        bail!("-set {setting} is not GROUP.ID.KEY=VALUE");
    };
    let Some(option) = options
        .iter_mut()
        .find(|option| option.name == group && option.has_id(id))
    else {
        bail!("-set {setting} changes a -{group} that no earlier option defines");
    };
    option.properties.set(key, value);
    Ok(())
}

/// Applies a `-global`, whose value is `DRIVER.PROPERTY=VALUE`, or
/// `driver=DRIVER,property=PROPERTY,value=VALUE`.
fn apply_global(global: &QemuOption, options: &mut Vec<QemuOption>) -> Result<()> {
    let long_form = || {
        let properties = &global.properties;
        Some((
            properties.get("driver")?,
            properties.get("property")?,
            properties.get("value")?,
        ))
    };
    let short_form = || {
        let (path, value) = global.value.split_once('=')?;
        let (driver, key) = path.rsplit_once('.')?;
        Some((driver, key, value))
    };
    let (driver, key, value) = long_form()
        .or_else(short_form)
        .with_context(|| format!("cannot read -global {}", global.value))?;

    let mut is_applied = false;
    for option in options.iter_mut() {
        if option.device() == Some(device_family(driver)) {
            option.properties.set_default(key, value);
            is_applied = true;
        }
    }
    if !is_applied {
        let mut properties = Properties::default();
        properties.set(&format!("{driver}.{key}"), value);
        options.push(QemuOption::new("global", &global.value, properties));
    }
    Ok(())
}
