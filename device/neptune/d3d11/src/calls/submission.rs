//! The calls that submit work or wait for it: flushes, fences, events, queries and command lists.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::sync::Arc;

use despina_wire::neptune::calls::{
    device_context, device_context3, device_context4, device5, dxgi_device2, fence,
};
use despina_wire::neptune::interfaces::{self, Device5, DeviceContext, DxgiDevice2};
use despina_wire::neptune::{Done, EventToken, HResult, Id, Interface, ObjectId, WideResult};

use super::arguments::{known_interface, only_validated, present};
use super::{Forward, Handle};
use crate::context::Trigger;
use crate::dxvk::Device;
use crate::dxvk::com::Com;
use crate::fault::Fault;
use crate::session::{Fence, Naming, Object, Recording, Role, Session};

/// What running a command list counts as, towards the end of a frame.
const COMMANDS_IN_A_LIST: u64 = 512;

fn fence_of(session: &Session, id: ObjectId) -> Result<Arc<Fence>, Fault> {
    match &session.objects.get(id)?.role {
        Role::Fence(fence) => Ok(fence.clone()),
        _ => Err(Fault::WrongInterface(id, Interface::Fence)),
    }
}

fn recording_of(session: &Session, id: ObjectId) -> Option<Arc<Recording>> {
    session.objects.recording(id).cloned()
}

/// The device whose immediate context this is.
fn device_of_immediate(session: &Session, context: ObjectId) -> Result<Arc<Device>, Fault> {
    session.objects.target::<DeviceContext>(context)?;
    match recording_of(session, context) {
        None => session.objects.device_of(context),
        Some(_) => Err(HResult::INVALID_CALL.into()),
    }
}

/// A call that fails for good fires its event, or the token's next call would be paired with this
/// one's arm.
fn or_fire<T>(session: &Session, event: EventToken, found: Result<T, Fault>) -> Result<T, Fault> {
    found.inspect_err(|fault| {
        if !matches!(*fault, Fault::UnknownObject(id) if session.objects.may_yet_appear(id)) {
            drop(session.link.events.claim(event));
        }
    })
}

/// Submits, and fires the event when the GPU has finished.
fn flush_with_event(session: &mut Session, device: &Device, event: EventToken) {
    let trigger = session
        .link
        .events
        .claim(event)
        .inspect(Trigger::leave_to_gpu);
    session.end_frame();
    device.submit_then(move || drop(trigger));
}

impl Handle<'_> for device_context::Flush {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let device = device_of_immediate(session, target)?;
        // Triton ends each frame with a signal and then a flush, and each would wait for DXVK's
        // threads.
        if session.last_submission == (target, session.commands.wrapping_sub(1)) {
            return Ok(Done);
        }
        session.end_frame();
        if !device.shares_textures() {
            return self.forward(session, target);
        }
        // A flush is how a guest hands a shared texture to another device.
        device.submit();
        Ok(Done)
    }
}

impl Handle<'_> for device_context3::Flush1 {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let device = or_fire(session, self.event, device_of_immediate(session, target))?;
        flush_with_event(session, &device, self.event);
        Ok(Done)
    }
}

impl Handle<'_> for dxgi_device2::EnqueueSetEvent {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        session.objects.target::<DxgiDevice2>(target)?;
        let device = session.objects.device_of(target)?;
        flush_with_event(session, &device, self.event);
        Ok(HResult::OK)
    }
}

/// DXVK's fence only lends the object its other methods. It is never signalled, and its flags are
/// never needed.
impl Handle<'_> for device5::CreateFence {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let device = session.objects.target::<Device5>(target)?;
        let interface = known_interface(present(
            self.returned_interface.as_ref(),
            "returned_interface",
        )?)?;
        // SAFETY: the method stores a new reference to the interface asked for.
        let fence = unsafe {
            Com::<interfaces::Fence>::receive(|fence| {
                device.create_fence(0, 0, &Interface::Fence.iid(), fence)
            })
        }?;
        let mut fence =
            Object::new(fence, Some(session.objects.device_of(target)?)).query(interface)?;
        fence.role = Role::Fence(Arc::new(Fence::new(self.initial_value)));
        session
            .objects
            .file(self.fence.erase(), fence, Naming::AsOffered);
        Ok(only_validated(HResult::OK, self.fence))
    }
}

impl Handle<'_> for device_context4::Signal {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let (device, fence) = (
            device_of_immediate(session, target)?,
            fence_of(session, self.fence.erase())?,
        );
        session.end_frame();
        let value = self.value;
        fence.promise(value);
        let loss = session.backend().loss();
        device.submit_then(move || {
            if loss.has_happened() {
                fence.abandon()
            } else {
                fence.complete(value)
            }
        });
        session.last_submission = (target, session.commands);
        Ok(HResult::OK)
    }
}

