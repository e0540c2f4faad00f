//! The adapter: starts the device, sends it requests and handles its interrupts.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::mem::offset_of;
use core::ops::RangeInclusive;

use despina_wire::gpu::{
    Body, CONTROL_QUEUE, CURSOR_QUEUE, CapsetId, CapsetInfo, CommandType, Config, ContextId,
    Cursor, DisplayMode, EVENT_DISPLAY, Edid, GetCapset, GetCapsetInfo, GetDisplayInfo, GetEdid,
    Header, HeaderFlags, MAX_SCANOUTS, MapInfo, Rect, ResourceId, feature,
};
use despina_wire::virtio::{DeviceStatus, FEATURE_VERSION_1, isr};
use zerocopy::IntoBytes;

use super::hostmem::HostmemAllocator;
use super::pci::Function;
use super::registers::{CONFIG_VECTOR, CONTROL_VECTOR, CURSOR_VECTOR, Registers};
use super::requests::{ChainId, Reply, RequestId, Requests};
use super::virtqueue::Virtqueue;
use crate::{Error, Interrupt, Memory, Platform, Result};

/// The context of a request that concerns the whole device.
pub(super) const NO_CONTEXT: ContextId = ContextId(0);

const TRITON_FEATURES: u64 = FEATURE_VERSION_1
    | feature::VIRGL
    | feature::RESOURCE_BLOB
    | feature::CONTEXT_INIT
    | feature::BLOB_ALIGNMENT;

/// Triton takes a blob alignment only if it is a power of two in this range.
const BLOB_ALIGNMENTS: RangeInclusive<u64> = 4 << 10..=2 << 20;

/// Which of Windows's drivers an adapter behaves as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Triton,
    DisplayOnly,
}

/// How the driver learns of replies. With interrupts, as on Windows, it never looks at a queue
/// without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Polling,
    Intx,
    MsiX,
}

/// A started virtio-gpu device, as its kernel-mode driver sees it.
pub struct Adapter {
    pub registers: RefCell<Registers>,
    pub capsets: Vec<CapsetInfo>,
    pub edid: Vec<u8>,
    platform: Rc<dyn Platform>,
    driver: Driver,
    delivery: Delivery,
    /// The control queue and the cursor queue, by their indices.
    queues: [RefCell<Virtqueue>; 2],
    requests: RefCell<Requests>,
    has_config_change: Cell<bool>,
    last_fence: Cell<u64>,
    last_resource: Cell<u32>,
    last_context: Cell<u32>,
    /// What blobs' sizes, and so their offsets in the window, are rounded to.
    pub(super) blob_alignment: u64,
    pub(super) hostmem: RefCell<HostmemAllocator>,
}

impl Adapter {
    /// Does what firmware does, and then starts the driver (virtio 1.3, section 3.1.1).
    pub fn boot(
        platform: Rc<dyn Platform>,
        driver: Driver,
        delivery: Delivery,
    ) -> Result<Rc<Self>> {
        let registers = find_device(platform)?;
        let uses_msix = delivery == Delivery::MsiX;
        registers.set_up_msix(uses_msix)?;
        registers.reset()?;

        let offered_features = registers.negotiate(match driver {
            Driver::Triton => TRITON_FEATURES,
            Driver::DisplayOnly => FEATURE_VERSION_1,
        })?;
        let control = registers.set_up_queue(CONTROL_QUEUE, uses_msix.then_some(CONTROL_VECTOR))?;
        let cursor = registers.set_up_queue(CURSOR_QUEUE, uses_msix.then_some(CURSOR_VECTOR))?;

        if registers.read_config(offset_of!(Config, num_scanouts)) == 0 {
            return Err(Error::Device("has no scanout"));
        }
        let capset_count = registers.read_config(offset_of!(Config, num_capsets));
        let blob_alignment = u64::from(registers.read_config(offset_of!(Config, blob_alignment)));
        if !blob_alignment.is_power_of_two() || !BLOB_ALIGNMENTS.contains(&blob_alignment) {
            return Err(Error::Device(
                "asks for a blob alignment that Triton would ignore",
            ));
        }
        registers.add_status(DeviceStatus::DRIVER_OK);

        let mut adapter = Self {
            platform: registers.platform.clone(),
            registers: RefCell::new(registers),
            capsets: Vec::new(),
            edid: Vec::new(),
            driver,
            delivery,
            queues: [RefCell::new(control), RefCell::new(cursor)],
            requests: RefCell::default(),
            has_config_change: Cell::new(false),
            last_fence: Cell::new(0),
            last_resource: Cell::new(0),
            last_context: Cell::new(0),
            blob_alignment,
            hostmem: RefCell::default(),
        };
        if driver == Driver::Triton {
            adapter.read_capsets(capset_count)?;
        }
        // Both drivers use this feature without having accepted it.
        if offered_features & feature::EDID != 0 {
            adapter.read_edid()?;
        }
        adapter.display_mode()?;
        Ok(Rc::new(adapter))
    }

