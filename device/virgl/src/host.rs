//! virglrenderer behind a safe interface, with all that we have made in it.
//!
//! The library looks every id up, and checks the guest's commands and boxes itself. What we must
//! uphold is that one thread calls it, and that each backing outlives its attachment.

#![expect(unsafe_code, reason = "calls virglrenderer")]

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::os::fd::{FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use despina_renderer::{Capset, Completion, Direction, Error, Export, GuestPages, guest_warn};
use despina_wire::gpu::{
    CapsetId, ContextId, Rect, ResourceCreate3d, ResourceCreateBlob, ResourceId, Timeline,
    Transfer3d,
};
use libc::iovec;
use parking_lot::Mutex;
use vm_memory::{GuestMemoryBackend, GuestMemoryMmap};
use zerocopy::IntoBytes;

use crate::LoadError;
use crate::library::{BlobArguments, Callbacks, Library, OPAQUE_FILE, flag};

/// The fences that the library has reported since we last looked.
static RETIRED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

static CALLBACKS: Callbacks = Callbacks {
    version: 3,
    global_fence: never_made,
    window_system: [None; 4],
    context_fence: note_retired,
    server: None,
};

extern "C" fn never_made(_: *mut c_void, _: u32) {}

extern "C" fn note_retired(_: *mut c_void, _: u32, _: u32, fence: u64) {
    RETIRED.lock().push(fence);
}

/// # Safety
/// The message is a C string.
unsafe extern "C" fn log_message(level: c_int, message: *const c_char, _: *mut c_void) {
    const ERROR: c_int = 3;
    // SAFETY: the caller promises it.
    let message = unsafe { CStr::from_ptr(message) }
        .to_bytes()
        .trim_ascii()
        .escape_ascii();
    if level == ERROR {
        guest_warn!("virglrenderer: {message}")
    } else {
        log::debug!("virglrenderer: {message}")
    }
}

/// Older libraries would print the guest's text as it is.
extern "C" fn say_nothing() {}

fn check(result: c_int) -> Result<(), Error> {
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(result.saturating_abs()).into())
    }
}

/// Guest memory that the library points into.
struct Backing {
    pieces: Vec<iovec>,
    _memory: GuestMemoryMmap,
}

