//! The player: one submission's list of the library's, and what is needed to fill it.

use std::sync::Arc;
use std::{mem, ptr};

use despina_com::{Raw, Ref};
use despina_renderer::Charge;
use despina_ring::{CallError, Context, require};
use despina_wire::neptune::c;
use despina_wire::neptune::d3d12::{GpuAddress, HeapType, QueryType, ResourceStates};
use despina_wire::neptune::interfaces::{D3d12GraphicsCommandList1, D3d12Resource};
use despina_wire::neptune::transport::WireVersion;
use despina_wire::neptune::{Call, Id};

use super::state::State;
use crate::device::Device;
use crate::library::Batch;
use crate::objects::query_heap::QueryHeap;
use crate::objects::resource::Resource;
use crate::table::Objects;

const RECENT_BUFFERS: usize = 8;

/// Checks a call that a list has stored, and makes it or notes its effect.
pub(super) trait Play<'a>: Call<'a> {
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError>;
}

/// A query that has begun and not ended.
pub(super) struct ActiveQuery {
    pub(super) heap: Arc<QueryHeap>,
    pub(super) kind: QueryType,
    pub(super) index: u32,
}

/// The buffer, the offset and the operation that decide whether work is skipped.
pub(super) type Predicate = (Arc<Resource>, u64, u32);

/// Nothing is released while this lasts, as it borrows the context's objects.
pub(super) struct Player<'a> {
    pub(super) context: &'a Context,
    pub(super) version: WireVersion,
    pub(super) device: &'a Device,
    pub(super) objects: &'a Objects,
    pub(super) batch: Batch,
    pub(super) state: State,
    pub(super) active_queries: Vec<ActiveQuery>,
    pub(super) predicate: Option<Predicate>,
    /// A temporary buffer for the values of `WriteBufferImmediate`, and how much of it is used.
    pub(super) immediate_values: Option<(Raw, u64)>,
    /// For the memory that the library takes for the commands.
    pub(super) charge: Option<Charge>,
    /// The buffers that the last addresses were in. The next is usually in one of them.
    recent_buffers: Vec<Arc<Resource>>,
}

impl<'a> Player<'a> {
    pub(super) fn begin(
        device: &'a Device,
        objects: &'a Objects,
        context: &'a Context,
        charge: Charge,
    ) -> Result<Self, CallError> {
        let player = Self {
            context,
            version: context.options.wire_version,
            device,
            objects,
            batch: device.batches.begin(&device.library)?,
            state: State::default(),
            active_queries: Vec::new(),
            predicate: None,
            immediate_values: None,
            charge: Some(charge),
            recent_buffers: Vec::new(),
        };
        // The library initialises a texture where a list first names it, but a shader's read of one
        // does not count.
        for texture in device.resources.take_new_textures() {
            player.barrier(&c::D3d12ResourceBarrier::unordered_access(texture.as_raw()));
        }
        player.full_barrier();
        Ok(player)
    }

    /// Gives the work to the GPU.
    pub(super) fn submit(self) -> Result<(), CallError> {
        self.full_barrier();
        // SAFETY: the batch is this device's, and nothing has been released since it began.
        Ok(unsafe {
            self.device
                .batches
                .submit(&self.device.library, self.batch, self.charge)
        }?)
    }

    /// Gives the work so far to the GPU, and goes on with a new list. Queries start again.
    pub(super) fn submit_and_go_on(&mut self) -> Result<(), CallError> {
        let next = self.device.batches.begin(&self.device.library)?;
        self.end_active_queries();
        self.full_barrier();
        let batch = mem::replace(&mut self.batch, next);
        self.immediate_values = None;
        self.state.invalidate();

        self.full_barrier();
        for query in &self.active_queries {
            // SAFETY: the query was checked when it first began.
            unsafe {
                self.list()
                    .begin_query(query.heap.object.as_raw(), query.kind, query.index)
            };
        }
        if self.predicate.is_some() {
            self.apply_predicate();
        }
        // SAFETY: as in `submit`.
        Ok(unsafe {
            self.device
                .batches
                .submit(&self.device.library, batch, None)
        }?)
    }