/// All devices share one queue, so work that was signalled is already ahead of whatever follows
/// this. A signal that is yet to come could only come from behind this wait.
impl Handle<'_> for device_context4::Wait {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        device_of_immediate(session, target)?;
        fence_of(session, self.fence.erase()).map(|_| HResult::OK)
    }
}

impl Handle<'_> for fence::GetCompletedValue {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<WideResult, Fault> {
        Ok(fence_of(session, target)?.completed().into())
    }
}

impl Handle<'_> for fence::SetEventOnCompletion {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let fence = or_fire(session, self.event, fence_of(session, target))?;
        if let Some(trigger) = session.link.events.claim(self.event) {
            if session.link.events.has_too_many_triggers() {
                return Err(Fault::Limit("events that wait for a fence"));
            }
            fence.fire_at(self.value, trigger)?;
        } else if self.event == EventToken(0) && fence.completed() < self.value {
            // With no event the call itself waits, which here means that it is tried again for a
            // while.
            return Err(Fault::FenceNotReached);
        }
        Ok(HResult::OK)
    }
}

/// A guest that watches a query's slot goes on counting after its device is removed, and so must
/// we.
fn even_if_removed(
    session: &mut Session,
    make: impl FnOnce(&mut Session) -> Result<Done, Fault>,
) -> Result<Done, Fault> {
    if session.objects.are_devices_removed() {
        Ok(Done)
    } else {
        make(session)
    }
}

impl Handle<'_> for device_context::Begin {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        even_if_removed(session, |session| self.forward(session, target))?;
        session.queries.note_begin(self.query.erase());
        Ok(Done)
    }
}

/// The immediate context has run these `End`s, or a deferred one has recorded them.
fn note_ended(
    session: &mut Session,
    context: ObjectId,
    queries: impl IntoIterator<Item = ObjectId>,
) {
    if let Some(recording) = recording_of(session, context) {
        return recording.ended_queries.lock().extend(queries);
    }
    let count = queries
        .into_iter()
        .map(|query| session.queries.await_result(query))
        .count();
    // Asked about a query while another thread submits it, lavapipe can report a result of zero.
    if count > 0
        && session.backend().draws_on_cpu()
        && let Ok(device) = session.objects.device_of(context)
    {
        device.submit();
    }
}

impl Handle<'_> for device_context::End {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        even_if_removed(session, |session| self.forward(session, target))?;
        session.queries.note_end(self.query.erase());
        note_ended(session, target, [self.query.erase()]);
        Ok(Done)
    }
}

impl Handle<'_> for device_context::GetData {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
        let reply = self.forward(session, target)?;
        // The guest may look at the slot as soon as it has seen this result.
        if reply.result == HResult::OK {
            session.poll_queries();
        }
        Ok(reply)
    }
}

impl Handle<'_> for device_context::FinishCommandList {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {
        let Some(context) = recording_of(session, target) else {
            return self.forward(session, target);
        };
        // A list that has lost calls is thrown away.
        let is_whole = context.recover();
        let command_list = if is_whole.is_ok() {
            self.command_list
        } else {
            Id::NULL
        };
        let is_new_id = session.objects.get(command_list.erase()).is_err();
        let reply = Self {
            command_list,
            ..*self
        }
        .forward(session, target)?;
        let device = session.objects.device_of(target)?;
        let list = recording_of(session, command_list.erase()).filter(|_| is_new_id);
        context.hand_over(&list.unwrap_or_else(|| Recording::new(&device, false)));
        is_whole.map(|()| reply)
    }
}

impl Handle<'_> for device_context::ExecuteCommandList {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let list = recording_of(session, self.command_list.erase()).filter(|list| !list.is_context);
        if let Some((list, context)) = list
            .as_ref()
            .zip(recording_of(session, target).filter(|it| it.is_context))
        {
            // The context keeps all that the list has, whatever becomes of the list.
            session
                .objects
                .target::<DeviceContext>(target)?
                .sibling(self.command_list)?;
            let bytes = list.tape.lock().bytes();
            session.count_recorded(target, bytes)?;
            context.tape.lock().include(&list.tape.lock());
        }
        self.forward(session, target)?;
        session.objects.device_of(target)?.note_command_list();
        if let Some(list) = list {
            let ended = list.ended_queries.lock().clone();
            note_ended(session, target, ended);
        }
        session.commands += COMMANDS_IN_A_LIST;
        session.do_chores();
        Ok(Done)
    }
}
