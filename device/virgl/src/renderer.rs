//! The renderer of one capset, and its contexts.

use std::sync::Arc;
use std::time::Duration;

use despina_renderer::{
    Capset, CapsetId, Completion, Context, ContextId, Error, Renderer, RendererResource,
    ResourceId, Storage, Timeline, guest_warn,
};
use despina_wire::gpu::{ResourceCreate3d, ResourceCreateBlob};

use crate::host::Host;
use crate::resource::Resource;
use crate::worker::Worker;

const TIME_TO_RESET: Duration = Duration::from_secs(5);

pub(crate) struct VirglRenderer {
    pub(crate) capset: Capset,
    pub(crate) worker: Worker,
}

impl Renderer for VirglRenderer {
    fn capset(&self) -> Capset {
        self.capset.clone()
    }

    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error> {
        let capset = self.capset.id;
        self.worker.attempt("make a context", None, move |host| {
            host.create_context(id, capset)
        });
        Ok(Box::new(VirglContext {
            id,
            capset,
            worker: self.worker.clone(),
        }))
    }

    fn create_resource(
        &mut self,
        &description: &ResourceCreate3d,
    ) -> Option<Arc<dyn RendererResource>> {
        self.worker.attempt("make a resource", None, move |host| {
            host.create_resource(description)
        });
        Some(Arc::new(Resource::of(&description, self.worker.clone())))
    }

    fn reset(&mut self) {
        if self.worker.wait_for(TIME_TO_RESET, Host::reset).is_err() {
            guest_warn!("virglrenderer is stuck, and may yet touch the guest's memory");
        }
    }
}

struct VirglContext {
    id: ContextId,
    capset: CapsetId,
    worker: Worker,
}

impl VirglContext {
    fn set_attached(&self, resource: ResourceId, is_attached: bool) {
        let id = self.id;
        self.worker
            .post(move |host| host.set_attached(id, resource, is_attached));
    }
}

impl Context for VirglContext {
    /// A failure only shows when the blob is used. Linux would not look at this reply anyway.
    fn create_blob(&mut self, &blob: &ResourceCreateBlob) -> Result<Storage, Error> {
        let id = self.id;
        self.worker
            .attempt("make a blob", None, move |host| host.create_blob(id, &blob));
        Ok(Storage::Renderer(Arc::new(Resource::blob(
            blob.resource,
            self.worker.clone(),
        ))))
    }

    fn attach(&mut self, resource: ResourceId, _: Storage) {
        self.set_attached(resource, true);
    }

    fn detach(&mut self, resource: ResourceId) {
        self.set_attached(resource, false);
    }

    fn submit(&mut self, mut commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) {
        // OpenGL has one timeline, which guests do not name.
        let (id, timeline) = (
            self.id,
            timeline.or((self.capset == CapsetId::VIRGL2).then_some(Timeline(0))),
        );
        self.worker.post_request(Some(done), move |host, done| {
            match host.submit(id, &mut commands) {
                Ok(()) => timeline
                    .zip(done)
                    .into_iter()
                    .for_each(|(timeline, done)| host.fence(id, timeline, done)),
                Err(error) => {
                    guest_warn!("virglrenderer cannot run the commands of context {id}: {error}");
                    done.into_iter().for_each(Completion::fail);
                }
            }
        });
    }
}

impl Drop for VirglContext {
    fn drop(&mut self) {
        let id = self.id;
        self.worker.post(move |host| host.destroy_context(id));
    }
}
