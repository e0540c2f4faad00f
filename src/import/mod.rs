//! `despina import-qemu`: prints the configuration that matches a QEMU command line, and names what it cannot honour.

mod devices;
mod drives;
#[cfg(test)]
mod fuzz;
mod machine;
mod options;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path;

use anyhow::{Result, ensure};
use clap::{Args, Parser};
use toml::{Table, Value};

use self::drives::Drives;
use self::options::QemuOption;
use crate::settings::Settings;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The arguments of qemu-system-aarch64 or qemu-system-x86_64, with or without its name
    #[arg(value_name = "ARGS", required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

/// Why an option is not honoured.
type Refusal = &'static str;

const NO_SNAPSHOTS: Refusal = "DISKS WILL BE WRITTEN. To keep one as it is, make an overlay with qemu-img";

#[derive(Default)]
struct Import {
    keys: Table,
    drives: Drives,
    has_default_network: bool,
    is_pc: bool,
    /// The options of which we have only one, and have had it.
    used: BTreeSet<&'static str>,
    notes: Vec<String>,
}

impl Import {
    /// A value that `despina run` would refuse is left out.
    fn checked(&mut self, key: &str, value: String) -> Option<Value> {
        if let Err(error) = Settings::try_parse_from([format!("--{key}={value}")]) {
            let cause = std::error::Error::source(&error).map_or("it is not valid".to_owned(), ToString::to_string);
            self.notes.push(format!("not honoured: {key} {value}, as {cause}"));
            return None;
        }
        Some(value.parse().ok().filter(|_| key == "cpus").map_or(value.into(), Value::Integer))
    }

    fn set(&mut self, key: &str, value: impl ToString) {
        if let Some(value) = self.checked(key, value.to_string()) {
            self.keys.insert(key.to_owned(), value);
        }
    }

    fn add(&mut self, key: &str, value: String) {
        let value = self.checked(key, value);
        if let Value::Array(values) = self.keys.entry(key).or_insert(Value::Array(Vec::new())) {
            values.extend(value);
        }
    }

    fn only_one(&mut self, what: &'static str) -> Result<(), Refusal> {
        if self.used.insert(what) { Ok(()) } else { Err("there is only one of those") }
    }

    fn translate(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        match option.name.as_str() {
            "device" => self.device(option),
            "netdev" | "nic" | "net" => self.network(option),
            "drive" | "blockdev" | "cdrom" | "hda" | "hdb" | "pflash" => self.drives.define(option),
            _ => self.machine(option),
        }
    }
}

/// So that the file can be saved anywhere.
fn absolute(path: &str) -> String {
    let is_relative = !path.starts_with('~');
    path::absolute(path).ok().filter(|_| is_relative).map_or(path.to_owned(), |path| path.display().to_string())
}

pub(crate) fn run(Arguments { words }: &Arguments) -> Result<()> {
    let Import { keys, notes, .. } = import(words)?;
    notes.iter().try_for_each(|note| writeln!(io::stderr(), "{note}"))?;
    Ok(write!(io::stdout(), "{keys}")?)
}

fn import(words: &[String]) -> Result<Import> {
    let is_qemu = |word: &String| {
        let name = word.rsplit('/').next().unwrap_or(word);
        name.starts_with("qemu-system-") || ["qemu", "qemu-kvm"].contains(&name)
    };
    let (launcher, words) = words.split_at(words.iter().position(is_qemu).map_or(0, |index| index + 1));
    let cpu = launcher.last().and_then(|name| name.rsplit_once("qemu-system-")).map(|(_, cpu)| cpu);
    let is_pc = cpu.is_some_and(|cpu| cpu.starts_with("x86_64"));
    ensure!(
        is_pc || cpu.is_none_or(|cpu| cpu.starts_with("aarch64")),
        "only command lines of qemu-system-aarch64 and qemu-system-x86_64 can be imported"
    );
    let mut import = Import { has_default_network: true, is_pc, ..Import::default() };
    if let [before @ .., _] = launcher
        && !before.is_empty()
    {
        import.notes.push(format!("not honoured: {}, which comes before QEMU", before.join(" ")));
    }
    // Where QEMU's defaults are not ours.
    [("rtc", "utc"), ("tpm", "off"), ("audio", "none")].into_iter().for_each(|(key, value)| import.set(key, value));
    for mut option in options::parse(words) {
        let outcome = import.translate(&mut option);
        let (written, leftovers) = (format!("-{} {}", option.name, option.value), option.leftovers());
        match outcome {
            Err(reason) => import.notes.push(format!("not honoured: {}, as {reason}", written.trim_end())),
            Ok(()) if leftovers.is_empty() => {}
            Ok(()) => import.notes.push(format!("not honoured: {}, in {written}", leftovers.join(" and "))),
        }
    }
    import.attach_drives();
    if import.is_pc && !["firmware", "kernel"].into_iter().any(|key| import.keys.contains_key(key)) {
        let note = "changed: the firmware is UEFI. A system that was installed under a BIOS will not boot";
        import.notes.push(note.to_owned());
    }
    if !import.has_default_network {
        import.keys.entry("network").or_insert("off".into());
    }
    Ok(import)
}
