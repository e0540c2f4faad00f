//! COM interfaces, as values and as types, and the ids by which a guest names objects.

use core::fmt;
use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable};

use super::{DecodeError, Guid, Reader, Sink, Wire};

identifier! {
    /// The guest's name for an object. Zero is null.
    ObjectId(u64)
}

impl ObjectId {
    pub const NULL: Self = Self(0);
}

/// A type that stands for an interface.
pub trait InterfaceType: Copy + fmt::Debug + PartialEq + 'static {
    const INTERFACE: Interface;
}

/// Says that an interface is `Ancestor` or inherits from it.
pub trait Is<Ancestor>: InterfaceType {}

/// One row of the generated table of interfaces.
struct InterfaceInfo {
    interface: Interface,
    name: &'static str,
    number: u32,
    iid: Guid,
    /// How many interfaces inherit from this one. They are the rows that follow.
    descendants: usize,
}

include!(concat!(env!("OUT_DIR"), "/interfaces.rs"));

impl Interface {
    /// The interface with this IID. Refused interfaces and DXVK's private ones have none.
    pub fn from_iid(iid: &Guid) -> Option<Self> {
        INTERFACES
            .iter()
            .find(|info| info.iid == *iid)
            .map(|info| info.interface)
    }

    pub const fn iid(self) -> Guid {
        INTERFACES[self as usize].iid
    }

    /// Neptune's number for the interface.
    pub const fn number(self) -> u32 {
        INTERFACES[self as usize].number
    }

    /// Whether this is `ancestor` or inherits from it.
    #[inline]
    pub const fn is_a(self, ancestor: Self) -> bool {
        // The descendants follow their ancestor in the table, so one comparison is enough.
        let distance = (self as usize).wrapping_sub(ancestor as usize);
        distance <= INTERFACES[ancestor as usize].descendants
    }

    /// Whether the two differ at most in the number that ends their names, as `Device` and
    /// `Device5` do.
    pub fn is_tier_of(self, other: Self) -> bool {
        let family = |interface: Self| {
            INTERFACES[interface as usize]
                .name
                .trim_end_matches(char::is_numeric)
        };
        family(self) == family(other)
    }
}

/// An [`ObjectId`] that is meant to name an object of interface `I`. The host still checks that it
/// does.
#[derive(FromBytes, Immutable)]
#[repr(C, packed(4))]
pub struct Id<I>(u64, PhantomData<I>);

impl<I> Id<I> {
    pub const NULL: Self = Self::new(ObjectId::NULL);

    pub const fn new(id: ObjectId) -> Self {
        Self(id.0, PhantomData)
    }

    /// The id without its interface.
    pub const fn erase(self) -> ObjectId {
        ObjectId(self.0)
    }

    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The same object, as an interface that `I` inherits from.
    pub const fn upcast<Ancestor>(self) -> Id<Ancestor>
    where
        I: Is<Ancestor>,
    {
        Id::new(self.erase())
    }
}

impl<I> Clone for Id<I> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I> Copy for Id<I> {}

impl<I> Default for Id<I> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<I> PartialEq for Id<I> {
    fn eq(&self, other: &Self) -> bool {
        self.erase() == other.erase()
    }
}

impl<I> fmt::Debug for Id<I> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}", self.erase())
    }
}

impl<I> Wire<'_> for Id<I> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.read().map(Self::new)
    }

    #[inline]
    fn encode(&self, sink: &mut impl Sink) {
        self.erase().encode(sink);
    }
}
