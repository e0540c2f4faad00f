//! One guest device: a DXVK device on our Vulkan device, with what we need to order and follow its
//! work.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::{HashMap, VecDeque};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use ash::vk;
use despina_com::Ref;
use despina_com::dxvk::InteropDevice;
use despina_renderer::{Charge, ContextId};
use despina_vulkan::{Client, Gpu, Marker};
use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::{Device5, DeviceContext4};
use despina_wire::neptune::types::FeatureLevel;
use parking_lot::Mutex;

use super::device_objects::DeviceObjects;
use super::memory_tracker::MemoryTracker;
use super::runtime::{Runtime, adapter_of};
use super::shared_texture::ClosedTextures;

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

/// A channel that closes when the GPU has finished some work, or is lost.
type Finished = Receiver<()>;

/// A guest's `ID3D11Device`.
///
/// Its methods use the immediate context, which is not thread-safe, so only the thread that holds
/// the execution lock of the device's Neptune context may call them. Any thread may create objects
/// through [`Self::d3d11`].
pub(crate) struct Device {
    runtime: &'static Runtime,
    /// `drop` releases these under a lock, or not at all.
    objects: ManuallyDrop<DeviceObjects>,
    /// The level that the guest was given at first.
    initial_level: FeatureLevel,
    pub(super) client: Client,
    pub(super) closed_textures: ClosedTextures,
    /// Each deferred context and command list has a clone. What they have recorded can use any
    /// shared texture, at any later time.
    recording_token: Arc<()>,
    /// Whether a command list has been executed that may not be on the queue yet.
    has_unsubmitted_list: AtomicBool,
    last_marker: Mutex<Option<Marker>>,
    /// The work up to each of the last calls to `throttle`, the oldest first.
    throttled: Mutex<VecDeque<Finished>>,
    pub(crate) memory: Arc<MemoryTracker>,
    /// The shaders and states that DXVK keeps until the device goes, by the hash of their creation.
    pub(crate) cached: Mutex<HashMap<u64, Charge>>,
    _charges: Vec<Charge>,
}