    fn read_capsets(&mut self, count: u32) -> Result<()> {
        for index in 0..count {
            let reply = self.call(NO_CONTEXT, &GetCapsetInfo { index, padding: 0 })?;
            self.capsets.push(reply.read()?);
        }
        Ok(())
    }

    fn read_edid(&mut self) -> Result<()> {
        let edid: Edid = self.call(NO_CONTEXT, &GetEdid::default())?.read()?;
        self.edid = edid.bytes.to_vec();
        self.edid.truncate(edid.size as usize);
        Ok(())
    }

    /// Removes the driver. Returns the memory of both queues, which Windows frees at once.
    pub fn stop(&self) -> Result<[Memory; 2]> {
        let registers = self.registers.borrow();
        for queue in &self.queues {
            queue.borrow().suppress_interrupts();
        }
        registers.reset()?;
        if self.delivery == Delivery::MsiX {
            registers.release_queue_vector(CONTROL_QUEUE)?;
            registers.release_queue_vector(CURSOR_QUEUE)?;
        }
        Ok(self.queues.each_ref().map(|queue| queue.borrow().memory))
    }

    pub fn platform(&self) -> &(dyn Platform + 'static) {
        &*self.platform
    }

    /// Takes a resource id. Triton never uses one twice.
    pub fn new_resource(&self) -> ResourceId {
        self.last_resource.update(|id| id + 1);
        ResourceId(self.last_resource.get())
    }

    /// Takes a context id. Triton never uses one twice.
    pub fn new_context(&self) -> ContextId {
        self.last_context.update(|id| id + 1);
        ContextId(self.last_context.get())
    }

    /// Reads a capability set's contents.
    pub fn capset(&self, id: CapsetId) -> Result<Vec<u8>> {
        Ok(self.call(NO_CONTEXT, &GetCapset { id, version: 0 })?.body)
    }

    /// Asks for the size that the host prefers for the first scanout.
    pub fn display_mode(&self) -> Result<Rect> {
        let mode: DisplayMode = self.call(NO_CONTEXT, &GetDisplayInfo {})?.read()?;
        if mode.enabled == 0 {
            return Err(Error::Device("has no monitor"));
        }
        Ok(mode.rect)
    }

    /// Waits for a display event, and handles it as the drivers do. Returns the size that the host
    /// asks for.
    pub fn await_display_event(&self) -> Result<Rect> {
        let registers = self.registers.borrow();
        self.platform.wait_until(|| {
            self.handle_interrupt()?;
            if !self.has_config_change.take() && self.delivery != Delivery::Polling {
                return Ok(false);
            }
            let events = registers.read_config(offset_of!(Config, events_read));
            Ok(events & EVENT_DISPLAY != 0)
        })?;

        let mode = self.display_mode()?;
        registers.write_config(offset_of!(Config, events_clear), EVENT_DISPLAY);
        // The drivers ask once more after they have cleared the event.
        self.display_mode()?;
        Ok(mode)
    }

