//! Starts the device, sends it requests and takes its interrupts.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::mem::offset_of;

use despina_wire::gpu::{
    Body, CONTROL_QUEUE, CURSOR_QUEUE, CapsetId, CapsetInfo, CommandType, Config, ContextId,
    Cursor, DisplayMode, EVENT_DISPLAY, Edid, GetCapset, GetCapsetInfo, GetDisplayInfo, GetEdid,
    Header, HeaderFlags, MAX_SCANOUTS, MapInfo, Rect, ResourceId, feature,
};
use despina_wire::virtio::{DeviceStatus, FEATURE_VERSION_1, isr};
use zerocopy::{FromBytes, IntoBytes};

use super::virtqueue::Virtqueue;
use super::{Function, Registers};
use crate::{Error, Interrupt, Memory, Platform, Result};

const TRITONS_FEATURES: u64 = FEATURE_VERSION_1
    | feature::VIRGL
    | feature::RESOURCE_BLOB
    | feature::CONTEXT_INIT
    | feature::BLOB_ALIGNMENT;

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

/// Names a request whose reply can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Debug)]
pub struct Reply {
    pub request: Header,
    pub header: Header,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn check(self) -> Result<Self> {
        let refused = Error::Refused {
            request: self.request.kind,
            response: self.header.kind,
        };
        if self.header.kind.is_error() {
            Err(refused)
        } else {
            Ok(self)
        }
    }

    pub fn read<T: FromBytes>(&self) -> Result<T> {
        T::read_from_prefix(&self.body)
            .map(|(value, _)| value)
            .map_err(|_| Error::Device("gave a short reply"))
    }
}

#[derive(Default)]
struct Requests {
    /// By queue and head.
    pending: BTreeMap<(u16, u16), (Ticket, Header)>,
    answered: BTreeMap<Ticket, Reply>,
    /// Nobody will wait for these.
    posted: BTreeSet<Ticket>,
    /// The errors among their replies, which Windows only logs.
    ignored_errors: Vec<Error>,
    last_ticket: u64,
    last_fence: u64,
}

pub struct Adapter {
    pub registers: RefCell<Registers>,
    pub capsets: Vec<CapsetInfo>,
    pub edid: Vec<u8>,
    platform: Rc<dyn Platform>,
    driver: Driver,
    delivery: Delivery,
    queues: [RefCell<Virtqueue>; 2],
    requests: RefCell<Requests>,
    has_config_change: Cell<bool>,
    last_resource: Cell<u32>,
    last_context: Cell<u32>,
    /// What blobs' sizes, and so their offsets in the window, are rounded to.
    pub(super) blob_alignment: u64,
    /// The offset and the size of each blob in the window.
    pub(super) window: RefCell<BTreeMap<u64, u64>>,
}

impl Adapter {
    /// Does what firmware does, and then starts the driver.
    pub fn boot(
        platform: Rc<dyn Platform>,
        driver: Driver,
        delivery: Delivery,
    ) -> Result<Rc<Self>> {
        let registers = match platform.mmio_gpu() {
            Some(base) => Registers::on_mmio(platform, base)?,
            None => {
                let function = Function::find(platform)?;
                function.assign_bars()?;
                Registers::locate(function)?
            }
        };
        registers.set_up_msix(delivery == Delivery::MsiX)?;
        registers.reset()?;
        let offered = registers.negotiate(match driver {
            Driver::Triton => TRITONS_FEATURES,
            Driver::DisplayOnly => FEATURE_VERSION_1,
        })?;
        let queue = |index| {
            registers
                .set_up_queue(index, delivery == Delivery::MsiX)
                .map(RefCell::new)
        };
        let queues = [queue(CONTROL_QUEUE)?, queue(CURSOR_QUEUE)?];
        if registers.read_config(offset_of!(Config, num_scanouts)) == 0 {
            return Err(Error::Device("has no scanout"));
        }
        let capset_count = registers.read_config(offset_of!(Config, num_capsets));
        let blob_alignment = u64::from(registers.read_config(offset_of!(Config, blob_alignment)));
        if !blob_alignment.is_power_of_two() || !(4 << 10..=2 << 20).contains(&blob_alignment) {
            return Err(Error::Device(
                "asks for a blob alignment that Triton would ignore",
            ));
        }
        registers.add_status(DeviceStatus::DRIVER_OK);

        let platform = registers.platform.clone();
        let (capsets, edid, requests, has_config_change, last_resource, last_context, window) =
            Default::default();
        let registers = RefCell::new(registers);
        let mut adapter = Self {
            registers,
            capsets,
            edid,
            platform,
            driver,
            delivery,
            queues,
            requests,
            has_config_change,
            last_resource,
            last_context,
            blob_alignment,
            window,
        };
        for index in (0..capset_count).filter(|_| driver == Driver::Triton) {
            let info = adapter
                .call(ContextId(0), &GetCapsetInfo { index, padding: 0 })?
                .read()?;
            adapter.capsets.push(info);
        }
        // Both drivers use the feature without having accepted it.
        if offered & feature::EDID != 0 {
            let edid: Edid = adapter.call(ContextId(0), &GetEdid::default())?.read()?;
            adapter.edid = edid
                .bytes
                .iter()
                .copied()
                .take(edid.size as usize)
                .collect();
        }
        adapter.display_mode()?;
        Ok(Rc::new(adapter))
    }

