//! The keyboard and the tablet as the guest sees them (HID 1.11).

use std::time::{Duration, Instant};

use super::descriptors::{Endpoint, Profile, Speed, descriptor};
use super::device::{
    Answer, Class, DESCRIPTOR, GET_CLASS, GET_INTERFACE, Refusal, SET_CLASS, Setup, TO_HOST,
};
use super::input::{Keyboard, Source, Tablet};
use super::locks::LockState;

const HID_DESCRIPTOR: u8 = 0x21;
const REPORT_DESCRIPTOR: u8 = 0x22;

const GET_REPORT: u8 = 1;
const GET_IDLE: u8 = 2;
const GET_PROTOCOL: u8 = 3;
const SET_REPORT: u8 = 9;
const SET_IDLE: u8 = 10;
const SET_PROTOCOL: u8 = 11;

const INPUT_REPORT: u8 = 1;
const OUTPUT_REPORT: u8 = 2;
const REPORT_PROTOCOL: u8 = 1;
const IDLE_UNIT: Duration = Duration::from_millis(4);

// The items of a report descriptor, each with one byte of data unless it is wide.
const PAGE: u8 = 0x05;
const USAGE: u8 = 0x09;
const FIRST_USAGE: u8 = 0x19;
const LAST_USAGE: u8 = 0x29;
const MINIMUM: u8 = 0x15;
const MAXIMUM: u8 = 0x25;
const WIDE_MAXIMUM: u8 = 0x26;
const BITS: u8 = 0x75;
const COUNT: u8 = 0x95;
const INPUT: u8 = 0x81;
const OUTPUT: u8 = 0x91;
const BEGIN: u8 = 0xa1;
const END: u8 = 0xc0;

const ARRAY: u8 = 0;
const PADDING: u8 = 1;
const ABSOLUTE: u8 = 2;
const RELATIVE: u8 = 6;

struct Model {
    name: &'static str,
    class: [u8; 3],
    interval: u8,
    report_layout: &'static [&'static [u8]],
}

/// Its reports are those of the boot protocol, whichever is chosen.
const KEYBOARD: Model = Model {
    name: "USB Keyboard",
    class: [3, 1, 1],
    // 8 ms. Guests lose keys that come faster.
    interval: 7,
    report_layout: &[
        &[PAGE, 1, USAGE, 6, BEGIN, 1],
        // Modifiers, and a reserved byte.
        &[
            PAGE,
            7,
            FIRST_USAGE,
            0xe0,
            LAST_USAGE,
            0xe7,
            MINIMUM,
            0,
            MAXIMUM,
            1,
            BITS,
            1,
            COUNT,
            8,
            INPUT,
            ABSOLUTE,
        ],
        &[INPUT, PADDING],
        // Lights.
        &[
            PAGE,
            8,
            FIRST_USAGE,
            1,
            LAST_USAGE,
            5,
            COUNT,
            5,
            OUTPUT,
            ABSOLUTE,
            COUNT,
            3,
            OUTPUT,
            PADDING,
        ],
        // Keys.
        &[
            PAGE,
            7,
            FIRST_USAGE,
            0,
            LAST_USAGE,
            0xff,
            WIDE_MAXIMUM,
            0xff,
            0,
            BITS,
            8,
            COUNT,
            6,
            INPUT,
            ARRAY,
        ],
        &[END],
    ],
};

/// A mouse with absolute axes. Windows would treat a digitizer as a pen.
const TABLET: Model = Model {
    name: "USB Tablet",
    class: [3, 0, 0],
    // 1 ms.
    interval: 4,
    report_layout: &[
        &[PAGE, 1, USAGE, 2, BEGIN, 1, USAGE, 1, BEGIN, 0],
        // Buttons.
        &[
            PAGE,
            9,
            FIRST_USAGE,
            1,
            LAST_USAGE,
            3,
            MINIMUM,
            0,
            MAXIMUM,
            1,
            BITS,
            1,
            COUNT,
            3,
            INPUT,
            ABSOLUTE,
        ],
        &[COUNT, 5, INPUT, PADDING],
        // X and Y.
        &[
            PAGE,
            1,
            USAGE,
            0x30,
            USAGE,
            0x31,
            WIDE_MAXIMUM,
            0xff,
            0x7f,
            BITS,
            16,
            COUNT,
            2,
            INPUT,
            ABSOLUTE,
        ],
        // The wheel.
        &[
            USAGE, 0x38, MINIMUM, 0x81, MAXIMUM, 0x7f, BITS, 8, COUNT, 1, INPUT, RELATIVE,
        ],
        &[END, END],
    ],
};

