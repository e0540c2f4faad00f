//! The GUIDs under which we keep data of our own in DXVK's objects, by `SetPrivateData`.
//!
//! They all start with one prefix, and a guest can neither read nor write a key that has it.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use despina_com::{Com, Raw, Ref};
use despina_wire::neptune::interfaces::{Resource, Unknown};
use despina_wire::neptune::{Guid, HResult};
use zerocopy::IntoBytes;

use super::com_object::{keep_alive, kept_by};

/// The first half of each of our keys.
const PREFIX: u128 = 0x6e1d_0c5a_93b7_4f0e;
const PREFIX_SIZE: usize = 8;
/// Keeps the keys of [`charge_for`] apart from the fixed ones.
const CHARGE_KEY_BIT: u64 = 1 << 63;

/// Marks a buffer for which DXVK has a stride of stream output.
pub(crate) const HAS_STRIDE: Guid = own_key(0);

/// What a resource can have attached. Each is used for values of one type.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Memory = 1,
    OpenTexture,
    ExternalBlobs,
    MappedPools,
}

/// A kind of value that a resource keeps for exactly as long as DXVK keeps the resource. That can
/// be longer than it has an id, as a view or a binding holds it too.
pub(crate) struct Attachment<T>(Guid, PhantomData<fn() -> T>);

impl<T: Send + Sync + 'static> Attachment<T> {
    /// # Safety
    /// No attachment of another type has the slot.
    pub(super) const unsafe fn new(slot: Slot) -> Self {
        Self(own_key(slot as u64), PhantomData)
    }

    pub(crate) fn set(&self, resource: Ref<'_, Resource>, value: Arc<T>) {
        let owner = keep_alive(value);
        // SAFETY: the data is a live COM object, to which the method adds a reference.
        unsafe { resource.set_private_data_interface(&self.0, owner.as_raw()) };
    }

    pub(crate) fn get(&self, resource: Ref<'_, Resource>) -> Option<Arc<T>> {
        let mut size = size_of::<Raw>().try_into().ok()?;
        let read = |output: *mut Raw| -> HResult {
            // SAFETY: there is room for as many bytes as `size` says.
            unsafe { resource.get_private_data(&self.0, &mut size, output.cast()) }
        };
        // SAFETY: only `set` uses this key, so the data is a new reference to what that has made.
        unsafe {
            let owner = Com::<Unknown>::receive(read).ok()?;
            Some(kept_by::<Arc<T>>(&owner).clone())
        }
    }
}

const fn own_key(number: u64) -> Guid {
    Guid::from_u128((PREFIX << 64) | number as u128)
}

/// Where the charge for the guest's data under `key` is kept.
pub(crate) fn charge_for(key: &Guid) -> Guid {
    // The hash is seeded at random, so that a guest cannot pick keys that share one charge.
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    own_key(HASHER.hash_one(key.as_bytes()) | CHARGE_KEY_BIT)
}

/// Whether a guest may use the key.
pub(crate) fn is_guests_key(key: &Guid) -> bool {
    key.as_bytes()[..PREFIX_SIZE] != own_key(0).as_bytes()[..PREFIX_SIZE]
}
