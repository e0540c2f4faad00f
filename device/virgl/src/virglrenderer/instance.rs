//! The running library, with its contexts and fences.

#![expect(unsafe_code, reason = "calls virglrenderer")]

use std::collections::{BTreeMap, HashSet};
use std::ffi::CStr;
use std::marker::PhantomData;
use std::{io, ptr};

use despina_renderer::{Capset, Completion, Error};
use despina_wire::gpu::{CapsetId, ContextId, ResourceId, Timeline};
use zerocopy::IntoBytes;

use super::bindings::{InitFlags, Library, check};
use super::callbacks::{self, CALLBACKS};
use super::resources::Resources;
use crate::error::LoadError;

/// The library logs a context's name, so it gets this in place of the one that the guest chose.
const CONTEXT_NAME: &CStr = c"guest";

/// A request that is answered when its context's timeline reaches it.
struct PendingFence {
    context: ContextId,
    /// Dropping it answers the request.
    _done: Completion,
}

/// virglrenderer, and all that we have made in it. A process may only ever start one.
pub(crate) struct Instance {
    library: &'static Library,
    contexts: HashSet<ContextId>,
    pub(crate) resources: Resources,
    /// By the id that we gave each.
    fences: BTreeMap<u64, PendingFence>,
    last_fence_id: u64,
    /// OpenGL's contexts are current on one thread, so this type is not `Send`.
    _not_send: PhantomData<*const ()>,
}

impl Instance {
    /// Loads the library, and starts the renderers for these capsets.
    pub(crate) fn start(capsets: &[CapsetId]) -> Result<Self, LoadError> {
        let library = Library::load().map_err(|error| LoadError::NoLibrary(error.to_string()))?;
        let wants_virgl = capsets.contains(&CapsetId::VIRGL2);
        let wants_venus = capsets.contains(&CapsetId::VENUS);
        let is_before_1_0 = library.set_log_callback.is_none();
        if wants_venus && is_before_1_0 {
            return Err(LoadError::NoVenus);
        }

        let mut flags = InitFlags::USE_EXTERNAL_BLOB;
        if wants_virgl {
            flags |= InitFlags::USE_EGL | InitFlags::USE_SURFACELESS;
        } else {
            flags |= InitFlags::NO_VIRGL;
        }
        if wants_venus {
            flags |= InitFlags::VENUS | InitFlags::RENDER_SERVER;
        }

        callbacks::redirect_log(library);
        // SAFETY: the callbacks have the types that the library expects. It refuses a null cookie,
        // but only passes the cookie on.
        let result = unsafe { (library.init)(ptr::dangling(), flags, &CALLBACKS) };
        match result {
            0 => {}
            _ if wants_virgl => return Err(LoadError::NoOpenGl),
            _ => return Err(LoadError::NoVenus),
        }

        let mut instance = Self {
            library,
            contexts: HashSet::new(),
            resources: Resources::new(library),
            fences: BTreeMap::new(),
            last_fence_id: 0,
            _not_send: PhantomData,
        };
        // Only using the render server shows whether it has started.
        if wants_venus {
            instance
                .create_context(ContextId(1), CapsetId::VENUS)
                .map_err(|_| LoadError::NoVenus)?;
            instance.reset();
        }
        Ok(instance)
    }

    pub(crate) fn capset(&self, id: CapsetId) -> Capset {
        let mut version = 0;
        let mut size = 0;
        // SAFETY: the function only stores the two numbers.
        unsafe { (self.library.get_cap_set)(id, &mut version, &mut size) };
        let size = size as usize;

        // The library writes a struct, so the buffer is made of words, for their alignment.
        let mut words = vec![0_u64; size.div_ceil(size_of::<u64>())];
        // SAFETY: the function fills in as many bytes as it has just said.
        unsafe { (self.library.fill_caps)(id, version, words.as_mut_ptr()) };

        Capset {
            id,
            version,
            data: words.as_bytes()[..size].to_vec(),
        }
    }

    pub(crate) fn create_context(&mut self, id: ContextId, capset: CapsetId) -> Result<(), Error> {
        let create = self.library.context_create_with_flags;
        let name_length = CONTEXT_NAME
            .count_bytes()
            .try_into()
            .map_err(io::Error::other)?;
        // SAFETY: the name has that length.
        check(unsafe { create(id, capset, name_length, CONTEXT_NAME.as_ptr()) })?;
        self.contexts.insert(id);
        Ok(())
    }

    /// Destroys a context, and answers its fences.
    pub(crate) fn destroy_context(&mut self, id: ContextId) {
        if self.contexts.remove(&id) {
            // SAFETY: the function takes an id, which it looks up.
            unsafe { (self.library.context_destroy)(id) };
        }
        self.fences.retain(|_, fence| fence.context != id);
    }

    pub(crate) fn attach_resource(&self, context: ContextId, resource: ResourceId) {
        // SAFETY: the function takes ids, which it looks up.
        unsafe { (self.library.ctx_attach_resource)(context, resource) };
    }

    pub(crate) fn detach_resource(&self, context: ContextId, resource: ResourceId) {
        // SAFETY: the function takes ids, which it looks up.
        unsafe { (self.library.ctx_detach_resource)(context, resource) };
    }

    pub(crate) fn submit(&self, context: ContextId, commands: &mut [u32]) -> Result<(), Error> {
        let count = commands.len().try_into().map_err(io::Error::other)?;
        // SAFETY: there are that many words.
        check(unsafe { (self.library.submit_cmd)(commands.as_mut_ptr(), context, count) })
    }

    /// Answers `done` once the timeline has finished all that was submitted before.
    pub(crate) fn create_fence(
        &mut self,
        context: ContextId,
        timeline: Timeline,
        done: Completion,
    ) {
        self.last_fence_id += 1;
        let id = self.last_fence_id;

        // SAFETY: the function takes only numbers.
        let result = unsafe { (self.library.context_create_fence)(context, 0, timeline.0, id) };
        if check(result).is_err() {
            done.fail();
            return;
        }
        let fence = PendingFence {
            context,
            _done: done,
        };
        self.fences.insert(id, fence);
    }

    pub(crate) fn has_pending_fences(&self) -> bool {
        !self.fences.is_empty()
    }

    /// Answers the fences that have been reached.
    pub(crate) fn retire_fences(&mut self) {
        if self.has_pending_fences() {
            // SAFETY: the function takes nothing.
            unsafe { (self.library.poll)() };
        }
        for id in callbacks::take_retired_fences() {
            self.fences.remove(&id);
        }
    }

    /// Destroys every context and resource. After this, the library holds no guest memory.
    pub(crate) fn reset(&mut self) {
        for id in self.contexts.clone() {
            self.destroy_context(id);
        }
        self.resources.free_all();
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.reset();
    }
}
