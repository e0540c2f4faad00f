//! A virtio network card (virtio 1.3, section 5.1), wired to passt.

mod access;
mod firewall;
mod frames;
mod packet;
mod passt;
mod queues;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use despina_gpu::Interrupt;
use despina_wire::virtio::FEATURE_VERSION_1;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use virtio_queue::Queue;
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

pub use self::access::{Access, Forward, Protocol};
use self::firewall::Firewall;
use self::frames::Frames;
pub use self::passt::start_passt;
use self::queues::Queues;
use crate::registers::read_registers;
use crate::virtio::{Description, VirtioDevice};
use crate::worker::Worker;

const DEVICE_TYPE: u16 = 1;
const ETHERNET_CONTROLLER: [u8; 3] = [0x02, 0x00, 0x00];
const FEATURE_MAC: u64 = 1 << 5;
const FEATURE_MERGED_BUFFERS: u64 = 1 << 15;
const FEATURE_STATUS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MacAddress(pub [u8; 6]);

impl Default for MacAddress {
    /// QEMU's. Each guest has a network to itself, so they can all have the same.
    fn default() -> Self {
        Self([0x52, 0x54, 0x00, 0x12, 0x34, 0x56])
    }
}

struct State {
    frames: Frames,
    /// Between activation and reset.
    queues: Option<Queues>,
    is_dropped: bool,
}

struct Shared {
    state: Mutex<State>,
    socket: UnixStream,
    kick: EventFd,
}

pub struct Network {
    mac: MacAddress,
    shared: Arc<Shared>,
    _worker: Worker,
}

impl Network {
    /// On the socket, each Ethernet frame follows its length, as four big-endian bytes.
    pub fn new(socket: UnixStream, mac: MacAddress, access: Access) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let frames = Frames::new(Firewall::new(access));
        let state = Mutex::new(State {
            frames,
            queues: None,
            is_dropped: false,
        });
        let shared = Arc::new(Shared {
            state,
            socket,
            kick: EventFd::new(EFD_CLOEXEC | EFD_NONBLOCK)?,
        });
        let served = shared.clone();
        Ok(Self {
            mac,
            shared,
            _worker: Worker::start("network", move || served.serve())?,
        })
    }

    fn set_suspended(&self, is_suspended: bool) {
        self.shared
            .state
            .lock()
            .queues
            .iter_mut()
            .for_each(|queues| queues.is_suspended = is_suspended);
        self.kick();
    }

    fn kick(&self) {
        // This only fails when the count is full, and then the thread is due to wake anyway.
        let _ = self.shared.kick.write(1);
    }
}

impl Shared {
    fn serve(&self) {
        #[expect(
            unsafe_code,
            reason = "`EventFd` has only the raw form of its descriptor"
        )]
        // SAFETY: it is open for as long as we are borrowed.
        let kick = unsafe { BorrowedFd::borrow_raw(self.kick.as_raw_fd()) };
        let mut has_hung_up = false;
        while let Some((events, timeout)) = self.move_frames(has_hung_up) {
            let socket = PollFd::new(&self.socket, events.unwrap_or(PollFlags::empty()));
            let mut sources = [PollFd::new(&kick, PollFlags::IN), socket];
            // An interrupted wait, or a kick that is not there, is harmless.
            let _ = poll(
                &mut sources[..if events.is_some() { 2 } else { 1 }],
                timeout.as_ref(),
            );
            let _ = self.kick.read();
            has_hung_up = sources[1]
                .revents()
                .intersects(PollFlags::HUP | PollFlags::ERR);
        }
        frames::hang_up(&self.socket);
    }

    /// Returns what to wait for on the socket, or nothing when the thread is to end.
    fn move_frames(&self, has_hung_up: bool) -> Option<(Option<PollFlags>, Option<Timespec>)> {
        let State {
            frames,
            queues,
            is_dropped,
        } = &mut *self.state.lock();
        let was_connected = frames.is_connected();
        // Reading would not find that out while a frame waits for the driver's buffers.
        if has_hung_up {
            frames.close(&"it closed its socket");
        }
        frames.receive(&self.socket);
        if let Some(live) = queues {
            match live.serve(frames, &self.socket) {
                Ok(()) if was_connected && !frames.is_connected() => {
                    live.interrupt.config_changed()
                }
                Ok(()) => {}
                Err(cause) => {
                    despina_renderer::guest_warn!(
                        "the network card stops until it is reset: {cause}"
                    );
                    live.interrupt.needs_reset();
                    *queues = None;
                }
            }
        } else {
            frames.send(&self.socket);
            while frames.next_received().is_some() {
                frames.drop_received();
            }
        }
        (!*is_dropped).then(|| frames.wanted())
    }
}

impl VirtioDevice for Network {
    fn description(&self) -> Description {
        Description {
            device_type: DEVICE_TYPE,
            pci_class: ETHERNET_CONTROLLER,
            features: FEATURE_VERSION_1 | FEATURE_MAC | FEATURE_MERGED_BUFFERS | FEATURE_STATUS,
            queue_sizes: &[256, 256],
            config_size: 8,
        }
    }

    fn read_config(&self, offset: usize, data: &mut [u8]) {
        let link_is_up = u16::from(self.shared.state.lock().frames.is_connected());
        read_registers(
            &[&self.mac.0[..], &link_is_up.to_le_bytes()].concat(),
            offset as u64,
            data,
        );
    }

    fn write_config(&self, _: usize, _: &[u8]) {}

    fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: Vec<Queue>,
        interrupt: Arc<dyn Interrupt>,
    ) {
        let [receive, transmit] = queues.try_into().expect("there is a queue for each size");
        let merges_buffers = features & FEATURE_MERGED_BUFFERS != 0;
        let queues = Queues {
            memory,
            receive,
            transmit,
            merges_buffers,
            is_suspended: false,
            interrupt,
        };
        self.shared.state.lock().queues = Some(queues);
        self.kick();
    }

    fn notifier(&self) -> &EventFd {
        &self.shared.kick
    }

    fn suspend(&self) {
        self.set_suspended(true);
    }

    fn resume(&self, _: GuestMemoryMmap) {
        self.set_suspended(false);
    }

    fn reset(&self) {
        self.shared.state.lock().queues = None;
        self.kick();
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.shared.state.lock().is_dropped = true;
        self.kick();
    }
}
