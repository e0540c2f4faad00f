//! A 16550A whose registers are a byte apart.

use std::convert::Infallible;
use std::sync::Arc;

use vm_superio::serial::NoEvents;
use vm_superio::{Serial, Trigger};

use super::output::SerialOutput;
use crate::Hypervisor;
use crate::lifecycle::Passive;
use crate::registers::BusDevice;

/// The port's interrupt line, which is edge-triggered.
struct InterruptLine {
    hypervisor: Arc<dyn Hypervisor>,
    line: u32,
}

impl Trigger for InterruptLine {
    type E = Infallible;

    fn trigger(&self) -> Result<(), Infallible> {
        self.hypervisor.pulse_line(self.line);
        Ok(())
    }
}

/// Puts vm-superio's serial port on our bus.
pub(crate) struct Ns16550(Serial<InterruptLine, NoEvents, SerialOutput>);

impl Ns16550 {
    pub(crate) fn new(output: SerialOutput, hypervisor: Arc<dyn Hypervisor>, line: u32) -> Self {
        Self(Serial::new(InterruptLine { hypervisor, line }, output))
    }
}

/// A byte is sent within the write that brings it, and none is ever received.
impl Passive for Ns16550 {}

impl BusDevice for Ns16550 {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        if let (Ok(register), [value, ..]) = (offset.try_into(), data) {
            *value = self.0.read(register);
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        if let (Ok(register), &[value, ..]) = (offset.try_into(), data) {
            // As on a real port, the guest cannot tell that nobody is listening.
            let _ = self.0.write(register, value);
        }
    }
}
