//! A command's data, which is scattered over physical region pages (section 4.3).

use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap, VolatileSlice};

use super::spec::{Command, PAGE_SIZE, Status, require};

/// The most that one command moves is this power of two of pages.
pub(super) const MAX_TRANSFER_SHIFT: u8 = 8;

pub(super) struct Buffers<'a>(pub(super) Vec<VolatileSlice<'a>>);

impl<'a> Buffers<'a> {
    pub(super) fn new(
        memory: &'a GuestMemoryMmap,
        command: &Command,
        size: u64,
    ) -> Result<Self, Status> {
        require(
            size <= PAGE_SIZE << MAX_TRANSFER_SHIFT,
            Status::INVALID_FIELD,
        )?;
        let [first, second] = command.prp;
        let mut runs = vec![(first, size.min(PAGE_SIZE - first % PAGE_SIZE))];
        let mut left = size - runs[0].1;
        let (has_list, mut entry) = (left > PAGE_SIZE, second);
        require(
            !has_list || entry.is_multiple_of(8),
            Status::PRP_OFFSET_INVALID,
        )?;
        let read = |entry| {
            memory
                .read_obj::<u64>(GuestAddress(entry))
                .map_err(|_| Status::DATA_TRANSFER_ERROR)
        };
        while left != 0 {
            // A list's last entry leads to the next list, unless it is the last that is needed.
            if has_list && left > PAGE_SIZE && entry % PAGE_SIZE == PAGE_SIZE - 8 {
                entry = read(entry)?;
                require(entry.is_multiple_of(PAGE_SIZE), Status::PRP_OFFSET_INVALID)?;
            }
            let (page, size) = (
                if has_list { read(entry)? } else { second },
                left.min(PAGE_SIZE),
            );
            require(page.is_multiple_of(PAGE_SIZE), Status::PRP_OFFSET_INVALID)?;
            match runs.last_mut() {
                Some((start, length)) if start.checked_add(*length) == Some(page) => {
                    *length += size
                }
                _ => runs.push((page, size)),
            }
            (entry, left) = (entry.wrapping_add(8), left - size);
        }
        let slice = |(start, size): (u64, u64)| {
            memory
                .get_slice(GuestAddress(start), size.try_into().ok()?)
                .ok()
        };
        runs.into_iter()
            .map(slice)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or(Status::DATA_TRANSFER_ERROR)
    }

    /// What the bytes do not cover becomes zeros.
    pub(super) fn fill(&self, bytes: &[u8]) {
        let mut bytes = bytes.iter().copied().chain(std::iter::repeat(0));
        self.0.iter().for_each(|buffer| {
            buffer.copy_from(&bytes.by_ref().take(buffer.len()).collect::<Vec<_>>())
        });
    }

    pub(super) fn copy_to(&self, mut bytes: &mut [u8]) {
        for buffer in &self.0 {
            let copied = buffer.copy_to(bytes);
            bytes = &mut bytes[copied..];
        }
    }
}
