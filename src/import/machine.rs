//! The options that describe the machine as a whole, and how it is seen.

use super::options::{QemuOption, is_on};
use super::{Import, NO_SNAPSHOTS, Refusal, absolute};

/// The enlightenments that an x86-64 guest has anyway.
const HYPER_V: &str = "relaxed=on vapic=on time=on runtime=on vpindex=on synic=on stimer=on frequencies=on tlbflush=on \
                       ipi=on xmm-input=on spinlocks";

impl Import {
    pub(super) fn machine(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        match option.name.clone().as_str() {
            "machine" | "M" => return self.board(option),
            "accel" => option.accept("=kvm accel=kvm"),
            "cpu" => {
                option.accept("=host =max pmu=on migratable topoext=on +topoext");
                for prefix in ["hv-", "hv_"] {
                    HYPER_V.split(' ').for_each(|feature| option.accept(&format!("{prefix}{feature}")));
                }
            }
            "global" if option.value.contains("pflash") && option.value.contains("secure") => {
                return Err("there is no SMM. Use firmware without Secure Boot");
            }
            "global" => option.accept("ICH9-LPC.disable_s3=1 ICH9-LPC.disable_s4=1"),
            "smp" => self.cpus(option),
            "m" => option.take(&["", "size"]).into_iter().for_each(|size| self.set("memory", size)),
            "uuid" => self.set("uuid", option.take_value()),
            "rtc" => {
                option.take(&["base"]).into_iter().for_each(|base| self.set("rtc", base.replace("localtime", "local")));
                option.accept("clock=host");
            }
            "bios" if self.is_pc => return Err("the firmware is the distribution's OVMF, or one given as pflash"),
            "bios" => self.set("firmware", absolute(&option.take_value())),
            "kernel" => self.set("kernel", absolute(&option.take_value())),
            "initrd" => self.set("initrd", absolute(&option.take_value())),
            "append" => self.set("cmdline", option.take_value()),
            "nodefaults" => self.has_default_network = false,
            "enable-kvm" | "no-hpet" | "no-user-config" | "usb" => {}
            "vga" => option.accept("=none =virtio"),
            "monitor" | "parallel" => option.accept("=none"),
            "nographic" => {
                self.set("display", "none");
                self.keys.entry("serial").or_insert("stdout".into());
            }
            "full-screen" => drop(self.keys.insert("full-screen".to_owned(), true.into())),
            "display" => return self.display(option),
            "vnc" => option.take(&[""]).into_iter().for_each(|place| self.vnc(&place)),
            "serial" => match self.only_one("serial port").map(|()| option.take_value())?.as_str() {
                "stdio" | "mon:stdio" => self.set("serial", "stdout"),
                "none" | "null" => self.set("serial", "none"),
                other => self.set(
                    "serial",
                    absolute(other.strip_prefix("file:").ok_or("serial output goes to standard output or a file")?),
                ),
            },
            "audiodev" | "audio" => self.audio(option),
            "tpmdev" if option.take(&["", "type"]).is_some_and(|kind| kind == "emulator") => {
                option.accept("id chardev")
            }
            "tpmdev" => return Err("the host's own TPM cannot be passed through"),
            "chardev" => return Err("Despina starts swtpm by itself, and has no other character devices"),
            "qmp" | "mon" => return Err("the control socket has a protocol of its own. See --control"),
            "spice" => return Err("there is no SPICE. Use the window or --vnc"),
            "boot" => return Err("disks always boot before CD drives"),
            "snapshot" => return Err(NO_SNAPSHOTS),
            _ => return Err("Despina has nothing like it"),
        }
        Ok(())
    }

    fn board(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        match option.take(&["", "type"]).as_deref() {
            Some(kind) if kind.contains("q35") => self.is_pc = true,
            Some(kind) if kind == "pc" || kind.starts_with("pc-") => {
                self.is_pc = true;
                self.notes.push(format!("changed: the machine is like q35, and not {kind}"));
            }
            Some(kind) if !kind.starts_with("virt") => return Err("the machines are like virt and q35"),
            _ => {}
        }
        if option.take(&["its", "msi"]).is_some_and(|state| !is_on(&state) && !["its", "auto"].contains(&&*state)) {
            self.set("its", "off");
        }
        self.drives.use_as_flash(["pflash0", "pflash1"].map(|key| option.take(&[key])));
        option.accept("accel=kvm gic-version=3 gic-version=max gic-version=host highmem=on acpi=on usb");
        option.accept("virtualization=off secure=off kernel-irqchip=on kernel_irqchip=on smm=off hpet=off vmport=off");
        Ok(())
    }

    fn cpus(&mut self, option: &mut QemuOption) {
        option.accept("sockets=1 dies=1 clusters=1 threads=1");
        let count = |key| option.get(key).and_then(|count| count.parse::<u32>().ok()).unwrap_or(1);
        let product = ["sockets", "clusters", "cores", "threads"].map(count).into_iter().fold(1, u32::saturating_mul);
        self.set("cpus", option.take(&["", "cpus"]).unwrap_or(product.to_string()));
        option.accept("cores");
    }

    fn display(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        match (option.take(&["vnc"]), option.take(&["", "type"]).as_deref()) {
            (Some(place), _) => self.vnc(&place),
            (_, Some("none" | "egl-headless")) => self.set("display", "none"),
            (_, Some("default" | "gtk" | "sdl" | "cocoa")) => self.set("display", "auto"),
            _ => return Err("the screen is in a window or on VNC"),
        }
        if option.take(&["full-screen"]).is_some_and(|state| is_on(&state)) {
            self.keys.insert("full-screen".to_owned(), true.into());
        }
        option.accept("gl");
        Ok(())
    }

    /// QEMU counts displays, and listens everywhere unless it is told.
    fn vnc(&mut self, place: &str) {
        let display = place.rsplit_once(':').and_then(|(host, number)| Some((host, number.parse::<u16>().ok()?)));
        match (place.strip_prefix("unix:"), display) {
            (Some(path), _) => self.set("vnc", format!("unix:{}", absolute(path))),
            (_, Some((host, number))) => {
                if !["localhost", "127.0.0.1"].contains(&host) {
                    self.notes.push(format!("changed: VNC on {place} listens on loopback only. See --vnc-public"));
                }
                self.set("vnc", format!("127.0.0.1:{}", 5900 + u32::from(number)));
            }
            _ if place == "none" => {}
            _ => self.set("vnc", place),
        }
    }

    fn audio(&mut self, option: &mut QemuOption) {
        match option.take(&["", "driver"]).as_deref() {
            Some("none") => self.set("audio", "/dev/null"),
            Some("wav") => self.set("audio", absolute(&option.take(&["path"]).unwrap_or("qemu.wav".to_owned()))),
            _ => self.set("audio", "auto"),
        }
        option.accept("id model=hda");
    }
}
