//! Runs requests, in queue order, on the control thread. Only a reset may wait.

mod blit;
mod blobs;
mod contexts;
mod error;
mod pending;
mod pools;
mod renderers;
mod resources;
mod screen;
mod surfaces;
mod window;

use std::sync::Arc;

use despina_renderer::{Completion, Direction, Renderer, ResourceId, guest_warn};
use despina_wire::gpu::{CommandType, Header};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::contexts::Contexts;
pub(crate) use self::error::Error;
use self::pending::Admission;
use self::renderers::Renderers;
use self::resources::Resources;
use self::window::Window;
use crate::monitor::Monitor;
use crate::paint::{Job, Painter};
use crate::queues::{Queues, Request, Responder};
use crate::{HostmemMapper, Usage};

/// What remains to be done about a request that was accepted.
enum Next {
    Acknowledge,
    Reply(CommandType, Vec<u8>),
    /// The paint thread replies, once it has done this.
    Paint(Job),
    /// The context's renderer runs these commands, and replies.
    Render(Vec<u32>, Admission),
    /// This hands the request to the renderer that keeps its resource.
    Delegate(Box<dyn FnOnce(Responder)>),
}

impl Next {
    fn reply(kind: CommandType, body: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        Self::Reply(kind, body.as_bytes().to_vec())
    }

    fn delegate(start: impl FnOnce(Completion) + 'static) -> Self {
        Self::Delegate(Box::new(|responder| start(responder.into_completion())))
    }
}

/// In the order in which they are dropped: a renderer outlives its contexts.
pub(crate) struct Control {
    contexts: Contexts,
    resources: Resources,
    window: Window,
    painter: Painter,
    renderers: Renderers,
    monitor: Arc<Monitor>,
    /// The newest 2D resource in which Windows could draw its blue screen.
    frame_object: Option<ResourceId>,
}

fn fixed<T: FromBytes>(body: &[u8]) -> Result<T, Error> {
    with_payload(body).map(|(fixed, _)| fixed)
}

fn with_payload<T: FromBytes>(body: &[u8]) -> Result<(T, &[u8]), Error> {
    T::read_from_prefix(body).map_err(|_| Error::Truncated)
}

impl Control {
    pub(crate) fn new(
        renderers: Vec<Box<dyn Renderer>>,
        hostmem: Box<dyn HostmemMapper>,
        painter: Painter,
        monitor: Arc<Monitor>,
    ) -> Self {
        let (contexts, resources) = Default::default();
        Self {
            contexts,
            resources,
            window: Window::new(hostmem),
            painter,
            renderers: Renderers::new(renderers),
            monitor,
            frame_object: None,
        }
    }

    pub(crate) fn capset_count(&self) -> u32 {
        self.renderers.capset_count()
    }

    pub(crate) fn usage(&self) -> Usage {
        let (mapped_blobs, mapped_bytes) = self.window.usage();
        Usage {
            contexts: self.contexts.count(),
            resources: self.resources.count(),
            mapped_blobs,
            mapped_bytes,
        }
    }

    pub(crate) fn reset(&mut self) {
        self.contexts = Contexts::default();
        self.frame_object = None;
        self.window.clear();
        self.renderers.reset();
        self.painter.free(self.resources.remove_all());
        self.painter.reset();
    }

    pub(crate) fn run(&mut self, request: Request) {
        self.answer(request, Self::control_command);
    }

    pub(crate) fn run_cursor(&mut self, request: Request) {
        self.answer(request, |control, header, body, _| {
            control.cursor_command(header.kind, body)
        });
    }

    fn answer(
        &mut self,
        request: Request,
        run: impl FnOnce(&mut Self, &Header, &[u8], &Queues) -> Result<Next, Error>,
    ) {
        let Request {
            header,
            body,
            mut responder,
        } = request;
        log::trace!("{:?} for context {}", header.kind, header.context);
        match body.and_then(|body| run(self, &header, &body, responder.guest())) {
            Ok(Next::Acknowledge) => {}
            Ok(Next::Reply(kind, body)) => responder.set(kind, body),
            Ok(Next::Paint(job)) => self.painter.paint(job, responder),
            Ok(Next::Render(commands, admission)) => self
                .contexts
                .render(&header, commands, admission, responder),
            Ok(Next::Delegate(start)) => start(responder),
            Err(error) => {
                guest_warn!("GPU request {:?} fails: {error}", header.kind);
                responder.set(error.response(), Vec::new());
            }
        }
    }

    fn control_command(
        &mut self,
        header: &Header,
        body: &[u8],
        guest: &Queues,
    ) -> Result<Next, Error> {
        use CommandType as Kind;
        let context = header.context;
        match header.kind {
            Kind::GET_CAPSET_INFO => self.renderers.capset_info(fixed(body)?),
            Kind::GET_CAPSET => self.renderers.capset(fixed(body)?),
            Kind::GET_DISPLAY_INFO => Ok(self.display_info()),
            Kind::GET_EDID => self.edid(fixed(body)?),
            Kind::SET_SCANOUT => self.set_scanout(fixed(body)?),
            Kind::SET_SCANOUT_BLOB => self.set_scanout_blob(fixed(body)?),
            Kind::RESOURCE_FLUSH => self.flush(fixed(body)?),
            Kind::RESOURCE_CREATE_2D => self.create_2d(fixed(body)?),
            Kind::RESOURCE_CREATE_3D => self.create_3d(fixed(body)?),
            Kind::RESOURCE_CREATE_BLOB => self.create_blob(context, with_payload(body)?, guest),
            Kind::RESOURCE_UNREF => Ok(self.unref(fixed(body)?)),
            Kind::RESOURCE_ATTACH_BACKING => self.attach_backing(with_payload(body)?, guest),
            Kind::RESOURCE_DETACH_BACKING => Ok(self.detach_backing(fixed(body)?)),
            Kind::TRANSFER_TO_HOST_2D => self.transfer_2d(fixed(body)?),
            Kind::TRANSFER_TO_HOST_3D => self.transfer_3d(context, Direction::ToHost, fixed(body)?),
            Kind::TRANSFER_FROM_HOST_3D => {
                self.transfer_3d(context, Direction::FromHost, fixed(body)?)
            }
            Kind::RESOURCE_MAP_BLOB => self.map_blob(fixed(body)?),
            Kind::RESOURCE_UNMAP_BLOB => Ok(self.unmap_blob(fixed(body)?)),
            Kind::CTX_CREATE => self.create_context(context, &fixed(body)?),
            Kind::CTX_DESTROY => Ok(self.destroy_context(context)),
            Kind::CTX_ATTACH_RESOURCE => self.attach(context, fixed(body)?),
            Kind::CTX_DETACH_RESOURCE => Ok(self.detach(context, fixed(body)?)),
            Kind::SUBMIT_3D => self.submit(header, with_payload(body)?),
            _ => Err(Error::UnknownCommand),
        }
    }
}
