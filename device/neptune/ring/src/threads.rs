//! Threads that nobody joins, but that can be waited for together.

use std::time::Instant;
use std::{io, thread};

use despina_renderer::InFlight;

/// Graphics libraries translate shaders on the calling thread, with deep recursion.
const STACK_SIZE: usize = 8 << 20;

/// All the threads of a transport.
#[derive(Default)]
pub(crate) struct Threads(InFlight);

impl Threads {
    pub(crate) fn spawn(
        &self,
        name: String,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let builder = thread::Builder::new().name(name).stack_size(STACK_SIZE);
        builder.spawn(self.0.track(work))?;
        Ok(())
    }

    /// Returns whether they all ended in time.
    pub(crate) fn wait_for_all(&self, deadline: Instant) -> bool {
        self.0.wait_for_all(deadline)
    }
}
