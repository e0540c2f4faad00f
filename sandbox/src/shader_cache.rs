//! Gives guests a shader cache of their own, so that they cannot spoil that of the user's desktop.
//!
//! Drivers take the cache's place from the environment. A place that the user has set there stays.

#![expect(unsafe_code, reason = "sets the environment")]

use std::env;
use std::path::PathBuf;

/// Mesa's variable, and NVIDIA's.
const VARIABLES: [&str; 2] = ["MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"];

/// Points GPU drivers at the cache that [`Files::for_gpu_drivers`](crate::Files::for_gpu_drivers)
/// lets them write. Without this, a confined driver cannot open its cache, and does without.
///
/// # Safety
/// No other thread may be reading or writing the environment. Call this at the start of `main`.
pub unsafe fn use_own_shader_cache() {
    for (variable, folder) in shader_cache_variables() {
        // SAFETY: the caller promises that no other thread uses the environment.
        unsafe { env::set_var(variable, folder) };
    }
}

/// The variables that [`use_own_shader_cache`] sets, for a process that must set them another way.
pub fn shader_cache_variables() -> Vec<(&'static str, PathBuf)> {
    let mut variables = Vec::new();
    for variable in VARIABLES {
        if let Some(folder) = last_path_in(variable).or_else(default_folder) {
            variables.push((variable, folder));
        }
    }
    variables
}

fn default_folder() -> Option<PathBuf> {
    let caches = match last_path_in("XDG_CACHE_HOME") {
        Some(caches) => caches,
        None => env::home_dir()?.join(".cache"),
    };
    Some(caches.join("despina/shaders"))
}

fn last_path_in(variable: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os(variable)?)
        .filter(|path| !path.as_os_str().is_empty())
        .last()
}
