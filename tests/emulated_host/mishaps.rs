//! What can happen to a host while its guest writes.

use crate::{EmulatedHost, X86_64, assert_has};

const BLOCK_SIZE: usize = 64 << 10;

#[test]
#[ignore = "needs the emulated x86-64 host"]
fn a_guest_that_writes_survives_its_renderer_its_x_server_a_full_disk_and_a_logout() {
    let host = EmulatedHost::with_linux(X86_64, "endure");
    let text = host.run("sh endure");
    assert_eq!(text.matches("ok: the guest writes after").count(), 4);
    assert_eq!(text.matches("the host's disk is full").count(), 1);
    assert_has(
        &text,
        &[
            "ok: there is a window",
            "the renderer's process has ended",
            "ok: the helpers outlast",
        ],
    );

    // The guest has read its blocks back through Despina. QEMU must find them too.
    let (_, report) = text.split_once("ok: all ").unwrap();
    let count: usize = report.split(' ').next().unwrap().parse().unwrap();
    host.run_locally(&format!(
        "qemu-img check endured.qcow2; qemu-img dd if=endured.qcow2 of=blocks bs={BLOCK_SIZE} count={count}"
    ));
    let stored = std::fs::read(host.path("blocks")).unwrap();
    assert_eq!(stored.len(), count * BLOCK_SIZE);
    for (number, block) in stored.chunks(BLOCK_SIZE).enumerate() {
        let line = format!("block {number}\n");
        assert!(
            block
                .iter()
                .copied()
                .eq(line.bytes().cycle().take(BLOCK_SIZE)),
            "block {number} is wrong"
        );
    }
}
