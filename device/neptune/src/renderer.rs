//! Joins the transport to its graphics API, and presents the two to the device as one renderer.
//!
//! This is the only place that names both. Another graphics API would be joined here: see
//! [`despina_ring::Api`].

use std::time::{Duration, Instant};

use despina_d3d11::{Backend, Direct3D11, QueryVersioning};
use despina_renderer::{Budget, Capset, CapsetId, Context, ContextId, Error, Renderer};
use despina_ring::{Api, Transport};
use despina_wire::neptune::transport::{self, WireVersion};
use zerocopy::IntoBytes;

use crate::options::Options;

/// How long dropping the renderer waits for its contexts to finish freeing.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
/// Once the GPU is lost, some of the renderer's threads may never end.
const SHUTDOWN_TIMEOUT_AFTER_LOSS: Duration = Duration::from_secs(2);

/// The renderer for capset 7. Drop its contexts first: dropping it waits for their threads.
pub struct Neptune {
    transport: Transport<Direct3D11>,
}

impl Neptune {
    /// Makes a renderer. It starts no thread until a guest sends commands.
    pub fn new(backend: &'static Backend, options: Options) -> Self {
        let memory_limit = options
            .memory_limit
            .unwrap_or_else(|| Direct3D11::default_memory_limit(backend));
        let refusal = "the guest has all the graphics memory that it may";
        let memory = Budget::new(memory_limit, refusal);

        let query_versioning = if options.count_query_begins {
            QueryVersioning::ByBegin
        } else {
            QueryVersioning::ByEnd
        };
        let api = Direct3D11::new(backend, memory.clone(), query_versioning);

        let transport_options = despina_ring::Options {
            wire_version: options.wire_version,
            capture_folder: options.capture,
            keeps_ids_across_tiers: options.keeps_ids_across_tiers,
        };
        Self {
            transport: Transport::new(api, transport_options, memory),
        }
    }
}

impl Renderer for Neptune {
    fn capset(&self) -> Capset {
        let capset = transport::Capset {
            wire_version: self.transport.options().wire_version,
            ..Default::default()
        };
        Capset {
            id: CapsetId::NEPTUNE,
            version: 0,
            data: capset.as_bytes().to_vec(),
        }
    }

    fn advice_if_unused(&self) -> Option<String> {
        let offered = self.transport.options().wire_version;
        let other = if offered == WireVersion::V1 {
            WireVersion::V2
        } else {
            WireVersion::V1
        };
        Some(format!(
            "the guest asks about Direct3D but does not use it, as when its driver does not speak \
             wire version {}. Try --neptune-wire-version {}",
            offered.0, other.0
        ))
    }

    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error> {
        Ok(self.transport.create_context(id))
    }
}

impl Drop for Neptune {
    fn drop(&mut self) {
        let api = self.transport.api();
        let timeout = if api.is_gpu_lost() {
            SHUTDOWN_TIMEOUT_AFTER_LOSS
        } else {
            SHUTDOWN_TIMEOUT
        };
        let deadline = Instant::now() + timeout;

        // A thread that is still inside DXVK or the GPU's driver when the process exits would meet
        // their destructors.
        let has_ended = self.transport.shut_down(deadline) && api.wait_until_idle(deadline);
        if !has_ended {
            log::warn!("the renderer's threads have not ended");
        }
    }
}
