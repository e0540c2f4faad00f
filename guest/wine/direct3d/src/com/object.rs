//! An object: its id on the host, its interfaces, and the two ways in which it is kept alive.
//!
//! As on Windows, the count that `AddRef` and `Release` return is of the program's references
//! alone. An `Arc` is a private one, such as a view has to its resource, or a context to what is
//! bound. So a program can release an object that is still bound, and get the same pointer back
//! later.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::any::Any;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use despina_wire::neptune::transport::QueryInterface;
use despina_wire::neptune::{Call, CommandType, HResult, Id, Interface, ObjectId, Reference};
use once_cell::race::OnceBox;

use super::private_data::PrivateData;
use super::vtable::{Entry, find_vtable};
use crate::host::host;
use crate::system::sync::Mutex;

type AnyBox = Box<dyn Any + Send + Sync>;

/// Every object that is alive, by its id. An object takes itself off when it is dropped.
pub(super) static LIVE_OBJECTS: Mutex<BTreeMap<ObjectId, Weak<Object>>> =
    Mutex::new(BTreeMap::new());

/// The guest's proxy for one of the host's objects.
pub(crate) struct Object {
    pub(crate) id: ObjectId,
    this: Weak<Self>,
    public_references: AtomicU32,
    /// For a device's child. While the program has the child, the child has a public reference to
    /// this.
    device: Option<Weak<Self>>,
    /// What the object was made from: a view's resource, an adapter's factory, a device's adapter.
    pub(crate) source: Option<Arc<Self>>,
    /// A device's adapter and an adapter's factory count their children's references.
    _counted_source: Option<PublicRef>,
    /// A device's blend, depth, rasterizer and sampler states.
    pub(super) states: Mutex<Vec<Arc<Self>>>,
    interfaces: Mutex<Interfaces>,
    pub(crate) private_data: PrivateData,
    /// See [`Self::state`].
    state: OnceBox<AnyBox>,
    /// The replies that [`Self::ask_once`] has had.
    constant_replies: Mutex<Vec<(CommandType, AnyBox)>>,
}

struct Interfaces {
    /// The interfaces that the host's object is known to have.
    known: Vec<Interface>,
    /// The first is the object's identity.
    #[expect(clippy::vec_box, reason = "programs hold their addresses")]
    headers: Vec<Box<InterfaceHeader>>,
}