pub(crate) struct Host {
    library: Library,
    contexts: HashSet<ContextId>,
    resources: HashMap<ResourceId, Option<Backing>>,
    fences: BTreeMap<u64, (ContextId, Completion)>,
    last_fence: u64,
    /// OpenGL's contexts are current on one thread.
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Host {
    /// A process may only ever make one.
    pub(crate) fn start(capsets: &[CapsetId]) -> Result<Self, LoadError> {
        let library = Library::load().map_err(|error| LoadError::NoLibrary(error.to_string()))?;
        let (has_virgl, has_venus) = (
            capsets.contains(&CapsetId::VIRGL2),
            capsets.contains(&CapsetId::VENUS),
        );
        if has_venus && library.set_logger.is_none() {
            return Err(LoadError::NoVenus);
        }
        let flags = flag::EXTERNAL_BLOB
            | if has_virgl {
                flag::EGL | flag::SURFACELESS
            } else {
                flag::NO_VIRGL
            }
            | if has_venus {
                flag::VENUS | flag::RENDER_SERVER
            } else {
                0
            };
        // SAFETY: the callbacks have the types that it expects, or ignore their arguments.
        // It only passes the cookie on.
        let result = unsafe {
            match library.set_logger {
                Some(set_logger) => set_logger(log_message, ptr::null_mut(), ptr::null_mut()),
                None => _ = (library.set_old_logger)(say_nothing),
            }
            (library.init)(ptr::dangling(), flags, &CALLBACKS)
        };
        if result != 0 {
            return Err(if has_virgl {
                LoadError::NoOpenGl
            } else {
                LoadError::NoVenus
            });
        }
        let (contexts, resources, fences, last_fence, _stays_on_its_thread) = Default::default();
        let mut host = Self {
            library,
            contexts,
            resources,
            fences,
            last_fence,
            _stays_on_its_thread,
        };
        // Only using the render server shows whether it has started.
        if has_venus {
            host.create_context(ContextId(1), CapsetId::VENUS)
                .map_err(|_| LoadError::NoVenus)?;
            host.reset();
        }
        Ok(host)
    }

    pub(crate) fn capset(&self, id: CapsetId) -> Capset {
        let (mut version, mut size) = (0, 0);
        // SAFETY: it fills in as many bytes as it has said.
        let words = unsafe {
            (self.library.get_cap_set)(id, &mut version, &mut size);
            let mut words = vec![0_u64; (size as usize).div_ceil(8)];
            (self.library.fill_caps)(id, version, words.as_mut_ptr());
            words
        };
        Capset {
            id,
            version,
            data: words.as_bytes()[..size as usize].to_vec(),
        }
    }

    /// For calls that name no context, and would otherwise use whichever was the last to run.
    fn use_own_context(&self) {
        // SAFETY: it takes nothing.
        unsafe { (self.library.force_ctx_0)() };
    }

    pub(crate) fn create_context(&mut self, id: ContextId, capset: CapsetId) -> Result<(), Error> {
        // SAFETY: the name has that length.
        check(unsafe {
            (self.library.context_create_with_flags)(id, capset, 5, c"guest".as_ptr())
        })?;
        self.contexts.insert(id);
        Ok(())
    }

    pub(crate) fn destroy_context(&mut self, id: ContextId) {
        if self.contexts.remove(&id) {
            // SAFETY: it takes an id.
            unsafe { (self.library.context_destroy)(id) };
        }
        self.fences.retain(|_, (context, _)| *context != id);
    }

    pub(crate) fn set_attached(&self, context: ContextId, resource: ResourceId, is_attached: bool) {
        let function = if is_attached {
            self.library.ctx_attach_resource
        } else {
            self.library.ctx_detach_resource
        };
        // SAFETY: it takes ids.
        unsafe { function(context, resource) };
    }

    pub(crate) fn submit(&self, context: ContextId, commands: &mut [u32]) -> Result<(), Error> {
        let count = commands.len().try_into().map_err(io::Error::other)?;
        // SAFETY: there are that many words.
        check(unsafe { (self.library.submit_cmd)(commands.as_mut_ptr(), context, count) })
    }

    /// Drops `done` once the timeline has finished all that was submitted before.
    pub(crate) fn fence(
        &mut self,
        context: ContextId,
        Timeline(timeline): Timeline,
        done: Completion,
    ) {
        self.last_fence += 1;
        // SAFETY: it takes numbers.
        match check(unsafe {
            (self.library.context_create_fence)(context, 0, timeline, self.last_fence)
        }) {
            Ok(()) => drop(self.fences.insert(self.last_fence, (context, done))),
            Err(_) => done.fail(),
        }
    }

    /// Retires the fences that are due. Returns whether any remain.
    pub(crate) fn poll(&mut self) -> bool {
        if !self.fences.is_empty() {
            // SAFETY: it takes nothing.
            unsafe { (self.library.poll)() };
        }
        let retired = mem::take(&mut *RETIRED.lock());
        retired
            .iter()
            .for_each(|fence| drop(self.fences.remove(fence)));
        !self.fences.is_empty()
    }

    pub(crate) fn create_resource(
        &mut self,
        mut description: ResourceCreate3d,
    ) -> Result<(), Error> {
        self.use_own_context();
        // SAFETY: it has no backing yet.
        check(unsafe { (self.library.resource_create)(&mut description, ptr::null(), 0) })?;
        self.resources.insert(description.resource, None);
        Ok(())
    }

    pub(crate) fn create_blob(
        &mut self,
        context: ContextId,
        blob: &ResourceCreateBlob,
    ) -> Result<(), Error> {
        let ResourceCreateBlob {
            resource,
            memory,
            flags,
            blob_id: id,
            size,
            ..
        } = *blob;
        let blob = BlobArguments {
            resource,
            context,
            memory,
            flags,
            id,
            size,
            pieces: ptr::null(),
            piece_count: 0,
        };
        // SAFETY: it has no backing.
        check(unsafe { (self.library.resource_create_blob)(&blob) })?;
        self.resources.insert(resource, None);
        Ok(())
    }

    pub(crate) fn free(&mut self, id: ResourceId) {
        self.use_own_context();
        // A resource can outlive its id, for as long as a context has it bound.
        if self.set_backing(id, None).is_ok() {
            // SAFETY: it takes an id.
            unsafe { (self.library.resource_unref)(id) };
            self.resources.remove(&id);
        }
    }

    pub(crate) fn set_backing(
        &mut self,
        id: ResourceId,
        pages: Option<GuestPages>,
    ) -> Result<(), Error> {
        let backing = self
            .resources
            .get_mut(&id)
            .ok_or(Error::Refused("the resource was never made"))?;
        // SAFETY: it reports nothing through null pointers.
        unsafe { (self.library.resource_detach_iov)(id, ptr::null_mut(), ptr::null_mut()) };
        *backing = None;
        let Some(GuestPages { memory, pieces }) = pages else {
            return Ok(());
        };
        let slices = pieces
            .into_iter()
            .flat_map(|(address, size)| memory.get_slices(address, size));
        let pieces = slices.map(|slice| {
            slice.map(|slice| iovec {
                iov_base: slice.ptr_guard_mut().as_ptr().cast(),
                iov_len: slice.len(),
            })
        });
        let pieces: Vec<_> = pieces.collect::<Result<_, _>>().map_err(io::Error::other)?;
        let count = pieces.len().try_into().map_err(io::Error::other)?;
        let Backing { pieces, .. } = backing.insert(Backing {
            pieces,
            _memory: memory,
        });
        // SAFETY: the list and the memory are kept until they have been detached.
        check(unsafe { (self.library.resource_attach_iov)(id, pieces.as_ptr(), count) })
    }

    pub(crate) fn transfer(
        &self,
        context: ContextId,
        direction: Direction,
        transfer: &Transfer3d,
    ) -> Result<(), Error> {
        self.transfer_with(None, context, direction, transfer)
    }

    /// A rectangle, tightly packed.
    pub(crate) fn read(
        &self,
        resource: ResourceId,
        rect: Rect,
        pixel_size: u32,
    ) -> Result<Vec<u8>, Error> {
        let Rect {
            x,
            y,
            width,
            height,
        } = rect;
        let stride = width * pixel_size;
        let mut bytes = vec![0; stride as usize * height as usize];
        let transfer = Transfer3d {
            x,
            y,
            width,
            height,
            depth: 1,
            resource,
            stride,
            ..Default::default()
        };
        self.transfer_with(
            Some(&mut bytes),
            ContextId(0),
            Direction::FromHost,
            &transfer,
        )
        .map(|()| bytes)
    }

    /// With no `bytes`, the other side is the resource's backing.
    fn transfer_with(
        &self,
        bytes: Option<&mut [u8]>,
        context: ContextId,
        direction: Direction,
        transfer: &Transfer3d,
    ) -> Result<(), Error> {
        let Transfer3d {
            x,
            y,
            z,
            width,
            height,
            depth,
            offset,
            resource,
            level,
            stride,
            layer_stride,
        } = *transfer;
        let function = match direction {
            Direction::ToHost => self.library.transfer_write_iov,
            Direction::FromHost => self.library.transfer_read_iov,
        };
        let piece = bytes.map(|bytes| iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        });
        let (pieces, count) = piece
            .as_ref()
            .map_or((ptr::null(), 0), |piece| (ptr::from_ref(piece), 1));
        let area = &mut [x, y, z, width, height, depth];
        self.use_own_context();
        // SAFETY: the piece, if there is one, is ours to write until the call returns.
        check(unsafe {
            function(
                resource,
                context,
                level,
                stride,
                layer_stride,
                area,
                offset,
                pieces,
                count,
            )
        })
    }

    pub(crate) fn export(&self, id: ResourceId) -> Result<Export, Error> {
        let (mut kind, mut file, mut caching) = (0, -1, 0);
        // SAFETY: they store numbers, of which the file is a new descriptor if the call succeeds.
        let file = unsafe {
            check((self.library.resource_get_map_info)(id, &mut caching))?;
            check((self.library.resource_export_blob)(
                id, &mut kind, &mut file,
            ))?;
            OwnedFd::from_raw_fd(file)
        };
        if kind == OPAQUE_FILE {
            return Err(Error::Refused(
                "the host's Vulkan driver exports no dma-buf. Lavapipe needs /dev/udmabuf",
            ));
        }
        Ok(Export { file, caching })
    }

    pub(crate) fn reset(&mut self) {
        self.contexts
            .clone()
            .into_iter()
            .for_each(|id| self.destroy_context(id));
        self.resources
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.free(id));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.reset();
    }
}
