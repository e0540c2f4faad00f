//! The two commands of the cursor queue.

use despina_renderer::{PixelFormat, ResourceId};
use despina_wire::gpu::{CommandType, Cursor};

use super::action::{Action, CommandResult};
use super::{parse, scanout};
use crate::copy_engine::{CursorImage, Job, Layout};
use crate::error::RequestError;
use crate::state::DeviceState;

const MAX_SIDE: u32 = 256;

/// A blob that is used as a cursor has the specification's one size and format.
const BLOB_LAYOUT: Layout = Layout {
    format: PixelFormat::B8G8R8A8,
    width: 64,
    height: 64,
    stride: 64 * 4,
    offset: 0,
};

/// Runs `UPDATE_CURSOR` or `MOVE_CURSOR`. Either hides the cursor if it names no resource.
pub(super) fn execute(state: &mut DeviceState, kind: CommandType, body: &[u8]) -> CommandResult {
    let cursor: Cursor = parse::read(body)?;
    scanout::check_id(cursor.scanout)?;

    let is_visible = cursor.resource != ResourceId::NONE;
    let image = match kind {
        CommandType::UPDATE_CURSOR if is_visible => Some(new_image(state, &cursor)?),
        CommandType::UPDATE_CURSOR | CommandType::MOVE_CURSOR => None,
        _ => return Err(RequestError::UnknownCommand),
    };
    let position = is_visible.then_some((cursor.x, cursor.y));
    Ok(Action::Copy(Job::Cursor { image, position }))
}

fn new_image(state: &mut DeviceState, cursor: &Cursor) -> Result<CursorImage, RequestError> {
    let resource = state.resources.get(cursor.resource)?;
    let surface = resource.surface(Some(BLOB_LAYOUT))?;
    if !surface.whole().fits(MAX_SIDE, MAX_SIDE) {
        return Err(RequestError::BadRect(surface.whole(), MAX_SIDE, MAX_SIDE));
    }
    Ok(CursorImage {
        surface,
        hot_x: cursor.hot_x,
        hot_y: cursor.hot_y,
    })
}
