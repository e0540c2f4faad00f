//! Fences. The host keeps each one's value in shared memory, and one thread watches those that are
//! awaited.
//!
//! A program may wait for values in any order, and for one that nothing has signalled yet. So the
//! virtio-gpu fences that serve Direct3D 11, which retire in order, would not do.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::sync::atomic::{AtomicU64, Ordering};
use core::time::Duration;

use despina_wire::neptune::calls::d3d12_device::GetDeviceRemovedReason;
use despina_wire::neptune::transport::RegisterFence;
use despina_wire::neptune::{EventToken, HResult};
use once_cell::race::OnceBox;

use super::memory::refresh_readbacks;
use crate::arguments::{array, to_result};
use crate::calls::forward;
use crate::com::{Object, Pointer};
use crate::host::{Slot, host};
use crate::system::sync::{Condvar, Mutex, spawn};
use crate::system::time::{Backoff, now};
use crate::system::{PendingEvent, is_exiting};

const NO_EVENT: EventToken = EventToken(0);

/// `D3D12_MULTIPLE_FENCE_WAIT_FLAG_ANY`.
const WAIT_FOR_ANY: u32 = 1;

/// A host that has died writes no more values, so a long wait asks this often whether it has.
const HOST_CHECK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct FenceState(OnceBox<Slot>);

/// The value that a fence has reached. That of a lost host has reached every value.
fn completed_value(fence: &Object) -> u64 {
    let register = || {
        let slot = host().slot(size_of::<u64>())?;
        let register = RegisterFence {
            blob: slot.blob(),
            offset: slot.offset(),
        };
        host()
            .request(fence.id, &register, |reply| reply.read::<HResult>())?
            .check()?;
        Ok::<_, HResult>(Box::new(slot))
    };
    match fence
        .state::<FenceState>()
        .map(|state| state.0.get_or_try_init(register))
    {
        Some(Ok(slot)) if !host().is_lost() => {
            // SAFETY: the slot is aligned, and the host writes it atomically.
            unsafe { AtomicU64::from_ptr(slot.as_ptr().cast()) }.load(Ordering::Acquire)
        }
        _ => u64::MAX,
    }
}

/// Two threads that both registered a slot would leave the host with the one that is dropped.
fn prepare(fence: &Object) {
    static REGISTERING: Mutex<()> = Mutex::new(());
    if fence
        .state::<FenceState>()
        .is_some_and(|state| state.0.get().is_none())
    {
        let _guard = REGISTERING.lock();
        completed_value(fence);
    }
}

/// Fences, with the values that they are to reach.
pub(crate) struct Condition {
    awaited: Vec<(Arc<Object>, u64)>,
    needs_only_one: bool,
}

impl Condition {
    pub(crate) fn of(fence: &Object, value: u64) -> Self {
        Self::new(alloc::vec![(fence.to_arc(), value)], false)
    }

    fn new(awaited: Vec<(Arc<Object>, u64)>, needs_only_one: bool) -> Self {
        for (fence, _) in &awaited {
            prepare(fence);
        }
        Self {
            awaited,
            needs_only_one,
        }
    }

    fn holds(&self) -> bool {
        let mut reached = self
            .awaited
            .iter()
            .map(|(fence, value)| completed_value(fence) >= *value);
        if self.needs_only_one {
            reached.any(|it| it)
        } else {
            reached.all(|it| it)
        }
    }

    /// Asking anything of a host that has died marks it as lost.
    fn check_host(&self) {
        if let Some(device) = self.awaited.first().and_then(|(fence, _)| fence.device()) {
            device.ask(&GetDeviceRemovedReason {});
        }
    }

    pub(crate) fn wait(&self) {
        let mut pauses = Pauses::default();
        while !self.holds() && !is_exiting() {
            if pauses.pause() {
                self.check_host();
            }
        }
        set_due_events();
        refresh_readbacks();
    }
}

#[derive(Default)]
struct Pauses {
    backoff: Backoff,
    next_check: Option<Duration>,
}

impl Pauses {
    /// Returns whether it is time to check the host.
    fn pause(&mut self) -> bool {
        let is_due = self.backoff.pause()
            && now()
                > *self
                    .next_check
                    .get_or_insert_with(|| now() + HOST_CHECK_PERIOD);
        if is_due {
            self.next_check = None;
        }
        is_due
    }
}

/// What is to happen when a condition holds.
pub(crate) enum Action {
    Set(PendingEvent),
    /// These run in order, on the watching thread.
    Run(Work),
}

type Work = Box<dyn FnOnce() + Send>;

impl Action {
    /// Sets the event, or returns the work.
    fn start(self) -> Option<Work> {
        match self {
            Self::Set(event) => {
                event.set();
                None
            }
            Self::Run(work) => Some(work),
        }
    }
}

