//! Loads DXVK into a process that has no display.

#![expect(
    unsafe_code,
    reason = "loads libraries, calls into them and sets the environment"
)]

use std::ffi::{OsStr, c_void};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{env, mem, thread};

use despina_renderer::memory_file;
use despina_wire::neptune::interfaces::DxgiFactory1;
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Guid, HResult, Interface};
use libloading::Library;

use super::LoadError;
use super::com::{Com, Raw};
use super::locate::locate;

const SDL_STAND_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sdl-stand-in.so"));

/// DXVK starts this many threads for each device, and a desktop has dozens of devices.
const MAX_COMPILER_THREADS: usize = 4;

const ADAPTER_FILTER: &str = "DXVK_FILTER_DEVICE_NAME";

type CreateFactory = unsafe extern "C" fn(iid: &Guid, factory: *mut Raw) -> HResult;

pub(super) type CreateDeviceOn12 = unsafe extern "C" fn(
    d3d12_device: Raw,
    flags: u32,
    levels: *const FeatureLevel,
    level_count: u32,
    queues: *const Raw,
    queue_count: u32,
    node_mask: u32,
    device: *mut Raw,
    context: *mut Raw,
    level: *mut c_void,
) -> HResult;

pub(super) struct Dxvk {
    pub(super) origin: String,
    pub(super) create_device: CreateDeviceOn12,
    create_factory: CreateFactory,
}

impl Dxvk {
    pub(super) fn load(folder: Option<&Path>) -> Result<Self, LoadError> {
        load_sdl_stand_in()?;
        let location = locate(folder, |name| load_for_good(name).is_ok())?;
        let bad = |error: libloading::Error| LoadError::BadDxvk(error.to_string());
        // In this order, as the second needs the first by name.
        let dxgi = load_for_good(&location.dxgi).map_err(bad)?;
        let d3d11 = load_for_good(&location.d3d11).map_err(bad)?;
        // SAFETY: these are the functions' types in Direct3D's headers, and the libraries stay
        // loaded.
        unsafe {
            Ok(Self {
                origin: location.d3d11.display().to_string(),
                create_device: *d3d11.get(b"D3D11On12CreateDevice\0").map_err(bad)?,
                create_factory: *dxgi.get(b"CreateDXGIFactory1\0").map_err(bad)?,
            })
        }
    }

    pub(super) fn factory(&self) -> Result<Com<DxgiFactory1>, HResult> {
        // SAFETY: the function stores a new reference to the interface asked for.
        unsafe {
            Com::receive(|factory| (self.create_factory)(&Interface::DxgiFactory1.iid(), factory))
        }
    }
}

/// DXVK's threads may outlive any owner of its code, so nothing is ever unloaded.
fn load_for_good(name: impl AsRef<OsStr>) -> Result<&'static Library, libloading::Error> {
    // SAFETY: the library is ours, or the one that the user installed as DXVK; its initialisers ask
    // nothing of us.
    Ok(Box::leak(Box::new(unsafe { Library::new(name) }?)))
}

/// When DXVK later asks for SDL by name, the dynamic linker gives it this.
fn load_sdl_stand_in() -> io::Result<()> {
    let mut file = memory_file(c"sdl-stand-in")?;
    file.write_all(SDL_STAND_IN)?;
    load_for_good(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(io::Error::other)?;
    // The linker remembers that path, so it must never name another library.
    mem::forget(file);
    Ok(())
}

fn set_variable(name: &str, value: &str) {
    // SAFETY: `Backend::load` has its caller make sure that no other thread reads the environment.
    unsafe { env::set_var(name, value) };
}

/// Keeps DXVK quiet and from writing files, unless the user has asked otherwise.
pub(super) fn set_environment() {
    let defaults = [
        ("DXVK_LOG_PATH", "none"),
        ("DXVK_LOG_LEVEL", "none"),
        ("DXVK_STATE_CACHE", "0"),
        ("DXVK_SHADER_CACHE", "0"),
    ];
    for (name, value) in defaults
        .into_iter()
        .filter(|(name, _)| env::var_os(name).is_none())
    {
        set_variable(name, value);
    }
    let threads =
        thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_COMPILER_THREADS));
    let users = env::var("DXVK_CONFIG").unwrap_or_default();
    set_variable(
        "DXVK_CONFIG",
        &format!("dxvk.numCompilerThreads = {threads}; dxgi.hideNvidiaGpu = False; {users}"),
    );
    set_variable("DXVK_WSI_DRIVER", "SDL2");
    // Vulkan drivers start threads. Adding a variable after that could move the environment under
    // them.
    set_variable(ADAPTER_FILTER, "");
}

/// Makes DXGI list only our adapter. Without this, DXVK also ignores a CPU driver whenever there is
/// a GPU.
pub(super) fn restrict_to_adapter(name: &str) {
    set_variable(ADAPTER_FILTER, name);
}