pub(super) struct Hid {
    model: &'static Model,
    source: Source,
    protocol: u8,
    /// How long to go without a change before repeating the report, or zero for ever (section
    /// 7.2.4).
    idle_rate: u8,
    last_report: Instant,
}

impl Hid {
    pub(super) fn keyboard(keyboard: &Keyboard) -> Self {
        Self::new(&KEYBOARD, &keyboard.source)
    }

    pub(super) fn tablet(tablet: &Tablet) -> Self {
        Self::new(&TABLET, &tablet.0)
    }

    fn new(model: &'static Model, source: &Source) -> Self {
        // A reset or a new boot puts the lights out.
        source.reports.lock().locks = LockState::default();
        Self {
            model,
            source: source.clone(),
            protocol: REPORT_PROTOCOL,
            idle_rate: 0,
            last_report: Instant::now(),
        }
    }
}

impl Class for Hid {
    fn profile(&self) -> Profile {
        let Model {
            name,
            class,
            interval,
            report_layout,
        } = *self.model;
        let (version, country, length) = ([0x11, 1], 0, report_layout.concat().len().to_le_bytes());
        Profile {
            speed: Speed::High,
            // Those of QEMU's devices, which guests' drivers and rules know.
            vendor: 0x0627,
            product: 0x0001,
            name,
            class,
            class_descriptor: descriptor(
                HID_DESCRIPTOR,
                &[&version, &[country, 1, REPORT_DESCRIPTOR], &length[..2]],
            ),
            endpoints: vec![Endpoint::Interrupt {
                address: TO_HOST | 1,
                interval,
            }],
        }
    }

    /// What was typed at one driver is not meant for the next.
    fn reset(&mut self) {
        self.source.reports.lock().waiting.clear();
        *self = Self::new(self.model, &self.source);
    }

    fn control(&mut self, setup: Setup, data: &[u8]) -> Answer {
        let [low, high] = setup.value.to_le_bytes();
        match (setup.kind, setup.request, high, data) {
            (GET_INTERFACE, DESCRIPTOR, HID_DESCRIPTOR, _) => {
                return Ok(self.profile().class_descriptor);
            }
            (GET_INTERFACE, DESCRIPTOR, REPORT_DESCRIPTOR, _) => {
                return Ok(self.model.report_layout.concat());
            }
            (GET_CLASS, GET_REPORT, INPUT_REPORT, _) => {
                return Ok(self.source.reports.lock().current.clone());
            }
            (GET_CLASS, GET_REPORT, OUTPUT_REPORT, _) => {
                return Ok(vec![self.source.reports.lock().locks.lights()]);
            }
            (GET_CLASS, GET_IDLE, ..) => return Ok(vec![self.idle_rate]),
            (GET_CLASS, GET_PROTOCOL, ..) => return Ok(vec![self.protocol]),
            (SET_CLASS, SET_REPORT, OUTPUT_REPORT, &[lights, ..]) => {
                self.source.reports.lock().locks.set_lights(lights)
            }
            (SET_CLASS, SET_IDLE, ..) => self.idle_rate = high,
            (SET_CLASS, SET_PROTOCOL, ..) => self.protocol = low,
            _ => return Err(Refusal::Stall),
        }
        Ok(Vec::new())
    }

    fn send(&mut self, _: usize) -> Answer {
        let (now, mut reports) = (Instant::now(), self.source.reports.lock());
        let is_due = self.next_due().is_some_and(|time| time <= now);
        let report = reports
            .waiting
            .pop_front()
            .or_else(|| is_due.then(|| reports.current.clone()));
        let report = report.ok_or(Refusal::NotYet)?;
        reports.locks.note_read(&report, now);
        self.last_report = now;
        Ok(report)
    }

    fn next_due(&self) -> Option<Instant> {
        (self.idle_rate != 0).then(|| self.last_report + IDLE_UNIT * self.idle_rate.into())
    }
}
