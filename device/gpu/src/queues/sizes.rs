//! How large the queues, and what travels on them, may be.

/// The most entries in the control queue and in the cursor queue.
pub(crate) const QUEUE_SIZES: [u16; 2] = [1024, 64];

/// The most bytes in a request, which is enough to back a gigabyte page by page.
pub(super) const MAX_REQUEST_SIZE: usize = (4 << 20) + 4096;

/// No response has more bytes than this, so any further writable buffers are ignored.
pub(super) const MAX_RESPONSE_SIZE: usize = 4096;
