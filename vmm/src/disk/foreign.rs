//! Recognises files that are neither raw disks nor qcow2.
//!
//! A raw disk can hold any bytes, so each test must be one that boot code, a file system or
//! encrypted data does not pass by chance. Libraries that guess a file's type settle for two or
//! three bytes, which is too few.

use std::io;

use zerocopy::big_endian::U64;

use super::partitions::has_boot_sector;
use super::source::{SECTOR_SIZE, Source};

/// A kind of file that cannot be used as an image, sorted by what the user should do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Foreign {
    /// A disk image that `qemu-img` reads.
    Image(&'static str),
    /// A disk or a disc that takes another tool.
    Other {
        what: &'static str,
        remedy: &'static str,
    },
    Archive(&'static str),
    Compressed(&'static str),
    /// What a failed download or a wrong choice of file gives.
    Document(&'static str),
}

use Foreign::{Archive, Compressed, Document, Image, Other};

const LUKS: Foreign = Other {
    what: "encrypted with LUKS",
    remedy: "Unlock it with cryptsetup, and name the device that this makes",
};
const WIM: Foreign = Other {
    what: "a Windows image in the WIM or ESD format",
    remedy: "Install Windows from an ISO, with --cdrom",
};
const VMA: Foreign = Other {
    what: "a Proxmox backup in the VMA format",
    remedy: "Unpack it with: vma extract",
};
const SPARSE: Foreign = Other {
    what: "an Android sparse image",
    remedy: "Convert it with simg2img",
};
const RAW_SECTORS: Foreign = Other {
    what: "a CD image of raw sectors, in the BIN or MDF format",
    remedy: "Convert it to an ISO with bchunk or mdf2iso",
};
const NERO: Foreign = Other {
    what: "a CD image in Nero's NRG format",
    remedy: "Convert it to an ISO with nrg2iso",
};
const BACKUP: Foreign = Other {
    what: "a backup of a disk",
    remedy: "Restore it with the program that made it",
};
const PROGRAM: Foreign = Document("a program");
const TEXT: Foreign = Document("a text file");

/// Signatures, each after its offset in the file. None is shorter than four bytes.
const SIGNATURES: &[(usize, &[u8], Foreign)] = &[
    (0, b"QFI\xfb\0\0\0\x01", Image("qcow version 1")),
    (0, b"QED\0", Image("QED")),
    (0, b"vhdxfile", Image("VHDX")),
    (0, b"conectix", Image("VHD")),
    (0, b"KDMV", Image("VMDK")),
    (0, b"COWD", Image("VMDK")),
    (0, b"\xbe\xba\xfe\xca\0\0\0\0", Image("VMDK")),
    (0, b"# Disk DescriptorFile", Image("VMDK")),
    (64, b"\x7f\x10\xda\xbe", Image("VDI")),
    (0, b"WithoutFreeSpace", Image("Parallels")),
    (0, b"WithouFreSpacExt", Image("Parallels")),
    (0, b"Bochs Virtual HD Image", Image("Bochs")),
    (0, b"#!/bin/sh\n#V2.0 Format\n", Image("cloop")),
    (0, b"LUKS\xba\xbe", LUKS),
    (0, b"MSWIM\0\0\0", WIM),
    (0, b"WLPWM\0\0\0", WIM),
    (0, b"VMA\0", VMA),
    (0, b"\x3a\xff\x26\xed", SPARSE),
    (
        0,
        b"\0\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\0\0\x02\0",
        RAW_SECTORS,
    ),
    (0, b"EVF\x09\x0d\x0a\xff\0", BACKUP),
    (0, b"partclone-image", BACKUP),
    (0, b"\0ntfsclone-image", BACKUP),
    (257, b"ustar\0", Archive("tar or OVA")),
    (257, b"ustar  \0", Archive("tar or OVA")),
    (0, b"PK\x03\x04", Archive("zip")),
    (0, b"PK\x05\x06", Archive("zip")),
    (0, b"PK\x07\x08", Archive("zip")),
    (0, b"7z\xbc\xaf\x27\x1c", Archive("7z")),
    (0, b"Rar!\x1a\x07", Archive("RAR")),
    (0, b"MSCF\0\0\0\0", Archive("cabinet")),
    (0, b"xar!\0", Archive("xar")),
    (0, b"!<arch>\n", Archive("ar or deb")),
    (0, b"\xed\xab\xee\xdb", Archive("RPM")),
    (0, b"070701", Archive("cpio")),
    (0, b"070702", Archive("cpio")),
    (0, b"070707", Archive("cpio")),
    // Without a file's name, and with one.
    (0, b"\x1f\x8b\x08\0", Compressed("gzip")),
    (0, b"\x1f\x8b\x08\x08", Compressed("gzip")),
    (0, b"\xfd7zXZ\0", Compressed("xz")),
    (0, b"\x28\xb5\x2f\xfd", Compressed("zstd")),
    (0, b"\x50\x2a\x4d\x18", Compressed("zstd")),
    (4, b"1AY&SY", Compressed("bzip2")),
    (0, b"\x04\x22\x4d\x18", Compressed("lz4")),
    (0, b"\x02\x21\x4c\x18", Compressed("lz4")),
    (0, b"LZIP\x01", Compressed("lzip")),
    (0, b"\x89LZO\0\r\n", Compressed("lzop")),
    (0, b"\x7fELF", PROGRAM),
    (78, b"This program cannot be run in DOS mode", PROGRAM),
    (
        0,
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        Document("a Windows installer or document"),
    ),
    (0, b"%PDF-", Document("a PDF document")),
    (0, b"\x89PNG\r\n\x1a\n", Document("a picture")),
    (0, b"d8:announce", Document("a torrent file")),
    (0, b"version https://git-lfs", Document("a Git LFS pointer")),
];

/// Chance could give these, so they count only in a file that is not a whole number of sectors.
const SHORT_SIGNATURES: &[(&[u8], Foreign)] = &[
    (b"\x1f\x8b\x08", Compressed("gzip")),
    (b"\x1f\x9d", Compressed("compress")),
    (b"\x5d\0\0", Compressed("lzma")),
    (b"MZ", PROGRAM),
    (b"\xff\xd8\xff", Document("a picture")),
    // The byte order marks of UTF-16.
    (b"\xff\xfe", TEXT),
    (b"\xfe\xff", TEXT),
];

/// How markup starts, in lower case. White space may come first.
const MARKUP: &[(&[u8], Foreign)] = &[
    (b"<!doctype html", Document("a web page (HTML)")),
    (b"<html", Document("a web page (HTML)")),
    (b"<?xml", Document("an XML document")),
];

impl Foreign {
    /// What the file is, and what to do about it, for someone who wanted an image in the `wanted`
    /// format.
    pub(super) fn explain(self, wanted: &str) -> String {
        match self {
            Image(name) => format!(
                "it is a disk image in the {name} format, which is not supported. \
                 Convert it with: qemu-img convert -O {wanted} OLD NEW"
            ),
            Other { what, remedy } => format!("it is {what}. {remedy}"),
            Archive(name) => format!(
                "it is an archive in the {name} format. Unpack it, and name the image in it"
            ),
            Compressed(name) => format!("it is compressed with {name}. Decompress it first"),
            Document(what) => {
                format!("it is {what}, not an image. Check the name, or download the image again")
            }
        }
    }
}

/// Returns what the file is, unless it could be a raw disk.
pub(super) fn identify(source: &impl Source) -> io::Result<Option<Foreign>> {
    if let Some(foreign) = by_end(source)? {
        return Ok(Some(foreign));
    }
    if has_boot_sector(source)? {
        return Ok(None);
    }

    let padded: [u8; 1024] = source.read_obj(0)?;
    let length = usize::try_from(source.length()).unwrap_or(usize::MAX);
    let start = &padded[..length.min(padded.len())];
    Ok(by_start(start, source.length()))
}

/// Recognises the formats that put the disk's own bytes first, and their header last.
fn by_end(source: &impl Source) -> io::Result<Option<Foreign>> {
    const VHD_CURRENT_SIZE: u64 = 48;
    const NERO_FOOTER_SIZE: u64 = 12;
    let Some(last_sector) = source.length().checked_sub(SECTOR_SIZE) else {
        return Ok(None);
    };

    // Early versions of Virtual PC left out the footer's last byte.
    for footer in [last_sector, last_sector + 1] {
        // A smaller VHD that ends here is a file of the guest's.
        if source.has_signature(b"conectix", footer)?
            && source.read_obj::<U64>(footer + VHD_CURRENT_SIZE)?.get() >= footer
        {
            return Ok(Some(Image("VHD")));
        }
    }
    if source.has_signature(b"koly\0\0\0\x04\0\0\x02\0", last_sector)? {
        return Ok(Some(Image("DMG")));
    }
    if source.has_signature(b"NER5\0\0\0", source.length() - NERO_FOOTER_SIZE)? {
        return Ok(Some(NERO));
    }
    Ok(None)
}

/// Recognises a file by its first bytes, and by its whole `length`.
fn by_start(start: &[u8], length: u64) -> Option<Foreign> {
    for &(offset, signature, foreign) in SIGNATURES {
        let rest = start.get(offset..).unwrap_or_default();
        if rest.starts_with(signature) {
            return Some(foreign);
        }
    }

    let byte_order_mark = "\u{feff}".as_bytes();
    let text = start.strip_prefix(byte_order_mark).unwrap_or(start);
    let text = text.trim_ascii_start().to_ascii_lowercase();
    for &(tag, foreign) in MARKUP {
        if text.starts_with(tag) {
            return Some(foreign);
        }
    }

    if !length.is_multiple_of(SECTOR_SIZE) {
        for &(signature, foreign) in SHORT_SIGNATURES {
            if start.starts_with(signature) {
                return Some(foreign);
            }
        }
    }
    is_text(start, length).then_some(TEXT)
}

fn is_text(start: &[u8], length: u64) -> bool {
    const SMALLEST_LIKELY_DISK: u64 = 64 << 10;
    let is_printable = |byte: &u8| byte.is_ascii_whitespace() || !byte.is_ascii_control();
    let has_letters = start.iter().any(u8::is_ascii_alphabetic);

    // A disk may be filled with a pattern of letters, so text must also have a length that no disk
    // has.
    let has_odd_length = !length.is_multiple_of(SECTOR_SIZE) && length > SECTOR_SIZE;
    let is_a_few_lines = length < SMALLEST_LIKELY_DISK && start.contains(&b'\n');
    start.iter().all(is_printable) && has_letters && (has_odd_length || is_a_few_lines)
}
