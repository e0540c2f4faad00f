//! `despina import-qemu`.

mod command_line;
mod disks;
mod firmware;
mod programs;
mod restrictions;

use std::ffi::OsStr;
use std::fs;

use tempfile::TempDir;
use toml::{Table, Value};

use crate::settings::dry_run;
use crate::{Outcome, despina, run};

/// The working folder of an import. It stands for home too.
struct Folder(TempDir);

struct Imported {
    keys: Table,
    report: String,
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn attempt(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        let mut command = despina(["import-qemu", "--"]);
        command
            .args(words)
            .current_dir(&self.0)
            .env("HOME", self.0.path())
            .env_remove("XDG_CONFIG_HOME");
        run(&mut command)
    }

    /// The result must be a file that `run` takes. Paths in this folder are made relative again.
    #[track_caller]
    fn import_words(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Imported {
        let outcome = self.attempt(words);
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        let loaded = dry_run(&TempDir::new().unwrap(), &outcome.stdout, &[]);
        assert_eq!(
            loaded.status,
            Some(0),
            "{}{}",
            outcome.stdout,
            loaded.stderr
        );
        let prefix = format!("{}/", self.0.path().display());
        let keys = outcome.stdout.replace(&prefix, "").parse().unwrap();
        // Whether this line is there depends on the host.
        let lines = outcome
            .stderr
            .lines()
            .filter(|line| !line.contains("kind of CPU"));
        Imported {
            keys,
            report: lines.collect::<Vec<_>>().join("\n").replace(&prefix, ""),
        }
    }

    #[track_caller]
    fn import(&self, line: &str) -> Imported {
        self.import_words(line.split_whitespace())
    }

    #[track_caller]
    fn assert_refuses(&self, line: &str, name: &str) {
        let Outcome {
            status,
            stdout,
            stderr,
        } = self.attempt(line.split_whitespace());
        assert_eq!((status, stdout.as_str()), (Some(1), ""), "{line}");
        assert!(
            stderr.contains(name) && stderr.lines().all(|line| line.starts_with("error: ")),
            "{line}: {stderr}"
        );
    }
}

#[track_caller]
fn import(line: &str) -> Imported {
    Folder::new().import(line)
}

#[track_caller]
fn assert_refuses(line: &str, name: &str) {
    Folder::new().assert_refuses(line, name);
}

/// Takes TOML with `; ` for its line ends.
fn table(text: &str) -> Table {
    text.replace("; ", "\n").parse().unwrap()
}

impl Imported {
    #[track_caller]
    fn has(&self, expected: &str) -> &Self {
        for (key, value) in table(expected) {
            assert_eq!(
                self.keys.get(&key),
                Some(&value),
                "{key} in\n{}{}",
                self.keys,
                self.report
            );
        }
        self
    }

    #[track_caller]
    fn has_only(&self, expected: &str) -> &Self {
        assert_eq!(self.keys.len(), table(expected).len(), "{}", self.keys);
        self.has(expected)
    }

    #[track_caller]
    fn lacks(&self, key: &str) -> &Self {
        assert_eq!(self.keys.get(key), None::<&Value>, "{key}");
        self
    }

    #[track_caller]
    fn says(&self, part: &str) -> &Self {
        assert!(self.report.contains(part), "{}", self.report);
        self
    }

    #[track_caller]
    fn ends_with_task(&self, part: &str) -> &Self {
        let last = self.report.lines().last().unwrap_or_default();
        assert!(
            last.starts_with("to do: ") && last.contains(part),
            "{}",
            self.report
        );
        self
    }

    /// The report has a line for each part, in this order, and no other.
    #[track_caller]
    fn reports(&self, parts: &[&str]) -> &Self {
        let are_in_order = self
            .report
            .lines()
            .zip(parts)
            .all(|(line, part)| line.contains(part));
        assert!(
            are_in_order && self.report.lines().count() == parts.len(),
            "{}",
            self.report
        );
        self
    }
}
