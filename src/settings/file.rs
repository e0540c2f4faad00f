//! Reads a configuration file. Each key becomes the flag of its name, so the two cannot come to differ.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueEnum};
use toml::de::{DeTable, DeValue};

use super::{Settings, Switch};
use crate::whole_file::{self, TEXT_LIMIT};

pub(super) struct Entry {
    pub(super) key: String,
    pub(super) flags: Vec<OsString>,
}

/// There is none for a switch that is off.
pub(super) fn flag(option: &Arg, value: &OsStr) -> Option<OsString> {
    let name = format!("--{}", option.get_long()?);
    match value
        .to_str()
        .and_then(|word| Switch::from_str(word, true).ok())
        .filter(|_| !option.get_action().takes_values())
    {
        Some(state) => (state == Switch::On).then(|| name.into()),
        None => Some([OsStr::new(&name), value].join(OsStr::new("="))),
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let name = path.display();
    let bytes = whole_file::read(path, TEXT_LIMIT)?
        .with_context(|| format!("{name} is larger than {TEXT_LIMIT}. For a disk image, use --disk"))?;
    let text =
        String::from_utf8(bytes).map_err(|_| anyhow!("{name} is not UTF-8 text. For a disk image, use --disk"))?;
    let at = |offset: usize, mistake: &str| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        anyhow!("{name}, line {line}: {mistake}")
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let start = text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
        at(
            offset,
            &lookalike(text[start..].lines().next().unwrap_or_default()).unwrap_or_else(|| error.message().to_owned()),
        )
    })?;
    ensure!(!table.get_ref().is_empty(), "{name} sets nothing");
    let (command, mut entries) = (Settings::command(), Vec::<Entry>::new());
    for (key, value) in table.get_ref() {
        let entry =
            entry(&command, key.get_ref(), value.get_ref()).map_err(|mistake| at(key.span().start, &mistake))?;
        if entries.iter().any(|earlier| earlier.key == entry.key) {
            return Err(at(key.span().start, &format!("{} is set twice", entry.key)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Text that is copied from a web page has spaces and quotes that only look like TOML's.
fn lookalike(line: &str) -> Option<String> {
    let found = line.chars().find(|c| !c.is_ascii() && c.is_whitespace() || "‘’“”\u{200b}".contains(*c))?;
    Some(format!("it has {found:?}, where a plain space or quote should be"))
}

fn entry(command: &clap::Command, written_key: &str, value: &DeValue<'_>) -> Result<Entry, String> {
    let key = written_key.to_ascii_lowercase().replace('_', "-");
    let option = command.get_arguments().find(|option| option.get_long() == Some(&key));
    let option = option.ok_or_else(|| unknown_key(command, &key, value))?;
    let values = match (value, option.get_action()) {
        (DeValue::Array(values), ArgAction::Append) => {
            values.iter().map(|value| text_of(&key, value.get_ref())).collect()
        }
        _ => text_of(&key, value).map(|text| vec![text]),
    }?;
    let mut flags = Vec::new();
    for value in values {
        let flag = flag(option, OsStr::new(&value));
        Settings::try_parse_from(&flag)
            .map_err(|error| format!("{key} cannot be {value:?}: {}", remedy(option, &error)))?;
        flags.extend(flag);
    }
    Ok(Entry { key, flags })
}

fn remedy(option: &Arg, error: &clap::Error) -> String {
    let words: Vec<_> = option.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    match error.source() {
        Some(cause) => cause.to_string(),
        None if !option.get_action().takes_values() => "write true or false".to_owned(),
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
    let names = command.get_arguments().filter_map(Arg::get_long).map(|name| (name, name)).chain(OTHER_NAMES);
    let likeness = names.map(|(name, ours)| (strsim::jaro_winkler(name, key), ours));
    match likeness.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
        _ if value.is_table() => format!("there is no section [{key}]. Put its keys at the top of the file"),
        Some((_, likely)) => format!("there is no key {key:?}. Did you mean {likely:?}?"),
        None => format!("there is no key {key:?}. The keys are the flags in `despina run --help`"),
    }
}

fn text_of(key: &str, value: &DeValue<'_>) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(state) => Ok(state.to_string()),
        DeValue::Float(number) => Ok(number.as_str().trim_end_matches(".0").to_owned()),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix());
            number.map(|number| number.to_string()).map_err(|_| format!("{key} is too large"))
        }
        // A disk can be a table of its path and its options.
        DeValue::Table(fields) if key == "disk" => {
            let (mut path, mut options) = (String::new(), String::new());
            for (name, value) in fields {
                match (name.get_ref().as_ref(), text_of(name.get_ref(), value.get_ref())?) {
                    ("path", value) => path = value,
                    (name, value) if value.contains(',') => return Err(format!("a disk's {name} cannot have a comma")),
                    (name, value) => options += &format!(",{name}={value}"),
                }
            }
            Ok(path + &options)
        }
        _ => Err(format!("{key} takes one value, not this {}", value.type_str())),
    }
}
