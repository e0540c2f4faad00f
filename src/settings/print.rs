//! Writes settings as a configuration file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Settings, words};
use crate::values::serialize::OsText;

/// Where the text goes. Paths in a file are relative to it, so that its folder can be copied or
/// moved.
pub(crate) enum Destination {
    /// A file in this folder.
    FileIn(PathBuf),
    /// A pipe or a terminal, with our working folder.
    StreamFrom(PathBuf),
}

impl Settings {
    /// Returns the text of the file. `defaults` are shown as comments. As keys, they would stay
    /// when the disk that they follow is replaced.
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
            let path = relative_to(folder, key, path);
            let value = toml::Value::try_from(OsText(path.as_os_str()))?;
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

/// Shortens a path that is in the folder. A path that is outside the folder stays absolute.
fn relative_to(folder: &Path, key: &str, path: &Path) -> PathBuf {
    match path.strip_prefix(folder) {
        Ok(rest) if rest.as_os_str().is_empty() => PathBuf::from("."),
        Ok(rest) if words::is_taken_for_a_word(key, rest.as_os_str()) => Path::new(".").join(rest),
        Ok(rest) => rest.to_owned(),
        Err(_) => path.to_owned(),
    }
}
