//! All that is under way between the parent and one child.
//!
//! A connection is made before its child is started, so that requests can queue for it. Closing it
//! answers every call, and a closed one answers each new call at once.

use std::collections::HashMap;
use std::fs::File;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use despina_renderer::{BlobId, Completion, ContextId, Storage};
use parking_lot::Mutex;

use super::cause::Cause;
use super::outbox::Outbox;
use super::process::PidFd;
use super::waker::Waker;
use crate::channel::{Channel, Packet, SharedFile};
use crate::protocol::{Answer, CallId, ImageFacts, LoanId, Request};

/// What is done with a call's answer.
type Callback = Box<dyn FnOnce(Answer, Option<File>) + Send>;

pub(super) struct Connection {
    /// `None` once the connection is closed.
    open: Mutex<Option<Open>>,
    /// Set once the child is ready.
    child: OnceLock<(Arc<Channel>, PidFd)>,
    next_id: AtomicU64,
    waker: Arc<Waker>,

    /// Held while an event is taken and acted on, so that events stay in order.
    pub(super) receiving: Mutex<()>,
    /// The images that the child's contexts offer as blobs.
    pub(super) exports: Mutex<HashMap<(ContextId, BlobId), ImageFacts>>,
    pub(super) awaits_pong: AtomicBool,
    pub(super) is_moving_image: AtomicBool,
    pub(super) has_given_pixels: AtomicBool,
}

#[derive(Default)]
struct Open {
    outbox: Outbox,
    calls: HashMap<CallId, Callback>,
    loans: HashMap<LoanId, Storage>,
    /// The first reason that anyone has found to replace the child.
    failure: Option<Cause>,
}

impl Connection {
    pub(super) fn new(waker: &Arc<Waker>) -> Arc<Self> {
        Arc::new(Self {
            open: Mutex::new(Some(Open::default())),
            child: OnceLock::new(),
            next_id: AtomicU64::new(0),
            waker: waker.clone(),
            receiving: Mutex::default(),
            exports: Mutex::default(),
            awaits_pong: AtomicBool::new(false),
            is_moving_image: AtomicBool::new(false),
            has_given_pixels: AtomicBool::new(false),
        })
    }

    /// Starts sending to a child that is ready.
    pub(super) fn connect(&self, channel: Arc<Channel>, pidfd: PidFd) {
        self.child.get_or_init(|| (channel.clone(), pidfd));
        if let Some(open) = &mut *self.open.lock() {
            open.outbox.open(channel);
        }
    }

    /// The socket, once the child is ready.
    pub(super) fn channel(&self) -> Option<&Channel> {
        self.child.get().map(|(channel, _)| &**channel)
    }

    /// Kills the child, and fails all calls.
    pub(super) fn close(&self) {
        let Some(open) = self.open.lock().take() else {
            return;
        };
        if let Some((_, pidfd)) = self.child.get() {
            pidfd.kill();
        }
        self.exports.lock().clear();
        self.waker.wake();

        // Fences on one timeline must retire in order.
        let mut calls = Vec::from_iter(open.calls);
        calls.sort_by_key(|(call, _)| call.0);
        for (_, callback) in calls {
            callback(Answer::Failed, None);
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.open.lock().is_none()
    }

    /// Asks the supervisor's thread to replace the child.
    pub(super) fn fail(&self, cause: Cause) {
        if let Some(open) = &mut *self.open.lock() {
            open.failure.get_or_insert(cause);
            self.waker.wake();
        }
    }

    pub(super) fn take_failure(&self) -> Option<Cause> {
        self.open.lock().as_mut()?.failure.take()
    }

    pub(super) fn send(&self, request: &Request) {
        self.send_with_file(request, None);
    }

    pub(super) fn send_with_file(&self, request: &Request, file: Option<SharedFile>) {
        let packet = Packet::new(request, file).map_err(Cause::from);
        self.with_outbox(|outbox| outbox.push(packet?));
    }

    /// Sends what has had to queue. Returns whether any of it is left.
    pub(super) fn flush(&self) -> bool {
        self.with_outbox(Outbox::flush)
    }

    fn with_outbox(&self, work: impl FnOnce(&mut Outbox) -> Result<(), Cause>) -> bool {
        let mut open = self.open.lock();
        // After one request has been lost, the child must see no later one.
        let Some(open) = open.as_mut().filter(|open| open.failure.is_none()) else {
            return false;
        };
        let was_empty = open.outbox.is_empty();
        open.failure = work(&mut open.outbox).err();

        let has_begun_to_queue = was_empty && !open.outbox.is_empty();
        if has_begun_to_queue || open.failure.is_some() {
            self.waker.wake();
        }
        !open.outbox.is_empty()
    }

    /// Makes a call, for the caller to send. `callback` runs exactly once, on any thread.
    pub(super) fn new_call(
        &self,
        callback: impl FnOnce(Answer, Option<File>) + Send + 'static,
    ) -> CallId {
        let call = CallId(self.next_id.fetch_add(1, Ordering::Relaxed));
        let mut open = self.open.lock();
        match &mut *open {
            Some(open) => drop(open.calls.insert(call, Box::new(callback))),
            None => {
                drop(open);
                callback(Answer::Failed, None);
            }
        }
        call
    }

    /// Makes a call whose answer is that of one of the guest's requests.
    pub(super) fn new_call_for(&self, done: Completion) -> CallId {
        self.new_call(|answer, _| {
            if !matches!(answer, Answer::Done) {
                done.fail();
            }
        })
    }

    pub(super) fn end_call(&self, call: CallId, answer: Answer, file: Option<File>) {
        if let Some(callback) = self.with_open(|open| open.calls.remove(&call)) {
            callback(answer, file);
        }
    }

    /// Keeps storage until the child returns it, so that the device goes on counting it.
    pub(super) fn lend(&self, storage: Storage) -> LoanId {
        let loan = LoanId(self.next_id.fetch_add(1, Ordering::Relaxed));
        // Dropping an image sends a request, so no storage is dropped under the lock.
        let mut storage = Some(storage);
        self.with_open(|open| open.loans.insert(loan, mem::take(&mut storage)?));
        loan
    }

    pub(super) fn lent(&self, loan: LoanId) -> Option<Storage> {
        self.with_open(|open| open.loans.get(&loan).cloned())
    }

    pub(super) fn end_loan(&self, loan: LoanId) {
        drop(self.with_open(|open| open.loans.remove(&loan)));
    }

    /// The size of the blobs that the child has mapped.
    pub(super) fn lent_bytes(&self) -> u64 {
        let size = |storage: &Storage| match storage {
            Storage::Memory(memory) => memory.size() as u64,
            _ => 0,
        };
        let total = self.with_open(|open| Some(open.loans.values().map(size).sum()));
        total.unwrap_or(0)
    }

    fn with_open<T>(&self, work: impl FnOnce(&mut Open) -> Option<T>) -> Option<T> {
        work(self.open.lock().as_mut()?)
    }
}
