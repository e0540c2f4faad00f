//! The COM objects through which DXVK borrows our Vulkan device and images.
//!
//! Stock DXVK can run on a device that vkd3d-proton made, for `D3D11On12CreateDevice`. These
//! objects play vkd3d-proton's part. They have only the methods that DXVK calls.

#![expect(unsafe_code, reason = "implements COM interfaces")]

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use std::{mem, ptr};

use ash::vk::{self, Handle};
use despina_wire::neptune::interfaces::{DxgiAdapter1, Unknown};
use despina_wire::neptune::types::{FeatureLevel, Format, SampleDesc};
use despina_wire::neptune::{Guid, HResult, Interface};
use parking_lot::Mutex;

use super::com::{Com, Raw};
use super::vulkan::INSTANCE_EXTENSIONS;
use super::{Backend, SharedImage};

/// The state of one of our objects.
trait Role: Send + Sync + Sized + 'static {
    const IID: Guid;
    /// The methods after `IUnknown`'s, by slot.
    const METHODS: &[(usize, *const ())];
    const TABLE: Table = table::<Self>();

    /// Another object that answers for interfaces that this one lacks.
    fn companion(&self) -> Option<&Com<Unknown>> {
        None
    }
}

/// Longer than the table of any interface played here.
type Table = [*const (); 64];

const fn table<R: Role>() -> Table {
    extern "C" fn not_implemented() -> HResult {
        HResult::NOT_IMPLEMENTED
    }
    let mut table = [not_implemented as *const (); _];
    table[0] = Object::<R>::query_interface as *const ();
    table[1] = Object::<R>::add_ref as *const ();
    table[2] = Object::<R>::release as *const ();
    let mut index = 0;
    while index < R::METHODS.len() {
        table[R::METHODS[index].0] = R::METHODS[index].1;
        index += 1;
    }
    table
}

/// Lives in an `Arc`, whose count is the COM count.
#[repr(C)]
struct Object<R> {
    table: &'static Table,
    role: R,
}

// SAFETY: the table is constant, and holds only the addresses of functions.
unsafe impl<R: Role> Send for Object<R> {}
// SAFETY: as above.
unsafe impl<R: Role> Sync for Object<R> {}

impl<R: Role> Object<R> {
    fn create(role: R) -> Com<Unknown> {
        let object = Arc::into_raw(Arc::new(Self {
            table: &R::TABLE,
            role,
        }));
        // SAFETY: the object begins with a table that has `IUnknown`'s methods, and we give up our
        // reference.
        unsafe { Com::from_raw(object.cast_mut().cast()) }.expect("an allocation is not null")
    }

    unsafe extern "C" fn query_interface(
        this: *const Self,
        iid: &Guid,
        found: &mut Raw,
    ) -> HResult {
        if *iid == R::IID || *iid == Interface::Unknown.iid() {
            *found = this.cast_mut().cast();
            // SAFETY: the caller holds a reference.
            unsafe { Self::add_ref(this) };
            return HResult::OK;
        }
        // SAFETY: the caller holds a reference.
        let companion = unsafe { &*this }.role.companion();
        give(
            companion.map_or(Err(HResult::NO_INTERFACE), |other| {
                other.get().query_by_iid(iid)
            }),
            found,
        )
    }

    /// COM's callers may not rely on the count that this and `release` return.
    unsafe extern "C" fn add_ref(this: *const Self) -> u32 {
        // SAFETY: the pointer came from `Arc::into_raw`, and the caller holds a reference.
        unsafe { Arc::increment_strong_count(this) };
        1
    }

    unsafe extern "C" fn release(this: *const Self) -> u32 {
        // SAFETY: the pointer came from `Arc::into_raw`, and the caller gives up a reference.
        unsafe { Arc::decrement_strong_count(this) };
        1
    }
}

fn give(object: Result<Com<Unknown>, HResult>, to: &mut Raw) -> HResult {
    *to = object
        .as_ref()
        .map_or(ptr::null_mut(), |object| object.get().as_raw());
    object.map(mem::forget).err().unwrap_or(HResult::OK)
}

/// `ID3D12Device`.
struct D3d12Device {
    level: FeatureLevel,
    interop: Com<Unknown>,
}

/// `D3D12_FEATURE_DATA_FEATURE_LEVELS`, the only feature that DXVK asks about.
#[repr(C)]
struct FeatureLevels {
    count: u32,
    requested: *const FeatureLevel,
    supported: FeatureLevel,
}

