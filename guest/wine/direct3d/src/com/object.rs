//! An object: its id on the host, its interfaces, and the two ways in which it is kept alive.
//!
//! As on Windows, the count that `AddRef` and `Release` return is of the program's references
//! alone. An `Arc` is a private one, such as a view has to its resource, or a context to what is
//! bound. So a program can release an object that is still bound, and get the same pointer back
//! later.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::any::Any;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use despina_wire::neptune::transport::QueryInterface;
use despina_wire::neptune::{Call, CommandType, HResult, Id, Interface, ObjectId, Reference};
use once_cell::race::OnceBox;

use super::pointer::Facet;
use super::{Entry, Pointer, PrivateData, registry};
use crate::calls::vtable;
use crate::host::host;
use crate::system::sync::Mutex;

type Anything = Box<dyn Any + Send + Sync>;

pub(crate) struct Object {
    pub(crate) id: ObjectId,
    this: Weak<Self>,
    public_references: AtomicU32,
    /// For a device's child. While the program has the child, the child has a public reference to
    /// this.
    device: Option<Weak<Self>>,
    /// What it was made from: a view's resource, an adapter's factory, a device's adapter.
    pub(crate) source: Option<Arc<Self>>,
    /// A device's adapter and an adapter's factory count their children's references.
    _counted_source: Option<Public>,
    /// A device's blend, depth, rasterizer and sampler states.
    pub(super) states: Mutex<Vec<Arc<Self>>>,
    interfaces: Mutex<Interfaces>,
    pub(crate) private_data: PrivateData,
    state: OnceBox<Anything>,
    constant_replies: Mutex<Vec<(CommandType, Anything)>>,
}

struct Interfaces {
    /// Those that the host is known to have.
    known: Vec<Interface>,
    /// The first is the object's identity.
    #[expect(clippy::vec_box, reason = "programs hold their addresses")]
    facets: Vec<Box<Facet>>,
}

