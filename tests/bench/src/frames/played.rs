//! The result of playing a script.

use std::time::Duration;

use despina_test_image::Pixels;
use despina_test_image::script::Script;

/// How long a script's timed frames took, and the last of them.
pub(super) struct Played {
    pub(super) time: Duration,
    pub(super) picture: Vec<u8>,
}

impl Played {
    pub(super) fn pixels(&self, script: Script<'_>) -> Pixels<'_> {
        let [width, height] = script.size;
        Pixels {
            width,
            height,
            bytes: &self.picture,
        }
    }
}
