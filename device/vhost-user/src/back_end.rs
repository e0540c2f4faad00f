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

use crate::display::DisplaySocket;
use crate::mapper::FrontEndMapper;

/// The state of one connection. vhost-user-backend calls it for the front end's requests on one
/// thread, and for kicks on another.
pub(crate) struct BackEnd {
    gpu: Arc<Gpu>,
    mapper: FrontEndMapper,
    display_socket: DisplaySocket,
    state: Mutex<State>,
    /// The guest has read the configuration, as it does when the front end tells it of a new size.
    may_have_new_size: AtomicBool,
    /// The event by which the daemon ends its thread, until the daemon has taken it.
    exit_event: Mutex<Option<(EventConsumer, EventNotifier)>>,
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
    /// The front end has stopped the vrings, and the device is suspended.
    Stopped(Positions),
}

/// Where both queues stand. Queues that start again at the same positions are taken to be those of
/// a guest that was only paused.
#[derive(Clone, Copy, PartialEq)]
struct Positions {
    control: Position,
    cursor: Option<Position>,
}

#[derive(Clone, Copy, PartialEq)]
struct Position {
    descriptor_table: u64,
    next_available: u16,
}

impl Position {
    fn of(queue: &QueueState) -> Self {
        Self {
            descriptor_table: queue.desc_table,
            next_available: queue.next_avail,
        }
    }

    fn of_vring(vring: &VringMutex) -> Self {
        Self::of(&vring.get_ref().get_queue().state())
    }
}

/// A vring's queue, if the front end has started and enabled it.
fn enabled_queue(vring: &VringMutex) -> Option<QueueState> {
    let vring = vring.get_ref();
    let queue = vring.get_queue();
    if vring.is_enabled() && queue.ready() {
        Some(queue.state())
    } else {
        None
    }
}

/// Whether the driver is using the control queue, and has not set up the cursor queue.
fn uses_control_queue_alone(
    control: &Queue,
    cursor: &VringMutex,
    memory: &GuestMemoryMmap,
) -> bool {
    let available = control.avail_idx(memory, Ordering::Acquire);
    let has_request = available.is_ok_and(|index| index.0 != control.next_avail());
    has_request && !cursor.get_ref().get_queue().ready()
}

impl BackEnd {
    pub(crate) fn new(
        gpu: Arc<Gpu>,
        mapper: FrontEndMapper,
        display_socket: DisplaySocket,
    ) -> io::Result<Self> {
        let exit_event = new_event_consumer_and_notifier(EventFlag::NONBLOCK | EventFlag::CLOEXEC)?;
        Ok(Self {
            gpu,
            mapper,
            display_socket,
            state: Mutex::default(),
            may_have_new_size: AtomicBool::new(true),
            exit_event: Mutex::new(Some(exit_event)),
        })
    }

    /// Resumes or activates the device, if its queues are ready for that.
    ///
    /// The protocol has no message that starts a device, and its vrings start one by one. So the
    /// device starts at a kick once both have, or once a new driver uses the control queue alone.
    fn start_if_ready(&self, vrings: &[VringMutex; 2]) -> io::Result<()> {
        let mut state = self.state.lock();
        if let Phase::Running(_) = state.phase {
            return Ok(());
        }
        let [control_vring, cursor_vring] = vrings;
        let Some(control) = enabled_queue(control_vring) else {
            return Ok(());
        };
        let cursor = enabled_queue(cursor_vring);

        if let Phase::Stopped(stopped_at) = state.phase {
            let positions = Positions {
                control: Position::of(&control),
                cursor: cursor.as_ref().map(Position::of),
            };
            if positions == stopped_at {
                self.gpu.resume(state.memory.clone());
                state.phase = Phase::Running(vrings.clone());
                return Ok(());
            }
            if positions.control == stopped_at.control && cursor.is_none() {
                // The guest was only paused, and its cursor queue is yet to start again.
                return Ok(());
            }
        }

        let control = Queue::try_from(control).map_err(io::Error::other)?;
        if cursor.is_none() && !uses_control_queue_alone(&control, cursor_vring, &state.memory) {
            return Ok(());
        }
        self.activate(&mut state, vrings, control, cursor)
    }

