//! One guest device: a DXVK device on our Vulkan device, with what we need to order and follow its
//! work.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use despina_renderer::Charge;
use despina_vulkan::{Gpu, Queue, SyncPoint};
use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::{Device5, DeviceContext4, DxgiAdapter1};
use despina_wire::neptune::types::FeatureLevel;
use parking_lot::Mutex;

use super::com::{Com, Ref};
use super::d3d12_shim;
use super::device_objects::DeviceObjects;
use super::memory_tracker::MemoryTracker;
use super::runtime::Runtime;
use super::shared_texture::TextureTable;

/// The levels that `D3D11CreateDevice` tries when it is given none, best first.
const DEFAULT_LEVELS: [FeatureLevel; 6] = [
    FeatureLevel::LEVEL_11_0,
    FeatureLevel::LEVEL_10_1,
    FeatureLevel::LEVEL_10_0,
    FeatureLevel::LEVEL_9_3,
    FeatureLevel::LEVEL_9_2,
    FeatureLevel::LEVEL_9_1,
];

/// DXVK cannot wrap a shared image on a device below this level, and every program that presents
/// needs one. A guest that asks for less is only told that it has less.
const MIN_DXVK_LEVEL: FeatureLevel = FeatureLevel::LEVEL_10_0;

const THROTTLE_TIMEOUT: Duration = Duration::from_secs(1);
/// Released memory is worth a submission of its own from this size on.
const RELEASED_BYTES_TO_SUBMIT: u64 = 64 << 20;

/// A guest's `ID3D11Device`.
///
/// Its methods use the immediate context, which is not thread-safe, so only the thread that is
/// running the commands of the device's Neptune context may call them.
pub(crate) struct Device {
    runtime: &'static Runtime,
    /// `drop` releases these under a lock, or not at all.
    objects: ManuallyDrop<DeviceObjects>,
    /// The level that the guest was given at first.
    initial_level: FeatureLevel,
    pub(super) shared_textures: TextureTable,
    /// Each deferred context and command list has a clone. What they have recorded can use any
    /// shared texture, at any later time.
    recording_token: Arc<()>,
    /// Whether a command list has been executed since the last submission.
    has_unsubmitted_list: AtomicBool,
    /// Where the queue ended at the last two calls to `throttle`, the older first.
    throttle_points: Mutex<[SyncPoint; 2]>,
    pub(crate) memory: Arc<MemoryTracker>,
    /// The shaders and states that DXVK keeps until the device goes, by the hash of their creation.
    pub(crate) cached: Mutex<HashMap<u64, Charge>>,
    _charges: Vec<Charge>,
}

impl Device {
    pub(super) fn new(
        runtime: &'static Runtime,
        levels: &[FeatureLevel],
        flags: u32,
        charges: Vec<Charge>,
    ) -> Result<Self, HResult> {
        let level = choose_level(levels, runtime.max_feature_level).ok_or(HResult::UNSUPPORTED)?;
        let dxvk_level = level.max(MIN_DXVK_LEVEL);

        // Each device has an adapter of its own, as a guest can store private data in one.
        let factory = runtime.create_factory()?;
        // SAFETY: the method stores a new reference to that interface.
        let adapter = unsafe {
            Com::<DxgiAdapter1>::receive(|output| factory.get().enum_adapters1(0, output))
        }?;
        let d3d12_device = d3d12_shim::device(runtime.gpu, adapter, dxvk_level);
        let d3d12_queue = d3d12_shim::command_queue();

        let _guard = runtime.lifecycle_lock.lock();
        let libraries = &runtime.libraries;
        // SAFETY: the shim's objects are that device and queue, and we hold the lock.
        let device = unsafe {
            libraries.create_device(d3d12_device.get(), d3d12_queue.get(), flags, dxvk_level)
        }?;
        let objects = DeviceObjects::new(device)?;
        runtime.loss.watch(objects.device.get());

        Ok(Self {
            runtime,
            objects: ManuallyDrop::new(objects),
            initial_level: level,
            shared_textures: TextureTable::default(),
            recording_token: Arc::new(()),
            has_unsubmitted_list: AtomicBool::new(false),
            throttle_points: Mutex::default(),
            memory: Arc::default(),
            cached: Mutex::default(),
            _charges: charges,
        })
    }