#[derive(Default)]
struct Watcher {
    waiters: Mutex<Vec<(Arc<Condition>, Action)>>,
    has_waiters: Condvar,
}

static WATCHER: OnceBox<Watcher> = OnceBox::new();

impl Watcher {
    /// Sets the events that are due. Returns the work that is due too, if it `is_wanted`.
    ///
    /// A program that has seen one fence reach its value must find the events of all earlier work set.
    /// So the newest waiter is looked at first, and the oldest is set first, all under the lock.
    fn take_due(&self, is_wanted: bool) -> Vec<(Arc<Condition>, Option<Work>)> {
        let mut waiters = self.waiters.lock();
        let mut due = Vec::new();
        for index in (0..waiters.len()).rev() {
            let (condition, action) = &waiters[index];
            if (is_wanted || matches!(action, Action::Set(_))) && condition.holds() {
                due.push(waiters.remove(index));
            }
        }
        if !due.is_empty() {
            refresh_readbacks();
        }
        // Dropping a condition may run the program's code, so the caller does that.
        due.into_iter()
            .rev()
            .map(|(condition, action)| (condition, action.start()))
            .collect()
    }
}

extern "system" fn watch(_: *mut c_void) -> u32 {
    let watcher = WATCHER.get_or_init(Box::default);
    let mut pauses = Pauses::default();
    while !is_exiting() {
        watcher
            .has_waiters
            .wait_while(&mut watcher.waiters.lock(), Vec::is_empty);
        let due = watcher.take_due(true);
        if !due.is_empty() {
            for work in due.into_iter().filter_map(|(_, work)| work) {
                work();
            }
            pauses = Pauses::default();
        } else if pauses.pause() {
            let oldest = watcher
                .waiters
                .lock()
                .first()
                .map(|(condition, _)| condition.clone());
            oldest.inspect(|condition| condition.check_host());
        }
    }
    0
}

/// Sets the events that are due, without waiting for the watching thread.
fn set_due_events() {
    if let Some(watcher) = WATCHER.get() {
        watcher.take_due(false);
    }
}

pub(crate) fn when(condition: Condition, action: Action) -> Result<(), HResult> {
    static HAS_THREAD: Mutex<bool> = Mutex::new(false);

    let watcher = WATCHER.get_or_init(Box::default);
    let mut has_thread = HAS_THREAD.lock();
    if !*has_thread {
        spawn(watch).map_err(|_| HResult::OUT_OF_MEMORY)?;
        *has_thread = true;
    }
    drop(has_thread);

    watcher.waiters.lock().push((Arc::new(condition), action));
    set_due_events();
    watcher.has_waiters.notify_all();
    Ok(())
}

/// With no event, the call itself waits.
fn set_event_when(condition: Condition, event: EventToken) -> HResult {
    if event == NO_EVENT {
        condition.wait();
        return HResult::OK;
    }
    to_result(PendingEvent::new(event).and_then(|event| when(condition, Action::Set(event))))
}

pub(crate) unsafe extern "system" fn d3d12_fence_get_completed_value(this: Pointer) -> u64 {
    // SAFETY: Direct3D's contract.
    let fence = unsafe { this.object() };
    prepare(fence);
    let value = completed_value(fence);
    set_due_events();
    refresh_readbacks();
    value
}

pub(crate) unsafe extern "system" fn d3d12_fence_signal(this: Pointer, value: u64) -> HResult {
    // SAFETY: Direct3D's contract.
    let result = unsafe { forward::d3d12_fence_signal(this, value) };
    // The program may set the fence back before the watching thread looks.
    set_due_events();
    result
}

pub(crate) unsafe extern "system" fn d3d12_fence_set_event_on_completion(
    this: Pointer,
    value: u64,
    event: EventToken,
) -> HResult {
    // SAFETY: Direct3D's contract.
    set_event_when(Condition::of(unsafe { this.object() }, value), event)
}

pub(crate) unsafe extern "system" fn d3d12_device1_set_event_on_multiple_fence_completion(
    _: Pointer,
    fences: *const Pointer,
    values: *const u64,
    count: u32,
    flags: u32,
    event: EventToken,
) -> HResult {
    if count == 0 || fences.is_null() || values.is_null() {
        return HResult::INVALID_ARG;
    }
    // SAFETY: Direct3D's contract.
    let awaited = unsafe {
        let fences = array(fences, count)
            .iter()
            .map(|fence| fence.object().to_arc());
        fences.zip(array(values, count).iter().copied()).collect()
    };
    set_event_when(Condition::new(awaited, flags & WAIT_FOR_ANY != 0), event)
}
