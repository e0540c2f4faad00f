//! Where commands enter this crate, and the hot loop.
//!
//! There are two ways to run a command. The *fast* way takes the usual ones, which return nothing,
//! and keeps nothing for a reply or a log. A command that it cannot run has had no effect, and
//! takes the *long* way, which can reply, say why the command failed, and ask for a retry.

use despina_renderer::{Charge, Exhausted};
use despina_ring::{Attempt, CommandExecutor, Job, JobResult, ReplyStream, Stop};
use despina_wire::neptune::{Command, CommandType, ObjectId};

use crate::dxvk::Pool;
use crate::executor::Executor;
use crate::{calls, commands, recording_memory};

impl CommandExecutor for Executor {
    // This is not inlined, so that the loop and its table of calls are compiled once, in this
    // crate, with all the registers to themselves.
    #[inline(never)]
    fn run_fast<'a>(&mut self, mut stream: &'a [u32], end_of_turn: u64) -> &'a [u32] {
        for _ in self.command_count..end_of_turn {
            let Ok((command, rest)) = Command::split_first(stream) else {
                break;
            };
            if command.wants_reply() || !try_run_fast(self, command) {
                break;
            }
            stream = rest;
            self.command_count += 1;
        }
        stream
    }

    #[inline]
    fn run(
        &mut self,
        command: Command<'_>,
        replies: &mut ReplyStream,
        attempt: Attempt,
    ) -> Result<(), Stop> {
        self.objects.attempt = attempt;
        let outcome = if command.header.kind.is_transport() {
            commands::run(self, replies, command)
        } else {
            run_call(self, replies, command)
        };
        self.objects.attempt = Attempt::MayRetry;
        outcome
    }

    fn take_job(&mut self) -> Option<Job> {
        self.job.take()
    }

    fn set_job_result(&mut self, result: Option<JobResult>) {
        self.job_result = result;
    }

    #[inline]
    fn command_count(&self) -> u64 {
        self.command_count
    }

    #[inline]
    fn count_command(&mut self) {
        self.command_count += 1;
    }

    fn release(&mut self, id: ObjectId) {
        // The object is dropped last, after all else that refers to it.
        if let Some(_object) = self.objects.release(id) {
            self.queries.unregister(id);
            self.open_maps.remove_all_of(id);
        }
    }

    fn reserve(&self, bytes: u64) -> Result<Charge, Exhausted> {
        self.reserve_from(Pool::Heap, bytes)
    }

    #[inline]
    fn handle_gpu_loss(&mut self) {
        self.remove_devices_if_gpu_lost();
    }

    #[inline]
    fn housekeeping(&mut self) {
        self.do_housekeeping();
    }

    fn on_idle(&mut self) -> bool {
        self.blobs.forget_detached(&self.context.resources);
        for device in self.devices() {
            device.return_memory();
        }
        self.poll_queries()
    }
}

/// Returns whether the command ran.
#[inline(always)]
fn try_run_fast(executor: &mut Executor, command: Command<'_>) -> bool {
    if command.header.kind == CommandType::UPDATE {
        return commands::try_update_fast(executor, command);
    }
    let has_run = calls::dispatch_fast(executor, command);
    if has_run {
        recording_memory::charge_call(executor, command);
    }
    has_run
}

/// Runs a call the long way.
fn run_call(
    executor: &mut Executor,
    replies: &mut ReplyStream,
    command: Command<'_>,
) -> Result<(), Stop> {
    executor.objects.set_reply_wanted(command.wants_reply());
    calls::dispatch(executor, replies, command)?;
    recording_memory::charge_call(executor, command);
    executor.context.capture_command(command);
    Ok(())
}
