//! Reads the addresses and ports of an Ethernet frame.

use std::net::IpAddr;

use zerocopy::big_endian::U16;
use zerocopy::{FromBytes, Immutable, KnownLayout};

const ETHER_TYPE_IPV4: u16 = 0x0800;
const ETHER_TYPE_IPV6: u16 = 0x86dd;

// IP's protocol numbers.
const ICMP: u8 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMPV6: u8 = 58;

// TCP's flags.
const SYN: u8 = 1 << 1;
const ACK: u8 = 1 << 4;

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct EthernetHeader {
    _addresses: [u8; 12],
    ether_type: U16,
}

/// RFC 791, section 3.1.
#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Ipv4Header {
    version_and_words: u8,
    _service_to_lifetime: [u8; 8],
    protocol: u8,
    _checksum: U16,
    source: [u8; 4],
    destination: [u8; 4],
}

/// RFC 8200, section 3.
#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Ipv6Header {
    _version_to_length: [u8; 6],
    next_header: u8,
    _hop_limit: u8,
    source: [u8; 16],
    destination: [u8; 16],
}

/// The start of a TCP or UDP header.
#[derive(Clone, Copy, FromBytes, KnownLayout, Immutable)]
#[repr(C)]
pub(super) struct Ports {
    pub(super) source: U16,
    pub(super) destination: U16,
}

/// RFC 9293, section 3.1.
#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
struct TcpHeader {
    ports: Ports,
    _sequence_to_offset: [u8; 9],
    flags: u8,
}

/// What an IP packet carries.
pub(super) enum Payload {
    Tcp {
        ports: Ports,
        opens_connection: bool,
    },
    Udp(Ports),
    Icmp,
    /// Another protocol, one behind IPv6's extension headers, or one that is cut short.
    Unknown,
}

/// An IP packet. An IPv4 address that was written as an IPv6 one is IPv4's again here, as the
/// host's sockets would take it.
pub(super) struct Packet {
    pub(super) source: IpAddr,
    pub(super) destination: IpAddr,
    pub(super) payload: Payload,
}

impl Packet {
    /// Returns `None` unless the frame has an IP header.
    pub(super) fn parse(frame: &[u8]) -> Option<Self> {
        let (ethernet, packet) = EthernetHeader::ref_from_prefix(frame).ok()?;
        match ethernet.ether_type.get() {
            ETHER_TYPE_IPV4 => {
                let (header, _) = Ipv4Header::ref_from_prefix(packet).ok()?;
                let header_words = usize::from(header.version_and_words & 0xf);
                let payload = packet.get(4 * header_words..).unwrap_or_default();
                let payload = Payload::parse(header.protocol, payload);
                Some(Self {
                    source: header.source.into(),
                    destination: header.destination.into(),
                    payload,
                })
            }
            ETHER_TYPE_IPV6 => {
                let (header, payload) = Ipv6Header::ref_from_prefix(packet).ok()?;
                Some(Self {
                    source: IpAddr::from(header.source).to_canonical(),
                    destination: IpAddr::from(header.destination).to_canonical(),
                    payload: Payload::parse(header.next_header, payload),
                })
            }
            _ => None,
        }
    }
}

impl Payload {
    fn parse(protocol: u8, bytes: &[u8]) -> Self {
        match protocol {
            ICMP | ICMPV6 => Self::Icmp,
            TCP => match TcpHeader::ref_from_prefix(bytes) {
                Ok((header, _)) => Self::Tcp {
                    ports: header.ports,
                    opens_connection: header.flags & (SYN | ACK) == SYN,
                },
                Err(_) => Self::Unknown,
            },
            UDP => match Ports::ref_from_prefix(bytes) {
                Ok((&ports, _)) => Self::Udp(ports),
                Err(_) => Self::Unknown,
            },
            _ => Self::Unknown,
        }
    }
}
