//! The device in a child process, so that a renderer's crash is not the machine's.
//!
//! If the child ends, a device with no renderer takes its queues over, and answers all that the
//! child left unanswered.

mod child;
mod front_end;
mod link;
mod listeners;
mod relay;
mod remote;

use std::error::Error;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;

use despina_gpu::{
    Display, DisplaySize, Gpu, HostmemMapper, InflightRegion, Interrupt, Picture, ReservedWindow,
    Usage,
};
use despina_renderer::{SharedMemory, guest_warn};
use despina_sandbox::Role;
use parking_lot::Mutex;
use virtio_queue::{Queue, QueueT};
use vm_memory::GuestMemoryMmap;
use vmm_sys_util::eventfd::EventFd;

pub use self::child::{Parent, exit_at_once};
use self::front_end::Setup;
use self::link::Kind;
use self::relay::Relay;
use self::remote::Remote;

/// It is used as a [`Gpu`] is. The guest's memory must be made of files, so that the child can map
/// it.
pub struct GpuProcess {
    shared: Arc<Shared>,
    adapter: String,
    id: u32,
    relay: Option<JoinHandle<()>>,
}

struct Shared {
    state: Mutex<State>,
    relay: Arc<Relay>,
    /// It takes over when the child ends.
    spare: Gpu,
    ledger: InflightRegion,
    window: ReservedWindow,
}

struct State {
    child: Option<Remote>,
    /// Between the child's activation and its reset.
    setup: Option<Setup>,
}

impl Shared {
    /// Asks the child if there is one and it answers, and otherwise the spare.
    fn either<T, E: Error>(
        &self,
        ask_child: impl FnOnce(&mut Remote, &mut Option<Setup>) -> Result<T, E>,
        ask_spare: impl FnOnce(&Gpu) -> T,
    ) -> T {
        let state = &mut *self.state.lock();
        if let Some(child) = &mut state.child {
            match self.relay.in_time(|| ask_child(child, &mut state.setup)) {
                Ok(answer) => return answer,
                Err(error) => log::debug!("the renderer's process does not answer: {error}"),
            }
            self.take_over(state);
        }
        ask_spare(&self.spare)
    }

    fn take_over(&self, state: &mut State) {
        let Some(mut child) = state.child.take() else {
            return;
        };
        let ending = child
            .process
            .end()
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        log::error!(
            "the renderer's process has ended ({ending}). The guest runs on, but has only a 2D display, and that \
             only once its driver starts again. To get Direct3D back, shut it down and run Despina again"
        );
        if let Some(Setup {
            features,
            memory,
            queues,
        }) = state.setup.take()
            && let [Ok(control), Ok(cursor)] = queues.map(Queue::try_from)
        {
            self.spare
                .activate(features, memory, [control, cursor], self.relay.clone());
            // The child may have put replies on the queues without saying so.
            (0..2).for_each(|queue| self.relay.queue_used(queue));
        }
    }
}

impl GpuProcess {
    /// `command` starts a program that calls [`Parent::serve`].
    pub fn start(
        command: Command,
        window: ReservedWindow,
        display: impl Display + Clone + 'static,
    ) -> io::Result<Self> {
        let (mapper, shown) = (Box::new(window.clone()), Box::new(display.clone()));
        let spare = despina_sandbox::within(Role::Device, || Gpu::new(Vec::new(), mapper, shown))??;
        let memory = Arc::new(SharedMemory::new(InflightRegion::SIZE)?);
        let (ledger, relay) = (
            InflightRegion::new(&memory).expect("it has that size"),
            Arc::new(Relay::new()?),
        );
        spare.set_inflight_region(ledger.clone());
        let files = (window.clone(), memory.as_fd().as_raw_fd());
        let (child, adapter) = Remote::start(command, files, Box::new(display), relay.clone())?;
        let (id, handle) = (child.process.id(), child.process.handle.clone());

        let state = Mutex::new(State {
            child: Some(child),
            setup: None,
        });
        let shared = Arc::new(Shared {
            state,
            relay,
            spare,
            ledger,
            window,
        });
        let for_thread = shared.clone();
        let pass_on = move || {
            let Shared {
                state,
                relay,
                spare,
                ..
            } = &*for_thread;
            relay.pass_on_calls(&handle);
            for_thread.take_over(&mut state.lock());
            relay.pass_on_kicks(spare);
        };
        let relay = despina_sandbox::spawn(Role::Device, "gpu-relay", pass_on)?;
        Ok(Self {
            shared,
            adapter,
            id,
            relay: Some(relay),
        })
    }

