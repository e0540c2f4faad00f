//! The `key=value` list of one option. Properties are taken out as they are understood.

use std::fmt;

use serde_json::Value;

/// Keys and values, in the order in which they were given.
#[derive(Clone, Default)]
pub(super) struct Properties(Vec<(String, String)>);

/// Anything but one of QEMU's words for "off" is on, so that a misspelt restriction still holds.
pub(super) fn is_on(value: &str) -> bool {
    !["off", "no", "false", "n"].contains(&value)
}

impl Properties {
    /// Parses `KEY=VALUE,...`. A bare first word is the value of `implied_key`, and any other is a
    /// switch.
    pub(super) fn parse(text: &str, mut implied_key: Option<&str>) -> Self {
        let mut properties = Self::default();
        // Two commas stand for one. No argument can hold a zero byte.
        let text = text.replace(",,", "\0");
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let part = part.replace('\0', ",");
            match (part.split_once('='), implied_key.take()) {
                (Some((key, value)), _) => properties.set(key, value),
                (None, Some(key)) => properties.set(key, &part),
                (None, None) => match part.strip_prefix("no") {
                    Some(key) => properties.set(key, "off"),
                    None => properties.set(&part, "on"),
                },
            }
        }
        properties
    }

    /// Nested objects become dotted keys, which mean the same to QEMU.
    pub(super) fn from_json(text: &str) -> serde_json::Result<Self> {
        let mut properties = Self::default();
        for (key, value) in serde_json::from_str::<serde_json::Map<_, _>>(text)? {
            properties.set_json(&key, value);
        }
        Ok(properties)
    }

    fn set_json(&mut self, key: &str, value: Value) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.set_json(&format!("{key}.{name}"), value);
                }
            }
            Value::Array(values) => {
                for (index, value) in values.into_iter().enumerate() {
                    self.set_json(&format!("{key}.{index}"), value);
                }
            }
            Value::Null => self.set(key, ""),
            Value::String(text) => self.set(key, &text),
            other => self.set(key, &other.to_string()),
        }
    }

    /// If a key is given twice, the later value counts.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.0.push((key.to_owned(), value.to_owned()));
    }

    pub(super) fn set_default(&mut self, key: &str, value: &str) {
        if self.get(key).is_none() {
            self.set(key, value);
        }
    }

    pub(super) fn override_with(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|(own, _)| own == key)
            .map(|(_, value)| value.as_str())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.0
            .extract_if(.., |(own, _)| own == key)
            .last()
            .map(|(_, value)| value)
    }

    /// Takes a switch. One that is not given is off.
    pub(super) fn take_switch(&mut self, key: &str) -> bool {
        self.take(key).is_some_and(|value| is_on(&value))
    }

    /// Takes every value of a key that may be repeated, or be a list in JSON.
    pub(super) fn take_list(&mut self, key: &str) -> Vec<String> {
        let is_item = |own: &str| own.split('.').next() == Some(key);
        self.0
            .extract_if(.., |(own, _)| is_item(own))
            .map(|(_, value)| value)
            .collect()
    }

    /// Takes each `parent.key`, as `key`.
    pub(super) fn take_nested(&mut self, parent: &str) -> Self {
        let prefix = format!("{parent}.");
        let nested = self.0.extract_if(.., |(key, _)| key.starts_with(&prefix));
        let renamed = nested.map(|(key, value)| (key[prefix.len()..].to_owned(), value));
        Self(renamed.collect())
    }

    /// Takes what makes no difference here. Each pattern is `key`, for any value, or `key=value`.
    pub(super) fn accept(&mut self, patterns: &[&str]) {
        let matches = |pattern: &str, key: &str, value: &str| match pattern.split_once('=') {
            None => pattern == key,
            Some((name, "on")) => name == key && is_on(value),
            Some((name, "off")) => name == key && !is_on(value),
            Some(pair) => pair == (key, value),
        };
        self.0
            .retain(|(key, value)| !patterns.iter().any(|pattern| matches(pattern, key, value)));
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self
            .0
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        formatter.write_str(&pairs.join(","))
    }
}
