//! Which parts of the hostmem window are taken. It keeps mappings from overlapping.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use despina_renderer::guest_warn;
use parking_lot::Mutex;

use super::Error;
use crate::{HostmemMapper, WindowRange};

pub(super) struct Window(Arc<Mutex<State>>);

struct State {
    mapper: Box<dyn HostmemMapper>,
    /// By offset.
    places: BTreeMap<u64, Place>,
    reservations: u64,
}

struct Place {
    range: WindowRange,
    /// The number of the reservation that is yet to fill it.
    awaits: Option<u64>,
}

/// A place for a blob whose memory comes later, on another thread.
pub(super) struct Reservation {
    pub(super) range: WindowRange,
    number: u64,
    window: Arc<Mutex<State>>,
}

impl Reservation {
    pub(super) fn fill(self, file: BorrowedFd<'_>) -> Result<(), Error> {
        let State { mapper, places, .. } = &mut *self.window.lock();
        let place = places
            .get_mut(&self.range.offset())
            .filter(|place| place.awaits == Some(self.number));
        let place = place.ok_or(Error::Parameter("the blob was unmapped meanwhile"))?;
        mapper
            .map(self.range, file)
            .map_err(despina_renderer::Error::from)?;
        place.awaits = None;
        Ok(())
    }
}

impl Window {
    pub(super) fn new(mapper: Box<dyn HostmemMapper>) -> Self {
        Self(Arc::new(Mutex::new(State {
            mapper,
            places: BTreeMap::new(),
            reservations: 0,
        })))
    }

    pub(super) fn size(&self) -> u64 {
        self.0.lock().mapper.size()
    }

    pub(super) fn usage(&self) -> (usize, u64) {
        let places = &self.0.lock().places;
        (
            places.len(),
            places.values().map(|place| place.range.size()).sum(),
        )
    }

    pub(super) fn reserve(&self, offset: u64, size: u64) -> Result<Reservation, Error> {
        let state = &mut *self.0.lock();
        let range = WindowRange::new(offset, size, state.mapper.size());
        let range = range.ok_or(Error::Parameter(
            "the blob would not lie on whole pages of the window",
        ))?;
        let last_before_end = state.places.range(..offset + range.size()).next_back();
        if last_before_end.is_some_and(|(start, other)| start + other.range.size() > offset) {
            return Err(Error::Parameter("another blob is mapped there"));
        }
        state.reservations += 1;
        state.places.insert(
            offset,
            Place {
                range,
                awaits: Some(state.reservations),
            },
        );
        Ok(Reservation {
            range,
            number: state.reservations,
            window: self.0.clone(),
        })
    }

    pub(super) fn map(
        &self,
        offset: u64,
        size: u64,
        file: BorrowedFd<'_>,
    ) -> Result<WindowRange, Error> {
        let place = self.reserve(offset, size)?;
        let range = place.range;
        place
            .fill(file)
            .inspect_err(|_| self.unmap(range))
            .map(|()| range)
    }

    /// The guest may map something else there with its very next request.
    pub(super) fn unmap(&self, range: WindowRange) {
        let state = &mut *self.0.lock();
        if state
            .places
            .remove(&range.offset())
            .is_some_and(|place| place.awaits.is_none())
        {
            state.empty(range);
        }
    }

    /// What the guest has written to the holes goes too.
    pub(super) fn clear(&self) {
        let state = &mut *self.0.lock();
        let filled = std::mem::take(&mut state.places)
            .into_values()
            .filter(|place| place.awaits.is_none());
        filled.for_each(|place| state.empty(place.range));
        if let Err(error) = state.mapper.clear() {
            guest_warn!("the hostmem window cannot be cleared: {error}");
        }
    }
}

impl State {
    fn empty(&mut self, range: WindowRange) {
        if let Err(error) = self.mapper.unmap(range) {
            guest_warn!("a blob stays visible in the hostmem window: {error}");
        }
    }
}
