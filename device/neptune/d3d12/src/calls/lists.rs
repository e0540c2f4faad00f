//! Command lists, and those of their calls that cannot be stored as they came.

use std::sync::Arc;

use despina_ring::{Attempt, CallError, require};
use despina_wire::neptune::calls::{
    d3d12_command_allocator, d3d12_command_list, d3d12_device, d3d12_device4,
    d3d12_graphics_command_list as list,
};
use despina_wire::neptune::d3d12::{
    CommandListType, CpuDescriptor, DescriptorHeapType as HeapType,
};
use despina_wire::neptune::types::Rect;
use despina_wire::neptune::{Bool, Done, HResult, ObjectId};
use parking_lot::Mutex;

use super::handler::{Handle, counted};
use crate::executor::Executor;
use crate::objects::command_list::{Allocator, Clear, CommandList, Step, Targets};
use crate::objects::descriptors::Descriptor;
use crate::objects::views::{TargetView, UnorderedView};
use crate::player::{is_valid_barrier, objects_named_in};

const MAX_CLEAR_RECTS: u32 = 4096;

impl Executor {
    /// Stores whole commands in a list.
    #[inline]
    pub(crate) fn record_commands(&self, list: ObjectId, words: &[u32]) -> Result<(), CallError> {
        let mut list = self.objects.list(list)?.lock();
        let device = self.device()?;
        list.recording()?
            .add_commands(words, &|bytes| device.reserve(bytes))
    }

    fn record_step(&self, list: ObjectId, step: Step) -> Result<Done, CallError> {
        let mut list = self.objects.list(list)?.lock();
        let device = self.device()?;
        list.recording()?
            .add_step(step, &|bytes| device.reserve(bytes))?;
        Ok(Done)
    }

    fn record_clear(
        &self,
        list: ObjectId,
        clear: Clear,
        rects: &[Rect],
        count: u32,
    ) -> Result<Done, CallError> {
        require(
            count <= MAX_CLEAR_RECTS,
            "there are at most 4,096 rectangles",
        )?;
        self.record_step(
            list,
            Step::Clear(clear, counted(rects, count, "rects")?.to_vec()),
        )
    }

    fn open_list(
        &self,
        list: &mut CommandList,
        allocator: ObjectId,
        pipeline: ObjectId,
    ) -> Result<(), CallError> {
        let allocator = self.objects.allocator(allocator)?;
        let pipeline = (pipeline != ObjectId::NULL)
            .then(|| self.objects.pipeline(pipeline))
            .transpose()?;
        let device = self.device()?;

        let recording = list.reset(allocator)?;
        match pipeline {
            Some(pipeline) => recording.add_step(Step::Pipeline(pipeline.clone()), &|bytes| {
                device.reserve(bytes)
            }),
            None => Ok(()),
        }
    }

    /// The view that is `index` descriptors after `handle`, unless it is a null one.
    fn target_view(
        &self,
        handle: CpuDescriptor,
        index: u32,
        kind: HeapType,
    ) -> Result<Option<Arc<TargetView>>, CallError> {
        if handle.0 == 0 {
            return Ok(None);
        }
        match self
            .device()?
            .descriptor_heaps
            .find(handle, index + 1, kind)?
            .get(index as usize)
        {
            Descriptor::Target(view) => Ok(Some(view)),
            _ => Ok(None),
        }
    }

    fn unordered_view(&self, handle: CpuDescriptor) -> Result<Arc<UnorderedView>, CallError> {
        match self
            .device()?
            .descriptor_heaps
            .find(handle, 1, HeapType::CBV_SRV_UAV)?
            .get(0)
        {
            Descriptor::Unordered(view) => Ok(view),
            _ => Err(CallError::Unmet(
                "the descriptor is an unordered access view",
            )),
        }
    }
}

fn check_type(kind: CommandListType) -> Result<(), CallError> {
    require(
        kind.0 <= CommandListType::COPY.0,
        "the list is not for video",
    )
}

impl Handle<'_> for d3d12_device::CreateCommandAllocator {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.live_device(target)?;
        check_type(self.kind)?;
        executor.add(
            self.allocator.erase(),
            Arc::new(Allocator::new(self.kind)),
            self.iid,
        )
    }
}

impl Handle<'_> for d3d12_command_allocator::Reset {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let is_in_use = executor.objects.allocator(target)?.is_in_use();
        Ok(if is_in_use {
            HResult::FAIL
        } else {
            HResult::OK
        })
    }
}

impl Handle<'_> for d3d12_device::CreateCommandList {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.live_device(target)?;
        let mut list = CommandList::new(self.kind);
        executor.open_list(
            &mut list,
            self.allocator.erase(),
            self.initial_state.erase(),
        )?;
        executor.add(self.list.erase(), Arc::new(Mutex::new(list)), self.iid)
    }
}

