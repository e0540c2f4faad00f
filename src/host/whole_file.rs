//! Reads a file that the user has named, which may turn out to be a disk image or a device with no
//! end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use crate::values::size::Size;

/// The limit for a file of text.
pub(crate) const TEXT_LIMIT: Size = Size(1 << 20);

/// Returns the file's contents, or `None` if it is larger than the limit.
pub(crate) fn read(path: &Path, Size(limit): Size) -> Result<Option<Vec<u8>>> {
    read_up_to(path, limit).with_context(|| format!("cannot read {}", path.display()))
}

fn read_up_to(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > limit {
        return Ok(None);
    }

    // A device or a pipe has no size, so only reading one more byte shows that it is too large.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size.try_into().unwrap_or(0))?;
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}
