//! Every disk is carried over, or the import fails and names it.

use super::{Folder, assert_refuses, import};

const FILE: &str = r#"{"driver":"file","filename":"/a"}"#;

#[test]
fn the_file_below_filters_is_the_disk() {
    let qcow2 = format!(r#"{{"driver":"qcow2","file":{FILE}}}"#);
    let chains = [
        format!(
            r#"-blockdev {{"driver":"throttle","node-name":"d","throttle-group":"g","file":{qcow2}}}"#
        ),
        format!(
            r#"-blockdev {{"driver":"blkdebug","node-name":"d","image":{{"driver":"raw","file":{qcow2}}}}}"#
        ),
        format!("-drive if=none,id=d,file=json:{}", qcow2.replace(',', ",,")),
        "-drive if=none,id=d,driver=compress,file.driver=qcow2,file.file.filename=/a".to_owned(),
        "-blockdev file,node-name=a,filename=/a -blockdev preallocate,node-name=b,file=a \
         -blockdev qcow2,node-name=c,file=b -blockdev copy-on-read,node-name=d,file=c"
            .to_owned(),
    ];
    for chain in chains {
        import(&format!("-device scsi-hd,drive=d {chain}")).has("disk = ['/a,format=qcow2']");
    }
}

#[test]
fn the_format_is_left_to_the_contents_only_where_qemu_left_it() {
    import("-blockdev host_device,node-name=d,filename=/dev/sdb -device scsi-block,drive=d")
        .has("disk = ['/dev/sdb,format=raw']");
    import("-drive file.driver=file,file.filename=/a").has("disk = ['/a']");
    import("-drive file=/a,format=raw,offset=0").has("disk = ['/a,format=raw']");
}

#[test]
fn a_protocol_is_not_a_path() {
    for name in [
        "fat:rw:share",
        "rbd:pool/data",
        "nbd:127.0.0.1:10809",
        "iscsi://host/iqn/1",
        "nbd+unix:///a",
    ] {
        assert_refuses(&format!("-hda a.img -drive file={name},if=virtio"), name);
    }
    assert_refuses("-cdrom https://localhost/a.iso", "https:");
    assert_refuses(
        "-blockdev rbd,node-name=d,pool=p,image=vm-1 -device nvme,drive=d",
        "image=vm-1",
    );
    import("-hda file:a:1 -hdb ./b:1 -drive file.filename=c:1,index=2")
        .has("disk = ['a:1', 'b:1', 'c:1']");
}

#[test]
fn a_disk_that_cannot_be_carried_over_is_named() {
    let cases = [
        ("-drive file=a.vmdk,format=vmdk", "a.vmdk"),
        (
            "-drive file=a.img,format=raw,offset=1048576",
            "offset=1048576",
        ),
        ("-drive file=a.img,format=raw,size=1048576", "size=1048576"),
        ("-drive file=a.img,format=luks,key-secret=s", "encrypted"),
        ("-drive file=a.img,encrypt.key-secret=s", "encrypted"),
        (
            "-drive file=a.img,format=qcow2,data-file.filename=data.raw",
            "data.raw",
        ),
        (
            "-drive driver=quorum,children.0.file.filename=a.img",
            "quorum",
        ),
        (
            "-drive file=/dev/fdset/1 -add-fd fd=3,set=1",
            "/dev/fdset/1",
        ),
        ("-fda a.img", "floppy"),
        ("-mtdblock a.img", "a.img"),
        ("-pflash a -pflash b -pflash c.img", "c.img"),
        ("-drive if=none,id=d,file=a.img", "no device uses it"),
        ("-device nvme,drive=lost", "lost"),
        (
            "-drive if=none,id=d,file=/dev/sg0 -device scsi-generic,drive=d",
            "/dev/sg0",
        ),
        (
            "-drive if=none,id=d,file=a.img -device nvme,drive=d,logical_block_size=4096",
            "logical_block_size=4096",
        ),
        (
            "-blockdev raw,node-name=d,file=d -device nvme,drive=d",
            "without end",
        ),
        ("-device vfio-pci,host=01:00.0", "01:00.0"),
        ("-device usb-host,vendorid=0x781", "0x781"),
        ("-device vhost-user-blk-pci,chardev=c", "vhost-user-blk-pci"),
        ("-device nvdimm,memdev=m", "nvdimm"),
        ("-usbdevice disk:a.img", "a.img"),
        ("-hda a.img -loadvm clean", "-loadvm clean"),
        (
            "-cdrom a.iso -drive media=cdrom,file=b.iso -drive media=cdrom,index=3,file=c.iso",
            "c.iso",
        ),
    ];
    for (line, name) in cases {
        assert_refuses(line, name);
    }
    import("-device vfio-pci,host=01:00.0,x-vga=on").says("not honoured: -device vfio-pci");
}

#[test]
fn there_is_room_for_eight_disks() {
    let drives = |count| {
        (1..=count)
            .map(|number| format!("-drive if=virtio,file={number}.img "))
            .collect::<String>()
    };
    assert_eq!(import(&drives(8)).keys["disk"].as_array().unwrap().len(), 8);
    assert_refuses(&drives(9), "9.img");
}

#[test]
fn every_refusal_is_named_at_once() {
    let outcome = Folder::new().attempt("-hda nbd:a -fda b.img -device usb-host".split(' '));
    assert_eq!(outcome.stderr.lines().count(), 3, "{}", outcome.stderr);
}

#[test]
fn disks_keep_their_order_of_booting() {
    import("-hdd d -hdc c -hdb b -hda a -sd e").has("disk = ['a', 'b', 'c', 'd', 'e']");
    import("-hdb b -drive file=a").has("disk = ['a', 'b']");
    import(
        "-hda c -drive if=none,id=b,file=b -device virtio-blk-pci-non-transitional,drive=b,bootindex=2
         -device nvme,id=n,serial=S,bootindex=1 -device nvme-ns,bus=n,drive=a -drive if=none,id=a,file=a",
    )
    .has("disk = ['a,serial=S', 'b', 'c']");
}

#[test]
fn discs_and_empty_drives_are_not_disks() {
    import(
        "-drive if=none,id=e,media=cdrom -device ide-cd,drive=e -drive if=virtio,file=a.ISO
         -drive if=none,id=c,file=b -device scsi-cd,drive=c,bootindex=0 -hda d -hdb /dev/null",
    )
    .has("cdrom = ['b', 'a.ISO']; disk = ['d']")
    .says("b boots only if no disk can");
}

#[test]
fn a_path_is_only_a_path() {
    import("-drive file=a,,read-only -drive file=win,,v=2.qcow2,format=qcow2,readonly=on -hdc x,y").has(
        "disk = [{path = 'a,read-only'}, {path = 'win,v=2.qcow2', format = 'qcow2', read-only = true}, {path = 'x,y'}]",
    );
}

#[test]
fn a_serial_number_that_does_not_fit_is_named() {
    let line =
        |serial| format!("-M virt -drive if=none,id=d,file=a -device nvme,drive=d,serial={serial}");
    import(&line("b,,read-only"))
        .has("disk = ['a']")
        .ends_with_task("serial=b,read-only");
    import(&line("0123456789abcdefghijKL"))
        .has("disk = ['a,serial=0123456789abcdefghij']")
        .says("ijKL");
}

/// As much of a qcow2 image as says what its backing file is.
fn header(backing: &str) -> Vec<u8> {
    let size = u32::try_from(backing.len()).unwrap();
    [
        &b"QFI\xfb\0\0\0\x03"[..],
        &20u64.to_be_bytes(),
        &size.to_be_bytes(),
        backing.as_bytes(),
    ]
    .concat()
}

#[test]
fn a_backing_file_must_be_the_one_in_the_header() {
    let line = |backing| format!("-M virt -drive file=vm/top,format=qcow2,{backing}");
    let folder = Folder::new();
    folder
        .import(&line("backing.file.filename=vm/base"))
        .ends_with_task("vm/top has the backing file vm/base");

    folder.write("vm/top", header("base"));
    folder
        .import(&line("backing.file.filename=vm/base"))
        .has("disk = ['vm/top,format=qcow2']");
    folder.assert_refuses(&line("backing.file.filename=vm/other"), "vm/other");
    folder.assert_refuses(&line("backing="), "ignores the backing file");

    folder.write("vm/top", header("../base"));
    folder.write("base", "");
    folder
        .import(&line("backing.file.filename=base"))
        .has("disk = ['vm/top,format=qcow2,trust-backing']");
}
