//! What the guest keeps for a device context: references to what is bound, and the lock for
//! programs that ask for one.
//!
//! The host decides what is bound, and answers the methods that ask. The references here only keep
//! the program's pointers valid meanwhile, so it does no harm if one outlasts its binding.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};
use core::{mem, ptr};

use despina_wire::neptune::calls::device_context::{GetData, GetType};
use despina_wire::neptune::types::DeviceContextType;
use despina_wire::neptune::{Bool, HResult};
use once_cell::race::OnceBool;

use super::arguments::{KEEP, array, id_of, write, write_array};
use super::maps::Mappings;
use super::objects::immediate_context;
use super::{forward, sharing};
use crate::com::{Object, Pointer, unknown_release};
use crate::host::host;
use crate::system::sync::{Mutex, ReentrantLock};

/// No kind of binding has more slots.
const MAX_SLOTS: usize = 256;

/// A table of slots for each kind of binding.
type Bindings = Vec<Vec<Option<Arc<Object>>>>;

pub(super) struct ContextState {
    bindings: Mutex<Bindings>,
    /// The state object that was last swapped in.
    active_state: Mutex<Option<Arc<Object>>>,
    /// Those of a deferred context. The immediate context's are kept with their resources.
    pub(super) mappings: Mutex<Mappings>,
    is_deferred: OnceBool,
    is_protected: AtomicBool,
    lock: ReentrantLock,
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

/// The state of an `ID3DDeviceContextState` that is swapped out.
#[derive(Default)]
struct SavedBindings(Mutex<Bindings>);

/// The state of a context, if that is a deferred one.
pub(super) fn deferred_state(context: &Object) -> Option<&ContextState> {
    let ask = || context.ask_once(&GetType {}) == DeviceContextType::DEFERRED;
    context
        .state::<ContextState>()
        .filter(|state| state.is_deferred.get_or_init(ask))
}

/// Keeps other threads off a context, if the program has turned that protection on.
pub(crate) struct Turn<'a>(&'a ReentrantLock);

pub(crate) fn take_turn(context: &Object) -> Option<Turn<'_>> {
    let state = context
        .state::<ContextState>()
        .filter(|state| state.is_protected.load(Ordering::Relaxed))?;
    state.lock.lock();
    Some(Turn(&state.lock))
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread took the lock when it made the turn.
        unsafe { self.0.unlock() }
    }
}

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
    let first = start.unwrap_or(0) as usize;
    let end = first + count as usize;
    let Some(state) = context
        .state::<ContextState>()
        .filter(|_| count != KEEP && end <= MAX_SLOTS)
    else {
        return;
    };
    // Dropping an object can run the program's code, so that waits until the lock is free.
    let mut dying = Vec::new();
    let mut bindings = state.bindings.lock();
    if bindings.len() <= table {
        bindings.resize(table + 1, Vec::new());
    }
    let slots = &mut bindings[table];
    if slots.len() < end {
        slots.resize(end, None);
    }
    let end = if start.is_some() { end } else { slots.len() };
    // SAFETY: the caller promises it.
    let objects = unsafe { array(objects, count) };
    for (index, slot) in slots[first..end].iter_mut().enumerate() {
        // SAFETY: as above.
        let object = objects
            .get(index)
            .copied()
            .flatten()
            .map(|object| unsafe { object.object() });
        if slot.as_deref().map(ptr::from_ref) != object.map(ptr::from_ref) {
            let old = mem::replace(slot, object.map(Object::to_arc));
            dying.extend(old.filter(|old| Arc::strong_count(old) == 1));
        }
    }
}

fn replace_bindings(context: &Object, bindings: Bindings) -> Bindings {
    context
        .state::<ContextState>()
        .map(|state| mem::replace(&mut *state.bindings.lock(), bindings))
        .unwrap_or_default()
}

pub(super) unsafe extern "system" fn device_context_clear_state(this: Pointer) {
    // SAFETY: Direct3D's contract.
    unsafe {
        forward::device_context_clear_state(this);
        replace_bindings(this.object(), Bindings::new());
    }
}

pub(super) unsafe extern "system" fn device_context_execute_command_list(
    this: Pointer,
    list: Option<Pointer>,
    keep_state: Bool,
) {
    // SAFETY: Direct3D's contract.
    unsafe {
        forward::device_context_execute_command_list(this, list, keep_state);
        if keep_state == Bool::FALSE {
            replace_bindings(this.object(), Bindings::new());
        }
    }
}

