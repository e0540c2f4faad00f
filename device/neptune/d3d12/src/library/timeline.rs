//! Says when the GPU has finished a device's work, and keeps objects alive until then.

#![expect(unsafe_code, reason = "calls the library")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{mem, thread};

use despina_com::{Com, Raw, Ref};
use despina_renderer::Charge;
use despina_vulkan::Gpu;
use despina_wire::neptune::interfaces::{D3d12CommandQueue, D3d12Device2, D3d12Fence};
use despina_wire::neptune::{EventToken, HResult, Interface};

type Callback = Box<dyn FnOnce() + Send>;

/// Follows the one queue of a device.
pub(crate) enum Timeline {
    /// The library has put its work on our Vulkan queue by the time that it returns.
    Shared(Gpu),
    /// The library has a Vulkan device of its own. A thread waits for a fence of the library's.
    Own {
        fence: Com<D3d12Fence>,
        last_value: AtomicU64,
        callbacks: Sender<(u64, Callback)>,
    },
}

impl Timeline {
    pub(super) fn of_own_gpu(device: Ref<'_, D3d12Device2>) -> Result<Self, HResult> {
        let iid = Interface::D3d12Fence.iid();
        // SAFETY: the method stores a new reference to the interface that is asked for.
        let fence =
            unsafe { Com::<D3d12Fence>::receive(|made| device.create_fence(0, 0, &iid, made)) }?;

        let (callbacks, pending) = mpsc::channel::<(u64, Callback)>();
        let awaited = fence.get().to_owned();
        let run_callbacks = move || {
            for (value, callback) in pending {
                // SAFETY: with no event, the method itself waits.
                unsafe { awaited.get().set_event_on_completion(value, EventToken(0)) };
                callback();
            }
        };
        let thread = thread::Builder::new().name("d3d12-progress".to_owned());
        thread
            .spawn(run_callbacks)
            .map_err(|_| HResult::OUT_OF_MEMORY)?;
        Ok(Self::Own {
            fence,
            last_value: AtomicU64::new(0),
            callbacks,
        })
    }

    /// Called after each submission, by one thread at a time.
    pub(super) fn note_submission(&self, queue: Ref<'_, D3d12CommandQueue>) {
        if let Self::Own {
            fence, last_value, ..
        } = self
        {
            let value = last_value.load(Ordering::Acquire) + 1;
            // SAFETY: the fence and the queue are of one device.
            unsafe { queue.signal(fence.as_raw(), value) };
            last_value.store(value, Ordering::Release);
        }
    }

    /// Runs `callback` on another thread once all that has been submitted has finished, or the GPU
    /// is lost. Callbacks run in order, and must not block.
    pub(crate) fn on_idle(&self, callback: impl FnOnce() + Send + 'static) {
        match self {
            Self::Shared(gpu) => gpu.queue.on_idle(callback),
            Self::Own {
                last_value,
                callbacks,
                ..
            } => callbacks
                .send((last_value.load(Ordering::Acquire), Box::new(callback)))
                .expect("the thread lives as long as the sender"),
        }
    }

    /// Waits for the callbacks so far, for at most `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) {
        let (sender, finished) = mpsc::channel::<()>();
        self.on_idle(move || drop(sender));
        // Nothing is ever sent.
        let _ = finished.recv_timeout(timeout);
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(self, Self::Shared(gpu) if gpu.device.is_lost())
    }
}

/// One of the library's objects. When this is dropped, the object and the charge for its memory last
/// until the GPU has finished the work that has been submitted.
pub(crate) struct GpuObject<I: 'static> {
    com: Com<I>,
    charge: Option<Charge>,
    timeline: Arc<Timeline>,
}

impl<I> GpuObject<I> {
    pub(super) fn new(com: Com<I>, charge: Option<Charge>, timeline: Arc<Timeline>) -> Self {
        Self {
            com,
            charge,
            timeline,
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Ref<'_, I> {
        self.com.get()
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> Raw {
        self.com.as_raw()
    }
}

impl<I> Drop for GpuObject<I> {
    fn drop(&mut self) {
        let kept = (self.com.get().to_owned(), self.charge.take());
        let timeline = self.timeline.clone();
        self.timeline.on_idle(move || {
            // A GPU that has been given up may still be using it.
            if timeline.is_lost() {
                mem::forget(kept);
            }
        });
    }
}
