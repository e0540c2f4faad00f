//! The window, in builds that have one.

#[cfg(feature = "window")]
pub(crate) use despina_viewer::window::{Window, has_desktop};

#[cfg(not(feature = "window"))]
pub(crate) use self::absent::{Window, has_desktop};
use crate::settings::Display;

pub(crate) fn wants_window(display: Display) -> bool {
    display == Display::Window || display == Display::Auto && has_desktop()
}

#[cfg(not(feature = "window"))]
mod absent {
    use std::io;
    use std::time::Duration;

    use despina_viewer::{Seat, WindowOptions};

    pub(crate) enum Window {}

    pub(crate) fn has_desktop() -> bool {
        false
    }

    impl Window {
        pub(crate) fn open(_: Seat, _: WindowOptions) -> io::Result<Self> {
            Err(io::Error::other("Despina was built without its window feature"))
        }

        pub(crate) fn linger(self, _: Duration) {}
    }
}
