//! The signals that ask for a shutdown: SIGINT, SIGTERM and SIGHUP.

#![expect(
    unsafe_code,
    reason = "sets signals' actions, and a child's signal mask"
)]

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, mem, ptr};

use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};
use vmm_sys_util::signal::create_sigset;

use crate::Request;

const TERMINATING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static HAS_INTERRUPT: AtomicBool = AtomicBool::new(false);
static HAS_TERMINATION: AtomicBool = AtomicBool::new(false);
static ARRIVAL: OnceLock<EventFd> = OnceLock::new();

/// It only uses atomics and `write`, as a signal handler must.
extern "C" fn note(signal: c_int) {
    let flag = if signal == libc::SIGINT {
        &HAS_INTERRUPT
    } else {
        &HAS_TERMINATION
    };
    flag.store(true, Ordering::SeqCst);
    if let Some(arrival) = ARRIVAL.get() {
        // This only fails when the count is full, and then the reader is due to wake anyway.
        let _ = arrival.write(1);
    }
}

/// Until it is dropped, those signals become requests instead of ending the process.
pub struct Signals {
    previous_actions: Vec<(c_int, libc::sigaction)>,
    /// It is written after each signal.
    pub(crate) arrival: &'static EventFd,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let event = EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK)?;
        let mut signals = Self {
            previous_actions: Vec::new(),
            arrival: ARRIVAL.get_or_init(|| event),
        };
        for signal in TERMINATING {
            let previous = swap_action(signal, None)?;
            let is_under_nohup = signal == libc::SIGHUP && previous.sa_sigaction == libc::SIG_IGN;
            if is_under_nohup {
                continue;
            }
            let mut action = previous;
            action.sa_sigaction = note as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESTART;
            swap_action(signal, Some(&action))?;
            signals.previous_actions.push((signal, previous));
        }
        Ok(signals)
    }

    /// Catches them until the process ends, so that one that comes after the guest has stopped cuts
    /// no file short.
    pub fn catch_for_good() -> io::Result<()> {
        Self::catch().map(mem::forget)
    }

    /// Returns a request for a signal that has come, until there are no more.
    pub(crate) fn take_request(&self) -> Option<Request> {
        if HAS_INTERRUPT.swap(false, Ordering::SeqCst) {
            return Some(Request::Interrupt);
        }
        HAS_TERMINATION
            .swap(false, Ordering::SeqCst)
            .then_some(Request::Shutdown)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, action) in &self.previous_actions {
            // It cannot fail, as the signal has had that action before.
            let _ = swap_action(*signal, Some(action));
        }
    }
}

/// Returns the action that the signal had.
fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> io::Result<libc::sigaction> {
    // SAFETY: zeros are a valid action.
    let mut previous: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: both pointers are valid or null, and a new action is either `note` or one that the
    // signal had before.
    if unsafe {
        libc::sigaction(
            signal,
            new.map_or(ptr::null(), ptr::from_ref),
            &mut previous,
        )
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok(previous)
}

/// At a logout every process of the session gets these signals, but the guest needs our children
/// while it shuts down. Ignoring the signals would not do, as swtpm and passt set handlers of their
/// own.
pub(crate) fn block_in_child(command: &mut Command) {
    let blocked = create_sigset(&TERMINATING).expect("they are valid signals");
    let block = move || {
        // SAFETY: the set is valid, and the old one is not asked for.
        match unsafe { libc::sigprocmask(libc::SIG_BLOCK, &blocked, ptr::null_mut()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: `sigprocmask` is safe to call after a fork, and nothing is allocated.
    unsafe { command.pre_exec(block) };
}
