//! Reading an image before a guest gets it, to see what it holds.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use zerocopy::{FromBytes, IntoBytes};

pub(super) const SECTOR_SIZE: u64 = 512;

/// An image's file, or the disk that an image holds.
pub(super) trait Source {
    fn length(&self) -> u64;

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Fills the buffer. Whatever lies beyond the end reads as zeros.
    fn read_padded(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let left = usize::try_from(self.length().saturating_sub(offset)).unwrap_or(usize::MAX);
        let (present, missing) = buffer.split_at_mut(left.min(buffer.len()));
        missing.fill(0);
        if present.is_empty() {
            return Ok(());
        }
        self.read_exact_at(present, offset)
    }

    /// Reads a structure, padded as by [`read_padded`](Self::read_padded).
    fn read_obj<T: FromBytes + IntoBytes>(&self, offset: u64) -> io::Result<T> {
        let mut value = T::new_zeroed();
        self.read_padded(value.as_mut_bytes(), offset)?;
        Ok(value)
    }

    /// Whether exactly these bytes are at that offset.
    fn has_signature(&self, signature: &[u8], offset: u64) -> io::Result<bool> {
        let mut found = vec![0; signature.len()];
        self.read_padded(&mut found, offset)?;
        let end = offset.saturating_add(signature.len() as u64);
        Ok(found == signature && end <= self.length())
    }
}

/// An open file or block device, and its length when that was last measured.
pub(super) struct ImageFile {
    pub(super) file: File,
    pub(super) is_block_device: bool,
    length: u64,
}

impl ImageFile {
    pub(super) fn open(path: &Path, is_writable: bool) -> io::Result<Self> {
        // Opening a pipe would wait for ever.
        let kind = fs::metadata(path)?.file_type();
        if !kind.is_file() && !kind.is_block_device() {
            return Err(io::Error::other("it is neither a file nor a block device"));
        }

        let file = File::options().read(true).write(is_writable).open(path)?;
        let mut image = Self {
            file,
            is_block_device: kind.is_block_device(),
            length: 0,
        };
        image.measure()?;
        Ok(image)
    }

    /// Takes the length again, after something may have changed it.
    pub(super) fn measure(&mut self) -> io::Result<()> {
        // A block device's metadata gives no length.
        self.length = self.file.seek(SeekFrom::End(0))?;
        Ok(())
    }

    /// Adds zeros, and waits until the host's disk has the new length.
    pub(super) fn extend(&mut self, length: u64) -> io::Result<()> {
        if length > self.length {
            self.file.set_len(length)?;
            self.file.sync_all()?;
            self.length = length;
        }
        Ok(())
    }
}

impl Source for ImageFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }
}

/// Refuses a file that ends before `needed`, which is what `required_by` (such as "its tables")
/// asks for.
pub(super) fn require_length(
    source: &impl Source,
    needed: u64,
    required_by: &str,
) -> io::Result<()> {
    let length = source.length();
    if needed <= length {
        return Ok(());
    }
    let problem = format!(
        "it is cut short: it has {length} bytes, and needs at least {needed} by {required_by}"
    );
    Err(io::Error::new(
        io::ErrorKind::UnexpectedEof,
        format!("{problem}. Download or copy it again"),
    ))
}
