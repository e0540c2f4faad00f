//! The real-time clock, which is Arm's PL031.

#![expect(unsafe_code, reason = "asks the C library for the time zone")]

use std::sync::Arc;

use parking_lot::Mutex;
use vm_superio::rtc_pl031::{NoEvents, Rtc};

use crate::registers::{BusDevice, read_dwords, written_dwords};

/// What the guest sets it to lasts until Despina ends.
#[derive(Clone)]
pub struct Clock(Arc<Mutex<Rtc<NoEvents>>>);

impl Clock {
    pub fn utc() -> Self {
        Self::ahead_of_utc(0)
    }

    /// The host's local time, which is what Windows expects.
    pub fn local() -> Self {
        // SAFETY: zeros are a valid `tm`, and the calls write only to the two locals.
        let fields = unsafe {
            let (now, mut fields) = (libc::time(std::ptr::null_mut()), std::mem::zeroed());
            libc::localtime_r(&now, &mut fields);
            fields
        };
        Self::ahead_of_utc(fields.tm_gmtoff)
    }

    fn ahead_of_utc(seconds: i64) -> Self {
        let mut state = Rtc::new().state();
        state.offset = seconds;
        Self(Arc::new(Mutex::new(Rtc::from_state(&state, NoEvents))))
    }
}

impl BusDevice for Clock {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        read_dwords(offset, data, |register| {
            let mut value = [0; 4];
            self.0.lock().read((register & 0xfff) as u16, &mut value);
            u32::from_le_bytes(value)
        });
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        for (register, value) in written_dwords(offset, data) {
            self.0.lock().write((register & 0xfff) as u16, &value.to_le_bytes());
        }
    }
}
