//! One device that is served by the child for as long as it lives, and then by a fallback device in
//! this process.

use std::io;
use std::mem::offset_of;
use std::sync::Arc;

use despina_gpu::{DisplaySize, Gpu, Interrupt, Picture, Usage};
use despina_wire::gpu::{CONTROL_QUEUE, CURSOR_QUEUE, Config};
use parking_lot::Mutex;
use virtio_queue::Queue;

use super::child::{Child, PidFd};
use super::config_cache::ConfigCache;
use super::front_end::Activation;
use super::notifications::Notifications;

/// The child and its fallback.
///
/// `read_config` and `start_clearing_events` run on a vCPU's thread, and never take the child's
/// lock. The other methods may wait for the child.
pub(super) struct Failover {
    /// This lock is held while the child is waited for. It is taken before `config`.
    state: Mutex<State>,
    /// `None` once the fallback has taken over, and answers for itself.
    config: Mutex<Option<ConfigCache>>,
    pub(super) notifications: Arc<Notifications>,
    /// A 2D device, which is idle until the child ends.
    fallback: Gpu,
}

struct State {
    child: Option<Child>,
    /// What the fallback needs to take over. `Some` between the child's activation and its reset.
    activation: Option<Activation>,
}

impl Failover {
    pub(super) fn new(
        mut child: Child,
        fallback: Gpu,
        notifications: Arc<Notifications>,
    ) -> io::Result<Self> {
        let config = child.front_end.get_config()?;
        Ok(Self {
            state: Mutex::new(State {
                child: Some(child),
                activation: None,
            }),
            config: Mutex::new(Some(ConfigCache::new(config))),
            notifications,
            fallback,
        })
    }

    pub(super) fn read_config(&self, offset: usize, data: &mut [u8]) {
        match &*self.config.lock() {
            Some(cache) => cache.read(offset, data),
            None => self.fallback.read_config(offset, data),
        }
    }

    /// Clears events as far as the driver can see. Returns whether
    /// [`Failover::finish_clearing_events`] must follow.
    pub(super) fn start_clearing_events(&self, events: u32) -> bool {
        if let Some(cache) = &mut *self.config.lock() {
            return cache.start_clear(events);
        }
        self.clear_fallback_events(events);
        false
    }

    /// Tells the child of events that the driver has cleared.
    pub(super) fn finish_clearing_events(&self, events: u32) {
        let mut state = self.state.lock();
        let Some(reply) = self.ask_child(&mut state, |child| child.clear_events(events)) else {
            self.clear_fallback_events(events);
            return;
        };

        if let Some(cache) = &mut *self.config.lock() {
            cache.finish_clear(reply.events_read);
        }
        if reply.wants_interrupt() {
            self.notifications.config_changed();
        }
    }

    fn clear_fallback_events(&self, events: u32) {
        let offset = offset_of!(Config, events_clear);
        self.fallback.write_config(offset, &events.to_le_bytes());
    }

    pub(super) fn set_display_size(&self, size: DisplaySize) {
        // The fallback must know the size in case it takes over, and it also applies the limits.
        self.fallback.set_display_size(size);
        let size = self.fallback.display_size();

        let mut state = self.state.lock();
        let Some(reply) = self.ask_child(&mut state, |child| child.resize(size)) else {
            return;
        };
        let is_visible = match &mut *self.config.lock() {
            Some(cache) => cache.finish_resize(reply.events_read),
            None => false,
        };
        if is_visible && reply.wants_interrupt() {
            self.notifications.config_changed();
        }
    }

    pub(super) fn activate(&self, activation: Activation) {
        let mut state = self.state.lock();
        let Notifications { kicks, calls, .. } = &*self.notifications;
        let activated = self.ask_child(&mut state, |child| {
            child
                .front_end
                .activate(&activation, kicks, calls)
                .map_err(io::Error::other)
        });

        match activated {
            Some(()) => state.activation = Some(activation),
            None => self.activate_fallback(activation),
        }
    }

    pub(super) fn reset(&self) {
        let mut state = self.state.lock();
        state.activation = None;
        let was_reset = self.ask_child(&mut state, |child| {
            child.front_end.reset().map_err(io::Error::other)
        });

        if was_reset.is_none() {
            self.fallback.reset();
        } else if let Some(cache) = &mut *self.config.lock() {
            cache.finish_clear(0);
        }
    }

    pub(super) fn blue_screen(&self) -> Option<Picture> {
        let mut state = self.state.lock();
        match self.ask_child(&mut state, |child| child.blue_screen()) {
            Some(picture) => picture,
            None => self.fallback.blue_screen(),
        }
    }

    pub(super) fn usage(&self) -> Usage {
        let mut state = self.state.lock();
        match self.ask_child(&mut state, |child| child.usage()) {
            Some(usage) => usage,
            None => self.fallback.usage(),
        }
    }

    /// The body of the `gpu-notify` thread. It returns after [`Failover::shut_down`].
    pub(super) fn forward_notifications(&self, child: &PidFd) {
        self.notifications.forward_calls(child);
        self.fail_over(&mut self.state.lock());
        self.notifications.forward_kicks(&self.fallback);
    }

    /// Ends the child, without the fallback taking over.
    pub(super) fn shut_down(&self) {
        let child = self.state.lock().child.take();
        drop(child);
        self.notifications.stop();
    }

    /// Makes a request of the child. Returns `None` if the child has ended or does not answer, and
    /// then the fallback has taken over.
    fn ask_child<T>(
        &self,
        state: &mut State,
        request: impl FnOnce(&mut Child) -> io::Result<T>,
    ) -> Option<T> {
        let child = state.child.as_mut()?;
        match self.notifications.with_deadline(|| request(child)) {
            Ok(reply) => Some(reply),
            Err(error) => {
                log::debug!("the renderer's process does not answer: {error}");
                self.fail_over(state);
                None
            }
        }
    }

    /// Makes sure that the child has ended, and gives its queues to the fallback.
    fn fail_over(&self, state: &mut State) {
        let Some(mut child) = state.child.take() else {
            return;
        };
        let ending = match child.process.end() {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        log::error!(
            "the renderer's process has ended ({ending}). The guest runs on, but has only a 2D \
             display, and that only once its driver starts again. To get Direct3D back, shut it \
             down and run Despina again"
        );

        *self.config.lock() = None;
        if let Some(activation) = state.activation.take() {
            self.activate_fallback(activation);
            // The child may have put responses on the queues without saying so.
            self.notifications.queue_used(CONTROL_QUEUE);
            self.notifications.queue_used(CURSOR_QUEUE);
        }
    }

    fn activate_fallback(&self, activation: Activation) {
        // These states were taken from queues, so they make queues again.
        if let [Ok(control), Ok(cursor)] = activation.queues.map(Queue::try_from) {
            self.fallback.activate(
                activation.features,
                activation.memory,
                [control, cursor],
                self.notifications.clone(),
            );
        }
    }
}
