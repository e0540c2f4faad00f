//! What flash holds: memory that the guest reads directly, and the file behind it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use despina_firmware::Architecture;
use parking_lot::Mutex;
use vm_memory::{MmapRegion, VolatileMemory, VolatileSlice};

use super::backlog::{Backlog, Change};
use crate::disk::{self, Disk, Options};
use crate::{Room, is_lack_of_room};

/// Of each of ARM64's banks.
const BANK_SIZE: usize = 64 << 20;
/// Of x86-64's one, which code and variables share.
const MAX_SHARED_SIZE: usize = 16 << 20;
const CHUNK: usize = 64 << 10;

/// Calls `take` with each chunk of an image that is not all zeros. Images are nearly all padding.
fn for_each_chunk(
    image: &Disk,
    mut take: impl FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    static ZEROS: [u8; CHUNK] = [0; CHUNK];
    let size = usize::try_from(image.size())
        .ok()
        .filter(|&size| size <= BANK_SIZE);
    let size =
        size.ok_or_else(|| io::Error::other("it is larger than the 64 MiB that flash holds"))?;
    let mut buffer = vec![0; CHUNK];
    (0..size).step_by(CHUNK).try_for_each(|offset| {
        let chunk = &mut buffer[..CHUNK.min(size - offset)];
        image.read(chunk, offset as u64)?;
        if *chunk == ZEROS[..chunk.len()] {
            Ok(())
        } else {
            take(offset, chunk)
        }
    })
}

/// OVMF is built for a flash whose size is a power of two, and its code and its variables fill that
/// between them.
fn check_x86_code(size: u64) -> io::Result<usize> {
    match usize::try_from(size) {
        Ok(size) if size.is_power_of_two() => Err(io::Error::other(
            "it leaves no room for variables. Use an image of the code alone, such as OVMF_CODE_4M.fd",
        )),
        Ok(size @ 1..MAX_SHARED_SIZE) if size.is_multiple_of(4096) => Ok(size),
        _ => Err(io::Error::other(
            "it is not firmware for x86-64, which has whole blocks of 4 KiB and under 16 MiB",
        )),
    }
}

/// Its clones are the same memory.
#[derive(Clone)]
pub struct Rom {
    memory: Arc<MmapRegion>,
    pub(super) architecture: Architecture,
}

impl Rom {
    /// Firmware's code.
    pub fn load(path: &Path, architecture: Architecture) -> Result<Self, disk::Error> {
        let image = Disk::open(path, &Options::READ_ONLY)?;
        let size = match architecture {
            Architecture::Arm64 => Ok(BANK_SIZE),
            Architecture::X86_64 => check_x86_code(image.size()),
        };
        size.and_then(|size| Self::copy_of(&image, size, architecture))
            .map_err(disk::Error::at(path))
    }

    fn copy_of(image: &Disk, size: usize, architecture: Architecture) -> io::Result<Self> {
        let rom = Self {
            memory: Arc::new(MmapRegion::new(size).map_err(io::Error::other)?),
            architecture,
        };
        for_each_chunk(image, |offset, chunk| {
            rom.slice(offset as u64, chunk.len())
                .map(|to| to.copy_from(chunk))
        })?;
        Ok(rom)
    }

    pub(crate) fn size(&self) -> u64 {
        self.memory.size() as u64
    }

    pub(crate) fn host_range(&self) -> (*mut u8, u64) {
        (self.memory.as_ptr(), self.size())
    }

    /// Of the variables that go with this code.
    fn variables_size(&self) -> usize {
        match self.architecture {
            Architecture::Arm64 => BANK_SIZE,
            Architecture::X86_64 => self.memory.size().next_power_of_two() - self.memory.size(),
        }
    }

    /// ARM64's stores may lack their padding, but OVMF would not find its way in one of another
    /// size.
    fn open_variables(&self, path: &Path, options: &Options) -> Result<Disk, disk::Error> {
        let (image, size) = (Disk::open(path, options)?, self.variables_size());
        if self.architecture == Architecture::X86_64 && image.size() != size as u64 {
            let problem = format!(
                "it has {} bytes, and this firmware's variables have {size}",
                image.size()
            );
            return Err(disk::Error::at(path)(io::Error::other(problem)));
        }
        Ok(image)
    }

