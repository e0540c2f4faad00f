//! How a renderer answers a request without knowing of virtqueues.

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Failed,
}

/// Answers a request when it is dropped, on whichever thread that is.
///
/// Guest drivers never recover from a lost reply. With this type, every path answers, and none
/// answers twice.
#[must_use = "dropping it answers the request at once"]
pub struct Completion {
    answer: Option<Box<dyn FnOnce(Outcome) + Send>>,
    outcome: Outcome,
}

impl Completion {
    /// A completion that calls `answer` exactly once.
    pub fn new(answer: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self {
            answer: Some(Box::new(answer)),
            outcome: Outcome::Done,
        }
    }

    /// Answers the request now, with an error.
    pub fn fail(mut self) {
        self.outcome = Outcome::Failed;
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if let Some(answer) = self.answer.take() {
            answer(self.outcome);
        }
    }
}
