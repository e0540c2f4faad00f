//! The transport commands that concern objects.

use std::fmt::Debug;
use std::mem;
use std::sync::atomic::AtomicU64;

use despina_renderer::guest_warn;
use despina_wire::neptune::interfaces::Asynchronous;
use despina_wire::neptune::transport::{
    ArmFence, GateWait, Map, MapReply, Mark, NO_COOKIE, QUERY_SLOT_SIZE, QueryInterface,
    RegisterFence, RegisterQuery, SetReplyStream, Update,
};
use despina_wire::neptune::{
    Command, CommandFlags, CommandType, EventToken, HResult, Header, Interface, ObjectId, Reader,
    Reference, Sink, ValueKind, Wire,
};
use zerocopy::IntoBytes;

use super::{Naming, Path, Role, Session};
use crate::calls::{CALL_LOG, is_tracing};
use crate::context::body;
use crate::fault::{Awaited, Fatal, Fault, Stop, require};

const MAX_LATE_RELEASES: usize = 1 << 16;
const MAX_MARKS: usize = 1024;
const LATE_RELEASE_SIZE: usize = 128;
/// A header and a `Reference`.
const LONG_QUERY_REPLY_SIZE: usize = 32;

#[inline(always)]
fn traced<T: Debug + Copy>(command: Command<'_>, body: T) -> T {
    #[cold]
    fn print(object: ObjectId, body: impl Debug) {
        log::trace!(target: CALL_LOG, "#{object} {body:?}");
    }
    if is_tracing() {
        print(command.header.object, body);
    }
    body
}

impl Session {
    /// Runs the commonest update, that of a whole buffer on the immediate context. Returns whether
    /// it was that one.
    #[inline(always)]
    pub(super) fn update_if_plain(&self, command: Command<'_>) -> bool {
        let Ok((
            Update {
                subresource: 0,
                has_region: 0,
                ..
            },
            ObjectId::NULL,
            data,
        )) = Update::decode(command.body)
        else {
            return false;
        };
        self.objects
            .recent_buffer(command.header.object)
            .is_some_and(|buffer| buffer.replace(data))
    }

    pub(crate) fn run_transport(
        &mut self,
        path: &mut Path,
        command: Command<'_>,
    ) -> Result<(), Stop> {
        let Header { kind, object, .. } = command.header;
        let malformed = |error| Fatal::Malformed(kind, error);
        let outcome = match kind {
            CommandType::SET_REPLY_STREAM => {
                let SetReplyStream { window } = body(command)?;
                let range =
                    self.blobs
                        .up_to(&self.link, window.blob, window.offset, window.size.into());
                let range = range.filter(|range| range.size() == window.size as usize);
                path.set_window(range.ok_or(Fatal::OutsideBlob(kind, window.blob))?);
                return Ok(());
            }
            CommandType::RELEASE => {
                self.release_after_marks(command);
                return Ok(());
            }
            CommandType::QUERY_INTERFACE => return self.query_interface(path, command),
            CommandType::MAP => {
                return self.run_map(
                    path,
                    command,
                    &traced(command, Map::decode(command.body).map_err(malformed)?),
                );
            }
            CommandType::UPDATE => {
                let (update, context, data) = Update::decode(command.body).map_err(malformed)?;
                self.update(object, context, &traced(command, update), data)
            }
            CommandType::UNMAP => match traced(command, body(command)?) {
                unmap if self.unmap_if_plain(&unmap) => Ok(()),
                unmap => self.unmap(&unmap),
            },
            CommandType::EXPORT_BLOB => self.export(object, &traced(command, body(command)?)),
            CommandType::OPEN_RES => self.open(object, &traced(command, body(command)?)),
            CommandType::ARM_FENCE => {
                let ArmFence {
                    token, timeline, ..
                } = traced(command, body(command)?);
                if self.link.events.arm(token, timeline) {
                    Ok(())
                } else {
                    Err(HResult::FAIL.into())
                }
            }
            CommandType::REGISTER_QUERY => {
                self.register_query(object, &traced(command, body(command)?))
            }
            CommandType::UNREGISTER_QUERY => {
                self.queries.forget(object);
                Ok(())
            }
            CommandType::REGISTER_FENCE => {
                self.register_fence(object, &traced(command, body(command)?))
            }
            // The guest has a way round each of these, or only needs it for Direct3D 12.
            CommandType::BIND_BUFFER_SHMEM | CommandType::CREATE_HEAP_FROM_SHMEM => {
                Err(HResult::NOT_IMPLEMENTED.into())
            }
            CommandType::GET_SHADER_IDENTIFIER if command.wants_reply() => {
                return Ok(path.reply_blank(kind, HResult::INVALID_ARG)?);
            }
            CommandType::GET_SHADER_IDENTIFIER => Ok(()),
            CommandType::GATE_WAIT => {
                self.link
                    .events
                    .arm(EventToken(0), body::<GateWait>(command)?.timeline);
                Err(HResult::FAIL.into())
            }
            _ => return Err(Fatal::UnknownCommand(kind).into()),
        };
        let result = match outcome {
            Ok(()) => HResult::OK,
            Err(fault) => self.judge(path, format_args!("{kind:?}"), fault)?,
        };
        if result == HResult::OK
            && [
                CommandType::UPDATE,
                CommandType::UNMAP,
                CommandType::EXPORT_BLOB,
                CommandType::OPEN_RES,
            ]
            .contains(&kind)
        {
            self.record(command);
        }
        if command.wants_reply() {
            path.reply(kind, self.version, |reply| result.encode(reply))?;
        }
        Ok(())
    }

