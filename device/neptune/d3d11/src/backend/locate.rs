//! Where DXVK's libraries may be.

use std::env;
use std::path::{Path, PathBuf};

use super::LoadError;

/// DXVK-native's own names, then those that upstream's Neptune host expects.
const NAMES: [(&str, &str); 3] = [
    ("libdxvk_d3d11.so", "libdxvk_dxgi.so"),
    ("libdxvk_d3d11.so.0", "libdxvk_dxgi.so.0"),
    ("libd3d11.so", "libdxgi.so"),
];

/// What to pass to `dlopen`.
pub(super) struct Location {
    pub(super) d3d11: PathBuf,
    pub(super) dxgi: PathBuf,
}

/// A place that the user names is the only one tried. `system_has` says whether the dynamic linker
/// finds a name.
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
    let folders = usual_folders();
    let on_system = || {
        let (d3d11, dxgi) = NAMES.iter().find(|(_, dxgi)| system_has(dxgi))?;
        Some(Location {
            d3d11: d3d11.into(),
            dxgi: dxgi.into(),
        })
    };
    folders
        .iter()
        .find_map(|folder| in_folder(folder))
        .or_else(on_system)
        .ok_or_else(|| {
            let folders: Vec<_> = folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect();
            LoadError::NoDxvk(format!(
                "{} and the system's library path",
                folders.join(", ")
            ))
        })
}

fn in_folder(folder: &Path) -> Option<Location> {
    let folder = std::path::absolute(folder).ok()?;
    let mut locations = NAMES.iter().map(|(d3d11, dxgi)| Location {
        d3d11: folder.join(d3d11),
        dxgi: folder.join(dxgi),
    });
    locations.find(|location| location.d3d11.exists() && location.dxgi.exists())
}

/// With only one of the two variables set, the other library is taken to lie beside the one named.
fn from_environment() -> Option<Location> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let beside = |path: &Path, from: &str, to: &str| {
        path.with_file_name(
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .replace(from, to),
        )
    };
    match (
        variable("NPT_D3D11_LIBRARY_PATH"),
        variable("NPT_DXGI_LIBRARY_PATH"),
    ) {
        (Some(d3d11), Some(dxgi)) => Some(Location { d3d11, dxgi }),
        (Some(d3d11), None) => Some(Location {
            dxgi: beside(&d3d11, "d3d11", "dxgi"),
            d3d11,
        }),
        (None, Some(dxgi)) => Some(Location {
            d3d11: beside(&dxgi, "dxgi", "d3d11"),
            dxgi,
        }),
        (None, None) => None,
    }
}

/// Beside the binary, then where set-up installs it.
fn usual_folders() -> Vec<PathBuf> {
    let binary_folder = env::current_exe()
        .ok()
        .and_then(|binary| Some(binary.parent()?.to_owned()));
    let data_folders = [
        env::var_os("XDG_DATA_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute()),
        env::home_dir().map(|home| home.join(".local/share")),
    ];
    let mut folders: Vec<_> = binary_folder
        .into_iter()
        .flat_map(|folder| [folder.join("dxvk"), folder])
        .collect();
    folders.extend(
        data_folders
            .into_iter()
            .flatten()
            .map(|data| data.join("despina/dxvk").join(env::consts::ARCH)),
    );
    folders.dedup();
    folders
}
