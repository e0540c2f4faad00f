//! The way to the host from a Linux guest: the render node of the kernel's virtio-gpu driver.
//!
//! The layouts are those of Linux's `drm/virtgpu_drm.h` and `drm/drm.h`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, bail};
use despina_wire::gpu::{BlobFlags, BlobId, BlobMemory, CapsetId, ResourceId, Timeline};
use despina_wire::neptune::transport::{Capset, EVENT_TIMELINES};
use rustix::io::{Errno, retry_on_intr};
use vm_memory::FileOffset;

use crate::transport::Transport;

const CONTEXT_PARAM_CAPSET_ID: u64 = 1;
const CONTEXT_PARAM_NUM_RINGS: u64 = 2;
const EXECBUF_FENCE_FD_OUT: u32 = 2;
const EXECBUF_RING_IDX: u32 = 4;
const DRM_IOCTL_BASE: u8 = b'd';

/// Declares each call's number and argument.
macro_rules! ioctls {
    ($($name:ident = $number:literal { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default)]
        #[repr(C)]
        struct $name { $($field: $type),* }

        impl Ioctl for $name {
            const NUMBER: u8 = $number;
        }
    )*};
}

trait Ioctl {
    const NUMBER: u8;
}

ioctls! {
    Version = 0x00 { numbers: [i32; 3], name_len: u64, name: u64, other_texts: [u64; 4] }
    GemClose = 0x09 { handle: u32, pad: u32 }
    PrimeHandleToFd = 0x2d { handle: u32, flags: i32, fd: i32 }
    PrimeFdToHandle = 0x2e { handle: u32, flags: i32, fd: i32 }
    Map = 0x41 { offset: u64, handle: u32, pad: u32 }
    Execbuffer = 0x42 {
        flags: u32, size: u32, command: u64, bo_handles: u64, num_bo_handles: u32, fence_fd: i32,
        ring_idx: u32, pad: u32
    }
    ResourceInfo = 0x45 { bo_handle: u32, res_handle: u32, size: u32, blob_mem: u32 }
    GetCaps = 0x49 { cap_set_id: u32, cap_set_ver: u32, addr: u64, size: u32, pad: u32 }
    CreateBlob = 0x4a {
        blob_mem: u32, blob_flags: u32, bo_handle: u32, res_handle: u32, size: u64, pad: u32,
        cmd_size: u32, cmd: u64, blob_id: u64
    }
    ContextInit = 0x4b { num_params: u32, pad: u32, ctx_set_params: u64 }
}

fn address<T: ?Sized>(value: *const T) -> u64 {
    value.cast::<u8>().expose_provenance() as u64
}

/// The kernel's name for a resource. Importing one that the process already has gives the same
/// handle again.
struct GemHandle {
    number: u32,
    users: usize,
}

/// An open render node, with its Neptune context.
pub(crate) struct RenderNode {
    file: File,
    handles: HashMap<ResourceId, GemHandle>,
}

impl RenderNode {
    /// Makes a context on the first virtio-gpu device that offers Neptune.
    pub(crate) fn find() -> Result<(Self, Capset)> {
        let mut reasons = String::new();
        for entry in fs::read_dir("/dev/dri").into_iter().flatten().flatten() {
            if !entry.file_name().as_encoded_bytes().starts_with(b"renderD") {
                continue;
            }
            match Self::open(&entry.path()) {
                Ok(found) => return Ok(found),
                Err(error) => reasons += &format!("; {}: {error:#}", entry.path().display()),
            }
        }
        bail!("no virtio-gpu device offers Neptune, and VTEST_SOCKET_NAME is not set{reasons}")
    }

    fn open(path: &Path) -> Result<(Self, Capset)> {
        let node = Self {
            file: File::options().read(true).write(true).open(path)?,
            handles: HashMap::new(),
        };

        if !node.is_virtio_gpu()? {
            bail!("it is another kind of GPU");
        }
        let capset = node.capset().context("it has no Neptune capset")?;
        node.create_context().context("it makes no context")?;
        Ok((node, capset))
    }

    /// This check comes first, because the same numbers are other calls to other drivers.
    fn is_virtio_gpu(&self) -> Result<bool> {
        let mut name = [0_u8; 16];
        let version = Version {
            name_len: name.len() as u64,
            name: address(&raw mut name),
            ..Version::default()
        };
        // SAFETY: the only text with any room is the name, which has that much.
        unsafe { self.call(version) }?;
        Ok(name.starts_with(b"virtio_gpu\0"))
    }

    fn capset(&self) -> Result<Capset> {
        let mut capset = Capset::default();
        let size = size_of::<Capset>().try_into()?;
        let get = GetCaps {
            cap_set_id: CapsetId::NEPTUNE.0,
            addr: address(&raw mut capset),
            size,
            ..GetCaps::default()
        };
        // SAFETY: the kernel writes at most that many bytes there, and any bytes are a capset.
        unsafe { self.call(get) }?;
        Ok(capset)
    }

