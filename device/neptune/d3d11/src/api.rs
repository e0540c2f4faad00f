//! Direct3D 11 as one of the transport's graphics APIs.

use std::sync::Arc;
use std::time::Instant;

use despina_renderer::Budget;
use despina_ring::{Api, Context, GpuWork, Options};
use despina_wire::neptune::ring::Workarounds;

use crate::dxvk::{Backend, Headroom};
use crate::executor::{Executor, serves_external_buffers};
use crate::queries::QueryVersioning;
use crate::reserver::GuestLimits;

/// DXVK starts up to nine threads for each device.
const MAX_DEVICES: u64 = 512;

/// What the Direct3D 11 executors of all of a guest's contexts share.
pub struct Direct3D11 {
    backend: &'static Backend,
    limits: Arc<GuestLimits>,
    query_versioning: QueryVersioning,
}

impl Direct3D11 {
    /// `memory` is the budget of which each context has a share.
    pub fn new(
        backend: &'static Backend,
        memory: Arc<Budget>,
        query_versioning: QueryVersioning,
    ) -> Self {
        let limits = GuestLimits {
            devices: Budget::new(MAX_DEVICES, "the guest has too many devices"),
            headroom: Headroom::new(memory),
        };
        Self {
            backend,
            limits: Arc::new(limits),
            query_versioning,
        }
    }

    /// Whether a guest's memory can be the storage of its dynamic buffers.
    pub fn serves_external_buffers(&self, options: &Options) -> bool {
        serves_external_buffers(self.backend, options)
    }

    /// Returns whether all that waits for the GPU, in order to be freed, has been freed in time.
    pub fn wait_until_idle(&self, deadline: Instant) -> bool {
        self.backend.wait_until_idle(deadline)
    }
}

impl Api for Direct3D11 {
    type Executor = Executor;

    const LIBRARY_NAME: &'static str = "DXVK";

    /// In Vulkan, a vertex input whose type is not that of its format has no defined value.
    const WORKAROUNDS: Workarounds = Workarounds::TYPED_VERTEX_INPUTS;

    fn new_executor(&self, context: Arc<Context>) -> Executor {
        let limits = self.limits.clone();
        Executor::new(context, self.backend, limits, self.query_versioning)
    }

    fn gpu_work(&self) -> GpuWork {
        let queue = self.backend.gpu().queue;
        GpuWork {
            unqueued: queue.oldest_unqueued(),
            unfinished: queue.oldest_unfinished(),
        }
    }

    fn draws_on_cpu(&self) -> bool {
        self.backend.draws_on_cpu()
    }

    fn is_gpu_lost(&self) -> bool {
        self.backend.is_gpu_lost()
    }

    fn abandon_gpu(&self) {
        self.backend.gpu().queue.abandon();
    }
}