    /// Makes the header that this driver gives a command, with a new fence id if it has a fence.
    pub fn header(&self, kind: CommandType, context: ContextId) -> Header {
        let mut header = Header {
            kind,
            context,
            ..Header::default()
        };
        if self.driver == Driver::Triton && triton_fences(kind) {
            self.last_fence.update(|id| id + 1);
            header.flags = HeaderFlags::FENCE;
            header.fence = self.last_fence.get();
        }
        header
    }

    /// Sends a request. The caller either waits for its reply or forgets it.
    pub fn send<B: Body>(&self, context: ContextId, body: &B, payload: &[u8]) -> Result<RequestId> {
        self.send_raw(self.header(B::TYPE, context), body.as_bytes(), payload)
    }

    /// Sends a request, and waits for a reply that is not an error.
    pub fn call<B: Body>(&self, context: ContextId, body: &B) -> Result<Reply> {
        let request = self.send(context, body, &[])?;
        self.wait(request)?.check()
    }

    /// Sends a request that nobody waits for.
    pub fn post<B: Body>(&self, context: ContextId, body: &B) -> Result<()> {
        let request = self.send(context, body, &[])?;
        self.forget(request);
        Ok(())
    }

    /// Says that nobody will wait for a request. An error in its reply goes to
    /// [`Self::wait_until_idle`].
    pub fn forget(&self, request: RequestId) {
        self.requests.borrow_mut().forget(request);
    }

    /// Sends any bytes as a control request, with as much room for the reply as Triton gives that
    /// command.
    pub fn send_raw(&self, header: Header, body: &[u8], payload: &[u8]) -> Result<RequestId> {
        let reply_body_size = match header.kind {
            CommandType::GET_DISPLAY_INFO => size_of::<[DisplayMode; MAX_SCANOUTS]>(),
            CommandType::GET_CAPSET_INFO => size_of::<CapsetInfo>(),
            CommandType::GET_CAPSET => self.largest_capset_size() + 1,
            CommandType::GET_EDID => size_of::<Edid>(),
            CommandType::RESOURCE_MAP_BLOB => size_of::<MapInfo>(),
            _ => 0,
        };
        let reply_size = size_of::<Header>() + reply_body_size;
        self.enqueue(CONTROL_QUEUE, header, body, payload, reply_size)
    }

    fn largest_capset_size(&self) -> usize {
        let sizes = self.capsets.iter().map(|capset| capset.max_size as usize);
        sizes.max().unwrap_or(0)
    }

    /// Sends a cursor request, which has no room for a reply.
    pub fn send_cursor(&self, kind: CommandType, cursor: &Cursor) -> Result<RequestId> {
        let header = Header {
            kind,
            ..Header::default()
        };
        self.enqueue(CURSOR_QUEUE, header, cursor.as_bytes(), &[], 0)
    }

    fn queue(&self, index: u16) -> &RefCell<Virtqueue> {
        &self.queues[usize::from(index)]
    }

    /// Puts a request in a queue. If the queue is full, this waits for replies to make room.
    fn enqueue(
        &self,
        queue: u16,
        header: Header,
        body: &[u8],
        payload: &[u8],
        reply_size: usize,
    ) -> Result<RequestId> {
        let fixed = [header.as_bytes(), body].concat();
        let head = self.platform.wait(|| {
            let head = self
                .queue(queue)
                .borrow_mut()
                .add(&fixed, payload, reply_size);
            if head.is_none() {
                self.handle_interrupt()?;
            }
            Ok(head)
        })?;
        let chain = ChainId { queue, head };
        Ok(self.requests.borrow_mut().add(chain, header))
    }