    fn create_context(&self) -> Result<()> {
        let parameters = [
            [CONTEXT_PARAM_CAPSET_ID, CapsetId::NEPTUNE.0.into()],
            [CONTEXT_PARAM_NUM_RINGS, EVENT_TIMELINES.end.into()],
        ];
        let init = ContextInit {
            num_params: 2,
            pad: 0,
            ctx_set_params: address(&parameters),
        };
        // SAFETY: there are two parameters at that address.
        unsafe { self.call(init) }?;
        Ok(())
    }

    /// # Safety
    /// Each address in the argument is valid for that call.
    unsafe fn call<T: Ioctl>(&self, mut argument: T) -> Result<T> {
        let request = rustix::ioctl::opcode::read_write::<T>(DRM_IOCTL_BASE, T::NUMBER);
        retry_on_intr(|| {
            let argument = ptr::from_mut(&mut argument);
            // SAFETY: the request gives the argument's size, and the caller vouches for its
            // contents.
            let result = unsafe { libc::ioctl(self.file.as_raw_fd(), request.into(), argument) };
            if result < 0 {
                let error = std::io::Error::last_os_error();
                return Err(Errno::from_io_error(&error).unwrap_or(Errno::IO));
            }
            Ok(())
        })?;
        Ok(argument)
    }

    /// Returns the resource and its handle.
    fn create_blob(
        &mut self,
        blob: BlobId,
        flags: BlobFlags,
        size: u64,
    ) -> Result<(ResourceId, u32)> {
        let create = CreateBlob {
            blob_mem: BlobMemory::HOST.0,
            blob_flags: flags.0,
            size,
            blob_id: blob.0,
            ..Default::default()
        };
        // SAFETY: there are no commands, so there is no address.
        let created = unsafe { self.call(create) }?;
        let resource = self.add_user(created.res_handle, created.bo_handle);
        Ok((resource, created.bo_handle))
    }

    /// Counts a creation or an import of a resource.
    fn add_user(&mut self, resource: u32, handle: u32) -> ResourceId {
        let resource = ResourceId(resource);
        let unused = GemHandle {
            number: handle,
            users: 0,
        };
        self.handles.entry(resource).or_insert(unused).users += 1;
        resource
    }
}

impl Transport for RenderNode {
    fn create_memory(&mut self, size: u64) -> Result<(ResourceId, FileOffset)> {
        let (resource, handle) = self.create_blob(BlobId(0), BlobFlags::MAPPABLE, size)?;
        let map = Map {
            handle,
            ..Map::default()
        };
        // SAFETY: the argument has no address.
        let offset = unsafe { self.call(map) }?.offset;
        Ok((resource, FileOffset::new(self.file.try_clone()?, offset)))
    }

    fn create_image(&mut self, blob: BlobId, size: u64) -> Result<(ResourceId, OwnedFd)> {
        let (resource, handle) = self.create_blob(blob, BlobFlags::SHAREABLE, size)?;
        let export = PrimeHandleToFd {
            handle,
            flags: libc::O_CLOEXEC,
            fd: -1,
        };
        // SAFETY: the argument has no address, and the kernel returns a new descriptor.
        let image = unsafe { OwnedFd::from_raw_fd(self.call(export)?.fd) };
        Ok((resource, image))
    }

    fn import_image(&mut self, image: OwnedFd) -> Result<ResourceId> {
        let import = PrimeFdToHandle {
            fd: image.as_raw_fd(),
            ..Default::default()
        };
        // SAFETY: the argument has no address.
        let bo_handle = unsafe { self.call(import) }?.handle;

        let query = ResourceInfo {
            bo_handle,
            ..Default::default()
        };
        // SAFETY: the argument has no address.
        let info = unsafe { self.call(query) }?;
        Ok(self.add_user(info.res_handle, info.bo_handle))
    }

    fn close(&mut self, resource: ResourceId) -> Result<()> {
        let handle = self
            .handles
            .get_mut(&resource)
            .context("a resource was closed twice")?;
        handle.users -= 1;
        if handle.users == 0 {
            let close = GemClose {
                handle: handle.number,
                pad: 0,
            };
            self.handles.remove(&resource);
            // SAFETY: the argument has no address.
            unsafe { self.call(close) }?;
        }
        Ok(())
    }

    fn submit(&mut self, commands: &[u8]) -> Result<()> {
        let submit = Execbuffer {
            size: commands.len().try_into()?,
            command: address(commands),
            ..Default::default()
        };
        // SAFETY: the commands have that size.
        unsafe { self.call(submit) }?;
        Ok(())
    }

    fn create_fence(&mut self, timeline: Timeline) -> Result<OwnedFd> {
        let submit = Execbuffer {
            flags: EXECBUF_FENCE_FD_OUT | EXECBUF_RING_IDX,
            ring_idx: timeline.0,
            ..Default::default()
        };
        // SAFETY: there are no commands, and the kernel returns a new descriptor.
        Ok(unsafe { OwnedFd::from_raw_fd(self.call(submit)?.fence_fd) })
    }
}
