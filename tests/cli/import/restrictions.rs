//! What QEMU kept a guest or a visitor from doing stays impossible, or the import fails.

use super::{assert_refuses, import};

#[test]
fn a_disk_is_read_only_if_any_node_is() {
    let lines = [
        "-drive file=a,format=raw,readonly",
        "-drive file=a,format=raw,readonly=y",
        "-drive file=a,format=raw,readonly=off,readonly=on",
        "-drive file=a,format=raw,file.read-only=on",
        "-drive file=a,format=raw,read-only=on -snapshot",
        "-blockdev file,node-name=a,filename=a,read-only=on -blockdev throttle,node-name=d,file=a,read-only=off
         -device nvme,drive=d",
    ];
    for line in lines {
        import(line).has("disk = ['a,format=raw,read-only']");
    }
    import("-drive file=a,noreadonly").has("disk = ['a']");
}

#[test]
fn writes_that_were_thrown_away_never_reach_the_image() {
    for line in [
        "-snapshot a.img",
        "-hda a.img --snapshot",
        "-drive file=a.img,snapshot=on",
        "-drive file=a.img,snapshot",
    ] {
        assert_refuses(line, "throws away writes");
    }
    import("-snapshot -cdrom a.iso -drive file=a.img,snapshot=off")
        .has("disk = ['a.img']; cdrom = ['a.iso']");
}

#[test]
fn a_guest_with_no_network_gets_none() {
    for line in [
        "-nic none",
        "-net none",
        "-nodefaults",
        "-netdev user,id=n",
        "-net user",
        "-net nic",
    ] {
        import(line).has("network = 'off'");
    }
}

#[test]
fn a_restricted_network_is_off_until_the_user_opens_it() {
    let cases = [
        (
            "-netdev user,id=n,restrict=on,hostfwd=tcp::2222-:22 -device virtio-net-pci,netdev=n",
            "restrict",
        ),
        (
            r#"-netdev {"type":"user","id":"n","restrict":true} -device rtl8139,netdev=n"#,
            "restrict",
        ),
        (
            "-netdev user,id=n -set netdev.n.restrict=on -device e1000,netdev=n",
            "restrict",
        ),
        ("-nic user,restrict=y", "restrict"),
        ("-nic restrict=yes", "restrict"),
        ("-net nic -net user,restrict", "restrict"),
        ("-nic user,ipv6=off", "ipv6=off"),
        ("-nic tap,ifname=lab0", "tap"),
        (
            "-netdev socket,id=n,listen=:1234 -device pcnet,netdev=n -netdev user,id=unused",
            "socket",
        ),
        (
            "-netdev user,id=n -device e1000,netdev=n -object filter-redirector,id=f,netdev=n",
            "filter-redirector",
        ),
        ("-nodefaults -device e1000", "connected to nothing"),
    ];
    for (line, name) in cases {
        import(&format!("-M virt {line}"))
            .has("network = 'off'")
            .lacks("forward")
            .ends_with_task(name);
    }
}

#[test]
fn an_open_network_keeps_its_card_and_its_addresses() {
    for line in [
        "-m 1G",
        "-nic user,restrict=off",
        "-net nic -net user",
        "-netdev user,id=n -net nic,netdev=n",
    ] {
        import(line)
            .has("network = 'auto'")
            .lacks("host-loopback")
            .says("host-loopback");
    }
    import(
        "-nic user,restrict=on,mac=02:00:00:00:00:01,hostfwd=tcp::1-:1
         -nic user,mac=02:00:00:00:00:02,hostfwd=tcp:127.0.0.2:2-:2,hostfwd=::3-10.0.2.15:3",
    )
    .has("mac = '02:00:00:00:00:02'; forward = ['tcp:127.0.0.2:2:2', 'tcp:127.0.0.1:3:3']")
    .says("02:00:00:00:00:01 is left out");
}

#[test]
fn vnc_never_loses_a_guard() {
    for guarded in [
        ":1,tls-creds=t",
        ":1,sasl",
        "localhost:1,reverse=on",
        "unix:/vnc,password=on",
    ] {
        import(&format!("-vnc {guarded}"))
            .lacks("vnc")
            .says("is left out");
        import(&format!("-display vnc={guarded}")).lacks("vnc");
    }
    import("-vnc :1,password=on")
        .has("vnc = '127.0.0.1:5901'")
        .says("loopback only")
        .says("new password");
    import("-vnc unix:vnc").has("vnc = 'unix:vnc'");
}

#[test]
fn confinement_of_qemu_itself_is_not_dropped() {
    assert_refuses("ip netns exec lab qemu-system-x86_64", "ip may confine");
    assert_refuses("qemu-system-x86_64 -runas nobody", "-runas nobody");
    assert_refuses(
        "qemu-system-x86_64 -run-with chroot=/empty",
        "chroot=/empty",
    );
    assert_refuses(
        "qemu-system-x86_64 -M q35,confidential-guest-support=sev",
        "encrypted",
    );
}
