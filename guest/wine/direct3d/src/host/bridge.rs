//! Calls into `despina.so`, the Linux half.

use core::ffi::c_void;
use core::mem::{self, ManuallyDrop};
use core::ptr::{self, NonNull};

use despina_wine_bridge::{Descriptor, Request};
use despina_wire::gpu::{BlobId, ResourceId, Timeline};
use despina_wire::neptune::HResult;
use despina_wire::neptune::transport::Capset;
use windows::Win32::Foundation::{GENERIC_READ, HANDLE, HMODULE};
use windows::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    GetModuleHandleW, GetProcAddress,
};
use windows_core::{PCWSTR, link, s, w};

use crate::system::{OwnedHandle, this_process};

/// Wine's own class for `NtQueryVirtualMemory`: the table of the Linux library that goes with a
/// module.
const MEMORY_WINE_UNIX_FUNCS: u32 = 1000;

link!("ntdll.dll" "system" fn NtQueryVirtualMemory(
    process: HANDLE, address: HMODULE, class: u32, result: *mut u64, size: usize, written: *mut usize) -> i32);
link!("ntdll.dll" "C" fn wine_server_fd_to_handle(fd: i32, access: u32, attributes: u32, handle: *mut HANDLE) -> i32);
link!("ntdll.dll" "C" fn wine_server_handle_to_fd(handle: HANDLE, access: u32, fd: *mut i32, options: *mut u32) -> i32);

type Dispatcher =
    unsafe extern "system" fn(table: u64, function: u32, argument: *mut c_void) -> i32;

const STATUS_SUCCESS: i32 = 0;

/// Wine's entry into Linux code, and the table of `despina.so` that it is to use.
#[derive(Clone, Copy)]
pub(super) struct Bridge {
    dispatcher: Dispatcher,
    table: u64,
}

impl Bridge {
    /// Finds the Linux half. This also keeps the Windows half loaded for good, as its thread and
    /// its context last as long as the process.
    pub(super) fn load() -> Option<Self> {
        let mut module = HMODULE::default();
        let mut table = 0;
        // SAFETY: the address is within this module, the outputs have their sizes, and ntdll's
        // variable of that name holds a function of that type.
        unsafe {
            let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
            GetModuleHandleExW(flags, PCWSTR(Self::load as *const u16), &mut module).ok()?;
            let size = size_of_val(&table);
            let status = NtQueryVirtualMemory(
                this_process(),
                module,
                MEMORY_WINE_UNIX_FUNCS,
                &mut table,
                size,
                ptr::null_mut(),
            );
            if status != STATUS_SUCCESS {
                return None;
            }

            let ntdll = GetModuleHandleW(w!("ntdll.dll")).ok()?;
            let variable = GetProcAddress(ntdll, s!("__wine_unix_call_dispatcher"))?;
            Some(Self {
                dispatcher: *(variable as *const Dispatcher),
                table,
            })
        }
    }

    /// The Linux half has said why it failed, so the error is only what the program is to be told.
    fn call(self, mut request: Request<'_>, error: HResult) -> Result<(), HResult> {
        // SAFETY: the table's one function takes a request, and the methods below make valid ones.
        match unsafe { (self.dispatcher)(self.table, 0, ptr::from_mut(&mut request).cast()) } {
            STATUS_SUCCESS => Ok(()),
            _ => Err(error),
        }
    }

    pub(super) fn connect(self) -> Result<Capset, HResult> {
        let mut capset = Capset::default();
        let request = Request::Connect {
            capset: &mut capset,
        };
        self.call(request, HResult::UNSUPPORTED)?;
        Ok(capset)
    }

    /// Makes a blob of shared memory, which is mapped for as long as the resource lives.
    pub(super) fn create_memory(self, size: usize) -> Result<(Resource, NonNull<u8>), HResult> {
        let mut id = ResourceId(0);
        let mut address = ptr::null_mut();
        let request = Request::CreateMemory {
            size,
            resource: &mut id,
            address: &mut address,
        };
        self.call(request, HResult::OUT_OF_MEMORY)?;

        let resource = Resource { bridge: self, id };
        let address = NonNull::new(address).ok_or(HResult::OUT_OF_MEMORY)?;
        Ok((resource, address))
    }

    /// Makes a resource of an exported texture. Returns a handle for [`Self::import_image`] too,
    /// which Wine can copy into other processes.
    pub(super) fn create_image(
        self,
        blob: BlobId,
        size: u64,
    ) -> Result<(Resource, OwnedHandle), HResult> {
        let mut id = ResourceId(0);
        let mut descriptor = Descriptor::default();
        let request = Request::CreateImage {
            blob,
            size,
            resource: &mut id,
            descriptor: &mut descriptor,
        };
        self.call(request, HResult::OUT_OF_MEMORY)?;
        let resource = Resource { bridge: self, id };

        let mut handle = HANDLE::default();
        // SAFETY: the descriptor is open, and Wine makes a copy of it.
        let status =
            unsafe { wine_server_fd_to_handle(descriptor.0, GENERIC_READ.0, 0, &mut handle) };
        self.call(Request::CloseDescriptor { descriptor }, HResult::FAIL)?;
        if status != STATUS_SUCCESS {
            return Err(HResult::FAIL);
        }
        Ok((resource, OwnedHandle(handle)))
    }

    pub(super) fn import_image(self, image: &OwnedHandle) -> Result<Resource, HResult> {
        let mut descriptor = Descriptor::default();
        // SAFETY: Wine checks the handle, and stores a new descriptor.
        let status =
            unsafe { wine_server_handle_to_fd(image.0, 0, &mut descriptor.0, ptr::null_mut()) };
        if status != STATUS_SUCCESS {
            return Err(HResult::INVALID_ARG);
        }

        let mut id = ResourceId(0);
        let request = Request::ImportImage {
            descriptor,
            resource: &mut id,
        };
        self.call(request, HResult::INVALID_ARG)?;
        Ok(Resource { bridge: self, id })
    }

    /// Sends commands by the control queue.
    pub(super) fn submit(self, commands: &[u8]) -> Result<(), HResult> {
        let request = Request::Submit {
            commands: commands.as_ptr(),
            size: commands.len(),
        };
        self.call(request, HResult::DEVICE_REMOVED)
    }

    pub(super) fn create_fence(self, timeline: Timeline) -> Result<Fence, HResult> {
        let mut descriptor = Descriptor::default();
        let request = Request::CreateFence {
            timeline,
            descriptor: &mut descriptor,
        };
        self.call(request, HResult::DEVICE_REMOVED)?;
        Ok(Fence {
            bridge: self,
            descriptor,
        })
    }
}

/// A virtio-gpu resource, which is closed when it is dropped.
pub(crate) struct Resource {
    bridge: Bridge,
    pub(crate) id: ResourceId,
}

impl Drop for Resource {
    fn drop(&mut self) {
        let _ = self
            .bridge
            .call(Request::CloseResource { resource: self.id }, HResult::FAIL);
    }
}

/// A virtio-gpu fence.
pub(super) struct Fence {
    bridge: Bridge,
    descriptor: Descriptor,
}

impl Fence {
    /// Waits until the fence retires, or the host ends.
    pub(super) fn wait(self) {
        let Self { bridge, descriptor } = *ManuallyDrop::new(self);
        let _ = bridge.call(Request::AwaitFence { descriptor }, HResult::FAIL);
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let descriptor = mem::take(&mut self.descriptor);
        let _ = self
            .bridge
            .call(Request::CloseDescriptor { descriptor }, HResult::FAIL);
    }
}
