//! Walks a recording, and finds each call's code.

use std::sync::Arc;

use despina_renderer::guest_warn;
use despina_ring::{CALL_LOG, CallError, Context};
use despina_wire::neptune::calls::{
    self, d3d12_graphics_command_list as list, d3d12_graphics_command_list1 as list1,
};
use despina_wire::neptune::d3d12::BarrierDetails;
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{Call, Command, ObjectId, Reader};

use super::batch::{Play, Player};
use crate::device::Device;
use crate::objects::command_list::{Recording, Step};
use crate::table::Objects;

include!(concat!(env!("OUT_DIR"), "/recorded.rs"));

/// Plays the lists of one `ExecuteCommandLists`, and gives their work to the GPU.
pub(crate) fn execute(
    device: &Device,
    objects: &Objects,
    context: &Context,
    lists: &[Arc<Recording>],
) -> Result<(), CallError> {
    // A list may be named many times, and the library keeps its commands for each.
    let charge = device.reserve(lists.iter().map(|list| list.size).sum())?;

    let mut player = Player::begin(device, objects, context, charge)?;
    for list in lists {
        play_recording(&mut player, list);
        player.end_list();
    }
    player.submit()
}

fn play_recording(player: &mut Player<'_>, recording: &Recording) {
    let mut played = 0;
    for (position, step) in &recording.steps {
        play_commands(player, &recording.words[played..*position]);
        played = *position;
        if let Err(error) = play_step(player, step) {
            report(player, "a command list's call", error);
        }
    }
    play_commands(player, &recording.words[played..]);
}

fn play_commands(player: &mut Player<'_>, words: &[u32]) {
    for command in Command::iter(words) {
        dispatch_recorded(player, command);
    }
}

fn play_step(player: &mut Player<'_>, step: &Step) -> Result<(), CallError> {
    match step {
        Step::Pipeline(pipeline) => player.set_pipeline(Some(pipeline)),
        Step::Targets(targets) => player.set_targets(targets),
        Step::Clear(clear, rects) => player.clear(clear, rects)?,
        Step::Barriers(barriers) => player.play_barriers(barriers)?,
        // A bundle has no bundles in it.
        Step::Bundle(bundle) => play_recording(player, bundle),
    }
    Ok(())
}

#[inline(never)]
fn play<'a, C: Play<'a>>(player: &mut Player<'_>, body: &'a [u32]) {
    let outcome = match C::decode(&mut Reader::in_version(body, player.version)) {
        Ok(call) => call.play(player),
        Err(_) => Err(CallError::Unmet("the call is well formed")),
    };
    if let Err(error) = outcome {
        report(player, C::NAME, error);
    }
}

#[cold]
fn report(player: &Player<'_>, name: &str, error: CallError) {
    log::trace!(target: CALL_LOG, "{name} is left out: {error}");
    if !player.context.has_ended() {
        guest_warn!(
            "Neptune context {}: {name} is left out: {error}",
            player.context.id
        );
    }
}

/// The ids that playing a recording will look up.
pub(crate) fn objects_named_in(
    recording: &Recording,
    version: WireVersion,
) -> impl Iterator<Item = ObjectId> {
    let in_commands = Command::iter(&recording.words)
        .flat_map(move |command| objects_in_command(command, version));
    let barriers = recording.steps.iter().flat_map(|(_, step)| match step {
        Step::Barriers(barriers) => &barriers[..],
        _ => &[],
    });
    in_commands.chain(barriers.filter_map(|barrier| match barrier.details {
        BarrierDetails::Transition(transition) => Some(transition.resource.erase()),
        _ => None,
    }))
}

fn objects_in_command(
    command: Command<'_>,
    version: WireVersion,
) -> impl Iterator<Item = ObjectId> {
    let mut ids = [ObjectId::NULL; 3];
    macro_rules! collect {
        ($call:ident: $($kind:ty => $($id:expr),+;)*) => {
            $(if command.header.kind == <$kind>::TYPE
                && let Ok($call) = Reader::in_version(command.body, version).read::<$kind>()
            {
                for (slot, id) in ids.iter_mut().zip([$($id.erase()),+]) {
                    *slot = id;
                }
            })*
        };
    }
    collect! { call:
        list::SetPipelineState => call.pipeline_state;
        list::ClearState => call.pipeline_state;
        list::SetGraphicsRootSignature => call.root_signature;
        list::SetComputeRootSignature => call.root_signature;
        list::CopyBufferRegion => call.dst_buffer, call.src_buffer;
        list::CopyResource => call.dst_resource, call.src_resource;
        list::CopyTextureRegion => call.dst.unwrap_or_default().resource, call.src.unwrap_or_default().resource;
        list::ResolveSubresource => call.dst_resource, call.src_resource;
        list1::ResolveSubresourceRegion => call.dst_resource, call.src_resource;
        list1::AtomicCopyBufferUINT<'_> => call.dst_buffer, call.src_buffer;
        list1::AtomicCopyBufferUINT64<'_> => call.dst_buffer, call.src_buffer;
        list::EndQuery => call.heap;
        list::ResolveQueryData => call.heap, call.dst_buffer;
        list::SetPredication => call.buffer;
        list::ExecuteIndirect => call.signature, call.arguments, call.count_buffer;
    }
    ids.into_iter().filter(|&id| id != ObjectId::NULL)
}
