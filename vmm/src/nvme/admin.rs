//! The admin commands (chapter 5). None runs while I/O is in flight, so a queue is never deleted
//! under a command.

use vm_memory::GuestMemoryMmap;

use super::drive::NvmeDrive;
use super::events::{AsyncEvents, Event};
use super::features::Features;
use super::identify::identify;
use super::io::Statistics;
use super::limits::{IO_QUEUES, MAX_QUEUE_ENTRIES};
use super::log_pages::log_page;
use super::prp::DataBuffers;
use super::queues::{CompletionQueue, QueueId, Queues, SubmissionQueue};
use super::shadow::ShadowDoorbells;
use super::spec::command::{
    Command, CompletionQueueCdw11, LogPageCdw10, LogPageCdw11, QueueCdw10, SubmissionQueueCdw11,
    admin_opcode,
};
use super::spec::completion::{COMPLETION_SIZE, CommandResult, NOT_ABORTED, Status};
use super::spec::identify::IDENTIFY_SIZE;
use super::spec::registers::Configuration;
use crate::registers::join_halves;

/// The parts of the controller that an admin command reads or changes.
pub(super) struct AdminContext<'a> {
    pub(super) drive: &'a NvmeDrive,
    pub(super) memory: &'a GuestMemoryMmap,
    pub(super) configuration: Configuration,
    pub(super) statistics: &'a Statistics,
    pub(super) queues: &'a mut Queues,
    pub(super) features: &'a mut Features,
    pub(super) events: &'a mut AsyncEvents,
}

