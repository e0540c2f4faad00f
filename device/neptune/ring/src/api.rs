//! The two traits through which the transport reaches a graphics API.
//!
//! The transport is generic over them, so no call from a ring to an API is dispatched dynamically.

use std::any::Any;
use std::sync::Arc;

use despina_renderer::{Charge, Exhausted, PendingWork};
use despina_wire::neptune::ring::Workarounds;
use despina_wire::neptune::{Command, ObjectId};

use crate::context::Context;
use crate::error::Stop;
use crate::replies::ReplyStream;

/// A graphics API, as far as all contexts share it.
///
/// Several APIs can serve the same contexts. The type that joins them implements this trait and
/// [`CommandExecutor`] by passing each command to the API that has its interface number, or its
/// object, and everything else to all of them.
pub trait Api: Send + Sync + 'static {
    /// The API's state in one context.
    type Executor: CommandExecutor;

    /// What the log calls the library that implements the API.
    const LIBRARY_NAME: &'static str;

    /// How the guest's driver is to rewrite its shaders for that library.
    const WORKAROUNDS: Workarounds;

    /// Called on the device's control thread when a context gets its first commands, so it must not
    /// wait.
    fn new_executor(&self, context: Arc<Context>) -> Self::Executor;

    /// What the GPU has yet to do. The watchdog calls this on each tick, which is also when a loss
    /// of the GPU is found out.
    fn gpu_work(&self) -> GpuWork;

    /// Whether the GPU is software, which shares the process's CPU time and memory.
    fn draws_on_cpu(&self) -> bool;

    /// Whether the GPU is known to be lost. It never comes back.
    fn is_gpu_lost(&self) -> bool;

    /// Treats the GPU as lost from now on, because it has hung.
    fn abandon_gpu(&self);
}

/// The oldest work at each of two stages on its way to the GPU.
#[derive(Clone, Copy, Default)]
pub struct GpuWork {
    /// What the API's library has been told to flush, but has not yet given to the GPU.
    pub unqueued: Option<PendingWork>,
    /// What the GPU is working on.
    pub unfinished: Option<PendingWork>,
}

/// The slow part of a command, which needs nothing that the execution lock guards. It is given the
/// command again.
pub type Job = Box<dyn FnOnce(Command<'_>) -> JobResult + Send>;

/// What a [`Job`] returns to its executor.
pub type JobResult = Box<dyn Any + Send>;

/// Whether a command may still be put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// The command may stop with [`Stop::TooEarly`], and is then run again.
    MayRetry,
    /// The command has waited long enough, and must now run or fail.
    Last,
}

/// Owns one context's objects, and runs its commands on them.
///
/// Every method is called with the context's execution lock held, from whichever thread has
/// commands. A *batch* is the commands that a thread has in hand, and a *turn* is as many of those
/// as it runs before other threads may have the lock.
///
/// Dropping an executor frees its objects, and may wait for the GPU.
pub trait CommandExecutor: Send + 'static {
    /// Runs the commands at the front of `stream` that need no reply, no log and no wait, and
    /// returns the rest. This is the hot loop.
    ///
    /// It counts each command that it runs, and stops when [`Self::command_count`] reaches
    /// `end_of_turn`. It may stop at any other command, if it leaves that without effect: the
    /// transport then gives that one to [`Self::run`].
    fn run_fast<'a>(&mut self, stream: &'a [u32], end_of_turn: u64) -> &'a [u32];

    /// Runs one call, or one transport command that concerns an object's contents. It also writes
    /// the reply, and gives the command to the context's capture.
    fn run(
        &mut self,
        command: Command<'_>,
        replies: &mut ReplyStream,
        attempt: Attempt,
    ) -> Result<(), Stop>;

    /// Takes the job for which [`Self::run`] has just stopped with [`Stop::HasJob`]. The transport
    /// runs it without the lock, so that the context's other rings can go on.
    fn take_job(&mut self) -> Option<Job>;

    /// Sets, or with `None` clears, the result of that job. While it is set, [`Self::run`] is given
    /// the same command once more.
    fn set_job_result(&mut self, result: Option<JobResult>);

    /// How many commands the context has run. An executor may count a costly one as many.
    fn command_count(&self) -> u64;

    /// Counts a command that did not go through [`Self::run_fast`].
    fn count_command(&mut self);

    /// Undoes one registration of an object's id. The other rings have finished with it.
    fn release(&mut self, id: ObjectId);

    /// Charges the context for host memory, after freeing what it can if there is no room.
    fn reserve(&self, bytes: u64) -> Result<Charge, Exhausted>;

    /// If the GPU has been lost, makes sure that no later command waits for it, and calls
    /// [`Context::acknowledge_gpu_loss`]. Called before and after each batch.
    fn handle_gpu_loss(&mut self);

    /// Does what cannot wait for the end of a long batch. Called after each turn.
    fn housekeeping(&mut self);

    /// Does what is due when a thread has nothing more to run, or is about to wait.
    ///
    /// Returns whether the guest awaits *feedback*: a result that is written to shared memory once
    /// the GPU has it. For as long as it does, an idle ring calls this again and again.
    fn on_idle(&mut self) -> bool;
}
