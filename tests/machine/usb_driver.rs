//! Just enough of an xHCI driver. Like Windows's, it takes transfer events on the second
//! interrupter.

use std::cell::{Cell, RefCell};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{TestMachine, USB, wait_for};

pub(crate) const SUCCESS: u32 = 1;
pub(crate) const STALL: u32 = 6;
pub(crate) const SHORT: u32 = 13;

pub(crate) const ON_SHORT: u32 = 1 << 2;
pub(crate) const CHAIN: u32 = 1 << 4;
pub(crate) const ON_DONE: u32 = 1 << 5;

pub(crate) const CONTROL: u32 = 1;
pub(crate) const IN: u32 = 3;
pub(crate) const OUT: u32 = 4;

pub(crate) const RING_ENTRIES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Trb {
    pub(crate) parameter: u64,
    pub(crate) status: u32,
    pub(crate) control: u32,
}

pub(crate) fn trb(kind: u32, parameter: u64, length: u32, flags: u32) -> Trb {
    Trb {
        parameter,
        status: 1 << 22 | length,
        control: kind << 10 | flags,
    }
}

impl Trb {
    pub(crate) fn code(self) -> u32 {
        self.status >> 24
    }

    pub(crate) fn length(self) -> u32 {
        self.status & 0xff_ffff
    }

    pub(crate) fn kind(self) -> u32 {
        self.control >> 10 & 0x3f
    }
}

pub(crate) struct Ring<'a> {
    machine: &'a TestMachine,
    start: u64,
    count: Cell<u64>,
}

impl<'a> Ring<'a> {
    fn new(machine: &'a TestMachine) -> Self {
        Self {
            machine,
            start: machine.allocate(4096),
            count: Cell::new(0),
        }
    }

    /// Where the next entry goes, with its cycle bit.
    pub(crate) fn position(&self) -> u64 {
        (self.start + self.count.get() % RING_ENTRIES * 16)
            | (1 - self.count.get() / RING_ENTRIES % 2)
    }

    fn advance(&self) {
        self.count.set(self.count.get() + 1);
    }

    fn store(&self, entry: Trb) -> u64 {
        let (address, cycle) = (self.position() & !1, u32::from(self.position() & 1 == 1));
        self.machine.put(address, &entry.as_bytes()[..12]);
        self.machine.put(address + 12, &(entry.control | cycle));
        self.advance();
        address
    }

    pub(crate) fn push(&self, entry: Trb) -> u64 {
        let address = self.store(entry);
        if self.count.get() % RING_ENTRIES == RING_ENTRIES - 1 {
            self.store(trb(6, self.start, 0, 2 | entry.control & CHAIN));
        }
        address
    }
}

pub(crate) struct Host<'a> {
    pub(crate) machine: &'a TestMachine,
    pub(crate) bar: u64,
    pub(crate) commands: Ring<'a>,
    events: [Ring<'a>; 2],
    contexts: u64,
    /// The ports of the change events that have been seen.
    pub(crate) port_changes: RefCell<Vec<u64>>,
}

impl<'a> Host<'a> {
    pub(crate) fn start(machine: &'a TestMachine) -> Self {
        let (bar, commands, contexts) = (
            machine.enable(USB),
            Ring::new(machine),
            machine.allocate(4096),
        );
        let events = [(); 2].map(|()| Ring::new(machine));
        machine.put(bar + 0x40, &2_u32);
        assert_eq!(
            [0x40, 0x44].map(|offset| machine.get::<u32>(bar + offset)),
            [0, 1],
            "it is reset and halted"
        );
        machine.put(bar + 0x78, &64_u32);
        machine.put(bar + 0x70, &contexts);
        machine.put(bar + 0x58, &commands.position());
        for (registers, ring) in [bar + 0x1020, bar + 0x1040].into_iter().zip(&events) {
            machine.put(registers + 8, &1_u32);
            machine.put(registers + 0x18, &ring.start);
            machine.put(
                registers + 0x10,
                &machine.place(&[ring.start, RING_ENTRIES]),
            );
            machine.put(registers, &2_u32);
        }
        machine.put(bar + 0x40, &5_u32);
        Self {
            machine,
            bar,
            commands,
            events,
            contexts,
            port_changes: RefCell::default(),
        }
    }

