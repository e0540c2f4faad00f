//! Our side of vhost-user's main socket.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use despina_gpu::Gpu;
use vhost::vhost_user::message::{
    VhostUserConfigFlags, VhostUserHeaderFlag, VhostUserProtocolFeatures, VhostUserVirtioFeatures,
};
use vhost::vhost_user::{Frontend, VhostUserFrontend};
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use virtio_queue::QueueState;
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use vmm_sys_util::eventfd::EventFd;

pub(super) struct FrontEnd(Frontend);

/// What the driver has set the device up with.
pub(super) struct Setup {
    pub(super) features: u64,
    pub(super) memory: GuestMemoryMmap,
    pub(super) queues: [QueueState; 2],
}

impl FrontEnd {
    /// `requests` is the socket on which the back end asks for maps.
    pub(super) fn connect(socket: UnixStream, requests: &dyn AsRawFd) -> vhost::Result<Self> {
        use VhostUserProtocolFeatures as Feature;
        let mut protocol = Frontend::from_stream(socket, Gpu::QUEUE_SIZES.len() as u64);
        protocol.set_owner()?;
        protocol.get_features()?;
        protocol.get_protocol_features()?;
        protocol.set_protocol_features(
            Feature::REPLY_ACK
                | Feature::CONFIG
                | Feature::RESET_DEVICE
                | Feature::BACKEND_REQ
                | Feature::SHMEM,
        )?;
        protocol.set_hdr_flags(VhostUserHeaderFlag::NEED_REPLY);
        protocol.set_backend_request_fd(requests)?;
        Ok(Self(protocol))
    }

    pub(super) fn config(&mut self) -> vhost::Result<Vec<u8>> {
        let (size, flags) = (Gpu::config_size(), VhostUserConfigFlags::empty());
        Ok(self
            .0
            .get_config(0, size.try_into().unwrap_or(0), flags, &vec![0; size])?
            .1)
    }

    pub(super) fn write_config(&mut self, offset: usize, data: &[u8]) -> vhost::Result<()> {
        // The back end would hang up on a write that lies past the end.
        match (
            u32::try_from(offset),
            &data[..data.len().min(Gpu::config_size().saturating_sub(offset))],
        ) {
            (Ok(offset), data @ [_, ..]) => {
                self.0
                    .set_config(offset, VhostUserConfigFlags::WRITABLE, data)
            }
            _ => Ok(()),
        }
    }

    /// The back end would also hang up on a queue that is not in memory, so the caller has checked
    /// that.
    pub(super) fn activate(
        &mut self,
        setup: &Setup,
        kicks: &[EventFd; 2],
        calls: &[EventFd; 2],
    ) -> vhost::Result<()> {
        self.0
            .set_features(setup.features | VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits())?;
        let regions = setup
            .memory
            .iter()
            .map(VhostUserMemoryRegionInfo::from_guest_region);
        self.0
            .set_mem_table(&regions.collect::<Result<Vec<_>, _>>()?)?;
        let ours = |address| {
            let pointer = setup.memory.get_host_address(GuestAddress(address));
            pointer
                .map(|pointer| pointer.addr() as u64)
                .map_err(|error| vhost::Error::IOError(io::Error::other(error)))
        };
        let mut in_use = setup
            .queues
            .iter()
            .enumerate()
            .filter(|(_, queue)| queue.ready);
        for (index, queue) in in_use.clone() {
            let addresses = VringConfigData {
                queue_max_size: queue.max_size,
                queue_size: queue.size,
                desc_table_addr: ours(queue.desc_table)?,
                used_ring_addr: ours(queue.used_ring)?,
                avail_ring_addr: ours(queue.avail_ring)?,
                ..Default::default()
            };
            self.0.set_vring_num(index, queue.size)?;
            self.0.set_vring_addr(index, &addresses)?;
            self.0.set_vring_base(index, 0)?;
            self.0.set_vring_call(index, &calls[index])?;
            self.0.set_vring_kick(index, &kicks[index])?;
        }
        in_use.try_for_each(|(index, _)| self.0.set_vring_enable(index, true))
    }

    pub(super) fn reset(&mut self) -> vhost::Result<()> {
        self.0.reset_device()?;
        (0..Gpu::QUEUE_SIZES.len()).try_for_each(|index| self.0.get_vring_base(index).map(drop))
    }
}
