//! The libraries in `stand-ins/`, which the build script compiles. A process can only ever use one
//! DXVK and one GPU.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

const LAYER: &str = "VK_LAYER_DESPINA_faulty_gpu";

/// What DXVK needs in place of SDL 2, in a program that loads it without the renderer.
pub const SDL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sdl.so"));

/// A folder to load as DXVK, whose objects do nothing.
pub fn no_op_dxvk() -> io::Result<TempDir> {
    as_dxvk(include_bytes!(concat!(env!("OUT_DIR"), "/no_op.so")))
}

/// A folder to load as DXVK, which tries to reach beyond the sandbox and prints how that went.
pub fn sandbox_probe_dxvk() -> io::Result<TempDir> {
    as_dxvk(include_bytes!(concat!(
        env!("OUT_DIR"),
        "/sandbox_probe.so"
    )))
}

fn as_dxvk(library: &[u8]) -> io::Result<TempDir> {
    let folder = TempDir::new()?;
    for name in ["libdxvk_d3d11.so", "libdxvk_dxgi.so"] {
        fs::write(folder.path().join(name), library)?;
    }
    Ok(folder)
}

/// Gives the command a GPU with so many bytes of memory, which it can stall or lose. The folder
/// must outlive the command.
pub fn use_faulty_gpu(command: &mut Command, memory: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    let manifest = format!(
        r#"{{ "file_format_version": "1.0.0", "layer": {{
            "name": "{LAYER}", "type": "GLOBAL", "library_path": "./layer.so", "api_version": "1.3.0",
            "implementation_version": "1", "description": "Fails on request",
            "functions": {{
                "vkGetInstanceProcAddr": "function_of_instance", "vkGetDeviceProcAddr": "function_of_device"
            }}
        }} }}"#
    );
    let library = include_bytes!(concat!(env!("OUT_DIR"), "/faulty_gpu.so"));
    fs::write(folder.path().join("layer.json"), manifest).unwrap();
    fs::write(folder.path().join("layer.so"), library).unwrap();

    command.env("VK_LAYER_PATH", folder.path());
    command.env("VK_INSTANCE_LAYERS", LAYER);
    command.env("FAULTY_GPU_MEMORY", memory.to_string());
    // Each of these names a file. The layer fails in that way while the file exists.
    command.env("FAULTY_GPU_LOSS", folder.path().join("lost"));
    command.env("FAULTY_GPU_STALL", folder.path().join("stalled"));
    command.env("FAULTY_GPU_REFUSAL", folder.path().join("refused"));
    folder
}

/// The file that one of those variables names.
fn trigger_file(variable: &str) -> OsString {
    env::var_os(variable).expect("the GPU is the faulty one")
}

/// Gives the command a GPU whose driver takes a minute over the process's exit, and then aborts it.
pub fn use_gpu_that_holds_up_exit(command: &mut Command) -> TempDir {
    use_faulty_gpu(command.env("FAULTY_GPU_SLOW_EXIT", "1"), u64::MAX)
}

/// In such a command's process: from now on, every submission and every wait fails.
pub fn lose_gpu() {
    fs::write(trigger_file("FAULTY_GPU_LOSS"), "").unwrap();
}

/// In such a command's process: from now on, every submission runs out of memory.
pub fn refuse_submissions() {
    fs::write(trigger_file("FAULTY_GPU_REFUSAL"), "").unwrap();
}

/// In such a command's process: while this lives, no wait for the GPU succeeds.
pub struct Stall(OsString);

impl Stall {
    pub fn start() -> Self {
        let file = trigger_file("FAULTY_GPU_STALL");
        fs::write(&file, "").unwrap();
        Self(file)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        fs::remove_file(&self.0).unwrap();
    }
}