    pub(crate) fn peek(&self, interrupter: usize) -> Option<Trb> {
        let position = self.events[interrupter].position();
        (u64::from(self.machine.get::<u32>((position & !1) + 12) & 1) == position & 1)
            .then(|| self.machine.get(position & !1))
    }

    /// Takes one, and tells the controller that its handler is done.
    pub(crate) fn event(&self, interrupter: usize) -> Trb {
        let (event, ring) = (
            wait_for("an event", || self.peek(interrupter)),
            &self.events[interrupter],
        );
        let registers = self.bar + 0x1020 + 32 * interrupter as u64;
        ring.advance();
        self.machine.put(registers, &3_u32);
        self.machine
            .put(registers + 0x18, &(ring.position() & !1 | 8));
        event
    }

    pub(crate) fn ring(&self, slot: u32, target: u32) {
        self.machine
            .put(self.bar + 0x2000 + 4 * u64::from(slot), &target);
        assert_eq!(
            self.machine
                .get::<u32>(self.bar + 0x2000 + 4 * u64::from(slot)),
            0
        );
    }

    pub(crate) fn command(&self, kind: u32, parameter: u64, flags: u32) -> Trb {
        let address = self.commands.push(trb(kind, parameter, 0, flags));
        self.ring(0, 0);
        loop {
            match self.event(0) {
                event if event.kind() == 34 => {
                    self.port_changes.borrow_mut().push(event.parameter >> 24)
                }
                event => {
                    break Some(event)
                        .filter(|event| (event.kind(), event.parameter) == (33, address))
                        .unwrap();
                }
            }
        }
    }

    pub(crate) fn port(&self, number: u32) -> u64 {
        self.bar + 0x430 + 16 * u64::from(number)
    }

    /// With a slot, but no address yet.
    pub(crate) fn enable(self, port: u32) -> Device<'a> {
        self.machine.put(self.port(port), &(1_u32 << 9 | 1 << 4));
        let (slot, output) = (
            self.command(9, 0, 0).control >> 24,
            self.machine.allocate(4096),
        );
        self.machine
            .put(self.contexts + 8 * u64::from(slot), &output);
        Device {
            rings: [(); 5].map(|()| Ring::new(self.machine)),
            host: self,
            port,
            slot,
            output,
        }
    }

    pub(crate) fn attach(self, port: u32) -> Device<'a> {
        let device = self.enable(port);
        assert_eq!(device.address(false), SUCCESS);
        device
    }
}

pub(crate) struct Device<'a> {
    pub(crate) host: Host<'a>,
    pub(crate) rings: [Ring<'a>; 5],
    pub(crate) slot: u32,
    port: u32,
    output: u64,
}

