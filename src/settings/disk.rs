//! A disk's path and its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{OsStringValueParser, TypedValueParser};
use despina_vmm::disk::{Format, Options};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::values::choices::Switch;
use crate::values::serialize::OsText;
use crate::values::size::{self, Size};

const OPTIONS: &str = "a disk's options are size, format, serial, read-only and trust-backing";
const SWITCHES: [&str; 3] = ["read-only", "readonly", "trust-backing"];
const MAX_SERIAL_LENGTH: usize = 20;

/// The value of one `--disk`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct DiskSetting {
    pub(crate) path: PathBuf,
    pub(crate) options: Options,
    pub(crate) serial: Option<String>,
    /// The path was given as `path=`, so no part of it was meant as an option.
    is_path_exact: bool,
}

impl DiskSetting {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "size" => {
                let Size(size) =
                    size::bytes(value).map_err(|remedy| format!("for the size, {remedy}"))?;
                self.options.size = Some(size);
            }
            "format" => self.options.format = Some(parse_format(value)?),
            "serial" => self.serial = Some(parse_serial(value)?),
            "read-only" | "readonly" => self.options.is_read_only = parse_switch(name, value)?,
            "trust-backing" => self.options.trusts_backing = parse_switch(name, value)?,
            _ => return Err(format!("{OPTIONS}, not {name}")),
        }
        Ok(())
    }

    pub(super) fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text| Self::parse(&text))
    }

    /// Takes `PATH[,OPTION...]` or, for a path that could be misread in that,
    /// `[OPTION,...]path=PATH`.
    pub(super) fn parse(text: &OsStr) -> Result<Self, String> {
        let disk = match split_at_exact_path(text.as_bytes()) {
            Some((options, path)) => Self::with_exact_path(options, path)?,
            None => Self::with_options_at_the_end(text.as_bytes())?,
        };
        if disk.path.as_os_str().is_empty() {
            return Err("it names no file".to_owned());
        }
        if disk.options.size == Some(0) {
            return Err("its size cannot be zero".to_owned());
        }
        Ok(disk)
    }

    fn with_exact_path(options: &[u8], path: &[u8]) -> Result<Self, String> {
        let mut disk = Self {
            path: OsStr::from_bytes(path).into(),
            is_path_exact: true,
            ..Self::default()
        };
        for option in String::from_utf8_lossy(options).split_terminator(',') {
            let (name, value) = split_option(option);
            disk.set(&name, value.unwrap_or("on"))?;
        }
        Ok(disk)
    }

    /// Options are taken off the end, so a path can have commas.
    fn with_options_at_the_end(mut text: &[u8]) -> Result<Self, String> {
        let mut disk = Self::default();
        while let Some(comma) = text.iter().rposition(|&byte| byte == b',') {
            let option = String::from_utf8_lossy(&text[comma + 1..]);
            match split_option(&option) {
                // The comma is in a folder's name.
                (name, _) if option.contains('/') && name != "serial" => break,
                (name, Some(value)) => disk.set(&name, value)?,
                (name, None) if SWITCHES.contains(&name.as_str()) => disk.set(&name, "on")?,
                _ => break,
            }
            text = &text[..comma];
        }
        disk.path = OsStr::from_bytes(text).into();
        Ok(disk)
    }

    /// Says why the name of a file that does not exist may hold what was meant as an option.
    pub(crate) fn mistake_in_name(&self) -> Option<String> {
        const IMAGE_ENDINGS: [&str; 5] = ["qcow2", "qcow", "img", "raw", "iso"];

        let name = self.path.file_name()?.to_string_lossy();
        if name.starts_with("file=") && !self.is_path_exact {
            return Some("a disk's path comes first, with no file= before it".to_owned());
        }

        let (start, rest) = name.split_once(',')?;
        let ending = Path::new(start)
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_image = IMAGE_ENDINGS.iter().any(|known| ending == *known)
            || self.path.with_file_name(start).is_file();
        // virt-install takes `path=a.qcow2,size=20`, and a name that has an ending of its own is
        // meant as it is.
        let is_meant = self.is_path_exact && (!rest.contains('=') || rest.contains('.'));
        (is_image && !is_meant)
            .then(|| format!("{OPTIONS}, not {rest:?}. They come after a plain path"))
    }

    /// Returns each option that is set, as its name and, unless it is a switch, its value.
    fn given_options(&self) -> Vec<(&'static str, Option<String>)> {
        let Options {
            format,
            is_read_only,
            size,
            trusts_backing,
        } = self.options;

        let mut options = Vec::new();
        if let Some(size) = size {
            options.push(("size", Some(Size(size).to_string())));
        }
        if let Some(format) = format {
            let name = if format == Format::Raw {
                "raw"
            } else {
                "qcow2"
            };
            options.push(("format", Some(name.to_owned())));
        }
        if let Some(serial) = &self.serial {
            options.push(("serial", Some(serial.clone())));
        }
        if is_read_only {
            options.push(("read-only", None));
        }
        if trusts_backing {
            options.push(("trust-backing", None));
        }
        options
    }

    /// Returns the form `PATH,OPTION...`, unless that would be read as another disk.
    fn as_one_string(&self) -> Option<OsString> {
        let mut text = self.path.clone().into_os_string();
        for (name, value) in self.given_options() {
            match value {
                Some(value) => text.push(format!(",{name}={value}")),
                None => text.push(format!(",{name}")),
            }
        }

        let read_back = Self::parse(&text).ok()?;
        let expected = Self {
            is_path_exact: false,
            ..self.clone()
        };
        let is_same =
            read_back == expected && read_back.mistake_in_name() == self.mistake_in_name();
        is_same.then_some(text)
    }
}

