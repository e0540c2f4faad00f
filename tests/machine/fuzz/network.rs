//! The network card, with a peer that sends every frame back.

use std::{io, thread};

use super::fuzz_sessions;
use crate::network::with_card;
use crate::virtio_driver::virtio_net::{F_MRG_RXBUF, HEADER_SIZE, RECEIVE, TRANSMIT};
use crate::virtio_driver::{Virtio, readable, writable};
use crate::{Bench, NETWORK, noise};

fn send(bench: &Bench, card: &mut Virtio<'_>, frame: &[u8]) {
    card.add(
        TRANSMIT,
        &[
            readable(bench.allocate(4096), HEADER_SIZE),
            readable(bench.place(frame), frame.len()),
        ],
    );
    card.used(TRANSMIT);
}

fn exchanges<const FEATURES: u32>(bench: &Bench) {
    let mut card = Virtio::start(bench, NETWORK, FEATURES);
    let buffer = bench.allocate(4096);
    for size in [60, 1514, 300] {
        send(bench, &mut card, &noise(size));
        let room = if FEATURES == F_MRG_RXBUF { 600 } else { 2048 };
        for _ in 0..(HEADER_SIZE + size).div_ceil(room) {
            card.add(
                RECEIVE,
                &[writable(buffer, 5), writable(buffer + 5, room - 5)],
            );
        }
        for _ in 0..(HEADER_SIZE + size).div_ceil(room) {
            card.used(RECEIVE);
        }
    }
}

#[test]
fn fuzz_network() {
    let (mut bench, socket) = with_card();
    thread::spawn(move || io::copy(&mut &socket, &mut &socket));
    bench.hardware.disks.clear();
    bench.hardware.usb = None;
    bench.hardware.uefi = None;
    let frame = noise(100);
    fuzz_sessions(
        bench.restart(),
        300,
        &[exchanges::<0>, exchanges::<F_MRG_RXBUF>],
        |bench| {
            let mut card = Virtio::start(bench, NETWORK, 0);
            let buffer = bench.allocate(4096);
            send(bench, &mut card, &frame);
            // The case's own frames may come back first.
            while bench.bytes(buffer + HEADER_SIZE as u64, frame.len()) != frame {
                card.add(RECEIVE, &[writable(buffer, 4096)]);
                card.used(RECEIVE);
            }
        },
    );
}
