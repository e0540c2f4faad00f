//! `-device`, and the network.

use super::drives::Bus;
use super::options::{QemuOption, is_on};
use super::{Import, Refusal};
use crate::size::{self, Size};

impl Import {
    pub(super) fn device(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        let driver = option.take(&["", "driver"]).unwrap_or_default();
        match driver.trim_end_matches("-pci").trim_end_matches("-device") {
            "nvme" | "nvme-ns" => self.drives.attach(option, Bus::Nvme),
            "usb-storage" => self.drives.attach(option, Bus::Usb),
            "scsi-cd" | "ide-cd" => self.drives.attach(option, Bus::Optical),
            "virtio-blk" | "scsi-hd" | "ide-hd" => self.drives.attach(option, Bus::Other),
            "qemu-xhci" | "nec-usb-xhci" | "usb-tablet" | "usb-kbd" | "ramfb" => {}
            "virtio-ramfb-gl" | "virtio-gpu-gl" | "virtio-vga-gl" | "virtio-ramfb" | "virtio-gpu" | "virtio-vga" => {
                self.gpu(option)
            }
            // Their drives go on NVMe and USB, each with its note.
            "ahci" | "ich9-ahci" => {}
            card @ ("virtio-net" | "e1000" | "e1000e") => {
                self.only_one("network card")?;
                if card != "virtio-net" {
                    self.notes.push(format!("changed: {card} is virtio-net, for which Windows needs NetKVM"));
                }
                self.card(option);
                option.accept("netdev");
            }
            "tpm-tis" | "tpm-crb" => {
                self.set("tpm", "on");
                self.notes.push("to do: set tpm-state to swtpm's folder, or the guest gets a new TPM and BitLocker asks for its key".to_owned());
                option.accept("tpmdev");
            }
            "intel-hda" | "ich9-intel-hda" | "hda-output" => self.sound_card(option),
            "hda-duplex" | "hda-micro" => {
                self.sound_card(option);
                return Err("the sound card plays, but does not record");
            }
            "usb-mouse" | "virtio-mouse" | "virtio-tablet" | "virtio-keyboard" => {
                return Err("input is by a USB tablet and keyboard");
            }
            _ => return Err("Despina has no such device"),
        }
        // These only wire QEMU's parts together.
        option.accept("id bus");
        Ok(())
    }

    fn sound_card(&mut self, option: &mut QemuOption) {
        if self.keys["audio"].as_str() == Some("none") {
            self.set("audio", "auto");
        }
        option.accept("audiodev");
    }

    fn gpu(&mut self, option: &mut QemuOption) {
        if let Some(size) = option.take(&["hostmem"]) {
            let bytes = size.parse().map(Size).or_else(|_| size::bytes(&size));
            self.set("hostmem", bytes.map_or(size, |bytes| bytes.to_string()));
        }
        if let (Some(width), Some(height)) = (option.get("xres"), option.get("yres")) {
            self.set("resolution", format!("{width}x{height}"));
            option.accept("xres yres");
        }
        if option.take(&["neptune"]).is_some_and(|state| !is_on(&state)) {
            self.set("renderer", "none");
        }
        option.accept("blob=on venus=off edid=on max_outputs=1");
    }

    fn card(&mut self, option: &mut QemuOption) {
        self.set("network", "auto");
        option.take(&["mac", "macaddr"]).into_iter().for_each(|mac| self.set("mac", mac));
    }

    pub(super) fn network(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        self.has_default_network = false;
        match option.take(&["", "type"]).as_deref() {
            Some("none") => return Ok(()),
            Some("user" | "passt" | "nic") | None => self.card(option),
            _ => return Err("the only network is user-mode, through passt"),
        }
        while let Some(rule) = option.take(&["hostfwd"]) {
            self.forward(&rule);
        }
        option.accept("id model=virtio model=virtio-net model=virtio-net-pci");
        Ok(())
    }

    /// Takes `[tcp|udp]:[ADDRESS]:PORT-[ADDRESS]:PORT`.
    fn forward(&mut self, rule: &str) {
        let parts = rule.split_once('-').and_then(|(host, guest)| {
            let (protocol, host) = host.split_once(':')?;
            Some((protocol, host.rsplit_once(':').unwrap_or(("", host)), guest.rsplit(':').next()?))
        });
        let Some((protocol, (address, port), guest_port)) = parts else { return self.add("forward", rule.to_owned()) };
        if address.is_empty() {
            self.notes.push(format!("changed: hostfwd={rule} listens on loopback only. To undo that, write 0.0.0.0"));
        }
        let [protocol, address] = [(protocol, "tcp"), (address, "127.0.0.1")]
            .map(|(given, default)| if given.is_empty() { default } else { given });
        self.add("forward", format!("{protocol}:{address}:{port}:{guest_port}"));
    }
}
