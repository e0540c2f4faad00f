//! The keys that an import prints. Each is first tried on the parser of `despina run`.

use std::error::Error;
use std::path::{self, Path};
use std::{env, fmt};

use anyhow::{Context, Result};
use clap::Parser;
use toml::{Table, Value};

use super::report::Report;
use crate::settings::Settings;

/// The result of an import: the keys so far, and the report.
#[derive(Default)]
pub(super) struct Configuration {
    keys: Table,
    pub(super) report: Report,
}

impl Configuration {
    pub(super) fn keys(&self) -> &Table {
        &self.keys
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    /// Sets a key. A value that `despina run` would refuse becomes a task for the user instead.
    pub(super) fn set(&mut self, key: &str, value: impl Into<Value> + fmt::Display) {
        if self.is_valid(key, &value) {
            self.set_unchecked(key, value);
        }
    }

    /// Sets a key to a value that no flag can spell, such as a table.
    pub(super) fn set_unchecked(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.to_owned(), value.into());
    }

    pub(super) fn set_path(&mut self, key: &str, path: &str) {
        match absolute(path) {
            Ok(path) => self.set(key, path),
            Err(error) => self.report.refuse(key, format!("{error:#}")),
        }
    }

    /// Adds to a key that is a list.
    pub(super) fn add(&mut self, key: &str, value: &str) {
        if self.is_valid(key, &value)
            && let Value::Array(values) = self.keys.entry(key).or_insert(Value::Array(Vec::new()))
        {
            values.push(value.into());
        }
    }

    fn is_valid(&mut self, key: &str, value: &impl fmt::Display) -> bool {
        let Err(error) = Settings::try_parse_from([format!("--{key}={value}")]) else {
            return true;
        };
        let cause = error
            .source()
            .map_or("it is not valid".to_owned(), ToString::to_string);
        self.report
            .add_task(format!("set {key} yourself. It cannot be {value}: {cause}"));
        false
    }
}

/// Makes a path absolute, so that the file can be saved anywhere. A shell leaves the `~` of
/// `if=ide,file=~/a` alone, but it means home.
pub(super) fn absolute(path: &str) -> Result<String> {
    let path = if let Ok(rest) = Path::new(path).strip_prefix("~")
        && let Some(home) = env::home_dir()
    {
        path::absolute(home.join(rest))?
    } else {
        path::absolute(path)?
    };
    let text = path.to_str().with_context(|| {
        format!(
            "{path:?} is not UTF-8, as a configuration file must be. Rename the folder, or \
                 give a link to it"
        )
    })?;
    Ok(text.to_owned())
}
