//! Runs a stream of commands, and does all the waiting that they need, with the session unlocked.

use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use despina_wire::neptune::transport::{
    DestroyRing, ExecuteStream, RingId, WaitPeer, WaitRingSeqno, WaitVqSeqno,
};
use despina_wire::neptune::{Command, CommandType, FramingError};
use parking_lot::MutexGuard;
use zerocopy::IntoBytes;

use super::ring::Ring;
use super::{Shared, body};
use crate::fault::{Awaited, Fatal, Stop};
use crate::session::{Path, Session};

/// After this many commands, the session does its chores and other rings get a turn.
const COMMANDS_PER_TURN: u64 = 64;
/// How long a command that comes too early is tried again.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    ControlQueue,
    Ring(&'a Ring),
}

pub(super) type Framing = Result<(), FramingError>;
type Locked<'a> = MutexGuard<'a, Session>;

pub(super) struct Runner<'a> {
    shared: &'a Shared,
    origin: Origin<'a>,
    path: Path,
    is_in_indirect_stream: bool,
    has_pending_feedback: bool,
    is_in_an_exchange: bool,
}

impl<'a> Runner<'a> {
    pub(super) fn new(shared: &'a Shared, origin: Origin<'a>, path: Path) -> Self {
        Self {
            shared,
            origin,
            path,
            is_in_indirect_stream: false,
            has_pending_feedback: false,
            is_in_an_exchange: false,
        }
    }

    pub(super) fn into_path(self) -> Path {
        self.path
    }

    /// Runs commands up to any that is cut short or broken, and then says what is wrong with that.
    ///
    /// `progress` is told how many words are left: after each reply, before any wait, and after
    /// each turn.
    pub(super) fn run(
        &mut self,
        commands: &[u32],
        progress: impl FnMut(usize),
    ) -> Result<Framing, Fatal> {
        let link = &self.shared.link;
        if link.has_ended() {
            return Err(Fatal::Ended);
        }
        let mut session = self.shared.session.lock();
        session.notice_loss();
        let framing = self.run_stream(&mut session, commands, progress)?;
        self.is_in_an_exchange = self.path.take_was_used();
        self.has_pending_feedback = session.settle();
        MutexGuard::unlock_fair(session);
        link.announce_change();
        Ok(framing)
    }

    /// Whether the last commands named a window for a reply, or filled it. The guest is then
    /// waiting, or about to.
    pub(super) fn is_in_an_exchange(&self) -> bool {
        self.is_in_an_exchange
    }

    /// Publishes the query results that are ready. Returns whether more are awaited.
    pub(super) fn poll_feedback(&mut self) -> bool {
        if self.has_pending_feedback
            && let Some(mut session) = self.shared.session.try_lock()
        {
            self.has_pending_feedback = session.settle();
        }
        self.has_pending_feedback
    }

    fn run_stream(
        &mut self,
        session: &mut Locked<'_>,
        mut stream: &[u32],
        mut progress: impl FnMut(usize),
    ) -> Result<Framing, Fatal> {
        let mut framing = Ok(());
        while !stream.is_empty() && framing.is_ok() {
            let end_of_turn = session.commands + COMMANDS_PER_TURN;
            loop {
                stream = session.run_plain(stream, end_of_turn);
                if stream.is_empty() || session.commands >= end_of_turn {
                    break;
                }
                let (command, rest) = match Command::split_first(stream) {
                    Ok(split) => split,
                    Err(error) => {
                        framing = Err(error);
                        break;
                    }
                };
                if let Err(stop) = self.attempt(session, command, || progress(stream.len())) {
                    progress(stream.len());
                    self.insist(session, command, stop)?;
                }
                stream = rest;
                session.commands += 1;
                if command.wants_reply() {
                    progress(stream.len());
                }
            }
            progress(stream.len());
            self.end_turn(session)?;
        }
        Ok(framing)
    }

