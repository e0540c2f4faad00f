//! How much memory a guest can have before the kernel would kill us, which to the guest is a loss
//! of power.

use std::fs;
use std::path::Path;

use crate::values::size::{GIB, MIB, Size};

/// Returns the host's RAM and swap, in whole MiB and within the limits of our control groups.
pub(crate) fn limit() -> Size {
    let host = rustix::system::sysinfo();
    let unit = u64::from(host.mem_unit);
    let ram = (host.totalram * unit).min(group_limit("memory.max"));
    let swap = (host.totalswap * unit).min(group_limit("memory.swap.max"));
    Size((ram + swap) / MIB * MIB)
}

/// Returns the lowest value that this file has in our control group and in those above it. A group
/// with no limit has the word "max" there.
fn group_limit(file: &str) -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))
        .unwrap_or_default();
    let limit_of = |group: &Path| {
        let text = fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join(file)).ok()?;
        text.trim().parse().ok()
    };
    Path::new(group)
        .ancestors()
        .filter_map(limit_of)
        .min()
        .unwrap_or(u64::MAX)
}

/// Returns what Windows 11 needs, if the host can spare that, and otherwise half of what it has.
pub(crate) fn default_for_guest(Size(limit): Size) -> Size {
    const USUAL: u64 = 4 * GIB;
    const FOR_THE_HOST: u64 = 512 * MIB;
    const STEP: u64 = 128 * MIB;

    if limit >= USUAL + FOR_THE_HOST {
        Size(USUAL)
    } else {
        Size((limit / 2).next_multiple_of(STEP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_fits_a_small_host() {
        let defaults = [64_000, 4608, 3800, 1000]
            .map(|limit| default_for_guest(Size(limit << 20)).to_string());
        assert_eq!(defaults, ["4G", "4G", "1920M", "512M"]);
    }
}
