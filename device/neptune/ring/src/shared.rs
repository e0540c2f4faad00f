//! What the transport's threads share: one part for all contexts, and one for each.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::Api;
use crate::budgets::Budgets;
use crate::context::{Context, MonitorSlot};
use crate::execution::Execution;
use crate::options::Options;
use crate::threads::Threads;
use crate::watchdog::Watchdog;

/// What all of a transport's contexts share.
pub(crate) struct TransportState<A> {
    pub(crate) api: Arc<A>,
    pub(crate) options: Arc<Options>,
    pub(crate) budgets: Budgets,
    pub(crate) threads: Threads,
    pub(crate) monitor: MonitorSlot,
    pub(crate) watchdog: Arc<Watchdog>,
}

/// A context that has had commands. Each of its threads has a clone, and the last of them frees the
/// context's objects.
pub(crate) struct ActiveContext<A: Api> {
    pub(crate) transport: Arc<TransportState<A>>,
    pub(crate) context: Arc<Context>,
    pub(crate) execution: Arc<Mutex<Execution<A::Executor>>>,
}

// A derived `Clone` would require one of the API.
impl<A: Api> Clone for ActiveContext<A> {
    fn clone(&self) -> Self {
        Self {
            transport: self.transport.clone(),
            context: self.context.clone(),
            execution: self.execution.clone(),
        }
    }
}
