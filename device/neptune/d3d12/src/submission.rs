//! Runs what is on a context's queues, as far as their waits allow.

use std::sync::Arc;

use despina_renderer::{Charge, guest_warn};
use despina_ring::CallError;
use despina_wire::neptune::HResult;

use crate::executor::Executor;
use crate::objects::queue::{Operation, Queue};
use crate::player;

/// Each signal looks at all of these.
const MAX_BUSY_QUEUES: usize = 256;

/// The memory of an operation that waits its turn, or the GPU.
const OPERATION_SIZE: u64 = 256;

impl Executor {
    /// Puts an operation on a queue, and runs all that then can.
    pub(crate) fn enqueue(
        &mut self,
        queue: Arc<Queue>,
        operation: Operation,
    ) -> Result<(), CallError> {
        self.check_not_removed()?;
        let lists = match &operation {
            Operation::Execute(lists) => size_of_val(&lists[..]) as u64,
            Operation::Signal(..) | Operation::Wait(..) => 0,
        };
        let charge = self.device()?.reserve(OPERATION_SIZE + lists)?;
        if queue.is_empty() {
            if self.busy_queues.len() == MAX_BUSY_QUEUES {
                return Err(CallError::Limit("queues that wait"));
            }
            self.busy_queues.push(queue.clone());
        }
        queue.push(operation, charge);
        self.run_queues();
        Ok(())
    }

    /// The queues take turns, so that each sees every value that a fence passes through.
    pub(crate) fn run_queues(&mut self) {
        loop {
            let ready: Vec<_> = self
                .busy_queues
                .iter()
                .filter_map(|queue| queue.pop_ready())
                .collect();
            self.busy_queues.retain(|queue| !queue.is_empty());
            if ready.is_empty() {
                return;
            }
            for (operation, charge) in ready {
                if let Err(error) = self.run_operation(operation, charge) {
                    guest_warn!(
                        "Neptune context {}: its device is removed, as a submission fails: {error}",
                        self.context.id
                    );
                    return self.remove_device(HResult::DEVICE_REMOVED);
                }
            }
        }
    }

    fn run_operation(&mut self, operation: Operation, charge: Charge) -> Result<(), CallError> {
        let device = self.device()?;
        match operation {
            Operation::Execute(lists) => {
                player::execute(device, &self.objects, &self.context, &lists)?
            }
            Operation::Signal(fence, value) => {
                fence.note_signal(value);
                device.library.timeline.on_idle(move || {
                    fence.progress.complete(value);
                    drop(charge);
                });
            }
            Operation::Wait(..) => {}
        }
        Ok(())
    }
}
