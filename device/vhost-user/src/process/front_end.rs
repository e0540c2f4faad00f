//! The requests that the parent makes as a vhost-user front end.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use despina_gpu::Gpu;
use despina_wire::gpu::Config;
use vhost::vhost_user::message::{
    VhostUserConfigFlags, VhostUserHeaderFlag, VhostUserProtocolFeatures, VhostUserVirtioFeatures,
};
use vhost::vhost_user::{Frontend, VhostUserFrontend};
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use virtio_queue::QueueState;
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap};
use vmm_sys_util::eventfd::EventFd;
use zerocopy::FromBytes;

const QUEUE_COUNT: usize = Gpu::QUEUE_SIZES.len();

/// What the driver has set the device up with.
pub(super) struct Activation {
    pub(super) features: u64,
    pub(super) memory: GuestMemoryMmap,
    pub(super) queues: [QueueState; QUEUE_COUNT],
}

/// Our end of the vhost-user socket. Every method waits for the back end's acknowledgement.
pub(super) struct FrontEnd(Frontend);

impl FrontEnd {
    /// Negotiates the protocol. `back_end_channel` is the socket on which the back end will ask us
    /// to map blobs.
    pub(super) fn connect(
        socket: UnixStream,
        back_end_channel: &dyn AsRawFd,
    ) -> vhost::Result<Self> {
        let features = VhostUserProtocolFeatures::REPLY_ACK
            | VhostUserProtocolFeatures::CONFIG
            | VhostUserProtocolFeatures::RESET_DEVICE
            | VhostUserProtocolFeatures::BACKEND_REQ
            | VhostUserProtocolFeatures::SHMEM;

        let mut protocol = Frontend::from_stream(socket, QUEUE_COUNT as u64);
        protocol.set_owner()?;
        protocol.get_features()?;
        protocol.get_protocol_features()?;
        protocol.set_protocol_features(features)?;
        protocol.set_hdr_flags(VhostUserHeaderFlag::NEED_REPLY);
        protocol.set_backend_request_fd(back_end_channel)?;
        Ok(Self(protocol))
    }

    pub(super) fn get_config(&mut self) -> io::Result<Config> {
        let buffer = [0; size_of::<Config>()];
        let size = u32::try_from(buffer.len()).map_err(io::Error::other)?;
        let (_, bytes) = self
            .0
            .get_config(0, size, VhostUserConfigFlags::empty(), &buffer)
            .map_err(io::Error::other)?;
        Config::read_from_bytes(&bytes).map_err(|_| io::ErrorKind::InvalidData.into())
    }

    /// Gives the back end the guest's memory, and starts the queues that are ready.
    ///
    /// The back end would hang up on a queue that is not in memory, so the caller has checked that.
    pub(super) fn activate(
        &mut self,
        activation: &Activation,
        kicks: &[EventFd; QUEUE_COUNT],
        calls: &[EventFd; QUEUE_COUNT],
    ) -> vhost::Result<()> {
        let protocol_features = VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits();
        self.0
            .set_features(activation.features | protocol_features)?;

        let mut regions = Vec::new();
        for region in activation.memory.iter() {
            regions.push(VhostUserMemoryRegionInfo::from_guest_region(region)?);
        }
        self.0.set_mem_table(&regions)?;

        let ready_queues = (0..QUEUE_COUNT).filter(|&index| activation.queues[index].ready);
        for index in ready_queues.clone() {
            let queue = &activation.queues[index];
            let addresses = vring_addresses(queue, &activation.memory)?;
            self.0.set_vring_num(index, queue.size)?;
            self.0.set_vring_addr(index, &addresses)?;
            self.0.set_vring_base(index, 0)?;
            self.0.set_vring_call(index, &calls[index])?;
            self.0.set_vring_kick(index, &kicks[index])?;
        }

        // The queues are enabled last, so that the back end finds both set up when it starts.
        for index in ready_queues {
            self.0.set_vring_enable(index, true)?;
        }
        Ok(())
    }

    pub(super) fn reset(&mut self) -> vhost::Result<()> {
        self.0.reset_device()?;
        // Asking for a vring's base is how the protocol stops it.
        for index in 0..QUEUE_COUNT {
            self.0.get_vring_base(index)?;
        }
        Ok(())
    }
}

/// Says where a queue is. The protocol wants addresses in the front end's process, not the guest's.
fn vring_addresses(queue: &QueueState, memory: &GuestMemoryMmap) -> vhost::Result<VringConfigData> {
    let host_address = |address| match memory.get_host_address(GuestAddress(address)) {
        Ok(pointer) => Ok(pointer.addr() as u64),
        Err(error) => Err(vhost::Error::IOError(io::Error::other(error))),
    };
    Ok(VringConfigData {
        queue_max_size: queue.max_size,
        queue_size: queue.size,
        desc_table_addr: host_address(queue.desc_table)?,
        used_ring_addr: host_address(queue.used_ring)?,
        avail_ring_addr: host_address(queue.avail_ring)?,
        ..Default::default()
    })
}
