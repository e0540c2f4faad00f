//! The rule for parts that are on by default, but that a guest can do without.

use anyhow::{Error, Result};

/// Returns a part that has started. One that has failed is an error if the user asked for it, and
/// is otherwise left out, with a warning that begins with `consequence`.
pub(crate) fn optional<T>(
    is_required: bool,
    consequence: &str,
    part: Result<T, impl Into<Error>>,
) -> Result<Option<T>> {
    match part.map_err(Into::into) {
        Ok(part) => Ok(Some(part)),
        Err(cause) if is_required => Err(cause),
        Err(cause) => {
            log::warn!("{consequence}, as {cause:#}");
            Ok(None)
        }
    }
}
