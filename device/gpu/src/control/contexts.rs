//! Contexts, and which resources their commands may name.

use std::collections::{HashMap, HashSet};

use despina_renderer::{CapsetId, Completion, Context, ContextId, Outcome, ResourceId, Timeline};
use despina_wire::gpu::{ContextAttach, ContextCreate, ContextDetach, Header, HeaderFlags, Submit};
use zerocopy::IntoBytes;

use super::pending::{Admission, Pending, Tally};
use super::{Control, Error, Next};
use crate::queues::Responder;

const MAX_CONTEXTS: usize = 4096;
/// Over all contexts and resources.
const MAX_ATTACHMENTS: usize = 1 << 20;

enum Kind {
    /// The device runs its commands itself. It has no state, so no bad command can spoil it.
    Blit,
    Rendered(Box<dyn Context>),
}

struct Entry {
    kind: Kind,
    resources: HashSet<ResourceId>,
    pending_fences: Tally,
}

#[derive(Default)]
pub(super) struct Contexts {
    table: HashMap<ContextId, Entry>,
    attachments: usize,
    pending: Pending,
}

fn timeline(header: &Header) -> Option<Timeline> {
    header
        .flags
        .contains(HeaderFlags::FENCE | HeaderFlags::TIMELINE)
        .then_some(Timeline(header.timeline.into()))
}

impl Contexts {
    pub(super) fn count(&self) -> usize {
        self.table.len()
    }

    pub(super) fn renderer(&mut self, id: ContextId) -> Result<&mut dyn Context, Error> {
        match self.table.get_mut(&id) {
            Some(Entry {
                kind: Kind::Rendered(context),
                ..
            }) => Ok(context.as_mut()),
            _ => Err(Error::UnknownContext(id)),
        }
    }

    /// Ends the last attachment of a resource to a context.
    pub(super) fn detach(&mut self, id: ContextId, resource: ResourceId) {
        self.attachments -= usize::from(
            self.table
                .get_mut(&id)
                .is_some_and(|entry| entry.resources.remove(&resource)),
        );
        if let Ok(context) = self.renderer(id) {
            context.detach(resource);
        }
    }

    pub(super) fn render(
        &mut self,
        header: &Header,
        commands: Vec<u32>,
        admission: Admission,
        responder: Responder,
    ) {
        let reply = responder.into_completion();
        let done = Completion::new(move |outcome| {
            // First, so that a guest that sees the reply finds the room.
            drop(admission);
            if outcome == Outcome::Failed {
                reply.fail();
            }
        });
        match self.renderer(header.context) {
            Ok(context) => context.submit(commands, timeline(header), done),
            Err(_) => done.fail(),
        }
    }
}

impl Control {
    /// An id that is in use is taken to have been destroyed.
    pub(super) fn create_context(
        &mut self,
        id: ContextId,
        create: &ContextCreate,
    ) -> Result<Next, Error> {
        if id == ContextId(0) {
            return Err(Error::UnknownContext(id));
        }
        self.destroy_context(id);
        if self.contexts.count() >= MAX_CONTEXTS {
            return Err(Error::Limit("many contexts"));
        }
        // Zero is the default, and one is virgl's first capset.
        let capset = CapsetId(create.init & 0xff).max(CapsetId::VIRGL2);
        let kind = match self.renderers.create_context(capset, id)? {
            Some(context) => Kind::Rendered(context),
            None if capset == CapsetId::VIRGL2 => Kind::Blit,
            None => return Err(Error::UnknownCapset(capset)),
        };
        let name = &create.name[..create.name.len().min(create.name_length as usize)];
        log::debug!(
            "context {id} \"{}\" uses capset {capset:?}",
            name.escape_ascii()
        );
        self.contexts.table.insert(
            id,
            Entry {
                kind,
                resources: HashSet::new(),
                pending_fences: Tally::default(),
            },
        );
        Ok(Next::Acknowledge)
    }

    /// Triton destroys contexts that it never created, so an unknown id is no error.
    pub(super) fn destroy_context(&mut self, id: ContextId) -> Next {
        for resource in self
            .contexts
            .table
            .remove(&id)
            .into_iter()
            .flat_map(|entry| entry.resources)
        {
            self.contexts.attachments -= 1;
            if let Ok(resource) = self.resources.get(resource) {
                resource.attachments.remove(&id);
            }
        }
        Next::Acknowledge
    }

    pub(super) fn attach(
        &mut self,
        id: ContextId,
        ContextAttach {
            resource: resource_id,
            ..
        }: ContextAttach,
    ) -> Result<Next, Error> {
        if resource_id == ResourceId::NONE {
            return Ok(Next::Acknowledge);
        }
        let resource = self.resources.get(resource_id)?;
        let Entry {
            kind, resources, ..
        } = self
            .contexts
            .table
            .get_mut(&id)
            .ok_or(Error::UnknownContext(id))?;
        if let Some(count) = resource.attachments.get_mut(&id) {
            *count = count.saturating_add(1);
            return Ok(Next::Acknowledge);
        } else if self.contexts.attachments >= MAX_ATTACHMENTS {
            return Err(Error::Limit("many attachments"));
        }
        if let (Kind::Rendered(context), Some(storage)) = (kind, &resource.storage) {
            context.attach(resource_id, storage.clone());
        }
        resource.attachments.insert(id, 1);
        resources.insert(resource_id);
        self.contexts.attachments += 1;
        Ok(Next::Acknowledge)
    }

    pub(super) fn detach(
        &mut self,
        id: ContextId,
        ContextDetach {
            resource: resource_id,
            ..
        }: ContextDetach,
    ) -> Next {
        if let Ok(resource) = self.resources.get(resource_id)
            && let Some(count) = resource.attachments.get_mut(&id)
        {
            *count -= 1;
            if *count == 0 {
                resource.attachments.remove(&id);
                self.contexts.detach(id, resource_id);
            }
        }
        Next::Acknowledge
    }

    pub(super) fn submit(
        &mut self,
        header: &Header,
        (submit, payload): (Submit, &[u8]),
    ) -> Result<Next, Error> {
        let payload = payload
            .get(..submit.size as usize)
            .ok_or(Error::Truncated)?;
        if !payload.len().is_multiple_of(4) {
            return Err(Error::Parameter("commands are made of whole words"));
        }
        let mut commands = vec![0_u32; payload.len() / 4];
        commands.as_mut_bytes().copy_from_slice(payload);
        let entry = self
            .contexts
            .table
            .get(&header.context)
            .ok_or(Error::UnknownContext(header.context))?;
        if matches!(entry.kind, Kind::Blit) {
            return Ok(self.blit(&commands));
        }
        // Timeline zero only waits for the commands to have run.
        let is_fence = timeline(header).is_some_and(|timeline| timeline != Timeline(0));
        let admission =
            self.contexts
                .pending
                .admit(&entry.pending_fences, is_fence, payload.len())?;
        Ok(Next::Render(commands, admission))
    }
}
