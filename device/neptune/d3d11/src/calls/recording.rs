//! Queries and command lists.
//!
//! The two meet here because a query's result is only on its way once the immediate context has run
//! its `End`, which may have been recorded in a command list long before.

use despina_ring::CallError;
use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::interfaces::DeviceContext;
use despina_wire::neptune::{Done, HResult, Id, ObjectId};

use super::handler::{Forward, Handle};
use crate::executor::Executor;
use crate::objects::{Recording, RecordingKind};
use crate::recording_memory;

/// How many commands the running of a command list counts as, towards the end of a frame.
const COMMANDS_PER_LIST: u64 = 512;

/// A guest goes on counting a query's versions after its device is removed, and so must the host.
impl Handle<'_> for device_context::Begin {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        if !executor.objects.are_devices_removed() {
            self.forward(executor, target)?;
        }
        executor.queries.note_begin(self.query.erase());
        Ok(Done)
    }
}

/// Like `Begin`, this counts even on a removed device.
impl Handle<'_> for device_context::End {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        if !executor.objects.are_devices_removed() {
            self.forward(executor, target)?;
        }
        let query = self.query.erase();
        executor.queries.note_end(query);
        note_ended_queries(executor, target, &[query]);
        Ok(Done)
    }
}

/// Called when the immediate context has run these `End`s, or a deferred one has recorded them.
fn note_ended_queries(executor: &mut Executor, device_context: ObjectId, queries: &[ObjectId]) {
    if let Some(recording) = executor.objects.recording(device_context) {
        recording.ended_queries.lock().extend(queries);
        return;
    }

    for &query in queries {
        executor.queries.await_result(query);
    }
    // Asked about a query while another thread submits it, lavapipe can report a result of zero.
    if !queries.is_empty()
        && executor.backend.draws_on_cpu()
        && let Ok(device) = executor.objects.device_of(device_context)
    {
        device.flush_to_queue();
    }
}

impl Handle<'_> for device_context::GetData {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let reply = self.forward(executor, target)?;
        // The guest may look at the query's slot as soon as it has seen this result.
        if reply.result == HResult::OK {
            executor.poll_queries();
        }
        Ok(reply)
    }
}

impl Handle<'_> for device_context::FinishCommandList {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let Some(recording) = executor.objects.recording(target).cloned() else {
            return self.forward(executor, target);
        };

        // A list that has lost calls is finished all the same, to empty the deferred context. With
        // no id, it is then thrown away.
        let completeness = recording.clear_overflow();
        let mut adjusted = Self { ..*self };
        if completeness.is_err() {
            adjusted.command_list = Id::NULL;
        }

        let list_id = adjusted.command_list.erase();
        let is_new_id = !executor.objects.contains(list_id);
        let reply = adjusted.forward(executor, target)?;

        let device = executor.objects.device_of(target)?;
        let list = match executor.objects.recording(list_id) {
            Some(list) if is_new_id => list.clone(),
            // The list was not kept, so what was recorded goes to one that is dropped at once.
            _ => Recording::new(&device, RecordingKind::CommandList),
        };
        recording.move_into(&list);

        completeness?;
        Ok(reply)
    }
}

impl Handle<'_> for device_context::ExecuteCommandList {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let objects = &executor.objects;
        let list = objects.command_list(self.command_list.erase()).cloned();

        // A deferred context keeps all that the list has, whatever becomes of the list.
        if let Some(list) = &list
            && let Some(deferred) = objects.deferred_context(target)
        {
            // The two must be of one device.
            let context = objects.target::<DeviceContext>(target)?;
            context.argument(self.command_list)?;

            let bytes = list.memory.lock().bytes();
            recording_memory::charge(executor, target, bytes)?;
            deferred.memory.lock().include(&list.memory.lock());
        }

        self.forward(executor, target)?;
        executor.objects.device_of(target)?.note_command_list();
        if let Some(list) = list {
            let ended: Vec<_> = list.ended_queries.lock().iter().copied().collect();
            note_ended_queries(executor, target, &ended);
        }

        executor.command_count += COMMANDS_PER_LIST;
        executor.do_housekeeping();
        Ok(Done)
    }
}
