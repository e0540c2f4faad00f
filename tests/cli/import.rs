//! `despina import-qemu`.

use tempfile::TempDir;
use toml::Table;

use crate::settings::dry_run;
use crate::{despina, run};

/// Each note must be there, and no other. The result must be a file that `run` takes.
#[track_caller]
fn assert_imports(command_line: &str, expected: &str, notes: &[&str]) {
    let outcome = run(despina(["import-qemu", "--"]).args(command_line.split_whitespace()).current_dir("/usr"));
    let sorted = |text: &str| text.parse::<Table>().unwrap().into_iter().collect::<std::collections::BTreeMap<_, _>>();
    assert_eq!((outcome.status, sorted(&outcome.stdout)), (Some(0), sorted(&expected.replace("; ", "\n"))));
    let are_all_there = notes.iter().all(|note| outcome.stderr.contains(note));
    assert!(are_all_there && outcome.stderr.lines().count() == notes.len(), "{}", outcome.stderr);
    dry_run(&TempDir::new().unwrap(), &outcome.stdout, &[]).assert_passed();
}

#[test]
fn a_command_line_for_triton_keeps_all_but_venus() {
    assert_imports(
        "qemu-system-aarch64 -machine virt -accel hvf,ipa-granule-size=0x1000 -cpu host -smp cpus=4,sockets=1,cores=4,threads=1
         -m 4096 -nodefaults -vga none -device virtio-ramfb-gl,hostmem=8G,blob=true,venus=true,neptune=true
         -display cocoa,gl=es -drive if=pflash,format=raw,unit=0,file.filename=code.fd,readonly=on
         -drive if=pflash,unit=1,file=vars.fd -device nvme,drive=disk,serial=disk,bootindex=1
         -drive if=none,media=disk,id=disk,file.filename=my,,windows.qcow2,discard=unmap
         -device nec-usb-xhci,id=usb-bus -device usb-tablet,bus=usb-bus.0 -device usb-kbd,bus=usb-bus.0
         -device usb-storage,drive=cd,removable=true -drive if=none,id=cd,media=cdrom,readonly=on,file=/a.iso
         -device virtio-net-pci,netdev=net0,mac=02:00:00:00:00:01
         -netdev user,id=net0,hostfwd=tcp::2222-:22,hostfwd=udp:0.0.0.0:53-:5353",
        "cpus = 4; memory = '4096'; hostmem = '8G'; display = 'auto'; firmware = '/usr/code.fd'; vars = '/usr/vars.fd'; \
         disk = ['/usr/my,windows.qcow2,serial=disk']; cdrom = ['/a.iso']; network = 'auto'; mac = '02:00:00:00:00:01'; \
         forward = ['tcp:127.0.0.1:2222:22', 'udp:0.0.0.0:53:5353']; rtc = 'utc'; tpm = 'off'; audio = 'none'",
        &["not honoured: hvf and ipa-granule-size", "not honoured: venus=true", "hostfwd=tcp::2222-:22 listens on loopback"],
    );
}

#[test]
fn libvirts_json_and_layers_are_followed() {
    assert_imports(
        r#"/usr/bin/qemu-system-aarch64 -name guest=win -S -m size=8388608k -smp sockets=2,cores=3 -rtc base=localtime -nodefaults
         -blockdev {"driver":"file","filename":"/c.fd","node-name":"c0","auto-read-only":true}
         -blockdev {"node-name":"c1","read-only":true,"driver":"raw","file":"c0"}
         -machine virt-9.0,usb=off,gic-version=3,its=off,pflash0=c1
         -blockdev {"driver":"file","filename":"/d.qcow2","node-name":"d0","discard":"unmap"}
         -blockdev {"node-name":"d1","read-only":false,"driver":"qcow2","file":"d0","backing":null}
         -device {"driver":"virtio-blk-pci","bus":"pci.4","drive":"d1","bootindex":1}
         -tpmdev emulator,id=t,chardev=c -chardev socket,id=c,path=/s -device {"driver":"tpm-tis-device","tpmdev":"t"}
         -device ich9-intel-hda -device hda-output -vnc 127.0.0.1:2"#,
        "cpus = 6; memory = '8388608k'; rtc = 'local'; firmware = '/c.fd'; its = 'off'; disk = ['/d.qcow2,format=qcow2']; \
         tpm = 'on'; audio = 'auto'; vnc = '127.0.0.1:5902'; network = 'off'",
        &["-name guest=win", "-S,", "sockets=2", "-chardev", "set tpm-state", "/d.qcow2 is on NVMe"],
    );
}

