//! Runs the guest's drivers in this process, against the same PCI device that a machine has. The
//! simulator needs no KVM.
//!
//! [`Simulator`] is the drivers' [`Platform`]: their register accesses become calls on the board.
//! The `hypervisor` module takes the board's interrupts in place of KVM.

#![expect(
    unsafe_code,
    reason = "hands the drivers the memory that a guest would see"
)]

mod hypervisor;

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use despina_driver::{Interrupt, Memory, PciLayout, Platform};
use despina_firmware::Processors;
use despina_gpu::Renderer;
use despina_vmm::{Board, Error, Hardware, HostmemSize};
use vm_memory::{GuestAddress, GuestMemoryBackend};

use crate::hypervisor::SimulatedHypervisor;

const PAGE_SIZE: u64 = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

// A driver that waits first spins, then yields, and then sleeps.
const ROUNDS_BEFORE_YIELDING: u32 = 64;
/// Triton's own waits yield about 256 times before they sleep.
const ROUNDS_BEFORE_SLEEPING: u32 = ROUNDS_BEFORE_YIELDING + 256;
const SLEEP: Duration = Duration::from_micros(100);

/// A machine whose only CPU is the thread that runs the drivers.
pub struct Simulator {
    pub board: Board,
    pub hardware: Hardware,
    /// How long any one wait of the drivers may take.
    pub timeout: Cell<Duration>,
    /// Has the drivers poll for as long as they wait, which times them exactly but takes a core.
    pub never_sleeps: Cell<bool>,
    hypervisor: Arc<SimulatedHypervisor>,
    /// Pages are handed out in order, and only freed all at once.
    next_free_page: Cell<u64>,
    waiting_since: Cell<Instant>,
}

/// The first page that the drivers get. Virtqueues take address zero to mean that they are not set
/// up, so the very first page of RAM is left out.
fn first_free_page(board: &Board) -> u64 {
    board.description.layout.ram.start + PAGE_SIZE
}

impl Simulator {
    /// The size of the machine's RAM. Pages that are never touched cost nothing.
    pub const RAM_SIZE: u64 = 2 << 30;

    /// A machine that has only a GPU.
    pub fn new(renderers: Vec<Box<dyn Renderer>>, hostmem: HostmemSize) -> Result<Rc<Self>, Error> {
        Self::of(Hardware::new(Self::RAM_SIZE, hostmem, renderers)?)
    }

    /// A machine of any hardware.
    pub fn of(hardware: Hardware) -> Result<Rc<Self>, Error> {
        let hypervisor = Arc::new(SimulatedHypervisor::default());
        let processors = Processors {
            ids: vec![0],
            ..Processors::default()
        };
        let board = Board::new(&hardware, processors, hypervisor.clone())?;

        Ok(Rc::new(Self {
            next_free_page: Cell::new(first_free_page(&board)),
            board,
            hardware,
            timeout: Cell::new(DEFAULT_TIMEOUT),
            never_sleeps: Cell::new(false),
            hypervisor,
            waiting_since: Cell::new(Instant::now()),
        }))
    }

    /// Has the next driver use the same pages, as after a restart. The last driver must have
    /// stopped.
    pub fn free_all_pages(&self) {
        let start = first_free_page(&self.board);
        let end = self.next_free_page.replace(start);
        let size = usize::try_from(end - start).unwrap_or(0);
        if let Some(pages) = self.memory(start, size) {
            pages.write(0, &vec![0; size]);
        }
    }

    fn ram(&self) -> &Range<u64> {
        &self.board.description.layout.ram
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
        let start = self.next_free_page.get();
        let end = start.checked_add(size as u64)?.next_multiple_of(PAGE_SIZE);
        if end > self.ram().end {
            return None;
        }
        self.next_free_page.set(end);
        Some(start)
    }

    fn memory(&self, address: u64, size: usize) -> Option<Memory> {
        let end = address.checked_add(size as u64)?;
        let is_in_ram = self.ram().contains(&address) && end <= self.ram().end;
        let pointer = if is_in_ram {
            self.board
                .memory
                .get_host_address(GuestAddress(address))
                .ok()?
        } else {
            self.hypervisor.pointer_into_window(address, size)?
        };

        // SAFETY: the range lies within RAM or the window. Both stay mapped while the simulator
        // lives, and each driver holds a reference to the simulator.
        Some(unsafe { Memory::new(NonNull::new(pointer)?, size) })
    }

    fn take_interrupt(&self) -> Option<Interrupt> {
        self.hypervisor.take_interrupt()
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
        self.waiting_since.get().elapsed() < self.timeout.get()
    }
}
