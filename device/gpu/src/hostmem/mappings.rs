//! Which parts of the hostmem window hold blobs, so that no two overlap.

use std::collections::BTreeMap;
use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use despina_renderer::guest_warn;
use parking_lot::Mutex;

use super::mapper::{HostmemMapper, WindowRange};
use crate::error::RequestError;

/// The blobs in the window. The table has a lock because a renderer's thread may fill a
/// [`Reservation`].
pub(crate) struct Mappings(Arc<Mutex<Table>>);

struct Table {
    mapper: Box<dyn HostmemMapper>,
    by_offset: BTreeMap<u64, Mapping>,
    last_reservation_id: u64,
}

struct Mapping {
    range: WindowRange,
    status: Status,
}

#[derive(PartialEq)]
enum Status {
    /// The id tells this reservation from an earlier one of the same range, which the driver has
    /// unmapped before it was filled.
    Reserved {
        id: u64,
    },
    Mapped,
}

/// A range that is set aside for a blob whose memory comes later, on another thread.
pub(crate) struct Reservation {
    pub(crate) range: WindowRange,
    id: u64,
    table: Arc<Mutex<Table>>,
}

impl Reservation {
    /// Maps the blob's memory, unless the driver has unmapped the blob meanwhile.
    pub(crate) fn fill(self, file: BorrowedFd<'_>) -> Result<(), RequestError> {
        let table = &mut *self.table.lock();
        let mapping = match table.by_offset.get_mut(&self.range.offset()) {
            Some(mapping) if mapping.status == (Status::Reserved { id: self.id }) => mapping,
            _ => return Err(RequestError::Parameter("the blob was unmapped meanwhile")),
        };

        table
            .mapper
            .map(self.range, file)
            .map_err(despina_renderer::Error::Host)?;
        mapping.status = Status::Mapped;
        Ok(())
    }
}

impl Mappings {
    pub(crate) fn new(mapper: Box<dyn HostmemMapper>) -> Self {
        Self(Arc::new(Mutex::new(Table {
            mapper,
            by_offset: BTreeMap::new(),
            last_reservation_id: 0,
        })))
    }

    pub(crate) fn window_size(&self) -> u64 {
        self.0.lock().mapper.size()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.lock().by_offset.len()
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        let table = self.0.lock();
        table
            .by_offset
            .values()
            .map(|mapping| mapping.range.size())
            .sum()
    }

    /// Checks a range that the driver has picked, and sets it aside.
    pub(crate) fn reserve(&self, offset: u64, size: u64) -> Result<Reservation, RequestError> {
        let mut table = self.0.lock();
        let Some(range) = WindowRange::new(offset, size, table.mapper.size()) else {
            return Err(RequestError::Parameter(
                "the blob would not lie on whole pages of the window",
            ));
        };
        if table.overlaps(range) {
            return Err(RequestError::Parameter("another blob is mapped there"));
        }

        table.last_reservation_id += 1;
        let id = table.last_reservation_id;
        let status = Status::Reserved { id };
        table.by_offset.insert(offset, Mapping { range, status });
        Ok(Reservation {
            range,
            id,
            table: self.0.clone(),
        })
    }

    /// Maps a blob whose memory is at hand.
    pub(crate) fn map(
        &self,
        offset: u64,
        size: u64,
        file: BorrowedFd<'_>,
    ) -> Result<WindowRange, RequestError> {
        let reservation = self.reserve(offset, size)?;
        let range = reservation.range;
        if let Err(error) = reservation.fill(file) {
            self.unmap(range);
            return Err(error);
        }
        Ok(range)
    }

    /// Frees a range at once, as the driver may map something else there with its very next
    /// request.
    pub(crate) fn unmap(&self, range: WindowRange) {
        let mut table = self.0.lock();
        if let Some(mapping) = table.by_offset.remove(&range.offset()) {
            table.release(&mapping);
        }
    }

    /// Unmaps every blob, and discards what the guest has written to the holes between them.
    pub(crate) fn clear(&self) {
        let mut table = self.0.lock();
        for mapping in mem::take(&mut table.by_offset).into_values() {
            table.release(&mapping);
        }
        if let Err(error) = table.mapper.clear() {
            guest_warn!("the hostmem window cannot be cleared: {error}");
        }
    }
}

impl Table {
    fn overlaps(&self, range: WindowRange) -> bool {
        // Mappings do not overlap each other, so only the last that starts before our end can reach
        // into the range.
        let end = range.offset() + range.size();
        let Some((start, last)) = self.by_offset.range(..end).next_back() else {
            return false;
        };
        start + last.range.size() > range.offset()
    }

    fn release(&mut self, mapping: &Mapping) {
        if mapping.status == Status::Mapped
            && let Err(error) = self.mapper.unmap(mapping.range)
        {
            guest_warn!("a blob stays visible in the hostmem window: {error}");
        }
    }
}
