//! A large dynamic buffer whose storage is the guest's own blobs, so that the program writes
//! straight to memory that the GPU reads.

use alloc::vec::Vec;

use despina_wire::neptune::interfaces::Buffer;
use despina_wire::neptune::transport::{
    BindBufferShmem, Map, MapAccess, NO_COOKIE, max_external_blobs,
};
use despina_wire::neptune::{Id, ObjectId};

use super::device::Device;
use crate::error::check_hresult;
use crate::kernel::Shmem;
use crate::size::size_u32;
use crate::{Error, Memory, Result};

/// Blobs are whole pages on every host.
const BLOB_ALIGNMENT: usize = 16 << 10;

/// A buffer, and the blobs that have been offered for it. A blob's cookie is its index.
pub struct ExternalBuffer {
    id: Id<Buffer>,
    size: usize,
    blobs: Vec<Shmem>,
}

impl ExternalBuffer {
    /// Offers a first blob, as Triton does once a program begins to append to the buffer.
    pub fn new(device: &mut Device, id: Id<Buffer>, size: usize) -> Result<Self> {
        let mut buffer = Self {
            id,
            size,
            blobs: Vec::new(),
        };
        buffer.offer_blob(device)?;
        Ok(buffer)
    }

    fn offer_blob(&mut self, device: &mut Device) -> Result<()> {
        let blob = device
            .ring
            .new_pool(self.size.next_multiple_of(BLOB_ALIGNMENT))?;
        let bind = BindBufferShmem {
            blob: blob.resource,
            cookie: size_u32(self.blobs.len()),
            byte_size: self.size as u64,
            ..BindBufferShmem::default()
        };
        check_hresult(
            "Offering a blob",
            device.ring.request(self.id.erase(), &bind)?,
        )?;
        self.blobs.push(blob);
        Ok(())
    }

    /// Replaces the contents. Returns the buffer's new storage if that is one of the blobs, to
    /// which the program can then append with no command at all.
    pub fn write_discarding(&mut self, device: &mut Device, data: &[u8]) -> Result<Option<Memory>> {
        let mapped = device.map(Map {
            resource: self.id.erase(),
            access: MapAccess::WRITE | MapAccess::DISCARD,
            byte_size: self.size as u64,
            ..Map::default()
        })?;
        check_hresult("Map", mapped.reply.result)?;

        let storage = match mapped.reply.cookie {
            NO_COOKIE => None,
            cookie => {
                let blob = self.blobs.get(cookie as usize);
                Some(
                    blob.ok_or(Error::Device("names a blob that was not offered"))?
                        .memory,
                )
            }
        };
        storage.unwrap_or(mapped.bytes).write(0, data);
        device.ring.post(ObjectId::NULL, &mapped.unmap)?;

        if storage.is_none() && self.blobs.len() < max_external_blobs(size_u32(self.size)) {
            self.offer_blob(device)?;
        }
        Ok(storage)
    }
}
