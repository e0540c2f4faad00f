//! One id's reference to an object of DXVK's.

#![expect(unsafe_code, reason = "keeps pointers apart from their interfaces")]

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use despina_com::Com;
use despina_ring::{CallError, ComObject, Fence, Identity};
use despina_wire::neptune::interfaces::Unknown;
use despina_wire::neptune::{Interface, InterfaceType};

use super::recording::Recording;
use crate::dxvk::Device;
use crate::dxvk::tiles::TilePool;

/// The memory that an id is charged for, beside any that is in a resource.
const OBJECT_SIZE: u64 = 1 << 10;
/// The same, for an object that has room for every binding.
const DEVICE_CONTEXT_SIZE: u64 = 32 << 10;

/// What is kept for an object beyond what DXVK keeps. All of an object's ids share it.
#[derive(Clone)]
pub(crate) enum Role {
    Plain,
    Fence(Arc<Fence>),
    /// A deferred context or a command list.
    Recording(Arc<Recording>),
    TilePool(Arc<TilePool>),
}

/// A reference whose interface is only known at run time.
struct AnyInterface {
    com: Com<Unknown>,
    /// The pointer in `com` is that of this interface.
    interface: Interface,
}

/// A pointer that is valid for as long as its [`Object`] is unchanged.
pub(super) struct InterfacePointer {
    pub(super) pointer: NonNull<c_void>,
    pub(super) interface: Interface,
}

/// What an id stands for. The fields are in the order in which they must be released.
pub(crate) struct Object {
    primary: AnyInterface,
    /// The other interfaces that the guest has used this id as.
    aliases: RefCell<Vec<AnyInterface>>,
    pub(crate) role: Role,
    /// `None` for a DXGI factory and what comes from it.
    pub(super) device: Option<Arc<Device>>,
    /// The memory that the id is charged for.
    pub(super) size: u64,
}

impl Object {
    pub(crate) fn new<I: InterfaceType>(com: Com<I>, device: Option<Arc<Device>>) -> Self {
        // SAFETY: the reference's type says that it is of that interface.
        unsafe { Self::from_erased(com.erase(), I::INTERFACE, Role::Plain, device) }
    }

    /// # Safety
    /// The pointer in `com` is that of `interface`.
    pub(crate) unsafe fn from_erased(
        com: Com<Unknown>,
        interface: Interface,
        role: Role,
        device: Option<Arc<Device>>,
    ) -> Self {
        let has_bindings =
            interface.is_a(Interface::DeviceContext) || interface == Interface::DeviceContextState;
        let size = if has_bindings {
            DEVICE_CONTEXT_SIZE
        } else {
            OBJECT_SIZE
        };
        Self {
            primary: AnyInterface { com, interface },
            aliases: RefCell::default(),
            role,
            device,
            size,
        }
    }

    /// The same object as another of its interfaces.
    pub(crate) fn query(&self, interface: Interface) -> Result<Self, CallError> {
        Ok(Self {
            primary: self.primary.query(interface)?,
            aliases: RefCell::default(),
            role: self.role.clone(),
            device: self.device.clone(),
            size: self.size,
        })
    }

    /// The pointer of `wanted`, or of an interface that inherits from it, if the object has one.
    pub(super) fn pointer(&self, wanted: Interface) -> Option<InterfacePointer> {
        if self.primary.interface.is_a(wanted) {
            return Some(self.primary.pointer());
        }

        // Guests use an id as any interface of its object, but only the object knows which it has,
        // and where.
        let mut aliases = self.aliases.borrow_mut();
        if let Some(alias) = aliases.iter().find(|alias| alias.interface.is_a(wanted)) {
            return Some(alias.pointer());
        }
        let alias = self.primary.query(wanted).ok()?;
        let pointer = alias.pointer();
        aliases.push(alias);
        Some(pointer)
    }
}

impl ComObject for Object {
    fn interface(&self) -> Interface {
        self.primary.interface
    }

    fn identity(&self) -> Identity {
        let com = &self.primary.com;
        let unknown = com.get().query::<Unknown>();
        Identity(unknown.as_ref().unwrap_or(com).get().as_raw().addr())
    }

    fn upgrade(&mut self, higher_tier: Self) {
        self.primary = higher_tier.primary;
    }
}

impl AnyInterface {
    fn query(&self, interface: Interface) -> Result<Self, CallError> {
        let com = self.com.get().query_by_iid(&interface.iid())?;
        Ok(Self { com, interface })
    }

    fn pointer(&self) -> InterfacePointer {
        InterfacePointer {
            pointer: self.com.get().as_non_null(),
            interface: self.interface,
        }
    }
}
