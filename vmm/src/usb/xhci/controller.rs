//! The controller's state, and the work that it does between the guest's rings and its events.

use std::array;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use parking_lot::Mutex;
use vm_memory::GuestMemoryMmap;

use super::commands::Slots;
use super::interrupter::Interrupter;
use super::port::Port;
use super::registers::{
    CONTROLLER_ERROR, EVENT_INTERRUPT, INTERRUPTS_ENABLED, PORT_CHANGED, WRAP_EVENTS_ENABLED,
};
use super::ring::{Code, Event, Fault, Ring, Trb};
use super::transfer::{Job, Outcome};
use super::{INTERRUPTERS, PORTS};
use crate::pci::Interrupts;
use crate::registers::flag;
use crate::usb::device::Device;

pub(super) const MICROFRAME: Duration = Duration::from_micros(125);
pub(super) const MICROFRAMES_A_WRAP: u32 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EndpointId {
    pub(super) slot: u8,
    /// Twice its number, and one more if it is the control endpoint or sends to the host.
    pub(super) index: u8,
}

/// Events, each with the interrupter that it is for.
pub(super) type Events = Vec<(u16, Trb)>;

#[derive(Default)]
pub(super) struct CommandRing {
    pub(super) ring: Ring,
    pub(super) is_running: bool,
    pub(super) must_stop: bool,
    /// The low half of a new address, which takes effect with the high half.
    pub(super) low_half: Option<u32>,
    is_ringing: bool,
}

pub(super) struct Controller {
    pub(super) command: u32,
    pub(super) status: u32,
    pub(super) notifications: u32,
    /// When, if it is running.
    pub(super) started: Option<Instant>,
    pub(super) commands: CommandRing,
    pub(super) slots: Slots,
    pub(super) ports: [Port; PORTS as usize],
    pub(super) interrupters: [Interrupter; INTERRUPTERS as usize],
    pub(super) is_bus_master: bool,
    pub(super) is_dropped: bool,
    next_wrap: Instant,
    /// Whether it has been running since the transfer in flight began.
    is_transfer_wanted: bool,
    memory: GuestMemoryMmap,
    interrupts: Arc<Mutex<Interrupts>>,
}

impl Controller {
    pub(super) fn new(memory: GuestMemoryMmap, interrupts: Arc<Mutex<Interrupts>>) -> Self {
        Self {
            command: 0,
            status: 0,
            notifications: 0,
            started: None,
            commands: CommandRing::default(),
            slots: Slots::default(),
            ports: array::from_fn(Port::new),
            interrupters: Default::default(),
            is_bus_master: false,
            is_dropped: false,
            next_wrap: Instant::now(),
            is_transfer_wanted: false,
            memory,
            interrupts,
        }
    }

    pub(super) fn reset(&mut self) {
        let old = std::mem::replace(
            self,
            Self::new(self.memory.clone(), self.interrupts.clone()),
        );
        self.is_bus_master = old.is_bus_master;
        self.ports
            .iter_mut()
            .zip(old.ports)
            .filter(|(_, old)| old.is_connected())
            .for_each(|(port, _)| port.connect());
        self.interrupts.lock().cancel();
    }

    pub(super) fn start(&mut self) {
        let now = Instant::now();
        (self.started, self.next_wrap) = (Some(now), now + MICROFRAME * MICROFRAMES_A_WRAP);
    }

    pub(super) fn halt(&mut self) {
        (self.started, self.is_transfer_wanted) = (None, false);
        self.commands = CommandRing {
            ring: self.commands.ring,
            ..CommandRing::default()
        };
    }

    /// Stops the controller, until it is reset, if the outcome is a fault.
    fn check<T>(&mut self, outcome: Result<T, Fault>) -> Option<T> {
        if let Err(fault) = &outcome {
            guest_warn!("the USB controller has stopped: {fault}");
            self.status |= CONTROLLER_ERROR;
            self.halt();
        }
        outcome.ok()
    }

    fn can_reach_memory(&self) -> bool {
        self.started.is_some() && self.is_bus_master
    }

    fn can_work(&self) -> bool {
        self.can_reach_memory()
            && !self.is_dropped
            && !self.interrupters.iter().any(Interrupter::is_full)
    }

    pub(super) fn ring_doorbell(&mut self, id: EndpointId) {
        match id.slot {
            _ if self.started.is_none() => {}
            0 => (self.commands.is_running, self.commands.is_ringing) = (true, true),
            _ => self
                .slots
                .endpoint(id)
                .into_iter()
                .for_each(|endpoint| endpoint.ring_doorbell()),
        }
    }

