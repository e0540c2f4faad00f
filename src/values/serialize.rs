//! Writes values into a configuration file, in the form that their flags would take. These
//! functions are for serde's `serialize_with`.

use std::ffi::OsStr;
use std::path::PathBuf;

use despina_gpu::DisplaySize;
use despina_vmm::{CpuCount, HostmemSize};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::size::Size;

/// Text from the operating system. TOML's strings are UTF-8, so any other text is written as
/// `{ bytes = [...] }`.
pub(crate) struct OsText<'a>(pub(crate) &'a OsStr);

impl Serialize for OsText<'_> {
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
    let text = path.as_ref().map(|path| OsText(path.as_os_str()));
    text.serialize(serializer)
}

pub(crate) fn write_paths<S: Serializer>(
    paths: &[PathBuf],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| OsText(path.as_os_str())))
}

pub(crate) fn write_cpu_count<S: Serializer>(
    cpus: &Option<CpuCount>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    cpus.map(CpuCount::get).serialize(serializer)
}

/// A value that is written as a string.
pub(crate) trait FlagText: Sized {
    /// Returns the text that the value's flag would parse as this value.
    fn flag_text(&self) -> String;

    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.flag_text())
    }

    fn write_all<S: Serializer>(values: &[Self], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(Self::flag_text))
    }
}

impl<T: FlagText> FlagText for Option<T> {
    fn flag_text(&self) -> String {
        self.as_ref().map(T::flag_text).unwrap_or_default()
    }
}

impl FlagText for Size {
    fn flag_text(&self) -> String {
        self.to_string()
    }
}

impl FlagText for HostmemSize {
    fn flag_text(&self) -> String {
        Size(self.bytes()).to_string()
    }
}

impl FlagText for DisplaySize {
    fn flag_text(&self) -> String {
        format!("{}x{}", self.width(), self.height())
    }
}

impl FlagText for Uuid {
    fn flag_text(&self) -> String {
        self.to_string()
    }
}
