//! Follows QEMU's graph of block nodes from a drive down to its file.
//!
//! A typical chain is a filter, a format and a protocol: `throttle`, `qcow2`, `file`. Each node has
//! the next nested in its properties, or refers to it by name. `-drive file=NAME` is a short way to
//! write such a chain.

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use super::configuration::absolute;
use super::properties::Properties;
use super::report::Report;

/// The limit for one drive, with its backing files. It stops nodes that refer to each other.
const MAX_NODES: usize = 500;

const CONVERT: &str = "Copy it to a file with `qemu-img convert -O qcow2` and give that instead, \
                       or take the drive out";
const DECRYPT: &str =
    "Despina cannot open it, so decrypt it with `qemu-img convert`, onto encrypted storage";

/// These tune QEMU, and do not change what a guest reads or may write.
#[rustfmt::skip]
const TUNING: &[&str] = &[
    "aio", "auto-read-only", "cache", "cache.direct", "cache.no-flush", "copy-on-read",
    "detect-zeroes", "discard", "discard-no-unref", "l2-cache-size", "locking", "node-name",
    "rerror", "throttle-group", "werror",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Raw,
    Qcow2,
}

/// What the command line says of an image's backing file.
#[derive(Default)]
pub(super) enum Backing {
    /// Whatever the image's header names.
    #[default]
    FromHeader,
    Absent,
    Given(Box<Image>),
}

/// A file, with all that the nodes above it say of how it is used.
#[derive(Default)]
pub(super) struct Image {
    pub(super) path: String,
    /// Without a format, the contents decide.
    pub(super) format: Option<Format>,
    pub(super) backing: Backing,
    pub(super) is_read_only: bool,
    /// QEMU throws the guest's writes away.
    pub(super) is_snapshot: bool,
    pub(super) is_disc: bool,
}

/// What one `-drive` or `-blockdev` defines.
struct Node {
    /// Its `id` and its `node-name`.
    names: Vec<String>,
    label: String,
    properties: Properties,
    is_used: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct NodeId(usize);

/// All nodes that the command line defines.
#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    pub(super) fn add(&mut self, label: String, mut properties: Properties) -> NodeId {
        let names = properties
            .take("id")
            .into_iter()
            .chain(properties.take("node-name"))
            .collect();
        self.nodes.push(Node {
            names,
            label,
            properties,
            is_used: false,
        });
        NodeId(self.nodes.len() - 1)
    }

    pub(super) fn find(&self, name: &str) -> Result<NodeId> {
        let position = self
            .nodes
            .iter()
            .position(|node| node.names.iter().any(|own| own == name));
        position.map(NodeId).with_context(|| {
            format!("no -drive or -blockdev is named {name}. Give the whole command")
        })
    }

    pub(super) fn label(&self, NodeId(index): NodeId) -> String {
        self.nodes[index].label.clone()
    }

    /// Returns the labels of the nodes that hold something, and that no call of [`Self::image`] has
    /// reached.
    pub(super) fn unused(&self) -> impl Iterator<Item = &str> {
        let unused = self
            .nodes
            .iter()
            .filter(|node| !node.is_used && !is_empty_drive(&node.properties));
        unused.map(|node| node.label.as_str())
    }

    /// Follows a drive down to its file. Returns `None` for a drive with no medium.
    pub(super) fn image(&mut self, id: NodeId, report: &mut Report) -> Result<Option<Image>> {
        let properties = self.use_node(id);
        if is_empty_drive(&properties) {
            return Ok(None);
        }
        let mut walk = Walk {
            graph: self,
            report,
            visited: 0,
        };
        Ok(Some(walk.node(properties)?))
    }

    fn use_node(&mut self, NodeId(index): NodeId) -> Properties {
        self.nodes[index].is_used = true;
        self.nodes[index].properties.clone()
    }
}

/// A property that we do not know might name a medium, so it makes the drive not empty.
fn is_empty_drive(properties: &Properties) -> bool {
    let mut rest = properties.clone();
    rest.accept(TUNING);
    rest.accept(&["media", "readonly", "read-only", "snapshot", "driver=raw"]);
    rest.is_empty()
}

/// Rewrites the properties of a `-drive` as those of a `-blockdev`.
pub(super) fn expand_drive(mut properties: Properties) -> Result<Properties> {
    if let Some(format) = properties.take("format") {
        properties.set("driver", &format);
    }
    let Some(name) = properties.take("file").filter(|name| !name.is_empty()) else {
        return Ok(properties);
    };
    // QEMU takes what comes before a colon for a protocol, unless it has a slash.
    let path = match name
        .split_once(':')
        .filter(|(protocol, _)| !protocol.contains('/'))
    {
        None => name.as_str(),
        Some(("file" | "host_device" | "host_cdrom", path)) => path,
        Some(("json", json)) => {
            let mut nested = Properties::from_json(json).context("its JSON cannot be read")?;
            nested.override_with(properties);
            return Ok(nested);
        }
        Some(("fat", _)) => {
            bail!("fat: shares a folder. Put the files in an ISO image, or take the drive out")
        }
        Some((protocol, _)) => {
            bail!("{protocol}: is a protocol, and disks here are files or devices. {CONVERT}")
        }
    };

    let is_protocol_node = matches!(
        properties.get("driver"),
        Some("file" | "host_device" | "host_cdrom")
    );
    let key = if is_protocol_node {
        "filename"
    } else {
        "file.filename"
    };
    properties.set(key, path);
    Ok(properties)
}

