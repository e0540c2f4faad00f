//! A guest process's transport context, and what its rings share.

use alloc::rc::Rc;
use core::cell::{Cell, OnceCell};

use despina_wire::gpu::CapsetId;
use despina_wire::neptune::transport::{Body, Capset, EVENT_TIMELINES, RingId, WireVersion};
use despina_wire::neptune::{Id, ObjectId};
use zerocopy::FromBytes;

use super::encode::command;
use crate::kernel::{Adapter, GuestDevice};
use crate::{Error, Result};

/// The timeline whose fences retire as soon as the host has run the submitted commands.
pub(super) const COMMAND_TIMELINE: u8 = 0;

/// A Windows process that has loaded the user-mode driver.
pub struct Process {
    /// The device whose context runs Neptune.
    pub transport: GuestDevice,
    /// Where a real guest has one version, this one speaks whichever the host advertises.
    pub version: WireVersion,
    runtime: OnceCell<GuestDevice>,
    last_object: Cell<u64>,
    last_ring: Cell<u64>,
    event_count: Cell<u32>,
}

impl Process {
    pub fn start(adapter: &Rc<Adapter>) -> Result<Rc<Self>> {
        // The first look at the adapter is through a device that is thrown away.
        let probe = GuestDevice::new(adapter);
        adapter.capset(CapsetId::NEPTUNE)?;
        probe.destroy()?;

        let bytes = adapter.capset(CapsetId::NEPTUNE)?;
        let Ok((capset, _)) = Capset::read_from_prefix(&bytes) else {
            return Err(Error::Device("has a short Neptune capset"));
        };
        Ok(Rc::new(Self {
            transport: GuestDevice::for_neptune(adapter, "neptune-win32")?,
            version: capset.wire_version,
            runtime: OnceCell::new(),
            last_object: Cell::new(0),
            last_ring: Cell::new(0),
            event_count: Cell::new(0),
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

    /// Takes an object id. The guest chooses these, so that a creation needs no reply.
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
        let count = self.event_count.get();
        self.event_count.set(count.wrapping_add(1));
        let turn = count % (EVENT_TIMELINES.end - EVENT_TIMELINES.start);
        (EVENT_TIMELINES.start + turn).to_le_bytes()[0]
    }

    /// Sends a transport command by the control queue, and waits until the host has acted on it.
    pub fn submit(&self, body: &impl Body) -> Result<()> {
        let bytes = command(ObjectId::NULL, body);
        let request = self.transport.submit(COMMAND_TIMELINE, &bytes)?;
        self.adapter().wait(request)?.check()?;
        Ok(())
    }

    /// Does what the kernel does when the process ends. A process that still has rings was killed.
    pub fn end(&self) -> Result<()> {
        if let Some(runtime) = self.runtime.get() {
            runtime.destroy()?;
        }
        self.transport.destroy()
    }
}
