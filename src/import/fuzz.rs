//! A fuzz target for QEMU's command lines.

use std::ffi::OsString;

use despina_fuzz::{fuzz, mutate_text};

use super::import;
use crate::settings::fuzz::resolve;

/// Each is a part of a command line that can stand alone.
const PARTS: [&str; 18] = [
    "taskset -c 1 qemu-system-aarch64 -M virt,gic-version=3,its=off -accel kvm -cpu host",
    "-smp sockets=2,cores=3 -m size=8388608k -rtc base=localtime -nodefaults",
    "-drive if=pflash,unit=0,file=code.fd,readonly=on -pflash vars.fd",
    "-drive if=none,id=d,file=a,,b.qcow2,format=qcow2 -device nvme,drive=d,serial=one,bootindex=1",
    "-drive if=none,id=c,media=cdrom,file=/a.iso -device usb-storage,drive=c -cdrom b.iso disk.img",
    r#"-blockdev {"driver":"file","filename":"/d","node-name":"a"} -blockdev node-name=b,driver=raw,file=a -device {"driver":"virtio-blk-pci","drive":"b"}"#,
    "-device virtio-ramfb-gl,hostmem=8G,blob=true,neptune=true,xres=1280,yres=720",
    "-device virtio-net-pci,netdev=n,mac=02:00:00:00:00:01 -netdev user,id=n,hostfwd=tcp::2222-:22",
    "-nic user,hostfwd=udp:127.0.0.1:53-:5353",
    "-display gtk,full-screen=on -vnc 127.0.0.1:2",
    "-display vnc=unix:vnc.socket -serial file:log -nographic",
    "-audiodev wav,id=a,path=out.wav -device intel-hda -device hda-output,audiodev=a",
    "-tpmdev emulator,id=t,chardev=c -device tpm-tis-device,tpmdev=t -uuid 6ba7b810-9dad-11d1-80b4-00c04fd430c8",
    "-bios ~/code.fd -kernel Image -initrd initrd -append console=ttyAMA0",
    "-blockdev driver=throttle,node-name=t,file.driver=qcow2,file.file.driver=file,file.file.filename=/t,file.backing= -device scsi-hd,drive=t",
    r#"-hdb json:{"driver":"raw","file":{"driver":"file","filename":"a=b"}} -hda file:c"#,
    "-drive id=e,file=e -set drive.e.readonly=on -global ide-hd.serial=x -smbios type=1,serial=a",
    "-net nic,macaddr=02:00:00:00:00:02 -net user,restrict=off",
];

const VOCABULARY: &[&str] = &[
    "on", "off", "none", "file", "drive", "id", "a", "b", "d", "size", "pflash", "cdrom", "unix",
    "/", "~", " ", " -",
];

/// What is printed must be a file that `despina run` takes.
#[test]
fn fuzz_import_qemu() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(100, |rng| {
        let line = rng.choose_multiple(PARTS, 2).join(" ");
        let line = mutate_text(rng, &line, VOCABULARY);
        // No argument can hold a zero byte.
        let words: Vec<_> = line.split([' ', '\0']).map(OsString::from).collect();
        let Ok(imported) = import(&words) else { return };
        if !imported.report.refusals().is_empty() {
            return;
        }
        resolve(file.path(), imported.keys().to_string().as_bytes(), &[])
            .unwrap_or_else(|error| panic!("{line:?} gives a file that is refused: {error:#}"));
    });
}
