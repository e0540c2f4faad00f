//! The test image is suspended while it draws, writes to its disk, answers on the network and uses
//! its TPM. It checks its pictures, its reads, its secret and its clock by itself.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::process::Command;
use std::time::Duration;

use despina_test_image::busy::{self, Report};
use despina_test_support::{eventually, has_tool, unused_address};
use zerocopy::IntoBytes;

use super::{DRAWING, Guest};
use crate::run;

#[test]
fn the_test_image_loses_nothing_in_20_suspends() {
    let has_passt = has_tool("passt");
    let Some(guest) = Guest::new(DRAWING, "--busy-guest").filter(|_| has_passt) else {
        return;
    };
    let address = unused_address();
    let forward = format!("udp:{address}:{}", busy::PORT);
    let flags = format!("--network=on --forward={forward} --serial=serial.log");

    let mut process = guest.start_drawing(&mut guest.run_command(&flags));
    let mut before = guest.ask_for_report(address);
    for count in 1..=20 {
        guest.suspend(process, "");
        process = guest.start_with(&mut guest.run_command(&flags), "vm");
        assert!(!guest.is_suspended());

        let after = guest.ask_for_report(address);
        assert!(
            after.blocks > before.blocks
                && after.unseals > before.unseals
                && after.clock > before.clock,
            "{before:?}, and then {after:?}"
        );
        guest.assert_draws_again("vm", count);
        before = after;
    }
    guest.suspend(process, "");
    guest.assert_disk_has_blocks(before.blocks.get());
}

impl Guest {
    fn ask_for_report(&self, address: SocketAddr) -> Report {
        // A new socket gets no late answer to an earlier question.
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        socket.connect(address).unwrap();
        let timeout = Duration::from_millis(200);
        socket.set_read_timeout(Some(timeout)).unwrap();

        let mut report = Report::default();
        eventually("the guest answers", || {
            let log = String::from_utf8(self.folder.read("serial.log")).unwrap();
            assert!(!log.contains("FAILED"), "{log}");
            let exchange = socket
                .send(report.as_bytes())
                .and_then(|_| socket.recv(report.as_mut_bytes()));
            exchange.is_ok()
        });
        report
    }

    /// QEMU reads the disk, so that a mistake of ours cannot hide itself.
    fn assert_disk_has_blocks(&self, count: u32) {
        for words in [
            "check vm/disk.qcow2".to_owned(),
            format!("dd bs=512 count={count} if=vm/disk.qcow2 of=blocks"),
        ] {
            let mut command = Command::new("qemu-img");
            command.args(words.split(' '));
            let outcome = run(command.current_dir(self.folder.path("")));
            assert_eq!(outcome.status, Some(0), "{words}: {}", outcome.stderr);
        }

        let bytes = self.folder.read("blocks");
        let (blocks, _) = bytes.as_chunks();
        for number in 0..count {
            let found = blocks[number as usize];
            assert!(found == busy::block(number), "block {number} is wrong");
        }
    }
}
