//! The guest's network, and its options.

use anyhow::Result;
use clap::Args;
use despina_sandbox::Role;
use despina_vmm::network::{Access, Forward, MacAddress, Network, Protocol, start_passt};
use serde::Serialize;

use crate::optional;
use crate::settings::{Availability, Spelled, host_address};

#[derive(Args, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Networking {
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
    #[arg(long, value_name = "ADDRESS", value_parser = mac, help_heading = "Network")]
    #[serde(
        serialize_with = "Spelled::write",
        skip_serializing_if = "Option::is_none"
    )]
    mac: Option<MacAddress>,

    /// Pass a port of the host to one of the guest, as in 3390:3389. It is TCP on 127.0.0.1 unless
    /// told
    #[arg(long, value_name = "[udp:][ADDRESS:]PORT:PORT", value_parser = forward, help_heading = "Network")]
    #[serde(serialize_with = "Spelled::write_all")]
    forward: Vec<Forward>,

    /// Let the guest reach every service on the host's loopback, at its gateway's address, 10.0.2.2
    #[arg(long, help_heading = "Network")]
    host_loopback: bool,
}

impl Networking {
    /// Names options that cannot go together.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        (self.network == Availability::Off && !self.forward.is_empty())
            .then_some("a port cannot be forwarded with the network off")
    }

    pub(crate) fn start(&self) -> Result<Option<Network>> {
        if self.network == Availability::Off {
            return Ok(None);
        }
        let is_required = self.network == Availability::On || !self.forward.is_empty();
        let access = Access::new(self.forward.clone(), self.host_loopback);
        let Some(socket) = optional(
            is_required,
            "the guest has no network",
            start_passt(&access),
        )?
        else {
            return Ok(None);
        };
        let mac = self.mac.unwrap_or_default();
        Ok(Some(despina_sandbox::within(Role::Device, || {
            Network::new(socket, mac, access)
        })??))
    }
}

fn mac(text: &str) -> Result<MacAddress, &'static str> {
    let bytes: Option<Vec<u8>> = text
        .trim()
        .split([':', '-'])
        .map(|part| u8::from_str_radix(part, 16).ok())
        .collect();
    match bytes.and_then(|bytes| <[u8; 6]>::try_from(bytes).ok()) {
        Some(bytes) if bytes[0] & 1 == 0 => Ok(MacAddress(bytes)),
        Some(_) => Err("that is a multicast address. Its first byte must be even"),
        None => Err("write six hexadecimal bytes, such as 52:54:00:12:34:56"),
    }
}

fn forward(text: &str) -> Result<Forward, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (protocol, ports) = match text.split_once(':') {
        Some(("udp", rest)) => (Protocol::Udp, rest),
        Some(("tcp", rest)) => (Protocol::Tcp, rest),
        _ => (Protocol::Tcp, &*text),
    };
    let parse = || {
        let (host, guest_port) = ports.rsplit_once(':')?;
        Some(Forward {
            protocol,
            host: host_address(host)?,
            guest_port: guest_port.parse().ok()?,
        })
    };
    let forward = parse().filter(|forward| forward.host.port() != 0 && forward.guest_port != 0);
    forward.ok_or("write the host's port and the guest's, such as 2222:22 or udp:0.0.0.0:5353:53")
}

impl Spelled for MacAddress {
    fn spelled(&self) -> String {
        self.0.map(|byte| format!("{byte:02x}")).join(":")
    }
}

impl Spelled for Forward {
    fn spelled(&self) -> String {
        format!(
            "{}:{}:{}",
            if self.protocol == Protocol::Tcp {
                "tcp"
            } else {
                "udp"
            },
            self.host,
            self.guest_port
        )
    }
}
