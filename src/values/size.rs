//! Sizes and counts as people write them. Each parser's error tells the user what to write.

use std::fmt;

use despina_gpu::DisplaySize;
use despina_vmm::{CpuCount, HostmemSize};

const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;

/// Each unit's letter and its size, with the largest first.
const UNITS: [(&str, u64); 4] = [("T", TIB), ("G", GIB), ("M", MIB), ("K", KIB)];

/// A number of bytes, which is shown in the largest unit that divides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (letter, unit) in UNITS {
            if self.0.is_multiple_of(unit) {
                return write!(formatter, "{}{letter}", self.0 / unit);
            }
        }
        write!(formatter, "{}B", self.0)
    }
}

/// Parses `8G`, `8 GiB`, `8gb`, `8192M`, `1.5G` and so on. All units are powers of 1024.
pub(crate) fn bytes(text: &str) -> Result<Size, String> {
    const REMEDY: &str = "write a number and a unit, such as 512M or 8G";

    let text = text.trim().to_ascii_uppercase();
    let number_length = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, unit) = text.split_at(number_length);
    let unit = unit_size(unit.trim_start()).ok_or(REMEDY)?;

    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let divisor = match decimals.len() {
        0 => 1,
        1 => 10,
        2 => 100,
        // With three decimals, the point could be a separator of thousands.
        _ => return Err(REMEDY.to_owned()),
    };
    let digits: u64 = format!("{whole}{decimals}").parse().map_err(|_| REMEDY)?;
    let scaled = digits.checked_mul(unit).ok_or("that is too large")?;
    Ok(Size((scaled / divisor).next_multiple_of(KIB)))
}

fn unit_size(name: &str) -> Option<u64> {
    for (letter, unit) in UNITS {
        if let Some("" | "B" | "IB") = name.strip_prefix(letter) {
            return Some(unit);
        }
    }
    None
}

/// Parses the size of RAM. A bare number is in MiB, as it is for QEMU.
pub(crate) fn memory(text: &str) -> Result<Size, String> {
    let is_bare_number = text.trim().parse::<u64>().is_ok();
    let Size(size) = if is_bare_number {
        bytes(&format!("{}M", text.trim()))?
    } else {
        bytes(text)?
    };
    if !(128 * MIB..=16 * TIB).contains(&size) {
        return Err("it must be from 128M to 16T. A number with no unit is in MiB".to_owned());
    }
    Ok(Size(size.next_multiple_of(MIB)))
}

pub(crate) fn hostmem(text: &str) -> Result<HostmemSize, String> {
    let Size(size) = bytes(text)?;
    HostmemSize::new(size).ok_or_else(|| "it must be a power of two from 64M to 16G".to_owned())
}

pub(crate) fn gpu_memory(text: &str) -> Result<Size, String> {
    let size = bytes(text)?;
    if size.0 < 64 * MIB {
        return Err("it must be at least 64M".to_owned());
    }
    Ok(size)
}

pub(crate) fn cpu_count(text: &str) -> Result<CpuCount, String> {
    let count = text.trim().parse().ok().and_then(CpuCount::new);
    count.ok_or_else(|| format!("it must be from 1 to {}", CpuCount::MAX))
}

pub(crate) fn resolution(text: &str) -> Result<DisplaySize, String> {
    const REMEDY: &str = "write a width and a height, such as 1920x1080";

    let (width, height) = text.split_once(['x', 'X', '×']).ok_or(REMEDY)?;
    let width = width.trim().parse().map_err(|_| REMEDY)?;
    let height = height.trim().parse().map_err(|_| REMEDY)?;
    DisplaySize::exact(width, height).ok_or_else(|| {
        "it must be at least 640x480, and at most 8192 a side and 8192x4096 in area".to_owned()
    })
}

/// Call this when the guest is asked for a size that the user named.
pub(crate) fn warn_if_large(size: DisplaySize) {
    if size.is_too_large_for_early_drivers() {
        let width = size.width();
        let height = size.height();
        log::warn!(
            "{width}x{height} needs a current driver in Windows. Early ones crash above about \
             2560x1600"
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
        for text in ["4", "G", "4.096M", "4,5G", "-4G", "4X", "99999999999T"] {
            assert!(bytes(text).is_err(), "{text}");
        }
        assert!(memory("4").is_err());

        assert!(hostmem("256M").is_ok());
        assert!(hostmem("3G").is_err());
        assert!(hostmem("32G").is_err());

        assert!(resolution("2560 x 1600").is_ok());
        assert!(resolution("3840x2160").is_ok());
        assert!(resolution("9000x600").is_err());
    }
}
