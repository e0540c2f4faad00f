//! A driver for the sound card, with the numbers of Intel's High Definition Audio 1.0a.

use crate::{SOUND, TestMachine};

/// The controller's registers and their bits, by the specification's names (section 3.3).
pub(crate) mod hda {
    pub(crate) const GCTL: u64 = 0x08;
    pub(crate) const STATESTS: u64 = 0x0e;
    pub(crate) const INTCTL: u64 = 0x20;
    pub(crate) const INTSTS: u64 = 0x24;
    // The ring of commands.
    pub(crate) const CORBLBASE: u64 = 0x40;
    pub(crate) const CORBWP: u64 = 0x48;
    pub(crate) const CORBRP: u64 = 0x4a;
    pub(crate) const CORBCTL: u64 = 0x4c;
    // The ring of responses.
    pub(crate) const RIRBLBASE: u64 = 0x50;
    pub(crate) const RIRBWP: u64 = 0x58;
    pub(crate) const RIRBCTL: u64 = 0x5c;
    pub(crate) const RIRBSTS: u64 = 0x5d;
    pub(crate) const DPLBASE: u64 = 0x70;

    // Bits of INTCTL and INTSTS. The low bits are the streams'.
    pub(crate) const GLOBAL_INTERRUPT: u32 = 1 << 31;
    pub(crate) const CONTROLLER_INTERRUPT: u32 = 1 << 30;

    // Bits of the rings' registers.
    pub(crate) const POINTER_RESET: u16 = 1 << 15;
    pub(crate) const RESPONSE_INTERRUPT: u8 = 1;
    pub(crate) const RING_RUN: u8 = 1 << 1;
}

/// The registers of the first output stream, which follows four input streams (section 3.3.35).
pub(crate) mod output {
    /// The control register, with the status register as its top byte.
    pub(crate) const CONTROL: u64 = 0x100;
    pub(crate) const STATUS: u64 = 0x103;
    pub(crate) const POSITION: u64 = 0x104;
    /// The length of the cyclic buffer, and then the index of its last descriptor.
    pub(crate) const LENGTH: u64 = 0x108;
    pub(crate) const DESCRIPTOR_LIST: u64 = 0x118;

    // Fields of the control and status word.
    pub(crate) const RUN: u32 = 1 << 1;
    pub(crate) const INTERRUPT_ON_COMPLETION: u32 = 1 << 2;
    pub(crate) const INTERRUPT_ON_DESCRIPTOR_ERROR: u32 = 1 << 4;
    pub(crate) const STREAM_NUMBER_5: u32 = 5 << 20;
    pub(crate) const BUFFER_COMPLETE: u32 = 1 << 26;
    pub(crate) const DESCRIPTOR_ERROR: u32 = 1 << 28;

    /// The stream's bit in INTSTS.
    pub(crate) const INTERRUPT: u32 = 1 << 4;
    /// Beside a buffer's length in its descriptor, asks for an interrupt at its end.
    pub(crate) const INTERRUPT_AT_END: u64 = 1 << 32;
}

/// The nodes of the codec.
pub(crate) mod node {
    pub(crate) const ROOT: u32 = 0;
    pub(crate) const FUNCTION_GROUP: u32 = 1;
    pub(crate) const CONVERTER: u32 = 2;
    pub(crate) const PIN: u32 = 3;
}

/// The codec's verbs, whose low bits take a payload (section 7.3.3).
pub(crate) mod verb {
    pub(crate) const SET_FORMAT: u32 = 0x2_0000;
    pub(crate) const SET_STREAM: u32 = 0x7_0600;
    pub(crate) const SET_PIN_CONTROL: u32 = 0x7_0700;
    pub(crate) const GET_FORMAT: u32 = 0xa_0000;
    pub(crate) const GET_PARAMETER: u32 = 0xf_0000;
    pub(crate) const GET_CONNECTIONS: u32 = 0xf_0200;
    pub(crate) const GET_SUBSYSTEM_ID: u32 = 0xf_2000;
}

/// The payloads of `GET_PARAMETER` (section 7.3.4).
pub(crate) mod parameter {
    pub(crate) const NODE_COUNT: u32 = 0x04;
    pub(crate) const FUNCTION_GROUP_TYPE: u32 = 0x05;
    pub(crate) const WIDGET_CAPABILITIES: u32 = 0x09;
    pub(crate) const SIZES_AND_RATES: u32 = 0x0a;
    pub(crate) const CONNECTION_COUNT: u32 = 0x0e;
}

