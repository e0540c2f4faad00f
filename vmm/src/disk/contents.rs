//! Decides whether what an image holds suits its use, as a raw disk or as a disc.

use std::io::{Error, Result};

use super::options::Format;
use super::source::{ImageFile, Source, require_length};
use super::volume::{FIRST_DESCRIPTOR, Volume};
use super::{foreign, partitions};

/// Checks a file that is about to be used as a raw disk, although nothing has declared it to be
/// one.
pub(super) fn check_raw(file: &ImageFile, is_writable: bool) -> Result<()> {
    if let Some(foreign) = foreign::identify(file)? {
        return Err(Error::other(foreign.explain("qcow2")));
    }
    if let Some(volume) = Volume::find(file)?
        && !is_disk_with_volume(file, &volume)?
    {
        if is_writable {
            return Err(Error::other(
                "it is the image of a CD or DVD. Use --cdrom for it, or add read-only",
            ));
        }
        volume.require_whole(file)?;
    }
    check_raw_length(file)
}

/// A partitioned disk to which an ISO was once copied keeps that volume's descriptors, but is far
/// larger than it.
fn is_disk_with_volume(file: &ImageFile, volume: &Volume) -> Result<bool> {
    const MOST_THAT_DISCS_APPEND: u64 = 256 << 20;
    let excess = file.length().saturating_sub(volume.length);
    let is_far_larger = excess > volume.length.max(MOST_THAT_DISCS_APPEND);
    Ok(is_far_larger && partitions::has_boot_sector(file)?)
}

/// Refuses a raw disk that is shorter than its partition table says.
pub(super) fn check_raw_length(file: &ImageFile) -> Result<()> {
    match partitions::length_by_gpt(file)? {
        Some(length) => require_length(file, length, "its partition table"),
        None => Ok(()),
    }
}

/// What discs hold other than ISO 9660 and UDF, with each signature's offset.
const OTHER_FILE_SYSTEMS: &[(u64, &[u8])] = &[
    (FIRST_DESCRIPTOR + 9, b"CDROM"), // High Sierra
    (512, b"PM\0\0"),                 // Apple's partition map
    (2048, b"PM\0\0"),
    (1024, b"BD"), // HFS
    (1024, b"H+\0\x04"),
    (1024, b"HX\0\x05"),
    (0, b"hsqs"),                // SquashFS
    (1024, b"\xe2\xe1\xf5\xe0"), // EROFS
    (1080, b"\x53\xef"),         // ext2 and its successors
];

/// What is known of an image that may be used as a disc.
#[derive(PartialEq, Eq)]
pub(super) enum Disc {
    Recognised,
    /// Nothing shows that the image is a disc, or that it is not.
    Unknown,
}

/// Refuses an image that is cut short, or is known to be something other than a disc.
pub(super) fn check_disc(disc: &impl Source, format: Format) -> Result<Disc> {
    if disc.length() == 0 {
        return Err(Error::other("it is empty. Download or copy it again"));
    }
    if let Some(volume) = Volume::find(disc)? {
        volume.require_whole(disc)?;
        return Ok(Disc::Recognised);
    }

    if let Some(foreign) = foreign::identify(disc)? {
        return Err(Error::other(foreign.explain("raw")));
    }
    if format == Format::Qcow2 {
        return Err(Error::other(
            "it is a qcow2 image of a disk, not of a CD or DVD. Use --disk for it",
        ));
    }

    for &(offset, signature) in OTHER_FILE_SYSTEMS {
        if disc.has_signature(signature, offset)? {
            return Ok(Disc::Recognised);
        }
    }

    if disc.length() <= FIRST_DESCRIPTOR {
        return Err(Error::other(
            "it is too short to be a CD or DVD. Download or copy it again",
        ));
    }
    if partitions::length_by_gpt(disc)?.is_some() {
        return Err(Error::other(
            "it is the image of a disk, not of a CD or DVD. Use --disk for it",
        ));
    }
    Ok(Disc::Unknown)
}
