//! Whole command lines, in the manner of the programs that write them.

use super::import;

#[test]
fn utm_with_triton() {
    import(
        "qemu-system-aarch64 -machine virt -accel hvf -cpu host -smp cpus=4,sockets=1,cores=4,threads=1
         -m 4096 -nodefaults -vga none -device virtio-ramfb-gl,hostmem=8G,blob=true,venus=true,neptune=true
         -display cocoa,gl=es -drive if=pflash,format=raw,unit=0,file.filename=code.fd,file.locking=off,readonly=on
         -drive if=pflash,unit=1,file=vars.fd -device nvme,drive=disk,serial=disk,bootindex=1
         -drive if=none,media=disk,id=disk,file.filename=windows.qcow2,discard=unmap,detect-zeroes=unmap
         -device nec-usb-xhci,id=usb-bus -device usb-tablet,bus=usb-bus.0 -device usb-kbd,bus=usb-bus.0
         -device usb-storage,drive=cd,removable=true -drive if=none,id=cd,media=cdrom,readonly=on,file=/a.iso
         -device virtio-net-pci,netdev=net0,mac=02:00:00:00:00:01
         -netdev user,id=net0,hostfwd=tcp::2222-:22,hostfwd=udp:0.0.0.0:53-:5353",
    )
    .has_only(
        "cpus = 4; memory = '4096'; hostmem = '8G'; display = 'auto'; firmware = 'code.fd'; vars = 'vars.fd'; \
         disk = ['windows.qcow2,serial=disk']; cdrom = ['/a.iso']; network = 'auto'; mac = '02:00:00:00:00:01'; \
         forward = ['tcp:127.0.0.1:2222:22', 'udp:0.0.0.0:53:5353']; rtc = 'utc'; tpm = 'off'; audio = 'none'",
    )
    .reports(&[
        "not honoured: -device virtio-ramfb-gl (venus=true), -accel hvf",
        "host-loopback",
        "on loopback only",
    ]);
}

#[test]
fn libvirts_log() {
    import(
        r#"LC_ALL=C \ PATH=/usr/bin \ HOME=/var/lib/libvirt/qemu/domain-1-win \ /usr/bin/qemu-system-aarch64 \
         -name guest=win -S -m size=8388608k -smp sockets=2,cores=3 -rtc base=localtime -nodefaults
         -uuid 5d1c0a9e-7b34-4f62-8a10-c2e9d4b7f301 -sandbox on,obsolete=deny
         -blockdev {"driver":"file","filename":"/c.fd","node-name":"c0","auto-read-only":true}
         -blockdev {"node-name":"c1","read-only":true,"driver":"raw","file":"c0"}
         -machine virt-9.0,usb=off,gic-version=3,its=off,pflash0=c1
         -device {"driver":"pcie-root-port","port":8,"chassis":1,"id":"pci.4"}
         -blockdev {"driver":"file","filename":"/d.qcow2","node-name":"d0","discard":"unmap"}
         -blockdev {"node-name":"d1","read-only":false,"driver":"qcow2","file":"d0","backing":null}
         -device {"driver":"virtio-blk-pci","bus":"pci.4","drive":"d1","bootindex":1}
         -chardev socket,id=c,path=/run/libvirt/qemu/swtpm/1-win-swtpm.sock -tpmdev emulator,id=t,chardev=c
         -device {"driver":"tpm-tis-device","tpmdev":"t"} -device ich9-intel-hda -device hda-output -vnc 127.0.0.1:2"#,
    )
    .has_only(
        "cpus = 6; memory = '8388608k'; rtc = 'local'; firmware = '/c.fd'; its = 'off'; tpm = 'on'; audio = 'auto'; \
         disk = ['/d.qcow2,format=qcow2']; vnc = '127.0.0.1:5902'; network = 'off'; \
         uuid = '5d1c0a9e-7b34-4f62-8a10-c2e9d4b7f301'",
    )
    .reports(&[
        "not honoured: -smp (sockets=2), -S",
        "password",
        "NVMe is the bus of /d.qcow2",
        "libvirt/swtpm/5d1c0a9e",
    ]);
}