fn parse_format(value: &str) -> Result<Format, String> {
    match value.to_ascii_lowercase().as_str() {
        "raw" => Ok(Format::Raw),
        "qcow2" => Ok(Format::Qcow2),
        _ => Err("the format is raw or qcow2".to_owned()),
    }
}

fn parse_serial(value: &str) -> Result<String, String> {
    let is_printable = value
        .chars()
        .all(|character| (' '..='~').contains(&character));
    if !is_printable || !(1..=MAX_SERIAL_LENGTH).contains(&value.len()) {
        return Err("a serial has from 1 to 20 ASCII characters".to_owned());
    }
    Ok(value.to_owned())
}

fn parse_switch(name: &str, value: &str) -> Result<bool, String> {
    match Switch::from_str(value, true) {
        Ok(state) => Ok(state == Switch::On),
        Err(_) => Err(format!("{name} is on or off")),
    }
}

/// Returns the options before `path=`, and all that follows it.
fn split_at_exact_path(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut start = 0;
    for option in text.split(|&byte| byte == b',') {
        if let Some(path) = text[start..].strip_prefix(b"path=") {
            return Some((&text[..start], path));
        }
        let (name, value) = split_option(str::from_utf8(option).ok()?);
        let is_option = value.is_some() || SWITCHES.contains(&name.as_str());
        if !is_option || name.contains('/') {
            break;
        }
        start += option.len() + 1;
    }
    None
}

/// Returns an option's name, in its standard spelling, and its value.
fn split_option(option: &str) -> (String, Option<&str>) {
    let (name, value) = match option.split_once('=') {
        Some((name, value)) => (name, Some(value.trim())),
        None => (option, None),
    };
    (name.trim().to_ascii_lowercase().replace('_', "-"), value)
}

impl Serialize for DiskSetting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(text) = self.as_one_string() {
            return OsText(&text).serialize(serializer);
        }
        let mut table = serializer.serialize_map(None)?;
        table.serialize_entry("path", &OsText(self.path.as_os_str()))?;
        for (name, value) in self.given_options() {
            match value {
                Some(value) => table.serialize_entry(name, &value)?,
                None => table.serialize_entry(name, &true)?,
            }
        }
        table.end()
    }
}
