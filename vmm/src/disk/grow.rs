//! Brings an image that exists to the size that the user asks for. It never shrinks.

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
        spell(chain.size()),
        spell(size)
    )))
}

/// A kill leaves the image sound, at its old size or its new one.
pub(super) fn apply(chain: &mut Chain, size: u64, path: &Path) -> Result<()> {
    let old_size = chain.size();
    let name = path.display();
    if size > old_size {
        grow(chain, size.next_multiple_of(SECTOR_SIZE)).map_err(|cause| {
            Error::new(
                cause.kind(),
                format!("it cannot grow to {}: {cause}", spell(size)),
            )
        })?;
        log::warn!(
            "{name} has grown from {} to {}. To use the new space, extend a partition in the guest",
            spell(old_size),
            spell(size)
        );
    } else if size.next_multiple_of(SECTOR_SIZE) < old_size {
        log::warn!(
            "{name} stays at {}, as size={} would cut off its end",
            spell(old_size),
            spell(size)
        );
    }
    Ok(())
}

fn grow(chain: &mut Chain, size: u64) -> Result<()> {
    let Some(header) = &chain.header else {
        return chain.file.extend(size);
    };
    // The file may end where the disk did, within a cluster that is about to be used in full.
    chain
        .file
        .extend(chain.file.length().next_multiple_of(header.cluster_size()))?;
    // imago would let the rest of a longer backing file show in the new space.
    let hides_backing = chain
        .backing
        .as_ref()
        .is_some_and(|backing| backing.size() > chain.size());
    if hides_backing || chain.feature_for_qemu(true).is_some() {
        qemu::resize(chain, size)?;
    } else {
        Image::open(chain)?.grow(size)?;
    }
    chain.file.measure()?;
    chain.header = Header::read(&chain.file)?;
    Ok(())
}

/// As a user would write it.
fn spell(size: u64) -> String {
    for (shift, unit) in [(40, 'T'), (30, 'G'), (20, 'M'), (10, 'K')] {
        if size.trailing_zeros() >= shift {
            return format!("{}{unit}", size >> shift);
        }
    }
    format!("{size} bytes")
}
