//! Stands in for KVM: it takes the board's interrupts, and notes where the hostmem window is.

use std::collections::VecDeque;

use despina_driver::Interrupt;
use despina_gpu::{HostmemMapper, ReservedWindow};
use despina_vmm::{Hypervisor, Msi, PowerChange, Rom};
use parking_lot::Mutex;

/// A hypervisor with no CPUs. The drivers poll it for their interrupts.
#[derive(Default)]
pub(crate) struct SimulatedHypervisor(Mutex<State>);

#[derive(Default)]
struct State {
    is_line_high: bool,
    /// The data of each MSI that is pending, oldest first.
    pending_msis: VecDeque<u32>,
    /// The window is kept even when it has no address, as the drivers may still point into it.
    window: Option<ReservedWindow>,
    window_address: Option<u64>,
}

impl SimulatedHypervisor {
    /// Takes the oldest MSI or, if there is none, reports the line for as long as it is high.
    pub(crate) fn take_interrupt(&self) -> Option<Interrupt> {
        let mut state = self.0.lock();
        if let Some(data) = state.pending_msis.pop_front() {
            return Some(Interrupt::Message(data));
        }
        state.is_line_high.then_some(Interrupt::Line)
    }

    /// Where a range of guest addresses is in this process, if it lies within the hostmem window.
    pub(crate) fn pointer_into_window(&self, address: u64, size: usize) -> Option<*mut u8> {
        let state = self.0.lock();
        let window = state.window.as_ref()?;
        let offset = address.checked_sub(state.window_address?)?;
        if offset.checked_add(size as u64)? > window.size() {
            return None;
        }
        Some(window.host_address().wrapping_add(offset.try_into().ok()?))
    }
}

impl Hypervisor for SimulatedHypervisor {
    fn set_line(&self, _: u32, is_high: bool) {
        self.0.lock().is_line_high = is_high;
    }

    /// As in an interrupt controller, a message that is already pending is not queued again.
    fn send_msi(&self, msi: Msi) {
        let pending = &mut self.0.lock().pending_msis;
        if !pending.contains(&msi.data) {
            pending.push_back(msi.data);
        }
    }

    /// The drivers have no CPU to stop.
    fn change_power(&self, _: PowerChange) {}

    fn place_window(&self, window: &ReservedWindow, address: Option<u64>) {
        let mut state = self.0.lock();
        state.window = Some(window.clone());
        state.window_address = address;
    }

    /// There is no ROM to map, as every read goes to the board.
    fn place_rom(&self, _: u64, _: Option<&Rom>) {}
}
