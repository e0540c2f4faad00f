//! QEMU's command line, as options whose properties are taken one by one. What is left over was not honoured.

use serde_json::Value;

/// Options that have no value.
const SWITCHES: [&str; 13] = [
    "S",
    "daemonize",
    "enable-kvm",
    "full-screen",
    "no-hpet",
    "no-reboot",
    "no-shutdown",
    "no-user-config",
    "nodefaults",
    "nographic",
    "s",
    "snapshot",
    "usb",
];

pub(super) struct QemuOption {
    pub(super) name: String,
    /// As it was written.
    pub(super) value: String,
    /// One with no `=` has an empty key if it is the first, and otherwise the value `on`.
    properties: Vec<(String, String)>,
}

pub(super) fn parse(words: &[String]) -> Vec<QemuOption> {
    let mut words = words.iter().filter(|word| word.trim() != "\\").peekable();
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let (name, value) = match word.trim_start_matches('-') {
            // A bare word is the first disk.
            name if name == word => ("hda", word.clone()),
            name if SWITCHES.contains(&name) => (name, String::new()),
            name => {
                (name, words.next_if(|next| name == "append" || !next.starts_with('-')).cloned().unwrap_or_default())
            }
        };
        options.push(QemuOption { name: name.to_owned(), properties: properties(&value), value });
    }
    options
}

fn properties(value: &str) -> Vec<(String, String)> {
    let mut properties = Vec::new();
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(value) {
        flatten("", &object, &mut properties);
        return properties;
    }
    // Two commas stand for one.
    for part in value.replace(",,", "\0").split(',').filter(|part| !part.is_empty()).map(|part| part.replace('\0', ","))
    {
        let (key, value) =
            part.split_once('=').unwrap_or(if properties.is_empty() { ("", &part) } else { (&part, "on") });
        properties.push((key.to_owned(), value.to_owned()));
    }
    properties
}

/// libvirt writes JSON, which means the same as dotted keys.
fn flatten(key: &str, value: &Value, properties: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
            fields.iter().for_each(|(name, value)| flatten(&(prefix.clone() + name), value, properties));
        }
        Value::Null => {}
        Value::String(text) => properties.push((key.to_owned(), text.clone())),
        other => properties.push((key.to_owned(), other.to_string())),
    }
}

pub(super) fn is_on(value: &str) -> bool {
    ["on", "yes", "true"].contains(&value)
}

impl QemuOption {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// Takes the first that has any of these keys.
    pub(super) fn take(&mut self, keys: &[&str]) -> Option<String> {
        let index = self.properties.iter().position(|(key, _)| keys.contains(&key.as_str()))?;
        Some(self.properties.remove(index).1)
    }

    /// Takes what our machine does anyway: each `key`, whatever its value, or `key=value`.
    pub(super) fn accept(&mut self, patterns: &str) {
        let normal = |value: &str| match value {
            "false" | "no" => "off".to_owned(),
            _ if is_on(value) => "on".to_owned(),
            _ => value.to_owned(),
        };
        self.properties.retain(|(key, value)| {
            !patterns.split(' ').any(|pattern| pattern == key || pattern == format!("{key}={}", normal(value)))
        });
    }

    /// Takes the whole value, for an option that has no properties.
    pub(super) fn take_value(&mut self) -> String {
        self.properties.clear();
        self.value.clone()
    }

    pub(super) fn leftovers(&self) -> Vec<String> {
        let spell =
            |(key, value): &(String, String)| if key.is_empty() { value.clone() } else { format!("{key}={value}") };
        self.properties.iter().map(spell).collect()
    }
}
