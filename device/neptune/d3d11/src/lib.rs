//! A Neptune renderer for `despina-gpu`: runs a guest's Direct3D 11 calls on stock DXVK.
//!
//! ```no_run
//! use despina_d3d11::{Backend, BackendOptions, Neptune, Options};
//!
//! let backend = Backend::load(&BackendOptions::default())?;
//! let renderer = Neptune::new(backend, Options::default());
//! # Ok::<(), despina_d3d11::LoadError>(())
//! ```

#![warn(missing_docs)]

// - `context` is the transport: rings, their threads, and the fences that answer the guest.
// - `session` holds one guest process's objects, and runs commands one at a time.
// - `calls` checks each Direct3D call, as DXVK trusts its caller.
// - `dxvk` hosts DXVK on the Vulkan device of `despina-vulkan`.
// - `budget` bounds what they all hold.
mod budget;
mod calls;
mod context;
mod dxvk;
mod fault;
mod session;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_renderer::{Capset, CapsetId, Context, ContextId, Error, Renderer};
use despina_wire::neptune::transport;
pub use despina_wire::neptune::transport::WireVersion;
use zerocopy::IntoBytes;

use crate::budget::Budgets;
use crate::context::{NeptuneContext, Threads, Watchdog};
pub use crate::dxvk::{Backend, BackendOptions, LoadError};

/// How long dropping the renderer waits for its contexts to finish freeing.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
/// Once the GPU is lost, some of its threads may never end.
const SHUTDOWN_TIMEOUT_AFTER_LOSS: Duration = Duration::from_secs(2);

/// How a renderer serves its guest. The default suits current releases of Triton.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// A guest only accepts a host that advertises exactly its own version.
    pub wire_version: WireVersion,
    /// Early guests number a query's results by its `Begin` calls, and later ones by its `End`
    /// calls.
    pub count_query_begins: bool,
    /// An existing folder in which to record each context that runs commands.
    pub capture: Option<PathBuf>,
    /// How many bytes of the GPU's and the host's memory the guest may hold. One context may have
    /// three quarters. Without it, the limit is the GPU's own memory and half of the host's.
    pub memory_limit: Option<u64>,
    /// Only off to play a capture of format 1, in which each higher tier of an interface has an id
    /// of its own.
    #[doc(hidden)]
    pub keeps_ids_across_tiers: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            wire_version: WireVersion::V2,
            count_query_begins: false,
            capture: None,
            memory_limit: None,
            keeps_ids_across_tiers: true,
        }
    }
}

/// What all of a renderer's contexts share.
struct Common {
    backend: &'static Backend,
    options: Options,
    budgets: Budgets,
    threads: Threads,
    watchdog: Watchdog,
}

/// The renderer for capset 7. Drop its contexts first: dropping it waits for their threads.
pub struct Neptune(Arc<Common>);

impl Neptune {
    /// It starts no thread until a guest sends commands.
    pub fn new(backend: &'static Backend, options: Options) -> Self {
        let budgets = Budgets::new(
            options
                .memory_limit
                .unwrap_or_else(|| backend.graphics_memory()),
        );
        Self(Arc::new(Common {
            backend,
            options,
            budgets,
            threads: Threads::default(),
            watchdog: Watchdog::default(),
        }))
    }
}

impl Renderer for Neptune {
    fn capset(&self) -> Capset {
        let capset = transport::Capset {
            wire_version: self.0.options.wire_version,
            ..Default::default()
        };
        Capset {
            id: CapsetId::NEPTUNE,
            version: 0,
            data: capset.as_bytes().to_vec(),
        }
    }

    fn advice_if_unused(&self) -> Option<String> {
        let offered = self.0.options.wire_version;
        let other = if offered == WireVersion::V1 {
            WireVersion::V2
        } else {
            WireVersion::V1
        };
        Some(format!(
            "the guest asks about Direct3D but does not use it, as when its driver does not speak wire version {}. \
             Try --neptune-wire-version {}",
            offered.0, other.0
        ))
    }

    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error> {
        Ok(Box::new(NeptuneContext::new(id, self.0.clone())))
    }
}

impl Drop for Neptune {
    fn drop(&mut self) {
        self.0.watchdog.stop();
        let timeout = if self.0.backend.loss().has_happened() {
            SHUTDOWN_TIMEOUT_AFTER_LOSS
        } else {
            SHUTDOWN_TIMEOUT
        };
        let deadline = Instant::now() + timeout;
        // A thread that is still inside DXVK or the GPU's driver when the process exits would meet
        // their destructors.
        if !(self.0.threads.wait_for_all(deadline) && self.0.backend.wait_until_idle(deadline)) {
            log::warn!("the renderer's threads have not ended");
        }
    }
}
