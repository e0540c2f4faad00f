//! The memory through which pixels go to and from textures.
//!
//! It is shared memory, so that a GPU can write to it even from another process. Making some takes
//! longer than copying a frame, so a little is kept for the next read.

#![expect(unsafe_code, reason = "lends shared memory out as a slice")]

use std::sync::Arc;
use std::{io, slice};

use parking_lot::Mutex;

use crate::{Error, SharedBytes, SharedMemory};

/// One for the frame on the screen, one for the next, and one for a frame that a viewer still
/// holds.
const MAX_IDLE: usize = 3;
/// Sizes are rounded up to this, which is a whole number of pages on every host.
const GRANULARITY: usize = 64 << 10;

/// The largest few that are not in use, smallest first.
static IDLE: Mutex<Vec<Arc<SharedMemory>>> = Mutex::new(Vec::new());

/// Has `fill` write to memory of at least `capacity` bytes, and returns as many as it says it has
/// written.
pub(crate) fn read_with(
    capacity: usize,
    fill: impl FnOnce(&Arc<SharedMemory>) -> Result<usize, Error>,
) -> Result<SharedBytes, Error> {
    let memory = take(capacity)?;
    // After a failure the memory does not go back to the pool, as it may yet be written to.
    let size = fill(&memory)?.min(capacity);
    Ok(Arc::new(PooledBytes { memory, size }))
}

/// Has `fill` write `size` bytes to memory, which `send` then lets a renderer copy from.
pub fn write_through_shared_memory(
    size: usize,
    fill: &mut dyn FnMut(&mut [u8]),
    send: impl FnOnce(&Arc<SharedMemory>) -> Result<(), Error>,
) -> Result<(), Error> {
    let memory = take(size)?;
    // SAFETY: the mapping has that size, which is sealed. Nothing else in this process uses memory
    // that has been taken from the pool.
    fill(unsafe { slice::from_raw_parts_mut(memory.as_ptr(), size) });
    send(&memory)?;
    drop(PooledBytes { memory, size });
    Ok(())
}

fn take(capacity: usize) -> io::Result<Arc<SharedMemory>> {
    let mut idle = IDLE.lock();
    if let Some(index) = idle.iter().position(|memory| memory.size() >= capacity) {
        return Ok(idle.remove(index));
    }
    drop(idle);

    let size = capacity.next_multiple_of(GRANULARITY);
    Ok(Arc::new(SharedMemory::new(size as u64)?))
}

/// The first bytes of some memory, which goes back to the pool when this is dropped.
struct PooledBytes {
    memory: Arc<SharedMemory>,
    size: usize,
}

impl AsRef<[u8]> for PooledBytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping has that size, which is sealed, and lives as long as `self`. No guest
        // maps it, and a renderer only writes to it during a read, which needs it from the pool.
        unsafe { slice::from_raw_parts(self.memory.as_ptr(), self.size) }
    }
}

impl Drop for PooledBytes {
    fn drop(&mut self) {
        let mut idle = IDLE.lock();
        idle.push(self.memory.clone());
        idle.sort_by_key(|memory| memory.size());
        if idle.len() > MAX_IDLE {
            let smallest = idle.remove(0);
            // Unmapping can be slow, so it is not done under the lock.
            drop(idle);
            drop(smallest);
        }
    }
}
