//! Takes a request to the function that runs it, and then to whoever responds.

use despina_renderer::{Direction, guest_warn};
use despina_wire::gpu::Header;

use super::action::{Action, CommandResult};
use super::parse::Command;
use super::{blobs, capsets, contexts, cursor, resources, scanout, transfers};
use crate::queues::{ActiveQueues, Request, Responder};
use crate::state::DeviceState;

/// Runs a request of the control queue.
pub(crate) fn handle_control_request(state: &mut DeviceState, request: Request) {
    let Request {
        header,
        body,
        responder,
    } = request;
    log::trace!("{:?} for context {}", header.kind, header.context);

    let result = body.and_then(|body| execute(state, &header, &body, responder.guest()));
    finish(state, &header, result, responder);
}

/// Runs a request of the cursor queue.
pub(crate) fn handle_cursor_request(state: &mut DeviceState, request: Request) {
    let Request {
        header,
        body,
        responder,
    } = request;
    log::trace!("{:?} for context {}", header.kind, header.context);

    let result = body.and_then(|body| cursor::execute(state, header.kind, &body));
    finish(state, &header, result, responder);
}

fn execute(
    state: &mut DeviceState,
    header: &Header,
    body: &[u8],
    guest: &ActiveQueues,
) -> CommandResult {
    let context = header.context;
    match Command::parse(header.kind, body)? {
        Command::GetCapsetInfo(get) => capsets::get_info(state, get.index),
        Command::GetCapset(get) => capsets::get(state, get),

        Command::GetDisplayInfo => Ok(scanout::get_display_info(state)),
        Command::GetEdid(get) => scanout::get_edid(state, get.scanout),
        Command::SetScanout(set) => scanout::set(state, set),
        Command::SetScanoutBlob(set) => scanout::set_blob(state, set),
        Command::Flush(flush) => scanout::flush(state, flush),

        Command::Create2d(create) => resources::create_2d(state, create),
        Command::Create3d(create) => resources::create_3d(state, create),
        Command::Unref(unref) => Ok(resources::unref(state, unref.resource)),
        Command::AttachBacking(attach, entries) => {
            resources::attach_backing(state, attach, entries, guest)
        }
        Command::DetachBacking(detach) => Ok(resources::detach_backing(state, detach.resource)),

        Command::CreateBlob(create, entries) => {
            blobs::create(state, context, &create, entries, guest)
        }
        Command::MapBlob(map) => blobs::map(state, map),
        Command::UnmapBlob(unmap) => Ok(blobs::unmap(state, unmap.resource)),

        Command::TransferToHost2d(transfer) => transfers::transfer_2d(state, transfer),
        Command::TransferToHost3d(transfer) => {
            transfers::transfer_3d(state, context, Direction::ToHost, transfer)
        }
        Command::TransferFromHost3d(transfer) => {
            transfers::transfer_3d(state, context, Direction::FromHost, transfer)
        }

        Command::CreateContext(create) => contexts::create(state, context, &create),
        Command::DestroyContext => Ok(contexts::destroy(state, context)),
        Command::AttachResource(attach) => contexts::attach(state, context, attach.resource),
        Command::DetachResource(detach) => Ok(contexts::detach(state, context, detach.resource)),
        Command::Submit(commands) => contexts::submit(state, header, commands),
    }
}

/// Hands the responder on, or drops it here, which responds.
fn finish(
    state: &mut DeviceState,
    header: &Header,
    result: CommandResult,
    mut responder: Responder,
) {
    match result {
        Ok(Action::Done) => {}
        Ok(Action::Respond { kind, body }) => responder.set_response(kind, body),
        Ok(Action::Copy(job)) => state.copy_engine.submit(job, responder),
        Ok(Action::Submit(submission)) => contexts::render(state, submission, responder),
        Ok(Action::Forward(start)) => start(responder),
        Err(error) => {
            guest_warn!("GPU request {:?} fails: {error}", header.kind);
            responder.set_error(error.response());
        }
    }
}
