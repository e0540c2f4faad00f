//! The time of day. As a device, it is Arm's PL031.

#![expect(unsafe_code, reason = "asks the C library for the time zone")]

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use time::UtcDateTime;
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
        Self(Arc::new(Mutex::new(rtc_ahead_of_utc(seconds))))
    }

    pub(crate) fn now(&self) -> UtcDateTime {
        host_time().saturating_add(time::Duration::seconds(self.0.lock().state().offset))
    }

    /// Its seconds still begin when the host's do.
    pub(crate) fn set(&self, time: UtcDateTime) {
        *self.0.lock() = rtc_ahead_of_utc(time.unix_timestamp() - host_time().unix_timestamp());
    }
}

fn rtc_ahead_of_utc(seconds: i64) -> Rtc<NoEvents> {
    let mut state = Rtc::new().state();
    state.offset = seconds;
    Rtc::from_state(&state, NoEvents)
}

fn host_time() -> UtcDateTime {
    UtcDateTime::UNIX_EPOCH + UNIX_EPOCH.elapsed().unwrap_or_default()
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
            self.0
                .lock()
                .write((register & 0xfff) as u16, &value.to_le_bytes());
        }
    }
}
