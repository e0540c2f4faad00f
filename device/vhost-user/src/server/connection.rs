//! One front end's requests, turned into calls on the device.
//!
//! A front end stops the queues both to pause its guest and to reset the device. So stopping only
//! suspends the device, which is reset if the front end says so, or if the queues do not start
//! again where they stopped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use despina_gpu::{Gpu, HostmemMapper, Interrupt};
use despina_renderer::guest_warn;
use despina_wire::virtio::{FEATURE_EVENT_INDEX, FEATURE_INDIRECT, FEATURE_RING_RESET};
use parking_lot::Mutex;
use vhost::vhost_user::message::{
    VhostUserProtocolFeatures, VhostUserShMemConfig, VhostUserVirtioFeatures,
};
use vhost::vhost_user::{Backend, GpuBackend};
use vhost_user_backend::{VhostUserBackend, VringMutex, VringT};
use virtio_queue::{Queue, QueueState, QueueT};
use vm_memory::{GuestAddressSpace, GuestMemoryAtomic, GuestMemoryMmap};
use vmm_sys_util::epoll::EventSet;
use vmm_sys_util::event::{
    EventConsumer, EventFlag, EventNotifier, new_event_consumer_and_notifier,
};

use super::Server;
use super::display::Output;
use super::mapper::Mapper;

pub(super) struct Connection {
    gpu: Arc<Gpu>,
    mapper: Mapper,
    output: Output,
    others: Option<Arc<dyn Interrupt>>,
    state: Mutex<State>,
    /// The guest has read the configuration, as it does when the front end tells it of a new size.
    may_have_new_size: AtomicBool,
    exit: Mutex<Option<(EventConsumer, EventNotifier)>>,
}

#[derive(Default)]
struct State {
    features: u64,
    memory: GuestMemoryMmap,
    phase: Phase,
    /// UEFI's driver sets up only the control queue.
    has_cursor_queue: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    Reset,
    Running([VringMutex; 2]),
    Stopped([Option<Place>; 2]),
}

/// A queue's descriptor table, and its next available index.
type Place = (u64, u16);

fn place(queue: &QueueState) -> Place {
    (queue.desc_table, queue.next_avail)
}

/// The queue, if the front end has started it.
fn started(ring: &VringMutex) -> Option<QueueState> {
    let ring = ring.get_ref();
    (ring.is_enabled() && ring.get_queue().ready()).then(|| ring.get_queue().state())
}

impl Connection {
    pub(super) fn new(
        Server {
            gpu,
            mapper,
            output,
        }: &Server,
        others: Option<Arc<dyn Interrupt>>,
    ) -> io::Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            mapper: mapper.clone(),
            output: output.clone(),
            others,
            state: Mutex::default(),
            may_have_new_size: AtomicBool::new(true),
            exit: Mutex::new(Some(new_event_consumer_and_notifier(
                EventFlag::NONBLOCK | EventFlag::CLOEXEC,
            )?)),
        })
    }

    /// Queues start one by one. The device does once both have, or a new driver uses the control
    /// queue alone.
    fn start_if_due(&self, rings: &[VringMutex; 2]) -> io::Result<()> {
        let state = &mut *self.state.lock();
        let [Some(control), cursor] = rings.each_ref().map(started) else {
            return Ok(());
        };
        let places = [Some(place(&control)), cursor.as_ref().map(place)];
        match state.phase {
            Phase::Running(_) => return Ok(()),
            Phase::Stopped(earlier) if earlier == places => self.gpu.resume(state.memory.clone()),
            Phase::Stopped(earlier) if earlier[0] == places[0] && cursor.is_none() => return Ok(()),
            _ => {
                let control = Queue::try_from(control).map_err(io::Error::other)?;
                let available = control.avail_idx(&state.memory, Ordering::Acquire);
                let is_in_use = available.is_ok_and(|index| index.0 != control.next_avail());
                if cursor.is_none() && (!is_in_use || rings[1].get_ref().get_queue().ready()) {
                    return Ok(());
                } else if matches!(state.phase, Phase::Stopped(_)) {
                    self.gpu.reset();
                }
                state.has_cursor_queue = cursor.is_some();
                let cursor = cursor
                    .map_or(Queue::new(1), Queue::try_from)
                    .map_err(io::Error::other)?;
                let interrupt = Arc::new(Calls {
                    rings: rings.clone(),
                    others: self.others.clone(),
                });
                self.gpu.activate(
                    state.features,
                    state.memory.clone(),
                    [control, cursor],
                    interrupt,
                );
            }
        }
        state.phase = Phase::Running(rings.clone());
        Ok(())
    }
}

