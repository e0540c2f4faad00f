//! DXVK's settings, which it takes only from the environment.

use std::{env, thread};

use despina_vulkan::set_variables;

/// DXVK starts this many threads for each device, and a desktop has dozens of devices.
const MAX_COMPILER_THREADS: usize = 4;

/// These keep DXVK quiet and from writing files, unless the user has set them otherwise.
const DEFAULTS: [(&str, &str); 4] = [
    ("DXVK_LOG_PATH", "none"),
    ("DXVK_LOG_LEVEL", "none"),
    ("DXVK_STATE_CACHE", "0"),
    ("DXVK_SHADER_CACHE", "0"),
];

/// Sets all that does not depend on the adapter. Call this before DXVK is loaded.
pub(super) fn apply() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(MAX_COMPILER_THREADS);
    // The user's options come last, so that they override ours.
    let user_config = env::var("DXVK_CONFIG").unwrap_or_default();
    let config =
        format!("dxvk.numCompilerThreads = {threads}; dxgi.hideNvidiaGpu = False; {user_config}");

    let mut variables = vec![
        ("DXVK_CONFIG", config.as_str()),
        ("DXVK_WSI_DRIVER", "SDL2"),
    ];
    for (name, value) in DEFAULTS {
        if env::var_os(name).is_none() {
            variables.push((name, value));
        }
    }
    set_variables(&variables);
}

/// Makes DXGI list only our adapter. Without this, DXVK also ignores a CPU driver whenever there is
/// a GPU.
pub(super) fn restrict_to_adapter(name: &str) {
    set_variables(&[("DXVK_FILTER_DEVICE_NAME", name)]);
}
