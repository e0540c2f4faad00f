//! What the guest keeps for a device.

use alloc::sync::Arc;

use despina_wire::neptune::HResult;
use once_cell::race::OnceBox;

use crate::com::Object;

#[derive(Default)]
pub(crate) struct DeviceState {
    pub(crate) immediate_context: OnceBox<Arc<Object>>,
}

/// The immediate context of the device that an object is or belongs to.
pub(crate) fn immediate_context(object: &Object) -> Result<Arc<Object>, HResult> {
    let device = object.device().ok_or(HResult::INVALID_CALL)?;
    let state = device.state::<DeviceState>().ok_or(HResult::INVALID_CALL)?;
    let context = state.immediate_context.get();
    context.cloned().ok_or(HResult::INVALID_CALL)
}