    /// Called between a guest's lists, which inherit nothing from each other.
    pub(super) fn end_list(&mut self) {
        self.end_active_queries();
        self.active_queries.clear();
        self.clear_state();
    }

    pub(super) fn clear_state(&mut self) {
        self.state = State::default();
        if self.predicate.take().is_some() {
            self.apply_predicate();
        }
    }

    fn end_active_queries(&self) {
        for query in &self.active_queries {
            // SAFETY: the query has begun in this list.
            unsafe {
                self.list()
                    .end_query(query.heap.object.as_raw(), query.kind, query.index)
            };
        }
    }

    pub(super) fn apply_predicate(&self) {
        let (buffer, offset, operation) = match &self.predicate {
            Some((buffer, offset, operation)) => (buffer.as_raw(), *offset, *operation),
            None => (ptr::null_mut(), 0, 0),
        };
        // SAFETY: the predicate has been checked.
        unsafe { self.list().set_predication(buffer, offset, operation) };
    }

    #[inline]
    pub(super) fn list(&self) -> Ref<'_, D3d12GraphicsCommandList1> {
        self.batch.list()
    }

    pub(super) fn barrier(&self, barrier: &c::D3d12ResourceBarrier) {
        // SAFETY: a barrier only names live resources, and the library checks the subresource.
        unsafe { self.list().resource_barrier(1, barrier) };
    }

    /// Orders all earlier work before all later work. On our Vulkan device, any transition to or
    /// from the common state does that.
    pub(super) fn full_barrier(&self) {
        let buffer = self.device.scratch.buffer.as_raw();
        let [common, written] = [ResourceStates::empty(), ResourceStates::COPY_DEST];
        self.barrier(&c::D3d12ResourceBarrier::transition(
            buffer,
            u32::MAX,
            common,
            written,
        ));
        self.barrier(&c::D3d12ResourceBarrier::transition(
            buffer,
            u32::MAX,
            written,
            common,
        ));
    }

    #[inline]
    pub(super) fn resource(&self, id: Id<D3d12Resource>) -> Result<&'a Arc<Resource>, CallError> {
        self.objects.resource(id.erase())
    }

    /// The buffer that has an address of the guest's, and how far into it that is.
    #[inline]
    pub(super) fn buffer_at(&mut self, address: GpuAddress) -> Result<(&Resource, u64), CallError> {
        let offset_in = |buffer: &Resource| address.0.wrapping_sub(buffer.address.0);
        let has_address = |buffer: &Arc<Resource>| offset_in(buffer) < buffer.shape.width;
        let index = match self.recent_buffers.iter().position(has_address) {
            Some(index) => index,
            None => {
                let (buffer, _) = self.device.resources.buffer_at(address)?;
                self.recent_buffers.truncate(RECENT_BUFFERS - 1);
                self.recent_buffers.insert(0, buffer);
                0
            }
        };
        let buffer = &self.recent_buffers[index];
        Ok((buffer, offset_in(buffer)))
    }

    /// The library's address for one of the guest's, and how many bytes its buffer has from there.
    #[inline]
    pub(super) fn translate(
        &mut self,
        address: GpuAddress,
        alignment: u64,
    ) -> Result<(GpuAddress, u64), CallError> {
        if address.0 == 0 {
            return Ok((address, 0));
        }
        let (buffer, offset) = self.buffer_at(address)?;
        require(offset.is_multiple_of(alignment), "the address is aligned")?;
        Ok((
            GpuAddress(buffer.library_address.0 + offset),
            buffer.shape.width - offset,
        ))
    }

    /// Makes a buffer that lasts until the library's list has been submitted.
    pub(super) fn temporary_buffer(&mut self, kind: HeapType, size: u64) -> Result<Raw, CallError> {
        let buffer =
            self.device
                .library
                .create_buffer(kind, size, Some(self.device.reserve(size)?))?;
        let raw = buffer.as_raw();
        self.batch.temporaries.push(buffer);
        Ok(raw)
    }
}
