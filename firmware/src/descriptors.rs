//! Finds UEFI images through the descriptors that distributions ship for QEMU (its
//! `docs/interop/firmware.json`). One file name means different things in different releases, so
//! names are not trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::Architecture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecureBoot {
    /// The firmware is built without it.
    Off,
    /// The firmware has it, but no keys are enrolled, so anything boots.
    Capable,
    /// The distribution's and Microsoft's keys are enrolled.
    On,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Firmware {
    pub code: PathBuf,
    /// What a new variable store starts as. Firmware formats a blank one.
    pub variables: Option<PathBuf>,
    /// Unknown for an image that no descriptor names.
    pub secure_boot: Option<SecureBoot>,
    /// It keeps its variables behind x86's system management mode, which our machine lacks.
    needs_smm: bool,
}

/// Why there is no firmware to boot.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no UEFI firmware is installed. On Debian, run: sudo apt install {0}. Or name an image with --firmware"
    )]
    NotInstalled(&'static str),
    #[error("no firmware with Secure Boot keys is installed")]
    NoKeysInstalled,
    #[error("{0} has no Secure Boot keys")]
    NoKeys(PathBuf),
    #[error(
        "{0} needs system management mode (SMM), which this machine does not have. Use firmware without Secure Boot, \
         such as OVMF_CODE_4M.fd; docs/windows.md says how to install Windows 11 with that"
    )]
    NeedsSmm(PathBuf),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Descriptor {
    interface_types: Vec<String>,
    mapping: Mapping,
    targets: Vec<Target>,
    features: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mapping {
    executable: Image,
    nvram_template: Image,
}

#[derive(Deserialize)]
struct Image {
    filename: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    architecture: String,
    machines: Vec<String>,
}

impl Descriptor {
    fn firmware(self, architecture: Architecture) -> Option<Firmware> {
        let (name, machine) = match architecture {
            Architecture::Arm64 => ("aarch64", "virt"),
            Architecture::X86_64 => ("x86_64", "pc-q35"),
        };
        let is_ours = |target: &Target| {
            target.architecture == name
                && target
                    .machines
                    .iter()
                    .any(|listed| listed.starts_with(machine))
        };
        let has = |feature| self.features.iter().any(|listed| listed == feature);
        let secure_boot = match (has("secure-boot"), has("enrolled-keys")) {
            (true, true) => SecureBoot::On,
            (true, false) => SecureBoot::Capable,
            (false, _) => SecureBoot::Off,
        };
        let (code, variables) = (
            self.mapping.executable.filename,
            self.mapping.nvram_template.filename,
        );
        let is_usable = self
            .interface_types
            .iter()
            .any(|interface| interface == "uefi")
            && self.targets.iter().any(is_ours)
            && code.is_file()
            && variables.is_file();
        let needs_smm = has("requires-smm");
        is_usable.then_some(Firmware {
            code,
            variables: Some(variables),
            secure_boot: Some(secure_boot),
            needs_smm,
        })
    }
}

/// The firmware on this host.
pub struct Installed {
    architecture: Architecture,
    /// The best first.
    images: Vec<Firmware>,
}

impl Installed {
    pub fn find(architecture: Architecture) -> Self {
        let home = || Some(PathBuf::from(env::var_os("HOME")?).join(".config"));
        let user = env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(home);
        let roots = ["/usr/share", "/etc"]
            .map(PathBuf::from)
            .into_iter()
            .chain(user);
        Self::in_folders(architecture, roots.map(|root| root.join("qemu/firmware")))
    }

    /// A file hides those of its name in earlier folders.
    fn in_folders(architecture: Architecture, folders: impl Iterator<Item = PathBuf>) -> Self {
        let entries = folders.flat_map(fs::read_dir).flatten().flatten();
        let by_name: BTreeMap<_, _> = entries
            .map(|entry| (entry.file_name(), entry.path()))
            .collect();
        let files = by_name
            .into_values()
            .filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let read = |path| {
            serde_json::from_slice::<Descriptor>(&fs::read(path).ok()?)
                .ok()?
                .firmware(architecture)
        };
        Self {
            architecture,
            images: files.filter_map(read).collect(),
        }
    }

    pub fn choose(&self, wanted: SecureBoot) -> Result<Firmware, Refusal> {
        let package = match self.architecture {
            Architecture::Arm64 => "qemu-efi-aarch64",
            Architecture::X86_64 => "ovmf",
        };
        let refusal = if self.images.is_empty() {
            Refusal::NotInstalled(package)
        } else {
            Refusal::NoKeysInstalled
        };
        best_without_smm(&self.images, wanted).unwrap_or(Err(refusal))
    }

    /// An image that the user has named, with whatever its descriptors say of it.
    pub fn named(&self, code: &Path, wanted: SecureBoot) -> Result<Firmware, Refusal> {
        let real = fs::canonicalize(code).ok();
        let same: Vec<_> = self
            .images
            .iter()
            .filter(|other| fs::canonicalize(&other.code).ok() == real)
            .cloned()
            .collect();
        match same.first() {
            None => Ok(Firmware {
                code: code.to_owned(),
                variables: None,
                secure_boot: None,
                needs_smm: false,
            }),
            Some(firmware) if firmware.needs_smm => Err(Refusal::NeedsSmm(code.to_owned())),
            Some(_) => best(&same, wanted).ok_or_else(|| Refusal::NoKeys(code.to_owned())),
        }
    }
}

fn best_without_smm(images: &[Firmware], wanted: SecureBoot) -> Option<Result<Firmware, Refusal>> {
    let (with_smm, usable): (Vec<_>, Vec<_>) = images
        .iter()
        .cloned()
        .partition(|firmware| firmware.needs_smm);
    best(&usable, wanted)
        .map(Ok)
        .or_else(|| Some(Err(Refusal::NeedsSmm(best(&with_smm, wanted)?.code))))
}

/// Enrolled keys are never a substitute, nor is their absence.
fn best(images: &[Firmware], wanted: SecureBoot) -> Option<Firmware> {
    let with = |kind| {
        images
            .iter()
            .find(|firmware| firmware.secure_boot == Some(kind))
            .cloned()
    };
    with(wanted).or_else(|| match wanted {
        SecureBoot::On => None,
        SecureBoot::Off => with(SecureBoot::Capable),
        // The keys are in the variables, so the same code with a blank store has none.
        SecureBoot::Capable => with(SecureBoot::On)
            .map(|firmware| Firmware {
                variables: None,
                secure_boot: Some(wanted),
                ..firmware
            })
            .or_else(|| with(SecureBoot::Off)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_files_hidden_descriptors_and_images_that_need_smm_are_skipped() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let describe = |name: &str, architecture: &str, code: &str, features: &[&str]| {
            let descriptor = serde_json::json!({
                "interface-types": ["uefi"],
                "mapping": {"executable": {"filename": path(code)}, "nvram-template": {"filename": path("vars")}},
                "targets": [{"architecture": architecture, "machines": ["pc-q35-*", "virt-*"]}],
                "features": features,
            });
            fs::write(path(name), descriptor.to_string()).unwrap();
        };
        ["system", "user"]
            .iter()
            .for_each(|name| fs::create_dir(path(name)).unwrap());
        ["plain", "secure", "vars", "user/20.json"]
            .iter()
            .for_each(|name| fs::write(path(name), "").unwrap());
        describe(
            "system/10.json",
            "x86_64",
            "secure",
            &["secure-boot", "enrolled-keys", "requires-smm"],
        );
        describe("system/15.json", "x86_64", "plain", &[]);
        describe("system/20.json", "aarch64", "plain", &["secure-boot"]);
        describe(
            "system/40.json",
            "aarch64",
            "secure",
            &["secure-boot", "enrolled-keys"],
        );
        describe("system/50.json", "aarch64", "missing", &["secure-boot"]);
        describe("system/60.json", "aarch64", "plain", &[]);

        let find = |architecture| {
            Installed::in_folders(architecture, ["system", "user"].map(path).into_iter())
        };
        let installed = find(Architecture::Arm64);
        let chosen = |wanted| {
            installed
                .choose(wanted)
                .ok()
                .map(|firmware| (firmware.code, firmware.variables))
        };
        assert_eq!(
            chosen(SecureBoot::On),
            Some((path("secure"), Some(path("vars"))))
        );
        assert_eq!(chosen(SecureBoot::Capable), Some((path("secure"), None)));
        assert_eq!(
            chosen(SecureBoot::Off),
            Some((path("plain"), Some(path("vars"))))
        );
        assert_eq!(
            installed.named(&path("plain"), SecureBoot::On),
            Err(Refusal::NoKeys(path("plain")))
        );
        assert_eq!(
            installed
                .named(&path("vars"), SecureBoot::Capable)
                .unwrap()
                .secure_boot,
            None
        );

        let installed = find(Architecture::X86_64);
        assert_eq!(
            installed.choose(SecureBoot::Capable).unwrap().code,
            path("plain")
        );
        for refused in [
            installed.choose(SecureBoot::On),
            installed.named(&path("secure"), SecureBoot::Off),
        ] {
            assert_eq!(refused, Err(Refusal::NeedsSmm(path("secure"))));
        }
    }
}
