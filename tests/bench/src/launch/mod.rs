//! `start` and `memory`: `despina run` and QEMU, with like devices and a guest that only says that
//! it has started.

mod running;

use std::env::consts::ARCH;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use despina_vmm::disk::{Disk, Options};
use tempfile::TempDir;
use zerocopy::IntoBytes;

pub(crate) use self::running::Running;
use crate::figure::Figure;
use crate::settings::{Settings, program, require_kvm};

/// An odd size, which no other mapping has.
const RAM_MIB: u32 = 1022;

/// Despina with a GPU but no renderer, xHCI with a keyboard, a tablet and CD drives, sound, and
/// NVMe disks.
pub(crate) fn despina(
    settings: &Settings,
    folder: &Path,
    cpus: u8,
    disks: &[&str],
) -> Result<Command> {
    let mut despina = Command::new(settings.despina()?);
    despina.current_dir(folder).args([
        "run",
        &format!("--memory={RAM_MIB}M"),
        &format!("--cpus={cpus}"),
    ]);
    despina.args([
        "--renderer=none",
        "--display=none",
        "--network=off",
        "--tpm=off",
        "--serial=stdout",
    ]);
    despina.args(
        disks
            .iter()
            .map(|disk| format!("--disk={disk},serial={disk}")),
    );
    Ok(despina)
}

/// QEMU with the same.
pub(crate) fn qemu(folder: &Path, cpus: u8, disks: &[&str]) -> Result<Command> {
    let mut qemu = Command::new(program(&format!("qemu-system-{ARCH}"))?);
    qemu.current_dir(folder).args([
        "-accel",
        "kvm",
        "-m",
        &RAM_MIB.to_string(),
        "-smp",
        &cpus.to_string(),
    ]);
    qemu.args(if ARCH == "aarch64" {
        &["-machine", "virt,gic-version=3", "-cpu", "host"][..]
    } else {
        &["-machine", "q35"]
    });
    qemu.args([
        "-nodefaults",
        "-nic",
        "none",
        "-display",
        "none",
        "-serial",
        "stdio",
        "-audiodev",
        "none,id=sound",
    ]);
    let drive = ["usb-bot,id=cd", "scsi-cd,bus=cd.0"];
    let sound = ["intel-hda", "hda-output,audiodev=sound"];
    for device in [
        &[
            "virtio-gpu-pci",
            "qemu-xhci,p2=8,p3=8",
            "usb-kbd",
            "usb-tablet",
        ][..],
        &drive,
        &sound,
    ]
    .concat()
    {
        qemu.args(["-device", device]);
    }
    for (index, disk) in disks.iter().enumerate() {
        qemu.args([
            "-drive",
            &format!("if=none,id=disk{index},format=qcow2,file={disk}"),
        ]);
        qemu.args([
            "-device",
            &format!("nvme,drive=disk{index},serial={disk},bootindex={index}"),
        ]);
    }
    Ok(qemu)
}

/// Firmware whose first instructions write a line to the serial port, which is the least that QEMU
/// can start.
fn firmware() -> Vec<u8> {
    if ARCH == "aarch64" {
        // mov x0, #0x9000000; mov w1, #'\n'; strb w1, [x0]; 1: wfi; b 1b
        return [
            0xd2a1_2000_u32,
            0x5280_0141,
            0x3900_0001,
            0xd503_207f,
            0x17ff_ffff,
        ]
        .as_bytes()
        .to_vec();
    }
    // At the reset vector: mov dx, 0x3f8; mov al, '\n'; out dx, al; 1: hlt; jmp 1b
    let mut rom = vec![0; 0xfff0];
    rom.extend([0xba, 0xf8, 0x03, 0xb0, 0x0a, 0xee, 0xf4, 0xeb, 0xfd]);
    rom.resize(0x1_0000, 0);
    rom
}

pub(crate) fn measure(settings: &Settings) -> Result<Vec<Figure>> {
    require_kvm()?;
    let folder = TempDir::new()?;
    let folder = folder.path();
    Disk::open(
        &folder.join("disk.qcow2"),
        &Options {
            size: Some(64 << 30),
            ..Options::default()
        },
    )?;
    fs::write(folder.join("firmware"), firmware())?;
    let mut ours = despina(settings, folder, 1, &["disk.qcow2"])?;
    let mut theirs = qemu(folder, 1, &["disk.qcow2"])?;
    ours.args(["--firmware=none", "--kernel=/dev/null", "--idle-guest"]);
    theirs.args(["-bios", "firmware"]);

    let mut times = Vec::new();
    let mut sizes = Vec::new();
    for _ in 0..settings.count(31, 1) {
        let ours = launch(&mut ours, "the test image has started")?;
        let theirs = launch(&mut theirs, "\n")?;
        times.push([ours.0, theirs.0]);
        sizes.push([ours.1, theirs.1]);
    }
    Ok(vec![
        Figure::of_pairs(&times, 0.5, "ms"),
        Figure::of_pairs(&sizes, 0.5, "MiB"),
    ])
}

/// Returns the milliseconds until the guest's first byte, and the resident MiB a little later.
fn launch(command: &mut Command, greeting: &str) -> Result<(f64, f64)> {
    let mut running = Running::launch(command)?;
    let time = running.await_output()?;
    running.await_line(greeting)?;
    thread::sleep(Duration::from_millis(50));
    Ok((
        time.as_secs_f64() * 1e3,
        f64::from(running.resident_beyond(RAM_MIB << 10)?) / 1024.0,
    ))
}