impl Object {
    /// Takes over one registration of the id.
    pub(super) fn new(
        id: ObjectId,
        interface: Interface,
        device: Option<Weak<Self>>,
        source: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let counts = interface.is_a(Interface::Device) || interface.is_a(Interface::DxgiAdapter);
        let object = Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            public_references: AtomicU32::new(0),
            device,
            _counted_source: source.clone().filter(|_| counts).map(Public::new),
            source,
            states: Mutex::default(),
            interfaces: Mutex::new(Interfaces {
                known: alloc::vec![interface],
                facets: Vec::new(),
            }),
            private_data: PrivateData::default(),
            state: OnceBox::new(),
            constant_replies: Mutex::default(),
        });
        object.pointer(interface);
        object
    }

    pub(crate) fn id<I>(&self) -> Id<I> {
        Id::new(self.id)
    }

    /// A private reference.
    pub(crate) fn to_arc(&self) -> Arc<Self> {
        self.this
            .upgrade()
            .expect("an object that can be reached has a reference")
    }

    /// The device that this is or belongs to.
    pub(crate) fn device(&self) -> Option<Arc<Self>> {
        self.weak_device()?.upgrade()
    }

    pub(super) fn weak_device(&self) -> Option<Weak<Self>> {
        if self.is_known_as(Interface::Device) {
            Some(self.this.clone())
        } else {
            self.device.clone()
        }
    }

    /// What the guest keeps for this kind of object. It is `None` if the object has been used as
    /// another kind.
    pub(crate) fn state<T: Any + Default + Send + Sync>(&self) -> Option<&T> {
        self.state
            .get_or_init(|| Box::new(Box::new(T::default())))
            .downcast_ref()
    }

    pub(crate) fn send<'a>(&self, call: &impl Call<'a>) {
        host().send(self.id, call);
    }

    pub(crate) fn ask<'a, C: Call<'a>>(&self, call: &C) -> C::Reply {
        host().ask(self.id, call)
    }

    /// For a call whose reply never changes.
    pub(crate) fn ask_once<'a, C: Call<'a, Reply: Any + Clone + Send + Sync>>(
        &self,
        call: &C,
    ) -> C::Reply {
        let mut replies = self.constant_replies.lock();
        let earlier = replies.iter().find(|(kind, _)| *kind == C::TYPE);
        if let Some(reply) = earlier.and_then(|(_, reply)| reply.downcast_ref::<C::Reply>()) {
            return reply.clone();
        }
        let reply = self.ask(call);
        replies.push((C::TYPE, Box::new(reply.clone())));
        reply
    }

    /// Whether it was made as this interface, or has been asked for it with success.
    pub(crate) fn is_known_as(&self, wanted: Interface) -> bool {
        self.interfaces
            .lock()
            .known
            .iter()
            .any(|known| known.is_a(wanted))
    }

    /// Asks the host, unless that has been done.
    pub(crate) fn has(&self, wanted: Interface) -> bool {
        if self.is_known_as(wanted) {
            return true;
        }
        let found = query(self.id, wanted).is_ok();
        if found {
            self.interfaces.lock().known.push(wanted);
        }
        found
    }

    /// The object as an interface that it has.
    pub(crate) fn pointer(&self, wanted: Interface) -> Pointer {
        let (newest, methods) = vtable(wanted);
        self.facet(Some(newest), methods, |facet| {
            facet
                .interface
                .is_some_and(|interface| interface.is_a(wanted))
        })
    }

    /// The object as an interface that only the guest has.
    pub(crate) fn local_pointer(&self, methods: &'static [Entry]) -> Pointer {
        self.facet(None, methods, |facet| facet.methods == methods.as_ptr())
    }

    fn facet(
        &self,
        interface: Option<Interface>,
        methods: &'static [Entry],
        serves: impl Fn(&Facet) -> bool,
    ) -> Pointer {
        let facets = &mut self.interfaces.lock().facets;
        let index = facets
            .iter()
            .position(|facet| serves(facet))
            .unwrap_or_else(|| {
                facets.push(Box::new(Facet {
                    methods: methods.as_ptr(),
                    object: self.this.as_ptr(),
                    interface,
                }));
                facets.len() - 1
            });
        Pointer(NonNull::from(&mut *facets[index]))
    }

    /// A pointer with a reference, for the program to release.
    pub(crate) fn hand_out(&self, interface: Interface) -> Pointer {
        self.add_ref();
        self.pointer(interface)
    }

    pub(crate) fn add_ref(&self) -> u32 {
        let count = self.public_references.fetch_add(1, Ordering::Relaxed) + 1;
        // All the public references together hold one private one.
        if count == 1 {
            core::mem::forget(self.to_arc());
            if let Some(device) = self.device.as_ref().and_then(Weak::upgrade) {
                device.add_ref();
            }
        }
        count
    }

    /// # Safety
    /// The pointer is that of an object's `Arc`, and the object is alive. It may not be afterwards.
    pub(super) unsafe fn release(this: *const Self) -> u32 {
        // SAFETY: the caller promises it.
        let object = unsafe { &*this };
        // Programs do release an object once too often while it is bound, and Windows survives
        // that.
        let counted =
            object
                .public_references
                .fetch_update(Ordering::AcqRel, Ordering::Relaxed, |n| n.checked_sub(1));
        let Ok(before) = counted else { return 0 };
        if before == 1 {
            let device = object.device.as_ref().and_then(Weak::upgrade);
            // SAFETY: `add_ref` took both of these references when the count left zero.
            unsafe {
                Arc::decrement_strong_count(this);
                if let Some(device) = device {
                    Self::release(Arc::as_ptr(&device));
                }
            }
        }
        before - 1
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        registry::forget(self.id, &self.this);
        host().release(self.id);
    }
}

/// Asks whether the host's object has an interface, and if so for its oldest id.
pub(super) fn query(id: ObjectId, interface: Interface) -> Result<ObjectId, HResult> {
    let query = QueryInterface {
        iid: interface.iid(),
        new_id: host().new_id(),
    };
    let (result, reference): (HResult, Reference) =
        host().request(id, &query, |reply| Ok((reply.read()?, reply.read()?)))?;
    result.check()?;
    // The host lets the id that we have stand for any of the object's interfaces.
    host().release(reference.id);
    Ok(reference.primary_id)
}

/// A reference that shows in the count that programs see, such as a swap chain has to its device.
pub(crate) struct Public(Arc<Object>);

impl Public {
    pub(crate) fn new(object: Arc<Object>) -> Self {
        object.add_ref();
        Self(object)
    }
}

impl Deref for Public {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Drop for Public {
    fn drop(&mut self) {
        // SAFETY: we have a private reference too.
        unsafe { Object::release(Arc::as_ptr(&self.0)) };
    }
}
