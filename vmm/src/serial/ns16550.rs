//! A 16550A whose registers are a byte apart.

use std::convert::Infallible;
use std::sync::Arc;

use vm_superio::serial::NoEvents;
use vm_superio::{Serial, Trigger};

use crate::registers::BusDevice;
use crate::{Hypervisor, SerialOutput};

/// An edge-triggered line.
struct Pulse(Arc<dyn Hypervisor>, u32);

impl Trigger for Pulse {
    type E = Infallible;

    fn trigger(&self) -> Result<(), Infallible> {
        [true, false]
            .into_iter()
            .for_each(|is_high| self.0.set_line(self.1, is_high));
        Ok(())
    }
}

pub(crate) struct Ns16550(Serial<Pulse, NoEvents, SerialOutput>);

impl Ns16550 {
    pub(crate) fn new(output: SerialOutput, hypervisor: Arc<dyn Hypervisor>, line: u32) -> Self {
        Self(Serial::new(Pulse(hypervisor, line), output))
    }
}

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