impl Role for D3d12Device {
    const IID: Guid = Guid::from_u128(0x189819f1_1db6_4b57_be54_1821339b85f7);
    const METHODS: &[(usize, *const ())] = &[(13, Self::check_feature_support as _)];

    fn companion(&self) -> Option<&Com<Unknown>> {
        Some(&self.interop)
    }
}

impl D3d12Device {
    unsafe extern "C" fn check_feature_support(
        this: &Object<Self>,
        feature: u32,
        data: *mut c_void,
        size: u32,
    ) -> HResult {
        const FEATURE_LEVELS: u32 = 2;
        if feature != FEATURE_LEVELS || size as usize != size_of::<FeatureLevels>() {
            return HResult::INVALID_ARG;
        }
        // SAFETY: for this feature and size, the data is that struct.
        unsafe { (*data.cast::<FeatureLevels>()).supported = this.role.level };
        HResult::OK
    }
}

/// `ID3D12DXVKInteropDevice`.
struct Interop {
    backend: &'static Backend,
    adapter: Com<DxgiAdapter1>,
}

impl Role for Interop {
    const IID: Guid = Guid::from_u128(0x39da4e09_bd1c_4198_9fae_86bbe3be41fd);
    const METHODS: &[(usize, *const ())] = &[
        (3, Self::adapter as _),
        (4, Self::instance_extensions as _),
        (5, Self::device_extensions as _),
        (6, Self::features as _),
        (7, Self::handles as _),
        (8, Self::queue as _),
        (9, Self::image_layout as _),
        (10, Self::image as _),
        (11, Self::lock_queue as _),
        (12, Self::unlock_queue as _),
    ];
}

/// # Safety
/// `into` is null, or has room for `count` names.
unsafe fn list(names: &[&'static CStr], count: &mut u32, into: *mut *const c_char) -> HResult {
    if !into.is_null() {
        for (index, name) in names.iter().take(*count as usize).enumerate() {
            // SAFETY: the caller promises it.
            unsafe { into.add(index).write(name.as_ptr()) };
        }
    }
    *count = names.len().try_into().unwrap_or(0);
    HResult::OK
}

impl Interop {
    extern "C" fn adapter(this: &Object<Self>, iid: &Guid, adapter: &mut Raw) -> HResult {
        give(this.role.adapter.get().query_by_iid(iid), adapter)
    }

    unsafe extern "C" fn instance_extensions(
        _: &Object<Self>,
        count: &mut u32,
        names: *mut *const c_char,
    ) -> HResult {
        // SAFETY: DXVK asks for the count, and then passes that much room.
        unsafe { list(&INSTANCE_EXTENSIONS, count, names) }
    }

    unsafe extern "C" fn device_extensions(
        this: &Object<Self>,
        count: &mut u32,
        names: *mut *const c_char,
    ) -> HResult {
        // SAFETY: as above.
        unsafe { list(&this.role.backend.vulkan.extensions, count, names) }
    }

    extern "C" fn features(
        this: &Object<Self>,
        features: &mut *const vk::PhysicalDeviceFeatures2<'static>,
    ) -> HResult {
        *features = this.role.backend.vulkan.features;
        HResult::OK
    }

    extern "C" fn handles(
        this: &Object<Self>,
        instance: &mut vk::Instance,
        adapter: &mut vk::PhysicalDevice,
        device: &mut vk::Device,
    ) -> HResult {
        let vulkan = &this.role.backend.vulkan;
        (*instance, *adapter, *device) = (
            vulkan.instance.handle(),
            vulkan.adapter,
            vulkan.device.handle(),
        );
        HResult::OK
    }

    extern "C" fn queue(
        this: &Object<Self>,
        _: Raw,
        queue: &mut vk::Queue,
        family: &mut u32,
    ) -> HResult {
        (*queue, *family) = (
            this.role.backend.queue.handle,
            this.role.backend.vulkan.queue_family,
        );
        HResult::OK
    }

    extern "C" fn image_layout(
        _: &Object<Self>,
        _: Raw,
        _state: u32,
        layout: &mut vk::ImageLayout,
    ) {
        *layout = vk::ImageLayout::GENERAL;
    }

    /// DXVK has no other resources to ask about than those that we gave it.
    extern "C" fn image(
        _: &Object<Self>,
        resource: &Object<Resource>,
        image: &mut u64,
        offset: &mut u64,
    ) -> HResult {
        (*image, *offset) = (resource.role.0.image.handle.as_raw(), 0);
        HResult::OK
    }

    extern "C" fn lock_queue(this: &Object<Self>) -> HResult {
        mem::forget(this.role.backend.queue.lock.lock());
        HResult::OK
    }

    unsafe extern "C" fn unlock_queue(this: &Object<Self>) -> HResult {
        // SAFETY: DXVK calls this once after each `lock_queue`, on the same thread.
        unsafe { this.role.backend.queue.lock.force_unlock() };
        HResult::OK
    }
}

/// `ID3D12CommandQueue`.
struct CommandQueue;

impl Role for CommandQueue {
    const IID: Guid = Guid::from_u128(0x0ec870a6_5d7e_4c22_8cfc_5baae07616ed);
    const METHODS: &[(usize, *const ())] = &[];
}

/// Images that a device has let go of, but that work it has yet to submit may still use.
pub(super) type Returns = Mutex<Vec<Arc<SharedImage>>>;

/// One device's hold on an image, which lasts as long as its texture.
pub(super) struct Loan {
    pub(super) image: Arc<SharedImage>,
    pub(super) returns: Arc<Returns>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut returns = self.returns.lock();
        if !returns.iter().any(|image| Arc::ptr_eq(image, &self.image)) {
            returns.push(self.image.clone());
        }
    }
}