    fn slice(&self, offset: u64, size: usize) -> io::Result<VolatileSlice<'_>> {
        self.memory
            .get_slice(offset.try_into().unwrap_or(usize::MAX), size)
            .map_err(io::Error::other)
    }

    pub(super) fn read(&self, offset: u64, data: &mut [u8]) {
        if let Ok(slice) = self.slice(offset, data.len()) {
            slice.copy_to(data);
        }
    }
}

/// A store of UEFI variables. The file is the flash's bytes and nothing else, so QEMU can use it
/// too.
#[derive(Clone)]
pub struct Flash {
    pub(crate) rom: Rom,
    file: Arc<Disk>,
    backlog: Arc<Mutex<Backlog>>,
}

impl Flash {
    /// Makes the file if there is none: as a copy of the template, or else blank.
    pub fn open(path: &Path, template: Option<&Path>, code: &Rom) -> Result<Self, disk::Error> {
        let size = code.variables_size();
        if !path.exists() {
            let template = template
                .map(|template| code.open_variables(template, &Options::READ_ONLY))
                .transpose()?;
            disk::create_raw(path, size as u64, |file| {
                use std::os::unix::fs::FileExt;
                let copy = |template| {
                    for_each_chunk(template, |offset, chunk| {
                        file.write_all_at(chunk, offset as u64)
                    })
                };
                template.as_ref().map_or(Ok(()), copy)
            })?;
        }
        let file = Arc::new(code.open_variables(path, &Options::default())?);
        let rom = Rom::copy_of(&file, size, code.architecture).map_err(disk::Error::at(path))?;
        Ok(Self {
            rom,
            file,
            backlog: Arc::default(),
        })
    }

    /// Makes a change now or, if the host has no room for it, at a later [`retry`](Self::retry).
    pub(super) fn change(&self, change: Change, room: &Room) -> io::Result<()> {
        let mut backlog = self.backlog.lock();
        if backlog.is_empty() {
            match self.store(&change) {
                Err(error) if is_lack_of_room(&error) => {}
                outcome => return outcome,
            }
        }
        backlog.push(change, self.file.path(), room)
    }

    /// Tries the changes that wait for room. Returns whether none is left.
    pub(crate) fn retry(&self) -> bool {
        self.backlog
            .lock()
            .work_off(|change| self.store(change))
            .is_ok()
    }

    /// Whether a change that had waited has failed since the last call.
    pub(super) fn take_late_failure(&self) -> bool {
        self.backlog.lock().take_failure()
    }

    fn store(&self, change: &Change) -> io::Result<()> {
        match change {
            Change::Program { offset, bytes } => self.write(*offset, bytes),
            Change::Erase { offset, size } => self.erase(*offset, *size),
        }
    }

    /// When this returns, the bytes survive the end of this process. If it fails, the guest sees
    /// what the file got.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (memory, mut stored) = (self.rom.slice(offset, bytes.len())?, bytes.to_vec());
        let outcome = self
            .file
            .write(bytes, offset)
            .and_then(|()| self.file.flush_to_host());
        if outcome.is_err() {
            self.file.read(&mut stored, offset)?;
        }
        memory.copy_from(&stored);
        outcome
    }

    /// Firmware erases a block once it has copied the variables elsewhere. That copy reaches the
    /// host's disk first, so that a loss of power cannot take both.
    fn erase(&self, offset: u64, size: usize) -> io::Result<()> {
        self.file.flush()?;
        self.write(offset, &vec![0xff; size])
    }

    /// Puts every change on the host's disk, waiting for room if need be.
    pub(crate) fn flush(&self, room: &Room) -> io::Result<()> {
        room.retry(self.file.path(), || {
            self.backlog.lock().work_off(|change| self.store(change))?;
            self.file.flush()
        })
    }
}
