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

/// One object's private data, by key.
#[derive(Default)]
pub(crate) struct PrivateData(Mutex<Vec<(Guid, Value)>>);

impl PrivateData {
    /// Stores bytes under a key. Null data removes the key.
    ///
    /// # Safety
    /// The pointers are null or valid, the data for `size` bytes.
    pub(crate) unsafe fn set(&self, key: *const Guid, size: u32, data: *const u8) -> HResult {
        let mut value = None;
        if !data.is_null() {
            // SAFETY: the caller promises that the data has this size.
            let bytes = unsafe { slice::from_raw_parts(data, size as usize) };
            value = Some(Value::Bytes(bytes.to_vec()));
        }
        // SAFETY: the caller promises that the key is null or valid.
        self.replace(unsafe { key.as_ref() }, value)
    }

    /// # Safety
    /// The pointers are null or valid.
    pub(crate) unsafe fn set_object(&self, key: *const Guid, object: *mut c_void) -> HResult {
        // SAFETY: the caller promises that the object is null or a COM object.
        let object = unsafe { IUnknown::from_raw_borrowed(&object) }.cloned();
        // SAFETY: the caller promises that the key is null or valid.
        self.replace(unsafe { key.as_ref() }, Some(Value::Object(object)))
    }

    fn replace(&self, key: Option<&Guid>, value: Option<Value>) -> HResult {
        let Some(&key) = key else {
            return HResult::INVALID_ARG;
        };
        let is_removal = value.is_none();
        let mut entries = self.0.lock();
        let index = entries.iter().position(|(other, _)| *other == key);
        let old = index.map(|index| entries.swap_remove(index));
        if let Some(value) = value {
            entries.push((key, value));
        }
        // Releasing the old value runs the program's code, which may come back here.
        drop(entries);
        if is_removal && old.is_none() {
            HResult::FALSE
        } else {
            HResult::OK
        }
    }

    fn find(&self, key: &Guid) -> Option<Value> {
        let entries = self.0.lock();
        let (_, value) = entries.iter().find(|(other, _)| other == key)?;
        Some(value.clone())
    }

    /// Copies a value out. With null data, this only says how large the value is.
    ///
    /// # Safety
    /// The pointers are null or valid, the data for as many bytes as `size` says.
    pub(crate) unsafe fn get(&self, key: *const Guid, size: *mut u32, data: *mut u8) -> HResult {
        // SAFETY: the caller promises that both are null or valid.
        let Some((key, size)) = (unsafe { key.as_ref().zip(size.as_mut()) }) else {
            return HResult::INVALID_ARG;
        };
        let value = self.find(key);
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
            // SAFETY: the data has room for the bytes.
            Some(Value::Bytes(bytes)) => unsafe {
                data.copy_from_nonoverlapping(bytes.as_ptr(), needed)
            },
            // SAFETY: the data has room for a pointer. The reference becomes the program's.
            Some(Value::Object(object)) => unsafe {
                data.cast::<Option<IUnknown>>().write_unaligned(object)
            },
        }
        HResult::OK
    }
}
