//! Guests with no operating system.

use despina_test_support::read_png;

use crate::{Share, assert_has, source};

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn the_cpus_do_what_windows_needs_through_twenty_restarts() {
    let share = Share::new();
    std::fs::copy(source("tests/emulated_host/bare_metal.S"), share.path("code.S")).unwrap();
    share.here("aarch64-linux-gnu-as -o code.o code.S; aarch64-linux-gnu-ld -Ttext=0 -e 0 -o code code.o");
    share.here("aarch64-linux-gnu-objcopy -O binary code code.fd");
    let text =
        share.there("despina run --firmware code.fd --cpus 4 --tpm on --renderer none --serial stdout --timeout 600");
    assert_eq!(text.matches("ok: ").count(), 21 * 11);
    assert_has(&text, &["cannot access the device at 0xc000000"]);
}

#[test]
#[ignore = "needs the emulated ARM64 host"]
fn ctl_alone_drives_the_uefi_shell_and_each_way_of_stopping_ends_the_helpers() {
    let share = Share::with_linux("count");
    let text = share.there("sh shell");
    assert_has(&text, &["set N 42", "the answer is 42", "USB(0x0,0x0)/CDROM", "ok: a variable outlasts a kill"]);
    assert_has(&text, &["it is locked", "did not power off", "its time ran out"]);
    assert_eq!(text.matches("ok: ").count(), 6);
    let screen = read_png(&share.path("shell.png"));
    assert!(screen.pixels.iter().filter(|pixel| pixel[0] > 128).count() > 1000);
}
