//! A codec with one converter wired to one line out (High Definition Audio 1.0a, section 7.3).
//!
//! It has one format and no amplifier, so guests resample and set the volume themselves.

use std::collections::BTreeMap;

use crate::registers::{bits, byte};

const ROOT: u16 = 0;
const GROUP: u16 = 1;
const CONVERTER: u16 = 2;
const PIN: u16 = 3;

/// Those of QEMU's codec of this shape. Windows needs the subsystem's not to be zero.
const ID: u32 = 0x1af4_0011;

// Verbs of four bits.
const SET_FORMAT: u16 = 0x2;
const GET_FORMAT: u16 = 0xa;
// Verbs of twelve bits start with one of these, and end with a control.
const SET: u16 = 0x7;
const GET: u16 = 0xf;

const PARAMETER: u8 = 0x00;
const CONNECTIONS: u8 = 0x02;
const POWER_STATE: u8 = 0x05;
const STREAM: u8 = 0x06;
const PIN_CONTROL: u8 = 0x07;
const PIN_CONFIGURATION: u8 = 0x1c;
const SUBSYSTEM: u8 = 0x20;
const RESET: u8 = 0xff;

#[derive(Default)]
pub(super) struct Codec {
    format: u16,
    /// What has been set, by node and control.
    controls: BTreeMap<(u16, u8), u8>,
}

impl Codec {
    /// The number of the stream that it plays. Zero is none.
    pub(super) fn stream(&self) -> u8 {
        self.controls
            .get(&(CONVERTER, STREAM))
            .map_or(0, |value| value >> 4)
    }

    /// What it does not have reads as zero.
    pub(super) fn answer(&mut self, command: u32) -> u32 {
        const OUTPUT_ENABLED: u8 = 0x40;
        // A green jack for a line out, in the first association, that cannot sense a plug.
        const LINE_OUT: u32 = 0x0000_4110;
        let (node, verb, control, value) = (
            bits(command, 20, 8),
            bits(command, 16, 4),
            byte(command, 1),
            byte(command, 0),
        );
        let stored = self.controls.get(&(node, control)).copied();
        match (node, verb, control) {
            (_, GET, PARAMETER) => return parameter(node, value),
            (PIN, GET, CONNECTIONS) if value == 0 => return CONVERTER.into(),
            (PIN, GET, PIN_CONFIGURATION) => return LINE_OUT,
            (PIN, GET, PIN_CONTROL) => return stored.unwrap_or(OUTPUT_ENABLED).into(),
            (..=GROUP, GET, SUBSYSTEM) => return ID,
            // It is in whichever state it was asked for.
            (_, GET, POWER_STATE) => return u32::from(stored.unwrap_or(0) & 0xf) * 0x11,
            (_, GET, _) => return stored.unwrap_or(0).into(),
            (CONVERTER, GET_FORMAT, _) => return self.format.into(),
            (CONVERTER, SET_FORMAT, _) => self.format = bits(command, 0, 16),
            (GROUP, SET, RESET) => *self = Self::default(),
            (GROUP..=PIN, SET, POWER_STATE | STREAM | PIN_CONTROL) => {
                self.controls.insert((node, control), value);
            }
            _ => {}
        }
        0
    }
}

fn parameter(node: u16, id: u8) -> u32 {
    const VENDOR: u8 = 0x00;
    const SUBSYSTEM_ID: u8 = 0x01;
    const REVISION: u8 = 0x02;
    const CHILDREN: u8 = 0x04;
    const GROUP_TYPE: u8 = 0x05;
    const GROUP_DELAYS: u8 = 0x08;
    const WIDGET: u8 = 0x09;
    const SIZES_AND_RATES: u8 = 0x0a;
    const FORMATS: u8 = 0x0b;
    const PIN_CAPABILITIES: u8 = 0x0c;
    const CONNECTION_COUNT: u8 = 0x0e;
    let (stereo, own_formats, connection_list, pin_complex) = (1, 1 << 4, 1 << 8, 4 << 20);
    let (audio, pcm, sixteen_bits, rate_48_khz, output) = (1, 1, 1 << 17, 1 << 6, 1 << 4);
    match (node, id) {
        (ROOT, VENDOR) | (ROOT | GROUP, SUBSYSTEM_ID) => ID,
        (ROOT, REVISION) => 0x0010_0101,
        // The first, and how many.
        (ROOT, CHILDREN) => u32::from(GROUP) << 16 | 1,
        (GROUP, CHILDREN) => u32::from(CONVERTER) << 16 | 2,
        (GROUP, GROUP_TYPE) => audio,
        (GROUP, GROUP_DELAYS) => 0x808,
        (GROUP | CONVERTER, SIZES_AND_RATES) => sixteen_bits | rate_48_khz,
        (GROUP | CONVERTER, FORMATS) => pcm,
        (CONVERTER, WIDGET) => own_formats | stereo,
        (PIN, WIDGET) => pin_complex | connection_list | stereo,
        (PIN, PIN_CAPABILITIES) => output,
        (PIN, CONNECTION_COUNT) => 1,
        _ => 0,
    }
}
