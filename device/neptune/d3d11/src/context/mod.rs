//! One guest process's connection: its rings, the commands that come by the control queue, and its
//! fences.
//!
//! Locks are taken in this order: the session, then any one of the others.

mod backlog;
mod events;
mod link;
mod ring;
mod runner;
mod threads;
mod watchdog;

use std::sync::Arc;

use despina_renderer::{
    BlobId, Completion, Context, ContextId, Error, ResourceId, SharedMemory, Storage, Timeline,
};
use despina_wire::gpu::{PAGE_SIZE, ResourceCreateBlob};
use despina_wire::neptune::transport::{
    CreateRing, DestroyRing, EventRegister, EventRelease, NotifyRing, SubmitVqSeqno, WriteRingExtra,
};
use despina_wire::neptune::{Command, CommandType, Reader};
use parking_lot::Mutex;
use zerocopy::FromBytes;

use self::backlog::Job;
pub(crate) use self::events::Trigger;
pub(crate) use self::link::Link;
use self::ring::Ring;
pub(crate) use self::threads::Threads;
pub(crate) use self::watchdog::Watchdog;
use crate::Common;
use crate::fault::Fatal;
use crate::session::Session;

/// What a context's threads share. The last of them frees the session.
#[derive(Clone)]
struct Shared {
    link: Arc<Link>,
    session: Arc<Mutex<Session>>,
}

pub(crate) struct NeptuneContext {
    link: Arc<Link>,
    /// Made when the first commands arrive, as most contexts never get any.
    session: Option<Arc<Mutex<Session>>>,
}

impl NeptuneContext {
    pub(crate) fn new(id: ContextId, common: Arc<Common>) -> Self {
        Self {
            link: Arc::new(Link::new(id, common)),
            session: None,
        }
    }

    fn shared(&mut self) -> Result<Shared, Fatal> {
        let link = self.link.clone();
        if self.session.is_none() {
            link.common.watchdog.watch(&link)?;
        }
        let session = self
            .session
            .get_or_insert_with(|| Arc::new(Mutex::new(Session::new(link.clone()))))
            .clone();
        Ok(Shared { link, session })
    }

    /// Runs what cannot wait on anything here, and returns the first command that can, with all
    /// after it.
    fn run_at_once<'a>(shared: &Shared, mut commands: &'a [u32]) -> Result<&'a [u32], Fatal> {
        while !commands.is_empty() && shared.link.backlog.is_idle() {
            let (command, rest) = Command::split_first(commands)?;
            if !shared.run_if_quick(command)? {
                break;
            }
            commands = rest;
        }
        Ok(commands)
    }
}

impl Context for NeptuneContext {
    fn create_blob(
        &mut self,
        &ResourceCreateBlob {
            blob_id: blob,
            size,
            ..
        }: &ResourceCreateBlob,
    ) -> Result<Storage, Error> {
        match blob {
            BlobId(0) if self.link.common.budgets.detached_blobs.are_too_large() => Err(
                Error::Refused("too much memory is in blobs that were closed while in use"),
            ),
            BlobId(0) => Ok(Storage::Memory(Arc::new(SharedMemory::new(
                size.next_multiple_of(PAGE_SIZE),
            )?))),
            _ => self
                .link
                .claim_export(blob)
                .map(Storage::Image)
                .ok_or(Error::UnknownBlob(blob)),
        }
    }

    fn attach(&mut self, resource: ResourceId, storage: Storage) {
        self.link.attach(resource, storage);
    }

    fn detach(&mut self, resource: ResourceId) {
        self.link.detach(resource);
    }

    fn submit(&mut self, commands: Vec<u32>, timeline: Option<Timeline>, done: Completion) {
        let link = self.link.clone();
        if link.has_ended() {
            return done.fail();
        }
        let shared = match self.shared() {
            Ok(shared) => shared,
            Err(fatal) => return link.fail(&fatal, Some(done)),
        };
        // An event's fence has no commands, and must not queue behind any.
        let is_event = commands.is_empty() && timeline.is_some_and(events::is_event_timeline);
        match Self::run_at_once(&shared, &commands) {
            Ok([]) if is_event || link.backlog.is_idle() => link.events.fence(timeline, done),
            Ok(rest) => backlog::defer(shared, Job::new(rest.to_vec(), timeline, done)),
            Err(fatal) => link.fail(&fatal, Some(done)),
        }
    }
}

impl Drop for NeptuneContext {
    fn drop(&mut self) {
        self.link.end();
        // Freeing devices waits for the GPU.
        if let Some(session) = self.session.take().and_then(Arc::into_inner)
            && let Err(error) = self
                .link
                .common
                .threads
                .spawn("npt-free".to_owned(), move || drop(session))
        {
            log::warn!(
                "context {} was freed on the control thread: {error}",
                self.link.id
            );
        }
    }
}

/// The body of a transport command.
pub(crate) fn body<T: FromBytes>(command: Command<'_>) -> Result<T, Fatal> {
    Reader::new(command.body)
        .plain()
        .map_err(|error| Fatal::Malformed(command.header.kind, error))
}

impl Shared {
    /// Runs one of the control queue's commands if it needs neither the session nor a wait.
    fn run_if_quick(&self, command: Command<'_>) -> Result<bool, Fatal> {
        let link = &self.link;
        match command.header.kind {
            CommandType::CREATE_RING => Ring::start(self, &body::<CreateRing>(command)?)?,
            CommandType::NOTIFY_RING => link
                .ring(body::<NotifyRing>(command)?.ring)
                .iter()
                .for_each(|ring| ring.wake()),
            CommandType::DESTROY_RING => {
                let ring = link.existing_ring(body::<DestroyRing>(command)?.ring)?;
                // Guests drain a ring first. If this one has not, somebody must wait for it.
                if ring.head() != ring.tail() {
                    return Ok(false);
                }
                ring.close();
                link.remove_ring(&ring);
            }
            CommandType::WRITE_RING_EXTRA => {
                let WriteRingExtra {
                    ring,
                    offset,
                    value,
                } = body(command)?;
                link.ring(ring)
                    .map_or(Ok(()), |ring| ring.write_extra(offset, value))?;
            }
            CommandType::SUBMIT_VQ_SEQNO => {
                let SubmitVqSeqno { mark } = body(command)?;
                link.existing_ring(mark.ring)?.raise_queue_seqno(mark.seqno);
                link.announce_change();
            }
            CommandType::EVENT_REGISTER => {
                link.events.register(body::<EventRegister>(command)?.token)
            }
            CommandType::EVENT_RELEASE => link.events.release(body::<EventRelease>(command)?.token),
            CommandType::LEGACY_DISPLAY_INFO => return Err(Fatal::AncientGuest),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
