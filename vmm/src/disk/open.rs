//! Opens an image, and the chain of backing files behind it.

use std::fs;
use std::io::{Error, ErrorKind, Read, Result};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use imago::file::File;
use imago::qcow2::Qcow2;
use imago::raw::Raw;
use imago::{FormatAccess, StorageOpenOptions};

use super::handle::{Contents, Handle};
use super::image::{Image, Layer};
use super::writeback::Writeback;
use super::{Format, Options, lock};

const MAX_BACKING_FILES: usize = 32;
/// How much of an image tells its format.
pub(super) const SIGNATURE_SIZE: usize = 80;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Supported(Format),
    Unsupported(&'static str),
}

pub(super) fn probe(start: &[u8]) -> Kind {
    const OTHERS: [(usize, &[u8], &str); 7] = [
        (0, b"QFI\xfb\0\0\0\x01", "qcow version 1"),
        (0, b"vhdxfile", "VHDX"),
        (0, b"conectix", "VHD"),
        (0, b"KDMV", "VMDK"),
        (0, b"# Disk DescriptorFile", "VMDK"),
        (0, b"QED\0", "QED"),
        (64, b"\x7f\x10\xda\xbe", "VDI"),
    ];
    let has = |offset: usize, signature| start.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    match OTHERS.iter().find(|(offset, signature, _)| has(*offset, signature)) {
        Some((.., name)) => Kind::Unsupported(name),
        None if has(0, b"QFI\xfb") => Kind::Supported(Format::Qcow2),
        None => Kind::Supported(Format::Raw),
    }
}

fn unsupported(what: &str) -> Error {
    let remedy = "Convert it with: qemu-img convert -O qcow2 OLD NEW";
    Error::new(ErrorKind::Unsupported, format!("it {what}, which is not supported. {remedy}"))
}

/// Names what imago would refuse with only a number (QEMU's `docs/interop/qcow2.txt`).
fn check_qcow2_features(header: &[u8]) -> Result<()> {
    let byte = |offset: usize| header.get(offset).copied().unwrap_or(0);
    let (version, encryption) = (byte(7), byte(35));
    match if version >= 3 { byte(79) } else { 0 } {
        _ if encryption != 0 => Err(unsupported("is encrypted")),
        flags if flags & 0b11 != 0 => {
            Err(Error::other("it is marked as dirty or corrupt. Repair it with: qemu-img check -r all IMAGE"))
        }
        flags if flags & 1 << 2 != 0 => Err(unsupported("keeps its data in another file")),
        flags if flags & 1 << 3 != 0 => Err(unsupported("is compressed with zstd")),
        flags if flags & 1 << 4 != 0 => Err(unsupported("has extended L2 entries")),
        _ => Ok(()),
    }
}

pub(super) fn storage(file: fs::File, is_writable: bool) -> Result<File> {
    File::from_open_file(file, StorageOpenOptions::new().write(is_writable))
}

pub(super) fn open(path: &Path, options: &Options) -> Result<(Image, Format)> {
    let (layer, writeback, format) = open_layer(path, options, 0)?;
    if format == Format::Qcow2 && !options.is_read_only {
        writeback.survey()?;
    }
    let image = Image::new(layer, writeback);
    // Opening marks any bitmaps of changed clusters as stale, which must come before the first change.
    image.flush_to_host()?;
    Ok((image, format))
}

fn open_layer(path: &Path, options: &Options, depth: usize) -> Result<(Layer, Arc<Writeback>, Format)> {
    // Opening a pipe would wait for ever.
    let kind = fs::metadata(path)?.file_type();
    if !kind.is_file() && !kind.is_block_device() {
        return Err(Error::other("it is neither a file nor a block device"));
    }
    let is_writable = !options.is_read_only;
    let file = fs::File::options().read(true).write(is_writable).open(path)?;
    lock::lock(&file, is_writable)?;
    let mut start = Vec::new();
    (&file).take(SIGNATURE_SIZE as u64).read_to_end(&mut start)?;
    let writeback = Arc::new(Writeback::new(file, is_writable)?);
    let data = Handle::new(&writeback, Contents::Data);
    match (options.format, probe(&start)) {
        (Some(Format::Raw), _) | (None, Kind::Supported(Format::Raw)) => {
            Ok((FormatAccess::new(Raw::open_image(data, is_writable)?), writeback, Format::Raw))
        }
        (_, Kind::Supported(Format::Qcow2)) => {
            check_qcow2_features(&start)?;
            let image = Qcow2::open_image(Handle::new(&writeback, Contents::Tables), is_writable);
            let mut image = image.map_err(|cause| Error::other(format!("it is not a sound qcow2 image: {cause}")))?;
            let backing = open_backing(&image, path, options.trusts_backing, depth)?;
            image.set_backing(backing);
            image.set_data_file(Some(data));
            Ok((FormatAccess::new(image), writeback, Format::Qcow2))
        }
        (_, Kind::Supported(Format::Raw)) => Err(Error::other("it is not a qcow2 image")),
        (_, Kind::Unsupported(name)) => Err(unsupported(&format!("is in the {name} format"))),
    }
}

fn open_backing(image: &Qcow2<Handle>, path: &Path, trusts_backing: bool, depth: usize) -> Result<Option<Layer>> {
    let Some(name) = image.implicit_backing_file() else { return Ok(None) };
    let open = || {
        let folder = fs::canonicalize(super::create::folder_of(path))?;
        let backing = fs::canonicalize(folder.join(name))?;
        if !trusts_backing && !backing.starts_with(&folder) {
            return Err(Error::other("it is outside the image's folder. If you trust it, add trust-backing=on"));
        }
        let format = match image.implicit_backing_format().map(String::as_str) {
            _ if depth == MAX_BACKING_FILES => return Err(Error::other("the chain is too long, or a loop")),
            None => None,
            Some("raw" | "file") => Some(Format::Raw),
            Some("qcow2") => Some(Format::Qcow2),
            Some(other) => return Err(unsupported(&format!("is in the {other:?} format"))),
        };
        open_layer(&backing, &Options { format, trusts_backing, ..Options::READ_ONLY }, depth + 1)
    };
    open().map(|(layer, ..)| Some(layer)).map_err(|cause| Error::other(format!("its backing file {name:?}: {cause}")))
}
