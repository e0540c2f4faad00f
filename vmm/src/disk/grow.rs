//! Brings an image that exists to the size that the user asks for. An image never shrinks.

use std::io::{Error, Result};
use std::path::Path;

use super::chain::Chain;
use super::image::Image;
use super::qcow2::Header;
use super::qemu;
use super::source::{SECTOR_SIZE, Source};

/// Refuses a size to which the image cannot grow.
pub(super) fn check(chain: &Chain, size: u64, is_read_only: bool) -> Result<()> {
    if size <= chain.size() {
        return Ok(());
    }
    if chain.size() == 0 {
        return Err(Error::other(
            "it is empty. To make a new disk, remove it first",
        ));
    }

    let obstacle = match &chain.header {
        _ if is_read_only => "it is read-only",
        _ if chain.file.is_block_device => "it is a block device",
        Some(header) if header.has_fixed_size() => {
            "it has snapshots in qcow2's old version (compat=0.10)"
        }
        Some(header) if size > header.max_size() => "its qcow2 tables cannot reach so far",
        None if size > i64::MAX.cast_unsigned() - SECTOR_SIZE => "no file can be so large",
        _ => return Ok(()),
    };
    Err(Error::other(format!(
        "it cannot grow from {} to {}, as {obstacle}",
        format_size(chain.size()),
        format_size(size)
    )))
}

/// Grows the image if it is smaller than `size`. A kill leaves the image sound, at its old size or
/// its new one.
pub(super) fn apply(chain: &mut Chain, size: u64, path: &Path) -> Result<()> {
    let name = path.display();
    let old = format_size(chain.size());
    let new = format_size(size);

    if size > chain.size() {
        if let Err(cause) = grow(chain, size.next_multiple_of(SECTOR_SIZE)) {
            let message = format!("it cannot grow to {new}: {cause}");
            return Err(Error::new(cause.kind(), message));
        }
        log::warn!(
            "{name} has grown from {old} to {new}. To use the new space, extend a partition in the \
             guest"
        );
    } else if size.next_multiple_of(SECTOR_SIZE) < chain.size() {
        log::warn!("{name} stays at {old}, as size={new} would cut off its end");
    }
    Ok(())
}

fn grow(chain: &mut Chain, size: u64) -> Result<()> {
    let Some(header) = &chain.header else {
        return chain.file.extend(size);
    };

    // The file may end where the disk did, within a cluster that is about to be used in full.
    let padded_length = chain.file.length().next_multiple_of(header.cluster_size());
    chain.file.extend(padded_length)?;

    // imago would let the rest of a longer backing file show in the new space.
    let backing_size = chain.backing.as_ref().map_or(0, |backing| backing.size());
    if backing_size > chain.size() || chain.feature_for_qemu(true).is_some() {
        qemu::resize(chain, size)?;
    } else {
        Image::open(chain)?.grow(size)?;
    }

    chain.file.measure()?;
    chain.header = Header::read(&chain.file)?;
    Ok(())
}

/// Spells a size as a user would write it.
fn format_size(size: u64) -> String {
    for (shift, unit) in [(40, 'T'), (30, 'G'), (20, 'M'), (10, 'K')] {
        if size.trailing_zeros() >= shift {
            return format!("{}{unit}", size >> shift);
        }
    }
    format!("{size} bytes")
}