#[test]
fn proxmox_9() {
    import(
        r#"/usr/bin/kvm -id 100 -name win11,debug-threads=on -no-shutdown
         -chardev socket,id=qmp,path=/var/run/qemu-server/100.qmp,server=on,wait=off -mon chardev=qmp,mode=control
         -pidfile /var/run/qemu-server/100.pid -daemonize -smbios type=1,uuid=5d1c0a9e-7b34-4f62-8a10-c2e9d4b7f301
         -object {"id":"throttle-drive-scsi0","limits":{},"qom-type":"throttle-group"}
         -blockdev {"driver":"raw","file":{"driver":"file","filename":"/usr/share/pve-edk2-firmware//OVMF_CODE_4M.secboot.fd"},"node-name":"pflash0","read-only":true}
         -blockdev {"driver":"throttle","file":{"driver":"raw","file":{"driver":"host_device","filename":"/dev/pve/vm-100-disk-0"},"size":540672},"node-name":"drive-efidisk0"}
         -smp 4,sockets=1,cores=4,maxcpus=4 -nodefaults -boot menu=on,strict=on
         -vnc unix:/var/run/qemu-server/100.vnc,password=on -cpu host,hv_relaxed,hv_spinlocks=0x1fff,+kvm_pv_eoi -m 8192
         -readconfig /usr/share/qemu-server/pve-q35-4.0.cfg -device vmgenid,guid=auto -device usb-tablet,bus=ehci.0,port=1
         -chardev socket,id=tpmchar,path=/var/run/qemu-server/100.swtpm -tpmdev emulator,id=tpmdev,chardev=tpmchar
         -device tpm-tis,tpmdev=tpmdev -device VGA,id=vga -iscsi initiator-name=iqn.1993-08.org.debian:01:1
         -device virtio-scsi-pci,id=scsihw0
         -blockdev {"driver":"throttle","file":{"cache":{"direct":true,"no-flush":false},"driver":"qcow2","file":{"aio":"io_uring","driver":"file","filename":"/vms/1.qcow2","node-name":"e1","read-only":false},"node-name":"f1"},"node-name":"drive-scsi0","throttle-group":"throttle-drive-scsi0"}
         -device scsi-hd,bus=scsihw0.0,channel=0,scsi-id=0,lun=0,drive=drive-scsi0,id=scsi0,device_id=drive-scsi0,bootindex=100,write-cache=on
         -device ide-cd,bus=ide.1,unit=0,id=ide2,bootindex=101
         -netdev type=tap,id=net0,ifname=tap100i0,vhost=on -device virtio-net-pci,mac=BC:24:11:00:00:01,netdev=net0
         -rtc driftfix=slew,base=localtime -machine pflash0=pflash0,pflash1=drive-efidisk0,hpet=off,type=pc-q35-10.0+pve0
         -global kvm-pit.lost_tick_policy=discard"#,
    )
    .has_only(
        "cpus = 4; memory = '8192'; rtc = 'local'; uuid = '5d1c0a9e-7b34-4f62-8a10-c2e9d4b7f301'; audio = 'none'; \
         mac = 'BC:24:11:00:00:01'; network = 'off'; disk = ['/vms/1.qcow2,format=qcow2']; secure-boot = 'on'; tpm = 'on'",
    )
    .reports(&[
        "not honoured: -cpu host (+kvm_pv_eoi=on)",
        "changed: VNC",
        "changed: NVMe",
        "to do: the network is off",
        "OVMF_CODE_4M.secboot.fd needs SMM",
        "Secure Boot",
        "tpmstate0",
    ]);
}

#[test]
fn quickemu_guards_flash_without_needing_smm() {
    import(
        "qemu-system-x86_64 -machine q35,hpet=off,smm=on,vmport=off,accel=kvm -global ICH9-LPC.disable_s3=1
         -smp cores=2,threads=2,sockets=1 -m 8G -device virtio-vga-gl,xres=1280,yres=800 -display sdl,gl=on
         -audiodev wav,id=a,path=out.wav -device intel-hda -device hda-micro,audiodev=a
         -device virtio-net,netdev=nic -netdev user,hostname=win,id=nic,smb=/home/me/Public
         -global driver=cfi.pflash01,property=secure,value=on
         -drive if=pflash,format=raw,unit=0,file=fw/OVMF_CODE_4M.fd,readonly=on
         -drive if=pflash,format=raw,unit=1,file=win/OVMF_VARS.fd -drive media=cdrom,index=1,file=win/virtio-win.iso
         -device virtio-blk-pci,drive=SystemDisk -drive id=SystemDisk,if=none,format=qcow2,file=win/disk.qcow2
         -serial file:log -nographic -serial null",
    )
    .has_only(
        "cpus = 4; memory = '8G'; resolution = '1280x800'; display = 'auto'; audio = 'out.wav'; network = 'auto'; \
         firmware = 'fw/OVMF_CODE_4M.fd'; vars = 'win/OVMF_VARS.fd'; cdrom = ['win/virtio-win.iso']; rtc = 'utc'; \
         disk = ['win/disk.qcow2,format=qcow2']; serial = 'log'; tpm = 'off'",
    )
    .says("smb=/home/me/Public");
}

#[test]
fn a_value_that_run_would_refuse_is_named() {
    import("-M virt -m 64 -device virtio-gpu-gl-pci,hostmem=3G -kernel Image -append quiet")
        .lacks("memory")
        .lacks("hostmem")
        .has("kernel = 'Image'; cmdline = 'quiet'")
        .says("to do: set memory")
        .ends_with_task("3G");
}
