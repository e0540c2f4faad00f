//! The network card, with a peer that sends every frame back.

use std::{io, thread};

use super::fuzz_sessions;
use crate::network::with_card;
use crate::virtio_driver::Virtio;
use crate::{Bench, NETWORK, noise};

const RECEIVE: u16 = 0;
const TRANSMIT: u16 = 1;
const HEADER_SIZE: usize = 12;
const MERGED_BUFFERS: u32 = 1 << 15;

fn send(bench: &Bench, card: &mut Virtio<'_>, frame: &[u8]) {
    card.add(
        TRANSMIT,
        &[
            (bench.allocate(4096), HEADER_SIZE, false),
            (bench.place(frame), frame.len(), false),
        ],
    );
    card.used(TRANSMIT.into());
}

fn exchanges<const FEATURES: u32>(bench: &Bench) {
    let mut card = Virtio::start(bench, NETWORK, FEATURES);
    let buffer = bench.allocate(4096);
    for size in [60, 1514, 300] {
        send(bench, &mut card, &noise(size));
        let room = if FEATURES == MERGED_BUFFERS {
            600
        } else {
            2048
        };
        for _ in 0..(HEADER_SIZE + size).div_ceil(room) {
            card.add(RECEIVE, &[(buffer, 5, true), (buffer + 5, room - 5, true)]);
        }
        for _ in 0..(HEADER_SIZE + size).div_ceil(room) {
            card.used(RECEIVE.into());
        }
    }
}

#[test]
fn fuzz_network() {
    let (mut bench, socket) = with_card();
    thread::spawn(move || io::copy(&mut &socket, &mut &socket));
    (
        bench.hardware.disks,
        bench.hardware.usb,
        bench.hardware.uefi,
    ) = Default::default();
    let frame = noise(100);
    fuzz_sessions(
        bench.restart(),
        300,
        &[exchanges::<0>, exchanges::<MERGED_BUFFERS>],
        |bench| {
            let mut card = Virtio::start(bench, NETWORK, 0);
            let buffer = bench.allocate(4096);
            send(bench, &mut card, &frame);
            // The case's own frames may come back first.
            while bench.bytes(buffer + HEADER_SIZE as u64, frame.len()) != frame {
                card.add(RECEIVE, &[(buffer, 4096, true)]);
                card.used(RECEIVE.into());
            }
        },
    );
}
