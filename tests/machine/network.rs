//! The network card, with this test in passt's place.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use despina_test_support::{eventually, let_other_threads_run};
use despina_vmm::network::{Access, MacAddress, Network};

use crate::virtio_driver::virtio_net::{
    F_MAC, F_MRG_RXBUF, F_STATUS, LINK_STATUS, RECEIVE, TRANSMIT,
};
use crate::virtio_driver::{Virtio, common, device_status, readable, writable};
use crate::{NETWORK, TestMachine, random_bytes, wait_for};

pub(crate) fn with_card() -> (TestMachine, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let network = Network::new(theirs, MacAddress::default(), Access::default()).unwrap();
    let machine = TestMachine::with(|hardware, _| hardware.network = Some(Arc::new(network)));
    (machine, ours)
}

/// A frame after its length, as passt's socket carries it.
fn framed(frame: &[u8]) -> Vec<u8> {
    [&u32::try_from(frame.len()).unwrap().to_be_bytes(), frame].concat()
}

/// With no control queue, the commands that Windows's driver is particular about are never sent.
#[test]
fn it_offers_an_address_a_link_and_merged_buffers_and_nothing_else() {
    let (machine, socket) = with_card();
    let card = Virtio::start(&machine, NETWORK, 0);
    let features: u32 = machine.get(card.common + common::DEVICE_FEATURE);
    assert_eq!(features, F_STATUS | F_MRG_RXBUF | F_MAC);
    assert_eq!(machine.get::<u16>(card.common + common::NUM_QUEUES), 2);
    assert_eq!(
        (0..6)
            .map(|offset| machine.get(card.device + offset))
            .collect::<Vec<u8>>(),
        [0x52, 0x54, 0, 0x12, 0x34, 0x56]
    );
    assert_eq!(machine.get::<u16>(card.device + LINK_STATUS), 1);
    drop(socket);
    eventually("the link to go down", || {
        machine.get::<u16>(card.device + LINK_STATUS) == 0 && machine.line_is_high(NETWORK)
    });
}

#[test]
fn a_frame_is_sent_whole_wherever_its_descriptors_are_cut() {
    let (machine, mut socket) = with_card();
    let frame = random_bytes(1514);
    let mut card = Virtio::start(&machine, NETWORK, 0);
    let packet = machine.place(&[&[0; 12], &frame[..]].concat()[..]);
    card.add(TRANSMIT, &[readable(packet, 5)]);
    for cut in [1, 12, 13, 700] {
        card.add(
            TRANSMIT,
            &[
                readable(packet, cut),
                readable(packet + cut as u64, 1526 - cut),
            ],
        );
        let mut sent = vec![0; 1518];
        socket.read_exact(&mut sent).unwrap();
        assert!(sent == framed(&frame));
    }
    assert_eq!([(); 5].map(|()| card.used(TRANSMIT)), [0; 5]);
}

#[test]
fn a_frame_waits_for_enough_buffers_and_is_merged_over_them() {
    let (machine, mut socket) = with_card();
    let frame = random_bytes(1000);
    let mut card = Virtio::start(&machine, NETWORK, F_MRG_RXBUF);
    let buffer = machine.allocate(4096);
    for part in framed(&frame).chunks(3) {
        socket.write_all(part).unwrap();
    }
    card.add(RECEIVE, &[writable(buffer, 5), writable(buffer + 5, 595)]);
    let_other_threads_run();
    assert!(!card.has_used(RECEIVE));
    card.add(RECEIVE, &[writable(buffer + 600, 600)]);
    assert_eq!([card.used(RECEIVE), card.used(RECEIVE)], [600, 412]);
    assert!(machine.bytes(buffer, 1012) == [&[0; 10][..], &[2, 0], &frame].concat());
    eventually("the interrupt", || machine.line_is_high(NETWORK));
}

/// Sends far more than the socket and the card can hold, and waits for each buffer to come back.
fn flood(machine: &TestMachine, card: &mut Virtio<'_>) {
    let packet = machine.allocate(60_000);
    for _ in 0..8 {
        for _ in 0..16 {
            card.add(TRANSMIT, &[readable(packet, 60_000)]);
        }
        assert_eq!([(); 16].map(|()| card.used(TRANSMIT)), [0; 16]);
    }
}

#[test]
fn when_passt_dies_the_link_goes_down_though_a_frame_waits_and_sent_buffers_still_come_back() {
    let (machine, mut socket) = with_card();
    let mut card = Virtio::start(&machine, NETWORK, 0);
    socket.write_all(&framed(&random_bytes(100))).unwrap();
    let_other_threads_run();
    drop(socket);
    eventually("the link to go down", || {
        machine.get::<u16>(card.device + LINK_STATUS) == 0
    });
    flood(&machine, &mut card);
    let machine = machine.restart();
    assert_eq!(
        machine.get::<u16>(Virtio::start(&machine, NETWORK, 0).device + LINK_STATUS),
        0
    );
}

#[test]
fn while_passt_does_not_read_frames_are_dropped_whole_and_afterwards_they_flow_again() {
    let (machine, mut socket) = with_card();
    let mut card = Virtio::start(&machine, NETWORK, 0);
    flood(&machine, &mut card);
    let packet = machine.allocate(112);
    wait_for("a new frame", || {
        let mut length = [0; 4];
        socket.read_exact(&mut length).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        assert!([59_988, 100].contains(&frame.len()));
        socket.read_exact(&mut frame).unwrap();
        card.add(TRANSMIT, &[readable(packet, 112)]);
        card.used(TRANSMIT);
        (frame.len() == 100).then_some(())
    });
}

#[test]
fn without_the_bus_master_bit_no_frame_reaches_memory() {
    let (machine, mut socket) = with_card();
    let mut card = Virtio::start(&machine, NETWORK, 0);
    let buffer = machine.allocate(4096);
    card.add(RECEIVE, &[writable(buffer, 4096)]);
    machine.set_bus_master(NETWORK, false);
    socket.write_all(&framed(&random_bytes(100))).unwrap();
    let_other_threads_run();
    assert!(!card.has_used(RECEIVE) && machine.bytes(buffer, 112) == [0; 112]);
    machine.set_bus_master(NETWORK, true);
    assert_eq!(card.used(RECEIVE), 112);
}

#[test]
fn a_queue_size_that_cannot_be_reads_as_zero_and_the_card_asks_for_a_reset() {
    let (machine, _socket) = with_card();
    let running = device_status::RUNNING;
    let broken = running | device_status::NEEDS_RESET;
    for (entries, size, status) in [(24, 0, broken), (512, 0, broken), (16, 16, running)] {
        let card = Virtio::with_entries(&machine, NETWORK, 0, entries);
        assert_eq!(machine.get::<u16>(card.common + common::QUEUE_SIZE), size);
        assert_eq!(
            machine.get::<u8>(card.common + common::DEVICE_STATUS),
            status
        );
        assert_eq!(machine.line_is_high(NETWORK), entries != 16);
    }
}
