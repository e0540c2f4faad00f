//! Turns a device's events into the ISR byte and INTx, or into MSI-X messages.
//!
//! Device threads take this lock, so it is apart from the rest of the transport, whose holder may
//! be waiting for them.

use despina_gpu::Interrupt;
use despina_wire::virtio::{NO_VECTOR, isr};
use parking_lot::{Mutex, MutexGuard};

use crate::pci::Interrupts;

pub(super) struct Signals(Mutex<State>);

pub(super) struct State {
    pub(super) pci: Interrupts,
    pub(super) config_vector: u16,
    pub(super) queue_vectors: Vec<u16>,
    pub(super) config_generation: u8,
    pub(super) needs_reset: bool,
    has_used_buffers: bool,
    has_config_change: bool,
}

impl Signals {
    pub(super) fn new(pci: Interrupts, queues: usize) -> Self {
        Self(Mutex::new(State {
            pci,
            config_vector: NO_VECTOR,
            queue_vectors: vec![NO_VECTOR; queues],
            config_generation: 0,
            needs_reset: false,
            has_used_buffers: false,
            has_config_change: false,
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl State {
    /// Reading the byte clears it.
    ///
    /// Windows's display-only driver knows the exact values 1 and 3, and takes 3 to mean a
    /// configuration change alone. So a change reads as 3, as it does on QEMU, and used buffers are
    /// then reported by a second interrupt.
    pub(super) fn take_isr(&mut self) -> u8 {
        let status = if std::mem::take(&mut self.has_config_change) {
            isr::CONFIG | isr::QUEUE
        } else if std::mem::take(&mut self.has_used_buffers) {
            isr::QUEUE
        } else {
            0
        };
        self.pci.set_intx(self.has_used_buffers);
        status
    }

    /// Any vector in the table is accepted, whether or not MSI-X is enabled: Triton checks that on
    /// INTx too.
    pub(super) fn accept(&self, vector: u16) -> u16 {
        if self.pci.has_vector(vector) {
            vector
        } else {
            NO_VECTOR
        }
    }

    pub(super) fn reset(&mut self) {
        self.config_vector = NO_VECTOR;
        self.queue_vectors.fill(NO_VECTOR);
        (
            self.needs_reset,
            self.has_used_buffers,
            self.has_config_change,
        ) = (false, false, false);
        self.pci.cancel();
    }
}

impl Interrupt for Signals {
    fn queue_used(&self, queue: u16) {
        let state = &mut *self.lock();
        if state.pci.uses_msix() {
            state.pci.send(
                state
                    .queue_vectors
                    .get(usize::from(queue))
                    .copied()
                    .unwrap_or(NO_VECTOR),
            );
        } else {
            state.has_used_buffers = true;
            state.pci.set_intx(true);
        }
    }

    fn config_changed(&self) {
        let state = &mut *self.lock();
        state.config_generation = state.config_generation.wrapping_add(1);
        // The specification wants the bit set with MSI-X too.
        state.has_config_change = true;
        state.pci.set_intx(true);
        if state.pci.uses_msix() {
            state.pci.send(state.config_vector);
        }
    }

    fn needs_reset(&self) {
        self.lock().needs_reset = true;
        self.config_changed();
    }
}
