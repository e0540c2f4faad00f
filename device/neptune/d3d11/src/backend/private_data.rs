//! The keys under which we keep data of our own in DXVK's objects. Guests can neither read nor
//! write these.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use despina_wire::neptune::Guid;
use zerocopy::IntoBytes;

/// A shared texture's key in `Loans`.
pub(super) const LOAN: Guid = own_key(1);
/// Marks a buffer for which DXVK has a stride of stream output.
pub(crate) const HAS_STRIDE: Guid = own_key(2);
/// A resource's `Hold`.
pub(crate) const HOLD: Guid = own_key(3);

const fn own_key(number: u64) -> Guid {
    Guid::from_u128(0x6e1d_0c5a_93b7_4f0e << 64 | number as u128)
}

/// Where the charge for the guest's data under `key` is kept.
pub(crate) fn charge_for(key: &Guid) -> Guid {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    own_key(HASHER.hash_one(key.as_bytes()) | 1 << 63)
}

pub(crate) fn is_guests_key(key: &Guid) -> bool {
    key.as_bytes()[..8] != own_key(0).as_bytes()[..8]
}
