//! A guest process's transport context, and what its rings share.

use alloc::rc::Rc;
use core::cell::{Cell, OnceCell};

use despina_wire::gpu::CapsetId;
use despina_wire::neptune::transport::{Body, Capset, EVENT_TIMELINES, RingId, WireVersion};
use despina_wire::neptune::{Id, ObjectId};
use zerocopy::FromBytes;

use super::command;
use crate::kernel::{Adapter, GuestDevice};
use crate::{Error, Result};

pub struct Process {
    pub transport: GuestDevice,
    /// Where a real guest has one version, this one speaks whichever the host advertises.
    pub version: WireVersion,
    runtime: OnceCell<GuestDevice>,
    last_object: Cell<u64>,
    last_ring: Cell<u64>,
    events: Cell<u32>,
}

impl Process {
    pub fn start(adapter: &Rc<Adapter>) -> Result<Rc<Self>> {
        // The first look at the adapter is through a device that is thrown away.
        let probe = GuestDevice::new(adapter);
        adapter.capset(CapsetId::NEPTUNE)?;
        probe.destroy()?;

        let capset = Capset::read_from_prefix(&adapter.capset(CapsetId::NEPTUNE)?)
            .map(|(capset, _)| capset)
            .ok();
        let version = capset
            .ok_or(Error::Device("has a short Neptune capset"))?
            .wire_version;
        let transport = GuestDevice::for_neptune(adapter, "neptune-win32")?;
        let (runtime, last_object, last_ring, events) = Default::default();
        Ok(Rc::new(Self {
            transport,
            version,
            runtime,
            last_object,
            last_ring,
            events,
        }))
    }

    pub fn adapter(&self) -> &Rc<Adapter> {
        &self.transport.adapter
    }

    /// The Direct3D runtime's own device, to which shared textures are attached. It never gets a
    /// ring.
    pub fn runtime(&self) -> Result<&GuestDevice> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = GuestDevice::for_neptune(self.adapter(), "")?;
        Ok(self.runtime.get_or_init(|| runtime))
    }

    pub fn new_id<I>(&self) -> Id<I> {
        self.last_object.update(|id| id + 1);
        Id::new(ObjectId(self.last_object.get()))
    }

    /// Makes new ids start after this one.
    pub fn skip_ids_to(&self, id: ObjectId) {
        self.last_object.set(id.0);
    }

    pub(super) fn new_ring_id(&self) -> RingId {
        self.last_ring.update(|id| id + 1);
        RingId(self.last_ring.get())
    }

    /// The event timelines are used in rotation.
    pub fn next_event_timeline(&self) -> u8 {
        let turn = self.events.replace(self.events.get().wrapping_add(1))
            % (EVENT_TIMELINES.end - EVENT_TIMELINES.start);
        (EVENT_TIMELINES.start + turn).to_le_bytes()[0]
    }

    /// Sends a transport command by the control queue, and waits until the host has acted on it.
    pub fn submit(&self, body: &impl Body) -> Result<()> {
        let ticket = self.transport.submit(0, &command(ObjectId::NULL, body))?;
        self.adapter().wait(ticket)?.check().map(drop)
    }

    /// What the kernel does when the process ends. If its rings are still there, it was killed.
    pub fn end(&self) -> Result<()> {
        self.runtime.get().map_or(Ok(()), GuestDevice::destroy)?;
        self.transport.destroy()
    }
}
