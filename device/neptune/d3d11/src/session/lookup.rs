//! From an id to a pointer of the right interface. The usual lookup reads one entry, and hashes
//! nothing.

#![expect(
    unsafe_code,
    reason = "hands out typed references to the objects that the table keeps alive"
)]

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Deref;
use std::ptr::NonNull;

use despina_renderer::guest_warn;
use despina_wire::neptune::interfaces::Resource;
use despina_wire::neptune::types::{CpuAccess, Usage};
use despina_wire::neptune::{Id, Interface, InterfaceType, ObjectId};

use super::Objects;
use crate::dxvk::Device;
use crate::dxvk::com::Ref;
use crate::dxvk::mapping::WholeBuffer;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::fault::Fault;

const CACHE_SIZES: (usize, usize) = (256, 1 << 18);

/// The outcome of a lookup. While it is in the cache, its object is in the table.
#[derive(Clone, Copy)]
struct Found {
    id: ObjectId,
    pointer: NonNull<c_void>,
    device: Option<NonNull<Device>>,
    interface: Interface,
    /// Whether it is a buffer that can be mapped to discard it.
    is_dynamic: bool,
    /// Zero unless the interface is a buffer's.
    buffer_size: u32,
}

// SAFETY: it only repeats pointers that the table holds, to things that may be sent.
unsafe impl Send for Found {}

impl Found {
    /// It has an id that belongs in another place, so no lookup matches it.
    fn vacant(place: u64) -> Self {
        let (pointer, interface) = (NonNull::dangling(), Interface::Unknown);
        Self {
            id: ObjectId(!place),
            pointer,
            device: None,
            interface,
            is_dynamic: false,
            buffer_size: 0,
        }
    }
}

/// An id's low bits are its place. Ids count up, so those in use seldom collide.
pub(super) struct Cache {
    places: Box<[Cell<Found>]>,
    /// The current command has waited long enough, so an id that is missing now is dead.
    is_last_attempt: bool,
}

impl Cache {
    fn size_for(objects: usize) -> usize {
        (2 * objects)
            .next_power_of_two()
            .clamp(CACHE_SIZES.0, CACHE_SIZES.1)
    }

    pub(super) fn for_objects(count: usize) -> Self {
        let places = (0..)
            .map(Found::vacant)
            .map(Cell::new)
            .take(Self::size_for(count))
            .collect();
        Self {
            places,
            is_last_attempt: false,
        }
    }

    pub(super) fn make_room_for(&mut self, count: usize) {
        if self.places.len() < Self::size_for(count) {
            *self = Self::for_objects(count);
        }
    }

    pub(super) fn forget(&mut self, id: ObjectId) {
        self.place(id).set(Found::vacant(id.0));
    }

    pub(super) fn forget_all(&self) {
        self.places
            .iter()
            .zip(0..)
            .for_each(|(entry, place)| entry.set(Found::vacant(place)));
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "only the low bits matter")]
    fn place(&self, id: ObjectId) -> &Cell<Found> {
        // SAFETY: the length is a power of two, so the index is below it.
        unsafe {
            self.places
                .get_unchecked(id.0 as usize & (self.places.len() - 1))
        }
    }
}

