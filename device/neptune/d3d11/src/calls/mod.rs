//! From a command to a Direct3D call, and back to a reply.
//!
//! Most calls are checked and passed on by code that is generated from their description. Those
//! that it marks as `custom` or `adjusted` have a [`Handle`] in one of the modules here.

mod arguments;
mod bindings;
mod cached;
mod checks;
mod copies;
mod devices;
mod draws;
mod getters;
mod guards;
mod markers;
mod resources;
mod shaders;
mod states;
mod stream_output;
mod submission;

use despina_wire::neptune::calls::refusal;
use despina_wire::neptune::{
    Call, Command, CommandFlags, CommandType, DecodeError, HResult, ObjectId, Reader, Reply, Wire,
};

use crate::fault::{Fatal, Fault, Stop};
use crate::session::{Path, Session};

/// The log target that prints each call at trace level.
pub(crate) const CALL_LOG: &str = "despina::calls";

/// Formatting is kept out of line, or every call would first lay its values out in memory for it.
#[inline(always)]
pub(crate) fn is_tracing() -> bool {
    log::max_level() >= log::LevelFilter::Trace
}

/// Checks a call as its description says, and makes it.
trait Forward<'a>: Call<'a> {
    fn forward(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault>;
}

/// Runs a call that needs more than that. If it faults on an unknown object, it must have had no
/// effect.
trait Handle<'a>: Call<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault>;
}

#[allow(
    unused,
    clippy::let_unit_value,
    clippy::useless_conversion,
    reason = "all calls share one template"
)]
#[expect(
    unsafe_code,
    reason = "calls DXVK with the arguments that it has checked"
)]
#[expect(
    clippy::needless_borrow,
    reason = "an array is a slice, or owns its elements"
)]
mod generated {
    use despina_wire::neptune::types::*;
    use despina_wire::neptune::{Bool, Header, Interface, Present, SinceV2, calls, interfaces};

    use super::arguments::*;
    use super::checks::*;
    use super::copies::{can_resolve, may_copy, may_copy_whole};
    use super::*;
    use crate::dxvk::private_data::is_guests_key;
    use crate::fault::require;
    use crate::session::Naming;

    include!(concat!(env!("OUT_DIR"), "/dispatch.rs"));
}
pub(crate) use generated::{dispatch, dispatch_plain};

/// What a call needs of its header. Unlike the whole, it is passed in registers.
type Head = (ObjectId, CommandFlags);

/// Returns whether it ran. Nothing is kept to say why not: the caller then takes the long way,
/// which does.
#[inline(never)]
fn try_plainly<'a, C: Forward<'a>>(
    session: &mut Session,
    target: ObjectId,
    body: &'a [u32],
) -> bool {
    C::decode(&mut Reader::in_version(body, session.version))
        .is_ok_and(|call| call.forward(session, target).is_ok())
}

#[inline(never)]
fn forward<'a, C: Forward<'a>>(
    session: &mut Session,
    path: &mut Path,
    head: Head,
    body: &'a [u32],
) -> Result<(), Stop> {
    run(session, path, head, body, C::forward)
}

#[inline(never)]
fn handle<'a, C: Handle<'a>>(
    session: &mut Session,
    path: &mut Path,
    head: Head,
    body: &'a [u32],
) -> Result<(), Stop> {
    run(session, path, head, body, C::handle)
}

#[cold]
fn refuse<'a, C: Call<'a>>(
    session: &mut Session,
    path: &mut Path,
    head: Head,
    body: &'a [u32],
) -> Result<(), Stop> {
    let refusal = refusal(C::TYPE).ok_or(Fatal::UnknownCommand(C::TYPE))?;
    run(session, path, head, body, |_: &C, _, _| {
        Err(Fault::Refused(refusal.reason, refusal.result))
    })
}

/// A call that has no signature in the description is refused, or is no call at all.
#[cold]
fn undescribed(
    session: &mut Session,
    path: &mut Path,
    kind: CommandType,
    flags: CommandFlags,
) -> Result<(), Stop> {
    let refusal = refusal(kind).ok_or(Fatal::UnknownCommand(kind))?;
    let fault = Fault::Refused(refusal.reason, refusal.result);
    let result = session.judge(path, format_args!("{} ({kind:?})", refusal.name), fault)?;
    if flags.contains(CommandFlags::REPLY) {
        path.reply_blank(kind, result)?;
    }
    Ok(())
}

#[inline(always)]
fn run<'a, C: Call<'a>>(
    session: &mut Session,
    path: &mut Path,
    (target, flags): Head,
    body: &'a [u32],
    make: impl FnOnce(&C, &mut Session, ObjectId) -> Result<C::Reply, Fault>,
) -> Result<(), Stop> {
    let call = decode(session, body)?;
    session.objects.set_last_attempt(path.is_last_attempt);
    let outcome = if const { cached::is_cached(C::TYPE) } {
        cached::create(&call, session, target, make)
    } else {
        make(&call, session, target)
    };
    session.objects.set_last_attempt(false);
    match outcome {
        Ok(_) if !flags.contains(CommandFlags::REPLY) && !is_tracing() => Ok(()),
        outcome => report::<C>(session, path, (target, flags), body, outcome),
    }
}

#[inline(always)]
fn decode<'a, C: Call<'a>>(session: &Session, body: &'a [u32]) -> Result<C, Stop> {
    #[cold]
    fn malformed(kind: CommandType, error: DecodeError) -> Stop {
        Fatal::Malformed(kind, error).into()
    }
    C::decode(&mut Reader::in_version(body, session.version))
        .map_err(|error| malformed(C::TYPE, error))
}

/// Tells the guest and the log how a call went. It decodes again, so that the usual call need keep
/// nothing.
#[inline(never)]
fn report<'a, C: Call<'a>>(
    session: &mut Session,
    path: &mut Path,
    (target, flags): Head,
    body: &'a [u32],
    outcome: Result<C::Reply, Fault>,
) -> Result<(), Stop> {
    let call: C = decode(session, body)?;
    let mut found_room = true;
    call.new_ids(|id| found_room &= session.objects.refused != Some(id));
    let reply = match outcome {
        Ok(_) if !found_room => Reply::failed(HResult::OUT_OF_MEMORY),
        Ok(reply) => reply,
        Err(fault) => {
            let result = session.judge(path, format_args!("{}", C::NAME), fault)?;
            call.new_ids(|id| session.objects.note_failure(id));
            Reply::failed(result)
        }
    };
    log::trace!(target: CALL_LOG, "#{target} {call:?} -> {reply:?}");
    if flags.contains(CommandFlags::REPLY) {
        path.reply(C::TYPE, session.version, |sink| reply.encode(sink))?;
    }
    Ok(())
}
