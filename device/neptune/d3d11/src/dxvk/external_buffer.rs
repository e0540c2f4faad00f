//! Dynamic buffers whose storage is the guest's memory, so that filling one takes no second copy.
//!
//! A guest offers a few blobs for a large buffer. At each discard DXVK makes a new Vulkan buffer,
//! which we put in a blob that the GPU has finished with. The guest then writes there in place.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use despina_com::Ref;
use despina_renderer::{Charge, SharedMemory};
use despina_ring::{CallError, require};
use despina_vulkan::{ImportedMemory, with_buffer_in};
use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::Resource;
use despina_wire::neptune::transport::{MIN_EXTERNAL_BUFFER_SIZE, max_external_blobs};
use despina_wire::neptune::types::{BindFlags, CpuAccess, Usage};
use parking_lot::Mutex;

use super::device::Device;
use super::private_data::{Attachment, Slot};
use super::resource_desc::ResourceDesc;

/// A buffer that may become external is created with this flag, which gives it a Vulkan buffer of
/// its own. Direct3D allows no dynamic buffer to have it, so the guest is not shown it.
pub(crate) const EXTERNAL_FLAG: BindFlags = BindFlags::STREAM_OUTPUT;

/// How long a discard waits for a blob when the guest will offer no more.
const BLOB_TIMEOUT: Duration = Duration::from_millis(250);
const BLOB_POLL_PERIOD: Duration = Duration::from_micros(50);

// SAFETY: this is the only use of the slot.
const BLOBS: Attachment<ExternalBlobs> = unsafe { Attachment::new(Slot::ExternalBlobs) };

/// Whether guests offer blobs for such a buffer.
pub(crate) fn may_become_external(desc: &ResourceDesc) -> bool {
    desc.is_buffer()
        && desc.usage == Usage::DYNAMIC
        && desc.cpu_access == CpuAccess::WRITE
        && desc.extent.width >= MIN_EXTERNAL_BUFFER_SIZE
}

struct Blob {
    cookie: u32,
    /// A Vulkan buffer that is in the memory has a clone.
    memory: Arc<ImportedMemory>,
    _charge: Charge,
}

/// The blobs that a guest has offered for one buffer.
pub(crate) struct ExternalBlobs {
    blobs: Mutex<Vec<Blob>>,
    max_count: usize,
}

impl ExternalBlobs {
    /// The blobs of a buffer that has been offered any.
    pub(crate) fn of(buffer: Ref<'_, Resource>) -> Option<Arc<Self>> {
        BLOBS.get(buffer)
    }

    /// Takes a blob for one of the device's buffers. `charge` is for the blob's size.
    pub(crate) fn add(
        device: &Device,
        buffer: Ref<'_, Resource>,
        cookie: u32,
        memory: Arc<SharedMemory>,
        charge: Charge,
    ) -> Result<(), CallError> {
        let desc = ResourceDesc::of(buffer);
        let size = desc.extent.width;
        require(
            may_become_external(&desc),
            "the buffer is large and dynamic",
        )?;
        require(memory.size() >= size as usize, "the blob holds the buffer")?;
        if !desc.bind_flags.contains(EXTERNAL_FLAG) {
            return Err(HResult::NOT_IMPLEMENTED.into());
        }

        let own = Self::of(buffer).unwrap_or_else(|| {
            Arc::new(Self {
                blobs: Mutex::default(),
                max_count: max_external_blobs(size),
            })
        });
        let mut blobs = own.blobs.lock();
        if blobs.len() >= own.max_count {
            return Err(CallError::Limit("blobs for one buffer"));
        }
        let memory = ImportedMemory::new(device.gpu().device, memory);
        blobs.push(Blob {
            cookie,
            memory: memory.ok_or(HResult::NOT_IMPLEMENTED)?.into(),
            _charge: charge,
        });
        drop(blobs);

        BLOBS.set(buffer, own);
        Ok(())
    }

    /// Runs `discard`, which maps the buffer in that way on the device's immediate context. Returns
    /// the cookie of the blob that is now the buffer's storage, if any is.
    pub(crate) fn discard(
        &self,
        device: &Device,
        discard: impl FnOnce() -> Result<(), CallError>,
    ) -> Result<Option<u32>, CallError> {
        let Some((cookie, memory)) = self.wait_for_free_blob() else {
            discard()?;
            device.flush();
            return Ok(None);
        };
        let (is_placed, outcome) = with_buffer_in(&memory, discard);
        outcome?;

        // DXVK gives the last blob up only when this flush has finished.
        device.flush();
        Ok(is_placed.then_some(cookie))
    }

    /// With none free, a guest offers another blob. But one that has offered all that it will goes
    /// back to copying the whole buffer for each write, so then it is better to wait.
    fn wait_for_free_blob(&self) -> Option<(u32, Arc<ImportedMemory>)> {
        let blobs = self.blobs.lock();
        let deadline = Instant::now() + BLOB_TIMEOUT;
        loop {
            let mut free = blobs
                .iter()
                .filter(|blob| Arc::strong_count(&blob.memory) == 1);
            if let Some(blob) = free.next() {
                return Some((blob.cookie, blob.memory.clone()));
            }
            if blobs.len() < self.max_count || Instant::now() > deadline {
                return None;
            }
            thread::sleep(BLOB_POLL_PERIOD);
        }
    }
}
