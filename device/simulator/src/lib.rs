//! Runs the guest's drivers in this process, against the same PCI device that a machine has. It
//! needs no KVM.

#![expect(
    unsafe_code,
    reason = "hands the drivers the memory that a guest would see"
)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::process::Command;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use despina_driver::{Interrupt, Memory, PciLayout, Platform};
use despina_firmware::Processors;
use despina_gpu::{HostmemMapper, Renderer, ReservedWindow};
use despina_vmm::{Board, Error, Hardware, HostmemSize, Hypervisor, Msi, PowerChange, Rom};
use parking_lot::Mutex;
use vm_memory::{GuestAddress, GuestMemoryBackend};

const ROUNDS_BEFORE_YIELDING: u32 = 64;
/// Triton's own waits yield about 256 times before they sleep.
const ROUNDS_BEFORE_SLEEPING: u32 = ROUNDS_BEFORE_YIELDING + 256;
const SLEEP: Duration = Duration::from_micros(100);

/// Stands in for KVM.
#[derive(Default)]
struct Wires(Mutex<WireState>);

#[derive(Default)]
struct WireState {
    line_is_high: bool,
    messages: VecDeque<u32>,
    /// Where the window is. Once seen, it is kept, as the drivers may still point into it.
    window: Option<(Option<u64>, ReservedWindow)>,
}

impl Hypervisor for Wires {
    fn set_line(&self, _: u32, is_high: bool) {
        self.0.lock().line_is_high = is_high;
    }

    /// As in an interrupt controller, a message that is already pending is not queued again.
    fn send_msi(&self, msi: Msi) {
        let messages = &mut self.0.lock().messages;
        if !messages.contains(&msi.data) {
            messages.push_back(msi.data);
        }
    }

    /// The drivers have no CPU to stop.
    fn change_power(&self, _: PowerChange) {}

    fn place_window(&self, window: &ReservedWindow, address: Option<u64>) {
        self.0.lock().window = Some((address, window.clone()));
    }

    /// Every read comes to the board here.
    fn place_rom(&self, _: u64, _: Option<&Rom>) {}
}

pub struct Simulator {
    pub board: Board,
    pub hardware: Hardware,
    /// How long any one wait of the drivers may take.
    pub patience: Cell<Duration>,
    /// Has the drivers poll for as long as they wait, which times them exactly but takes a core.
    pub never_sleeps: Cell<bool>,
    wires: Arc<Wires>,
    next_page: Cell<u64>,
    waiting_since: Cell<Instant>,
}

impl Simulator {
    /// Pages that are never touched cost nothing.
    pub const RAM_SIZE: u64 = 2 << 30;

    pub fn new(renderers: Vec<Box<dyn Renderer>>, hostmem: HostmemSize) -> Result<Rc<Self>, Error> {
        Self::of(Hardware::new(Self::RAM_SIZE, hostmem, renderers)?)
    }

    /// With the GPU in the child that `command` starts.
    pub fn with_gpu_process(command: Command) -> Result<Rc<Self>, Error> {
        Self::of(Hardware::with_gpu_process(
            Self::RAM_SIZE,
            HostmemSize::default(),
            command,
        )?)
    }

    /// Has the next driver use the same pages, as after a restart. The last one must have stopped.
    pub fn free_all_pages(&self) {
        let first = self.board.description.layout.ram.start + 4096;
        let zeros = vec![0; usize::try_from(self.next_page.replace(first) - first).unwrap_or(0)];
        self.memory(first, zeros.len())
            .iter()
            .for_each(|pages| pages.write(0, &zeros));
    }

    pub fn of(hardware: Hardware) -> Result<Rc<Self>, Error> {
        let wires = Arc::new(Wires::default());
        let board = Board::new(
            &hardware,
            Processors {
                ids: vec![0],
                ..Processors::default()
            },
            wires.clone(),
        )?;
        // Virtqueues take address zero to mean that they are not set up.
        let next_page = Cell::new(board.description.layout.ram.start + 4096);
        let (patience, waiting_since) = (
            Cell::new(Duration::from_secs(120)),
            Cell::new(Instant::now()),
        );
        Ok(Rc::new(Self {
            board,
            hardware,
            patience,
            never_sleeps: Cell::new(false),
            wires,
            next_page,
            waiting_since,
        }))
    }
}

impl Platform for Simulator {
    fn pci(&self) -> PciLayout {
        let layout = &self.board.description.layout;
        PciLayout::new(
            layout.pci_config.start,
            &layout.pci_low_window,
            &layout.pci_high_window,
        )
    }

    fn read(&self, address: u64, size: usize) -> u32 {
        let mut value = [0; 4];
        self.board.read(address, &mut value[..size]);
        u32::from_le_bytes(value)
    }

    fn write(&self, address: u64, size: usize, value: u32) {
        self.board.write(address, &value.to_le_bytes()[..size]);
    }

    fn allocate(&self, size: usize) -> Option<u64> {
        let end = self
            .next_page
            .get()
            .checked_add(size as u64)?
            .next_multiple_of(4096);
        (end <= self.board.description.layout.ram.end).then(|| self.next_page.replace(end))
    }

    fn memory(&self, address: u64, size: usize) -> Option<Memory> {
        let end = address.checked_add(size as u64)?;
        let start = if self.board.description.layout.ram.contains(&address)
            && end <= self.board.description.layout.ram.end
        {
            self.board
                .memory
                .get_host_address(GuestAddress(address))
                .ok()?
        } else {
            let (place, window) = self.wires.0.lock().window.clone()?;
            let offset = address
                .checked_sub(place?)
                .filter(|offset| offset + size as u64 <= window.size())?;
            window.host_address().wrapping_add(offset.try_into().ok()?)
        };
        // SAFETY: RAM and the window stay mapped while we live, and each driver holds a reference
        // to us.
        Some(unsafe { Memory::new(NonNull::new(start)?, size) })
    }

    fn take_interrupt(&self) -> Option<Interrupt> {
        let mut wires = self.wires.0.lock();
        wires
            .messages
            .pop_front()
            .map(Interrupt::Message)
            .or(wires.line_is_high.then_some(Interrupt::Line))
    }

    fn idle(&self, round: u32) -> bool {
        match round {
            ..ROUNDS_BEFORE_YIELDING => {
                hint::spin_loop();
                return true;
            }
            ROUNDS_BEFORE_YIELDING => self.waiting_since.set(Instant::now()),
            _ if round < ROUNDS_BEFORE_SLEEPING || self.never_sleeps.get() => thread::yield_now(),
            _ => thread::sleep(SLEEP),
        }
        self.waiting_since.get().elapsed() < self.patience.get()
    }
}