    /// An event for an interrupter that does not exist is dropped.
    fn post(&mut self, events: Events) {
        for (target, event) in events {
            self.interrupters
                .get_mut(usize::from(target))
                .into_iter()
                .for_each(|interrupter| interrupter.queue(event));
        }
        self.deliver_events();
    }

    pub(super) fn deliver_events(&mut self) {
        if self.can_reach_memory() {
            for index in 0..self.interrupters.len() {
                let flushed = self.interrupters[index].flush(&self.memory);
                self.status |= flag(self.check(flushed) == Some(true), EVENT_INTERRUPT);
            }
        }
        let is_enabled = self.command & INTERRUPTS_ENABLED != 0;
        let is_due = |interrupter: &Interrupter| {
            is_enabled && interrupter.is_enabled && interrupter.is_pending
        };
        let mut interrupts = self.interrupts.lock();
        if interrupts.uses_msix() {
            for (vector, interrupter) in (0..)
                .zip(&mut self.interrupters)
                .filter(|(_, one)| is_due(one))
            {
                interrupter.acknowledge();
                interrupts.send(vector);
            }
        }
        interrupts.set_intx(is_due(&self.interrupters[0]));
    }

    /// Plugs and resets devices, and tells the guest what has happened by itself.
    pub(super) fn follow_devices(&mut self, devices: &mut [Device]) {
        for device in devices {
            let port = &mut self.ports[usize::from(device.port - 1)];
            if take(&mut port.device_needs_reset) {
                device.reset();
            }
            if device.is_plugged() && !port.is_connected() {
                port.connect();
            }
        }
        if !self.can_work() {
            return self.deliver_events();
        }
        let mut events = Events::new();
        for (number, port) in (1..).zip(&mut self.ports) {
            if take(&mut port.wants_event) {
                self.status |= PORT_CHANGED;
                events.push((
                    0,
                    Trb::event(Event::PortChange, Code::Success, number << 24, 0),
                ));
            }
        }
        while self.next_wrap <= Instant::now() {
            self.next_wrap += MICROFRAME * MICROFRAMES_A_WRAP;
            if self.command & WRAP_EVENTS_ENABLED != 0 && self.next_wrap > Instant::now() {
                events.push((0, Trb::event(Event::IndexWrap, Code::Success, 0, 0)));
            }
        }
        self.post(events);
    }

    /// Returns whether there was one.
    pub(super) fn run_command(&mut self) -> bool {
        if !self.can_work() {
            return false;
        }
        // Commands do not wait for anything, so there is never one to abort.
        if self.commands.must_stop {
            let ring = self.commands.ring;
            self.commands = CommandRing {
                ring,
                ..CommandRing::default()
            };
            self.post(vec![(
                0,
                Trb::event(Event::Command, Code::RingStopped, ring.address(), 0),
            )]);
        }
        if !take(&mut self.commands.is_ringing) {
            return false;
        }
        let next = self.commands.ring.next_chain(&self.memory);
        let Some((chain, after)) = self.check(next).flatten() else {
            return false;
        };
        (self.commands.ring, self.commands.is_ringing) = (after, !after.is_empty(&self.memory));
        if let Some(&(address, command)) = chain.last() {
            let events = self.slots.run(address, command, &self.ports, &self.memory);
            self.check(events)
                .into_iter()
                .for_each(|events| self.post(events));
        }
        true
    }

    pub(super) fn begin_transfer(&mut self, id: EndpointId) -> Option<Job> {
        // A device is reset before its next transfer.
        let endpoint = self.can_work().then(|| self.slots.endpoint(id))?.ok()?;
        if self.ports[usize::from(endpoint.port - 1)].device_needs_reset {
            return None;
        }
        self.is_transfer_wanted = true;
        let job = endpoint.begin(&self.memory);
        self.check(job)?
    }

    /// Returns whether the transfer is over.
    pub(super) fn finish_transfer(&mut self, id: EndpointId, job: &Job, outcome: Outcome) -> bool {
        let (Ok(endpoint), true) = (self.slots.endpoint(id), self.is_transfer_wanted) else {
            return true;
        };
        let Some(outcome) = outcome.transpose() else {
            return false;
        };
        let events = endpoint.finish(job, outcome, &self.memory);
        self.check(events)
            .into_iter()
            .for_each(|events| self.post(events));
        true
    }

    /// When there will be work that nothing else announces.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let wrap = Some(self.next_wrap).filter(|_| self.command & WRAP_EVENTS_ENABLED != 0);
        let work = self
            .slots
            .next_poll()
            .into_iter()
            .chain(wrap)
            .filter(|_| self.can_work());
        work.chain(self.interrupters.iter().filter_map(Interrupter::next_due))
            .min()
            .filter(|_| self.can_reach_memory())
    }
}
