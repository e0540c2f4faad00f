//! What the generated methods note in the guest: which objects a context has bound, and which
//! resources a call writes to.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering;
use core::{mem, ptr};

use crate::arguments::{KEEP, array};
use crate::com::{Object, Pointer};
use crate::state::context::{Bindings, ContextState};
use crate::state::resource::ResourceState;
use crate::system::sync::Mutex;

/// No kind of binding has more slots.
const MAX_SLOTS: usize = 256;

/// The state of an `ID3DDeviceContextState` that is swapped out.
#[derive(Default)]
struct SavedBindings(Mutex<Bindings>);

/// Notes that a call has set some of a table's slots. With no `start`, it has replaced all that the
/// table had.
///
/// # Safety
/// The array is null, or has `count` elements that are null or alive.
pub(super) unsafe fn bind(
    context: &Object,
    table: usize,
    start: Option<u32>,
    objects: *const Option<Pointer>,
    count: u32,
) {
    let Some(state) = context.state::<ContextState>() else {
        return;
    };
    let first = start.unwrap_or(0) as usize;
    let end = first + count as usize;
    if count == KEEP || end > MAX_SLOTS {
        return;
    }

    // Dropping an object can run the program's code. This list is declared before the guard, so
    // that it is dropped after the lock is free.
    let mut last_references = Vec::new();
    let mut bindings = state.bindings.lock();
    if bindings.len() <= table {
        bindings.resize(table + 1, Vec::new());
    }
    let slots = &mut bindings[table];
    if slots.len() < end {
        slots.resize(end, None);
    }
    let end = if start.is_some() { end } else { slots.len() };

    // SAFETY: the caller promises that the array is null or has this many elements.
    let pointers = unsafe { array(objects, count) };
    for (index, slot) in slots[first..end].iter_mut().enumerate() {
        let pointer = pointers.get(index).copied().flatten();
        // SAFETY: the caller promises that the elements are alive.
        let object = pointer.map(|pointer| unsafe { pointer.object() });
        if slot.as_deref().map(ptr::from_ref) == object.map(ptr::from_ref) {
            continue;
        }
        if let Some(old) = mem::replace(slot, object.map(Object::to_arc))
            && Arc::strong_count(&old) == 1
        {
            last_references.push(old);
        }
    }
}

/// Returns the old bindings, for the caller to drop when the lock is free.
fn replace_bindings(context: &Object, bindings: Bindings) -> Bindings {
    match context.state::<ContextState>() {
        Some(state) => mem::replace(&mut *state.bindings.lock(), bindings),
        None => Bindings::new(),
    }
}

pub(super) fn clear_bindings(context: &Object) {
    replace_bindings(context, Bindings::new());
}

/// Moves a context's bindings to the state object `previous`, and gives it those of `next`.
pub(super) fn swap_bindings(context: &Object, previous: &Object, next: &Object) {
    let old = replace_bindings(context, Bindings::new());
    let Some(saved) = previous.state::<SavedBindings>() else {
        return;
    };
    *saved.0.lock() = old;

    let Some(saved) = next.state::<SavedBindings>() else {
        return;
    };
    let new = mem::take(&mut *saved.0.lock());
    replace_bindings(context, new);

    if let Some(state) = context.state::<ContextState>() {
        *state.active_state.lock() = Some(next.to_arc());
    }
}

/// Notes that a resource's mapped slot may no longer hold what the resource does.
///
/// # Safety
/// The resource is null or alive.
pub(super) unsafe fn note_written(resource: Option<Pointer>) {
    let Some(resource) = resource else { return };
    // SAFETY: the caller promises that the resource is alive.
    let resource = unsafe { resource.object() };
    if let Some(state) = resource.state::<ResourceState>() {
        state.has_other_writers.store(true, Ordering::Relaxed);
    }
}
