//! The resolutions that a guest can be asked for.

const MIN_WIDTH: u32 = 640;
const MIN_HEIGHT: u32 = 480;

/// A resolution that guests can be asked for. The default is 1920x1080.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DisplaySize {
    width: u32,
    height: u32,
    /// The width and height that were asked for, before any limit.
    wanted: [u32; 2],
}

impl DisplaySize {
    const fn new(width: u32, height: u32) -> Self {
        Self {
            width,
            height,
            wanted: [width, height],
        }
    }

    /// For a window's size: the nearest that every driver can take. One that is too large keeps its
    /// proportions.
    ///
    /// A device that has been given a larger [`exact`](Self::exact) size goes as far as that.
    pub fn nearest(width: u32, height: u32) -> Self {
        let fitted = SizeLimit::EVERY_DRIVER.fit(Self::new(width, height));
        Self {
            wanted: [width, height],
            ..fitted
        }
    }

    /// For a size that the user names: from 640x480 to 8,192 pixels a side, and at most 2²⁵ in all.
    pub fn exact(width: u32, height: u32) -> Option<Self> {
        if width < MIN_WIDTH || height < MIN_HEIGHT || !SizeLimit::DEVICE.allows(width, height) {
            return None;
        }
        Some(Self::new(width, height))
    }

    /// Early drivers for Windows crash on more than 4,194,304 pixels.
    pub fn is_too_large_for_early_drivers(self) -> bool {
        self.width * self.height > SizeLimit::EVERY_DRIVER.pixels
    }

    /// The width in pixels.
    pub fn width(self) -> u32 {
        self.width
    }

    /// The height in pixels.
    pub fn height(self) -> u32 {
        self.height
    }
}

impl Default for DisplaySize {
    fn default() -> Self {
        Self::new(1920, 1080)
    }
}

/// The most that a guest is asked for.
#[derive(Clone, Copy)]
pub(super) struct SizeLimit {
    pixels: u32,
    side: u32,
}

impl SizeLimit {
    /// Windows's drivers set aside 16 MiB for a frame, and early ones crash in a loop on a mode
    /// that needs more.
    const EVERY_DRIVER: Self = Self {
        pixels: 4 << 20,
        side: 4096,
    };
    const DEVICE: Self = Self {
        pixels: 1 << 25,
        side: 8192,
    };

    pub(super) fn raise_to(&mut self, size: DisplaySize) {
        self.pixels = self.pixels.max(size.width * size.height);
        self.side = self.side.max(size.width).max(size.height);
    }

    /// The largest size within the limit that has the proportions that were asked for.
    pub(super) fn fit(self, size: DisplaySize) -> DisplaySize {
        let [wanted_width, wanted_height] = size.wanted;
        for width in (1..=wanted_width.min(self.side)).rev() {
            let scaled = u64::from(width) * u64::from(wanted_height.max(1));
            let height = u32::try_from(scaled / u64::from(wanted_width)).unwrap_or(u32::MAX);

            let width = width.max(MIN_WIDTH);
            let height = height.max(MIN_HEIGHT);
            if self.allows(width, height) {
                return DisplaySize::new(width, height);
            }
        }
        DisplaySize::new(MIN_WIDTH, MIN_HEIGHT)
    }

    fn allows(self, width: u32, height: u32) -> bool {
        // The sides are checked first, so their product cannot overflow.
        width.max(height) <= self.side && width * height <= self.pixels
    }
}

impl Default for SizeLimit {
    fn default() -> Self {
        Self::EVERY_DRIVER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_stay_within_what_windows_drivers_survive() {
        let nearest = |width, height| {
            let size = DisplaySize::nearest(width, height);
            (size.width, size.height)
        };
        assert_eq!(nearest(2560, 1600), (2560, 1600));
        assert_eq!(nearest(1001, 777), (1001, 777));
        assert_eq!(nearest(3840, 2160), (2730, 1535));
        assert_eq!(nearest(0, 0), (640, 480));
        assert_eq!(nearest(100, 2000), (640, 2000));
        assert_eq!(nearest(u32::MAX, u32::MAX), (2048, 2048));
    }

    #[test]
    fn a_named_size_is_taken_as_it_is_or_not_at_all() {
        for [width, height] in [[640, 480], [3440, 1440], [7680, 4320], [8192, 4096]] {
            assert_eq!(
                DisplaySize::exact(width, height),
                Some(DisplaySize::new(width, height))
            );
        }
        for [width, height] in [
            [639, 480],
            [640, 479],
            [8193, 480],
            [8192, 4097],
            [u32::MAX; 2],
        ] {
            assert_eq!(DisplaySize::exact(width, height), None);
        }
    }
}
