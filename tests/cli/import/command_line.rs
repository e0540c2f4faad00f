//! Which words are the program, which are options, and which are disks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{Folder, assert_refuses, import};

#[test]
fn a_switch_never_swallows_the_disk_after_it() {
    let switches = "-mem-prealloc --preconfig -no-acpi -win2k-hack -only-migratable -localtime -no-quit -semihosting";
    for switch in switches.split(' ') {
        import(&format!(
            "qemu-system-x86_64 -m 4096 {switch} windows.qcow2"
        ))
        .has("disk = ['windows.qcow2']");
    }
}

#[test]
fn a_value_is_no_disk() {
    import("qemu-system-x86_64 -name -odd --pidfile vm.pid -soundhw hda -new 3 -newer a=b -newest -m 1G windows.qcow2")
        .has("disk = ['windows.qcow2']; memory = '1G'")
        .says("not honoured: -pidfile, -soundhw, -new, -newer, -newest");
}

#[test]
fn what_may_hide_a_disk_is_refused() {
    assert_refuses(
        "qemu-system-x86_64 -frobnicate windows.qcow2",
        "windows.qcow2 could be its value or a disk",
    );
    assert_refuses("qemu-system-x86_64 --drive=file=windows.qcow2", "two words");
    assert_refuses("qemu-system-x86_64 -drive windows.qcow2", "windows.qcow2");
    assert_refuses(
        "qemu-system-x86_64 -blockdev {driver:file,filename:a.img}",
        "JSON",
    );
    assert_refuses("qemu-system-x86_64 -hda", "needs a value");
    assert_refuses(
        "./start-vm -m 4G",
        "./start-vm could be a program or a disk",
    );
    assert_refuses("env -C /vms qemu-system-x86_64 a.img", "another folder");
    assert_refuses("sudo qemu-system-riscv64 -m 4G", "aarch64");
}

#[test]
fn the_programs_name_is_never_a_disk() {
    let starts = [
        "",
        "/usr/bin/kvm -id 100",
        "sudo -u qemu -g kvm /usr/libexec/qemu-kvm",
        "LC_ALL=C HOME=/var/lib/libvirt/qemu /usr/bin/qemu-system-x86_64",
        "env -i nice -n 5 numactl -m 0 taskset -c 4-7 kvm",
        "flock /run/qemu-lock qemu-system-aarch64",
        "/Applications/UTM.app/qemu-aarch64-softmmu",
    ];
    for start in starts {
        import(&format!("{start} -accel kvm -name qemu -hda a.img")).has("disk = ['a.img']");
    }
    import("kvm-guest.img -accel kvm -L /usr/share/qemu").has("disk = ['kvm-guest.img']");
    import("qemu-system-x86_64 kvm").has("disk = ['kvm']");
    import("taskset -c 4-7 kvm").says("not honoured: taskset -c 4-7");
}

#[test]
fn a_printed_line_may_keep_its_quotes() {
    let printed = "/usr/bin/kvm \\\n  -name 'a b' \\\n  -drive 'file=/my disk.img,readonly=on'";
    let expected = "disk = ['/my disk.img,read-only']";
    import(printed).has(expected);
    Folder::new().import_words([printed]).has(expected);
}

#[test]
fn options_that_change_others_are_followed() {
    let folder = Folder::new();
    folder.write(
        "vm.cfg",
        "# A guest\n[drive \"d\"]\n  file = \"a.img\"\n  if = \"none\"\n\n[device]\n  driver = \"nvme\"\n  drive = \"d\"\n\
         [memory]\n  size = \"2048\"\n",
    );
    folder
        .import("-readconfig vm.cfg -set drive.d.readonly=on -global nvme.serial=one")
        .has("disk = ['a.img,serial=one,read-only']; memory = '2048'");
    folder.assert_refuses("-readconfig missing.cfg", "missing.cfg");
    folder.assert_refuses("-set drive.d.file=a.img", "drive.d.file");
    folder.write("cut.cfg", "[drive]\nfile = \"a.im");
    folder.assert_refuses("-readconfig cut.cfg", "line 2");
}

#[test]
fn the_uuid_is_kept_and_the_rest_of_the_identity_is_named() {
    let uuid = "5d1c0a9e-7b34-4f62-8a10-c2e9d4b7f301";
    let expected = format!("uuid = '{uuid}'");
    import(&format!("-M virt -nic none -uuid {uuid}"))
        .has(&expected)
        .reports(&[]);
    import(&format!("-M virt -nic none -smbios type=1,uuid={uuid}"))
        .has(&expected)
        .reports(&[]);
    import(&format!(
        "-M virt -smbios uuid={uuid},serial=S1,type=1 -acpitable file=slic.bin"
    ))
    .has(&expected)
    .ends_with_task("serial=S1")
    .ends_with_task("slic.bin");
}

#[test]
fn text_stays_text() {
    let name = "/a\"\nto do: \u{1b}[2J.img";
    let imported = Folder::new().import_words(["-M", "virt", "-nic", "none", "-hda", name]);
    assert_eq!(imported.keys["disk"][0].as_str(), Some(name));
    imported.reports(&[r#"/a"\nto do: \u{1b}[2J.img"#]);

    let outcome = Folder::new().attempt([OsStr::new("-hda"), OsStr::from_bytes(b"caf\xe9.img")]);
    outcome.assert_failed(&[r"caf\xE9.img", "not UTF-8"]);
}
