//! One guest device: a DXVK device on our Vulkan device, with what we need to order and follow its
//! work.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ash::vk;
use despina_renderer::guest_warn;
use despina_wire::neptune::interfaces::{
    self, Device5, DeviceContext4, DxgiAdapter1, Fence, Texture2D,
};
use despina_wire::neptune::types::{
    BindFlags, CpuAccess, FeatureLevel, Format, MiscFlags, SampleDesc, Texture2dDesc, Usage,
};
use despina_wire::neptune::{HResult, Interface};
use parking_lot::Mutex;

use super::com::{Com, Ref};
use super::holds::Holds;
use super::interop::{InteropDevice, InteropSurface, SwapChain, SwapChainDesc, SwapChainFactory};
use super::queue::Progress;
use super::sharing::Loans;
use super::{Backend, lender};
use crate::budget::Charge;

/// What a device gets that names no levels, best first.
const DEFAULT_LEVELS: [FeatureLevel; 6] = [
    FeatureLevel::LEVEL_11_0,
    FeatureLevel::LEVEL_10_1,
    FeatureLevel::LEVEL_10_0,
    FeatureLevel::LEVEL_9_3,
    FeatureLevel::LEVEL_9_2,
    FeatureLevel::LEVEL_9_1,
];

/// DXVK cannot wrap a shared image on a device below this, and every program that presents needs
/// one.
const LEAST_LEVEL_OF_DXVK: FeatureLevel = FeatureLevel::LEVEL_10_0;

const THROTTLE_TIMEOUT: Duration = Duration::from_secs(1);
/// Released memory is worth a submission of its own from this size on.
const MUCH_MEMORY: u64 = 64 << 20;

/// Its methods use the immediate context, so only the holder of its session's lock may call them.
pub(crate) struct Device {
    pub(super) backend: &'static Backend,
    objects: ManuallyDrop<Objects>,
    /// What the guest got at first.
    level: FeatureLevel,
    pub(super) loans: Loans,
    /// Cloned by each deferred context and command list. What they have recorded can use any image,
    /// at any later time.
    recordings: Arc<()>,
    signalled: Mutex<u64>,
    /// Whether a command list has been run since the last submission.
    has_run_list: AtomicBool,
    /// The ends of the last two stretches of work between calls to `throttle`.
    in_flight: Mutex<[Progress; 2]>,
    pub(crate) holds: Arc<Holds>,
    /// The shaders and states that DXVK keeps until the device goes, by the hash of their creation.
    pub(crate) cached: Mutex<HashMap<u64, Charge>>,
    _charges: Vec<Charge>,
}

/// In the order in which they are released.
struct Objects {
    swap_chain: Mutex<Option<Com<SwapChain>>>,
    any_surface: Com<InteropSurface>,
    fence: Com<Fence>,
    interop: Com<InteropDevice>,
    context: Com<DeviceContext4>,
    device: Com<Device5>,
}

