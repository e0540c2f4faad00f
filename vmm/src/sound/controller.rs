//! What the controller does: passes commands to the codec, and takes samples from streams.

use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use parking_lot::Mutex;
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

use super::AudioOutput;
use super::codec::Codec;
use super::registers::{
    BUFFERS, CODEC_CHANGES, COMMANDS, COMMANDS_CONTROL, COMMANDS_READ, COMMANDS_WRITTEN, CONTROL,
    CYCLE_LENGTH, FIRST_OUTPUT, HELD_STREAMS, INTERRUPT_ENABLE, INTERRUPT_STATUS, LAST_BUFFER,
    POSITION, POSITIONS, RESET_POINTER, RESPONSES, RESPONSES_CONTROL, RESPONSES_STATUS,
    RESPONSES_WRITTEN, Registers, STREAM_CONTROL, STREAM_STATUS, STREAMS, WAKE_ENABLE, WALL_CLOCK,
};
use crate::pci::Interrupts;
use crate::registers::{BusDevice, flag};

const OUT_OF_RESET: u64 = 1;
const STREAM_RESET: u64 = 1;
/// In the control register of a ring or of a stream.
const RUN: u64 = 1 << 1;
/// In a stream's status and, to enable their interrupts, in its control.
const BUFFER_DONE: u64 = 1 << 2;
const DESCRIPTOR_ERROR: u64 = 1 << 4;
/// The same, for responses.
const RESPONSE_ARRIVED: u64 = 1;

/// Where the clock and the streams' positions can be read too, for programs that map only that
/// page.
const ALIASES: u64 = 0x2000;
/// After a longer stall of the host, the guest could not have kept its buffer filled.
const MAX_STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
struct Stream {
    /// Up to when its samples have been taken, if it is running.
    played_until: Option<Instant>,
    buffer: u64,
    offset: u64,
}

pub(super) struct Controller {
    registers: Registers,
    codec: Codec,
    /// Those that are outputs.
    streams: [Stream; 4],
    started: Instant,
    is_bus_master: bool,
    memory: GuestMemoryMmap,
    interrupts: Arc<Mutex<Interrupts>>,
}

impl Controller {
    pub(super) fn new(memory: GuestMemoryMmap, interrupts: Arc<Mutex<Interrupts>>) -> Self {
        let (registers, codec, streams) = (Registers::new(), Codec::default(), Default::default());
        Self {
            registers,
            codec,
            streams,
            started: Instant::now(),
            is_bus_master: false,
            memory,
            interrupts,
        }
    }

    pub(super) fn set_bus_master(&mut self, is_master: bool) {
        self.is_bus_master = is_master;
        self.run_commands();
        self.update_interrupt();
    }

    fn run_commands(&mut self) {
        let Self {
            registers,
            codec,
            memory,
            is_bus_master,
            ..
        } = self;
        if registers.has(RESPONSES_WRITTEN, RESET_POINTER) {
            registers.set(RESPONSES_WRITTEN, 0);
        }
        if registers.has(COMMANDS_READ, RESET_POINTER) {
            // The first edition of the specification has the bit clear itself, so a driver may
            // start with it set.
            registers.set(
                COMMANDS_READ,
                flag(!registers.has(COMMANDS_CONTROL, RUN), RESET_POINTER),
            );
        }
        let is_running = *is_bus_master && registers.has(COMMANDS_CONTROL, RUN);
        while is_running && registers.get(COMMANDS_READ) != registers.get(COMMANDS_WRITTEN) {
            let [command, response] =
                [COMMANDS_READ, RESPONSES_WRITTEN].map(|index| (registers.get(index) + 1) % 256);
            registers.set(COMMANDS_READ, command);
            // Only the first codec is there to answer.
            let command = memory.read_obj::<u32>(GuestAddress(
                registers.get(COMMANDS).saturating_add(4 * command),
            ));
            let Some(answer) = command
                .ok()
                .filter(|command| command >> 28 == 0)
                .map(|command| codec.answer(command))
            else {
                continue;
            };
            let place = GuestAddress(registers.get(RESPONSES).saturating_add(8 * response));
            if registers.has(RESPONSES_CONTROL, RUN)
                && memory.write_obj(u64::from(answer), place).is_ok()
            {
                registers.set(RESPONSES_WRITTEN, response);
                // The ring is about to be empty, which calls for an interrupt whatever the count.
                registers.raise(RESPONSES_STATUS, RESPONSE_ARRIVED);
            }
        }
    }

    fn update_interrupt(&mut self) {
        const CONTROLLER: u64 = 1 << 30;
        const ANY: u64 = 1 << 31;
        let registers = &mut self.registers;
        let are_due = |status, enable, flags| registers.has(status, registers.get(enable) & flags);
        let has_news = are_due(RESPONSES_STATUS, RESPONSES_CONTROL, RESPONSE_ARRIVED)
            || are_due(CODEC_CHANGES, WAKE_ENABLE, 1);
        let stream = |number| {
            are_due(
                STREAM_STATUS.of(number),
                STREAM_CONTROL.of(number),
                BUFFER_DONE | DESCRIPTOR_ERROR,
            )
        };
        let status = (0..STREAMS).fold(flag(has_news, CONTROLLER), |status, number| {
            status | flag(stream(number), 1 << number)
        });
        registers.set(INTERRUPT_STATUS, status | flag(status != 0, ANY));
        self.interrupts.lock().set_intx(
            registers.has(INTERRUPT_ENABLE, ANY) && registers.has(INTERRUPT_ENABLE, status),
        );
    }

