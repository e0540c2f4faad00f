//! Splits QEMU's command line into options.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};

use super::option::QemuOption;
use super::program::{self, Program};
use super::properties::Properties;
use super::{indirect, option_names};

/// A command line, from which each subject takes its own options.
pub(super) struct CommandLine {
    pub(super) program: Program,
    /// Every `-machine`, merged as QEMU does.
    pub(super) machine: QemuOption,
    /// The other options that have not been taken yet, in their order.
    pub(super) options: Vec<QemuOption>,
}

impl CommandLine {
    pub(super) fn parse(words: &[OsString]) -> Result<Self> {
        let words = words.iter().map(as_text).collect::<Result<_>>()?;
        let words = unquote(words);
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

    /// Takes an option that replaces earlier ones of its name.
    pub(super) fn take_last(&mut self, name: &str) -> Option<QemuOption> {
        self.take_all(&[name]).pop()
    }

    /// Takes an option that adds to earlier ones of its name.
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
        format!(
            "{word:?} is not UTF-8, as a configuration file must be. Rename the file, or give \
                 a link to it"
        )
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
            Some(name) if option_names::takes_value(name) => {
                let value = words
                    .next()
                    .with_context(|| format!("{word} needs a value"))?;
                QemuOption::parse(name, value)?
            }
            Some(name) => unknown_option(name, words.next_if(|next| !next.starts_with('-')))?,
        };
        options.push(option);
    }
    Ok(options)
}

/// We cannot know whether an unknown option takes a value, so the next word is taken for one only
/// if it can hardly be a disk.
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
            "-{name} is unknown, so {next} could be its value or a disk. Take out -{name}, and its \
             value if it has one"
        );
    }
    QemuOption::parse(name, next)
}