    /// The driver's removal. Returns the rings and buffers, which Windows frees at once.
    pub fn stop(&self) -> Result<[Memory; 2]> {
        let registers = self.registers.borrow();
        self.queues
            .iter()
            .for_each(|queue| queue.borrow().suppress_interrupts());
        registers.reset()?;
        if self.delivery == Delivery::MsiX {
            [CONTROL_QUEUE, CURSOR_QUEUE]
                .into_iter()
                .try_for_each(|queue| registers.release_queue_vector(queue))?;
        }
        Ok([0, 1].map(|queue| self.queues[queue].borrow().memory))
    }

    pub fn platform(&self) -> &(dyn Platform + 'static) {
        &*self.platform
    }

    pub fn new_resource(&self) -> ResourceId {
        self.last_resource.update(|id| id + 1);
        ResourceId(self.last_resource.get())
    }

    pub fn new_context(&self) -> ContextId {
        self.last_context.update(|id| id + 1);
        ContextId(self.last_context.get())
    }

    pub fn capset(&self, id: CapsetId) -> Result<Vec<u8>> {
        Ok(self.call(ContextId(0), &GetCapset { id, version: 0 })?.body)
    }

    pub fn display_mode(&self) -> Result<Rect> {
        let mode: DisplayMode = self.call(ContextId(0), &GetDisplayInfo {})?.read()?;
        if mode.enabled == 0 {
            Err(Error::Device("has no monitor"))
        } else {
            Ok(mode.rect)
        }
    }

    /// Waits for a display event, and handles it as the drivers do. Returns the size that the host
    /// asks for.
    pub fn await_display_event(&self) -> Result<Rect> {
        let registers = self.registers.borrow();
        self.platform.wait(|| {
            self.service()?;
            let is_told = self.has_config_change.take() || self.delivery == Delivery::Polling;
            Ok((is_told
                && registers.read_config(offset_of!(Config, events_read)) & EVENT_DISPLAY != 0)
                .then_some(()))
        })?;
        let mode = self.display_mode()?;
        registers.write_config(offset_of!(Config, events_clear), EVENT_DISPLAY);
        self.display_mode().map(|_| mode)
    }

    /// The header that this driver gives a command.
    pub fn header(&self, kind: CommandType, context: ContextId) -> Header {
        use CommandType as Kind;
        let is_fenced = [Kind::RESOURCE_UNREF, Kind::RESOURCE_CREATE_BLOB].contains(&kind)
            || (Kind::CTX_DESTROY..=Kind::RESOURCE_UNMAP_BLOB).contains(&kind)
                && kind != Kind::RESOURCE_CREATE_3D;
        if !is_fenced || self.driver == Driver::DisplayOnly {
            return Header {
                kind,
                context,
                ..Header::default()
            };
        }
        let fence = &mut self.requests.borrow_mut().last_fence;
        *fence += 1;
        Header {
            kind,
            context,
            flags: HeaderFlags::FENCE,
            fence: *fence,
            ..Header::default()
        }
    }

    pub fn send<B: Body>(&self, context: ContextId, body: &B, payload: &[u8]) -> Result<Ticket> {
        self.send_raw(self.header(B::TYPE, context), body.as_bytes(), payload)
    }

    /// Sends a request, and waits for a reply that is not an error.
    pub fn call<B: Body>(&self, context: ContextId, body: &B) -> Result<Reply> {
        self.wait(self.send(context, body, &[])?)?.check()
    }

    /// Sends a request that nobody waits for.
    pub fn post<B: Body>(&self, context: ContextId, body: &B) -> Result<()> {
        self.send(context, body, &[])
            .map(|ticket| self.forget(ticket))
    }

    pub fn forget(&self, ticket: Ticket) {
        self.requests.borrow_mut().posted.insert(ticket);
    }

