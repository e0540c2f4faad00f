//! Where the libraries are installed.

use std::env;
use std::path::{Path, PathBuf};

/// The folders in which to look for `library`, such as `dxvk`: beside the binary, and then where
/// set-up installs it.
pub fn usual_folders(library: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Ok(binary) = env::current_exe()
        && let Some(folder) = binary.parent()
    {
        folders.push(folder.join(library));
        folders.push(folder.to_owned());
    }

    let installed = Path::new("despina").join(library).join(env::consts::ARCH);
    // The XDG Base Directory Specification says to ignore a relative path.
    if let Some(data) = env::var_os("XDG_DATA_HOME").map(PathBuf::from)
        && data.is_absolute()
    {
        folders.push(data.join(&installed));
    }
    if let Some(home) = env::home_dir() {
        folders.push(home.join(".local/share").join(&installed));
    }
    folders.dedup();
    folders
}
