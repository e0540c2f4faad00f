//! Runs the slow part of a command while the context's other rings go on.
//!
//! A command that starts a job stops with [`CallError::HasJob`], having had no effect. The transport
//! runs the job without the execution lock, and then runs the command again, which finds the result.

use despina_ring::{Attempt, CallError};
use despina_wire::neptune::Command;

use crate::executor::Executor;

impl Executor {
    /// Whether a job is possible, and would help any other ring.
    pub(crate) fn can_start_job(&self) -> bool {
        self.objects.attempt == Attempt::MayRetry && self.context.has_several_rings()
    }

    /// Returns the error with which the command must stop.
    pub(crate) fn start_job<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(Command<'_>) -> T + Send + 'static,
    ) -> CallError {
        self.job = Some(Box::new(|command| Box::new(work(command))));
        CallError::HasJob
    }

    /// The result of the running command's job, if that has run.
    pub(crate) fn take_job_result<T: 'static>(&mut self) -> Option<T> {
        let result = self.job_result.take()?.downcast().ok()?;
        Some(*result)
    }

    /// Does the work as a job if that would help, and otherwise here.
    pub(crate) fn run_unlocked<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, CallError> {
        if let Some(result) = self.take_job_result() {
            Ok(result)
        } else if self.can_start_job() {
            Err(self.start_job(|_| work()))
        } else {
            Ok(work())
        }
    }
}
