//! One option of QEMU's command line, such as `-device nvme,drive=disk0`.

use anyhow::{Context, Result};

use super::option_names;
use super::properties::Properties;

/// An option, from whose properties each subject takes those that it understands.
#[derive(Clone)]
pub(super) struct QemuOption {
    /// The option's name, without its dash.
    pub(super) name: String,
    /// The word after the name, as it was written.
    pub(super) value: String,
    /// The value of [its implied key](option_names::implied_key), such as the driver of a
    /// `-device`. It may be empty.
    pub(super) subject: String,
    pub(super) properties: Properties,
}

impl QemuOption {
    pub(super) fn parse(name: &str, value: &str) -> Result<Self> {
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

    /// Returns a short name for the report. Properties are left out, as they are long and may hold
    /// passwords.
    pub(super) fn label(&self) -> String {
        format!("-{} {}", self.name, self.subject)
            .trim_end()
            .to_owned()
    }

    /// Returns a `-device`'s driver, without the ending that says which bus it is on.
    pub(super) fn device(&self) -> Option<&str> {
        (self.name == "device").then(|| device_family(&self.subject))
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        self.properties.get("id") == Some(id)
    }
}

/// Strips the endings that say which bus a driver is for, as in `virtio-net-pci`.
pub(super) fn device_family(mut driver: &str) -> &str {
    for ending in ["-non-transitional", "-transitional", "-pci", "-device"] {
        driver = driver.strip_suffix(ending).unwrap_or(driver);
    }
    driver
}
