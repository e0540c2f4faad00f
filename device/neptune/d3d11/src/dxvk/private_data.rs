//! The GUIDs under which we keep data of our own in DXVK's objects, by `SetPrivateData`.
//!
//! They all start with one prefix, and a guest can neither read nor write a key that has it.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use despina_wire::neptune::Guid;
use zerocopy::IntoBytes;

/// The first half of each of our keys.
const PREFIX: u128 = 0x6e1d_0c5a_93b7_4f0e;
const PREFIX_SIZE: usize = 8;
/// Keeps the keys of [`charge_for`] apart from the fixed ones.
const CHARGE_KEY_BIT: u64 = 1 << 63;

/// A shared texture's key in its device's `TextureTable`.
pub(super) const OPEN_TEXTURE_KEY: Guid = own_key(1);
/// Marks a buffer for which DXVK has a stride of stream output.
pub(crate) const HAS_STRIDE: Guid = own_key(2);
/// A resource's `ResourceMemory`.
pub(crate) const RESOURCE_MEMORY: Guid = own_key(3);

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
