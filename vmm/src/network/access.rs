//! The guest's addresses, and what may pass between it and the host.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

// These are the addresses of QEMU's user networking.
pub(super) const GUEST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
pub(super) const PREFIX_LENGTH: u8 = 24;
pub(super) const GATEWAY_V4: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 2, 2));
pub(super) const GATEWAY_V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 2));

/// The protocol of a forwarded port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// Passes what reaches an address of the host on to a port of the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    pub protocol: Protocol,
    pub host: SocketAddr,
    pub guest_port: u16,
}

/// What may pass between the guest and the host. By default, nothing comes in, and nothing reaches
/// the host's loopback.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub(super) forwards: Vec<Forward>,
    /// Whether the gateway's address leads to all of the host's loopback.
    pub(super) host_loopback: bool,
    pub(super) name_servers: Vec<NameServer>,
}

/// One of the host's name servers, and how the guest reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NameServer {
    /// The guest uses the server's own address.
    Direct(IpAddr),
    /// The guest uses this address of the gateway, as the server's own means something else to it.
    Forwarded(IpAddr),
}

impl Access {
    /// The guest also gets the host's name servers.
    pub fn new(forwards: Vec<Forward>, host_loopback: bool) -> Self {
        // A host without the file has none to give.
        let resolv_conf = fs::read("/etc/resolv.conf").unwrap_or_default();
        Self {
            forwards,
            host_loopback,
            name_servers: name_servers(&String::from_utf8_lossy(&resolv_conf)),
        }
    }

    /// Returns the guest's ends of the forwarded UDP ports.
    pub(super) fn udp_ports(&self) -> impl Iterator<Item = u16> {
        self.forwards
            .iter()
            .filter(|forward| forward.protocol == Protocol::Udp)
            .map(|forward| forward.guest_port)
    }

    /// Whether anything that the guest sends to its gateway is meant for the host's loopback.
    pub(super) fn uses_loopback(&self) -> bool {
        let forwards_dns = self
            .name_servers
            .iter()
            .any(|server| matches!(server, NameServer::Forwarded(_)));
        self.host_loopback || forwards_dns || self.udp_ports().next().is_some()
    }
}

impl NameServer {
    /// Returns the server's address as the guest knows it.
    pub(super) fn address(self) -> IpAddr {
        match self {
            Self::Direct(address) | Self::Forwarded(address) => address,
        }
    }
}

/// passt only forwards to the first server of each family, so a family has either that one or
/// direct ones.
fn name_servers(resolv_conf: &str) -> Vec<NameServer> {
    /// The C library uses no more.
    const MAX_COUNT: usize = 3;
    let mut servers: Vec<NameServer> = Vec::new();
    let addresses = resolv_conf.lines().filter_map(parse_name_server);
    for address in addresses.take(MAX_COUNT) {
        let gateway = if address.is_ipv4() {
            GATEWAY_V4
        } else {
            GATEWAY_V6
        };
        let needs_forwarding =
            address.is_loopback() || address.is_unspecified() || address == gateway;
        let first_of_family = servers
            .iter()
            .find(|server| server.address().is_ipv4() == address.is_ipv4());
        match (first_of_family, needs_forwarding) {
            (None, true) => servers.push(NameServer::Forwarded(gateway)),
            (None | Some(NameServer::Direct(_)), false) => {
                servers.push(NameServer::Direct(address))
            }
            _ => {}
        }
    }
    servers
}

fn parse_name_server(line: &str) -> Option<IpAddr> {
    let word = line.strip_prefix("nameserver")?.split_whitespace().next()?;
    // A link-local address is followed by its interface.
    word.split(['%', '#', ';']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_has_its_first_server_forwarded_or_its_reachable_ones_direct() {
        let direct = |address: &str| NameServer::Direct(address.parse().unwrap());
        let text = "# nameserver 192.0.2.9\nnameserver 192.0.2.1\nnameserver 127.0.0.1\n\
                    nameserver\tfe80::1%eth0 # x\n";
        assert_eq!(name_servers(text), [direct("192.0.2.1"), direct("fe80::1")]);
        let text = "search example\nnameserver 127.0.0.53\nnameserver 192.0.2.1\nnameserver ::1\n\
                    nameserver\n";
        assert_eq!(
            name_servers(text),
            [GATEWAY_V4, GATEWAY_V6].map(NameServer::Forwarded)
        );
    }
}
