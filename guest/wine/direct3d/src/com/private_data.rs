//! The data that a program attaches to an object. It may be a pointer, so it stays in the guest.

use alloc::vec::Vec;
use core::ffi::c_void;
use core::slice;

use despina_wire::neptune::{Guid, HResult};
use windows::Win32::Graphics::Dxgi::DXGI_ERROR_MORE_DATA;
use windows_core::{IUnknown, Interface};

use crate::system::sync::Mutex;

#[derive(Clone)]
enum Value {
    Bytes(Vec<u8>),
    /// Null is a value too.
    Object(Option<IUnknown>),
}

// SAFETY: Direct3D may release a program's object on any thread.
unsafe impl Send for Value {}

#[derive(Default)]
pub(crate) struct PrivateData(Mutex<Vec<(Guid, Value)>>);

impl PrivateData {
    /// Null data removes the key.
    ///
    /// # Safety
    /// The pointers are null or valid, the data for `size` bytes.
    pub(crate) unsafe fn set(&self, key: *const Guid, size: u32, data: *const u8) -> HResult {
        // SAFETY: the caller promises it.
        unsafe {
            let bytes =
                (!data.is_null()).then(|| slice::from_raw_parts(data, size as usize).to_vec());
            self.replace(key.as_ref(), bytes.map(Value::Bytes))
        }
    }

    /// # Safety
    /// The pointers are null or valid.
    pub(crate) unsafe fn set_object(&self, key: *const Guid, object: *mut c_void) -> HResult {
        // SAFETY: the caller promises it.
        unsafe {
            self.replace(
                key.as_ref(),
                Some(Value::Object(IUnknown::from_raw_borrowed(&object).cloned())),
            )
        }
    }

    fn replace(&self, key: Option<&Guid>, value: Option<Value>) -> HResult {
        let Some(&key) = key else {
            return HResult::INVALID_ARG;
        };
        let is_removal = value.is_none();
        let mut entries = self.0.lock();
        let old = entries
            .iter()
            .position(|(other, _)| *other == key)
            .map(|index| entries.swap_remove(index));
        entries.extend(value.map(|value| (key, value)));
        // Releasing the old value runs the program's code, which may come back here.
        drop(entries);
        if is_removal && old.is_none() {
            HResult::FALSE
        } else {
            HResult::OK
        }
    }

    /// With null data, only says how large it is.
    ///
    /// # Safety
    /// The pointers are null or valid, the data for as many bytes as `size` says.
    pub(crate) unsafe fn get(&self, key: *const Guid, size: *mut u32, data: *mut u8) -> HResult {
        // SAFETY: the caller promises it.
        let Some((key, size)) = (unsafe { key.as_ref().zip(size.as_mut()) }) else {
            return HResult::INVALID_ARG;
        };
        let value = self
            .0
            .lock()
            .iter()
            .find(|(other, _)| other == key)
            .map(|(_, value)| value.clone());
        let capacity = *size as usize;
        let needed = match &value {
            None => 0,
            Some(Value::Bytes(bytes)) => bytes.len(),
            Some(Value::Object(object)) => size_of_val(object),
        };
        *size = needed.try_into().unwrap_or(u32::MAX);
        match value {
            None => return HResult::NOT_FOUND,
            _ if data.is_null() => {}
            _ if capacity < needed => return HResult(DXGI_ERROR_MORE_DATA.0.cast_unsigned()),
            // SAFETY: the data has room for it.
            Some(Value::Bytes(bytes)) => unsafe {
                data.copy_from_nonoverlapping(bytes.as_ptr(), needed)
            },
            // SAFETY: as above. The reference becomes the program's.
            Some(Value::Object(object)) => unsafe {
                data.cast::<Option<IUnknown>>().write_unaligned(object)
            },
        }
        HResult::OK
    }
}