impl Device {
    pub(super) fn new(
        runtime: &'static Runtime,
        context: Option<ContextId>,
        levels: &[FeatureLevel],
        flags: u32,
        charges: Vec<Charge>,
    ) -> Result<Self, HResult> {
        let level = choose_level(levels, runtime.max_feature_level).ok_or(HResult::UNSUPPORTED)?;
        let dxvk_level = level.max(MIN_DXVK_LEVEL);

        // Each device has an adapter of its own, as a guest can store private data in one.
        let adapter = adapter_of(&runtime.create_factory()?)?;
        let client = Client::new(runtime.gpu.queue, context);

        let _guard = runtime.lifecycle_lock.lock();
        let libraries = &runtime.libraries;
        // SAFETY: we hold the lock.
        let create = || unsafe { libraries.create_device(adapter.get(), flags, &[dxvk_level]) };
        let objects = DeviceObjects::new(client.create_device(create)?, &client)?;

        Ok(Self {
            runtime,
            objects: ManuallyDrop::new(objects),
            initial_level: level,
            client,
            closed_textures: ClosedTextures::default(),
            recording_token: Arc::new(()),
            has_unsubmitted_list: AtomicBool::new(false),
            last_marker: Mutex::new(None),
            throttled: Mutex::default(),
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

    pub(super) fn interop(&self) -> Ref<'_, InteropDevice> {
        self.objects.interop.get()
    }

    pub(crate) fn gpu(&self) -> Gpu {
        self.runtime.gpu
    }

    /// Whether DXVK has removed the device. That counts as the loss of the GPU for all.
    pub(crate) fn has_failed(&self) -> bool {
        // SAFETY: the method takes nothing.
        let has_failed = unsafe { self.d3d11().get_device_removed_reason() }.is_failure();
        if has_failed {
            self.gpu().queue.declare_loss(vk::Result::ERROR_DEVICE_LOST);
        }
        has_failed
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

    /// Has DXVK submit all of the device's work, and runs `callback` on another thread when the GPU
    /// has finished that. The work reaches the queue some time after this has returned.
    pub(crate) fn flush_then(&self, callback: impl FnOnce() + Send + 'static) -> Marker {
        if self.client.uses_images() {
            self.objects.carry_out_clears();
        }

        // All work that uses what has been released so far is in this flush.
        let closed_textures = if self.has_recordings() {
            Vec::new()
        } else {
            self.closed_textures.take()
        };
        let released_memory = self.memory.take_released();

        let marker = self.client.add_marker(move || {
            drop(closed_textures);
            drop(released_memory);
            callback();
        });
        self.objects.signal_marker();
        *self.last_marker.lock() = Some(marker);
        marker
    }

    /// The same, with no callback.
    pub(crate) fn flush(&self) -> Marker {
        self.flush_then(|| {})
    }

    /// Returns once all that has been flushed is on the queue.
    pub(crate) fn wait_until_queued(&self) {
        let last_marker = *self.last_marker.lock();
        if let Some(marker) = last_marker {
            self.gpu().queue.wait_until_queued(marker);
        }
    }

    /// Flushes, and returns once the work is on the queue.
    pub(crate) fn flush_to_queue(&self) {
        self.flush();
        self.wait_until_queued();
    }

    /// Flushes so that whatever anyone later does with the device's shared textures comes after.
    pub(crate) fn hand_over(&self) {
        self.gpu().queue.set_hand_over(self.flush(), true);
    }

    fn flush_and_follow(&self) -> Finished {
        let (sender, finished) = mpsc::channel();
        self.flush_then(move || drop(sender));
        finished
    }

    /// Notes that the immediate context has executed a command list.
    pub(crate) fn note_command_list(&self) {
        self.has_unsubmitted_list.store(true, Ordering::Relaxed);
    }

    /// Call this before a map that must wait for the GPU. DXVK loses track of the staging resources
    /// that a short command list uses, and sees that they are busy only once the list has been
    /// submitted.
    pub(crate) fn submit_command_lists(&self) {
        if self.has_unsubmitted_list.swap(false, Ordering::Relaxed) {
            self.flush_to_queue();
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
        let mut throttled = self.throttled.lock();
        if throttled.len() == 2
            && let Some(oldest) = throttled.pop_front()
        {
            // A GPU that is slow is no reason to stop decoding.
            wait_until(&oldest, Instant::now() + THROTTLE_TIMEOUT);
        }
        throttled.push_back(self.flush_and_follow());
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
        !self.has_recordings() && !self.closed_textures.is_empty()
    }

    /// Submits if that frees shared textures, or much other memory.
    pub(crate) fn return_memory(&self) {
        if self.submission_would_free_textures()
            || self.memory.released_bytes() >= RELEASED_BYTES_TO_SUBMIT
        {
            self.flush();
        }
    }

    /// Frees all that has been released, if the GPU finishes with it by the deadline.
    pub(crate) fn reclaim_memory(&self, deadline: Instant) {
        wait_until(&self.flush_and_follow(), deadline);

        // An image that was dropped just now is freed by a callback of its own, which comes before
        // this one.
        let (sender, freed) = mpsc::channel();
        self.gpu().queue.on_idle(move || drop(sender));
        wait_until(&freed, deadline);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let gpu = self.gpu();
        if !gpu.device.is_lost() {
            // SAFETY: the method takes nothing.
            unsafe { self.immediate_context().clear_state() };
            // DXVK would wait for the GPU too, but under the lock.
            let _ = self.flush_and_follow().recv();
        }
        if gpu.device.is_lost() {
            // DXVK's threads may be waiting for ever, so the device is left as it is.
            return;
        }

        let _guard = self.runtime.lifecycle_lock.lock();
        // SAFETY: nothing uses the objects after this.
        unsafe { ManuallyDrop::drop(&mut self.objects) };
    }
}

fn wait_until(finished: &Finished, deadline: Instant) {
    // Nothing is ever sent.
    let _ = finished.recv_timeout(deadline.saturating_duration_since(Instant::now()));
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
