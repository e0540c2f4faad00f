//! The resolutions that a guest can be asked for.

/// A resolution that guests can be asked for. The default is 1920x1080.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DisplaySize {
    width: u32,
    height: u32,
    /// The width and height that this comes nearest to.
    wanted: [u32; 2],
}

/// The most that a guest is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pixels: u32,
    side: u32,
}

impl Limit {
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

    pub(crate) fn raise_to(&mut self, size: DisplaySize) {
        self.pixels = self.pixels.max(size.width * size.height);
        self.side = self.side.max(size.width).max(size.height);
    }

    /// The nearest to what `size` was meant to be.
    pub(crate) fn fit(self, size: DisplaySize) -> DisplaySize {
        let [wanted_width, wanted_height] = size.wanted.map(|side| u64::from(side.max(1)));
        let [least_width, least_height] = DisplaySize::LEAST;
        let with_width = |width: u32| {
            let height =
                u32::try_from(u64::from(width) * wanted_height / wanted_width).unwrap_or(u32::MAX);
            [width.max(least_width), height.max(least_height)]
        };
        let found = (1..=size.wanted[0].min(self.side))
            .rev()
            .map(with_width)
            .find(|&sides| self.allows(sides));
        DisplaySize::of(found.unwrap_or(DisplaySize::LEAST))
    }

    fn allows(self, [width, height]: [u32; 2]) -> bool {
        width.max(height) <= self.side && width * height <= self.pixels
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self::EVERY_DRIVER
    }
}

impl DisplaySize {
    const LEAST: [u32; 2] = [640, 480];

    const fn of(sides @ [width, height]: [u32; 2]) -> Self {
        Self {
            width,
            height,
            wanted: sides,
        }
    }

    /// For a window's size: the nearest that every driver can take. One that is too large keeps its
    /// proportions.
    ///
    /// A device that has been given a larger [`exact`](Self::exact) size goes as far as that.
    pub fn nearest(width: u32, height: u32) -> Self {
        let wanted = [width, height];
        Self {
            wanted,
            ..Limit::EVERY_DRIVER.fit(Self::of(wanted))
        }
    }

    /// For a size that the user names: from 640x480 to 8,192 pixels a side, and at most 2²⁵ in all.
    pub fn exact(width: u32, height: u32) -> Option<Self> {
        let [least_width, least_height] = Self::LEAST;
        let is_possible =
            width >= least_width && height >= least_height && Limit::DEVICE.allows([width, height]);
        is_possible.then_some(Self::of([width, height]))
    }

    /// Early drivers for Windows crash on more than 4,194,304 pixels.
    pub fn is_too_large_for_early_drivers(self) -> bool {
        self.width * self.height > Limit::EVERY_DRIVER.pixels
    }

    /// In pixels.
    pub fn width(self) -> u32 {
        self.width
    }

    /// In pixels.
    pub fn height(self) -> u32 {
        self.height
    }
}

impl Default for DisplaySize {
    fn default() -> Self {
        Self::of([1920, 1080])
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
                Some(DisplaySize::of([width, height]))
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