/// The way down from one drive.
struct Walk<'a> {
    graph: &'a mut Graph,
    report: &'a mut Report,
    visited: usize,
}

impl Walk<'_> {
    fn node(&mut self, mut node: Properties) -> Result<Image> {
        self.visited += 1;
        ensure!(
            self.visited <= MAX_NODES,
            "its nodes refer to each other without end"
        );
        let mut image = match node.take("driver").as_deref() {
            Some("file" | "host_device") => Image {
                format: Some(Format::Raw),
                ..file(&mut node)?
            },
            Some("host_cdrom") => Image {
                is_disc: true,
                ..file(&mut node)?
            },
            None if node.get("filename").is_some() => file(&mut node)?,
            None => self.probed(&mut node)?,
            Some("raw") => self.raw(&mut node)?,
            Some("qcow2") => self.qcow2(&mut node)?,
            Some("throttle" | "copy-on-read" | "preallocate" | "compress" | "zeroinit") => {
                self.required_child(&mut node, "file")?
            }
            Some("blkdebug") => self.required_child(&mut node, "image")?,
            Some("luks") => bail!(
                "{} is encrypted with luks. {DECRYPT}",
                self.required_child(&mut node, "file")?.path
            ),
            Some(driver) => match self.child(&mut node, "file")? {
                Some(image) => bail!(
                    "{} is read through {driver}, which Despina lacks. {CONVERT}",
                    image.path
                ),
                None => {
                    bail!("it is read through {driver} ({node}), which Despina lacks. {CONVERT}")
                }
            },
        };

        image.is_read_only |= node.take_switch("read-only");
        image.is_read_only |= node.take_switch("readonly");
        image.is_snapshot |= node.take_switch("snapshot");
        image.is_disc |= node.take("media").as_deref() == Some("cdrom");
        node.accept(TUNING);
        if !node.is_empty() {
            self.report.not_honoured(format!("{} ({node})", image.path));
        }
        Ok(image)
    }

    /// Follows the child that is nested under this key, or named by it.
    fn child(&mut self, node: &mut Properties, key: &str) -> Result<Option<Image>> {
        let nested = node.take_nested(key);
        let child = match node.take(key).filter(|name| !name.is_empty()) {
            Some(name) => self.graph.use_node(self.graph.find(&name)?),
            None if nested.is_empty() => return Ok(None),
            None => nested,
        };
        self.node(child).map(Some)
    }

    fn required_child(&mut self, node: &mut Properties, key: &str) -> Result<Image> {
        self.child(node, key)?
            .context("it names no file. Give one with file=")
    }

    /// Follows a node with no driver, for which QEMU looks at the contents.
    fn probed(&mut self, node: &mut Properties) -> Result<Image> {
        let mut image = self.required_child(node, "file")?;
        if image.format == Some(Format::Raw) {
            image.format = None;
        }
        self.qcow2_options(node, image)
    }

    fn raw(&mut self, node: &mut Properties) -> Result<Image> {
        let mut image = self.required_child(node, "file")?;
        let path = &image.path;
        if let Some(offset) = node.take("offset").filter(|offset| offset != "0") {
            bail!("it is only the part of {path} from offset={offset}. {CONVERT}");
        }
        if let Some(size) = node.take("size") {
            let is_whole_file = fs::metadata(path).is_ok_and(|file| size.parse() == Ok(file.len()));
            ensure!(
                is_whole_file,
                "it is only the part of {path} up to size={size}. {CONVERT}"
            );
        }
        // Above another format, raw passes everything through.
        image.format.get_or_insert(Format::Raw);
        Ok(image)
    }

    fn qcow2(&mut self, node: &mut Properties) -> Result<Image> {
        let mut image = self.required_child(node, "file")?;
        ensure!(
            image.format != Some(Format::Qcow2),
            "{} holds one qcow2 image in another. {CONVERT}",
            image.path
        );
        image.format = Some(Format::Qcow2);
        self.qcow2_options(node, image)
    }

    fn qcow2_options(&mut self, node: &mut Properties, mut image: Image) -> Result<Image> {
        let path = &image.path;
        let is_encrypted = node
            .keys()
            .any(|key| key.starts_with("encrypt") || key == "key-secret");
        ensure!(!is_encrypted, "{path} is encrypted. {DECRYPT}");
        if let Some(data) = self.child(node, "data-file")? {
            bail!(
                "{path} has its data in {}. If its header names that file, take data-file out",
                data.path
            );
        }
        let is_backing_given = node.get("backing").is_some();
        match self.child(node, "backing")? {
            Some(backing) => image.backing = Backing::Given(Box::new(backing)),
            None if is_backing_given => image.backing = Backing::Absent,
            None => {}
        }
        Ok(image)
    }
}

fn file(node: &mut Properties) -> Result<Image> {
    let name = node
        .take("filename")
        .filter(|name| !name.is_empty())
        .context("it names no file")?;
    let is_descriptor = ["/dev/fdset/", "/dev/fd/", "/proc/self/"]
        .iter()
        .any(|folder| name.starts_with(folder));
    ensure!(
        !is_descriptor,
        "{name} is a descriptor that QEMU was handed. Give the file's own path"
    );
    Ok(Image {
        path: absolute(&name)?,
        ..Image::default()
    })
}
