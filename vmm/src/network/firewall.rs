//! Keeps the guest from the host's loopback, but for name servers and for answers through forwarded
//! ports.
//!
//! passt's `--no-map-gw` is not enough. Debian 12's connects to 127.0.0.1 or 0.0.0.0 if a frame
//! names it. With that flag, it also tells the guest of no name server on the loopback, and loses
//! the answers from forwarded UDP ports.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use super::access::{Access, GATEWAY_V4, GATEWAY_V6};
use super::packet::{Packet, Payload, Ports};

/// The addresses that passt may turn into the loopback's. It takes the last two instead of ours on
/// a host that has no route to anywhere (its manual's "local mode").
const GATEWAYS: [IpAddr; 4] = [
    GATEWAY_V4,
    GATEWAY_V6,
    IpAddr::V4(Ipv4Addr::new(169, 254, 2, 2)),
    IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1)),
];

const DNS_PORT: u16 = 53;
/// passt answers these itself.
const DHCP_PORT: u16 = 67;

/// passt forgets an idle exchange after as long.
const UDP_TIMEOUT: Duration = Duration::from_secs(180);

/// A program on the host's loopback that has sent to a forwarded UDP port.
#[derive(PartialEq, Eq, Hash)]
struct UdpClient {
    gateway: IpAddr,
    host_port: u16,
    guest_port: u16,
}

/// Decides which of the guest's frames reach passt.
#[derive(Default)]
pub(super) struct Firewall {
    access: Access,
    /// When each client was last heard from or answered.
    udp_clients: HashMap<UdpClient, Instant>,
}

impl Firewall {
    pub(super) fn new(access: Access) -> Self {
        Self {
            access,
            udp_clients: HashMap::new(),
        }
    }

    /// Whether the guest may send this frame.
    pub(super) fn allows(&mut self, frame: &[u8]) -> bool {
        if self.access.host_loopback {
            return true;
        }
        let Some(Packet {
            source,
            destination,
            payload,
        }) = Packet::parse(frame)
        else {
            return true;
        };
        // passt takes the source for the guest's address, and sends some datagrams there.
        if source.is_loopback() || destination.is_loopback() || destination.is_unspecified() {
            return false;
        }
        if !GATEWAYS.contains(&destination) {
            return true;
        }
        match payload {
            // Any other segment belongs to a connection that exists, such as one to a forwarded
            // port.
            Payload::Tcp {
                ports,
                opens_connection,
            } => !opens_connection || self.is_dns(destination, ports),
            Payload::Udp(ports) => {
                let is_dhcp = destination.is_ipv4() && ports.destination == DHCP_PORT;
                is_dhcp || self.is_dns(destination, ports) || self.is_answer(destination, ports)
            }
            Payload::Icmp => true,
            Payload::Unknown => false,
        }
    }

    /// Call this with each frame that passt sends.
    pub(super) fn note_received(&mut self, frame: &[u8]) {
        let Some(Packet {
            source,
            payload: Payload::Udp(ports),
            ..
        }) = Packet::parse(frame)
        else {
            return;
        };
        let is_forwarded = self
            .access
            .udp_ports()
            .any(|port| ports.destination == port);
        if !GATEWAYS.contains(&source) || !is_forwarded {
            return;
        }
        let client = UdpClient {
            gateway: source,
            host_port: ports.source.get(),
            guest_port: ports.destination.get(),
        };
        let is_new = self.udp_clients.insert(client, Instant::now()).is_none();
        if is_new {
            // Forgetting idle clients whenever the table grows keeps it small.
            self.udp_clients
                .retain(|_, last_used| last_used.elapsed() < UDP_TIMEOUT);
        }
    }

    fn is_dns(&self, gateway: IpAddr, ports: Ports) -> bool {
        let mut servers = self.access.name_servers.iter();
        ports.destination == DNS_PORT && servers.any(|server| server.address() == gateway)
    }

    /// Whether a datagram answers a client that is still active. That client then stays so.
    fn is_answer(&mut self, gateway: IpAddr, ports: Ports) -> bool {
        let client = UdpClient {
            gateway,
            host_port: ports.destination.get(),
            guest_port: ports.source.get(),
        };
        match self.udp_clients.get_mut(&client) {
            Some(last_used) if last_used.elapsed() < UDP_TIMEOUT => {
                *last_used = Instant::now();
                true
            }
            _ => false,
        }
    }
}
