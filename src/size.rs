//! Sizes as people write them.

use std::fmt;

use despina_gpu::DisplaySize;
use despina_vmm::HostmemSize;

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, shift) = UNITS
            .into_iter()
            .find(|(_, shift)| self.0.trailing_zeros() >= *shift)
            .unwrap_or(("B", 0));
        write!(formatter, "{}{unit}", self.0 >> shift)
    }
}

/// Takes `8G`, `8 GiB`, `8gb`, `8192M`, `1.5G` and so on. All units are powers of 1024.
pub(crate) fn bytes(text: &str) -> Result<Size, String> {
    const REMEDY: &str = "write a number and a unit, such as 512M or 8G";
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let is_unit = |(letter, _): &(&str, u32)| {
        matches!(
            unit.trim_start().strip_prefix(letter),
            Some("" | "B" | "IB")
        )
    };
    let (_, shift) = UNITS.into_iter().find(is_unit).ok_or(REMEDY)?;
    // With three decimals, the point could be a separator of thousands.
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let scale = [1, 10, 100].get(decimals.len()).ok_or(REMEDY)?;
    let scaled: u64 = format!("{whole}{decimals}").parse().map_err(|_| REMEDY)?;
    scaled
        .checked_mul(1 << shift)
        .map(|bytes| Size((bytes / scale).next_multiple_of(1024)))
        .ok_or_else(|| "that is too large".to_owned())
}

/// A bare number is in MiB, as it is for QEMU.
pub(crate) fn memory(text: &str) -> Result<Size, String> {
    let Size(size) = if text.trim().parse::<u64>().is_ok() {
        bytes(&format!("{}M", text.trim()))
    } else {
        bytes(text)
    }?;
    let size = (128 << 20..=1 << 44)
        .contains(&size)
        .then(|| Size(size.next_multiple_of(1 << 20)));
    size.ok_or_else(|| "it must be from 128M to 16T. A number with no unit is in MiB".to_owned())
}

pub(crate) fn hostmem(text: &str) -> Result<HostmemSize, String> {
    HostmemSize::new(bytes(text)?.0)
        .ok_or_else(|| "it must be a power of two from 64M to 16G".to_owned())
}

pub(crate) fn resolution(text: &str) -> Result<DisplaySize, String> {
    let sides = text.split_once(['x', 'X', '×']);
    let sides =
        sides.and_then(|(width, height)| width.trim().parse().ok().zip(height.trim().parse().ok()));
    let (width, height) = sides.ok_or("write a width and a height, such as 1920x1080")?;
    DisplaySize::exact(width, height).ok_or_else(|| {
        "it must be at least 640x480, and at most 8192 a side and 8192x4096 in area".to_owned()
    })
}

/// Call this when the guest is asked for a size that the user named.
pub(crate) fn warn_if_large(size: DisplaySize) {
    if size.is_too_large_for_early_drivers() {
        let (width, height) = (size.width(), size.height());
        log::warn!(
            "{width}x{height} needs a current driver in Windows. Early ones crash above about 2560x1600"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_come_in_any_spelling_and_nonsense_is_refused() {
        let spellings = ["4G", "4 GiB", "4gb", " 4096M ", "4096", "4.0G"];
        assert_eq!(
            spellings.map(|text| memory(text).unwrap().to_string()),
            ["4G"; 6]
        );
        assert_eq!(bytes("1.5G").unwrap().to_string(), "1536M");
        assert!(
            ["4", "G", "4.096M", "4,5G", "-4G", "4X", "99999999999T"]
                .iter()
                .all(|text| bytes(text).is_err())
        );
        assert!(
            hostmem("256M").is_ok()
                && hostmem("3G").is_err()
                && hostmem("32G").is_err()
                && memory("4").is_err()
        );
        assert!(
            resolution("2560 x 1600").is_ok()
                && resolution("3840x2160").is_ok()
                && resolution("9000x600").is_err()
        );
    }
}