    pub(crate) fn d3d11(&self) -> Ref<'_, Device5> {
        self.objects.device.get()
    }

    pub(crate) fn immediate_context(&self) -> Ref<'_, DeviceContext4> {
        self.objects.context.get()
    }

    pub(super) fn gpu(&self) -> Gpu {
        self.runtime.gpu
    }

    fn queue(&self) -> &'static Queue {
        self.runtime.gpu.queue
    }

    /// The level as the guest sees it. `CreateDeviceContextState` can raise it.
    pub(crate) fn feature_level(&self) -> FeatureLevel {
        // SAFETY: the method takes nothing.
        let dxvk_level = unsafe { self.d3d11().get_feature_level() };
        if dxvk_level > MIN_DXVK_LEVEL {
            dxvk_level
        } else {
            self.initial_level
        }
    }

    /// Puts all of the device's work on the queue. Whatever any device submits later sees its
    /// results.
    pub(crate) fn submit(&self) -> SyncPoint {
        // All work that uses what has been released so far is in this submission.
        let closed_textures = if self.has_recordings() {
            Vec::new()
        } else {
            self.shared_textures.take_closed()
        };
        let released_memory = self.memory.take_released();

        self.has_unsubmitted_list.store(false, Ordering::Relaxed);
        self.objects.flush_to_queue();
        // If DXVK's submission has failed, our point would be reached with none of its work done.
        self.runtime.loss.poll(self.d3d11());
        let point = self.queue().insert_point();

        // An image that is dropped now waits for that point by itself.
        drop(closed_textures);
        if let Some(charge) = released_memory {
            self.queue().keep_until(point, charge);
        }
        point
    }

    /// Submits, and runs `callback` on another thread when the GPU has finished.
    pub(crate) fn submit_then(&self, callback: impl FnOnce() + Send + 'static) {
        let point = self.submit();
        self.queue().on_completion(point, callback);
    }

    /// Notes that the immediate context has executed a command list.
    pub(crate) fn note_command_list(&self) {
        self.has_unsubmitted_list.store(true, Ordering::Relaxed);
    }

    /// Call this before a map that must wait for the GPU. DXVK loses track of the staging resources
    /// that a short command list uses, and sees that they are busy only once the list has been
    /// submitted.
    pub(crate) fn submit_command_lists(&self) {
        if self.has_unsubmitted_list.load(Ordering::Relaxed) {
            self.submit();
        }
    }

    /// Lets DXVK recycle what it holds until a frame ends. Neptune has no `Present`, so DXVK would
    /// otherwise hold that for ever.
    pub(crate) fn end_frame(&self) {
        self.objects.present_to_nothing();
    }

    /// Waits for the work from before the last call but one. That keeps a guest which never waits
    /// for the GPU from running far ahead of it.
    pub(crate) fn throttle(&self) {
        let mut points = self.throttle_points.lock();
        let [older, newer] = *points;
        // A GPU that is slow or lost is no reason to stop decoding.
        let _ = self.queue().wait(older, THROTTLE_TIMEOUT);
        *points = [newer, self.queue().insert_point()];
    }

    /// Returns a token for a deferred context or a command list. While any token lives, the device
    /// frees no shared texture.
    pub(crate) fn begin_recording(&self) -> Arc<()> {
        self.recording_token.clone()
    }

    fn has_recordings(&self) -> bool {
        Arc::strong_count(&self.recording_token) > 1
    }

    fn submission_would_free_textures(&self) -> bool {
        !self.has_recordings() && self.shared_textures.has_closed()
    }

    /// Submits if that frees shared textures, or much other memory.
    pub(crate) fn return_memory(&self) {
        if self.submission_would_free_textures()
            || self.memory.released_bytes() >= RELEASED_BYTES_TO_SUBMIT
        {
            self.submit();
        }
    }

    /// Frees all that has been released, if the GPU finishes with it by the deadline.
    pub(crate) fn reclaim_memory(&self, deadline: Instant) {
        if self.runtime.loss.has_happened() {
            return;
        }
        if self.submission_would_free_textures() || self.memory.released_bytes() > 0 {
            self.submit();
        }

        // Callbacks run in order, so the channel closes after those that free the memory have run.
        let (sender, receiver) = mpsc::channel::<()>();
        self.queue().keep_until(self.queue().last_point(), sender);
        let _ = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.runtime.loss.stop_watching(self.d3d11());
        let has_failed = self.runtime.loss.poll(self.d3d11());
        if has_failed {
            // After some failures DXVK's threads are deadlocked, so the device is left as it is,
            // with its images.
            self.shared_textures.leak();
            return;
        }

        // SAFETY: the method takes nothing.
        unsafe { self.immediate_context().clear_state() };
        // DXVK will wait for the queue to drain while holding its lock, which stalls every other
        // device. So we wait for this device's work first, without that lock.
        let point = self.submit();
        let _ = self.queue().wait(point, Duration::MAX);

        let _guard = self.runtime.lifecycle_lock.lock();
        // SAFETY: nothing uses the objects after this.
        unsafe { ManuallyDrop::drop(&mut self.objects) };
    }
}

/// The first of the levels that Direct3D 11 knows and that is no higher than `max`.
fn choose_level(requested: &[FeatureLevel], max: FeatureLevel) -> Option<FeatureLevel> {
    let candidates = if requested.is_empty() {
        &DEFAULT_LEVELS
    } else {
        requested
    };
    candidates.iter().copied().find(|level| {
        let is_known = *level == FeatureLevel::LEVEL_11_1 || DEFAULT_LEVELS.contains(level);
        is_known && *level <= max
    })
}