    /// Sends any bytes as a control request, with as much room for the reply as Triton gives that
    /// command.
    pub fn send_raw(&self, header: Header, body: &[u8], payload: &[u8]) -> Result<Ticket> {
        let largest_capset = self
            .capsets
            .iter()
            .map(|capset| capset.max_size as usize)
            .max()
            .unwrap_or(0);
        let reply_body = match header.kind {
            CommandType::GET_DISPLAY_INFO => size_of::<[DisplayMode; MAX_SCANOUTS]>(),
            CommandType::GET_CAPSET_INFO => size_of::<CapsetInfo>(),
            CommandType::GET_CAPSET => largest_capset + 1,
            CommandType::GET_EDID => size_of::<Edid>(),
            CommandType::RESOURCE_MAP_BLOB => size_of::<MapInfo>(),
            _ => 0,
        };
        self.enqueue(
            CONTROL_QUEUE,
            header,
            body,
            payload,
            size_of::<Header>() + reply_body,
        )
    }

    /// A cursor request has no room for a reply.
    pub fn send_cursor(&self, kind: CommandType, cursor: &Cursor) -> Result<Ticket> {
        self.enqueue(
            CURSOR_QUEUE,
            Header {
                kind,
                ..Header::default()
            },
            cursor.as_bytes(),
            &[],
            0,
        )
    }

    fn enqueue(
        &self,
        queue: u16,
        header: Header,
        body: &[u8],
        payload: &[u8],
        reply_size: usize,
    ) -> Result<Ticket> {
        let fixed = [header.as_bytes(), body].concat();
        let head = self.platform.wait(|| {
            let head = self.queues[usize::from(queue)]
                .borrow_mut()
                .add(&fixed, payload, reply_size);
            if head.is_none() {
                self.service()?;
            }
            Ok(head)
        })?;
        let requests = &mut *self.requests.borrow_mut();
        requests.last_ticket += 1;
        requests
            .pending
            .insert((queue, head), (Ticket(requests.last_ticket), header));
        Ok(Ticket(requests.last_ticket))
    }

    pub fn is_answered(&self, ticket: Ticket) -> Result<bool> {
        self.service()?;
        Ok(self.requests.borrow().answered.contains_key(&ticket))
    }

    /// Returns the reply, even if it is an error.
    pub fn wait(&self, ticket: Ticket) -> Result<Reply> {
        self.platform.wait(|| {
            self.service()
                .map(|()| self.requests.borrow_mut().answered.remove(&ticket))
        })
    }

    /// Waits until every request has its reply. Returns the errors among those that nobody waited
    /// for.
    pub fn settle(&self) -> Result<Vec<Error>> {
        self.platform.wait(|| {
            self.service()
                .map(|()| self.requests.borrow().pending.is_empty().then_some(()))
        })?;
        Ok(core::mem::take(
            &mut self.requests.borrow_mut().ignored_errors,
        ))
    }

    /// The interrupt handler.
    fn service(&self) -> Result<()> {
        let both = [CONTROL_QUEUE, CURSOR_QUEUE];
        let to_drain: &[u16] = match (self.delivery, self.platform.take_interrupt()) {
            (Delivery::Polling, _) => &both,
            (Delivery::Intx, Some(Interrupt::Line)) => {
                let status = self
                    .platform
                    .read(self.registers.borrow().isr, 1)
                    .to_le_bytes()[0];
                // The display-only driver compares the byte, where Triton tests its bits.
                let (has_replies, has_change) = match self.driver {
                    Driver::Triton => (status & isr::QUEUE != 0, status & isr::CONFIG != 0),
                    Driver::DisplayOnly => {
                        (status == isr::QUEUE, status == isr::QUEUE | isr::CONFIG)
                    }
                };
                self.has_config_change.update(|had| had || has_change);
                if has_replies { &both } else { &[] }
            }
            (Delivery::MsiX, Some(Interrupt::Message(0))) => {
                self.has_config_change.set(true);
                &[]
            }
            (Delivery::MsiX, Some(Interrupt::Message(1))) => &both[..1],
            (Delivery::MsiX, Some(Interrupt::Message(2))) => &both[1..],
            (_, None) => &[],
            (_, Some(_)) => return Err(Error::Device("interrupts in a way that was not set up")),
        };
        to_drain.iter().try_for_each(|&queue| self.drain(queue))
    }

    fn drain(&self, queue: u16) -> Result<()> {
        let requests = &mut *self.requests.borrow_mut();
        while let Some((head, bytes)) = self.queues[usize::from(queue)].borrow_mut().take_used()? {
            let (ticket, request) = requests
                .pending
                .remove(&(queue, head))
                .ok_or(Error::Device("invented a reply"))?;
            let (header, body) = Header::read_from_prefix(&bytes).unwrap_or_default();
            if request.flags.contains(HeaderFlags::FENCE)
                && header
                    != (Header {
                        kind: header.kind,
                        ..request
                    })
            {
                return Err(Error::Device("did not echo a fence"));
            }
            let reply = Reply {
                request,
                header,
                body: body.to_vec(),
            };
            if requests.posted.remove(&ticket) {
                requests.ignored_errors.extend(reply.check().err());
            } else {
                requests.answered.insert(ticket, reply);
            }
        }
        Ok(())
    }
}
