//! Which devices answer at which addresses, or at which ports.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::registers::BusDevice;

/// A device that several CPUs can be in at once.
pub(crate) trait SharedDevice: Send + Sync {
    /// The data starts as zeros.
    fn read(&self, offset: u64, data: &mut [u8]);

    fn write(&self, offset: u64, data: &[u8]);
}

impl<T: BusDevice> SharedDevice for Mutex<T> {
    fn read(&self, offset: u64, data: &mut [u8]) {
        self.lock().read(offset, data);
    }

    fn write(&self, offset: u64, data: &[u8]) {
        self.lock().write(offset, data);
    }
}

#[derive(Default)]
pub(crate) struct Bus(Vec<(Range<u64>, Arc<dyn SharedDevice>)>);

impl Bus {
    pub(crate) fn add(&mut self, range: Range<impl Into<u64>>, device: impl BusDevice + 'static) {
        self.add_shared(range, Arc::new(Mutex::new(device)));
    }

    pub(crate) fn add_shared(
        &mut self,
        range: Range<impl Into<u64>>,
        device: Arc<dyn SharedDevice>,
    ) {
        self.0.push((range.start.into()..range.end.into(), device));
    }

    /// Returns whether a device answered.
    pub(crate) fn read(&self, address: u64, data: &mut [u8]) -> bool {
        self.device_at(address)
            .map(|(device, offset)| device.read(offset, data))
            .is_some()
    }

    /// Returns whether a device answered.
    pub(crate) fn write(&self, address: u64, data: &[u8]) -> bool {
        self.device_at(address)
            .map(|(device, offset)| device.write(offset, data))
            .is_some()
    }

    fn device_at(&self, address: u64) -> Option<(&dyn SharedDevice, u64)> {
        let (range, device) = self.0.iter().find(|(range, _)| range.contains(&address))?;
        Some((&**device, address - range.start))
    }
}
