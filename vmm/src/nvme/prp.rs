//! Finds a command's data in guest memory, where it is scattered over physical region pages, or
//! PRPs (section 4.3).
//!
//! A command's first PRP entry may start anywhere in a page. If the data ends in the page after
//! that, the second entry names that page. If the data goes further, the second entry points to a
//! list of pages.

use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap, VolatileSlice};

use super::limits::MAX_TRANSFER_SHIFT;
use super::spec::command::Command;
use super::spec::completion::Status;
use super::spec::registers::PAGE_SIZE;

const ENTRY_SIZE: u64 = 8;

/// Bytes that are adjacent in guest memory.
struct Extent {
    address: u64,
    size: u64,
}

/// A command's data, all of which is known to be in RAM.
pub(super) struct DataBuffers<'a>(Vec<VolatileSlice<'a>>);

impl<'a> DataBuffers<'a> {
    pub(super) fn new(
        memory: &'a GuestMemoryMmap,
        command: &Command,
        size: u64,
    ) -> Result<Self, Status> {
        if size > PAGE_SIZE << MAX_TRANSFER_SHIFT {
            return Err(Status::INVALID_FIELD);
        }

        let mut slices = Vec::new();
        for extent in find_extents(memory, command, size)? {
            let size = usize::try_from(extent.size).map_err(|_| Status::DATA_TRANSFER_ERROR)?;
            let slice = memory
                .get_slice(GuestAddress(extent.address), size)
                .map_err(|_| Status::DATA_TRANSFER_ERROR)?;
            slices.push(slice);
        }
        Ok(Self(slices))
    }

    pub(super) fn slices(&self) -> &[VolatileSlice<'a>] {
        &self.0
    }

    /// Writes the bytes to the guest, and zeros after them to the end of the buffers.
    pub(super) fn fill(&self, bytes: &[u8]) {
        let mut padded = bytes.iter().copied().chain(std::iter::repeat(0));
        for slice in &self.0 {
            let part: Vec<u8> = padded.by_ref().take(slice.len()).collect();
            slice.copy_from(&part);
        }
    }

    pub(super) fn copy_to(&self, mut bytes: &mut [u8]) {
        for slice in &self.0 {
            let copied = slice.copy_to(bytes);
            bytes = &mut bytes[copied..];
        }
    }
}

/// Follows a command's PRP entries, and joins pages that are adjacent.
fn find_extents(
    memory: &GuestMemoryMmap,
    command: &Command,
    size: u64,
) -> Result<Vec<Extent>, Status> {
    let first = Extent {
        address: command.prp1,
        size: size.min(PAGE_SIZE - command.prp1 % PAGE_SIZE),
    };
    let mut remaining = size - first.size;
    let mut extents = vec![first];

    let mut list = if remaining > PAGE_SIZE {
        Some(PrpList::new(memory, command.prp2)?)
    } else {
        None
    };
    while remaining != 0 {
        let address = match &mut list {
            Some(list) => list.next_page(remaining)?,
            None => command.prp2,
        };
        check_alignment(address, PAGE_SIZE)?;

        let size = remaining.min(PAGE_SIZE);
        match extents.last_mut() {
            Some(last) if last.address.checked_add(last.size) == Some(address) => last.size += size,
            _ => extents.push(Extent { address, size }),
        }
        remaining -= size;
    }
    Ok(extents)
}

/// A position in a list of pages.
struct PrpList<'a> {
    memory: &'a GuestMemoryMmap,
    entry_address: u64,
}

impl<'a> PrpList<'a> {
    fn new(memory: &'a GuestMemoryMmap, entry_address: u64) -> Result<Self, Status> {
        check_alignment(entry_address, ENTRY_SIZE)?;
        Ok(Self {
            memory,
            entry_address,
        })
    }

    /// Returns the address of the first page of the `remaining` bytes.
    fn next_page(&mut self, remaining: u64) -> Result<u64, Status> {
        // The last entry in a page leads to the rest of the list, unless no more are needed.
        let is_last_in_page = self.entry_address % PAGE_SIZE == PAGE_SIZE - ENTRY_SIZE;
        if is_last_in_page && remaining > PAGE_SIZE {
            self.entry_address = self.read_entry()?;
            check_alignment(self.entry_address, PAGE_SIZE)?;
        }

        let page = self.read_entry()?;
        self.entry_address = self.entry_address.wrapping_add(ENTRY_SIZE);
        Ok(page)
    }

    fn read_entry(&self) -> Result<u64, Status> {
        self.memory
            .read_obj(GuestAddress(self.entry_address))
            .map_err(|_| Status::DATA_TRANSFER_ERROR)
    }
}

pub(super) fn check_alignment(address: u64, alignment: u64) -> Result<(), Status> {
    if address.is_multiple_of(alignment) {
        Ok(())
    } else {
        Err(Status::PRP_OFFSET_INVALID)
    }
}
