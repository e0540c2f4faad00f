//! The controller's registers (chapter 3), and which command runs next.

use std::collections::BTreeMap;
use std::sync::Arc;

use despina_renderer::guest_warn;
use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;

use super::NvmeDrive;
use super::events::{Event, Events};
use super::features::Features;
use super::io::Totals;
use super::queues::{CompletionQueue, MAX_ENTRIES, QueueId, SubmissionQueue};
use super::spec::{Command, Outcome, Status, VERSION, require};
use crate::pci::Interrupts;
use crate::registers::{bits, dword_index, flag, join_halves};

const CAPABILITIES: u64 = 0x00;
const CAPABILITIES_HIGH: u64 = 0x04;
const VERSION_REGISTER: u64 = 0x08;
const MASK_SET: u64 = 0x0c;
const MASK_CLEAR: u64 = 0x10;
const CONFIGURATION: u64 = 0x14;
const STATUS: u64 = 0x1c;
/// The admin queues' sizes, and the halves of their two addresses.
const ADMIN_QUEUES: u64 = 0x24;
const ADMIN_QUEUES_END: u64 = 0x38;
const DOORBELLS: u64 = 0x1000;

const ENABLE: u32 = 1;
const SHUTDOWN_NOTIFICATION: u32 = 3 << 14;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Disabled,
    Ready,
    /// The guest waits for commands under way to leave its memory alone.
    Resetting,
    /// It was enabled with settings that cannot work, or could not flush as it shut down.
    Failed,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Shutdown {
    #[default]
    None,
    Requested,
    Flushing,
    Complete,
}

/// All that a reset forgets.
#[derive(Default)]
pub(super) struct Session {
    phase: Phase,
    shutdown: Shutdown,
    interrupt_mask: u32,
    pub(super) submissions: BTreeMap<QueueId, SubmissionQueue>,
    pub(super) completions: BTreeMap<QueueId, CompletionQueue>,
    pub(super) features: Features,
    pub(super) events: Events,
}

/// What is done with no lock held.
pub(super) enum Work {
    Io(QueueId, Command),
    FinalFlush,
}

pub(super) struct Controller {
    pub(super) drive: NvmeDrive,
    pub(super) memory: GuestMemoryMmap,
    pub(super) session: Session,
    pub(super) totals: Totals,
    interrupts: Arc<Mutex<Interrupts>>,
    pub(super) is_bus_master: bool,
    pub(super) configuration: u32,
    admin_queues: [u32; 5],
    /// How much work has been handed out and is not finished.
    under_way: usize,
    last_served: QueueId,
}

impl Controller {
    pub(super) fn new(
        drive: NvmeDrive,
        memory: GuestMemoryMmap,
        interrupts: Arc<Mutex<Interrupts>>,
    ) -> Self {
        let (session, totals, last_served) =
            (Session::default(), Totals::default(), QueueId::ADMIN);
        Self {
            drive,
            memory,
            session,
            totals,
            interrupts,
            is_bus_master: false,
            configuration: 0,
            admin_queues: [0; _],
            under_way: 0,
            last_served,
        }
    }

