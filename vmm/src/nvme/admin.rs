//! Admin commands (chapter 5). None runs while I/O is under way, so a queue is never deleted under
//! a command.

use super::controller::Controller;
use super::events::Event;
use super::identify::{self, KELVIN};
use super::prp::Buffers;
use super::queues::{
    COMPLETION_SIZE, CompletionQueue, IO_QUEUES, MAX_ENTRIES, QueueId, SUBMISSION_SIZE,
    SubmissionQueue,
};
use super::spec::{Command, Outcome, Status, require};
use crate::registers::{bits, byte, join_halves};

const DELETE_SUBMISSION_QUEUE: u8 = 0x00;
const CREATE_SUBMISSION_QUEUE: u8 = 0x01;
const GET_LOG_PAGE: u8 = 0x02;
const DELETE_COMPLETION_QUEUE: u8 = 0x04;
const CREATE_COMPLETION_QUEUE: u8 = 0x05;
const IDENTIFY: u8 = 0x06;
const ABORT: u8 = 0x08;
const SET_FEATURES: u8 = 0x09;
const GET_FEATURES: u8 = 0x0a;
const REQUEST_EVENT: u8 = 0x0c;

const NOT_ABORTED: u32 = 1;

impl Controller {
    /// Returns nothing for a command that stays open.
    pub(super) fn administer(&mut self, command: &Command) -> Option<Outcome> {
        let queue = QueueId(bits(command.arguments[0], 0, 16));
        Some(match command.opcode {
            _ if command.flags != 0 => Err(Status::INVALID_FIELD),
            CREATE_SUBMISSION_QUEUE => self.create_submission_queue(queue, command),
            CREATE_COMPLETION_QUEUE => self.create_completion_queue(queue, command),
            DELETE_SUBMISSION_QUEUE | DELETE_COMPLETION_QUEUE if queue == QueueId::ADMIN => {
                Err(Status::INVALID_QUEUE_ID)
            }
            DELETE_SUBMISSION_QUEUE => self
                .session
                .submissions
                .remove(&queue)
                .map(|_| 0)
                .ok_or(Status::INVALID_QUEUE_ID),
            DELETE_COMPLETION_QUEUE => self.delete_completion_queue(queue),
            GET_LOG_PAGE => self.get_log_page(command),
            IDENTIFY => identify::identify(
                &self.drive,
                byte(command.arguments[0], 0),
                command.namespace,
            )
            .and_then(|page| self.reply(command, 4096, &page)),
            ABORT => Ok(NOT_ABORTED),
            SET_FEATURES => self.set_feature(command),
            GET_FEATURES => self.session.features.get(command),
            REQUEST_EVENT => Err(self.session.events.hold(*command).err()?),
            _ => Err(Status::INVALID_OPCODE),
        })
    }

    fn reply(&self, command: &Command, size: u64, bytes: &[u8]) -> Outcome {
        Buffers::new(&self.memory, command, size)?.fill(bytes);
        Ok(0)
    }

    /// The temperature never changes, so only a new setting can call for a warning.
    fn set_feature(&mut self, command: &Command) -> Outcome {
        let features = &mut self.session.features;
        let was_due = features.warns_of(KELVIN);
        let outcome = features.set(command);
        if !was_due && features.warns_of(KELVIN) {
            self.session.events.raise(Event::PastTemperatureThreshold);
        }
        outcome
    }

    fn get_log_page(&mut self, command: &Command) -> Outcome {
        const RETAIN_EVENT: u32 = 1 << 15;
        let [first, second, offset_low, offset_high, ..] = command.arguments;
        let page = identify::log(byte(first, 0), &self.totals, &self.session.features)?;
        require(offset_low.is_multiple_of(4), Status::INVALID_FIELD)?;
        let rest = usize::try_from(join_halves([offset_low, offset_high]))
            .ok()
            .and_then(|offset| page.get(offset..));
        let last_dword = u64::from(second << 16 | first >> 16);
        self.reply(
            command,
            4 * (last_dword + 1),
            rest.ok_or(Status::INVALID_FIELD)?,
        )?;
        if first & RETAIN_EVENT == 0 {
            self.session.events.clear(byte(first, 0));
        }
        Ok(0)
    }

    fn create_submission_queue(&mut self, id: QueueId, command: &Command) -> Outcome {
        let last_index = check_new_queue(id, self.session.submissions.contains_key(&id), command)?;
        let completions = QueueId(bits(command.arguments[1], 16, 16));
        require(
            (1..=IO_QUEUES).contains(&completions.0),
            Status::INVALID_QUEUE_ID,
        )?;
        require(
            self.session.completions.contains_key(&completions),
            Status::COMPLETION_QUEUE_INVALID,
        )?;
        require(
            1 << bits(self.configuration, 16, 4) == u16::from(SUBMISSION_SIZE),
            Status::INVALID_QUEUE_SIZE,
        )?;
        let queue = SubmissionQueue::new(&self.memory, command.prp[0], last_index, completions)?;
        self.session.submissions.insert(id, queue);
        Ok(0)
    }

    fn create_completion_queue(&mut self, id: QueueId, command: &Command) -> Outcome {
        let last_index = check_new_queue(id, self.session.completions.contains_key(&id), command)?;
        let vector =
            (bits(command.arguments[1], 1, 1) == 1).then_some(bits(command.arguments[1], 16, 16));
        require(
            vector.is_none_or(|vector| vector <= IO_QUEUES),
            Status::INVALID_INTERRUPT_VECTOR,
        )?;
        require(
            1 << bits(self.configuration, 20, 4) == u16::from(COMPLETION_SIZE),
            Status::INVALID_QUEUE_SIZE,
        )?;
        self.session.completions.insert(
            id,
            CompletionQueue::new(&self.memory, command.prp[0], last_index, vector)?,
        );
        Ok(0)
    }

    fn delete_completion_queue(&mut self, id: QueueId) -> Outcome {
        require(
            self.session
                .submissions
                .values()
                .all(|queue| queue.completions != id),
            Status::INVALID_QUEUE_DELETION,
        )?;
        self.session
            .completions
            .remove(&id)
            .map(|_| 0)
            .ok_or(Status::INVALID_QUEUE_ID)
    }
}

/// Returns the index of its last entry.
fn check_new_queue(id: QueueId, exists: bool, command: &Command) -> Result<u16, Status> {
    let (last_index, is_contiguous) = (
        bits(command.arguments[0], 16, 16),
        bits(command.arguments[1], 0, 1) == 1,
    );
    require(id.0 <= IO_QUEUES && !exists, Status::INVALID_QUEUE_ID)?;
    require(last_index < MAX_ENTRIES, Status::INVALID_QUEUE_SIZE)?;
    require(is_contiguous, Status::INVALID_FIELD).map(|()| last_index)
}
