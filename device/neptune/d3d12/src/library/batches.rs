//! The library's command lists. Each takes one submission's work, and is used again when the GPU has
//! finished that.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;
use std::sync::mpsc::{self, Receiver, Sender};

use despina_com::Ref;
use despina_renderer::{Charge, ContextId};
use despina_vulkan::with_submissions_of;
use despina_wire::neptune::HResult;
use despina_wire::neptune::d3d12::CommandListType;
use despina_wire::neptune::interfaces::{
    D3d12CommandAllocator, D3d12GraphicsCommandList1, D3d12Resource,
};
use parking_lot::Mutex;

use super::device::LibraryDevice;
use super::timeline::GpuObject;

/// A guest that is this many submissions ahead of the GPU waits for it.
const MAX_BATCHES: usize = 64;

/// A command list that is being recorded, with an allocator of its own.
pub(crate) struct Batch {
    list: GpuObject<D3d12GraphicsCommandList1>,
    allocator: GpuObject<D3d12CommandAllocator>,
    /// Resources that only this batch uses, which must not be dropped before it is submitted.
    pub(crate) temporaries: Vec<GpuObject<D3d12Resource>>,
}

impl Batch {
    #[inline]
    pub(crate) fn list(&self) -> Ref<'_, D3d12GraphicsCommandList1> {
        self.list.get()
    }
}

/// One device's batches.
pub(crate) struct Batches {
    /// This is blamed if their work hangs the GPU.
    context: ContextId,
    pool: Mutex<Pool>,
    finished: Sender<Batch>,
}

struct Pool {
    finished: Receiver<Batch>,
    in_flight: usize,
}

impl Batches {
    pub(crate) fn new(context: ContextId) -> Self {
        let (sender, finished) = mpsc::channel();
        Self {
            context,
            pool: Mutex::new(Pool {
                finished,
                in_flight: 0,
            }),
            finished: sender,
        }
    }

    /// Starts a batch. This waits if too many are on the GPU.
    pub(crate) fn begin(&self, device: &LibraryDevice) -> Result<Batch, HResult> {
        let mut pool = self.pool.lock();
        let finished = if pool.in_flight < MAX_BATCHES {
            pool.finished.try_recv().ok()
        } else {
            pool.finished.recv().ok()
        };
        let Some(batch) = finished else {
            return new_batch(device);
        };
        pool.in_flight -= 1;
        if device.timeline.is_lost() {
            return Err(HResult::DEVICE_REMOVED);
        }
        // SAFETY: the list is closed, and the GPU has finished with its allocator.
        unsafe {
            batch.allocator.get().reset().check()?;
            batch
                .list()
                .reset(batch.allocator.as_raw(), ptr::null_mut())
                .check()?;
        }
        Ok(batch)
    }

    /// Gives a batch to the GPU. `charge` stands for its commands' memory.
    ///
    /// # Safety
    /// The batch is this device's. Nothing that its commands use has been dropped.
    pub(crate) unsafe fn submit(
        &self,
        device: &LibraryDevice,
        mut batch: Batch,
        charge: Option<Charge>,
    ) -> Result<(), HResult> {
        let queue = device.queue.get();
        // SAFETY: the list is open until it is closed here, and the caller vouches for its commands.
        unsafe {
            batch.list().close().check()?;
            let lists = [batch.list.as_raw()];
            with_submissions_of(Some(self.context), || {
                queue.execute_command_lists(1, lists.as_ptr())
            });
        }
        device.timeline.note_submission(queue);
        batch.temporaries.clear();

        self.pool.lock().in_flight += 1;
        let finished = self.finished.clone();
        device.timeline.on_idle(move || {
            drop(charge);
            // The device may have gone meanwhile.
            let _ = finished.send(batch);
        });
        Ok(())
    }
}

fn new_batch(device: &LibraryDevice) -> Result<Batch, HResult> {
    let kind = CommandListType::DIRECT;
    // SAFETY: the allocator is new and of the list's type, and the list needs no pipeline.
    unsafe {
        let allocator: GpuObject<D3d12CommandAllocator> = device
            .create(None, |device, iid, made| {
                device.create_command_allocator(kind, iid, made)
            })?;
        let list = device.create(None, |device, iid, made| {
            device.create_command_list(0, kind, allocator.as_raw(), ptr::null_mut(), iid, made)
        })?;
        Ok(Batch {
            list,
            allocator,
            temporaries: Vec::new(),
        })
    }
}
