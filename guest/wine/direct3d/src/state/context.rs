//! What the guest keeps for a device context: references to what is bound, and the lock for
//! programs that ask for one.
//!
//! The host decides what is bound, and answers the methods that ask. The references here only keep
//! the program's pointers valid meanwhile, so it does no harm if one outlasts its binding.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};

use despina_wire::neptune::calls::device_context::GetType;
use despina_wire::neptune::types::DeviceContextType;
use once_cell::race::OnceBool;

use super::mapping::Mappings;
use crate::com::Object;
use crate::system::sync::{Mutex, ReentrantLock};

/// A table of slots for each kind of binding.
pub(crate) type Bindings = Vec<Vec<Option<Arc<Object>>>>;

pub(crate) struct ContextState {
    pub(crate) bindings: Mutex<Bindings>,
    /// The `ID3DDeviceContextState` that was last swapped in, which the context keeps alive.
    pub(crate) active_state: Mutex<Option<Arc<Object>>>,
    /// A deferred context's mappings. The immediate context's are kept with their resources.
    pub(crate) mappings: Mutex<Mappings>,
    is_deferred: OnceBool,
    /// Whether the program has turned on `ID3D11Multithread`'s protection.
    pub(crate) is_protected: AtomicBool,
    pub(crate) lock: ReentrantLock,
}

impl Default for ContextState {
    fn default() -> Self {
        Self {
            bindings: Mutex::default(),
            active_state: Mutex::default(),
            mappings: Mutex::default(),
            is_deferred: OnceBool::new(),
            is_protected: AtomicBool::new(false),
            lock: ReentrantLock::INIT,
        }
    }
}

/// The state of a context, if that is a deferred one.
pub(crate) fn deferred_state(context: &Object) -> Option<&ContextState> {
    let state = context.state::<ContextState>()?;
    let ask_host = || context.ask_once(&GetType {}) == DeviceContextType::DEFERRED;
    state.is_deferred.get_or_init(ask_host).then_some(state)
}

/// Keeps other threads off a context until it is dropped.
pub(crate) struct ContextGuard<'a>(&'a ReentrantLock);

/// Locks a context, if the program has turned that protection on.
pub(crate) fn lock_context(context: &Object) -> Option<ContextGuard<'_>> {
    let state = context.state::<ContextState>()?;
    if !state.is_protected.load(Ordering::Relaxed) {
        return None;
    }
    state.lock.lock();
    Some(ContextGuard(&state.lock))
}

impl Drop for ContextGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread took the lock when it made the guard.
        unsafe { self.0.unlock() }
    }
}
