//! Writes settings as a configuration file.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Settings, words};

/// Where the text goes. Paths in a file are relative to it, so that its folder can be copied or
/// moved.
pub(crate) enum Destination {
    FileIn(PathBuf),
    /// A pipe or a terminal, with our working folder.
    StreamFrom(PathBuf),
}

impl Settings {
    /// `defaults` are shown as comments. As keys, they would stay when the disk that they follow is
    /// replaced.
    pub(crate) fn to_toml(
        &self,
        destination: &Destination,
        defaults: &[(&str, &Path)],
    ) -> Result<String> {
        let (Destination::FileIn(folder) | Destination::StreamFrom(folder)) = destination;
        let mut printed = self.clone();
        for (key, path) in printed.paths() {
            // A stream may be saved beside the file that it came from, or here.
            let is_in_doubt = matches!(destination, Destination::StreamFrom(_))
                && self.keys_from_file.contains(key);
            if !is_in_doubt {
                *path = relative_to(folder, key, path);
            }
        }
        let mut text = String::new();
        for (key, path) in defaults {
            let value = toml::Value::try_from(Text(relative_to(folder, key, path).as_os_str()))?;
            for line in format!("By default, {key} = {value}").lines() {
                text += &format!("# {line}\n");
            }
        }
        // With no sections, a line that the user adds at the end is a key of the machine.
        for (key, value) in toml::Table::try_from(&printed)? {
            text += &format!("{key} = {value}\n");
        }
        Ok(text)
    }
}

/// A path that is outside the folder stays absolute.
fn relative_to(folder: &Path, key: &str, path: &Path) -> PathBuf {
    match path.strip_prefix(folder) {
        Ok(rest) if rest.as_os_str().is_empty() => PathBuf::from("."),
        Ok(rest) if words::is_taken_for_a_word(key, rest.as_os_str()) => Path::new(".").join(rest),
        Ok(rest) => rest.to_owned(),
        Err(_) => path.to_owned(),
    }
}

/// TOML's strings are UTF-8, so any other name is written as `{ bytes = [...] }`.
pub(super) struct Text<'a>(pub(super) &'a OsStr);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(text) = self.0.to_str() {
            return serializer.serialize_str(text);
        }
        let mut table = serializer.serialize_map(Some(1))?;
        table.serialize_entry("bytes", &self.0.as_encoded_bytes().to_vec())?;
        table.end()
    }
}

pub(crate) fn write_path<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref()
        .map(|path| Text(path.as_os_str()))
        .serialize(serializer)
}

pub(super) fn write_paths<S: Serializer>(
    paths: &[PathBuf],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| Text(path.as_os_str())))
}
