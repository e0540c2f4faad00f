//! The addresses on the host that VNC and forwarded ports listen on.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use serde::{Serialize, Serializer};

use super::serialize::OsText;

/// The port of VNC's display 0. Other displays count up from it.
const FIRST_VNC_PORT: u16 = 5900;
/// Viewers take a number below this for a display, even with no colon before it.
const BARE_DISPLAY_LIMIT: u16 = 100;

/// Parses `ADDRESS:PORT`, or a bare port, which is on loopback.
pub(crate) fn host_address(text: &str) -> Option<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    match port.parse() {
        Ok(port) => Some(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port)),
        Err(_) => text.parse().ok(),
    }
}

/// The value of `--vnc`.
#[derive(Clone)]
pub(crate) enum VncAddress {
    Off,
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl VncAddress {
    pub(crate) fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text| Self::parse(&text))
    }

    pub(crate) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Unix(path) => Some(path),
            Self::Off | Self::Tcp(_) => None,
        }
    }

    fn parse(text: &OsStr) -> Result<Self, &'static str> {
        if let Some(path) = text.as_bytes().strip_prefix(b"unix:") {
            return Ok(Self::Unix(OsStr::from_bytes(path).into()));
        }
        if text.as_bytes().contains(&b'/') {
            return Ok(Self::Unix(text.into()));
        }

        match text.to_string_lossy().trim().to_ascii_lowercase().as_str() {
            "none" | "off" | "false" | "no" => Ok(Self::Off),
            "on" | "true" | "yes" => Self::parse_tcp(":0"),
            address => Self::parse_tcp(address),
        }
    }

    fn parse_tcp(text: &str) -> Result<Self, &'static str> {
        let (text, display_limit) = match text.strip_prefix(':') {
            Some(display) => (display, FIRST_VNC_PORT),
            None => (text, BARE_DISPLAY_LIMIT),
        };
        let mut address = host_address(text).ok_or("write a port, ADDRESS:PORT or unix:PATH")?;
        if address.port() < display_limit {
            address.set_port(FIRST_VNC_PORT + address.port());
        }
        Ok(Self::Tcp(address))
    }
}

impl Serialize for VncAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Off => serializer.serialize_str("none"),
            Self::Tcp(address) => serializer.collect_str(address),
            Self::Unix(path) => {
                let mut text = OsString::from("unix:");
                text.push(path);
                OsText(&text).serialize(serializer)
            }
        }
    }
}