    /// The name of the Vulkan adapter that the child draws on.
    pub fn adapter(&self) -> &str {
        &self.adapter
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn notifier(&self) -> &EventFd {
        &self.shared.relay.kicks[0]
    }

    /// The control queue must be ready, as the back end starts with it.
    pub fn activate(
        &self,
        features: u64,
        memory: GuestMemoryMmap,
        queues: [Queue; 2],
        interrupt: Arc<dyn Interrupt>,
    ) {
        let Shared { relay, ledger, .. } = &*self.shared;
        if !queues[0].ready()
            || queues
                .iter()
                .any(|queue| queue.ready() && !queue.is_valid(&memory))
        {
            guest_warn!("the GPU needs a reset, as its driver has not set up its queues in memory");
            return interrupt.needs_reset();
        }
        ledger.clear();
        relay.lead_to(Some(interrupt));
        let setup = Setup {
            features,
            memory: memory.clone(),
            queues: queues.each_ref().map(Queue::state),
        };
        self.shared.either(
            |child, kept| {
                child
                    .front_end
                    .activate(&setup, &relay.kicks, &relay.calls)
                    .map(|()| *kept = Some(setup))
            },
            |spare| spare.activate(features, memory, queues, relay.clone()),
        );
    }

    pub fn reset(&self) {
        self.shared.relay.lead_to(None);
        self.shared.either(
            |child, setup| {
                *setup = None;
                child.front_end.reset()
            },
            Gpu::reset,
        );
        if let Err(error) = self.shared.window.clone().clear() {
            guest_warn!("the hostmem window cannot be cleared: {error}");
        }
    }

    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        let of_spare = |spare: &Gpu| {
            let mut whole = vec![0; Gpu::config_size()];
            spare.read_config(0, &mut whole);
            whole
        };
        let whole = self
            .shared
            .either(|child, _| child.front_end.config(), of_spare);
        data.fill(0);
        data.iter_mut()
            .zip(whole.into_iter().skip(offset))
            .for_each(|(to, from)| *to = from);
    }

    pub fn write_config(&self, offset: usize, data: &[u8]) {
        self.shared.either(
            |child, _| {
                child
                    .front_end
                    .write_config(offset, data)
                    .map_err(io::Error::other)?;
                // Any interrupt that this causes comes ahead of the answer.
                child.ask(Kind::Usage, [0; 2]).map(drop)
            },
            |spare| spare.write_config(offset, data),
        );
    }

    pub fn set_display_size(&self, size: DisplaySize) {
        self.shared.spare.set_display_size(size);
        let size = self.shared.spare.display_size();
        self.shared.either(
            |child, _| {
                child
                    .ask(Kind::Resize, [size.width(), size.height()])
                    .map(drop)
            },
            |_| (),
        );
    }

    pub fn blue_screen(&self) -> Option<Picture> {
        self.shared.either(
            |child, _| child.ask(Kind::BlueScreen, [0; 2]).map(|note| note.picture),
            Gpu::blue_screen,
        )
    }

    pub fn usage(&self) -> Usage {
        let of_child = |child: &mut Remote, _: &mut _| {
            let (note, mut usage) = (child.ask(Kind::Usage, [0; 2])?, Usage::default());
            [usage.contexts, usage.resources, usage.mapped_blobs, _] =
                note.words().map(|count| count as usize);
            usage.mapped_bytes = note.numbers[3];
            io::Result::Ok(usage)
        };
        self.shared.either(of_child, Gpu::usage)
    }
}

impl Drop for GpuProcess {
    fn drop(&mut self) {
        let child = self.shared.state.lock().child.take();
        drop(child);
        self.shared.relay.stop();
        if self
            .relay
            .take()
            .is_some_and(|thread| thread.join().is_err())
        {
            log::error!("the GPU's relay thread panicked");
        }
    }
}
