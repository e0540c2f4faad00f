//! The host's side of the serial port.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

/// Gets what the guest writes to its serial port, in every boot.
#[derive(Clone)]
pub struct SerialOutput(Arc<Mutex<dyn Write + Send>>);

impl SerialOutput {
    /// A vCPU writes to `output` itself, so that should not block.
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(output)))
    }
}

impl Write for SerialOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}
