//! How far the guest has got. The host sends a report by UDP, and gets it back filled in.

use alloc::vec::Vec;
use core::mem::swap;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The guest's UDP port.
pub const PORT: u16 = 7;

const ETHER_TYPE_IPV4: u16 = 0x0800;
/// Version 4, and a header with no options.
const PLAIN_IPV4: u8 = 0x45;
const PROTOCOL_UDP: u8 = 17;
const UDP_HEADER_SIZE: usize = 8;
const NO_CHECKSUM: U16 = U16::ZERO;

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Report {
    /// How many blocks are on the disk.
    pub blocks: U32,
    /// How often the TPM has unsealed the secret.
    pub unseals: U32,
    /// The guest's time, in a unit that depends on its CPU.
    pub clock: U64,
}

/// An Ethernet frame with the headers of IPv4 and UDP, and a report.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Datagram {
    destination_mac: [u8; 6],
    source_mac: [u8; 6],
    ether_type: U16,

    version_and_size: u8,
    /// From the type of service to the time to live.
    unused: [u8; 8],
    protocol: u8,
    ip_checksum: U16,
    source: [u8; 4],
    destination: [u8; 4],

    source_port: U16,
    destination_port: U16,
    udp_size: U16,
    udp_checksum: U16,

    report: Report,
}

impl Datagram {
    fn asks_for_report(&self) -> bool {
        self.ether_type == ETHER_TYPE_IPV4
            && self.version_and_size == PLAIN_IPV4
            && self.protocol == PROTOCOL_UDP
            && self.destination_port == PORT
            && usize::from(self.udp_size.get()) == UDP_HEADER_SIZE + size_of::<Report>()
    }
}

impl Report {
    /// Returns the frame that answers this one, if it asks for a report.
    pub(super) fn answer(self, frame: &[u8], own_mac: [u8; 6]) -> Option<Vec<u8>> {
        let (mut datagram, _) = Datagram::read_from_prefix(frame).ok()?;
        if !datagram.asks_for_report() {
            return None;
        }
        datagram.destination_mac = datagram.source_mac;
        datagram.source_mac = own_mac;
        // IP's checksum is a sum, so it stays right.
        swap(&mut datagram.source, &mut datagram.destination);
        swap(&mut datagram.source_port, &mut datagram.destination_port);
        datagram.udp_checksum = NO_CHECKSUM;
        datagram.report = self;
        Some(datagram.as_bytes().to_vec())
    }
}