pub(crate) const SUBSYSTEM_ID: u32 = 0x1af4_0011;
/// The stream format of two 16-bit channels at 48 kHz.
pub(crate) const STEREO_FORMAT: u32 = 0x11;

/// A controller that is out of reset, with both rings running.
pub(crate) struct Card<'a> {
    machine: &'a TestMachine,
    pub(crate) bar: u64,
    commands: u64,
    responses: u64,
}

impl<'a> Card<'a> {
    pub(crate) fn start(machine: &'a TestMachine) -> Self {
        let bar = machine.enable(SOUND);
        let commands = machine.allocate(4096);
        let responses = machine.allocate(4096);

        // The controller is in reset while the lowest bit is clear.
        machine.put(bar + hda::GCTL, &0_u32);
        machine.put(bar + hda::GCTL, &1_u32);
        assert_eq!(
            machine.get::<u16>(bar + hda::STATESTS),
            1,
            "there is one codec"
        );

        machine.put(bar + hda::CORBLBASE, &commands);
        machine.put(bar + hda::RIRBLBASE, &responses);
        for reset in [hda::POINTER_RESET, 0] {
            machine.put(bar + hda::CORBRP, &reset);
            assert_eq!(machine.get::<u16>(bar + hda::CORBRP), reset);
        }
        // The write goes on into RINTCNT. Windows asks for an interrupt only after many responses.
        machine.put(bar + hda::RIRBWP, &[hda::POINTER_RESET, 0xc0]);
        machine.put(bar + hda::CORBCTL, &hda::RING_RUN);
        machine.put(
            bar + hda::RIRBCTL,
            &(hda::RING_RUN | hda::RESPONSE_INTERRUPT),
        );

        let every_stream = 0xff;
        let interrupts = hda::GLOBAL_INTERRUPT | hda::CONTROLLER_INTERRUPT | every_stream;
        machine.put(bar + hda::INTCTL, &interrupts);
        Self {
            machine,
            bar,
            commands,
            responses,
        }
    }

    /// Sends one verb, checks that its response brings one interrupt, and returns the response.
    pub(crate) fn ask(&self, node: u32, verb: u32) -> u32 {
        let Self { machine, bar, .. } = *self;
        let index = (machine.get::<u16>(bar + hda::CORBWP) + 1) % 256;
        machine.put(self.commands + 4 * u64::from(index), &(node << 20 | verb));
        machine.put(bar + hda::CORBWP, &index);

        assert!(machine.line_is_high(SOUND));
        assert_eq!(
            machine.get::<u32>(bar + hda::INTSTS),
            hda::GLOBAL_INTERRUPT | hda::CONTROLLER_INTERRUPT
        );
        assert_eq!(machine.get::<u16>(bar + hda::RIRBWP), index);
        machine.put(bar + hda::RIRBSTS, &hda::RESPONSE_INTERRUPT);
        assert!(!machine.line_is_high(SOUND));
        machine.get(self.responses + 8 * u64::from(index))
    }

    /// Starts the output stream on a cyclic buffer. Each of its parts is an address and a length.
    pub(crate) fn play(&self, buffers: &[[u64; 2]], length: u32) {
        let Self { machine, bar, .. } = *self;
        self.ask(node::CONVERTER, verb::SET_STREAM | 5 << 4);
        // The stream is in reset while the lowest bit is set.
        machine.put(bar + output::CONTROL, &1_u8);
        machine.put(bar + output::CONTROL, &0_u8);

        let last_index = u32::try_from(buffers.len() - 1).unwrap();
        machine.put(bar + output::LENGTH, &[length, last_index]);
        machine.put(bar + output::DESCRIPTOR_LIST, &machine.place(buffers));
        let interrupts = output::INTERRUPT_ON_COMPLETION | output::INTERRUPT_ON_DESCRIPTOR_ERROR;
        machine.put(
            bar + output::CONTROL,
            &(output::STREAM_NUMBER_5 | interrupts | output::RUN),
        );
    }

    /// Stops the output stream, and acknowledges the end of a buffer.
    pub(crate) fn stop(&self) {
        let control = output::STREAM_NUMBER_5 | output::INTERRUPT_ON_COMPLETION;
        self.machine.put(
            self.bar + output::CONTROL,
            &(control | output::BUFFER_COMPLETE),
        );
    }
}
