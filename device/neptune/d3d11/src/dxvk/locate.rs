//! Finds DXVK's libraries.
//!
//! A place that the user names, by an option or else by the environment, is the only one tried.
//! Otherwise the search goes beside the binary, where set-up installs DXVK, and last to the
//! system's library path.

use std::env;
use std::path::{self, Path, PathBuf};

use despina_com::usual_folders;

use super::error::LoadError;

/// The file names of one build of DXVK.
struct Names {
    d3d11: &'static str,
    dxgi: &'static str,
}

/// DXVK-native's own names, then those that upstream's Neptune host expects.
const NAMES: [Names; 3] = [
    Names {
        d3d11: "libdxvk_d3d11.so",
        dxgi: "libdxvk_dxgi.so",
    },
    Names {
        d3d11: "libdxvk_d3d11.so.0",
        dxgi: "libdxvk_dxgi.so.0",
    },
    Names {
        d3d11: "libd3d11.so",
        dxgi: "libdxgi.so",
    },
];

/// What to pass to `dlopen`.
pub(super) struct Location {
    pub(super) d3d11: PathBuf,
    pub(super) dxgi: PathBuf,
}

/// `system_has` says whether the dynamic linker finds a library by its bare name.
pub(super) fn locate(
    folder: Option<&Path>,
    system_has: impl Fn(&str) -> bool,
) -> Result<Location, LoadError> {
    if let Some(folder) = folder {
        return in_folder(folder).ok_or_else(|| LoadError::NoDxvk(folder.display().to_string()));
    }
    if let Some(location) = from_environment() {
        return Ok(location);
    }

    let mut searched = Vec::new();
    for folder in usual_folders("dxvk") {
        if let Some(location) = in_folder(&folder) {
            return Ok(location);
        }
        searched.push(folder.display().to_string());
    }

    if let Some(names) = NAMES.iter().find(|names| system_has(names.dxgi)) {
        return Ok(Location {
            d3d11: names.d3d11.into(),
            dxgi: names.dxgi.into(),
        });
    }
    let searched = format!("{} and the system's library path", searched.join(", "));
    Err(LoadError::NoDxvk(searched))
}

fn in_folder(folder: &Path) -> Option<Location> {
    let folder = path::absolute(folder).ok()?;
    for names in NAMES {
        let d3d11 = folder.join(names.d3d11);
        let dxgi = folder.join(names.dxgi);
        if d3d11.exists() && dxgi.exists() {
            return Some(Location { d3d11, dxgi });
        }
    }
    None
}

/// With only one of the two variables set, the other library is taken to lie beside the one named.
fn from_environment() -> Option<Location> {
    let d3d11 = path_variable("NPT_D3D11_LIBRARY_PATH");
    let dxgi = path_variable("NPT_DXGI_LIBRARY_PATH");
    match (d3d11, dxgi) {
        (Some(d3d11), Some(dxgi)) => Some(Location { d3d11, dxgi }),
        (Some(d3d11), None) => Some(Location {
            dxgi: replace_in_file_name(&d3d11, "d3d11", "dxgi"),
            d3d11,
        }),
        (None, Some(dxgi)) => Some(Location {
            d3d11: replace_in_file_name(&dxgi, "dxgi", "d3d11"),
            dxgi,
        }),
        (None, None) => None,
    }
}

/// An empty variable counts as one that is not set.
fn path_variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name)?;
    if value.is_empty() {
        return None;
    }
    Some(value.into())
}

fn replace_in_file_name(path: &Path, from: &str, to: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(name.replace(from, to))
}
