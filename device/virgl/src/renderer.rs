//! The renderer of one capset, and its contexts, as the device sees them.
//!
//! Their methods only queue work. So creating something always appears to succeed, and a failure
//! shows when that thing is used.

use std::sync::Arc;
use std::time::Duration;

use despina_renderer::{
    Capset, CapsetId, Completion, Context, ContextId, Error, Renderer, RendererResource,
    ResourceId, Storage, Timeline, guest_warn,
};
use despina_wire::gpu::{ResourceCreate3d, ResourceCreateBlob};

use crate::resource::Resource;
use crate::virglrenderer::Instance;
use crate::worker::{self, Worker};

const RESET_TIMEOUT: Duration = Duration::from_secs(5);

/// Venus or virgl. If a device has both, they share one worker and its resources.
pub(crate) struct VirglRenderer {
    capset: Capset,
    worker: Worker,
}

impl VirglRenderer {
    pub(crate) fn new(capset: Capset, worker: Worker) -> Self {
        Self { capset, worker }
    }
}

impl Renderer for VirglRenderer {
    fn capset(&self) -> Capset {
        self.capset.clone()
    }

    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error> {
        let capset = self.capset.id;
        let create = move |instance: &mut Instance| instance.create_context(id, capset);
        self.worker.post_fallible("make a context", None, create);

        Ok(Box::new(VirglContext {
            id,
            capset,
            worker: self.worker.clone(),
        }))
    }

    fn create_resource(
        &mut self,
        &request: &ResourceCreate3d,
    ) -> Option<Arc<dyn RendererResource>> {
        let create = move |instance: &mut Instance| instance.resources.create(request);
        self.worker.post_fallible("make a resource", None, create);

        Some(Arc::new(Resource::new_3d(&request, self.worker.clone())))
    }

    fn reset(&mut self) {
        if self.worker.call(RESET_TIMEOUT, Instance::reset).is_err() {
            guest_warn!("virglrenderer is stuck, and may yet touch the guest's memory");
        }
    }
}

/// One guest process's context in the library.
struct VirglContext {
    id: ContextId,
    capset: CapsetId,
    worker: Worker,
}

impl Context for VirglContext {
    /// Linux does not look at this request's reply, so nothing is lost by giving it early.
    fn create_blob(&mut self, &request: &ResourceCreateBlob) -> Result<Storage, Error> {
        let id = self.id;
        let create = move |instance: &mut Instance| instance.resources.create_blob(id, &request);
        self.worker.post_fallible("make a blob", None, create);

        let blob = Resource::new_blob(request.resource, self.worker.clone());
        Ok(Storage::Renderer(Arc::new(blob)))
    }

    fn attach(&mut self, resource: ResourceId, _: Storage) {
        let id = self.id;
        self.worker
            .post(move |instance| instance.attach_resource(id, resource));
    }

    fn detach(&mut self, resource: ResourceId) {
        let id = self.id;
        self.worker
            .post(move |instance| instance.detach_resource(id, resource));
    }

    fn submit(&mut self, mut commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) {
        let id = self.id;
        let timeline = match timeline {
            // OpenGL has one timeline, which guests do not name.
            None if self.capset == CapsetId::VIRGL2 => Some(Timeline(0)),
            named => named,
        };

        self.worker.post_request(Some(done), move |instance, done| {
            if let Err(error) = instance.submit(id, &mut commands) {
                guest_warn!("virglrenderer cannot run the commands of context {id}: {error}");
                worker::fail(done);
                return;
            }
            // With no timeline, the request is answered now, as `done` is dropped.
            if let Some(timeline) = timeline
                && let Some(done) = done
            {
                instance.create_fence(id, timeline, done);
            }
        });
    }
}

impl Drop for VirglContext {
    fn drop(&mut self) {
        let id = self.id;
        self.worker
            .post(move |instance| instance.destroy_context(id));
    }
}