#[test]
fn nothing_is_dropped_in_silence() {
    assert_imports(
        "-M virt,mte=on -m 64 -snapshot --frobnicate 3 -device usb-host,vendorid=1 -netdev tap,id=n -nographic
         -drive if=none,id=spare,file=spare.img -device nvme,drive=lost -device virtio-gpu-gl-pci,hostmem=3G",
        "rtc = 'utc'; tpm = 'off'; audio = 'none'; display = 'none'; serial = 'stdout'; network = 'off'",
        &[
            "mte=on",
            "memory 64",
            "-snapshot",
            "-frobnicate 3",
            "usb-host",
            "-netdev tap",
            "spare.img",
            "drive lost",
            "hostmem 3G",
        ],
    );
}

#[test]
fn launchers_indices_and_seconds_of_a_kind_are_understood() {
    assert_imports(
        "taskset -c 4-7 qemu-system-aarch64 -serial file:log -nographic -serial null
         -drive if=pflash,index=1,file=/v -drive if=pflash,index=0,file=/c,readonly=on -drive file=/a.iso,if=virtio
         -device nvme -device nvme-ns,drive=d -drive if=none,id=d,file=/d,snapshot=on
         -device virtio-net,mac=02:00:00:00:00:01 -device virtio-net,mac=02:00:00:00:00:02",
        "rtc = 'utc'; tpm = 'off'; audio = 'none'; display = 'none'; serial = '/usr/log'; firmware = '/c'; vars = '/v'; \
         cdrom = ['/a.iso']; disk = ['/d']; network = 'auto'; mac = '02:00:00:00:00:01'",
        &["taskset -c 4-7", "-serial null", "WILL BE WRITTEN", "00:02, as"],
    );
    run(&mut despina("import-qemu -- sudo qemu-system-riscv64 -m 4G".split(' '))).assert_failed(&["aarch64"]);
}

#[test]
fn a_pc_keeps_its_enlightenments_and_is_told_of_smm() {
    assert_imports(
        "qemu-system-x86_64 -enable-kvm -machine q35,smm=on,hpet=off -global driver=cfi.pflash01,property=secure,value=on
         -cpu host,hv_relaxed,hv_spinlocks=0x1fff,hv-time=on,hv-evmcs -smp 8 -m 8G -global ICH9-LPC.disable_s3=1
         -drive if=pflash,format=raw,readonly=on,file=/c.fd -drive if=pflash,format=raw,file=/v.fd -vga none
         -device virtio-vga-gl,hostmem=4G,blob=true,neptune=true -device ahci,id=a -device ide-hd,bus=a.0,drive=d
         -drive if=none,id=d,file=/d.qcow2 -device e1000e,netdev=n -netdev user,id=n -rtc base=localtime",
        "cpus = 8; memory = '8G'; hostmem = '4G'; firmware = '/c.fd'; vars = '/v.fd'; disk = ['/d.qcow2']; \
         network = 'auto'; rtc = 'local'; tpm = 'off'; audio = 'none'",
        &["smm=on", "there is no SMM", "not honoured: hv-evmcs=on, in", "e1000e is virtio-net", "/d.qcow2 is on NVMe"],
    );
    assert_imports(
        "-M pc -no-hpet /d.img -bios /OVMF.fd",
        "disk = ['/d.img']; rtc = 'utc'; tpm = 'off'; audio = 'none'",
        &["and not pc", "-bios /OVMF.fd", "is on NVMe", "under a BIOS"],
    );
}
