//! A resource's pages in guest memory, seen as one run of bytes.

use std::ops::Range;

use despina_renderer::GuestPages;
use despina_wire::gpu::MemoryEntry;
use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::FromBytes;

use crate::control::Error;
use crate::queues::Queues;

pub(crate) struct Backing {
    /// Where each piece lies, and the offset at which it ends. Neighbours are merged.
    pieces: Vec<(GuestAddress, u64)>,
}

impl Backing {
    pub(crate) fn new(count: u32, entries: &[u8], guest: &Queues) -> Result<Self, Error> {
        let entries = entries
            .get(..count as usize * size_of::<MemoryEntry>())
            .ok_or(Error::Truncated)?;
        let entries = entries
            .chunks(size_of::<MemoryEntry>())
            .filter_map(|entry| MemoryEntry::read_from_bytes(entry).ok());
        let pieces = guest.with_memory(|memory| {
            let (mut pieces, mut size, mut next_address) =
                (Vec::<(GuestAddress, u64)>::new(), 0, None);
            for MemoryEntry {
                address, length, ..
            } in entries.filter(|entry| entry.length > 0)
            {
                if !GuestMemoryBackend::check_range(memory, GuestAddress(address), length as usize)
                {
                    return Err(Error::Parameter("the backing is not all in guest memory"));
                }
                size += u64::from(length);
                match pieces.last_mut() {
                    Some((_, end)) if next_address == Some(address) => *end = size,
                    _ => pieces.push((GuestAddress(address), size)),
                }
                next_address = address.checked_add(length.into());
            }
            Ok(pieces)
        });
        Ok(Self {
            pieces: pieces.ok_or(Error::Reset)??,
        })
    }

    pub(crate) fn entry_count(&self) -> u64 {
        self.pieces.len() as u64
    }

    /// The same pages, for a renderer that reaches them itself.
    pub(crate) fn pages(&self, guest: &Queues) -> Result<GuestPages, Error> {
        let pieces = self.parts(0, self.size().try_into().unwrap_or(usize::MAX));
        let pieces = pieces
            .map(|(address, range)| (address, range.len()))
            .collect();
        Ok(GuestPages {
            memory: guest.with_memory(Clone::clone).ok_or(Error::Reset)?,
            pieces,
        })
    }

    pub(super) fn size(&self) -> u64 {
        self.pieces.last().map_or(0, |&(_, end)| end)
    }

    /// For `size` bytes from `offset` on: where each part is in the guest, and which of those bytes
    /// it holds.
    fn parts(
        &self,
        offset: u64,
        size: usize,
    ) -> impl Iterator<Item = (GuestAddress, Range<usize>)> {
        let first = self.pieces.partition_point(|&(_, end)| end <= offset);
        let mut start = first
            .checked_sub(1)
            .map_or(0, |before| self.pieces[before].1);
        let place = move |position: u64| {
            usize::try_from(position.saturating_sub(offset)).map_or(size, |at| at.min(size))
        };
        self.pieces[first..]
            .iter()
            .map_while(move |&(address, end)| {
                let part = (
                    GuestAddress(address.0 + offset.saturating_sub(start)),
                    place(start)..place(end),
                );
                start = end;
                Some(part).filter(|(_, range)| !range.is_empty())
            })
    }

    // The pieces were checked against this memory, so neither of these can fail.

    pub(super) fn read(&self, memory: &GuestMemoryMmap, offset: u64, into: &mut [u8]) {
        self.parts(offset, into.len())
            .for_each(|(address, range)| drop(memory.read_slice(&mut into[range], address)));
    }

    pub(super) fn write(&self, memory: &GuestMemoryMmap, offset: u64, bytes: &[u8]) {
        self.parts(offset, bytes.len())
            .for_each(|(address, range)| drop(memory.write_slice(&bytes[range], address)));
    }
}
