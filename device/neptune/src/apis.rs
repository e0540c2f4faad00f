//! Joins Direct3D 11 and Direct3D 12 into the one graphics API that the transport serves.

use std::sync::Arc;

use despina_d3d11::Direct3D11;
use despina_d3d12::Direct3D12;
use despina_renderer::{Charge, Exhausted};
use despina_ring::{
    Api, Attempt, CommandExecutor, Context, GpuWork, Job, JobResult, ReplyStream, Stop,
};
use despina_wire::neptune::ring::Workarounds;
use despina_wire::neptune::{Command, ObjectId};

/// The two share one Vulkan queue, so what Direct3D 11 says of the GPU holds for both.
pub(crate) struct Apis {
    pub(crate) d3d11: Direct3D11,
    pub(crate) d3d12: Direct3D12,
}

impl Api for Apis {
    type Executor = Executors;

    const LIBRARY_NAME: &'static str = "DXVK or vkd3d";
    const WORKAROUNDS: Workarounds = Direct3D11::WORKAROUNDS;

    fn new_executor(&self, context: Arc<Context>) -> Executors {
        Executors {
            d3d12: self.d3d12.new_executor(context.clone()),
            d3d11: self.d3d11.new_executor(context),
            job_result: None,
        }
    }

    fn gpu_work(&self) -> GpuWork {
        self.d3d11.gpu_work()
    }

    fn draws_on_cpu(&self) -> bool {
        self.d3d11.draws_on_cpu()
    }

    fn is_gpu_lost(&self) -> bool {
        self.d3d11.is_gpu_lost()
    }

    fn abandon_gpu(&self) {
        self.d3d11.abandon_gpu();
    }
}

/// One context's state in both.
pub(crate) struct Executors {
    d3d11: despina_d3d11::Executor,
    d3d12: despina_d3d12::Executor,
    /// The job's result, between [`CommandExecutor::set_job_result`] and its command.
    job_result: Option<JobResult>,
}

impl CommandExecutor for Executors {
    #[inline]
    fn run_fast<'a>(&mut self, stream: &'a [u32], end_of_turn: u64) -> &'a [u32] {
        let rest = self.d3d11.run_fast(
            stream,
            end_of_turn.saturating_sub(self.d3d12.command_count()),
        );
        if !self.d3d12.is_in_use() {
            return rest;
        }
        self.d3d12
            .run_fast(rest, end_of_turn.saturating_sub(self.d3d11.command_count()))
    }

    #[inline]
    fn run(
        &mut self,
        command: Command<'_>,
        replies: &mut ReplyStream,
        attempt: Attempt,
    ) -> Result<(), Stop> {
        if self.d3d12.takes(command) {
            run_on(
                &mut self.d3d12,
                self.job_result.take(),
                command,
                replies,
                attempt,
            )
        } else {
            run_on(
                &mut self.d3d11,
                self.job_result.take(),
                command,
                replies,
                attempt,
            )
        }
    }

    fn take_job(&mut self) -> Option<Job> {
        self.d3d11.take_job().or_else(|| self.d3d12.take_job())
    }

    fn set_job_result(&mut self, result: Option<JobResult>) {
        self.d3d11.set_job_result(None);
        self.d3d12.set_job_result(None);
        self.job_result = result;
    }

    #[inline]
    fn command_count(&self) -> u64 {
        self.d3d11.command_count() + self.d3d12.command_count()
    }

    #[inline]
    fn count_command(&mut self) {
        self.d3d11.count_command();
    }

    fn release(&mut self, id: ObjectId) {
        self.d3d11.release(id);
        self.d3d12.release(id);
    }

    fn reserve(&self, bytes: u64) -> Result<Charge, Exhausted> {
        self.d3d11.reserve(bytes)
    }

    #[inline]
    fn handle_gpu_loss(&mut self) {
        self.d3d12.handle_gpu_loss();
        self.d3d11.handle_gpu_loss();
    }

    #[inline]
    fn housekeeping(&mut self) {
        self.d3d12.housekeeping();
        self.d3d11.housekeeping();
    }

    fn on_idle(&mut self) -> bool {
        self.d3d11.on_idle() | self.d3d12.on_idle()
    }
}

#[inline]
fn run_on(
    executor: &mut impl CommandExecutor,
    job_result: Option<JobResult>,
    command: Command<'_>,
    replies: &mut ReplyStream,
    attempt: Attempt,
) -> Result<(), Stop> {
    if job_result.is_some() {
        executor.set_job_result(job_result);
    }
    executor.run(command, replies, attempt)
}
