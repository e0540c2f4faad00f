//! Tells from the environment whether there is a desktop to open a window on.

use std::env;

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

pub(super) fn has_wayland() -> bool {
    is_set("WAYLAND_DISPLAY") || is_set("WAYLAND_SOCKET")
}

/// Whether the environment names a Wayland or an X11 display.
pub fn has_desktop() -> bool {
    has_wayland() || is_set("DISPLAY")
}
