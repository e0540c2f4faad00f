//! The interfaces and methods of DXVK that we use, and that guests cannot call.
//!
//! No call of the protocol describes them, so their bindings are not generated.

use std::ffi::c_void;
use std::ptr;

use ash::vk;
use despina_wire::neptune::interfaces::DeviceContext;
use despina_wire::neptune::types::{Format, Region, SampleDesc, Texture2dDesc1};
use despina_wire::neptune::{Bool, Guid, HResult};

use crate::reference::{HasIid, Raw, Ref, com_method};

/// Declares a type for each interface, to stand in `Com<I>` and `Ref<I>`.
macro_rules! private_interfaces {
    ($($(#[$meta:meta])* $name:ident = $iid:literal;)*) => {$(
        $(#[$meta])*
        pub enum $name {}

        impl HasIid for $name {
            const IID: Guid = Guid::from_u128($iid);
        }
    )*};
}

private_interfaces! {
    /// `IDXGIVkInteropDevice1`.
    InteropDevice = 0xe2ef5fa5_dc21_4af7_90c4_f67ef6a09324;
    /// `IDXGIVkInteropSurface`.
    InteropSurface = 0x5546cf8c_77e7_4341_b05d_8d4d5000e77d;
    /// `IDXGIVkSwapChainFactory`.
    SwapChainFactory = 0xe7d6c3ca_23a0_4e08_9f2f_ea5231df6633;
    /// `IDXGIVkSwapChain`.
    SwapChain = 0xe4a9059e_b569_46ab_8de7_501bd2bc7f7a;
}

/// `DXGI_SWAP_CHAIN_DESC1`.
#[repr(C)]
#[derive(Default)]
pub struct SwapChainDesc {
    pub width: u32,
    pub height: u32,
    pub format: Format,
    pub stereo: Bool,
    pub sample_desc: SampleDesc,
    pub buffer_usage: u32,
    pub buffer_count: u32,
    pub scaling: u32,
    pub swap_effect: u32,
    pub alpha_mode: u32,
    pub flags: u32,
}

/// `D3D11_MAP`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum MapType {
    Read = 1,
    Write = 2,
    ReadWrite = 3,
    WriteDiscard = 4,
    WriteNoOverwrite = 5,
}

/// `D3D11_MAPPED_SUBRESOURCE`.
#[repr(C)]
pub struct MappedSubresource {
    pub data: *mut u8,
    pub row_pitch: u32,
    pub depth_pitch: u32,
}

impl MappedSubresource {
    pub const EMPTY: Self = Self {
        data: ptr::null_mut(),
        row_pitch: 0,
        depth_pitch: 0,
    };
}

/// These deal in pointers to memory, so guests send commands of the transport in their place.
impl Ref<'_, DeviceContext> {
    com_method! {
        Self::MAP_SLOT => pub fn map(
            resource: Raw,
            subresource: u32,
            map_type: MapType,
            flags: u32,
            mapped: *mut MappedSubresource,
        ) -> HResult
    }
    com_method! {
        Self::UNMAP_SLOT => pub fn unmap(resource: Raw, subresource: u32,) -> ()
    }
    com_method! {
        Self::UPDATE_SUBRESOURCE_SLOT => pub fn update_subresource(
            resource: Raw,
            subresource: u32,
            region: *const Region,
            data: *const u8,
            row_pitch: u32,
            depth_pitch: u32,
        ) -> ()
    }
}

impl Ref<'_, InteropDevice> {
    com_method! {
        5 => pub fn transition_surface_layout(
            surface: Raw,
            range: *const vk::ImageSubresourceRange,
            old_layout: vk::ImageLayout,
            new_layout: vk::ImageLayout,
        ) -> ()
    }
    com_method! {
        10 => pub fn create_texture2d_from_vk_image(
            desc: *const Texture2dDesc1,
            image: vk::Image,
            output: *mut Raw,
        ) -> HResult
    }
}

impl Ref<'_, InteropSurface> {
    com_method! {
        4 => pub fn get_vulkan_image_info(
            image: *mut vk::Image,
            layout: *mut vk::ImageLayout,
            info: *mut vk::ImageCreateInfo<'static>,
        ) -> HResult
    }
}

impl Ref<'_, SwapChainFactory> {
    com_method! {
        3 => pub fn create_swap_chain(
            surface_factory: Raw,
            desc: *const SwapChainDesc,
            output: *mut Raw,
        ) -> HResult
    }
}

impl Ref<'_, SwapChain> {
    com_method! {
        14 => pub fn present(
            sync_interval: u32,
            flags: u32,
            parameters: *const c_void,
        ) -> HResult
    }
}
