//! The crate's entry point, which makes contexts for the virtio-gpu device.

use std::sync::Arc;
use std::time::Instant;

use despina_renderer::{Budget, ContextId, Monitor};

use crate::api::Api;
use crate::budgets::Budgets;
use crate::context::MonitorSlot;
use crate::handle::ContextHandle;
use crate::options::Options;
use crate::shared::TransportState;
use crate::threads::Threads;
use crate::watchdog::Watchdog;

/// Carries a guest's commands to the graphics API `A`.
pub struct Transport<A>(Arc<TransportState<A>>);

impl<A: Api> Transport<A> {
    /// Each context gets a share of `memory`. No thread starts until a guest sends commands.
    pub fn new(api: A, options: Options, memory: Arc<Budget>) -> Self {
        let monitor = MonitorSlot::default();
        let watchdog = Watchdog::new(options.time_limit, monitor.clone());
        Self(Arc::new(TransportState {
            api: Arc::new(api),
            options: Arc::new(options),
            budgets: Budgets::new(memory),
            threads: Threads::default(),
            monitor,
            watchdog: Arc::new(watchdog),
        }))
    }

    /// Names who is told of hangs and losses. Only the first call has an effect.
    pub fn set_monitor(&self, monitor: Arc<dyn Monitor>) {
        self.0.monitor.get_or_init(|| monitor);
    }

    /// The API that the transport was made with.
    pub fn api(&self) -> &A {
        &self.0.api
    }

    /// The options that the transport was made with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Makes a context. This is cheap, as guests make many that they never use.
    pub fn create_context(&self, id: ContextId) -> Box<dyn despina_renderer::Context> {
        Box::new(ContextHandle::new(id, self.0.clone()))
    }

    /// Waits for the threads of the contexts, which must have been dropped. Returns whether they
    /// all ended in time.
    pub fn shut_down(&self, deadline: Instant) -> bool {
        self.0.watchdog.stop();
        self.0.threads.wait_for_all(deadline)
    }
}
