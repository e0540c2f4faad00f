//! The files that DXVK, virglrenderer and GPU drivers are left.

#![expect(unsafe_code, reason = "sets the environment")]

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::Files;

/// Libraries, drivers and what they read to learn about the machine.
#[rustfmt::skip]
const SYSTEM: [&str; 21] = [
    "/usr", "/lib", "/lib64", "/opt", "/nix/store", "/gnu/store", "/run/opengl-driver", "/sys", "/proc", "/dev/urandom",
    "/etc/ld.so.cache", "/etc/localtime", "/etc/vulkan", "/etc/xdg/vulkan", "/etc/glvnd", "/etc/egl", "/etc/drirc",
    "/etc/nvidia", "/etc/amd", "/etc/alternatives", "dxvk.conf",
];
const IN_HOME: [&str; 3] = [".local/share/vulkan", ".config/vulkan", ".drirc"];
/// The starts of names in `/dev`.
const DEVICES: [&str; 7] = ["dri", "nvidia", "udmabuf", "mali", "dxg", "null", "zero"];

/// Each holds a list of paths.
#[rustfmt::skip]
const VARIABLES: [&str; 12] = [
    "LD_LIBRARY_PATH", "VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LAYER_PATH", "VK_ADD_LAYER_PATH",
    "__EGL_VENDOR_LIBRARY_FILENAMES", "__EGL_VENDOR_LIBRARY_DIRS", "LIBGL_DRIVERS_PATH", "GBM_BACKENDS_PATH",
    "DXVK_CONFIG_FILE", "RENDER_SERVER_EXEC_PATH",
];
const CACHE_VARIABLES: [&str; 2] = ["MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"];

impl Files {
    /// This points the drivers at a shader cache, through the environment, which no other thread
    /// may be reading.
    pub fn for_gpu_drivers() -> Self {
        Self {
            readable: readable(),
            writable: writable(),
        }
    }
}

/// An empty entry would stand for the working directory.
fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default())
        .filter(|path| path != Path::new(""))
        .collect()
}

fn readable() -> Vec<PathBuf> {
    let named: Vec<_> = VARIABLES.into_iter().flat_map(paths_in).collect();
    let mut paths: Vec<_> = named
        .iter()
        .filter_map(|path| folder_of_driver(path))
        .collect();
    paths.extend(SYSTEM.map(PathBuf::from).into_iter().chain(named));
    paths.extend(
        env::home_dir()
            .into_iter()
            .flat_map(|home| IN_HOME.map(|path| home.join(path))),
    );
    paths
}

/// If this is a driver's manifest, and names its library by a path.
fn folder_of_driver(manifest: &Path) -> Option<PathBuf> {
    let text =
        fs::read(Some(manifest).filter(|path| path.extension() == Some("json".as_ref()))?).ok()?;
    let fields: serde_json::Value = serde_json::from_slice(&text).ok()?;
    let library = fields["ICD"]["library_path"]
        .as_str()
        .filter(|library| library.contains('/'))?;
    Some(manifest.parent()?.join(library).parent()?.to_owned())
}

fn writable() -> Vec<PathBuf> {
    let is_for_gpus = |name: &str| DEVICES.iter().any(|start| name.starts_with(start));
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    let devices = devices
        .filter(|entry| is_for_gpus(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path());
    devices
        .chain(paths_in("DXVK_LOG_PATH"))
        .chain(CACHE_VARIABLES.into_iter().filter_map(shader_cache))
        .collect()
}

/// Unless the user has chosen one, guests get a cache of their own. So they cannot spoil that of
/// the desktop.
fn shader_cache(variable: &str) -> Option<PathBuf> {
    let caches = || {
        paths_in("XDG_CACHE_HOME")
            .pop()
            .or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    let folder = paths_in(variable)
        .pop()
        .or_else(|| Some(caches()?.join("despina/shaders")))?;
    fs::create_dir_all(&folder).ok()?;
    // SAFETY: `for_gpu_drivers` has its caller make sure that no other thread reads the
    // environment.
    unsafe { env::set_var(variable, &folder) };
    Some(folder)
}
