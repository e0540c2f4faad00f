//! Reads a configuration file. Each key becomes the flag of its name, so the two cannot come to
//! differ.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueEnum};
use toml::de::{DeTable, DeValue};

use super::{Settings, words};
use crate::host::whole_file::{self, TEXT_LIMIT};
use crate::values::choices::Switch;

/// One key, as the flags that it stands for. A list has a flag for each item.
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) flags: Vec<OsString>,
}

/// Returns the flag that gives an option this value. There is none for a switch that is off, or for
/// a word that stands for the default.
pub(super) fn flag(option: &Arg, value: &OsStr) -> Result<Option<OsString>, String> {
    let key = option.get_long().unwrap_or_default();
    let name = OsString::from(format!("--{key}"));
    if !option.get_action().takes_values() {
        let state =
            Switch::from_str(&value.to_string_lossy(), true).map_err(|_| "write true or false")?;
        return Ok((state == Switch::On).then_some(name));
    }

    let Some(value) = words::interpret(key, value)? else {
        return Ok(None);
    };
    Ok(Some([name, value].join(OsStr::new("="))))
}

/// Returns a file's keys, each of which has been tried on the parser of flags.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let name = path.display();
    let text = read_text(path)?;
    let error_at = |offset: usize, mistake: &str| {
        anyhow!("{name}, line {}: {mistake}", line_number(&text, offset))
    };

    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let lookalike = lookalike(line_at(&text, offset));
        error_at(offset, lookalike.as_deref().unwrap_or(error.message()))
    })?;
    ensure!(!table.get_ref().is_empty(), "{name} sets nothing");

    let command = Settings::command();
    let mut entries: Vec<Entry> = Vec::new();
    for (key, value) in table.get_ref() {
        let offset = key.span().start;
        let entry = entry(&command, key.get_ref(), value.get_ref())
            .map_err(|mistake| error_at(offset, &mistake))?;
        // TOML would not notice two spellings of one key.
        if entries.iter().any(|earlier| earlier.key == entry.key) {
            return Err(error_at(offset, &format!("{} is set twice", entry.key)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let Some(bytes) = whole_file::read(path, TEXT_LIMIT)? else {
        bail!("{name} is larger than {TEXT_LIMIT}. For a disk image, use --disk");
    };
    String::from_utf8(bytes)
        .map_err(|_| anyhow!("{name} is not UTF-8 text. For a disk image, use --disk"))
}

fn line_number(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    1 + before.filter(|&byte| byte == b'\n').count()
}

fn line_at(text: &str, offset: usize) -> &str {
    let before = text.get(..offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    text[start..].lines().next().unwrap_or_default()
}

/// Text that is copied from a web page has spaces and quotes that only look like TOML's.
fn lookalike(line: &str) -> Option<String> {
    let found = line
        .chars()
        .find(|c| (!c.is_ascii() && c.is_whitespace()) || "‘’“”\u{200b}".contains(*c))?;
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
        (DeValue::Array(items), ArgAction::Append) => items
            .iter()
            .map(|item| text_of(&key, item.get_ref()))
            .collect::<Result<_, _>>()?,
        _ => vec![text_of(&key, value)?],
    };

    let mut flags = Vec::new();
    for value in values {
        let refusal = |remedy| format!("{key} cannot be {value:?}: {remedy}");
        let flag = flag(option, &value).map_err(refusal)?;
        Settings::try_parse_from(&flag).map_err(|error| refusal(remedy(option, &error)))?;
        flags.extend(flag);
    }
    Ok(Entry { key, flags })
}

/// Says what to write in place of a value that clap has refused. Clap's own message would speak of
/// flags.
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
    if value.is_table() {
        return format!("there is no section [{key}]. Put its keys at the top of the file");
    }
    match likeliest_key(command, key) {
        Some(likely) => format!("there is no key {key:?}. Did you mean {likely:?}?"),
        None => format!("there is no key {key:?}. The keys are the flags in `despina run --help`"),
    }
}

/// Returns the key that an unknown one is most like.
fn likeliest_key<'a>(command: &'a clap::Command, unknown: &str) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.8;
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

    let own_names = command.get_arguments().filter_map(Arg::get_long);
    let mut likeliest = None;
    let mut highest = MIN_SIMILARITY;
    for (name, key) in own_names.map(|name| (name, name)).chain(OTHER_NAMES) {
        let similarity = strsim::jaro_winkler(name, unknown);
        if similarity > MIN_SIMILARITY && similarity >= highest {
            likeliest = Some(key);
            highest = similarity;
        }
    }
    likeliest
}

fn normalized(key: &str) -> String {
    key.to_ascii_lowercase().replace('_', "-")
}

/// Returns a value as it would be written after its flag.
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

/// Reads a name that is not UTF-8, from the list of its bytes.
fn bytes_of(list: &DeValue<'_>) -> Option<OsString> {
    let mut bytes = Vec::new();
    for item in list.as_array()? {
        let number = item.get_ref().as_integer()?;
        let byte = u8::from_str_radix(number.as_str(), number.radix()).ok()?;
        if byte == 0 {
            return None;
        }
        bytes.push(byte);
    }
    Some(OsString::from_vec(bytes))
}

/// Turns a table of a disk's path and options into the form `OPTION,...,path=PATH`.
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
