//! Joins a configuration file, the flags and the defaults.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::path::{self, Path};

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, Parser};
use despina_firmware::Architecture;

use super::file::{self, Entry};
use super::{Place, Settings, VncPlace};

impl Settings {
    /// A flag replaces the file's key of that name. Paths become absolute.
    pub(crate) fn resolve(file: Option<&Path>, flags: &ArgMatches) -> Result<Self> {
        let mut from_file = file.map(file::read).transpose()?.unwrap_or_default();
        let from_flags = entries_of(flags)?;
        if from_flags.iter().any(|entry| entry.key == "disk") {
            drop_what_follows_the_disks(&mut from_file)?;
        }
        from_file.retain(|entry| !from_flags.iter().any(|flag| flag.key == entry.key));
        let mut settings = Self::from_entries(from_flags.iter().chain(&from_file))?;

        let keys_from_file = from_file
            .into_iter()
            .map(|entry| entry.key)
            .collect::<HashSet<_>>();
        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        for (key, path) in settings.paths() {
            if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), env::home_dir()) {
                *path = home.join(rest);
            } else if keys_from_file.contains(key) {
                *path = folder.join(&*path);
            }
            *path = path::absolute(&*path)?;
        }
        settings.keys_from_file = keys_from_file;
        settings.fill_defaults();
        Ok(settings)
    }

    fn from_entries<'a>(entries: impl Iterator<Item = &'a Entry>) -> Result<Self, clap::Error> {
        Self::try_parse_from(entries.flat_map(|entry| &entry.flags))
    }

    /// Those that depend on other options, or on the host.
    fn fill_defaults(&mut self) {
        self.cpus = Some(self.cpus());
        self.memory = Some(self.memory());
        self.viewers
            .vnc
            .take_if(|place| matches!(place, VncPlace::Nowhere));
        self.serial
            .get_or_insert(Place::Word(if self.kernel.is_some() {
                "stdout"
            } else {
                "none"
            }));
        if self.kernel.is_some() {
            let serial = if Architecture::HOST == Architecture::Arm64 {
                "ttyAMA0"
            } else {
                "ttyS0"
            };
            self.cmdline
                .get_or_insert_with(|| format!("console={serial}"));
        }
    }
}

/// What was given on the command line.
fn entries_of(matches: &ArgMatches) -> Result<Vec<Entry>, clap::Error> {
    let mut entries = Vec::new();
    for option in Settings::command().get_arguments() {
        let id = option.get_id().as_str();
        let Some(key) = option.get_long() else {
            continue;
        };
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let mut flags: Vec<OsString> = Vec::new();
        for value in matches.get_raw(id).into_iter().flatten() {
            let refusal = |remedy| {
                clap::Error::raw(
                    ErrorKind::InvalidValue,
                    format!("{key} cannot be {value:?}: {remedy}\n"),
                )
            };
            flags.extend(file::flag(option, value).map_err(refusal)?);
        }
        entries.push(Entry {
            key: key.to_owned(),
            flags,
        });
    }
    Ok(entries)
}

/// Variables and a TPM that a file names after one of its disks are that disk's, and not those of
/// its replacement.
fn drop_what_follows_the_disks(entries: &mut Vec<Entry>) -> Result<()> {
    let settings = Settings::from_entries(entries.iter())?;
    for (key, path, ending) in [
        ("vars", &settings.vars, "vars.fd"),
        ("tpm-state", &settings.tpm_state, "tpm"),
    ] {
        if settings
            .disk
            .iter()
            .any(|disk| Some(disk.path.with_added_extension(ending)) == *path)
        {
            entries.retain(|entry| entry.key != key);
        }
    }
    Ok(())
}
