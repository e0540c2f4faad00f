//! Locks and threads.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::num::NonZeroUsize;

use lock_api::{GetThreadId, GuardNoSend, RawMutex};
use windows::Win32::System::Threading::{
    AcquireSRWLockExclusive, CONDITION_VARIABLE, CreateThread, GetCurrentThreadId, INFINITE,
    ReleaseSRWLockExclusive, SRWLOCK, SleepConditionVariableSRW, THREAD_CREATION_FLAGS,
    TryAcquireSRWLockExclusive, WakeAllConditionVariable,
};

use super::{OwnedHandle, is_exiting};

pub(crate) type Mutex<T> = lock_api::Mutex<SlimLock, T>;
pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, SlimLock, T>;
pub(crate) type ReentrantLock = lock_api::RawReentrantMutex<SlimLock, CurrentThread>;

/// Windows's slim reader-writer lock, which is only ever taken exclusively.
pub(crate) struct SlimLock(UnsafeCell<SRWLOCK>);

// SAFETY: Windows's lock is made to be shared between threads.
unsafe impl Sync for SlimLock {}
// SAFETY: a lock that nobody holds is not tied to a thread.
unsafe impl Send for SlimLock {}

// SAFETY: Windows lets one thread hold the lock at a time. An exiting process has only one thread.
unsafe impl RawMutex for SlimLock {
    const INIT: Self = Self(UnsafeCell::new(SRWLOCK {
        Ptr: core::ptr::null_mut(),
    }));
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        // A library's destructors may still call us when a killed thread has the lock.
        if !self.try_lock() && !is_exiting() {
            // SAFETY: the lock is initialised, and does not move while it is borrowed.
            unsafe { AcquireSRWLockExclusive(self.0.get()) }
        }
    }

    fn try_lock(&self) -> bool {
        // SAFETY: the lock is initialised, and does not move while it is borrowed.
        unsafe { TryAcquireSRWLockExclusive(self.0.get()) }
    }

    unsafe fn unlock(&self) {
        // SAFETY: the caller holds the lock.
        unsafe { ReleaseSRWLockExclusive(self.0.get()) }
    }
}

pub(crate) struct CurrentThread;

// SAFETY: no two living threads have the same id.
unsafe impl GetThreadId for CurrentThread {
    const INIT: Self = Self;

    fn nonzero_thread_id(&self) -> NonZeroUsize {
        // SAFETY: the function takes nothing.
        let id = unsafe { GetCurrentThreadId() };
        NonZeroUsize::new(id as usize).unwrap_or(NonZeroUsize::MAX)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(UnsafeCell<CONDITION_VARIABLE>);

// SAFETY: Windows's condition variable is made to be shared between threads.
unsafe impl Sync for Condvar {}
// SAFETY: a condition variable that nobody waits on is not tied to a thread.
unsafe impl Send for Condvar {}

impl Condvar {
    /// Gives up if the process is exiting, as nobody is left to end the wait.
    pub(crate) fn wait_while<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        must_wait: impl Fn(&T) -> bool,
    ) {
        while must_wait(guard) && !is_exiting() {
            // SAFETY: the guard shows that the lock is held, and it is held again when the call
            // returns.
            let _ = unsafe {
                SleepConditionVariableSRW(
                    self.0.get(),
                    MutexGuard::mutex(guard).raw().0.get(),
                    INFINITE,
                    0,
                )
            };
        }
    }

    pub(crate) fn notify_all(&self) {
        // SAFETY: the variable is initialised, and does not move while it is borrowed.
        unsafe { WakeAllConditionVariable(self.0.get()) }
    }
}

/// Starts a thread that lasts as long as the process.
pub(crate) fn spawn(body: extern "system" fn(*mut c_void) -> u32) -> windows_core::Result<()> {
    // SAFETY: the body is given no argument, and this library is never unloaded.
    let thread =
        unsafe { CreateThread(None, 0, Some(body), None, THREAD_CREATION_FLAGS(0), None) }?;
    drop(OwnedHandle(thread));
    Ok(())
}