    /// Starts the device for a new driver.
    fn activate(
        &self,
        state: &mut State,
        vrings: &[VringMutex; 2],
        control: Queue,
        cursor: Option<QueueState>,
    ) -> io::Result<()> {
        if let Phase::Stopped(_) = state.phase {
            self.gpu.reset();
        }

        state.has_cursor_queue = cursor.is_some();
        let cursor = match cursor {
            Some(cursor) => Queue::try_from(cursor),
            // The device leaves a queue alone that is not ready.
            None => Queue::new(1),
        };
        let queues = [control, cursor.map_err(io::Error::other)?];

        let interrupt = Arc::new(VringInterrupt {
            vrings: vrings.clone(),
        });
        self.gpu
            .activate(state.features, state.memory.clone(), queues, interrupt);
        state.phase = Phase::Running(vrings.clone());
        Ok(())
    }
}

impl VhostUserBackend for BackEnd {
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
        VhostUserProtocolFeatures::MQ
            | VhostUserProtocolFeatures::CONFIG
            | VhostUserProtocolFeatures::RESET_DEVICE
            | VhostUserProtocolFeatures::BACKEND_REQ
            | VhostUserProtocolFeatures::SHMEM
    }

    /// Each queue carries this setting itself.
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

    fn set_backend_req_fd(&self, channel: Backend) {
        self.mapper.set_channel(Some(channel));
    }

    fn get_shmem_config(&self) -> io::Result<VhostUserShMemConfig> {
        let mut config = VhostUserShMemConfig::new(1, &[]);
        config.memory_sizes[usize::from(Gpu::HOSTMEM_REGION)] = self.mapper.size();
        Ok(config)
    }

    fn set_gpu_socket(&self, socket: GpuBackend) -> io::Result<()> {
        self.display_socket.set(Some(socket));
        Ok(())
    }

    /// Handles a kick of either queue.
    fn handle_event(&self, _: u16, _: EventSet, vrings: &[VringMutex], _: usize) -> io::Result<()> {
        // The front end's display only answers between its other requests, so this is done with no
        // lock held.
        if self.may_have_new_size.swap(false, Ordering::Relaxed)
            && let Some(size) = self.display_socket.preferred_size()
        {
            self.gpu.set_display_size(size);
        }

        let vrings = vrings.try_into().map_err(io::Error::other)?;
        self.start_if_ready(vrings)?;
        self.gpu.notify();
        Ok(())
    }

    /// Suspends the whole device when the first of its vrings is stopped.
    fn stop_vring(&self, _: u32) -> io::Result<()> {
        let state = &mut *self.state.lock();
        let Phase::Running([control, cursor]) = &state.phase else {
            return Ok(());
        };

        // The device works on copies of the queues, so the vrings must be told how far it has come.
        let [control_index, cursor_index] = self.gpu.suspend().unwrap_or_default();
        control.set_queue_next_avail(control_index);
        cursor.set_queue_next_avail(cursor_index);

        state.phase = Phase::Stopped(Positions {
            control: Position::of_vring(control),
            cursor: state.has_cursor_queue.then_some(Position::of_vring(cursor)),
        });
        Ok(())
    }

    fn reset_device(&self) {
        let state = &mut *self.state.lock();
        self.gpu.reset();
        state.phase = Phase::Reset;
    }

    fn exit_event(&self, _: usize) -> Option<(EventConsumer, EventNotifier)> {
        self.exit_event.lock().take()
    }
}

/// The device's interrupts. vhost-user carries those of the queues, on their call eventfds.
struct VringInterrupt {
    vrings: [VringMutex; 2],
}

impl Interrupt for VringInterrupt {
    fn queue_used(&self, queue: u16) {
        if let Err(error) = self.vrings[usize::from(queue)].signal_used_queue() {
            guest_warn!("the front end cannot be called: {error}");
        }
    }

    // The protocol's crate has no way to tell a front end of either.
    fn config_changed(&self) {}

    fn needs_reset(&self) {}
}
