//! Stands in for one of the child's renderers.

use std::any::Any;
use std::sync::Arc;

use despina_renderer::{Capset, Context, ContextId, Error, Renderer, RendererResource};
use despina_wire::gpu::ResourceCreate3d;
use parking_lot::Mutex;

use super::connection::Connection;
use super::context::RemoteContext;
use super::resource::RemoteResource;
use super::state::State;
use super::waker::Waker;
use crate::protocol::{OfferedRenderer, Request};

pub(super) struct RemoteRenderer {
    pub(super) offer: OfferedRenderer,
    pub(super) state: Arc<Mutex<State>>,
    pub(super) waker: Arc<Waker>,
    /// Keeps the supervisor's thread running.
    pub(super) _supervisor: Arc<dyn Any + Send + Sync>,
}

impl Renderer for RemoteRenderer {
    fn capset(&self) -> Capset {
        self.offer.capset.clone()
    }

    fn advice_if_unused(&self) -> Option<String> {
        self.offer.advice_if_unused.clone()
    }

    fn create_context(&mut self, id: ContextId) -> Result<Box<dyn Context>, Error> {
        let capset = self.offer.capset.id;
        Ok(Box::new(RemoteContext::create(
            id,
            capset,
            self.state.clone(),
        )))
    }

    fn create_resource(
        &mut self,
        description: &ResourceCreate3d,
    ) -> Option<Arc<dyn RendererResource>> {
        let resource = RemoteResource::create(description, self.state.clone());
        Some(Arc::new(resource))
    }

    /// A vCPU waits for this, so it must not wait for the child. A child that could still touch the
    /// guest's RAM is killed instead.
    fn reset(&mut self) {
        let mut state = self.state.lock();
        state.resources.clear();
        if state.child_has_guest_ram() {
            state.switch_to(Connection::new(&self.waker));
        } else {
            state.connection.send(&Request::Reset);
        }
    }
}
