//! Finds QEMU's name in a command line. It, and whatever comes before it, is never a disk.

use std::path::Path;

use anyhow::{Result, bail};
use despina_firmware::Architecture;

use super::option_names;

/// Launchers that can take away files or the network, or change what a path means.
#[rustfmt::skip]
const CONFINING_LAUNCHERS: &[&str] = &[
    "aa-exec", "bwrap", "chroot", "docker", "firejail", "ip", "nsenter", "podman", "proxychains",
    "proxychains4", "runcon", "systemd-run", "torsocks", "unshare",
];

#[rustfmt::skip]
const IMAGE_EXTENSIONS: &[&str] = &[
    "dmg", "hdd", "img", "iso", "qcow", "qcow2", "qed", "raw", "vdi", "vhd", "vhdx", "vmdk",
];

/// What the words before the options say.
#[derive(Default)]
pub(super) struct Program {
    /// Unknown if the name does not say, as with `kvm`.
    pub(super) architecture: Option<Architecture>,
    /// What started QEMU, such as `taskset -c 1`, without the variables of the environment.
    pub(super) launcher: Vec<String>,
}

/// Returns the program, and its arguments.
pub(super) fn split(words: &[String]) -> Result<(Program, &[String])> {
    let Some(first) = words.first().filter(|word| !word.starts_with('-')) else {
        return Ok((Program::default(), words));
    };
    if looks_like_image(first) && !is_assignment(first) {
        return Ok((Program::default(), words));
    }
    let Some(position) = find(words) else {
        bail!(
            "{first} could be a program or a disk. Start with QEMU's usual name, such as \
             qemu-system-x86_64"
        );
    };

    let launcher: Vec<_> = words[..position]
        .iter()
        .filter(|word| !is_assignment(word))
        .cloned()
        .collect();
    check_launcher(&launcher)?;

    let program = Program {
        architecture: architecture(file_name(&words[position]))?,
        launcher,
    };
    Ok((program, &words[position + 1..]))
}

/// Fails for a launcher that changes what the rest of the command line means.
fn check_launcher(launcher: &[String]) -> Result<()> {
    if let Some(word) = launcher
        .iter()
        .find(|word| CONFINING_LAUNCHERS.contains(&file_name(word)))
    {
        bail!(
            "{word} may confine QEMU. Import what follows it, and start `despina run` under {word} \
             too"
        );
    }

    let changes_folder = launcher.iter().any(|word| word.starts_with("--chdir"))
        || launcher
            .windows(2)
            .any(|pair| pair == ["env", "-C"] || pair == ["sudo", "-D"]);
    if changes_folder {
        bail!(
            "{} starts QEMU in another folder. Import what follows it, from there",
            launcher.join(" ")
        );
    }
    Ok(())
}

/// Returns the position of QEMU's name. A usual name counts before one that only starts like it.
fn find(words: &[String]) -> Option<usize> {
    let position_of = |is_qemu: fn(&str) -> bool| {
        (0..words.len()).find(|&index| {
            let word = &words[index];
            let is_value = index > 0 && is_followed_by_name(&words[index - 1]);
            is_qemu(file_name(word)) && !is_value && !word.contains('=') && !looks_like_image(word)
        })
    };
    position_of(|name| {
        ["qemu", "qemu-kvm", "kvm"].contains(&name) || name.starts_with("qemu-system-")
    })
    .or_else(|| position_of(|name| name.starts_with("qemu-") || name.starts_with("kvm-")))
}

/// Whether the next word only looks like QEMU's name, as in `sudo -u qemu`, `sg kvm` and
/// `-accel kvm`. Launchers have other meanings for most of QEMU's one-letter options.
fn is_followed_by_name(word: &str) -> bool {
    ["-u", "-g", "-L", "-D", "--user", "--group", "sg"].contains(&word)
        || option_names::name_in(word)
            .is_some_and(|name| name.len() > 1 && option_names::takes_value(name))
}

fn architecture(name: &str) -> Result<Option<Architecture>> {
    if name.contains("x86_64") {
        Ok(Some(Architecture::X86_64))
    } else if name.contains("aarch64") {
        Ok(Some(Architecture::Arm64))
    } else if name.starts_with("qemu-system-") {
        bail!("only command lines of qemu-system-aarch64 and qemu-system-x86_64 can be imported")
    } else {
        Ok(None)
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn is_assignment(word: &str) -> bool {
    !word.starts_with('-') && word.contains('=')
}

fn looks_like_image(word: &str) -> bool {
    let extension = Path::new(word).extension().unwrap_or_default();
    word.starts_with("/dev/")
        || IMAGE_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
}
