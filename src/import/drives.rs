//! Joins drives to the devices that use them, and puts them in the order of booting.

use anyhow::{Result, bail};

use super::command_line::CommandLine;
use super::configuration::Configuration;
use super::images::{self, Graph, Image, NodeId};
use super::media::Media;
use super::option::QemuOption;
use super::properties::Properties;
use super::report::Report;

const DRIVE_OPTIONS: &[&str] = &[
    "drive", "blockdev", "hda", "hdb", "hdc", "hdd", "cdrom", "fda", "fdb", "sd", "mtdblock",
    "pflash",
];

/// The banks of UEFI flash. Each is absent, or an image, or the reason why we cannot use it.
pub(super) struct Flash {
    pub(super) code: Option<Result<Image>>,
    pub(super) variables: Option<Result<Image>>,
}

/// A drive that the guest sees.
struct Attachment {
    node: NodeId,
    /// A `-device`, or what stands for the one that QEMU makes for `-drive if=...`.
    device: QemuOption,
    order: BootOrder,
}

/// The key by which drives are sorted. Its fields count in the order in which they are declared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BootOrder {
    boot_index: u32,
    /// Controllers are counted as the command line first names them.
    controller: usize,
    index: u32,
}

const NO_BOOT_INDEX: u32 = u32::MAX;

/// All that the command line says of storage.
#[derive(Default)]
struct Drives {
    graph: Graph,
    attachments: Vec<Attachment>,
    flash: [Option<Result<NodeId>>; 2],
}

/// Sets the keys for disks and discs, and returns the flash for the firmware to deal with.
pub(super) fn import(line: &mut CommandLine, configuration: &mut Configuration) -> Flash {
    let report = &mut configuration.report;
    let mut drives = Drives::default();
    drives.read(line, report);
    let flash = Flash {
        code: drives.flash_bank(0, line.machine.properties.take("pflash0"), report),
        variables: drives.flash_bank(1, line.machine.properties.take("pflash1"), report),
    };

    let mut media = Media::default();
    drives
        .attachments
        .sort_by_key(|attachment| attachment.order);
    for attachment in drives.attachments {
        let label = drives.graph.label(attachment.node);
        let outcome = match drives.graph.image(attachment.node, report) {
            // UTM gives this for a removable drive with nothing in it.
            Ok(Some(image)) if image.path == "/dev/null" => continue,
            Ok(Some(image)) => {
                let has_boot_index = attachment.order.boot_index != NO_BOOT_INDEX;
                media.add(image, attachment.device, has_boot_index, report)
            }
            Ok(None) => continue,
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            report.refuse(&label, format!("{error:#}"));
        }
    }

    // After a refusal, the nodes below the one that was refused would be named too.
    if report.refusals().is_empty() {
        for label in drives.graph.unused() {
            report.refuse(
                label,
                "no device uses it. Add one, such as -device nvme,drive=NAME, or take it out",
            );
        }
    }
    media.write(configuration);
    flash
}

impl Drives {
    fn read(&mut self, line: &mut CommandLine, report: &mut Report) {
        let is_snapshot = line.take_switch("snapshot");
        let is_drive = |option: &QemuOption| DRIVE_OPTIONS.contains(&option.name.as_str());
        let has_drive = |option: &QemuOption| {
            option.name == "device" && option.properties.get("drive").is_some()
        };
        let options = line.take_if(|option| is_drive(option) || has_drive(option));

        // A device may come before its drive.
        let (devices, definitions): (Vec<_>, Vec<_>) = options
            .into_iter()
            .enumerate()
            .partition(|(_, option)| has_drive(option));
        for (position, option) in definitions {
            let label = match option.properties.get("node-name") {
                Some(name) if option.name == "blockdev" => format!("-blockdev {name}"),
                _ => format!("-{} {}", option.name, option.value),
            };
            let mut properties = long_form(option);
            if is_snapshot {
                properties.set_default("snapshot", "on");
            }
            if let Err(error) = self.define(&label, properties, position) {
                report.refuse(&label, format!("{error:#}"));
            }
        }

        let has_all_drives = report.refusals().is_empty();
        for (position, mut device) in devices {
            let drive = device.properties.take("drive").unwrap_or_default();
            match self.graph.find(&drive) {
                Ok(node) => self.attach_device(node, device, position, line),
                Err(error) if has_all_drives => report.refuse(&device.label(), error),
                // Its drive has been refused already.
                Err(_) => {}
            }
        }
    }