pub(super) unsafe extern "system" fn device_context_finish_command_list(
    this: Pointer,
    keep_state: Bool,
    list: *mut Option<Pointer>,
) -> HResult {
    // SAFETY: Direct3D's contract.
    let (result, context) = unsafe {
        (
            forward::device_context_finish_command_list(this, keep_state, list),
            this.object(),
        )
    };
    if let Some(state) = deferred_state(context) {
        state.mappings.lock().clear();
        if keep_state == Bool::FALSE {
            replace_bindings(context, Bindings::new());
        }
    }
    result
}

pub(super) unsafe extern "system" fn device_context1_swap_device_context_state(
    this: Pointer,
    next: Option<Pointer>,
    output: *mut Option<Pointer>,
) {
    let mut previous = None;
    // SAFETY: Direct3D's contract, and `previous` comes with a reference.
    unsafe {
        let context = this.object();
        forward::device_context1_swap_device_context_state(this, next, &mut previous);
        if let Some((previous, next)) = previous.zip(next) {
            swap_bindings(context, previous.object(), next.object());
        }
        match previous {
            Some(unwanted) if output.is_null() => drop(unknown_release(unwanted)),
            _ => write(output, previous),
        }
    }
}

fn swap_bindings(context: &Object, previous: &Object, next: &Object) -> Option<()> {
    let old = replace_bindings(context, Bindings::new());
    *previous.state::<SavedBindings>()?.0.lock() = old;
    let new = mem::take(&mut *next.state::<SavedBindings>()?.0.lock());
    replace_bindings(context, new);
    context
        .state::<ContextState>()?
        .active_state
        .lock()
        .replace(next.to_arc())
        .map(drop)
}

pub(super) unsafe extern "system" fn device_context_flush(this: Pointer) {
    // SAFETY: Direct3D's contract.
    unsafe { forward::device_context_flush(this) };
    // The program may now tell another process to use a shared texture, and that one's ring could
    // overtake ours.
    if sharing::is_in_use() {
        host().drain();
    }
}

/// The data is left alone until the query has its result.
pub(super) unsafe extern "system" fn device_context_get_data(
    this: Pointer,
    query: Option<Pointer>,
    data: *mut u8,
    data_size: u32,
    get_data_flags: u32,
) -> HResult {
    if data.is_null() && data_size != 0 {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    unsafe {
        let _turn = take_turn(this.object());
        let reply = this.object().ask(&GetData {
            query: id_of(query),
            data_size,
            get_data_flags,
        });
        if reply.result == HResult::OK {
            write_array(data, data_size as usize, &reply.data.0);
        }
        reply.result
    }
}

/// Runs `work` on the state of the context that an `ID3D11Multithread` protects. A device's is its
/// immediate context's.
fn with_protected<T: Default>(object: &Object, work: impl FnOnce(&ContextState) -> T) -> T {
    let is_context = object.is_known_as(despina_wire::neptune::Interface::DeviceContext);
    let context = if is_context {
        Ok(object.to_arc())
    } else {
        immediate_context(object)
    };
    context
        .ok()
        .and_then(|context| context.state().map(work))
        .unwrap_or_default()
}

pub(super) unsafe extern "system" fn multithread_enter(this: Pointer) {
    // SAFETY: Direct3D's contract.
    with_protected(unsafe { this.object() }, |state| {
        if state.is_protected.load(Ordering::Relaxed) {
            state.lock.lock();
        }
    });
}

pub(super) unsafe extern "system" fn multithread_leave(this: Pointer) {
    // SAFETY: Direct3D's contract.
    with_protected(unsafe { this.object() }, |state| {
        if state.lock.is_owned_by_current_thread() {
            // SAFETY: this thread holds the lock.
            unsafe { state.lock.unlock() }
        }
    });
}

pub(super) unsafe extern "system" fn multithread_set_multithread_protected(
    this: Pointer,
    protect: Bool,
) -> Bool {
    let swap = |state: &ContextState| {
        state
            .is_protected
            .swap(protect != Bool::FALSE, Ordering::Relaxed)
    };
    // SAFETY: Direct3D's contract.
    Bool(with_protected(unsafe { this.object() }, swap).into())
}

pub(super) unsafe extern "system" fn multithread_get_multithread_protected(this: Pointer) -> Bool {
    // SAFETY: Direct3D's contract.
    Bool(
        with_protected(unsafe { this.object() }, |state| {
            state.is_protected.load(Ordering::Relaxed)
        })
        .into(),
    )
}
