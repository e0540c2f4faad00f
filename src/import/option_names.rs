//! QEMU's options, up to version 10. Those that it has removed are here too, as are Proxmox's own.

#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "S", "alt-grab", "async-teardown", "cirrusvga", "ctrl-grab", "curses", "daemonize",
    "enable-fips", "enable-hax", "enable-kqemu", "enable-kvm", "enable-nesting",
    "enable-sync-profile", "full-screen", "h", "help", "jitdump", "kernel-kqemu", "localtime",
    "mem-prealloc", "no-acpi", "no-fd-bootchk", "no-frame", "no-hpet", "no-kqemu", "no-kvm",
    "no-kvm-irqchip", "no-kvm-pit", "no-kvm-pit-reinjection", "no-quit", "no-reboot", "no-shutdown",
    "no-user-config", "nodefaults", "nodefconfig", "nographic", "old-param", "only-migratable",
    "perfmap", "portrait", "preconfig", "rtc-td-hack", "s", "sdl", "semihosting", "show-cursor",
    "singlestep", "snapshot", "std-vga", "tdf", "usb", "version", "virtfs_synth", "vmwarevga",
    "win2k-hack", "xen-attach", "xen-create", "xen-domid-restrict",
];

#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "D", "L", "M", "accel", "acpitable", "action", "add-fd", "append", "audio", "audiodev",
    "balloon", "bios", "blockdev", "boot", "bootp", "bt", "cdrom", "chardev", "chroot", "clock",
    "compat", "cpu", "d", "debugcon", "device", "dfilter", "display", "drive", "dtb",
    "dump-vmstate", "echr", "fda", "fdb", "fsdev", "fw_cfg", "g", "gdb", "global", "hda", "hdachs",
    "hdb", "hdc", "hdd", "icount", "id", "incoming", "initrd", "iscsi", "k", "kernel",
    "kvm-shadow-memory", "loadstate", "loadvm", "m", "machine", "mem-path", "mon", "monitor", "msg",
    "mtdblock", "name", "net", "netdev", "nic", "numa", "object", "option-rom", "overcommit",
    "parallel", "pflash", "pidfile", "plugin", "prom-env", "qmp", "qmp-pretty", "qtest",
    "qtest-log", "readconfig", "realtime", "redir", "rotate", "rtc", "run-with", "runas", "sandbox",
    "sd", "seed", "semihosting-config", "serial", "set", "shim", "smb", "smbios", "smp", "soundhw",
    "spice", "startdate", "tb-size", "tftp", "tpmdev", "trace", "usbdevice", "uuid", "vga",
    "virtfs", "virtioconsole", "vnc", "watchdog", "watchdog-action", "writeconfig", "xen-domid",
];

/// The name in a word such as `-m` or `--m`.
pub(super) fn name_in(word: &str) -> Option<&str> {
    word.strip_prefix("--").or(word.strip_prefix('-'))
}

pub(super) fn is_switch(name: &str) -> bool {
    SWITCHES.contains(&name)
}

pub(super) fn takes_value(name: &str) -> bool {
    WITH_VALUE.contains(&name)
}

/// The key of an option's first property, which may be left out: `-device e1000` is
/// `-device driver=e1000`.
pub(super) fn implied_key(name: &str) -> Option<&'static str> {
    match name {
        "audio" | "audiodev" | "blockdev" | "device" => Some("driver"),
        "display" | "machine" | "net" | "netdev" | "nic" | "tpmdev" => Some("type"),
        "accel" => Some("accel"),
        "chardev" => Some("backend"),
        "cpu" => Some("model"),
        "m" => Some("size"),
        "object" => Some("qom-type"),
        "smp" => Some("cpus"),
        "vnc" => Some("vnc"),
        _ => None,
    }
}
