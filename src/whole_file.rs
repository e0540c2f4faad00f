//! Reads a file that the user has named, which may turn out to be a disk image or a device with no
//! end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use crate::size::Size;

/// For a file of text.
pub(crate) const TEXT_LIMIT: Size = Size(1 << 20);

/// Returns nothing if it is larger than the limit.
pub(crate) fn read(path: &Path, Size(limit): Size) -> Result<Option<Vec<u8>>> {
    let read = |file: File| {
        let (mut bytes, size) = (Vec::new(), file.metadata()?.len());
        if size <= limit {
            bytes.try_reserve_exact(size.try_into().unwrap_or(0))?;
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        io::Result::Ok((size.max(bytes.len() as u64) <= limit).then_some(bytes))
    };
    File::open(path)
        .and_then(read)
        .with_context(|| format!("cannot read {}", path.display()))
}