    /// Decides whether a command that has faulted is tried again. If not, logs it and returns the
    /// guest's result.
    #[cold]
    pub(crate) fn judge(
        &self,
        path: &Path,
        name: std::fmt::Arguments<'_>,
        fault: Fault,
    ) -> Result<HResult, Stop> {
        match fault {
            Fault::Result(_) => {}
            // What was to be created on a removed device is missing, too.
            _ if self.objects.are_devices_removed() => return Ok(HResult::DEVICE_REMOVED),
            Fault::UnknownObject(id)
                if !path.is_last_attempt && self.objects.may_yet_appear(id) =>
            {
                return Err(Stop::TooEarly(Awaited::OtherRings));
            }
            Fault::UnknownResource(_) | Fault::FenceNotReached if !path.is_last_attempt => {
                return Err(Stop::TooEarly(Awaited::Outside));
            }
            // The rest of a killed process's batch finds nothing that it names.
            _ if self.link.has_ended() => {}
            _ => guest_warn!("Neptune context {}: {name} fails: {fault}", self.link.id),
        }
        Ok(fault.result())
    }

    fn run_map(&mut self, path: &mut Path, command: Command<'_>, map: &Map) -> Result<(), Stop> {
        let reply = match self.map(map) {
            Ok(reply) => {
                // With the size that it got, as a player's blob is not the guest's.
                let sized: [u32; size_of::<Map>() / 4] = zerocopy::transmute!(Map {
                    byte_size: reply.mapped_size.into(),
                    ..*map
                });
                let size = (size_of::<Header>() + size_of::<Map>())
                    .try_into()
                    .unwrap_or(0);
                self.record(Command {
                    header: Header {
                        size,
                        ..command.header
                    },
                    body: &sized,
                });
                reply
            }
            Err(fault) => MapReply {
                result: self.judge(path, format_args!("MAP"), fault)?,
                cookie: NO_COOKIE,
                ..MapReply::default()
            },
        };
        if command.wants_reply() {
            path.reply(CommandType::MAP, self.version, |sink| {
                sink.put(ValueKind::Bytes, reply.as_bytes())
            })?;
        }
        Ok(())
    }

