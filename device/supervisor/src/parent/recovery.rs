//! The supervisor's thread, which replaces one child after another.

use std::sync::Arc;

use parking_lot::Mutex;

use super::backoff::Backoff;
use super::connection::Connection;
use super::launcher::Launcher;
use super::session::Session;
use super::state::State;
use super::waker::Waker;

/// Whether a child that has failed is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// It is, and the failure is logged.
    Always,
    /// It is not. Every request then fails, and
    /// [`Supervisor::last_failure`](crate::Supervisor::last_failure) says why.
    Never,
}

/// What has happened so far, for anyone to read.
#[derive(Default)]
pub(super) struct History {
    pub(super) process_id: Option<u32>,
    pub(super) recoveries: u64,
    pub(super) last_failure: Option<String>,
}

pub(super) struct Recovery {
    pub(super) launcher: Launcher,
    pub(super) restart: Restart,
    pub(super) state: Arc<Mutex<State>>,
    pub(super) history: Arc<Mutex<History>>,
    pub(super) waker: Arc<Waker>,
}

impl Recovery {
    /// Runs until the waker is stopped.
    pub(super) fn run(self, first: Session) {
        let mut backoff = Backoff::default();
        let mut next = Some(first);
        while let Some(mut session) = next {
            let failure = session.watch(&self.waker);
            self.history.lock().process_id = None;
            backoff.note_end(failure.is_none() || session.was_of_use());

            if let Some(failure) = failure {
                self.history.lock().last_failure = Some(failure.clone());
                if self.restart == Restart::Never {
                    break;
                }
                log::warn!("{failure}. It is being replaced, and programs lose their devices");
                self.history.lock().recoveries += 1;
                self.state.lock().switch_to(Connection::new(&self.waker));
            }
            // The old child gives its memory back before the new one asks for any.
            drop(session);
            next = self.start_next(&mut backoff);
        }
        self.refuse_requests();
    }

    /// Tries until a child has started, or the waker is stopped.
    fn start_next(&self, backoff: &mut Backoff) -> Option<Session> {
        loop {
            self.waker.sleep(backoff.delay());
            if self.waker.is_stopping() {
                return None;
            }

            // After a failed start, requests are refused until a child is ready for them.
            let queued = self.state.lock().connection.clone();
            let is_refusing = queued.is_closed();
            let connection = if is_refusing {
                Connection::new(&self.waker)
            } else {
                queued
            };

            match Session::start(&self.launcher, connection, &self.waker) {
                Ok(session) => {
                    if is_refusing {
                        self.state.lock().switch_to(session.connection.clone());
                    }
                    self.history.lock().process_id = Some(session.process_id());
                    log::info!("the renderer has been replaced");
                    return Some(session);
                }
                Err(_) if self.waker.is_stopping() => return None,
                Err(error) => {
                    log::error!("the renderer cannot be replaced yet: {error}");
                    self.refuse_requests();
                    backoff.note_failed_start();
                }
            }
        }
    }

    fn refuse_requests(&self) {
        let closed = Connection::new(&self.waker);
        closed.close();
        self.state.lock().switch_to(closed);
    }
}
