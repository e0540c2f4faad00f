//! Loads DXVK's libraries into a process that has no display, and calls their two entry points.

#![expect(unsafe_code, reason = "loads libraries, and calls into them")]

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{mem, ptr};

use despina_renderer::memory_file;
use despina_wire::neptune::interfaces::{Device, DxgiFactory1, Unknown};
use despina_wire::neptune::types::FeatureLevel;
use despina_wire::neptune::{Guid, HResult, Interface};
use libloading::Library;

use super::com::{Com, Raw, Ref};
use super::error::LoadError;
use super::locate::locate;

/// The library that the build script makes of `sdl-stand-in/lib.rs`.
const SDL_STAND_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sdl-stand-in.so"));

type CreateDxgiFactory1 = unsafe extern "C" fn(iid: &Guid, factory: *mut Raw) -> HResult;

type D3d11On12CreateDevice = unsafe extern "C" fn(
    d3d12_device: Raw,
    flags: u32,
    levels: *const FeatureLevel,
    level_count: u32,
    queues: *const Raw,
    queue_count: u32,
    node_mask: u32,
    device: *mut Raw,
    context: *mut Raw,
    chosen_level: *mut FeatureLevel,
) -> HResult;

/// DXVK's `dxgi` and `d3d11`, which stay loaded until the process ends.
pub(super) struct Libraries {
    /// The path or name that `d3d11` was loaded by.
    pub(super) origin: String,
    create_device: D3d11On12CreateDevice,
    create_factory: CreateDxgiFactory1,
}

impl Libraries {
    /// Loads DXVK from `folder`, or from wherever it is found.
    pub(super) fn load(folder: Option<&Path>) -> Result<Self, LoadError> {
        load_sdl_stand_in()?;
        let location = locate(folder, |name| load_permanently(name).is_ok())?;

        let bad_dxvk = |error: libloading::Error| LoadError::BadDxvk(error.to_string());
        // The order matters, as `d3d11` needs `dxgi` by name.
        let dxgi = load_permanently(&location.dxgi).map_err(bad_dxvk)?;
        let d3d11 = load_permanently(&location.d3d11).map_err(bad_dxvk)?;

        // SAFETY: these are the functions' types in Direct3D's headers, and the libraries stay
        // loaded.
        unsafe {
            Ok(Self {
                origin: location.d3d11.display().to_string(),
                create_device: *d3d11.get(b"D3D11On12CreateDevice\0").map_err(bad_dxvk)?,
                create_factory: *dxgi.get(b"CreateDXGIFactory1\0").map_err(bad_dxvk)?,
            })
        }
    }

    pub(super) fn create_factory(&self) -> Result<Com<DxgiFactory1>, HResult> {
        let iid = Interface::DxgiFactory1.iid();
        // SAFETY: the function stores a new reference to the interface asked for.
        unsafe { Com::receive(|factory| (self.create_factory)(&iid, factory)) }
    }

    /// Creates a Direct3D 11 device on top of a Direct3D 12 one.
    ///
    /// # Safety
    /// The objects are an `ID3D12Device` and an `ID3D12CommandQueue`, as far as DXVK uses those. No
    /// other thread is creating or destroying a device or a factory.
    pub(super) unsafe fn create_device(
        &self,
        d3d12_device: Ref<'_, Unknown>,
        d3d12_queue: Ref<'_, Unknown>,
        flags: u32,
        level: FeatureLevel,
    ) -> Result<Com<Device>, HResult> {
        let levels = [level];
        let queues = [d3d12_queue.as_raw()];
        // SAFETY: each list has one element, the last two outputs are optional, and the function
        // stores a new reference to a device. The caller vouches for the rest.
        unsafe {
            Com::receive(|device| {
                (self.create_device)(
                    d3d12_device.as_raw(),
                    flags,
                    levels.as_ptr(),
                    1,
                    queues.as_ptr(),
                    1,
                    0,
                    device,
                    ptr::null_mut(),
                    ptr::null_mut(),
                )
            })
        }
    }
}

/// DXVK's threads may outlive any owner of its code, so nothing is ever unloaded.
fn load_permanently(name: impl AsRef<OsStr>) -> Result<&'static Library, libloading::Error> {
    // SAFETY: the library is ours, or the one that the user installed as DXVK. Its initialisers ask
    // nothing of us.
    let library = unsafe { Library::new(name) }?;
    Ok(Box::leak(Box::new(library)))
}

/// Loads a library whose soname is SDL 2's. When DXVK later asks for SDL by name, the dynamic
/// linker gives it that one.
fn load_sdl_stand_in() -> io::Result<()> {
    let mut file = memory_file(c"sdl-stand-in")?;
    file.write_all(SDL_STAND_IN)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    load_permanently(path).map_err(io::Error::other)?;

    // The linker remembers that path, so the descriptor must never be reused for another library.
    mem::forget(file);
    Ok(())
}