impl Objects {
    /// The object that a call is made on.
    #[inline(always)]
    pub(crate) fn target<I: InterfaceType>(&self, id: ObjectId) -> Result<Target<'_, I>, Fault> {
        let found = self.find(id, I::INTERFACE)?.get();
        // SAFETY: the pointer is that of `I` or of a descendant, and the table keeps it alive while
        // it is borrowed.
        Ok(Target {
            object: unsafe { Ref::new(found.pointer) },
            device: found.device,
            objects: self,
        })
    }

    #[inline]
    pub(crate) fn set_last_attempt(&mut self, is_last_attempt: bool) {
        self.cache.is_last_attempt = is_last_attempt;
    }

    /// Succeeds if an object that was not found is to be taken for null. That is what a program
    /// holds on Windows after a creation has failed, and the rest of its call must still take
    /// effect.
    #[cold]
    fn take_for_null(&self, fault: Fault) -> Result<(), Fault> {
        match fault {
            Fault::UnknownObject(id) if self.may_yet_appear(id) && !self.cache.is_last_attempt => {
                Err(fault)
            }
            Fault::UnknownObject(_) | Fault::ForeignObject(_) => {
                guest_warn!("null takes the place of an argument: {fault}");
                Ok(())
            }
            _ => Err(fault),
        }
    }

    /// The buffer of that id, if it has been used as one of late.
    #[inline]
    pub(super) fn recent_buffer(&self, id: ObjectId) -> Option<WholeBuffer<'_>> {
        let found = Some(self.cache.place(id).get())
            .filter(|found| found.id == id && found.buffer_size != 0)?;
        // SAFETY: the table keeps the buffer and its device alive while it is borrowed, and those
        // are the buffer's own.
        unsafe {
            let context = ****found.device?.as_ref().immediate_context();
            Some(WholeBuffer::new(
                context,
                Ref::new(found.pointer),
                found.buffer_size,
                found.is_dynamic,
            ))
        }
    }

    #[inline(always)]
    fn find(&self, id: ObjectId, wanted: Interface) -> Result<&Cell<Found>, Fault> {
        let place = self.cache.place(id);
        if place.get().id != id || !place.get().interface.is_a(wanted) {
            self.bring_to_cache(id, wanted)?;
        }
        Ok(place)
    }

    #[cold]
    fn bring_to_cache(&self, id: ObjectId, wanted: Interface) -> Result<(), Fault> {
        let object = self.usable(id)?;
        let (interface, pointer) = object
            .pointer(wanted)
            .ok_or(Fault::WrongInterface(id, wanted))?;
        // SAFETY: a buffer is a resource, and the table keeps it alive.
        let buffer =
            (interface == Interface::Buffer).then(|| unsafe { Ref::<Resource>::new(pointer) });
        let ResourceDesc {
            extent,
            usage,
            cpu_access,
            ..
        } = buffer.map(ResourceDesc::of).unwrap_or_default();
        let (buffer_size, is_dynamic) = (
            extent.width,
            usage == Usage::DYNAMIC && cpu_access.contains(CpuAccess::WRITE),
        );
        let device = object.device.as_deref().map(NonNull::from);
        self.cache.place(id).set(Found {
            id,
            pointer,
            device,
            interface,
            is_dynamic,
            buffer_size,
        });
        Ok(())
    }
}

/// The object that a call is made on. Its arguments are looked up through it, as they must share
/// its device.
pub(crate) struct Target<'a, I> {
    object: Ref<'a, I>,
    device: Option<NonNull<Device>>,
    objects: &'a Objects,
}

impl<'a, I> Target<'a, I> {
    #[inline(always)]
    pub(crate) fn sibling<Other: InterfaceType>(
        &self,
        id: Id<Other>,
    ) -> Result<Ref<'a, Other>, Fault> {
        let sibling = self.objects.target(id.erase())?;
        // Unlike two options, two addresses take one comparison.
        let address =
            |device: Option<NonNull<Device>>| device.map_or(0, |device| device.addr().get());
        if address(sibling.device) == address(self.device) {
            Ok(sibling.object)
        } else {
            Err(Fault::ForeignObject(id.erase()))
        }
    }

    /// An object that is dead, or another device's, is null too.
    #[inline(always)]
    pub(crate) fn optional_sibling<Other: InterfaceType>(
        &self,
        id: Id<Other>,
    ) -> Result<Option<Ref<'a, Other>>, Fault> {
        if id.is_null() {
            return Ok(None);
        }
        match self.sibling(id) {
            Ok(sibling) => Ok(Some(sibling)),
            Err(fault) => self.objects.take_for_null(fault).map(|()| None),
        }
    }

    pub(crate) fn device(&self) -> Option<&'a Device> {
        // SAFETY: the object's entry in the table keeps its device alive.
        self.device.map(|device| unsafe { device.as_ref() })
    }
}

impl<'a, I> Deref for Target<'a, I> {
    type Target = Ref<'a, I>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.object
    }
}
