//! virglrenderer's C interface, as far as we use it.

#![expect(unsafe_code, reason = "loads a library")]

use std::ffi::{c_char, c_int, c_void};

use despina_wire::gpu::{
    BlobFlags, BlobId, BlobMemory, CapsetId, ContextId, ResourceCreate3d, ResourceId,
};
use libc::iovec;

const NAME: &str = "libvirglrenderer.so.1";

pub(crate) mod flag {
    pub(crate) const EGL: i32 = 1;
    pub(crate) const SURFACELESS: i32 = 1 << 3;
    /// Offers guests only memory that can be exported as a file.
    pub(crate) const EXTERNAL_BLOB: i32 = 1 << 5;
    pub(crate) const VENUS: i32 = 1 << 6;
    pub(crate) const NO_VIRGL: i32 = 1 << 7;
    pub(crate) const RENDER_SERVER: i32 = 1 << 9;
}

/// The one kind of exported file that only Vulkan can map.
pub(crate) const OPAQUE_FILE: u32 = 2;

/// Version 3 of `virgl_renderer_callbacks`.
#[repr(C)]
pub(crate) struct Callbacks {
    pub(crate) version: c_int,
    pub(crate) global_fence: extern "C" fn(cookie: *mut c_void, fence: u32),
    pub(crate) window_system: [Option<extern "C" fn()>; 4],
    pub(crate) context_fence:
        extern "C" fn(cookie: *mut c_void, context: u32, timeline: u32, fence: u64),
    pub(crate) server: Option<extern "C" fn()>,
}

/// `virgl_renderer_resource_create_blob_args`.
#[repr(C)]
pub(crate) struct BlobArguments {
    pub(crate) resource: ResourceId,
    pub(crate) context: ContextId,
    pub(crate) memory: BlobMemory,
    pub(crate) flags: BlobFlags,
    pub(crate) id: BlobId,
    pub(crate) size: u64,
    pub(crate) pieces: *const iovec,
    pub(crate) piece_count: u32,
}

/// The pieces are the resource's own backing if they are null.
pub(crate) type Transfer = unsafe extern "C" fn(
    resource: ResourceId,
    context: ContextId,
    level: u32,
    stride: u32,
    layer_stride: u32,
    corner_and_size: &mut [u32; 6],
    offset: u64,
    pieces: *const iovec,
    piece_count: u32,
) -> c_int;

pub(crate) type Logger =
    unsafe extern "C" fn(level: c_int, message: *const c_char, data: *mut c_void);

macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        /// Each is named as in C, less `virgl_renderer_`.
        pub(crate) struct Library {
            $(pub(crate) $name: $type,)*
            /// From version 1.0 on.
            pub(crate) set_logger: Option<unsafe extern "C" fn(Logger, *mut c_void, *mut c_void)>,
            /// It takes a function like `vprintf`.
            pub(crate) set_old_logger: unsafe extern "C" fn(extern "C" fn()) -> *mut c_void,
        }

        impl Library {
            pub(crate) fn load() -> Result<Self, libloading::Error> {
                // SAFETY: it is the system's library, whose header gives these types, and it stays
                // loaded.
                unsafe {
                    let library = Box::leak(Box::new(libloading::Library::new(NAME)?));
                    Ok(Self {
                        $($name: *library.get(concat!("virgl_renderer_", stringify!($name)).as_bytes())?,)*
                        set_logger: library.get(b"virgl_set_log_callback").ok().map(|function| *function),
                        set_old_logger: *library.get(b"virgl_set_debug_callback")?,
                    })
                }
            }
        }
    };
}

functions! {
    init: unsafe extern "C" fn(cookie: *const c_void, flags: c_int, callbacks: &'static Callbacks) -> c_int,
    poll: unsafe extern "C" fn(),
    force_ctx_0: unsafe extern "C" fn(),
    get_cap_set: unsafe extern "C" fn(CapsetId, version: &mut u32, size: &mut u32),
    fill_caps: unsafe extern "C" fn(CapsetId, version: u32, bytes: *mut u64),
    context_create_with_flags: unsafe extern "C" fn(ContextId, CapsetId, length: u32, name: *const c_char) -> c_int,
    context_destroy: unsafe extern "C" fn(ContextId),
    context_create_fence: unsafe extern "C" fn(ContextId, flags: u32, timeline: u32, fence: u64) -> c_int,
    ctx_attach_resource: unsafe extern "C" fn(ContextId, ResourceId),
    ctx_detach_resource: unsafe extern "C" fn(ContextId, ResourceId),
    submit_cmd: unsafe extern "C" fn(words: *mut u32, ContextId, count: c_int) -> c_int,
    // Its arguments begin as the request does.
    resource_create: unsafe extern "C" fn(&mut ResourceCreate3d, pieces: *const iovec, count: u32) -> c_int,
    resource_create_blob: unsafe extern "C" fn(&BlobArguments) -> c_int,
    resource_unref: unsafe extern "C" fn(ResourceId),
    resource_attach_iov: unsafe extern "C" fn(ResourceId, pieces: *const iovec, count: c_int) -> c_int,
    resource_detach_iov: unsafe extern "C" fn(ResourceId, pieces: *mut c_void, count: *mut c_int),
    resource_export_blob: unsafe extern "C" fn(ResourceId, kind: &mut u32, file: &mut c_int) -> c_int,
    resource_get_map_info: unsafe extern "C" fn(ResourceId, caching: &mut u32) -> c_int,
    transfer_read_iov: Transfer,
    transfer_write_iov: Transfer,
}
