//! A context as the virtio-gpu device sees it.
//!
//! The device calls all of this on its control thread, so nothing here waits.

use std::sync::Arc;

use despina_renderer::LossFlag;
use despina_renderer::{
    BlobId, Completion, ContextId, Error, ResourceId, SharedMemory, Storage, Timeline,
};
use despina_wire::gpu::{PAGE_SIZE, ResourceCreateBlob};
use parking_lot::Mutex;

use crate::api::Api;
use crate::context::Context;
use crate::control_queue;
use crate::error::FatalError;
use crate::execution::Execution;
use crate::shared::{ActiveContext, TransportState};

/// In place of the id of an export: the guest wants plain shared memory.
const SHARED_MEMORY: BlobId = BlobId(0);

/// The device's reference to a context. Dropping it ends the context.
pub(crate) struct ContextHandle<A: Api> {
    transport: Arc<TransportState<A>>,
    context: Arc<Context>,
    /// This is made when the first commands arrive, as most contexts never get any.
    execution: Option<Arc<Mutex<Execution<A::Executor>>>>,
}

impl<A: Api> ContextHandle<A> {
    pub(crate) fn new(id: ContextId, transport: Arc<TransportState<A>>) -> Self {
        let memory_budget = transport.budgets.memory_for_a_context();
        let options = transport.options.clone();
        let context = Context::new(id, options, memory_budget, &transport.monitor);
        Self {
            transport,
            context: Arc::new(context),
            execution: None,
        }
    }

    /// Makes the context ready to run commands, unless it is so already.
    fn activate(&mut self) -> Result<ActiveContext<A>, FatalError> {
        let transport = self.transport.clone();
        let context = self.context.clone();

        let execution = match &self.execution {
            Some(execution) => execution.clone(),
            None => {
                let TransportState { api, threads, .. } = &*transport;
                transport.watchdog.watch(&context, api, threads)?;
                let execution = Execution::new(context.clone(), api.new_executor(context.clone()));
                self.execution
                    .insert(Arc::new(Mutex::new(execution)))
                    .clone()
            }
        };
        Ok(ActiveContext {
            transport,
            context,
            execution,
        })
    }
}

impl<A: Api> despina_renderer::Context for ContextHandle<A> {
    fn create_blob(&mut self, blob: &ResourceCreateBlob) -> Result<Storage, Error> {
        if blob.blob_id != SHARED_MEMORY {
            let image = self.context.resources.claim_export(blob.blob_id);
            return image
                .map(Storage::Image)
                .ok_or(Error::UnknownBlob(blob.blob_id));
        }

        let memory = SharedMemory::new(blob.size.next_multiple_of(PAGE_SIZE))?;
        Ok(Storage::Memory(Arc::new(memory)))
    }

    fn attach(&mut self, resource: ResourceId, storage: Storage) {
        self.context.resources.attach(resource, storage);
        self.context.changes.announce();
    }

    fn detach(&mut self, resource: ResourceId) {
        let context = &self.context;
        context.resources.detach(resource);

        // The end of a killed process begins this way, so the guest has done nothing wrong.
        if context.rings.any_lives_in(resource) && context.backlog.is_empty() {
            log::debug!(
                "Neptune context {} lost the memory of a live ring",
                context.id
            );
            context.end();
        }
    }

    fn submit(&mut self, commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) {
        if self.context.has_ended() {
            done.fail();
        } else {
            match self.activate() {
                Ok(active) => control_queue::submit(&active, &commands, timeline, done),
                Err(error) => {
                    self.context.fail(&error);
                    done.fail();
                }
            }
        }
        if self.context.has_ended() {
            control_queue::mark_new_rings_fatal(&self.context, &commands);
        }
    }

    fn loss_flags(&self) -> Vec<LossFlag> {
        self.context.rings.loss_flags()
    }

    fn lose(&mut self) {
        self.context.end();
    }
}

impl<A: Api> Drop for ContextHandle<A> {
    fn drop(&mut self) {
        self.context.end();

        // If one of the context's threads is still running, that frees the objects.
        let Some(execution) = self.execution.take().and_then(Arc::into_inner) else {
            return;
        };
        // Freeing them waits for the GPU, which the control thread must not.
        let free = move || drop(execution);
        if let Err(error) = self.transport.threads.spawn("npt-free".to_owned(), free) {
            log::warn!(
                "context {} was freed on the control thread: {error}",
                self.context.id
            );
        }
    }
}