impl Object {
    /// Takes over one registration of the id.
    pub(super) fn new(
        id: ObjectId,
        interface: Interface,
        device: Option<Weak<Self>>,
        source: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let counts_source =
            interface.is_a(Interface::Device) || interface.is_a(Interface::DxgiAdapter);
        let counted_source = match &source {
            Some(source) if counts_source => Some(PublicRef::new(source.clone())),
            _ => None,
        };
        let object = Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            public_references: AtomicU32::new(0),
            device,
            _counted_source: counted_source,
            source,
            states: Mutex::default(),
            interfaces: Mutex::new(Interfaces {
                known: alloc::vec![interface],
                headers: Vec::new(),
            }),
            private_data: PrivateData::default(),
            state: OnceBox::new(),
            constant_replies: Mutex::default(),
        });
        // The first header is the object's identity, so it is made now.
        object.pointer(interface);
        object
    }

    pub(crate) fn id<I>(&self) -> Id<I> {
        Id::new(self.id)
    }

    /// Takes a private reference.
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
        if self.is_known_as(Interface::Device) || self.is_known_as(Interface::D3d12Device) {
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

    /// Makes a call on the host's object without waiting for it.
    pub(crate) fn send<'a>(&self, call: &impl Call<'a>) {
        host().send(self.id, call);
    }

    /// Makes a call on the host's object, and waits for its reply.
    pub(crate) fn ask<'a, C: Call<'a>>(&self, call: &C) -> C::Reply {
        host().ask(self.id, call)
    }

    /// Makes a call whose reply never changes, and remembers the reply.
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

    /// Whether the object was made as this interface, or has been asked for it with success.
    pub(crate) fn is_known_as(&self, wanted: Interface) -> bool {
        self.interfaces
            .lock()
            .known
            .iter()
            .any(|known| known.is_a(wanted))
    }

    /// Whether the object has an interface. The host is asked, unless the answer is known.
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
        let (newest, methods) = find_vtable(wanted);
        self.find_or_add_header(Some(newest), methods, |header| {
            header
                .interface
                .is_some_and(|interface| interface.is_a(wanted))
        })
    }

    /// The object as an interface that only the guest has.
    pub(crate) fn local_pointer(&self, methods: &'static [Entry]) -> Pointer {
        self.find_or_add_header(None, methods, |header| header.methods == methods.as_ptr())
    }

    /// Finds the header that `serves` accepts, or else adds one for this table.
    fn find_or_add_header(
        &self,
        interface: Option<Interface>,
        methods: &'static [Entry],
        serves: impl Fn(&InterfaceHeader) -> bool,
    ) -> Pointer {
        let headers = &mut self.interfaces.lock().headers;
        let index = match headers.iter().position(|header| serves(header)) {
            Some(index) => index,
            None => {
                headers.push(Box::new(InterfaceHeader {
                    methods: methods.as_ptr(),
                    object: self.this.as_ptr(),
                    interface,
                }));
                headers.len() - 1
            }
        };
        Pointer(NonNull::from(&mut *headers[index]))
    }

    /// Returns a pointer with a public reference, for the program to release.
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
        // SAFETY: the caller promises that the object is alive.
        let object = unsafe { &*this };
        // Programs do release an object once too often while it is bound, and Windows survives
        // that.
        let count = &object.public_references;
        let decrement = |count: u32| count.checked_sub(1);
        let Ok(before) = count.fetch_update(Ordering::AcqRel, Ordering::Relaxed, decrement) else {
            return 0;
        };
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
        // Another thread may have been given the same id while this object was being dropped, and
        // have made a new one.
        let mut objects = LIVE_OBJECTS.lock();
        if objects
            .get(&self.id)
            .is_some_and(|listed| listed.ptr_eq(&self.this))
        {
            objects.remove(&self.id);
        }
        drop(objects);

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
pub(crate) struct PublicRef(Arc<Object>);

impl PublicRef {
    pub(crate) fn new(object: Arc<Object>) -> Self {
        object.add_ref();
        Self(object)
    }
}

impl Deref for PublicRef {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Drop for PublicRef {
    fn drop(&mut self) {
        // SAFETY: we have a private reference too.
        unsafe { Object::release(Arc::as_ptr(&self.0)) };
    }
}

/// What an interface pointer points to. An object has one for each family of interfaces that it is
/// used as.
#[repr(C)]
struct InterfaceHeader {
    /// COM expects the table first.
    methods: *const Entry,
    object: *const Object,
    /// The newest interface of the family, unless the host does not know it.
    interface: Option<Interface>,
}

// SAFETY: the table is static, and the object owns the header and is itself shared between threads.
unsafe impl Send for InterfaceHeader {}

/// A pointer to one of our objects, as any of its interfaces. It owns no reference.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Pointer(NonNull<InterfaceHeader>);

impl Pointer {
    /// # Safety
    /// The object lives for as long as the result is used.
    pub(crate) unsafe fn object<'a>(self) -> &'a Object {
        // SAFETY: the caller keeps the object alive, and the object owns the header.
        unsafe { &*self.0.as_ref().object }
    }
}

/// `IUnknown::AddRef`.
pub(crate) unsafe extern "system" fn unknown_add_ref(this: Pointer) -> u32 {
    // SAFETY: a program only calls objects that are alive.
    unsafe { this.object() }.add_ref()
}

/// `IUnknown::Release`.
pub(crate) unsafe extern "system" fn unknown_release(this: Pointer) -> u32 {
    // SAFETY: the program gives up a reference that it has.
    unsafe { Object::release(this.0.as_ref().object) }
}
