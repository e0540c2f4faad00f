//! What flash holds: memory that the guest reads directly, and the file behind it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use vm_memory::{MmapRegion, VolatileMemory, VolatileSlice};

use crate::disk::{self, Disk, Options};

/// Of each bank.
const SIZE: usize = 64 << 20;
const CHUNK: usize = 64 << 10;

/// Calls `take` with each chunk of an image that is not all zeros. Images are nearly all padding.
fn for_each_chunk(image: &Disk, mut take: impl FnMut(usize, &[u8]) -> io::Result<()>) -> io::Result<()> {
    static ZEROS: [u8; CHUNK] = [0; CHUNK];
    let size = usize::try_from(image.size()).ok().filter(|&size| size <= SIZE);
    let size = size.ok_or_else(|| io::Error::other("it is larger than the 64 MiB that flash holds"))?;
    let mut buffer = vec![0; CHUNK];
    (0..size).step_by(CHUNK).try_for_each(|offset| {
        let chunk = &mut buffer[..CHUNK.min(size - offset)];
        image.read(chunk, offset as u64)?;
        if *chunk == ZEROS[..chunk.len()] { Ok(()) } else { take(offset, chunk) }
    })
}

/// Its clones are the same memory.
#[derive(Clone)]
pub struct Rom(Arc<MmapRegion>);

impl Rom {
    pub fn load(path: &Path) -> Result<Self, disk::Error> {
        Self::copy_of(&Disk::open(path, &Options::READ_ONLY)?).map_err(disk::Error::at(path))
    }

    fn copy_of(image: &Disk) -> io::Result<Self> {
        let rom = Self(Arc::new(MmapRegion::new(SIZE).map_err(io::Error::other)?));
        for_each_chunk(image, |offset, chunk| rom.slice(offset as u64, chunk.len()).map(|to| to.copy_from(chunk)))?;
        Ok(rom)
    }

    pub(crate) fn host_range(&self) -> (*mut u8, u64) {
        (self.0.as_ptr(), SIZE as u64)
    }

    fn slice(&self, offset: u64, size: usize) -> io::Result<VolatileSlice<'_>> {
        self.0.get_slice(offset.try_into().unwrap_or(usize::MAX), size).map_err(io::Error::other)
    }

    pub(super) fn read(&self, offset: u64, data: &mut [u8]) {
        if let Ok(slice) = self.slice(offset, data.len()) {
            slice.copy_to(data);
        }
    }
}

/// A store of UEFI variables. The file is the flash's bytes and nothing else, so QEMU can use it too.
#[derive(Clone)]
pub struct Flash {
    pub(super) rom: Rom,
    file: Arc<Disk>,
}

impl Flash {
    /// Makes the file if there is none: as a copy of the template, or else blank.
    pub fn open(path: &Path, template: Option<&Path>) -> Result<Self, disk::Error> {
        if !path.exists() {
            let template = template.map(|template| Disk::open(template, &Options::READ_ONLY)).transpose()?;
            disk::create_raw(path, SIZE as u64, |file| {
                use std::os::unix::fs::FileExt;
                let copy = |template| for_each_chunk(template, |offset, chunk| file.write_all_at(chunk, offset as u64));
                template.as_ref().map_or(Ok(()), copy)
            })?;
        }
        let file = Arc::new(Disk::open(path, &Options::default())?);
        Ok(Self { rom: Rom::copy_of(&file).map_err(disk::Error::at(path))?, file })
    }

    /// When this returns, the bytes survive the end of this process. If it fails, the guest sees what the file got.
    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (memory, mut stored) = (self.rom.slice(offset, bytes.len())?, bytes.to_vec());
        let outcome = self.file.write(bytes, offset).and_then(|()| self.file.flush_to_host());
        if outcome.is_err() {
            self.file.read(&mut stored, offset)?;
        }
        memory.copy_from(&stored);
        outcome
    }

    /// Firmware erases a block once it has copied the variables elsewhere. That copy reaches the host's disk first, so
    /// that a loss of power cannot take both.
    pub(super) fn erase(&self, offset: u64, size: usize) -> io::Result<()> {
        self.flush()?;
        self.write(offset, &vec![0xff; size])
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        self.file.flush()
    }
}