    fn end_turn(&mut self, session: &mut Locked<'_>) -> Result<(), Fatal> {
        session.do_chores();
        MutexGuard::bump(session);
        if self.shared.link.has_ended() {
            Err(Fatal::Ended)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn attempt(
        &mut self,
        session: &mut Locked<'_>,
        command: Command<'_>,
        may_wait: impl FnOnce(),
    ) -> Result<(), Stop> {
        match command.header.kind {
            kind if !kind.is_transport() => session.call(&mut self.path, command),
            CommandType::UPDATE | CommandType::UNMAP | CommandType::SET_REPLY_STREAM => {
                session.run_transport(&mut self.path, command)
            }
            _ => {
                may_wait();
                self.attempt_transport(session, command)
            }
        }
    }

    #[inline(never)]
    fn attempt_transport(
        &mut self,
        session: &mut Locked<'_>,
        command: Command<'_>,
    ) -> Result<(), Stop> {
        if self.run_if_ours(session, command)? {
            Ok(())
        } else {
            session.run_transport(&mut self.path, command)
        }
    }

    /// Tries a command that came too early until it runs. In the end it is run to fail.
    #[cold]
    fn insist(
        &mut self,
        session: &mut Locked<'_>,
        command: Command<'_>,
        mut stop: Stop,
    ) -> Result<(), Fatal> {
        let link = &self.shared.link;
        let deadline = Instant::now() + PATIENCE;
        // Whatever the guest created before it sent this command is in the other rings by now.
        let tails = link.tails(self.ring().map(|ring| ring.id));
        loop {
            let awaited = match stop {
                Stop::TooEarly(awaited) => awaited,
                Stop::Fatal(fatal) => return Err(*fatal),
            };
            let seen = link.changes();
            let is_hopeless =
                awaited == Awaited::OtherRings && tails.iter().all(|tail| link.has_reached(tail));
            if link.has_ended() {
                return Err(Fatal::Ended);
            } else if !is_hopeless {
                tails
                    .iter()
                    .filter_map(|tail| link.ring(tail.ring))
                    .for_each(|ring| ring.wake());
                MutexGuard::unlocked_fair(session, || link.wait_for_change(seen, RETRY_PERIOD));
            }
            self.path.is_last_attempt = is_hopeless || Instant::now() > deadline;
            let outcome = self.attempt(session, command, || ());
            self.path.is_last_attempt = false;
            match outcome {
                Ok(()) => return Ok(()),
                Err(again) => stop = again,
            }
        }
    }

    fn ring(&self) -> Option<&'a Ring> {
        match self.origin {
            Origin::Ring(ring) => Some(ring),
            Origin::ControlQueue => None,
        }
    }

    /// Runs the transport commands that concern rings rather than objects.
    fn run_if_ours(
        &mut self,
        session: &mut Locked<'_>,
        command: Command<'_>,
    ) -> Result<bool, Fatal> {
        let link = &self.shared.link;
        let kind = command.header.kind;
        let is_about_rings = (CommandType::CREATE_RING..=CommandType::WAIT_PEER).contains(&kind);
        match (kind, self.origin) {
            (CommandType::EXECUTE_STREAM, _) => self.run_indirect(session, &body(command)?)?,
            (CommandType::WAIT_VQ_SEQNO, Origin::Ring(ring)) => {
                let WaitVqSeqno { mark } = body(command)?;
                self.wait(session, || ring.queue_seqno().has_reached(mark.seqno))?;
            }
            (CommandType::WAIT_PEER, Origin::Ring(ring)) => {
                let WaitPeer { mark } = body(command)?;
                if mark.ring == ring.id {
                    return Err(Fatal::Ring(ring.id, "it waits for itself"));
                }
                link.ring(mark.ring).iter().for_each(|peer| peer.wake());
                self.wait(session, || link.has_reached(&mark))?;
            }
            (CommandType::WAIT_RING_SEQNO, Origin::ControlQueue) => {
                let WaitRingSeqno { mark } = body(command)?;
                let ring = link.existing_ring(mark.ring)?;
                if !ring.tail().has_reached(mark.seqno) {
                    return Err(Fatal::Ring(
                        ring.id,
                        "it is awaited at a place that the guest has not filled",
                    ));
                }
                ring.wake();
                self.wait(session, || link.has_reached(&mark))?;
            }
            (CommandType::DESTROY_RING, Origin::ControlQueue) => {
                self.destroy_ring(session, body::<DestroyRing>(command)?.ring)?;
            }
            (_, Origin::Ring(_)) if is_about_rings => return Err(Fatal::WrongPath(kind)),
            _ if self.shared.run_if_quick(command)? => {}
            _ if is_about_rings => return Err(Fatal::WrongPath(kind)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A ring that is being destroyed waits for nothing.
    fn wait(&self, session: &mut Locked<'_>, is_over: impl Fn() -> bool) -> Result<(), Fatal> {
        let link = &self.shared.link;
        session.settle();
        MutexGuard::unlocked_fair(session, || {
            link.announce_change();
            link.wait_until(|| is_over() || self.ring().is_some_and(Ring::is_closing))
        })
    }

    fn destroy_ring(&self, session: &mut Locked<'_>, id: RingId) -> Result<(), Fatal> {
        let link = &self.shared.link;
        link.existing_ring(id)?.close();
        self.wait(session, || link.ring(id).is_none())
    }

    fn run_indirect(
        &mut self,
        session: &mut Locked<'_>,
        ExecuteStream { stream }: &ExecuteStream,
    ) -> Result<(), Fatal> {
        let kind = CommandType::EXECUTE_STREAM;
        if self.is_in_indirect_stream {
            return Err(Fatal::WrongPath(kind));
        }
        let range = self
            .shared
            .link
            .range(stream.blob, stream.offset, stream.size as usize);
        let range = range.ok_or(Fatal::OutsideBlob(kind, stream.blob))?;
        let _charge = match session.reserve(stream.size.into()) {
            Ok(charge) => charge,
            Err(fault) => {
                guest_warn!(
                    "Neptune context {}: a stream of {} bytes is skipped: {fault}",
                    session.link.id,
                    stream.size
                );
                return Ok(());
            }
        };
        let mut commands = vec![0_u32; range.size() / 4];
        range.read(0, commands.as_mut_bytes());
        self.is_in_indirect_stream = true;
        let outcome = self.run_stream(session, &commands, ignore);
        self.is_in_indirect_stream = false;
        Ok(outcome??)
    }
}

fn ignore(_words_left: usize) {}
