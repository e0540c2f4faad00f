//! Turns our results into those of the `windows` crate, in which DXGI's interfaces are written.

use despina_wire::neptune::HResult;
use windows_core::{Error, HRESULT};

pub(super) fn to_error(result: HResult) -> Error {
    HRESULT(result.0.cast_signed()).into()
}

pub(super) fn to_windows(result: HResult) -> windows_core::Result<()> {
    result.check().map_err(to_error)
}
