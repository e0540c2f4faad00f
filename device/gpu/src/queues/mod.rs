//! Takes requests off the virtqueues, and gives each exactly one reply.

mod ledger;
mod request;
mod served;

use std::sync::Arc;

use despina_renderer::guest_warn;
use despina_wire::gpu::{CONTROL_QUEUE, CURSOR_QUEUE};
use parking_lot::{Mutex, RwLock};
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;

pub use self::ledger::Ledger;
pub(crate) use self::request::{Request, Responder};
use self::served::{Broken, Reply, Served, Turn};

/// How the device gets the guest's attention. These are called from any thread, and must not call
/// the device.
pub trait Interrupt: Send + Sync {
    /// The device has put replies on this queue.
    fn queue_used(&self, queue: u16);

    /// The device's configuration space has changed.
    fn config_changed(&self);

    /// The driver has broken a queue, which is no longer served. The transport sets
    /// `DEVICE_NEEDS_RESET`.
    fn needs_reset(&self);
}

/// The way to the guest during one activation. Threads may hold it past a reset, but then it leads
/// nowhere.
pub(crate) struct Queues(RwLock<Option<Open>>);

struct Open {
    memory: GuestMemoryMmap,
    queues: [Mutex<Served>; 2],
    interrupt: Arc<dyn Interrupt>,
    /// No request is taken, and replies are held.
    is_suspended: bool,
}

impl Open {
    fn with_queue<T: Default>(
        &self,
        queue: u16,
        work: impl FnOnce(&mut Served) -> Result<T, Broken>,
    ) -> T {
        let served = &mut *self.queues[usize::from(queue)].lock();
        work(served).unwrap_or_else(|cause| {
            guest_warn!("the GPU needs a reset, as its driver broke a queue: {cause}");
            served.stop();
            self.interrupt.needs_reset();
            T::default()
        })
    }

    fn send_replies(&self, queue: u16) {
        if !self.is_suspended && self.with_queue(queue, |served| served.send_replies(&self.memory))
        {
            self.interrupt.queue_used(queue);
        }
    }
}

impl Queues {
    pub(crate) fn new(
        memory: GuestMemoryMmap,
        queues: [Queue; 2],
        interrupt: Arc<dyn Interrupt>,
        ledger: Option<&Ledger>,
    ) -> Self {
        let queues = queues.map(|queue| Mutex::new(Served::new(queue)));
        let open = Open {
            memory,
            queues,
            interrupt,
            is_suspended: false,
        };
        for queue in [CONTROL_QUEUE, CURSOR_QUEUE] {
            open.with_queue(queue, |served| {
                served.start(&open.memory, ledger.map(|ledger| ledger.page(queue)))
            });
        }
        Self(RwLock::new(Some(open)))
    }

    /// Waits for whoever is touching guest memory now, and lets nobody do so again.
    pub(crate) fn close(&self) {
        *self.0.write() = None;
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.read().is_some()
    }

    /// Returns each queue's next available index.
    pub(crate) fn suspend(&self) -> Option<[u16; 2]> {
        let mut guard = self.0.write();
        let open = guard.as_mut()?;
        open.is_suspended = true;
        Some(
            open.queues
                .each_mut()
                .map(|served| served.get_mut().next_available()),
        )
    }

    pub(crate) fn resume(&self, memory: GuestMemoryMmap) {
        if let Some(open) = &mut *self.0.write() {
            (open.memory, open.is_suspended) = (memory, false);
            [CONTROL_QUEUE, CURSOR_QUEUE]
                .into_iter()
                .for_each(|queue| open.send_replies(queue));
        }
    }

    /// Whether some request has been taken whose reply is not ready.
    pub(crate) fn has_work_under_way(&self) -> bool {
        self.0
            .read()
            .iter()
            .flat_map(|open| &open.queues)
            .any(|served| served.lock().has_work_under_way())
    }

    /// `access` must be brief, as a reset waits for it.
    pub(crate) fn with_memory<T>(&self, access: impl FnOnce(&GuestMemoryMmap) -> T) -> Option<T> {
        self.0.read().as_ref().map(|open| access(&open.memory))
    }

    pub(crate) fn signal_config_change(&self) {
        self.0
            .read()
            .iter()
            .for_each(|open| open.interrupt.config_changed());
    }

    pub(crate) fn has_request(&self, queue: u16) -> bool {
        let has_request =
            |open: &Open| open.with_queue(queue, |served| served.has_request(&open.memory));
        self.0
            .read()
            .as_ref()
            .is_some_and(|open| !open.is_suspended && has_request(open))
    }

    pub(crate) fn pop(self: &Arc<Self>, queue: u16) -> Option<Request> {
        let guard = self.0.read();
        let open = guard.as_ref().filter(|open| !open.is_suspended)?;
        let chain = open.with_queue(queue, |served| served.take(&open.memory))?;
        let next_turn = || open.queues[usize::from(queue)].lock().next_turn();
        Some(Request::read(
            chain,
            &open.memory,
            (self.clone(), queue),
            next_turn,
        ))
    }

    fn reply(&self, queue: u16, reply: Reply, turn: Option<Turn>) {
        if let Some(open) = &*self.0.read() {
            open.queues[usize::from(queue)]
                .lock()
                .add_reply(reply, turn);
            open.send_replies(queue);
        }
    }
}