    /// Moves the streams on to the present. Returns the codec's samples, or none if no stream is
    /// running.
    pub(super) fn advance(&mut self) -> Option<Vec<u8>> {
        if !self.is_bus_master {
            return None;
        }
        let mut heard: Option<Vec<u8>> = None;
        for (index, number) in (FIRST_OUTPUT..STREAMS).enumerate() {
            let Some(until) = &mut self.streams[index].played_until else {
                continue;
            };
            let (late, frame) = (
                until.elapsed(),
                Duration::from_secs(1) / AudioOutput::FRAMES_A_SECOND,
            );
            let frames =
                u32::try_from(late.min(MAX_STEP).as_nanos() / frame.as_nanos()).unwrap_or(0);
            *until += frame * frames + late.saturating_sub(MAX_STEP);
            let mut samples = vec![0; (frames * AudioOutput::FRAME_SIZE) as usize];
            if self.take(index, number, &mut samples).is_none() {
                guest_warn!("a sound stream stops, as its buffers are empty or not in RAM");
                self.registers
                    .raise(STREAM_STATUS.of(number), DESCRIPTOR_ERROR);
                self.registers.set(
                    STREAM_CONTROL.of(number),
                    self.registers.get(STREAM_CONTROL.of(number)) & !RUN,
                );
                self.streams[index].played_until = None;
            }
            let tag = self.registers.get(STREAM_CONTROL.of(number)) >> 20;
            heard = if tag != 0 && tag == u64::from(self.codec.stream()) {
                Some(samples)
            } else {
                Some(heard.unwrap_or_default())
            };
        }
        self.update_interrupt();
        heard
    }

    fn take(&mut self, index: usize, number: u64, mut samples: &mut [u8]) -> Option<()> {
        const INTERRUPT_WHEN_DONE: u64 = 1 << 32;
        let Self {
            registers, memory, ..
        } = self;
        let stream = &mut self.streams[index];
        let position = registers.get(POSITION.of(number)) + samples.len() as u64;
        let position = position.checked_rem(registers.get(CYCLE_LENGTH.of(number)))?;
        while !samples.is_empty() {
            let entry = registers
                .get(BUFFERS.of(number))
                .checked_add(16 * stream.buffer)?;
            let [start, length_and_flags]: [u64; 2] = memory.read_obj(GuestAddress(entry)).ok()?;
            let left = (length_and_flags & 0xffff_ffff)
                .checked_sub(stream.offset)
                .filter(|left| *left != 0)?;
            let part = samples.split_off_mut(..samples.len().min(left.try_into().ok()?))?;
            memory
                .read_slice(part, GuestAddress(start.checked_add(stream.offset)?))
                .ok()?;
            stream.offset += part.len() as u64;
            if part.len() as u64 == left {
                (stream.buffer, stream.offset) = (
                    (stream.buffer + 1) % (registers.get(LAST_BUFFER.of(number)) + 1),
                    0,
                );
                registers.raise(
                    STREAM_STATUS.of(number),
                    flag(length_and_flags & INTERRUPT_WHEN_DONE != 0, BUFFER_DONE),
                );
            }
        }
        registers.set(POSITION.of(number), position);
        if registers.has(POSITIONS, 1) {
            let place = (registers.get(POSITIONS) - 1).checked_add(8 * number)?;
            memory
                .write_obj(u32::try_from(position).ok()?, GuestAddress(place))
                .ok()?;
        }
        Some(())
    }
}

impl BusDevice for Controller {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let ticks_of_24_mhz = self.started.elapsed().as_nanos() * 24 / 1000;
        self.registers
            .set(WALL_CLOCK, ticks_of_24_mhz.try_into().unwrap_or(0));
        self.registers.read(offset % ALIASES, data);
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let was_running = self.registers.has(CONTROL, OUT_OF_RESET);
        self.registers.write(offset, data);
        match (was_running, self.registers.has(CONTROL, OUT_OF_RESET)) {
            (true, false) => {
                *self = Self {
                    is_bus_master: self.is_bus_master,
                    ..Self::new(self.memory.clone(), self.interrupts.clone())
                }
            }
            // The codec asks for its address.
            (false, true) => self.registers.raise(CODEC_CHANGES, 1),
            _ => {}
        }
        for number in 0..STREAMS {
            if self.registers.has(STREAM_CONTROL.of(number), STREAM_RESET) {
                self.registers.reset_stream(number);
                self.registers.set(STREAM_CONTROL.of(number), STREAM_RESET);
            }
        }
        for (number, stream) in (FIRST_OUTPUT..).zip(&mut self.streams) {
            let control = self.registers.get(STREAM_CONTROL.of(number));
            let is_running = control & RUN != 0 && !self.registers.has(HELD_STREAMS, 1 << number);
            stream.played_until =
                is_running.then(|| stream.played_until.unwrap_or_else(Instant::now));
            if control & STREAM_RESET != 0 {
                *stream = Stream::default();
            }
        }
        self.run_commands();
        self.update_interrupt();
    }
}
