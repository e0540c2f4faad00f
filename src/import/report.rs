//! What the user is told about an import.

use std::fmt;

use super::option::QemuOption;

/// What differs from QEMU's machine, sorted by what the user must do about it.
#[derive(Default)]
pub(super) struct Report {
    not_honoured: Vec<String>,
    changes: Vec<String>,
    tasks: Vec<String>,
    refusals: Vec<String>,
}

impl Report {
    /// Names something that has no effect here, and that needs no action. These share one line.
    pub(super) fn not_honoured(&mut self, what: impl AsRef<str>) {
        add(&mut self.not_honoured, what.as_ref());
    }

    /// Names the properties that were not taken out of an option.
    pub(super) fn leftovers(&mut self, mut option: QemuOption) {
        // These only wire QEMU's parts together.
        option
            .properties
            .accept(&["id", "bus", "addr", "port", "multifunction"]);
        if !option.properties.is_empty() {
            self.not_honoured(format!("{} ({})", option.label(), option.properties));
        }
    }

    /// Says how something works differently here.
    pub(super) fn changed(&mut self, how: impl AsRef<str>) {
        add(&mut self.changes, how.as_ref());
    }

    /// Gives the user a task, without which the guest may not work as it did.
    pub(super) fn add_task(&mut self, task: impl AsRef<str>) {
        add(&mut self.tasks, task.as_ref());
    }

    /// Makes the import fail. The reason ends with what to do.
    pub(super) fn refuse(&mut self, what: &str, reason: impl fmt::Display) {
        add(
            &mut self.refusals,
            &format!("cannot carry over {what}: {reason}"),
        );
    }

    pub(super) fn refusals(&self) -> &[String] {
        &self.refusals
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.not_honoured.is_empty() {
            writeln!(formatter, "not honoured: {}", self.not_honoured.join(", "))?;
        }
        for change in &self.changes {
            writeln!(formatter, "changed: {change}")?;
        }
        for task in &self.tasks {
            writeln!(formatter, "to do: {task}")?;
        }
        Ok(())
    }
}

fn add(entries: &mut Vec<String>, text: &str) {
    let text = printable(text);
    if !entries.contains(&text) {
        entries.push(text);
    }
}

/// Escapes control characters, as a name must not start a line of its own, or drive the terminal.
pub(super) fn printable(text: &str) -> String {
    let mut printable = String::new();
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}
