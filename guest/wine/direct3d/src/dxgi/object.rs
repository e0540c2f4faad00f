//! `IDXGIObject`, which outputs and swap chains both have.

/// Implements `IDXGIObject` for a type with the fields `private_data` and `parent`.
macro_rules! dxgi_object {
    ($object:ty) => {
        impl IDXGIObject_Impl for $object {
            fn SetPrivateData(
                &self,
                key: *const GUID,
                size: u32,
                data: *const c_void,
            ) -> Result<()> {
                // SAFETY: DXGI's contract.
                to_windows(unsafe { self.private_data.set(key.cast(), size, data.cast()) })
            }

            fn SetPrivateDataInterface(
                &self,
                key: *const GUID,
                object: Ref<'_, IUnknown>,
            ) -> Result<()> {
                let object = object.as_ref().map(Interface::as_raw).unwrap_or_default();
                // SAFETY: DXGI's contract.
                to_windows(unsafe { self.private_data.set_object(key.cast(), object) })
            }

            fn GetPrivateData(
                &self,
                key: *const GUID,
                size: *mut u32,
                data: *mut c_void,
            ) -> Result<()> {
                // SAFETY: DXGI's contract.
                to_windows(unsafe { self.private_data.get(key.cast(), size, data.cast()) })
            }

            fn GetParent(&self, iid: *const GUID, output: *mut *mut c_void) -> Result<()> {
                // SAFETY: DXGI's contract.
                to_windows(unsafe { hand_out_as(Some(&self.parent), iid.cast(), output.cast()) })
            }
        }
    };
}
pub(super) use dxgi_object;
