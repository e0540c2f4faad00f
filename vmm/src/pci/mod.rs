//! One PCI bus, reached through ECAM.

mod bridge;
mod config;
mod interrupts;
mod single_bar;
mod wiring;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

pub(crate) use self::bridge::Bridge;
pub(crate) use self::config::{Bar, BarKind, ConfigSpace, Identity};
pub(crate) use self::interrupts::{Interrupts, MsixLayout};
pub(crate) use self::single_bar::{BusMaster, SingleBar};
pub(crate) use self::wiring::Wiring;
use crate::Hypervisor;

/// The vendor of QEMU's generic devices, whose ids switch on no driver's workarounds.
pub(crate) const RED_HAT: u16 = 0x1b36;

/// A device's number on the bus. Each has one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(pub(crate) u8);

pub(crate) trait PciFunction: Send {
    fn config(&self) -> &ConfigSpace;

    fn read_config(&mut self, offset: usize, data: &mut [u8]) {
        self.config().read(offset, data);
    }

    fn write_config(&mut self, offset: usize, data: &[u8]);

    fn read_bar(&mut self, bar: Bar, offset: u64, data: &mut [u8]);

    fn write_bar(&mut self, bar: Bar, offset: u64, data: &[u8]);

    /// Where ECAM is, if this is the host bridge.
    fn ecam(&self) -> Option<Range<u64>> {
        None
    }
}

type Locked = Mutex<Box<dyn PciFunction>>;

struct Route {
    range: Range<u64>,
    function: usize,
    bar: Bar,
}

/// Follows from the functions' configuration, which the guest may change at any time.
#[derive(Default)]
pub(crate) struct Routes {
    pub(crate) ecam: Range<u64>,
    bars: Vec<Route>,
}

impl Routes {
    pub(crate) fn bars(&self) -> impl Iterator<Item = &Range<u64>> + Clone {
        self.bars.iter().map(|route| &route.range)
    }

    fn follow(&mut self, index: usize, function: &dyn PciFunction) {
        self.ecam = function.ecam().unwrap_or(self.ecam.clone());
        self.bars.retain(|route| route.function != index);
        self.bars
            .extend(function.config().decoded_bars().map(|(bar, range)| Route {
                range,
                function: index,
                bar,
            }));
    }
}

enum Target<'a> {
    Config {
        offset: u64,
    },
    Bar {
        function: &'a Locked,
        bar: Bar,
        offset: u64,
    },
}

pub(crate) struct PciRoot {
    functions: Vec<(Slot, Locked)>,
    pub(crate) routes: RwLock<Routes>,
    wiring: Wiring,
}

impl PciRoot {
    /// INTx uses four lines.
    pub(crate) fn new(host: Bridge, hypervisor: Arc<dyn Hypervisor>, first_line: u32) -> Self {
        let wiring = Wiring {
            hypervisor,
            slot: Slot(0),
            first_line,
            asserted: Arc::default(),
        };
        let mut root = Self {
            functions: Vec::new(),
            routes: RwLock::default(),
            wiring,
        };
        root.add(Slot(0), host);
        root
    }

    pub(crate) fn wiring(&self, slot: Slot) -> Wiring {
        Wiring {
            slot,
            ..self.wiring.clone()
        }
    }

    pub(crate) fn add(&mut self, slot: Slot, function: impl PciFunction + 'static) {
        self.routes
            .get_mut()
            .follow(self.functions.len(), &function);
        self.functions.push((slot, Mutex::new(Box::new(function))));
    }

    /// The index of the function, and the register, at an offset in ECAM.
    fn decode(&self, offset: u64) -> Option<(usize, usize)> {
        let is_addressed = |(slot, _): &(Slot, _)| offset >> 12 == u64::from(slot.0) << 3;
        Some((
            self.functions.iter().position(is_addressed)?,
            (offset & 0xfff) as usize,
        ))
    }

    /// Returns whether a function answered.
    pub(crate) fn read_config(&self, offset: u64, data: &mut [u8]) -> bool {
        self.decode(offset)
            .map(|(function, register)| {
                self.functions[function]
                    .1
                    .lock()
                    .read_config(register, data)
            })
            .is_some()
    }

    pub(crate) fn write_config(&self, offset: u64, data: &[u8]) {
        let Some((index, register)) = self.decode(offset) else {
            return;
        };
        let mut function = self.functions[index].1.lock();
        function.write_config(register, data);
        self.routes.write().follow(index, &**function);
    }

    fn route(&self, address: u64) -> Option<Target<'_>> {
        let routes = self.routes.read();
        if routes.ecam.contains(&address) {
            return Some(Target::Config {
                offset: address - routes.ecam.start,
            });
        }
        let Route {
            range,
            function,
            bar,
        } = routes
            .bars
            .iter()
            .find(|route| route.range.contains(&address))?;
        Some(Target::Bar {
            function: &self.functions[*function].1,
            bar: *bar,
            offset: address - range.start,
        })
    }

    /// Returns whether a function answered.
    pub(crate) fn read(&self, address: u64, data: &mut [u8]) -> bool {
        match self.route(address) {
            Some(Target::Config { offset }) => return self.read_config(offset, data),
            Some(Target::Bar {
                function,
                bar,
                offset,
            }) => function.lock().read_bar(bar, offset, data),
            None => return false,
        }
        true
    }

    pub(crate) fn write(&self, address: u64, data: &[u8]) {
        match self.route(address) {
            Some(Target::Config { offset }) => self.write_config(offset, data),
            Some(Target::Bar {
                function,
                bar,
                offset,
            }) => function.lock().write_bar(bar, offset, data),
            None => {}
        }
    }
}
