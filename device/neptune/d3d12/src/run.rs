//! Where commands enter this crate, and the hot loop.

use despina_renderer::{Charge, Exhausted};
use despina_ring::{Attempt, CommandExecutor, Job, JobResult, ReplyStream, Stop};
use despina_wire::neptune::calls::is_recorded;
use despina_wire::neptune::transport::{Map, Unmap};
use despina_wire::neptune::{Command, CommandType, HResult, ObjectId, Reader};

use crate::executor::Executor;
use crate::{calls, commands};

impl Executor {
    /// Whether a command is for Direct3D 12: by its type, or else by the object that it names.
    pub fn takes(&self, command: Command<'_>) -> bool {
        let object = match command.header.kind {
            CommandType::CREATE_HEAP_FROM_SHMEM | CommandType::GATE_WAIT => return true,
            // Only Direct3D 11 maps with a device context.
            CommandType::MAP => {
                return Map::decode(command.body).is_ok_and(|map| map.context == ObjectId::NULL);
            }
            CommandType::UNMAP => {
                let unmap = Reader::new(command.body).plain::<Unmap>();
                return unmap.is_ok_and(|unmap| unmap.context == ObjectId::NULL);
            }
            CommandType::QUERY_INTERFACE
            | CommandType::UPDATE
            | CommandType::EXPORT_BLOB
            | CommandType::REGISTER_FENCE => command.header.object,
            kind => return kind.is_d3d12(),
        };
        self.objects.get(object).is_ok()
    }

    /// Whether the context has a Direct3D 12 device.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.device.is_some()
    }
}

impl CommandExecutor for Executor {
    /// Stores the calls at the front of the stream that go to one command list, with one copy.
    fn run_fast<'a>(&mut self, stream: &'a [u32], end_of_turn: u64) -> &'a [u32] {
        let mut list = None;
        let mut rest = stream;
        let mut count = self.command_count;
        while count < end_of_turn
            && let Ok((command, after)) = Command::split_first(rest)
            && is_recorded(command.header.kind)
            && !command.wants_reply()
            && *list.get_or_insert(command.header.object) == command.header.object
        {
            rest = after;
            count += 1;
        }

        let words = &stream[..stream.len() - rest.len()];
        if list.is_none_or(|list| self.record_commands(list, words).is_err()) {
            return stream;
        }
        self.command_count = count;
        rest
    }

    fn run(
        &mut self,
        command: Command<'_>,
        replies: &mut ReplyStream,
        attempt: Attempt,
    ) -> Result<(), Stop> {
        self.attempt = attempt;
        if command.header.kind.is_transport() {
            return commands::run(self, replies, command);
        }
        self.objects.table.set_reply_wanted(command.wants_reply());
        calls::dispatch(self, replies, command)?;
        self.context.capture_command(command);
        Ok(())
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
        if self.objects.table.release(id).is_none() {
            return;
        }
        if self.objects.is_empty() {
            self.busy_queues.clear();
            self.device = None;
            self.removed_reason = HResult::OK;
        } else if let Ok(device) = self.device() {
            device.free_released_resources_if_due();
        }
    }

    fn reserve(&self, bytes: u64) -> Result<Charge, Exhausted> {
        self.context.memory_budget.charge(bytes)
    }

    #[inline]
    fn handle_gpu_loss(&mut self) {
        if self
            .device()
            .is_ok_and(|device| device.library.timeline.is_lost())
        {
            self.remove_device(HResult::DEVICE_REMOVED);
        }
    }

    #[inline]
    fn housekeeping(&mut self) {
        self.handle_gpu_loss();
    }

    /// Fences are written when the GPU reaches them, so there is nothing to poll.
    fn on_idle(&mut self) -> bool {
        false
    }
}
