//! The process's connection to the host, by whichever transport it has.

use std::collections::HashMap;
use std::env;

use anyhow::{Context, Result};
use despina_wire::gpu::ResourceId;
use despina_wire::neptune::transport::Capset;
use vm_memory::MmapRegion;

use crate::transport::Transport;
use crate::virtgpu::RenderNode;
use crate::vtest::Vtest;

pub(crate) struct Connection {
    pub(crate) transport: Box<dyn Transport>,
    mappings: HashMap<ResourceId, MmapRegion>,
}

impl Connection {
    /// Connects to the vtest server that the environment names, or else to a virtio-gpu device.
    pub(crate) fn open() -> Result<(Self, Capset)> {
        if let Some(socket) = env::var_os("VTEST_SOCKET_NAME") {
            let (vtest, capset) = Vtest::connect(socket.as_ref())
                .with_context(|| format!("cannot use `despina vtest` at {}", socket.display()))?;
            return Ok((Self::over(vtest), capset));
        }
        let (node, capset) = RenderNode::find()?;
        Ok((Self::over(node), capset))
    }

    fn over(transport: impl Transport + 'static) -> Self {
        Self {
            transport: Box::new(transport),
            mappings: HashMap::new(),
        }
    }

    /// Makes a blob of shared memory, and maps it until it is closed.
    pub(crate) fn create_memory(&mut self, size: usize) -> Result<(ResourceId, *mut u8)> {
        let created = self.transport.create_memory(size as u64);
        let (resource, file_offset) =
            created.with_context(|| format!("cannot get {size} bytes of shared memory"))?;

        match MmapRegion::from_file(file_offset, size) {
            Ok(mapping) => {
                let mapping = self.mappings.entry(resource).or_insert(mapping);
                Ok((resource, mapping.as_ptr()))
            }
            Err(error) => {
                self.transport.close(resource)?;
                Err(error).with_context(|| format!("cannot map {size} bytes of shared memory"))
            }
        }
    }

    pub(crate) fn close(&mut self, resource: ResourceId) -> Result<()> {
        self.mappings.remove(&resource);
        self.transport.close(resource)
    }
}
