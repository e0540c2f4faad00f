//! The guest's network, and its options.

use anyhow::Result;
use clap::Args;
use despina_sandbox::Role;
use despina_vmm::network::{Access, Forward, MacAddress, Network, Protocol, start_passt};
use serde::Serialize;

use super::optional::optional;
use crate::values::address::host_address;
use crate::values::choices::Availability;
use crate::values::serialize::FlagText;

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct NetworkOptions {
    /// A virtio network card, through passt
    #[arg(
        long,
        value_name = "STATE",
        default_value = "auto",
        ignore_case = true,
        help_heading = "Network"
    )]
    network: Availability,

    /// Its address [default: 52:54:00:12:34:56]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_mac, help_heading = "Network")]
    #[serde(
        serialize_with = "FlagText::write",
        skip_serializing_if = "Option::is_none"
    )]
    mac: Option<MacAddress>,

    /// Pass a port of the host to one of the guest, as in 3390:3389. It is TCP on 127.0.0.1 unless
    /// told
    #[arg(
        long,
        value_name = "[udp:][ADDRESS:]PORT:PORT",
        value_parser = parse_forward,
        help_heading = "Network"
    )]
    #[serde(serialize_with = "FlagText::write_all")]
    forward: Vec<Forward>,

    /// Let the guest reach every service on the host's loopback, at its gateway's address, 10.0.2.2
    #[arg(long, help_heading = "Network")]
    host_loopback: bool,
}

impl NetworkOptions {
    /// Names options that cannot go together.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        if self.network == Availability::Off && !self.forward.is_empty() {
            return Some("a port cannot be forwarded with the network off");
        }
        None
    }

    /// Starts passt, and the thread that carries its frames.
    pub(crate) fn start(&self) -> Result<Option<Network>> {
        if self.network == Availability::Off {
            return Ok(None);
        }

        let is_required = self.network == Availability::On || !self.forward.is_empty();
        let access = Access::new(self.forward.clone(), self.host_loopback);
        let passt = start_passt(&access);
        let Some(socket) = optional(is_required, "the guest has no network", passt)? else {
            return Ok(None);
        };

        let mac = self.mac.unwrap_or_default();
        let network = despina_sandbox::within(Role::Device, || Network::new(socket, mac, access))??;
        Ok(Some(network))
    }
}

fn parse_mac(text: &str) -> Result<MacAddress, &'static str> {
    const REMEDY: &str = "write six hexadecimal bytes, such as 52:54:00:12:34:56";
    const MULTICAST_BIT: u8 = 1;

    let mut bytes = Vec::new();
    for part in text.trim().split([':', '-']) {
        bytes.push(u8::from_str_radix(part, 16).map_err(|_| REMEDY)?);
    }
    let bytes: [u8; 6] = bytes.try_into().map_err(|_| REMEDY)?;
    if bytes[0] & MULTICAST_BIT != 0 {
        return Err("that is a multicast address. Its first byte must be even");
    }
    Ok(MacAddress(bytes))
}

fn parse_forward(text: &str) -> Result<Forward, &'static str> {
    const REMEDY: &str =
        "write the host's port and the guest's, such as 2222:22 or udp:0.0.0.0:5353:53";

    let text = text.trim().to_ascii_lowercase();
    let (protocol, ports) = match text.split_once(':') {
        Some(("udp", rest)) => (Protocol::Udp, rest),
        Some(("tcp", rest)) => (Protocol::Tcp, rest),
        _ => (Protocol::Tcp, text.as_str()),
    };
    let (host, guest_port) = ports.rsplit_once(':').ok_or(REMEDY)?;
    let host = host_address(host).ok_or(REMEDY)?;
    let guest_port = guest_port.parse().map_err(|_| REMEDY)?;
    if host.port() == 0 || guest_port == 0 {
        return Err(REMEDY);
    }
    Ok(Forward {
        protocol,
        host,
        guest_port,
    })
}

impl FlagText for MacAddress {
    fn flag_text(&self) -> String {
        self.0.map(|byte| format!("{byte:02x}")).join(":")
    }
}

impl FlagText for Forward {
    fn flag_text(&self) -> String {
        let protocol = match self.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
        };
        format!("{protocol}:{}:{}", self.host, self.guest_port)
    }
}