    /// Adds a drive's node to the graph, and attaches it wherever its `if` says.
    fn define(&mut self, label: &str, mut properties: Properties, position: usize) -> Result<()> {
        let interface = properties.take("if").unwrap_or_else(|| "ide".to_owned());
        let index = take_index(&mut properties);
        let mut device = QemuOption::new("drive", "", Properties::default());
        if let Some(serial) = properties.take("serial") {
            device.properties.set("serial", &serial);
        }

        let is_blockdev = interface == BLOCKDEV;
        let properties = if is_blockdev {
            Ok(properties)
        } else {
            images::expand_drive(properties)
        };
        let node = properties.map(|properties| self.graph.add(label.to_owned(), properties));

        match interface.as_str() {
            // A device will name this drive.
            "none" | BLOCKDEV => {
                node?;
            }
            "pflash" => self.add_flash(node, index)?,
            _ => {
                device.subject = interface;
                let order = self.order_on_interface(&device.subject, index, position);
                self.attachments.push(Attachment {
                    node: node?,
                    device,
                    order,
                });
            }
        }
        Ok(())
    }

    /// Fills the bank that is named, or else the first that is empty.
    fn add_flash(&mut self, node: Result<NodeId>, index: Option<u32>) -> Result<()> {
        let bank = match index {
            Some(index) => self.flash.get_mut(index as usize),
            None => self.flash.iter_mut().find(|bank| bank.is_none()),
        };
        let Some(bank @ None) = bank else {
            bail!("flash has two banks, for UEFI's code and its variables. Take the others out");
        };
        *bank = Some(node);
        Ok(())
    }

    /// With no index, a drive gets the first that is free.
    fn order_on_interface(
        &self,
        interface: &str,
        index: Option<u32>,
        position: usize,
    ) -> BootOrder {
        let siblings = self
            .attachments
            .iter()
            .filter(|other| other.device.subject == interface);
        let taken: Vec<BootOrder> = siblings.map(|other| other.order).collect();
        let first_free = || (0..).find(|index| taken.iter().all(|order| order.index != *index));
        BootOrder {
            boot_index: NO_BOOT_INDEX,
            controller: taken.first().map_or(position, |order| order.controller),
            index: index.or_else(first_free).unwrap_or_default(),
        }
    }

    fn attach_device(
        &mut self,
        node: NodeId,
        mut device: QemuOption,
        position: usize,
        line: &CommandLine,
    ) {
        if device.subject == "nvme-ns" {
            inherit_from_controller(&mut device, line);
        }

        let boot_index = device
            .properties
            .take("bootindex")
            .and_then(|index| index.parse().ok());
        let order = BootOrder {
            boot_index: boot_index.unwrap_or(NO_BOOT_INDEX),
            controller: position,
            index: 0,
        };
        // The device takes the place of the one that the drive's `if` would make.
        self.attachments
            .retain(|other| other.node != node || other.device.name == "device");
        self.attachments.push(Attachment {
            node,
            device,
            order,
        });
    }

    /// Returns the image in a bank. `name` is the node that `-machine` gives for it, if any.
    fn flash_bank(
        &mut self,
        bank: usize,
        name: Option<String>,
        report: &mut Report,
    ) -> Option<Result<Image>> {
        let node = match name {
            Some(name) => self.graph.find(&name),
            None => self.flash[bank].take()?,
        };
        node.and_then(|node| self.graph.image(node, report))
            .transpose()
    }
}

/// Gives an NVMe namespace its controller's serial number and place in the boot order.
fn inherit_from_controller(namespace: &mut QemuOption, line: &CommandLine) {
    let bus = namespace.properties.get("bus");
    let is_controller =
        |other: &&QemuOption| other.subject == "nvme" && bus.is_none_or(|bus| other.has_id(bus));
    let Some(controller) = line.options.iter().rfind(is_controller) else {
        return;
    };
    for key in ["serial", "bootindex"] {
        if let Some(value) = controller.properties.get(key) {
            namespace.properties.set_default(key, value);
        }
    }
}

/// Stands for the `if` of a `-blockdev`, which has none.
const BLOCKDEV: &str = "blockdev";

/// Returns the properties of the `-drive` that an option such as `-hda` is short for.
fn long_form(option: QemuOption) -> Properties {
    let mut properties = option.properties;
    let fixed = match option.name.as_str() {
        "drive" => return properties,
        "blockdev" => {
            properties.set("driver", &option.subject);
            properties.set("if", BLOCKDEV);
            return properties;
        }
        "hda" => "index=0",
        "hdb" => "index=1",
        "hdc" => "index=2",
        "hdd" => "index=3",
        "cdrom" => "index=2,media=cdrom",
        "sd" => "if=sd",
        "mtdblock" => "if=mtd",
        "pflash" => "if=pflash",
        _ => "if=floppy",
    };
    let mut properties = Properties::parse(fixed, None);
    properties.set("file", &option.value);
    properties
}

fn take_index(properties: &mut Properties) -> Option<u32> {
    const UNITS_ON_AN_IDE_BUS: u32 = 2;
    let mut number = |key| {
        properties
            .take(key)
            .and_then(|number| number.parse::<u16>().ok())
            .map(u32::from)
    };
    match [number("index"), number("bus"), number("unit")] {
        [index, None, None] => index,
        [_, bus, unit] => Some(bus.unwrap_or(0) * UNITS_ON_AN_IDE_BUS + unit.unwrap_or(0)),
    }
}
