//! The declarations of `virglrenderer.h`, as far as we use them.

#![expect(unsafe_code, reason = "loads a library")]

use std::ffi::{c_char, c_int, c_void};
use std::io;

use despina_renderer::Error;
use despina_wire::gpu::{
    BlobFlags, BlobId, BlobMemory, CapsetId, ContextId, ResourceCreate3d, ResourceId,
};
use libc::iovec;

const SONAME: &str = "libvirglrenderer.so.1";

bitflags::bitflags! {
    /// The `VIRGL_RENDERER_*` flags of `virgl_renderer_init`.
    #[repr(transparent)]
    pub(super) struct InitFlags: c_int {
        const USE_EGL = 1;
        const USE_SURFACELESS = 1 << 3;
        /// Offers guests only memory that can be exported as a file.
        const USE_EXTERNAL_BLOB = 1 << 5;
        const VENUS = 1 << 6;
        const NO_VIRGL = 1 << 7;
        const RENDER_SERVER = 1 << 9;
    }
}

/// `VIRGL_RENDERER_BLOB_FD_TYPE_OPAQUE`: the one kind of exported file that only Vulkan can map.
pub(super) const BLOB_FD_TYPE_OPAQUE: u32 = 2;

/// `VIRGL_LOG_LEVEL_ERROR`.
pub(super) const LOG_LEVEL_ERROR: c_int = 3;

/// `virgl_renderer_callbacks`, as far as version 3 goes.
#[repr(C)]
pub(super) struct Callbacks {
    pub(super) version: c_int,
    pub(super) write_fence: extern "C" fn(cookie: *mut c_void, fence: u32),
    /// These are for a caller that makes the OpenGL contexts itself.
    pub(super) window_system: [Option<extern "C" fn()>; 4],
    pub(super) write_context_fence:
        extern "C" fn(cookie: *mut c_void, context: u32, timeline: u32, fence: u64),
    /// This is for a caller that starts the render server itself.
    pub(super) get_server_fd: Option<extern "C" fn()>,
}

/// `virgl_renderer_resource_create_blob_args`.
#[repr(C)]
pub(super) struct CreateBlobArgs {
    pub(super) resource: ResourceId,
    pub(super) context: ContextId,
    pub(super) memory: BlobMemory,
    pub(super) flags: BlobFlags,
    pub(super) blob_id: BlobId,
    pub(super) size: u64,
    pub(super) iovecs: *const iovec,
    pub(super) iovec_count: u32,
}

/// `virgl_box`.
#[repr(C)]
pub(super) struct VirglBox {
    pub(super) x: u32,
    pub(super) y: u32,
    pub(super) z: u32,
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) depth: u32,
}

/// A transfer in either direction. With no `iovecs`, its other side is the resource's backing.
pub(super) type TransferFn = unsafe extern "C" fn(
    resource: ResourceId,
    context: ContextId,
    level: u32,
    stride: u32,
    layer_stride: u32,
    region: &mut VirglBox,
    offset: u64,
    iovecs: *const iovec,
    iovec_count: u32,
) -> c_int;

/// `virgl_log_callback_type`.
pub(super) type LogCallback =
    unsafe extern "C" fn(level: c_int, message: *const c_char, user_data: *mut c_void);

type SetLogCallbackFn =
    unsafe extern "C" fn(LogCallback, user_data: *mut c_void, free_user_data: *mut c_void);

/// The callback is called as `vprintf` is.
type SetDebugCallbackFn = unsafe extern "C" fn(callback: extern "C" fn()) -> *mut c_void;

/// Declares [`Library`] and the code that loads it from one list.
macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        /// The library's functions, each named as in C but without its prefix.
        pub(super) struct Library {
            $(pub(super) $name: $type,)*
            /// Only there from version 1.0 on.
            pub(super) set_log_callback: Option<SetLogCallbackFn>,
            pub(super) set_debug_callback: SetDebugCallbackFn,
        }

        impl Library {
            /// Loads the library for the life of the process.
            pub(super) fn load() -> Result<&'static Self, libloading::Error> {
                // SAFETY: it is the system's library, whose header gives these types, and it stays
                // loaded.
                let functions = unsafe {
                    let library = Box::leak(Box::new(libloading::Library::new(SONAME)?));
                    let set_log_callback = library.get(b"virgl_set_log_callback").ok();
                    Self {
                        $($name: {
                            let symbol = concat!("virgl_renderer_", stringify!($name));
                            *library.get(symbol.as_bytes())?
                        },)*
                        set_log_callback: set_log_callback.map(|symbol| *symbol),
                        set_debug_callback: *library.get(b"virgl_set_debug_callback")?,
                    }
                };
                Ok(Box::leak(Box::new(functions)))
            }
        }
    };
}

functions! {
    init: unsafe extern "C" fn(cookie: *const c_void, InitFlags, &'static Callbacks) -> c_int,
    poll: unsafe extern "C" fn(),
    force_ctx_0: unsafe extern "C" fn(),
    get_cap_set: unsafe extern "C" fn(CapsetId, version: &mut u32, size: &mut u32),
    fill_caps: unsafe extern "C" fn(CapsetId, version: u32, caps: *mut u64),

    context_create_with_flags:
        unsafe extern "C" fn(ContextId, CapsetId, name_length: u32, name: *const c_char) -> c_int,
    context_destroy: unsafe extern "C" fn(ContextId),
    context_create_fence:
        unsafe extern "C" fn(ContextId, flags: u32, timeline: u32, fence: u64) -> c_int,
    ctx_attach_resource: unsafe extern "C" fn(ContextId, ResourceId),
    ctx_detach_resource: unsafe extern "C" fn(ContextId, ResourceId),
    submit_cmd: unsafe extern "C" fn(words: *mut u32, ContextId, count: c_int) -> c_int,

    // `virgl_renderer_resource_create_args` has the layout of the start of virtio-gpu's request.
    resource_create:
        unsafe extern "C" fn(&mut ResourceCreate3d, iovecs: *const iovec, count: u32) -> c_int,
    resource_create_blob: unsafe extern "C" fn(&CreateBlobArgs) -> c_int,
    resource_unref: unsafe extern "C" fn(ResourceId),
    resource_attach_iov:
        unsafe extern "C" fn(ResourceId, iovecs: *const iovec, count: c_int) -> c_int,
    resource_detach_iov: unsafe extern "C" fn(ResourceId, iovecs: *mut c_void, count: *mut c_int),
    resource_export_blob:
        unsafe extern "C" fn(ResourceId, fd_type: &mut u32, fd: &mut c_int) -> c_int,
    resource_get_map_info: unsafe extern "C" fn(ResourceId, caching: &mut u32) -> c_int,
    transfer_read_iov: TransferFn,
    transfer_write_iov: TransferFn,
}

/// The library's functions return zero, or an `errno` of either sign.
pub(super) fn check(result: c_int) -> Result<(), Error> {
    if result == 0 {
        return Ok(());
    }
    Err(io::Error::from_raw_os_error(result.saturating_abs()).into())
}
