//! Addresses for the servers that tests start.

use std::net::{Ipv4Addr, SocketAddr};
use std::process;
use std::sync::atomic::{AtomicU16, Ordering};

/// These lie below the ports that the kernel hands out.
static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);

/// A loopback address and a port that no other test has.
///
/// A port that was merely free a moment ago could be taken before the server has opened it.
pub fn unused_address() -> SocketAddr {
    // A process's id has at most 22 bits.
    let [_, high, middle, low] = process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, 128 + high, middle, low);
    SocketAddr::from((host, NEXT_PORT.fetch_add(1, Ordering::Relaxed)))
}