    pub(super) fn read(&self, register: u64) -> u32 {
        const CONTIGUOUS_QUEUES: u32 = 1 << 16;
        /// In half seconds. A reset waits for the host's disk.
        const TIMEOUT: u32 = 120 << 24;
        const NVM_COMMAND_SET: u32 = 1 << 5;
        match register {
            CAPABILITIES => TIMEOUT | CONTIGUOUS_QUEUES | u32::from(MAX_ENTRIES - 1),
            CAPABILITIES_HIGH => NVM_COMMAND_SET,
            VERSION_REGISTER => VERSION,
            MASK_SET | MASK_CLEAR => self.session.interrupt_mask,
            CONFIGURATION => self.configuration,
            STATUS => {
                let health = match self.session.phase {
                    Phase::Disabled => 0,
                    Phase::Ready | Phase::Resetting => 1,
                    Phase::Failed => 2,
                };
                let shutdown = match self.session.shutdown {
                    Shutdown::None => 0,
                    Shutdown::Requested | Shutdown::Flushing => 1,
                    Shutdown::Complete => 2,
                };
                shutdown << 2 | health
            }
            ADMIN_QUEUES..ADMIN_QUEUES_END => {
                self.admin_queues[dword_index(register - ADMIN_QUEUES)]
            }
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, register: u64, value: u32) {
        match register {
            MASK_SET => self.session.interrupt_mask |= value,
            MASK_CLEAR => self.session.interrupt_mask &= !value,
            CONFIGURATION => self.configure(value),
            ADMIN_QUEUES..ADMIN_QUEUES_END => {
                self.admin_queues[dword_index(register - ADMIN_QUEUES)] = value
            }
            DOORBELLS.. => self.ring_doorbell(register - DOORBELLS, bits(value, 0, 16)),
            _ => {}
        }
        self.update_line();
    }

    fn configure(&mut self, value: u32) {
        let before = std::mem::replace(&mut self.configuration, value);
        if before & ENABLE != 0 && value & ENABLE == 0 {
            self.session.phase = Phase::Resetting;
        }
        self.settle();
        if value & SHUTDOWN_NOTIFICATION != 0 && before & SHUTDOWN_NOTIFICATION == 0 {
            self.session.shutdown = Shutdown::Requested;
        }
    }

    /// Follows the enable bit, as far as the work under way allows.
    fn settle(&mut self) {
        if self.session.phase == Phase::Resetting && self.under_way == 0 {
            // A driver may ask for a shutdown and a reset in one write.
            let shutdown = flag(
                self.session.shutdown == Shutdown::Requested,
                Shutdown::Requested,
            );
            self.session = Session {
                shutdown,
                ..Session::default()
            };
            self.interrupts.lock().cancel();
        }
        if self.session.phase == Phase::Disabled && self.configuration & ENABLE != 0 {
            let phase = if self.create_admin_queues().is_ok() {
                Phase::Ready
            } else {
                Phase::Failed
            };
            (self.session.phase, self.session.shutdown) = (phase, Shutdown::None);
        }
    }

    fn create_admin_queues(&mut self) -> Result<(), Status> {
        let [
            sizes,
            submission_low,
            submission_high,
            completion_low,
            completion_high,
        ] = self.admin_queues;
        // The command set, the page size and the arbitration each have one choice.
        require(bits(self.configuration, 4, 10) == 0, Status::INVALID_FIELD)?;
        let (memory, admin) = (&self.memory, QueueId::ADMIN);
        let submissions = SubmissionQueue::new(
            memory,
            join_halves([submission_low, submission_high]),
            bits(sizes, 0, 12),
            admin,
        )?;
        let completions = CompletionQueue::new(
            memory,
            join_halves([completion_low, completion_high]),
            bits(sizes, 16, 12),
            Some(0),
        )?;
        self.session.submissions.insert(admin, submissions);
        self.session.completions.insert(admin, completions);
        Ok(())
    }

    fn ring_doorbell(&mut self, offset: u64, index: u16) {
        let id = QueueId((offset / 8).try_into().unwrap_or(u16::MAX));
        let has_moved = if offset.is_multiple_of(8) {
            self.session
                .submissions
                .get_mut(&id)
                .map(|queue| queue.fill_to(index))
        } else {
            self.session
                .completions
                .get_mut(&id)
                .map(|queue| queue.consume_to(index))
        };
        if has_moved != Some(true) && self.session.phase == Phase::Ready {
            guest_warn!("NVMe queue {} cannot move to entry {index}", id.0);
            self.session
                .events
                .raise(has_moved.map_or(Event::NoSuchDoorbell, |_| Event::BadDoorbellValue));
        }
    }

    /// Under MSI-X too, so that the line is right as soon as that is turned off.
    fn update_line(&self) {
        let has_news = |queue: &CompletionQueue| queue.vector.is_some() && queue.ring.len() != 0;
        let is_wanted =
            self.session.interrupt_mask & 1 == 0 && self.session.completions.values().any(has_news);
        self.interrupts.lock().set_intx(is_wanted);
    }

    fn is_serving(&self) -> bool {
        self.is_bus_master
            && (self.session.phase, self.session.shutdown) == (Phase::Ready, Shutdown::None)
    }

    fn can_report_event(&self) -> bool {
        self.is_serving()
            && self.session.events.can_report()
            && self.session.completions[&QueueId::ADMIN].has_room()
    }

    /// The queue whose command is next. The admin queue goes first, and the others take turns.
    fn next_queue(&self) -> Option<QueueId> {
        if !self.is_serving() {
            return None;
        }
        let Session {
            submissions,
            completions,
            ..
        } = &self.session;
        let can_start = |queue: &SubmissionQueue| {
            queue.ring.len() != 0 && completions[&queue.completions].has_room()
        };
        if can_start(&submissions[&QueueId::ADMIN]) {
            return (self.under_way == 0).then_some(QueueId::ADMIN);
        }
        let next = QueueId(self.last_served.0 + 1);
        submissions
            .range(next..)
            .chain(submissions.range(..next))
            .find(|(_, queue)| can_start(queue))
            .map(|(id, _)| *id)
    }

    fn is_due_to_flush(&self) -> bool {
        self.session.shutdown == Shutdown::Requested && self.under_way == 0
    }

    pub(super) fn has_work(&self) -> bool {
        self.is_due_to_flush() || self.can_report_event() || self.next_queue().is_some()
    }

    /// Runs an admin command at once. Any other work is the caller's to do, and to
    /// [`finish`](Self::finish).
    pub(super) fn take_work(&mut self) -> Option<Work> {
        if self.is_due_to_flush() {
            (self.session.shutdown, self.under_way) = (Shutdown::Flushing, 1);
            return Some(Work::FinalFlush);
        }
        if self.can_report_event() {
            let (request, event) = self.session.events.report()?;
            self.complete(QueueId::ADMIN, &request, Ok(event));
            return None;
        }
        let id = self.next_queue()?;
        let queue = self.session.submissions.get_mut(&id)?;
        let command = queue.pop(&self.memory);
        if id == QueueId::ADMIN {
            let outcome = self.administer(&command)?;
            self.complete(id, &command, outcome);
            return None;
        }
        self.session
            .completions
            .get_mut(&queue.completions)?
            .promised += 1;
        (self.last_served, self.under_way) = (id, self.under_way + 1);
        Some(Work::Io(id, command))
    }

    pub(super) fn finish(&mut self, work: Work, outcome: Result<(), Status>) {
        self.under_way -= 1;
        match work {
            Work::Io(id, command) if self.session.phase == Phase::Ready => {
                if outcome.is_ok() {
                    self.totals.count(&command);
                }
                self.complete(id, &command, outcome.map(|()| 0));
            }
            Work::FinalFlush if self.session.shutdown == Shutdown::Flushing => {
                self.session.shutdown = Shutdown::Complete;
                // A shutdown has no status of its own with which to say that data was not saved.
                if outcome.is_err() && self.session.phase == Phase::Ready {
                    self.session.phase = Phase::Failed;
                }
            }
            _ => {}
        }
        self.settle();
    }

    fn complete(&mut self, id: QueueId, command: &Command, outcome: Outcome) {
        if let Err(status) = outcome {
            log::debug!("NVMe queue {}: {command:x?} fails with {status:x?}", id.0);
        }
        let submissions = &self.session.submissions[&id];
        let queue = self
            .session
            .completions
            .get_mut(&submissions.completions)
            .expect("it outlives its users");
        queue.promised -= u16::from(id != QueueId::ADMIN);
        queue.push(
            &self.memory,
            (id, submissions.ring.head),
            command.id,
            outcome,
        );
        if let Some(vector) = queue.vector {
            let mut interrupts = self.interrupts.lock();
            if interrupts.uses_msix() {
                interrupts.send(vector);
            }
        }
        self.update_line();
    }
}
