//! `QUERY_INTERFACE`, which gives the guest an id for another interface of an object.
//!
//! Its reply has two forms. The short one is only a result. The long one adds a [`Reference`],
//! which can name an id other than the one that the guest offered.

use despina_ring::{Naming, ReplyStream, Stop};
use despina_wire::neptune::transport::{QueryInterface, WireVersion};
use despina_wire::neptune::{
    Command, CommandFlags, Guid, HResult, Interface, ObjectId, Reference, Wire,
};

use crate::error::CallError;
use crate::executor::Executor;
use crate::objects::Object;

/// The size of a command type, a result and a [`Reference`].
const LONG_REPLY_SIZE: usize = 32;

pub(super) fn run(
    executor: &mut Executor,
    replies: &mut ReplyStream,
    command: Command<'_>,
    &QueryInterface { iid, new_id }: &QueryInterface,
) -> Result<(), Stop> {
    let id = command.header.object;
    let has_room_for_reference = command.wants_reply() && replies.room() >= LONG_REPLY_SIZE;
    executor.objects.set_reply_wanted(has_room_for_reference);

    let mut reference = Reference::default();
    let result = match query(executor, id, &iid) {
        Ok(object) => {
            reference = executor.objects.insert(new_id, object, Naming::Queried(id));
            if executor.objects.was_refused(new_id) {
                HResult::OUT_OF_MEMORY
            } else {
                HResult::OK
            }
        }
        Err(error) => {
            executor.handle_error(format_args!("QUERY_INTERFACE"), error)?;
            executor.objects.note_failure(new_id);
            HResult::NO_INTERFACE
        }
    };

    // A player makes room for every reply that is asked for, and could then get another id than the
    // guest did.
    let mut captured = command;
    if !has_room_for_reference {
        captured.header.flags = CommandFlags::default();
    }
    executor.context.capture_command(captured);

    if command.wants_reply() {
        // The size of the window tells which form the guest expects, unless it is a window for many
        // replies.
        let is_long = has_room_for_reference
            && (replies.room() == LONG_REPLY_SIZE || executor.version >= WireVersion::V2);
        replies.write(command.header.kind, |writer| {
            result.encode(writer);
            if is_long {
                reference.encode(writer);
            }
        })?;
    }
    Ok(())
}

fn query(executor: &Executor, id: ObjectId, iid: &Guid) -> Result<Object, CallError> {
    let object = executor.objects.get(id)?;
    // DXVK's private interfaces are not among the protocol's, so the guest cannot reach them.
    let interface = Interface::from_iid(iid).ok_or(HResult::NO_INTERFACE)?;
    object.query(interface)
}