impl Handle<'_> for d3d12_device4::CreateCommandList1 {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        executor.live_device(target)?;
        check_type(self.kind)?;
        executor.add(
            self.list.erase(),
            Arc::new(Mutex::new(CommandList::new(self.kind))),
            self.iid,
        )
    }
}

impl Handle<'_> for d3d12_command_list::GetType {
    fn handle(
        &self,
        executor: &mut Executor,
        target: ObjectId,
    ) -> Result<CommandListType, CallError> {
        Ok(executor.objects.list(target)?.lock().kind)
    }
}

impl Handle<'_> for list::Reset {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut list = executor.objects.list(target)?.lock();
        executor.open_list(
            &mut list,
            self.allocator.erase(),
            self.initial_state.erase(),
        )?;
        Ok(HResult::OK)
    }
}

impl Handle<'_> for list::Close {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut list = executor.objects.list(target)?.lock();
        // Playing a list cannot wait for another ring to create an object, so this does.
        if executor.attempt == Attempt::MayRetry
            && executor.context.has_several_rings()
            && let Ok(recording) = list.recording()
        {
            let table = &executor.objects.table;
            let mut named = objects_named_in(recording, executor.context.options.wire_version);
            if let Some(id) = named.find(|&id| table.may_yet_appear(id) && table.get(id).is_none())
            {
                return Err(CallError::UnknownObject(id));
            }
        }
        Ok(list.close())
    }
}

impl Handle<'_> for list::ResourceBarrier {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let barriers = counted(&self.barriers, self.num_barriers, "barriers")?;
        if !barriers.iter().all(is_valid_barrier) {
            executor.objects.list(target)?.lock().note_invalid_call();
        }
        executor.record_step(target, Step::Barriers(barriers.to_vec()))
    }
}

impl Handle<'_> for list::ExecuteBundle {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let kind_of = |list| Ok::<_, CallError>(executor.objects.list(list)?.lock().kind);
        let kinds = [kind_of(target)?, kind_of(self.bundle.erase())?];
        require(
            kinds == [CommandListType::DIRECT, CommandListType::BUNDLE],
            "a direct list executes a bundle",
        )?;
        let bundle = executor
            .objects
            .list(self.bundle.erase())?
            .lock()
            .finished();
        executor.record_step(
            target,
            Step::Bundle(bundle.ok_or(CallError::Unmet("the bundle is closed"))?),
        )
    }
}

impl Handle<'_> for list::OMSetRenderTargets {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let mut targets = Targets::default();
        let colors = targets
            .colors
            .get_mut(..self.num_targets as usize)
            .ok_or(CallError::BadCount("targets"))?;
        for (index, color) in (0..).zip(colors) {
            let (position, offset) = if self.is_range == Bool::FALSE {
                (index, 0)
            } else {
                (0, index)
            };
            let handle = self
                .targets
                .get(position as usize)
                .copied()
                .unwrap_or_default();
            *color = executor.target_view(handle, offset, HeapType::RTV)?;
        }
        targets.depth =
            executor.target_view(self.depth_stencil.unwrap_or_default(), 0, HeapType::DSV)?;
        executor.record_step(target, Step::Targets(targets))
    }
}

impl<'a> Handle<'a> for list::ClearRenderTargetView<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let view = executor
            .target_view(self.view, 0, HeapType::RTV)?
            .ok_or(CallError::Null("view"))?;
        executor.record_clear(
            target,
            Clear::Color(view, self.color),
            self.rects,
            self.num_rects,
        )
    }
}

impl<'a> Handle<'a> for list::ClearDepthStencilView<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let view = executor
            .target_view(self.view, 0, HeapType::DSV)?
            .ok_or(CallError::Null("view"))?;
        let clear = Clear::Depth {
            view,
            flags: self.flags,
            depth: self.depth,
            stencil: self.stencil,
        };
        executor.record_clear(target, clear, self.rects, self.num_rects)
    }
}

impl<'a> Handle<'a> for list::ClearUnorderedAccessViewUint<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let clear = Clear::Integers(
            executor.unordered_view(self.view)?,
            self.visible_view,
            self.values,
        );
        executor.record_clear(target, clear, self.rects, self.num_rects)
    }
}

impl<'a> Handle<'a> for list::ClearUnorderedAccessViewFloat<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let clear = Clear::Floats(
            executor.unordered_view(self.view)?,
            self.visible_view,
            self.values,
        );
        executor.record_clear(target, clear, self.rects, self.num_rects)
    }
}