/// `ID3D12Resource`.
struct Resource(Arc<Loan>);

/// `D3D12_RESOURCE_DESC`.
#[repr(C)]
struct ResourceDesc {
    dimension: u32,
    alignment: u64,
    width: u64,
    height: u32,
    array_size: u16,
    mip_levels: u16,
    format: Format,
    samples: SampleDesc,
    layout: u32,
    flags: u32,
}

impl Role for Resource {
    const IID: Guid = Guid::from_u128(0x696442be_a72e_4059_bc79_5b5c98040fad);
    const METHODS: &[(usize, *const ())] = &[(10, Self::desc as _)];
}

impl Resource {
    extern "C" fn desc(this: &Object<Self>) -> ResourceDesc {
        const TEXTURE_2D: u32 = 3;
        let desc = this.role.0.image.desc();
        ResourceDesc {
            dimension: TEXTURE_2D,
            alignment: 0,
            width: desc.width.into(),
            height: desc.height,
            array_size: desc.array_size.try_into().unwrap_or(1),
            mip_levels: desc.mip_levels.try_into().unwrap_or(1),
            format: desc.format,
            samples: desc.sample_desc,
            layout: 0,
            flags: 0,
        }
    }
}

/// `IDXGIVkSurfaceFactory`. A swap chain that never gets a surface can still end frames.
struct NoSurfaces;

impl Role for NoSurfaces {
    const IID: Guid = Guid::from_u128(0x1e7895a1_1bc3_4f9c_a670_290a4bc9581a);
    const METHODS: &[(usize, *const ())] = &[(3, Self::create_surface as _)];
}

impl NoSurfaces {
    extern "C" fn create_surface() -> vk::Result {
        vk::Result::ERROR_NATIVE_WINDOW_IN_USE_KHR
    }
}

/// Only `IUnknown`.
struct Keepsake<T>(T);

impl<T: Send + Sync + 'static> Role for Keepsake<T> {
    const IID: Guid = Interface::Unknown.iid();
    const METHODS: &[(usize, *const ())] = &[];
}

/// As an object's private data, this keeps the value for as long as that object lives.
pub(crate) fn keepsake(value: impl Send + Sync + 'static) -> Com<Unknown> {
    Object::create(Keepsake(value))
}

pub(super) fn d3d12_device(
    backend: &'static Backend,
    adapter: Com<DxgiAdapter1>,
    level: FeatureLevel,
) -> Com<Unknown> {
    Object::create(D3d12Device {
        level,
        interop: Object::create(Interop { backend, adapter }),
    })
}

pub(super) fn command_queue() -> Com<Unknown> {
    Object::create(CommandQueue)
}

pub(super) fn resource(loan: Arc<Loan>) -> Com<Unknown> {
    Object::create(Resource(loan))
}

pub(super) fn no_surfaces() -> Com<Unknown> {
    Object::create(NoSurfaces)
}
