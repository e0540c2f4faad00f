//! The child's way to tell its parent things.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use despina_renderer::{
    BlobId, Completion, ContextId, Error, Failure, Image, Monitor, Outcome, SharedRange,
};

use crate::channel::{Channel, Packet, SharedFile};
use crate::protocol::{Answer, CallId, Event, LoanId};

/// Sends events, from any thread.
#[derive(Clone)]
pub(super) struct Events(pub(super) Arc<Channel>);

impl Events {
    pub(super) fn send(&self, event: &Event) {
        self.send_with_file(event, None);
    }

    pub(super) fn send_with_file(&self, event: &Event, file: Option<SharedFile>) {
        // If the parent has gone, this process is about to end.
        let _ = Packet::new(event, file).and_then(|packet| self.0.send(&packet));
    }

    pub(super) fn answer(&self, call: CallId, result: Result<Answer, Error>) {
        let answer = match result {
            Ok(answer) => answer,
            Err(Error::Timeout) => Answer::TimedOut,
            Err(error) => Answer::Error(error.to_string()),
        };
        self.send(&Event::Answer(call, answer));
    }

    /// A completion that answers the call, if the parent waits for one.
    pub(super) fn completion(&self, call: Option<CallId>) -> Completion {
        let events = self.clone();
        Completion::new(move |outcome| {
            let answer = match outcome {
                Outcome::Done => Answer::Done,
                Outcome::Failed => Answer::Failed,
            };
            if let Some(call) = call {
                events.answer(call, Ok(answer));
            }
        })
    }

    pub(super) fn borrow(&self, id: LoanId) -> Loan {
        Loan {
            id,
            events: self.clone(),
        }
    }
}

/// Something of the parent's, which is returned when this is dropped.
pub(super) struct Loan {
    pub(super) id: LoanId,
    events: Events,
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.events.send(&Event::Returned(self.id));
    }
}

/// Passes on what the renderers report.
pub(super) struct ParentMonitor {
    pub(super) events: Events,
    /// A word that the parent reads once this process has ended.
    pub(super) running_context: SharedRange,
}

impl Monitor for ParentMonitor {
    fn report(&self, failure: Failure) {
        self.events.send(&Event::Failed(failure));
        // The parent ends this process, and tells the guest.
        loop {
            thread::park();
        }
    }

    fn note_running(&self, context: ContextId) {
        // A store would take the cache line from the other rings' threads.
        if let Some(word) = self.running_context.atomic::<AtomicU32>(0)
            && word.load(Ordering::Relaxed) != context.0
        {
            word.store(context.0, Ordering::Relaxed);
        }
    }

    fn note_export(&self, context: ContextId, blob: BlobId, image: &Image) {
        self.events.send(&Event::Exported {
            context,
            blob,
            image: image.into(),
        });
    }
}