impl AdminContext<'_> {
    /// Runs a command. Returns `None` if the command stays outstanding.
    pub(super) fn run(&mut self, command: &Command) -> Option<CommandResult> {
        if command.flags != 0 {
            return Some(Err(Status::INVALID_FIELD));
        }

        let result = match command.opcode {
            admin_opcode::CREATE_SUBMISSION_QUEUE => self.create_submission_queue(command),
            admin_opcode::CREATE_COMPLETION_QUEUE => self.create_completion_queue(command),
            admin_opcode::DELETE_SUBMISSION_QUEUE => self.delete_submission_queue(command),
            admin_opcode::DELETE_COMPLETION_QUEUE => self.delete_completion_queue(command),
            admin_opcode::GET_LOG_PAGE => self.get_log_page(command),
            admin_opcode::IDENTIFY => self.identify(command),
            admin_opcode::DOORBELL_BUFFER_CONFIG => self.configure_shadow_doorbells(command),
            admin_opcode::ABORT => Ok(NOT_ABORTED),
            admin_opcode::SET_FEATURES => self.set_features(command),
            admin_opcode::GET_FEATURES => self.features.get(command),
            admin_opcode::ASYNC_EVENT_REQUEST => match self.events.add_request(*command) {
                Ok(()) => return None,
                Err(status) => Err(status),
            },
            _ => Err(Status::INVALID_OPCODE),
        };
        Some(result)
    }

    fn identify(&self, command: &Command) -> CommandResult {
        let data = identify(self.drive, command)?;
        DataBuffers::new(self.memory, command, IDENTIFY_SIZE as u64)?.fill(&data);
        Ok(0)
    }

    fn configure_shadow_doorbells(&mut self, command: &Command) -> CommandResult {
        let shadows = ShadowDoorbells::new(self.memory, command)?;
        self.queues.use_shadows(self.memory, shadows);
        Ok(0)
    }

    fn set_features(&mut self, command: &Command) -> CommandResult {
        // The temperature never changes, so only a new setting can call for a warning.
        let was_due = self.features.is_temperature_event_due();
        let result = self.features.set(command);
        if !was_due && self.features.is_temperature_event_due() {
            self.events.raise(Event::TemperatureThreshold);
        }
        result
    }

    fn get_log_page(&mut self, command: &Command) -> CommandResult {
        let cdw10 = LogPageCdw10::from(command.cdw10);
        let cdw11 = LogPageCdw11::from(command.cdw11);
        let page = log_page(cdw10.log_page_id(), self.statistics, self.features)?;

        let offset = join_halves([command.cdw12, command.cdw13]);
        let offset = usize::try_from(offset).map_err(|_| Status::INVALID_FIELD)?;
        if !offset.is_multiple_of(4) || offset > page.len() {
            return Err(Status::INVALID_FIELD);
        }

        let last_dword = u64::from(cdw11.dwords_upper()) << 16 | u64::from(cdw10.dwords_lower());
        DataBuffers::new(self.memory, command, 4 * (last_dword + 1))?.fill(&page[offset..]);

        if !cdw10.retain_async_event() {
            self.events.clear(cdw10.log_page_id());
        }
        Ok(0)
    }

    fn create_submission_queue(&mut self, command: &Command) -> CommandResult {
        let cdw10 = QueueCdw10::from(command.cdw10);
        let cdw11 = SubmissionQueueCdw11::from(command.cdw11);
        let id = QueueId(cdw10.queue_id());
        if self.queues.submission.contains_key(&id) {
            return Err(Status::INVALID_QUEUE_ID);
        }
        check_new_queue(cdw10, cdw11.physically_contiguous())?;

        let completion_queue = QueueId(cdw11.completion_queue_id());
        if !(1..=IO_QUEUES).contains(&completion_queue.0) {
            return Err(Status::INVALID_QUEUE_ID);
        }
        if !self.queues.completion.contains_key(&completion_queue) {
            return Err(Status::COMPLETION_QUEUE_INVALID);
        }
        if 1 << self.configuration.io_submission_entry_size() != size_of::<Command>() {
            return Err(Status::INVALID_QUEUE_SIZE);
        }

        let last_index = cdw10.queue_size();
        let queue = SubmissionQueue::new(self.memory, command.prp1, last_index, completion_queue)?;
        self.queues.submission.insert(id, queue);
        self.queues.start_tail_shadow(self.memory, id);
        Ok(0)
    }

    fn create_completion_queue(&mut self, command: &Command) -> CommandResult {
        let cdw10 = QueueCdw10::from(command.cdw10);
        let cdw11 = CompletionQueueCdw11::from(command.cdw11);
        let id = QueueId(cdw10.queue_id());
        if self.queues.completion.contains_key(&id) {
            return Err(Status::INVALID_QUEUE_ID);
        }
        check_new_queue(cdw10, cdw11.physically_contiguous())?;

        let vector = cdw11
            .interrupts_enabled()
            .then_some(cdw11.interrupt_vector());
        if vector.is_some_and(|vector| vector > IO_QUEUES) {
            return Err(Status::INVALID_INTERRUPT_VECTOR);
        }
        if 1 << self.configuration.io_completion_entry_size() != COMPLETION_SIZE {
            return Err(Status::INVALID_QUEUE_SIZE);
        }

        let queue = CompletionQueue::new(self.memory, command.prp1, cdw10.queue_size(), vector)?;
        self.queues.completion.insert(id, queue);
        self.queues.start_head_shadow(self.memory, id);
        Ok(0)
    }

    fn delete_submission_queue(&mut self, command: &Command) -> CommandResult {
        let id = queue_to_delete(command)?;
        match self.queues.submission.remove(&id) {
            Some(_) => Ok(0),
            None => Err(Status::INVALID_QUEUE_ID),
        }
    }

    fn delete_completion_queue(&mut self, command: &Command) -> CommandResult {
        let id = queue_to_delete(command)?;
        let mut submission_queues = self.queues.submission.values();
        if submission_queues.any(|queue| queue.completion_queue == id) {
            return Err(Status::INVALID_QUEUE_DELETION);
        }

        match self.queues.completion.remove(&id) {
            Some(_) => Ok(0),
            None => Err(Status::INVALID_QUEUE_ID),
        }
    }
}

/// Makes the checks that both kinds of queue share.
fn check_new_queue(cdw10: QueueCdw10, is_contiguous: bool) -> Result<(), Status> {
    if cdw10.queue_id() > IO_QUEUES {
        return Err(Status::INVALID_QUEUE_ID);
    }
    if cdw10.queue_size() >= MAX_QUEUE_ENTRIES {
        return Err(Status::INVALID_QUEUE_SIZE);
    }
    if !is_contiguous {
        return Err(Status::INVALID_FIELD);
    }
    Ok(())
}

fn queue_to_delete(command: &Command) -> Result<QueueId, Status> {
    match QueueId(QueueCdw10::from(command.cdw10).queue_id()) {
        QueueId::ADMIN => Err(Status::INVALID_QUEUE_ID),
        id => Ok(id),
    }
}
