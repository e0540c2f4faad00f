//! Splits QEMU's command line into options.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};

use super::program::{self, Program};
use super::properties::Properties;
use super::{indirect, option_names};

#[derive(Clone)]
pub(super) struct QemuOption {
    /// Without its dash.
    pub(super) name: String,
    /// As it was written.
    pub(super) value: String,
    /// The value of [its implied key](option_names::implied_key), such as the driver of a
    /// `-device`. It may be empty.
    pub(super) subject: String,
    pub(super) properties: Properties,
}

impl QemuOption {
    fn parse(name: &str, value: &str) -> Result<Self> {
        let name = if name == "M" { "machine" } else { name };
        let implied_key = option_names::implied_key(name);
        let properties = if implied_key.is_some() && value.trim_start().starts_with('{') {
            Properties::from_json(value)
                .with_context(|| format!("cannot read the JSON of -{name} {value}"))?
        } else {
            Properties::parse(value, implied_key)
        };
        Ok(Self::new(name, value, properties))
    }

    pub(super) fn new(name: &str, value: &str, mut properties: Properties) -> Self {
        let subject = option_names::implied_key(name)
            .and_then(|key| properties.take(key))
            .unwrap_or_default();
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
            subject,
            properties,
        }
    }

    /// A short name for the report. Properties are left out, as they are long and may hold
    /// passwords.
    pub(super) fn label(&self) -> String {
        format!("-{} {}", self.name, self.subject)
            .trim_end()
            .to_owned()
    }

    /// For a `-device`, its driver without the ending that says which bus it is on.
    pub(super) fn device(&self) -> Option<&str> {
        (self.name == "device").then(|| device_family(&self.subject))
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        self.properties.get("id") == Some(id)
    }
}

pub(super) fn device_family(mut driver: &str) -> &str {
    for ending in ["-non-transitional", "-transitional", "-pci", "-device"] {
        driver = driver.strip_suffix(ending).unwrap_or(driver);
    }
    driver
}

pub(super) struct CommandLine {
    pub(super) program: Program,
    /// Every `-machine`, merged as QEMU does.
    pub(super) machine: QemuOption,
    /// The others that have not been taken yet, in their order.
    pub(super) options: Vec<QemuOption>,
}

impl CommandLine {
    pub(super) fn parse(words: &[OsString]) -> Result<Self> {
        let words = unquote(words.iter().map(as_text).collect::<Result<_>>()?);
        let (program, arguments) = program::split(&words)?;
        let options = indirect::expand(split_options(arguments)?)?;
        let machine = QemuOption::new("machine", "", Properties::default());
        let mut line = Self {
            program,
            machine,
            options,
        };
        if let Some(machine) = line.take_merged("machine") {
            line.machine = machine;
        }
        Ok(line)
    }

    pub(super) fn take_if(&mut self, is_wanted: impl Fn(&QemuOption) -> bool) -> Vec<QemuOption> {
        self.options
            .extract_if(.., |option| is_wanted(option))
            .collect()
    }

    pub(super) fn take_all(&mut self, names: &[&str]) -> Vec<QemuOption> {
        self.take_if(|option| names.contains(&option.name.as_str()))
    }

    pub(super) fn take_devices(&mut self, families: &[&str]) -> Vec<QemuOption> {
        self.take_if(|option| {
            option
                .device()
                .is_some_and(|family| families.contains(&family))
        })
    }

    /// For an option that replaces earlier ones of its name.
    pub(super) fn take_last(&mut self, name: &str) -> Option<QemuOption> {
        self.take_all(&[name]).pop()
    }

    /// For an option that adds to earlier ones of its name.
    pub(super) fn take_merged(&mut self, name: &str) -> Option<QemuOption> {
        let mut options = self.take_all(&[name]).into_iter();
        let mut merged = options.next()?;
        for option in options {
            merged.properties.override_with(option.properties);
            if !option.subject.is_empty() {
                merged.subject = option.subject;
            }
        }
        Some(merged)
    }

    pub(super) fn take_switch(&mut self, name: &str) -> bool {
        self.take_last(name).is_some()
    }

    pub(super) fn find(&self, name: &str, id: &str) -> Option<&QemuOption> {
        self.options
            .iter()
            .find(|option| option.name == name && option.has_id(id))
    }
}

fn as_text(word: &OsString) -> Result<String> {
    let text = word.to_str().with_context(|| {
        format!("{word:?} is not UTF-8, as a configuration file must be. Rename the file, or give a link to it")
    })?;
    Ok(text.to_owned())
}

/// A line that a program printed still has its shell quoting if it comes through `$(...)`, with or
/// without `"`.
fn unquote(mut words: Vec<String>) -> Vec<String> {
    words.retain(|word| word.trim() != "\\");
    let is_whole_line = matches!(&words[..], [line] if line.contains(' '));
    let was_split_at_spaces = !words.iter().any(|word| word.contains(' '));
    let has_quotes = words.iter().any(|word| word.starts_with('\''));
    if is_whole_line || (was_split_at_spaces && has_quotes) {
        return shlex::split(&words.join(" ")).unwrap_or(words);
    }
    words
}

fn split_options(words: &[String]) -> Result<Vec<QemuOption>> {
    let mut words = words.iter().peekable();
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let option = match option_names::name_in(word) {
            // A bare word is the first disk.
            None => QemuOption::parse("hda", word)?,
            Some(name) if option_names::is_switch(name) => QemuOption::parse(name, "")?,
            Some(name) if option_names::takes_value(name) => QemuOption::parse(
                name,
                words
                    .next()
                    .with_context(|| format!("{word} needs a value"))?,
            )?,
            Some(name) => unknown_option(name, words.next_if(|next| !next.starts_with('-')))?,
        };
        options.push(option);
    }
    Ok(options)
}

/// We cannot know whether it takes a value, so the next word is taken for one only if it can hardly
/// be a disk.
fn unknown_option(name: &str, next: Option<&String>) -> Result<QemuOption> {
    ensure!(
        !name.contains(['=', ' ']),
        "-{name} is no option of QEMU's. Give an option and its value as two words"
    );
    let Some(next) = next else {
        return QemuOption::parse(name, "");
    };
    let is_setting = next.contains('=') && !next.contains(['/', '.']) && !next.contains("file=");
    if !is_setting && next.parse::<u64>().is_err() {
        bail!(
            "-{name} is unknown, so {next} could be its value or a disk. Take out -{name}, and its value if it has one"
        );
    }
    QemuOption::parse(name, next)
}