    pub fn is_answered(&self, request: RequestId) -> Result<bool> {
        self.handle_interrupt()?;
        Ok(self.requests.borrow().is_answered(request))
    }

    /// Waits for a request's reply, and returns it even if it is an error.
    pub fn wait(&self, request: RequestId) -> Result<Reply> {
        self.platform.wait(|| {
            self.handle_interrupt()?;
            Ok(self.requests.borrow_mut().take_reply(request))
        })
    }

    /// Waits until every request has its reply. Returns the errors among those that nobody waited
    /// for.
    pub fn wait_until_idle(&self) -> Result<Vec<Error>> {
        self.platform.wait_until(|| {
            self.handle_interrupt()?;
            Ok(self.requests.borrow().is_idle())
        })?;
        Ok(self.requests.borrow_mut().take_ignored_errors())
    }

    /// Handles one interrupt if there is one, or polls the queues. There is only one thread, so
    /// every wait calls this.
    fn handle_interrupt(&self) -> Result<()> {
        const UNEXPECTED: Error = Error::Device("interrupts in a way that was not set up");

        match (self.delivery, self.platform.take_interrupt()) {
            (Delivery::Polling, _) => self.drain_both_queues(),
            (_, None) => Ok(()),
            (Delivery::Intx, Some(Interrupt::Line)) => self.handle_intx(),
            (Delivery::MsiX, Some(Interrupt::Message(data))) => match u16::try_from(data) {
                Ok(CONFIG_VECTOR) => {
                    self.has_config_change.set(true);
                    Ok(())
                }
                Ok(CONTROL_VECTOR) => self.drain(CONTROL_QUEUE),
                Ok(CURSOR_VECTOR) => self.drain(CURSOR_QUEUE),
                _ => Err(UNEXPECTED),
            },
            (_, Some(_)) => Err(UNEXPECTED),
        }
    }

    fn handle_intx(&self) -> Result<()> {
        let status = self.registers.borrow().read_isr();

        // Triton tests the bits, but the display-only driver compares the whole byte.
        let has_config_change = match self.driver {
            Driver::Triton => status & isr::CONFIG != 0,
            Driver::DisplayOnly => status == isr::QUEUE | isr::CONFIG,
        };
        let has_replies = match self.driver {
            Driver::Triton => status & isr::QUEUE != 0,
            Driver::DisplayOnly => status == isr::QUEUE,
        };

        if has_config_change {
            self.has_config_change.set(true);
        }
        if has_replies {
            self.drain_both_queues()?;
        }
        Ok(())
    }

    fn drain_both_queues(&self) -> Result<()> {
        self.drain(CONTROL_QUEUE)?;
        self.drain(CURSOR_QUEUE)
    }

    /// Takes every reply that is in a queue's used ring.
    fn drain(&self, queue: u16) -> Result<()> {
        let mut requests = self.requests.borrow_mut();
        while let Some(used) = self.queue(queue).borrow_mut().take_used()? {
            let head = used.head;
            requests.complete(ChainId { queue, head }, &used.reply)?;
        }
        Ok(())
    }
}

fn find_device(platform: Rc<dyn Platform>) -> Result<Registers> {
    if let Some(base) = platform.mmio_gpu() {
        return Registers::on_mmio(platform, base);
    }
    let mut free = platform.pci();
    let function = Function::find_gpu(platform)?;
    function.assign_bars(&mut free)?;
    Registers::locate_gpu(function)
}

/// Whether Triton sets the fence flag on a command.
fn triton_fences(kind: CommandType) -> bool {
    match kind {
        CommandType::RESOURCE_UNREF | CommandType::RESOURCE_CREATE_BLOB => true,
        CommandType::RESOURCE_CREATE_3D => false,
        // Of the other 3D commands, only CTX_CREATE has no fence.
        _ => (CommandType::CTX_DESTROY..=CommandType::RESOURCE_UNMAP_BLOB).contains(&kind),
    }
}