impl VhostUserBackend for Connection {
    type Bitmap = ();
    type Vring = VringMutex;

    fn num_queues(&self) -> usize {
        Gpu::QUEUE_SIZES.len()
    }

    fn max_queue_size(&self) -> usize {
        Gpu::QUEUE_SIZES[0].into()
    }

    /// QEMU offers its guests the rings' features without asking us.
    fn features(&self) -> u64 {
        let rings = FEATURE_INDIRECT | FEATURE_EVENT_INDEX | FEATURE_RING_RESET;
        Gpu::features() | rings | VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits()
    }

    fn acked_features(&self, features: u64) {
        self.state.lock().features = features;
    }

    fn protocol_features(&self) -> VhostUserProtocolFeatures {
        use VhostUserProtocolFeatures as Feature;
        Feature::MQ
            | Feature::CONFIG
            | Feature::RESET_DEVICE
            | Feature::BACKEND_REQ
            | Feature::SHMEM
    }

    /// The queues are told.
    fn set_event_idx(&self, _: bool) {}

    fn get_config(&self, offset: u32, size: u32) -> Vec<u8> {
        self.may_have_new_size.store(true, Ordering::Relaxed);
        let mut bytes = vec![0; size as usize];
        self.gpu.read_config(offset as usize, &mut bytes);
        bytes
    }

    fn set_config(&self, offset: u32, bytes: &[u8]) -> io::Result<()> {
        self.gpu.write_config(offset as usize, bytes);
        Ok(())
    }

    fn update_memory(&self, memory: GuestMemoryAtomic<GuestMemoryMmap>) -> io::Result<()> {
        let state = &mut *self.state.lock();
        state.memory = GuestMemoryMmap::clone(&memory.memory());
        if matches!(state.phase, Phase::Running(_)) {
            self.gpu.resume(state.memory.clone());
        }
        Ok(())
    }

    fn set_backend_req_fd(&self, front_end: Backend) {
        self.mapper.connect(Some(front_end));
    }

    fn get_shmem_config(&self) -> io::Result<VhostUserShMemConfig> {
        let mut config = VhostUserShMemConfig::new(1, &[]);
        config.memory_sizes[usize::from(Gpu::HOSTMEM_REGION)] = self.mapper.size();
        Ok(config)
    }

    fn set_gpu_socket(&self, socket: GpuBackend) -> io::Result<()> {
        self.output.connect(Some(socket));
        Ok(())
    }

    fn handle_event(&self, _: u16, _: EventSet, rings: &[VringMutex], _: usize) -> io::Result<()> {
        // The front end's display only answers between its other requests, so this is done with no
        // lock held.
        if let Some(size) = self
            .may_have_new_size
            .swap(false, Ordering::Relaxed)
            .then(|| self.output.wanted_size())
        {
            size.into_iter()
                .for_each(|size| self.gpu.set_display_size(size));
        }
        self.start_if_due(rings.try_into().map_err(io::Error::other)?)?;
        self.gpu.notify();
        Ok(())
    }

    fn stop_vring(&self, _: u32) -> io::Result<()> {
        let state = &mut *self.state.lock();
        if let Phase::Running(rings) = &state.phase {
            let indices = self.gpu.suspend().unwrap_or_default();
            rings
                .iter()
                .zip(indices)
                .for_each(|(ring, index)| ring.set_queue_next_avail(index));
            let [control, cursor] = rings
                .each_ref()
                .map(|ring| place(&ring.get_ref().get_queue().state()));
            state.phase = Phase::Stopped([Some(control), state.has_cursor_queue.then_some(cursor)]);
        }
        Ok(())
    }

    fn reset_device(&self) {
        let state = &mut *self.state.lock();
        self.gpu.reset();
        state.phase = Phase::Reset;
    }

    fn exit_event(&self, _: usize) -> Option<(EventConsumer, EventNotifier)> {
        self.exit.lock().take()
    }
}

struct Calls {
    rings: [VringMutex; 2],
    others: Option<Arc<dyn Interrupt>>,
}

impl Interrupt for Calls {
    fn queue_used(&self, queue: u16) {
        if let Err(error) = self.rings[usize::from(queue)].signal_used_queue() {
            guest_warn!("the front end cannot be called: {error}");
        }
    }

    fn config_changed(&self) {
        self.others
            .iter()
            .for_each(|others| others.config_changed());
    }

    fn needs_reset(&self) {
        self.others.iter().for_each(|others| others.needs_reset());
    }
}
