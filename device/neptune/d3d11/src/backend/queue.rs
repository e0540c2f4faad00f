//! The one Vulkan queue, which we share with every DXVK device, and what happens as its work
//! finishes.

#![expect(unsafe_code, reason = "calls Vulkan")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use ash::vk;
use despina_renderer::guest_warn;
use parking_lot::Mutex;

use super::loss::Loss;
use super::vulkan::Vulkan;
use despina_renderer::InFlight;

/// A point in the queue. When it is reached, everything submitted before it has finished.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress(u64);

type Sequel = Box<dyn FnOnce() + Send>;

/// Counts our submissions as they finish.
pub(super) struct Timeline {
    device: ash::Device,
    semaphore: vk::Semaphore,
    pub(super) loss: Loss,
}

impl Timeline {
    fn wait(&self, until: Progress, timeout: Duration) -> Result<(), vk::Result> {
        let (semaphores, values) = ([self.semaphore], [until.0]);
        let goal = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        // SAFETY: the semaphore is this device's, and neither is ever destroyed.
        let outcome = unsafe {
            self.device
                .wait_semaphores(&goal, timeout.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        outcome.inspect_err(|&error| self.note(error))
    }

    fn note(&self, error: vk::Result) {
        match error {
            vk::Result::TIMEOUT => {}
            vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
                guest_warn!("the GPU's queue fails: {error}");
            }
            _ => self.loss.declare(),
        }
    }
}

/// A wait that fails for lack of memory says nothing of the work. Any other failure is a loss,
/// which ends all work.
fn retry_while_out_of_memory(wait: impl Fn() -> Result<(), vk::Result>) {
    const PAUSE: Duration = Duration::from_millis(100);
    while let Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY) =
        wait()
    {
        thread::sleep(PAUSE);
    }
}

pub(super) struct Queue {
    pub(super) handle: vk::Queue,
    /// DXVK takes this from its own threads, so it must never be called with this held.
    pub(super) lock: Mutex<()>,
    pub(super) timeline: Arc<Timeline>,
    submitted: AtomicU64,
    sequels: Sender<(Progress, Sequel)>,
    pub(super) sequels_underway: InFlight,
}

impl Queue {
    pub(super) fn start(vulkan: &Vulkan) -> io::Result<Self> {
        let device = vulkan.device.clone();
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the device has timeline semaphores, and one queue in this family.
        let (semaphore, handle) = unsafe {
            let semaphore = device.create_semaphore(
                &vk::SemaphoreCreateInfo::default().push_next(&mut kind),
                None,
            );
            (
                semaphore.map_err(io::Error::other)?,
                device.get_device_queue(vulkan.queue_family, 0),
            )
        };
        let (sequels, pending) = mpsc::channel::<(Progress, Sequel)>();
        let timeline = Arc::new(Timeline {
            device,
            semaphore,
            loss: Loss::default(),
        });
        let watched = timeline.clone();
        thread::Builder::new()
            .name("gpu-progress".to_owned())
            .spawn(move || {
                for (progress, sequel) in pending {
                    retry_while_out_of_memory(|| watched.wait(progress, Duration::MAX));
                    sequel();
                }
            })?;
        let (submitted, sequels_underway) = (AtomicU64::new(0), InFlight::default());
        Ok(Self {
            handle,
            lock: Mutex::new(()),
            timeline,
            submitted,
            sequels,
            sequels_underway,
        })
    }

    /// # Safety
    /// The commands are recorded, and all that they use lives until the returned point is reached.
    pub(super) unsafe fn submit(
        &self,
        commands: &[vk::CommandBuffer],
    ) -> Result<Progress, vk::Result> {
        let _alone = self.lock.lock();
        let (values, semaphores) = ([self.latest().0 + 1], [self.timeline.semaphore]);
        let mut timeline =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let batch = vk::SubmitInfo::default()
            .command_buffers(commands)
            .signal_semaphores(&semaphores);
        // SAFETY: we hold the queue's lock, under which the value only rises. The caller vouches
        // for the commands.
        unsafe {
            self.timeline.device.queue_submit(
                self.handle,
                &[batch.push_next(&mut timeline)],
                vk::Fence::null(),
            )
        }
        .inspect_err(|&error| self.timeline.note(error))?;
        self.submitted.store(values[0], Ordering::Release);
        Ok(self.latest())
    }

    /// The point after everything that is on the queue, DXVK's work included.
    pub(super) fn mark(&self) -> Progress {
        // SAFETY: there are no commands.
        if let Ok(progress) = unsafe { self.submit(&[]) } {
            return progress;
        }
        // No point stands for the work since the last one, so the guest must not take it for done.
        // It may still be running, and callers free what it uses, so it is waited for here.
        self.timeline.loss.declare();
        retry_while_out_of_memory(|| {
            let _alone = self.lock.lock();
            // SAFETY: we hold the queue's lock.
            unsafe { self.timeline.device.queue_wait_idle(self.handle) }
        });
        self.latest()
    }

    /// The point after our own last submission. This never waits.
    pub(super) fn latest(&self) -> Progress {
        Progress(self.submitted.load(Ordering::Acquire))
    }

    /// Runs `sequel` once the point is reached, after those given earlier, on a thread that it must
    /// not hold up.
    pub(super) fn then(&self, progress: Progress, sequel: impl FnOnce() + Send + 'static) {
        let sequel = Box::new(self.sequels_underway.track(sequel));
        self.sequels
            .send((progress, sequel))
            .expect("the progress thread lives as long as the queue");
    }

    pub(super) fn wait(&self, progress: Progress, timeout: Duration) -> Result<(), vk::Result> {
        self.timeline.wait(progress, timeout)
    }
}