impl Device {
    /// Creates a device at the first of `levels` that the adapter can serve.
    pub(crate) fn new(
        backend: &'static Backend,
        levels: &[FeatureLevel],
        flags: u32,
        charges: Vec<Charge>,
    ) -> Result<Self, HResult> {
        let is_served = |level: &&FeatureLevel| {
            **level <= backend.vulkan.feature_level
                && (**level == FeatureLevel::LEVEL_11_1 || DEFAULT_LEVELS.contains(level))
        };
        let levels = if levels.is_empty() {
            &DEFAULT_LEVELS
        } else {
            levels
        };
        let level = *levels.iter().find(is_served).ok_or(HResult::UNSUPPORTED)?;
        let dxvk_level = level.max(LEAST_LEVEL_OF_DXVK);

        // Each device has its own, as a guest can store data in an adapter.
        let factory = backend.factory()?;
        // SAFETY: the method stores a new reference to that interface.
        let adapter = unsafe {
            Com::<DxgiAdapter1>::receive(|adapter| factory.get().enum_adapters1(0, adapter))
        }?;
        let (lender, queue) = (
            lender::d3d12_device(backend, adapter, dxvk_level),
            lender::command_queue(),
        );
        let (lender, queue, null) = (lender.get().as_raw(), queue.get().as_raw(), ptr::null_mut());

        let _one_at_a_time = backend.lifecycle.lock();
        // SAFETY: the objects play the Direct3D 12 device and queue, and each call stores the
        // interface that it names.
        let objects = unsafe {
            let create = backend.dxvk.create_device;
            let device: Com<Device5> = Com::<interfaces::Device>::receive(|device| {
                create(
                    lender,
                    flags,
                    &dxvk_level,
                    1,
                    &queue,
                    1,
                    0,
                    device,
                    null,
                    null.cast(),
                )
            })?
            .get()
            .query()?;
            let context = Com::<interfaces::DeviceContext>::get_with(|context| {
                device.get().get_immediate_context(context)
            })?;
            Objects {
                swap_chain: Mutex::new(None),
                any_surface: create_texture(device.get(), &ONE_TEXEL)?.get().query()?,
                fence: Com::receive(|fence| {
                    device
                        .get()
                        .create_fence(0, 0, &Interface::Fence.iid(), fence)
                })?,
                interop: device.get().query()?,
                context: context.get().query()?,
                device,
            }
        };
        backend.loss().watch(objects.device.get());
        Ok(Self {
            backend,
            objects: ManuallyDrop::new(objects),
            level,
            loans: Loans::default(),
            recordings: Arc::new(()),
            signalled: Mutex::new(0),
            has_run_list: AtomicBool::new(false),
            in_flight: Mutex::default(),
            holds: Arc::default(),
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

    /// `CreateDeviceContextState` can raise it.
    pub(crate) fn feature_level(&self) -> FeatureLevel {
        // SAFETY: the method takes nothing.
        let dxvk_level = unsafe { self.d3d11().get_feature_level() };
        if dxvk_level > LEAST_LEVEL_OF_DXVK {
            dxvk_level
        } else {
            self.level
        }
    }

    /// While the result lives, the device frees no shared image.
    pub(crate) fn begin_recording(&self) -> Arc<()> {
        self.recordings.clone()
    }

    fn can_return_images(&self) -> bool {
        Arc::strong_count(&self.recordings) == 1
    }

    fn has_images_to_return(&self) -> bool {
        self.can_return_images() && !self.loans.returns.lock().is_empty()
    }

    /// Submits if that frees images, or much other memory.
    pub(crate) fn return_memory(&self) {
        if self.has_images_to_return() || self.holds.released_bytes() >= MUCH_MEMORY {
            self.submit();
        }
    }

    /// Frees all that has been released, if the GPU finishes with it in time.
    pub(crate) fn reclaim_memory(&self, deadline: Instant) {
        if self.backend.loss().has_happened() {
            return;
        }
        if self.has_images_to_return() || self.holds.released_bytes() > 0 {
            self.submit();
        }
        let (queue, (sender, freed)) = (&self.backend.queue, mpsc::channel::<()>());
        queue.then(queue.latest(), move || drop(sender));
        let _ = freed.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }

    /// Puts all of the device's work on the queue. Whatever any device submits later sees its
    /// results.
    pub(crate) fn submit(&self) -> Progress {
        let returned = if self.can_return_images() {
            mem::take(&mut *self.loans.returns.lock())
        } else {
            Vec::new()
        };
        let released = self.holds.take_released();
        let Objects {
            any_surface,
            fence,
            interop,
            context,
            ..
        } = &*self.objects;
        let range = vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        let (range, layout) = (
            range.level_count(1).layer_count(1),
            vk::ImageLayout::GENERAL,
        );
        let mut signalled = self.signalled.lock();
        *signalled += 1;
        self.has_run_list.store(false, Ordering::Relaxed);
        // SAFETY: the surface and the fence are this device's, and the fence's value only rises.
        unsafe {
            // DXVK puts clears off. A change of layout, even to the same one, forces them out.
            interop.get().transition_surface_layout(
                any_surface.get().as_raw(),
                &range,
                layout,
                layout,
            );
            // `Flush` may return before the work is on the queue. This does not.
            context.get().signal(fence.get().as_raw(), *signalled);
        }
        // If DXVK's submission has failed, our mark would be reached with none of its work done.
        self.backend.loss().ask(self.d3d11());
        let progress = self.backend.queue.mark();
        drop(returned);
        if let Some(released) = released {
            self.backend.queue.then(progress, move || drop(released));
        }
        progress
    }

    pub(crate) fn note_list(&self) {
        self.has_run_list.store(true, Ordering::Relaxed);
    }

    /// Comes before a map that must wait for the GPU. DXVK loses track of the staging resources
    /// that a short command list uses, and sees that they are busy only once the list has been
    /// submitted.
    pub(crate) fn submit_lists(&self) {
        if self.has_run_list.load(Ordering::Relaxed) {
            self.submit();
        }
    }

    /// Submits, and runs `sequel` on another thread when the GPU has finished.
    pub(crate) fn submit_then(&self, sequel: impl FnOnce() + Send + 'static) {
        self.backend.queue.then(self.submit(), sequel);
    }

    /// Lets DXVK recycle what it holds until a frame ends, which without this it would hold for
    /// ever.
    pub(crate) fn end_frame(&self) {
        let mut swap_chain = self.objects.swap_chain.lock();
        if swap_chain.is_none() {
            *swap_chain = self
                .create_swap_chain()
                .inspect_err(|error| guest_warn!("cannot end frames: {error:?}"))
                .ok();
        }
        if let Some(swap_chain) = &*swap_chain {
            // SAFETY: the parameters are optional. Having no surface, the call ends the frame and
            // then fails.
            unsafe { swap_chain.get().present(0, 0, ptr::null()) };
        }
    }

    /// Keeps a guest that never waits for the GPU from running far ahead of it.
    pub(crate) fn throttle(&self) {
        let mut in_flight = self.in_flight.lock();
        // A GPU that is slow or lost is no reason to stop decoding.
        let _ = self.backend.queue.wait(in_flight[0], THROTTLE_TIMEOUT);
        *in_flight = [in_flight[1], self.backend.queue.mark()];
    }

    fn create_swap_chain(&self) -> Result<Com<SwapChain>, HResult> {
        let Texture2dDesc {
            width,
            height,
            format,
            sample_desc,
            ..
        } = ONE_TEXEL;
        let desc = SwapChainDesc {
            width,
            height,
            format,
            sample_desc,
            buffer_count: 1,
            ..SwapChainDesc::default()
        };
        let (factory, surfaces) = (
            self.d3d11().query::<SwapChainFactory>()?,
            lender::no_surfaces(),
        );
        // SAFETY: the description is valid, and the method stores a new reference to a swap chain.
        unsafe {
            Com::receive(|made| {
                factory
                    .get()
                    .create_swap_chain(surfaces.get().as_raw(), &desc, made)
            })
        }
    }
}

const ONE_TEXEL: Texture2dDesc = Texture2dDesc {
    width: 1,
    height: 1,
    mip_levels: 1,
    array_size: 1,
    format: Format::B8G8R8A8_UNORM,
    sample_desc: SampleDesc {
        count: 1,
        quality: 0,
    },
    usage: Usage::DEFAULT,
    bind_flags: BindFlags::SHADER_RESOURCE,
    cpu_access_flags: CpuAccess::empty(),
    misc_flags: MiscFlags::empty(),
};

/// # Safety
/// The description is within Direct3D's limits.
pub(super) unsafe fn create_texture(
    device: Ref<'_, Device5>,
    desc: &Texture2dDesc,
) -> Result<Com<Texture2D>, HResult> {
    // SAFETY: the method stores a new reference to a texture, and the caller vouches for the
    // description.
    unsafe { Com::receive(|texture| device.create_texture2d(desc, ptr::null(), texture)) }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.backend.loss().stop_watching(self.d3d11());
        if self.backend.loss().ask(self.d3d11()) {
            // After some failures DXVK's threads are deadlocked, so the device is left as it is,
            // with its images.
            return mem::forget(self.loans.returns.clone());
        }
        // SAFETY: the method takes nothing.
        unsafe { self.immediate_context().clear_state() };
        // DXVK will wait for the queue to drain while holding its lock, so wait for our share
        // without that first.
        let _ = self.backend.queue.wait(self.submit(), Duration::MAX);
        let _one_at_a_time = self.backend.lifecycle.lock();
        // SAFETY: nothing uses the objects after this.
        unsafe { ManuallyDrop::drop(&mut self.objects) };
    }
}