    fn query_interface(&mut self, path: &mut Path, command: Command<'_>) -> Result<(), Stop> {
        let QueryInterface { iid, new_id } = traced(command, body(command)?);
        let found = self.objects.get(command.header.object).and_then(|object| {
            // DXVK's private interfaces are not among ours, so the guest cannot reach them.
            object.query(Interface::from_iid(&iid).ok_or(HResult::NO_INTERFACE)?)
        });
        let has_room_for_reference = command.wants_reply() && path.room() >= LONG_QUERY_REPLY_SIZE;
        self.objects.is_reply_wanted = has_room_for_reference;
        let (result, reference) = match found {
            Ok(object) => {
                match self
                    .objects
                    .file(new_id, object, Naming::Queried(command.header.object))
                {
                    reference if self.objects.refused == Some(new_id) => {
                        (HResult::OUT_OF_MEMORY, reference)
                    }
                    reference => (HResult::OK, reference),
                }
            }
            Err(fault) => {
                self.judge(path, format_args!("QUERY_INTERFACE"), fault)?;
                self.objects.note_failure(new_id);
                (HResult::NO_INTERFACE, Reference::default())
            }
        };
        // A player makes room for every reply that is asked for, and would then get another name.
        let flags = if has_room_for_reference {
            command.header.flags
        } else {
            CommandFlags::default()
        };
        self.record(Command {
            header: Header {
                flags,
                ..command.header
            },
            ..command
        });
        // The size of the window tells which reply the guest expects, unless it is one for many
        // replies.
        let is_long = has_room_for_reference
            && (path.room() == LONG_QUERY_REPLY_SIZE || self.version >= crate::WireVersion::V2);
        if command.wants_reply() {
            path.reply(CommandType::QUERY_INTERFACE, self.version, |reply| {
                result.encode(reply);
                if is_long {
                    reference.encode(reply);
                }
            })?;
        }
        Ok(())
    }

    fn release_after_marks(&mut self, command: Command<'_>) {
        let id = command.header.object;
        let mut entries = Reader::new(command.body);
        let mut marks: Vec<Mark> = std::iter::from_fn(|| entries.plain().ok())
            .take(MAX_MARKS)
            .collect();
        marks.retain(|mark| !self.link.has_reached(mark));
        let size = LATE_RELEASE_SIZE + marks.capacity() * size_of::<Mark>();
        let can_wait = !marks.is_empty() && self.late_releases.len() < MAX_LATE_RELEASES;
        match can_wait.then(|| self.link.memory_budget.charge(size as u64)) {
            Some(Ok(charge)) => self.late_releases.push((id, marks, charge)),
            // Releasing early is safe for us: a later use of the id merely fails.
            _ => self.release(id),
        }
    }

    pub(super) fn run_late_releases(&mut self) {
        for (id, marks, charge) in mem::take(&mut self.late_releases) {
            if marks.iter().all(|mark| self.link.has_reached(mark)) {
                self.release(id);
            } else {
                self.late_releases.push((id, marks, charge));
            }
        }
    }

    fn release(&mut self, id: ObjectId) {
        log::trace!(target: CALL_LOG, "#{id} Release");
        if let Some(_object) = self.objects.release(id) {
            self.queries.forget(id);
            self.maps.forget(id);
        }
        let header = Header {
            kind: CommandType::RELEASE,
            object: id,
            size: 24,
            ..Header::default()
        };
        self.record(Command { header, body: &[] });
    }

    fn register_query(
        &mut self,
        id: ObjectId,
        RegisterQuery { slot }: &RegisterQuery,
    ) -> Result<(), Fault> {
        let query = self.objects.target::<Asynchronous>(id)?;
        let slot = self
            .link
            .range(slot.blob, slot.offset, QUERY_SLOT_SIZE)
            .ok_or(Fault::OutsideBlob(slot.blob))?;
        self.queries
            .register(id, *query, self.objects.device_of(id)?, slot)
    }

    fn register_fence(
        &mut self,
        id: ObjectId,
        &RegisterFence { blob, offset }: &RegisterFence,
    ) -> Result<(), Fault> {
        let Role::Fence(fence) = &self.objects.get(id)?.role else {
            return Err(Fault::WrongInterface(id, Interface::Fence));
        };
        let slot = self
            .link
            .range(blob, offset, size_of::<u64>())
            .ok_or(Fault::OutsideBlob(blob))?;
        require(slot.atomic::<AtomicU64>(0).is_some(), "the slot is aligned")?;
        fence.publish_in(slot);
        Ok(())
    }
}