impl Device<'_> {
    pub(crate) fn command(&self, kind: u32, parameter: u64, flags: u32) -> u32 {
        self.host
            .command(kind, parameter, self.slot << 24 | flags)
            .code()
    }

    /// An input context that adds the slot, and endpoints by their index, type and interval.
    pub(crate) fn input(&self, endpoints: &[[u32; 3]]) -> u64 {
        let mut contexts = [[0_u32; 8]; 6];
        (contexts[0][1], contexts[1][1]) = (1, self.port << 16);
        for &[index, kind, interval] in endpoints {
            let ring = self.rings[index as usize].position().try_into().unwrap();
            contexts[0][1] |= 1 << index;
            contexts[index as usize + 1][..3].copy_from_slice(&[
                interval << 16,
                64 << 16 | kind << 3,
                ring,
            ]);
        }
        self.host.machine.place(&contexts)
    }

    pub(crate) fn address(&self, is_blocked: bool) -> u32 {
        self.command(
            11,
            self.input(&[[CONTROL, 4, 0]]),
            u32::from(is_blocked) << 9,
        )
    }

    pub(crate) fn configure(self, endpoints: &[[u32; 3]]) -> Self {
        assert_eq!(self.command(12, self.input(endpoints), 0), SUCCESS);
        self.control([0, 9], 1, 0, 0).unwrap();
        self
    }

    /// The slot's is at index zero.
    pub(crate) fn context(&self, index: u32) -> [u32; 8] {
        self.host.machine.get(self.output + 32 * u64::from(index))
    }

    /// Returns the entries' addresses.
    pub(crate) fn submit(&self, index: u32, entries: &[Trb]) -> Vec<u64> {
        let addresses = entries
            .iter()
            .map(|entry| self.rings[index as usize].push(*entry))
            .collect();
        self.host.ring(self.slot, index);
        addresses
    }

    /// Waits for an Event Data TRB's event, and returns how much was moved. After a stall, it
    /// resets the endpoint.
    fn finish(&self, index: u32) -> Result<usize, u32> {
        let event = self.host.event(1);
        assert_eq!(event.control >> 16, self.slot << 8 | index);
        if [SUCCESS, SHORT].contains(&event.code()) {
            assert_eq!((event.parameter, event.control & 4), (0xfeed, 4));
            return Ok(event.length() as usize);
        }
        assert_eq!(self.context(index)[0] & 7, 2, "it is halted");
        let after = self.rings[index as usize].position();
        assert_eq!(
            [
                self.command(14, 0, index << 16),
                self.command(16, after, index << 16)
            ],
            [SUCCESS; 2]
        );
        Err(event.code())
    }

    /// `length` is how much to ask for or, if the request goes to the device, how many ones to
    /// send.
    pub(crate) fn control(
        &self,
        [kind, request]: [u8; 2],
        value: u16,
        index: u16,
        length: u16,
    ) -> Result<Vec<u8>, u32> {
        let setup =
            zerocopy::transmute!([u16::from_le_bytes([kind, request]), value, index, length]);
        let (buffer, done) = (
            self.host.machine.place(&[1_u8; 4096]),
            trb(7, 0xfeed, 0, ON_DONE),
        );
        let data = [
            trb(3, buffer, length.into(), CHAIN | u32::from(kind >> 7) << 16),
            done,
        ];
        let data = if length == 0 { &[][..] } else { &data };
        self.submit(
            CONTROL,
            &[
                &[trb(2, setup, 8, 1 << 6)],
                data,
                &[trb(4, 0, 0, CHAIN), done],
            ]
            .concat(),
        );
        let size = if length == 0 {
            0
        } else {
            self.finish(CONTROL)?
        };
        self.finish(CONTROL)
            .map(|_| self.host.machine.bytes(buffer, size))
    }

    fn transfer(&self, index: u32, buffer: u64, size: u32) -> Result<usize, u32> {
        let part = |offset: u32| {
            trb(
                1,
                buffer + u64::from(offset),
                (size - offset).min(0x1_0000),
                CHAIN,
            )
        };
        let parts = (0..size.max(1)).step_by(0x1_0000).map(part);
        self.submit(
            index,
            &parts
                .chain([trb(7, 0xfeed, 0, ON_DONE)])
                .collect::<Vec<_>>(),
        );
        self.finish(index)
    }

    pub(crate) fn receive(&self, size: u32) -> Result<Vec<u8>, u32> {
        let buffer = self.host.machine.allocate(size.into());
        self.transfer(IN, buffer, size)
            .map(|size| self.host.machine.bytes(buffer, size))
    }

    pub(crate) fn send(&self, bytes: &[u8]) -> Result<usize, u32> {
        self.transfer(
            OUT,
            self.host.machine.place(bytes),
            bytes.len().try_into().unwrap(),
        )
    }
}
