//! The commands by which a driver learns which renderers there are.

use despina_wire::gpu::{CapsetInfo, CommandType, GetCapset};

use super::action::{Action, CommandResult};
use crate::error::RequestError;
use crate::state::DeviceState;

/// Runs `GET_CAPSET_INFO`.
pub(super) fn get_info(state: &DeviceState, index: u32) -> CommandResult {
    let Some(capset) = state.renderers.capsets().get(index as usize) else {
        return Err(RequestError::Parameter("there is no capset at that index"));
    };

    let info = CapsetInfo {
        id: capset.id,
        max_version: capset.version,
        max_size: capset.data.len().try_into().unwrap_or(u32::MAX),
        padding: 0,
    };
    Ok(Action::respond(CommandType::OK_CAPSET_INFO, &info))
}

/// Runs `GET_CAPSET`.
pub(super) fn get(state: &mut DeviceState, get: GetCapset) -> CommandResult {
    let mut capsets = state.renderers.capsets().iter();
    let capset = capsets
        .find(|capset| capset.id == get.id && get.version <= capset.version)
        .ok_or(RequestError::UnknownCapset(get.id))?;

    let response = Action::respond(CommandType::OK_CAPSET, capset.data.as_slice());
    state.renderers.note_capset_read(get.id);
    Ok(response)
}
