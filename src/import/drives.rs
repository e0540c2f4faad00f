//! Images, and the devices that use them. QEMU lets those come in either order, so they are joined at the end.

use std::collections::BTreeMap;

use super::options::{QemuOption, is_on};
use super::{Import, NO_SNAPSHOTS, Refusal, absolute};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bus {
    Nvme,
    Usb,
    Optical,
    /// One that we do not have.
    Other,
}

#[derive(Clone, Default)]
struct Image {
    /// A path or, for a layer of `-blockdev`, the name of the one below.
    file: Option<String>,
    is_layer: bool,
    format: Option<String>,
    is_read_only: bool,
    is_disc: bool,
}

struct Attachment {
    image: String,
    bus: Bus,
    serial: Option<String>,
    boot_index: u32,
    index: Option<u32>,
}

#[derive(Default)]
pub(super) struct Drives {
    images: BTreeMap<String, Image>,
    attachments: Vec<Attachment>,
    /// The images of the code and of the variables.
    flash: [Option<String>; 2],
}

impl Drives {
    pub(super) fn use_as_flash(&mut self, images: [Option<String>; 2]) {
        self.flash.iter_mut().zip(images).for_each(|(bank, image)| *bank = image.or(bank.take()));
    }

    pub(super) fn define(&mut self, option: &mut QemuOption) -> Result<(), Refusal> {
        let mut image = Image { is_disc: option.name == "cdrom", ..Image::default() };
        let mut interface = match option.name.as_str() {
            "blockdev" => "none",
            "pflash" => "pflash",
            _ => "virtio",
        }
        .to_owned();
        if ["drive", "blockdev"].contains(&option.name.as_str()) {
            image.is_layer = option.name == "blockdev" && option.get("file").is_some();
            image.file = option.take(&["file", "file.filename", "filename"]).filter(|file| !file.is_empty());
            // A file with no layer above it is raw.
            image.format = option
                .take(&["format", "driver", ""])
                .map(|format| if ["file", "host_device"].contains(&&*format) { "raw".to_owned() } else { format });
            image.is_read_only = option.take(&["readonly", "read-only"]).is_some_and(|state| is_on(&state));
            image.is_disc = option.take(&["media"]).is_some_and(|media| media == "cdrom");
            interface = option.take(&["if"]).unwrap_or(interface);
            option.accept(
                "file.driver=file discard=unmap discard=on cache=writeback aio=threads auto-read-only snapshot=off",
            );
        } else {
            image.file = Some(option.take_value());
        }
        let name = option.take(&["id", "node-name"]).unwrap_or_else(|| format!("unnamed drive {}", self.images.len()));
        let index = option.take(&["unit", "index"]).and_then(|index| index.parse().ok());
        match interface.as_str() {
            "none" => {}
            "pflash" => {
                let is_second = index.map_or(self.flash[0].is_some(), |unit| unit != 0);
                self.flash[usize::from(is_second)] = Some(name.clone());
            }
            "virtio" | "ide" | "scsi" => {
                let bus = Bus::Other;
                self.attachments.push(Attachment {
                    image: name.clone(),
                    bus,
                    serial: None,
                    boot_index: u32::MAX,
                    index,
                });
            }
            _ => return Err("drives are on NVMe or USB"),
        }
        self.images.insert(name, image);
        if option.get("snapshot").is_some() { Err(NO_SNAPSHOTS) } else { Ok(()) }
    }

    pub(super) fn attach(&mut self, option: &mut QemuOption, bus: Bus) {
        let boot_index = option.take(&["bootindex"]).and_then(|index| index.parse().ok()).unwrap_or(u32::MAX);
        let serial = matches!(bus, Bus::Nvme | Bus::Other).then(|| option.take(&["serial"])).flatten();
        self.attachments.extend(option.take(&["drive"]).map(|image| Attachment {
            image,
            bus,
            serial,
            boot_index,
            index: None,
        }));
        option.accept("removable=on");
    }

    /// Takes an image with the layers below it.
    fn take(&mut self, name: &str) -> Option<Image> {
        let image = self.images.remove(name)?;
        let below = if image.is_layer { self.take(image.file.as_deref()?)? } else { image.clone() };
        Some(Image { file: below.file, is_read_only: image.is_read_only || below.is_read_only, ..image })
    }
}

impl Import {
    pub(super) fn attach_drives(&mut self) {
        let mut drives = std::mem::take(&mut self.drives);
        for (key, name) in ["firmware", "vars"].into_iter().zip(drives.flash.clone()) {
            let Some(Image { file: Some(file), is_read_only, .. }) = name.and_then(|name| drives.take(&name)) else {
                continue;
            };
            if key == "vars" && is_read_only {
                self.notes.push(format!("changed: {file} will be written"));
            }
            self.set(key, absolute(&file));
        }
        let mut attachments = std::mem::take(&mut drives.attachments);
        attachments.sort_by_key(|attachment| (attachment.boot_index, attachment.index));
        for attachment in attachments {
            match drives.take(&attachment.image) {
                Some(image @ Image { file: Some(_), .. }) => self.attach_drive(attachment, image),
                Some(_) => self
                    .notes
                    .push(format!("not honoured: drive {} is empty. See `despina ctl insert`", attachment.image)),
                None => self.notes.push(format!("not honoured: no option defines drive {}", attachment.image)),
            }
        }
        let unused = drives.images.into_iter().map(|(name, image)| image.file.unwrap_or(name));
        self.notes.extend(unused.map(|name| format!("not honoured: no device that Despina has uses {name}")));
    }

    fn attach_drive(&mut self, Attachment { bus, serial, boot_index, .. }: Attachment, image: Image) {
        let path = absolute(&image.file.unwrap_or_default());
        let count = |key| self.keys.get(key).and_then(toml::Value::as_array).map_or(0, Vec::len);
        if image.is_disc || bus == Bus::Optical || path.to_ascii_lowercase().ends_with(".iso") {
            if count("cdrom") == 2 {
                return self.notes.push(format!("not honoured: {path}, as there are only two CD drives"));
            }
            if boot_index != u32::MAX && count("disk") == 0 {
                self.notes.push(format!("changed: {path} boots only if no disk can, whatever its bootindex"));
            }
            return self.add("cdrom", path);
        }
        if bus != Bus::Nvme {
            self.notes.push(format!(
                "changed: {path} is on NVMe. A Windows that boots from it must have its NVMe driver enabled"
            ));
        }
        let options = [
            image.format.map(|format| format!("format={format}")),
            serial.map(|serial| format!("serial={}", serial.chars().take(20).collect::<String>())),
            image.is_read_only.then(|| "read-only".to_owned()),
        ];
        // With a comma in it, an option would pass for the end of the path.
        let (lost, kept): (Vec<_>, Vec<_>) = options.into_iter().flatten().partition(|option| option.contains(','));
        self.notes.extend(lost.iter().map(|option| format!("not honoured: {option} of {path}, as it has a comma")));
        self.add("disk", [vec![path], kept].concat().join(","));
    }
}
