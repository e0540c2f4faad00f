//! Reads a configuration file. Each key becomes the flag of its name, so the two cannot come to
//! differ.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueEnum};
use toml::de::{DeTable, DeValue};

use super::{Settings, Switch, words};
use crate::whole_file::{self, TEXT_LIMIT};

pub(super) struct Entry {
    pub(super) key: String,
    pub(super) flags: Vec<OsString>,
}

/// There is none for a switch that is off, or for a word that stands for the default.
pub(super) fn flag(option: &Arg, value: &OsStr) -> Result<Option<OsString>, String> {
    let key = option.get_long().unwrap_or_default();
    let name = OsString::from(format!("--{key}"));
    if !option.get_action().takes_values() {
        let state =
            Switch::from_str(&value.to_string_lossy(), true).map_err(|_| "write true or false")?;
        return Ok((state == Switch::On).then_some(name));
    }
    Ok(words::interpret(key, value)?.map(|value| [name, value].join(OsStr::new("="))))
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let name = path.display();
    let bytes = whole_file::read(path, TEXT_LIMIT)?.with_context(|| {
        format!("{name} is larger than {TEXT_LIMIT}. For a disk image, use --disk")
    })?;
    let text = String::from_utf8(bytes)
        .map_err(|_| anyhow!("{name} is not UTF-8 text. For a disk image, use --disk"))?;
    let at = |offset: usize, mistake: &str| {
        let line = 1 + text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count();
        anyhow!("{name}, line {line}: {mistake}")
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let start = text
            .get(..offset)
            .and_then(|before| before.rfind('\n'))
            .map_or(0, |end| end + 1);
        at(
            offset,
            &lookalike(text[start..].lines().next().unwrap_or_default())
                .unwrap_or_else(|| error.message().to_owned()),
        )
    })?;
    ensure!(!table.get_ref().is_empty(), "{name} sets nothing");
    let (command, mut entries) = (Settings::command(), Vec::<Entry>::new());
    for (key, value) in table.get_ref() {
        let entry = entry(&command, key.get_ref(), value.get_ref())
            .map_err(|mistake| at(key.span().start, &mistake))?;
        if entries.iter().any(|earlier| earlier.key == entry.key) {
            return Err(at(key.span().start, &format!("{} is set twice", entry.key)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Text that is copied from a web page has spaces and quotes that only look like TOML's.
fn lookalike(line: &str) -> Option<String> {
    let found = line
        .chars()
        .find(|c| !c.is_ascii() && c.is_whitespace() || "‘’“”\u{200b}".contains(*c))?;
    Some(format!(
        "it has {found:?}, where a plain space or quote should be"
    ))
}

fn entry(command: &clap::Command, written_key: &str, value: &DeValue<'_>) -> Result<Entry, String> {
    let key = normalized(written_key);
    let option = command
        .get_arguments()
        .find(|option| option.get_long() == Some(&key));
    let option = option.ok_or_else(|| unknown_key(command, &key, value))?;
    let values = match (value, option.get_action()) {
        (DeValue::Array(values), ArgAction::Append) => values
            .iter()
            .map(|value| text_of(&key, value.get_ref()))
            .collect(),
        _ => text_of(&key, value).map(|text| vec![text]),
    }?;
    let mut flags = Vec::new();
    for value in values {
        let refusal = |remedy| format!("{key} cannot be {value:?}: {remedy}");
        let flag = flag(option, &value).map_err(refusal)?;
        Settings::try_parse_from(&flag).map_err(|error| refusal(remedy(option, &error)))?;
        flags.extend(flag);
    }
    Ok(Entry { key, flags })
}

fn remedy(option: &Arg, error: &clap::Error) -> String {
    let words: Vec<_> = option
        .get_possible_values()
        .iter()
        .map(|value| value.get_name().to_owned())
        .collect();
    match error.source() {
        Some(cause) => cause.to_string(),
        None if words.is_empty() => "it needs a value".to_owned(),
        None => format!("it is one of {}", words.join(", ")),
    }
}

fn unknown_key(command: &clap::Command, key: &str, value: &DeValue<'_>) -> String {
    /// What other programs call our options.
    const OTHER_NAMES: [(&str, &str); 8] = [
        ("ram", "memory"),
        ("smp", "cpus"),
        ("cores", "cpus"),
        ("iso", "cdrom"),
        ("drive", "disk"),
        ("bios", "firmware"),
        ("append", "cmdline"),
        ("hostfwd", "forward"),
    ];
    let names = command
        .get_arguments()
        .filter_map(Arg::get_long)
        .map(|name| (name, name))
        .chain(OTHER_NAMES);
    let likeness = names.map(|(name, ours)| (strsim::jaro_winkler(name, key), ours));
    match likeness
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
    {
        _ if value.is_table() => {
            format!("there is no section [{key}]. Put its keys at the top of the file")
        }
        Some((_, likely)) => format!("there is no key {key:?}. Did you mean {likely:?}?"),
        None => format!("there is no key {key:?}. The keys are the flags in `despina run --help`"),
    }
}

fn normalized(key: &str) -> String {
    key.to_ascii_lowercase().replace('_', "-")
}

fn text_of(key: &str, value: &DeValue<'_>) -> Result<OsString, String> {
    match value {
        DeValue::String(text) => Ok(text.as_ref().into()),
        DeValue::Boolean(state) => Ok(state.to_string().into()),
        DeValue::Float(number) => Ok(number.as_str().trim_end_matches(".0").into()),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix());
            number
                .map(|number| number.to_string().into())
                .map_err(|_| format!("{key} is too large"))
        }
        DeValue::Table(fields) if fields.len() == 1 && fields.contains_key("bytes") => {
            bytes_of(fields["bytes"].get_ref())
                .ok_or_else(|| "bytes is a list of numbers from 1 to 255".to_owned())
        }
        DeValue::Table(fields) if key == "disk" => disk_of(fields),
        _ => Err(format!(
            "{key} takes one value, not this {}",
            value.type_str()
        )),
    }
}

/// A name that is not UTF-8.
fn bytes_of(list: &DeValue<'_>) -> Option<OsString> {
    let mut bytes = Vec::new();
    for item in list.as_array()? {
        let number = item.get_ref().as_integer()?;
        bytes.push(
            u8::from_str_radix(number.as_str(), number.radix())
                .ok()
                .filter(|&byte| byte != 0)?,
        );
    }
    Some(OsString::from_vec(bytes))
}

/// A disk can be a table of its path and its options.
fn disk_of(fields: &DeTable<'_>) -> Result<OsString, String> {
    let mut options = OsString::new();
    let mut path = None;
    let mut names = Vec::new();
    for (name, value) in fields {
        let name = normalized(name.get_ref());
        let value = text_of(&name, value.get_ref())?;
        if names.contains(&name) {
            return Err(format!("a disk's {name} is set twice"));
        } else if name == "path" {
            path = Some(value);
        } else if name.contains([',', '=', '/']) {
            return Err(format!("a disk has no option {name:?}"));
        } else if value.as_encoded_bytes().contains(&b',') {
            return Err(format!("a disk's {name} cannot have a comma"));
        } else {
            options.push(format!("{name}={},", value.display()));
        }
        names.push(name);
    }
    options.push("path=");
    options.push(path.ok_or("a disk needs a path")?);
    Ok(options)
}
