//! The DXVK objects that make up one device, and the two things that we do with them which
//! Direct3D has no call for: signalling a marker, and ending a frame without a window.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr;

use ash::vk;
use despina_com::dxvk::{
    InteropDevice, InteropSurface, SwapChain, SwapChainDesc, SwapChainFactory,
};
use despina_com::{Com, Ref};
use despina_renderer::guest_warn;
use despina_vulkan::Client;
use despina_wire::neptune::interfaces::{
    self, Device5, DeviceContext, DeviceContext4, Fence, Texture2D,
};
use despina_wire::neptune::types::{
    BindFlags, CpuAccess, Format, MiscFlags, SampleDesc, Texture2dDesc, Usage,
};
use despina_wire::neptune::{Guid, HResult, Interface};
use parking_lot::Mutex;

use super::com_object::{Class, Method, Object};

/// The smallest texture, for calls that need one but whose effect on it does not matter.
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

/// One device's objects, in the order in which they are released.
pub(super) struct DeviceObjects {
    /// Created when the first frame ends.
    swap_chain: Mutex<Option<Com<SwapChain>>>,
    dummy_surface: Com<InteropSurface>,
    fence: Com<Fence>,
    last_fence_value: Mutex<u64>,
    pub(super) interop: Com<InteropDevice>,
    pub(super) context: Com<DeviceContext4>,
    pub(super) device: Com<Device5>,
}

impl DeviceObjects {
    pub(super) fn new(device: Com<interfaces::Device>, client: &Client) -> Result<Self, HResult> {
        let device: Com<Device5> = device.get().query()?;
        let d3d11 = device.get();

        // SAFETY: the method stores a new reference to a context.
        let context = unsafe {
            Com::<DeviceContext>::get_with(|output| d3d11.get_immediate_context(output))
        }?;
        // SAFETY: the description is within every limit.
        let texture = unsafe { create_texture(d3d11, &ONE_TEXEL) }?;
        let dummy_surface = texture.get().query()?;
        let fence_iid = Interface::Fence.iid();
        let fence = client.create_marker_semaphore(|| {
            // SAFETY: the method stores a new reference to the interface asked for.
            unsafe { Com::receive(|output| d3d11.create_fence(0, 0, &fence_iid, output)) }
        })?;

        Ok(Self {
            swap_chain: Mutex::new(None),
            dummy_surface,
            fence,
            last_fence_value: Mutex::new(0),
            interop: d3d11.query()?,
            context: context.get().query()?,
            device,
        })
    }

    /// DXVK puts clears off. A change of layout, even to the same one, forces them out.
    pub(super) fn carry_out_clears(&self) {
        let whole_surface = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .level_count(1)
            .layer_count(1);
        // SAFETY: the surface is this device's, and has that range.
        unsafe {
            self.interop.get().transition_surface_layout(
                self.dummy_surface.as_raw(),
                &whole_surface,
                vk::ImageLayout::GENERAL,
                vk::ImageLayout::GENERAL,
            );
        }
    }

    /// Has DXVK submit all that the immediate context has been given, and then signal the client's
    /// semaphore for markers. Its threads do that after this has returned.
    pub(super) fn signal_marker(&self) {
        let mut fence_value = self.last_fence_value.lock();
        *fence_value += 1;
        // SAFETY: the fence is this device's, and its value only rises.
        unsafe { self.context.get().signal(self.fence.as_raw(), *fence_value) };
    }

    /// Presents to a swap chain that never gets a surface. DXVK ends its frame, and then fails.
    pub(super) fn present_to_nothing(&self) {
        let mut swap_chain = self.swap_chain.lock();
        if swap_chain.is_none() {
            match self.create_swap_chain() {
                Ok(created) => *swap_chain = Some(created),
                Err(error) => guest_warn!("cannot end frames: {error:?}"),
            }
        }

        if let Some(swap_chain) = &*swap_chain {
            // SAFETY: the parameters are optional.
            unsafe { swap_chain.get().present(0, 0, ptr::null()) };
        }
    }

    fn create_swap_chain(&self) -> Result<Com<SwapChain>, HResult> {
        let desc = SwapChainDesc {
            width: ONE_TEXEL.width,
            height: ONE_TEXEL.height,
            format: ONE_TEXEL.format,
            sample_desc: ONE_TEXEL.sample_desc,
            buffer_count: 1,
            ..SwapChainDesc::default()
        };
        let factory = self.device.get().query::<SwapChainFactory>()?;
        let surfaces = Object::create(NullSurfaceFactory);
        // SAFETY: the description is valid, and the method stores a new reference to a swap chain.
        unsafe {
            Com::receive(|output| {
                factory
                    .get()
                    .create_swap_chain(surfaces.as_raw(), &desc, output)
            })
        }
    }
}

/// An `IDXGIVkSurfaceFactory` that always fails.
struct NullSurfaceFactory;

impl Class for NullSurfaceFactory {
    const IID: Guid = Guid::from_u128(0x1e7895a1_1bc3_4f9c_a670_290a4bc9581a);
    const METHODS: &[(usize, Method)] = &[(3, Self::create_surface as Method)];
}

impl NullSurfaceFactory {
    extern "C" fn create_surface() -> vk::Result {
        vk::Result::ERROR_NATIVE_WINDOW_IN_USE_KHR
    }
}

/// Creates a texture of zeros.
///
/// # Safety
/// The description is within Direct3D's limits.
pub(super) unsafe fn create_texture(
    device: Ref<'_, Device5>,
    desc: &Texture2dDesc,
) -> Result<Com<Texture2D>, HResult> {
    // SAFETY: the method stores a new reference to a texture, and the caller vouches for the
    // description.
    unsafe { Com::receive(|output| device.create_texture2d(desc, ptr::null(), output)) }
}
