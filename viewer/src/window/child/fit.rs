//! Fits a picture into a window: as large as it can be, in the middle, with its proportions kept.

use despina_renderer::Rows;

use crate::{mix, pixel_rows, tablet_position};

#[derive(Clone, Copy)]
pub(super) struct Fit {
    window: [u32; 2],
    corner: [u32; 2],
    size: [u32; 2],
}

impl Fit {
    pub(super) fn new(picture: [u32; 2], window: [u32; 2]) -> Self {
        let size = [0, 1].map(|axis| {
            let filling_the_other = u64::from(picture[axis]) * u64::from(window[1 - axis])
                / u64::from(picture[1 - axis]);
            filling_the_other
                .try_into()
                .unwrap_or(u32::MAX)
                .clamp(1, window[axis])
        });
        Self {
            window,
            corner: [0, 1].map(|axis| (window[axis] - size[axis]) / 2),
            size,
        }
    }

    pub(super) fn tablet_position(self, pixel: [u32; 2]) -> [u16; 2] {
        tablet_position(
            [0, 1].map(|axis| pixel[axis].saturating_sub(self.corner[axis])),
            self.size,
        )
    }

    pub(super) fn draw(self, picture: Rows<'_>, window: &mut [u32]) {
        if self.size != self.window {
            window.fill(0);
        }
        let [left, top, width] =
            [self.corner[0], self.corner[1], self.size[0]].map(|value| value as usize);
        let lines = window
            .chunks_mut(self.window[0] as usize)
            .skip(top)
            .map(|line| &mut line[left..][..width]);
        if self.size == [picture.width, picture.height] {
            let pixels = lines
                .zip(pixel_rows(picture))
                .flat_map(|(line, row)| line.iter_mut().zip(row));
            return pixels.for_each(|(to, from)| *to = from & 0xff_ffff);
        }
        let columns: Vec<_> = samples(picture.width, self.size[0]).collect();
        for (line, (rows, down)) in lines.zip(samples(picture.height, self.size[1])) {
            let rows = rows.map(|row| picture.bytes[row * picture.stride..].as_chunks::<4>().0);
            for (pixel, &([first, second], across)) in line.iter_mut().zip(&columns) {
                let [upper, lower] = rows.map(|row| {
                    mix(
                        u32::from_le_bytes(row[first]),
                        u32::from_le_bytes(row[second]),
                        across,
                    )
                });
                *pixel = mix(upper, lower, down);
            }
        }
    }
}

/// For each pixel along a scaled side: the two that it lies between, and how far, in 256ths.
fn samples(from: u32, to: u32) -> impl Iterator<Item = ([usize; 2], u32)> {
    let (from, to) = (from as usize, to as usize);
    (0..to).map(move |index| {
        let place = ((2 * index + 1) * from * 128 / to).saturating_sub(128);
        (
            [place / 256, (place / 256 + 1).min(from - 1)],
            u32::from(place.to_le_bytes()[0]),
        )
    })
}

#[cfg(test)]
mod tests {
    use despina_renderer::PixelFormat;
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn a_wide_window_gets_bars_at_its_sides_and_the_pointer_skips_them() {
        let (fit, mut window) = (Fit::new([2, 1], [6, 2]), [1; 12]);
        fit.draw(
            Rows::packed(
                PixelFormat::B8G8R8X8,
                2,
                1,
                [0xff00_0000_u32, 0xff80_8080].as_bytes(),
            ),
            &mut window,
        );
        assert_eq!(
            window,
            [[0, 0, 0x20_2020, 0x60_6060, 0x80_8080, 0]; 2].as_flattened()
        );
        assert_eq!(
            [0, 1, 5].map(|x| fit.tablet_position([x, 0])[0]),
            [4095, 4095, 32767]
        );
    }
}
