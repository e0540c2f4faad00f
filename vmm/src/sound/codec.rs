//! A codec with one converter wired to one line out (section 7.3).
//!
//! The codec has one format and no amplifier, so guests resample and set the volume themselves.

use std::collections::BTreeMap;

use super::spec::codec::{
    CodecCommand, FORMAT_PCM, GROUP_TYPE_AUDIO, PCM_16_BITS, PCM_48_KHZ, PIN_CAN_OUTPUT,
    PIN_OUT_ENABLE, SubordinateNodes, WIDGET_CONNECTION_LIST, WIDGET_FORMAT_OVERRIDE,
    WIDGET_STEREO, WIDGET_TYPE_OUTPUT, WIDGET_TYPE_PIN_COMPLEX, control, parameter, verb,
};

// The nodes. The root holds the function group, which holds the two widgets.
const ROOT: u8 = 0;
const GROUP: u8 = 1;
const CONVERTER: u8 = 2;
const PIN: u8 = 3;

/// The ids of QEMU's codec of this shape. Windows needs the subsystem's not to be zero.
const ID: u32 = 0x1af4_0011;
/// Version 1.0 of the specification, and revision 1 and stepping 1 of the codec.
const REVISION: u32 = 0x0010_0101;
/// A delay of eight samples for input, and the same for output.
const DELAYS: u32 = 0x0808;
/// A green jack for a line out, in the first association, that cannot sense a plug.
const LINE_OUT: u32 = 0x0000_4110;

/// What the driver has set in the codec.
#[derive(Default)]
pub(super) struct Codec {
    format: u16,
    /// The values of controls, by node and control.
    controls: BTreeMap<(u8, u8), u8>,
}

impl Codec {
    /// Whether the converter takes its samples from the stream with that tag. Zero is no stream's.
    pub(super) fn plays(&self, tag: u64) -> bool {
        let value = self.controls.get(&(CONVERTER, control::CONVERTER_STREAM));
        tag != 0 && value.is_some_and(|value| u64::from(value >> 4) == tag)
    }

    /// Runs a command, and returns the response. Whatever the codec lacks reads as zero.
    pub(super) fn respond(&mut self, command: CodecCommand) -> u32 {
        match (command.node(), command.verb()) {
            (_, verb::GET) => return self.get(command),
            (CONVERTER, verb::GET_CONVERTER_FORMAT) => return self.format.into(),
            (_, verb::SET) => self.set(command),
            (CONVERTER, verb::SET_CONVERTER_FORMAT) => self.format = command.wide_payload(),
            _ => {}
        }
        0
    }

    fn get(&self, command: CodecCommand) -> u32 {
        let key = (command.node(), command.control());
        let stored = self.controls.get(&key).copied();
        match key {
            (node, control::PARAMETER) => get_parameter(node, command.payload()),
            (PIN, control::CONNECTION_LIST_ENTRY) if command.payload() == 0 => CONVERTER.into(),
            (PIN, control::CONFIGURATION_DEFAULT) => LINE_OUT,
            (PIN, control::PIN_WIDGET) => stored.unwrap_or(PIN_OUT_ENABLE).into(),
            (ROOT | GROUP, control::SUBSYSTEM_ID) => ID,
            (_, control::POWER_STATE) => {
                // The actual state, in the high nibble, is always the one that was asked for.
                let state = u32::from(stored.unwrap_or(0) & 0xf);
                state << 4 | state
            }
            _ => stored.unwrap_or(0).into(),
        }
    }

    fn set(&mut self, command: CodecCommand) {
        let key = (command.node(), command.control());
        match key {
            (GROUP, control::FUNCTION_RESET) => *self = Self::default(),
            (
                GROUP | CONVERTER | PIN,
                control::POWER_STATE | control::CONVERTER_STREAM | control::PIN_WIDGET,
            ) => {
                self.controls.insert(key, command.payload());
            }
            _ => {}
        }
    }
}

fn get_parameter(node: u8, id: u8) -> u32 {
    let nodes = |first, count| SubordinateNodes::new().with_first(first).with_count(count);
    match (node, id) {
        (ROOT, parameter::VENDOR_ID) | (ROOT | GROUP, parameter::SUBSYSTEM_ID) => ID,
        (ROOT, parameter::REVISION_ID) => REVISION,
        (ROOT, parameter::SUBORDINATE_NODES) => nodes(GROUP, 1).into(),
        (GROUP, parameter::SUBORDINATE_NODES) => nodes(CONVERTER, 2).into(),
        (GROUP, parameter::FUNCTION_GROUP_TYPE) => GROUP_TYPE_AUDIO,
        (GROUP, parameter::AUDIO_GROUP_CAPABILITIES) => DELAYS,
        (GROUP | CONVERTER, parameter::PCM_SIZES_AND_RATES) => PCM_16_BITS | PCM_48_KHZ,
        (GROUP | CONVERTER, parameter::STREAM_FORMATS) => FORMAT_PCM,
        (CONVERTER, parameter::WIDGET_CAPABILITIES) => {
            WIDGET_TYPE_OUTPUT | WIDGET_FORMAT_OVERRIDE | WIDGET_STEREO
        }
        (PIN, parameter::WIDGET_CAPABILITIES) => {
            WIDGET_TYPE_PIN_COMPLEX | WIDGET_CONNECTION_LIST | WIDGET_STEREO
        }
        (PIN, parameter::PIN_CAPABILITIES) => PIN_CAN_OUTPUT,
        (PIN, parameter::CONNECTION_LIST_LENGTH) => 1,
        _ => 0,
    }
}
