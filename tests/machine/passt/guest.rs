//! Just enough of a network stack to send any packet through the card, and to read the answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use despina_vmm::network::{Access, MacAddress, Network, start_passt};

use crate::virtio_driver::virtio_net::{HEADER_SIZE, RECEIVE, TRANSMIT};
use crate::virtio_driver::{Virtio, readable, writable};
use crate::{NETWORK, TestMachine};

pub(super) const TCP: u8 = 6;
pub(super) const UDP: u8 = 17;
const ICMPV6: u8 = 58;
pub(super) const SYN: u8 = 0x02;
pub(super) const ACK: u8 = 0x10;

const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0x15);

pub(super) fn with_passt(access: Access) -> TestMachine {
    let network =
        Network::new(start_passt(&access).unwrap(), MacAddress::default(), access).unwrap();
    TestMachine::with(|hardware, _| {
        hardware.disks.clear();
        hardware.network = Some(Arc::new(network));
    })
}

pub(super) struct Packet {
    pub(super) source: IpAddr,
    pub(super) protocol: u8,
    /// From the TCP, UDP or ICMP header on.
    pub(super) bytes: Vec<u8>,
}

impl Packet {
    pub(super) fn sender(&self) -> SocketAddr {
        SocketAddr::new(
            self.source,
            u16::from_be_bytes([self.bytes[0], self.bytes[1]]),
        )
    }

    fn is_for(&self, protocol: u8, port: u16) -> bool {
        self.protocol == protocol && self.bytes[2..4] == port.to_be_bytes()
    }

    pub(super) fn datagram(&self) -> &[u8] {
        &self.bytes[8..u16::from_be_bytes([self.bytes[4], self.bytes[5]]).into()]
    }
}

pub(super) struct Guest<'a> {
    machine: &'a TestMachine,
    card: Virtio<'a>,
}

fn length(size: usize) -> [u8; 2] {
    u16::try_from(size).unwrap().to_be_bytes()
}

pub(super) fn udp_header(port: u16, to: SocketAddr, size: usize) -> Vec<u8> {
    [
        port.to_be_bytes(),
        to.port().to_be_bytes(),
        length(8 + size),
        [0; 2],
    ]
    .concat()
}

impl<'a> Guest<'a> {
    pub(super) fn new(machine: &'a TestMachine) -> Self {
        Self {
            machine,
            card: Virtio::start(machine, NETWORK, 0),
        }
    }

    /// It has no checksums, as passt looks at none.
    pub(super) fn send(&mut self, to: IpAddr, protocol: u8, payload: &[u8]) {
        let mut frame = vec![0; HEADER_SIZE];
        frame.extend([0xff; 6]);
        frame.extend(MacAddress::default().0);
        match to {
            IpAddr::V4(to) => {
                frame.extend([0x08, 0x00, 0x45, 0]);
                frame.extend(length(20 + payload.len()));
                frame.extend([0, 0, 0, 0, 64, protocol, 0, 0, 10, 0, 2, 15]);
                frame.extend(to.octets());
            }
            IpAddr::V6(to) => {
                frame.extend([0x86, 0xdd, 0x60, 0, 0, 0]);
                frame.extend(length(payload.len()));
                frame.extend([protocol, 255]);
                let is_on_link = to.is_unicast_link_local() || to.is_multicast();
                frame.extend(
                    if is_on_link {
                        LINK_LOCAL
                    } else {
                        "2001:db8::15".parse().unwrap()
                    }
                    .octets(),
                );
                frame.extend(to.octets());
            }
        }
        frame.extend(payload);
        self.card.add(
            TRANSMIT,
            &[readable(self.machine.place(&frame[..]), frame.len())],
        );
        self.card.used(TRANSMIT);
    }

    pub(super) fn send_udp(&mut self, port: u16, to: SocketAddr, data: &[u8]) {
        self.send(
            to.ip(),
            UDP,
            &[&udp_header(port, to, data.len()), data].concat(),
        );
    }

    pub(super) fn send_tcp(
        &mut self,
        port: u16,
        to: SocketAddr,
        flags: u8,
        acknowledged: u32,
        data: &[u8],
    ) {
        let sequence = u32::from(flags & SYN == 0);
        let mut segment = [port.to_be_bytes(), to.port().to_be_bytes()].concat();
        segment.extend(sequence.to_be_bytes());
        segment.extend(acknowledged.to_be_bytes());
        segment.extend([5 << 4, flags, 0xff, 0xff, 0, 0, 0, 0]);
        segment.extend(data);
        self.send(to.ip(), TCP, &segment);
    }

    /// Passes over other packets.
    fn receive_if(&mut self, is_wanted: impl Fn(&Packet) -> bool) -> Packet {
        let buffer = self.machine.allocate(4096);
        loop {
            self.card.add(RECEIVE, &[writable(buffer, 4096)]);
            let size = self.card.used(RECEIVE) as usize;
            let bytes = self.machine.bytes(buffer, size);
            let (ethernet, ip) = bytes[HEADER_SIZE..].split_at(14);
            let packet = match ethernet[12..] {
                [0x08, 0x00] => {
                    let source: [u8; 4] = ip[12..16].try_into().unwrap();
                    Packet {
                        source: source.into(),
                        protocol: ip[9],
                        bytes: ip[20..].to_vec(),
                    }
                }
                [0x86, 0xdd] => {
                    let source: [u8; 16] = ip[8..24].try_into().unwrap();
                    Packet {
                        source: source.into(),
                        protocol: ip[6],
                        bytes: ip[40..].to_vec(),
                    }
                }
                _ => continue,
            };
            if is_wanted(&packet) {
                return packet;
            }
        }
    }

    pub(super) fn receive(&mut self, protocol: u8, port: u16) -> Packet {
        self.receive_if(|packet| packet.is_for(protocol, port))
    }

    /// Returns the first four bytes of an option in passt's offer (RFC 2132).
    pub(super) fn ask_dhcp(&mut self, option: u8) -> Option<IpAddr> {
        let mut discover = vec![0; 236];
        discover[..3].copy_from_slice(&[1, 1, 6]);
        discover.extend([99, 130, 83, 99, 53, 1, 1, 55, 1, option, 255]);
        discover.resize(300, 0);
        self.send_udp(68, (Ipv4Addr::BROADCAST, 67).into(), &discover);
        let offer = self.receive(UDP, 68);
        let mut options = &offer.datagram()[240..];
        while let [code @ 1..=254, size, rest @ ..] = options {
            if *code == option {
                return Some(IpAddr::from(*rest.first_chunk::<4>().unwrap()));
            }
            options = &rest[usize::from(*size)..];
        }
        None
    }

    /// Returns the router's address, and the first name server that it advertises (RFC 8106).
    pub(super) fn solicit_router(&mut self) -> (IpAddr, Option<IpAddr>) {
        self.send(
            "ff02::2".parse().unwrap(),
            ICMPV6,
            &[133, 0, 0, 0, 0, 0, 0, 0],
        );
        let advertisement =
            self.receive_if(|packet| packet.protocol == ICMPV6 && packet.bytes[0] == 134);
        let mut options = &advertisement.bytes[16..];
        while let [kind, words, ..] = *options {
            if kind == 25 {
                return (
                    advertisement.source,
                    Some(IpAddr::from(*options[8..].first_chunk::<16>().unwrap())),
                );
            }
            options = &options[8 * usize::from(words)..];
        }
        (advertisement.source, None)
    }
}
