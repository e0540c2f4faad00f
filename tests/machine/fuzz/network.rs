//! The network card, with a peer that sends every frame back.

use std::{io, thread};

use super::fuzz_sessions;
use crate::network::with_card;
use crate::virtio_driver::virtio_net::{F_MRG_RXBUF, HEADER_SIZE, RECEIVE, TRANSMIT};
use crate::virtio_driver::{Virtio, readable, writable};
use crate::{NETWORK, TestMachine, random_bytes};

fn send(machine: &TestMachine, card: &mut Virtio<'_>, frame: &[u8]) {
    card.add(
        TRANSMIT,
        &[
            readable(machine.allocate(4096), HEADER_SIZE),
            readable(machine.place(frame), frame.len()),
        ],
    );
    card.used(TRANSMIT);
}

fn exchanges<const FEATURES: u32>(machine: &TestMachine) {
    let mut card = Virtio::start(machine, NETWORK, FEATURES);
    let buffer = machine.allocate(4096);
    for size in [60, 1514, 300] {
        send(machine, &mut card, &random_bytes(size));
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
    let (mut machine, socket) = with_card();
    thread::spawn(move || io::copy(&mut &socket, &mut &socket));
    machine.hardware.disks.clear();
    machine.hardware.usb = None;
    machine.hardware.uefi = None;
    let frame = random_bytes(100);
    fuzz_sessions(
        machine.restart(),
        300,
        &[exchanges::<0>, exchanges::<F_MRG_RXBUF>],
        |machine| {
            let mut card = Virtio::start(machine, NETWORK, 0);
            let buffer = machine.allocate(4096);
            send(machine, &mut card, &frame);
            // The case's own frames may come back first.
            while machine.bytes(buffer + HEADER_SIZE as u64, frame.len()) != frame {
                card.add(RECEIVE, &[writable(buffer, 4096)]);
                card.used(RECEIVE);
            }
        },
    );
}
