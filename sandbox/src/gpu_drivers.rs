//! The files that DXVK, virglrenderer and GPU drivers need, and so are left in a renderer's
//! sandbox.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::files::Files;
use crate::shader_cache::shader_cache_variables;

const SYSTEM_PATHS: &[&str] = &[
    // Libraries and drivers.
    "/usr",
    "/lib",
    "/lib64",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/run/opengl-driver",
    // What they read to learn about the machine.
    "/sys",
    "/proc",
    "/dev/urandom",
    "/etc/ld.so.cache",
    "/etc/localtime",
    // Their settings. DXVK reads its own from the working directory.
    "/etc/vulkan",
    "/etc/xdg/vulkan",
    "/etc/glvnd",
    "/etc/egl",
    "/etc/drirc",
    "/etc/nvidia",
    "/etc/amd",
    "/etc/alternatives",
    "dxvk.conf",
];

/// The user's own drivers and settings, below the home folder.
const HOME_PATHS: &[&str] = &[".local/share/vulkan", ".config/vulkan", ".drirc"];

/// Variables that hold lists of paths, from which loaders take drivers, layers and settings.
const PATH_VARIABLES: &[&str] = &[
    "LD_LIBRARY_PATH",
    "VK_DRIVER_FILES",
    "VK_ADD_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_LAYER_PATH",
    "VK_ADD_LAYER_PATH",
    "__EGL_VENDOR_LIBRARY_FILENAMES",
    "__EGL_VENDOR_LIBRARY_DIRS",
    "LIBGL_DRIVERS_PATH",
    "GBM_BACKENDS_PATH",
    "DXVK_CONFIG_FILE",
    "RENDER_SERVER_EXEC_PATH",
];

/// How the names of the writable entries of `/dev` start.
const DEVICE_PREFIXES: &[&str] = &["dri", "nvidia", "udmabuf", "mali", "dxg", "null", "zero"];

impl Files {
    /// The files that GPU drivers need on this host. This creates the shader cache's folder.
    pub fn for_gpu_drivers() -> Self {
        Self {
            readable: readable_paths(),
            writable: writable_paths(),
        }
    }
}

fn readable_paths() -> Vec<PathBuf> {
    let mut paths: Vec<_> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();

    for variable in PATH_VARIABLES {
        for path in paths_in(variable) {
            if let Some(folder) = folder_of_driver(&path) {
                paths.push(folder);
            }
            paths.push(path);
        }
    }

    if let Some(home) = env::home_dir() {
        paths.extend(HOME_PATHS.iter().map(|path| home.join(path)));
    }
    paths
}

fn writable_paths() -> Vec<PathBuf> {
    let mut paths = device_paths();
    paths.extend(paths_in("DXVK_LOG_PATH"));

    // Landlock can only allow a folder that exists.
    for (_, folder) in shader_cache_variables() {
        if fs::create_dir_all(&folder).is_ok() {
            paths.push(folder);
        }
    }
    paths
}

fn device_paths() -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir("/dev") else {
        return Vec::new();
    };

    let mut paths = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if DEVICE_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            paths.push(entry.path());
        }
    }
    paths
}

/// An empty entry would stand for the working directory, so it is left out.
fn paths_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

/// The folder of a driver's library, if this is the driver's manifest and names it by a path.
fn folder_of_driver(manifest: &Path) -> Option<PathBuf> {
    if manifest.extension()? != "json" {
        return None;
    }
    let text = fs::read(manifest).ok()?;
    let fields: serde_json::Value = serde_json::from_slice(&text).ok()?;

    let library = fields["ICD"]["library_path"].as_str()?;
    // A bare name is found on the library path, which is readable already.
    if !library.contains('/') {
        return None;
    }
    let library = manifest.parent()?.join(library);
    Some(library.parent()?.to_owned())
}
