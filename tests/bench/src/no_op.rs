//! A stand-in for DXVK whose objects do nothing, under the renderer or called directly.

#![expect(unsafe_code, reason = "calls the stand-in")]

use std::mem;

use anyhow::Result;
use despina_driver::neptune::Device;
use despina_test_image::script::{CONTEXT, DEVICE};
use despina_test_support::stand_ins::no_op_dxvk;
use despina_wire::neptune::calls::device_context::GetContextFlags;
use despina_wire::neptune::{Command, Id};
use libloading::Library;

use crate::frames::direct::{Arguments, Objects, PreparedCall, Raw};
use crate::settings::Settings;

// Methods, by slot.
const GET_IMMEDIATE_CONTEXT: usize = 40;
const GET_CONTEXT_FLAGS: usize = 113;

/// The stand-in's `D3D11CreateDevice`, which ignores all but its last parameter.
type CreateDevice = unsafe extern "C" fn(usize, u32, usize, u32, usize, u32, u32, *mut Raw) -> u32;

/// The same setting, with the library in place of DXVK.
pub(crate) fn load(settings: &Settings) -> Result<Settings> {
    let folder = no_op_dxvk()?;
    let mut settings = settings.clone();
    settings.dxvk = Some(folder.path().to_owned());
    settings.backend().map(|_| settings)
}

/// How many indexed draws have reached a device's context.
pub(crate) fn draws(device: &mut Device) -> Result<u32> {
    Ok(device.ring.ask(device.context, &GetContextFlags {})?)
}

/// One of the stand-in's devices, with no renderer before it.
pub(crate) struct DirectDevice(Objects);

impl DirectDevice {
    pub(crate) fn new() -> Result<Self> {
        let folder = no_op_dxvk()?;
        let mut objects = Objects::default();
        let device = objects.place(Id::<()>::new(DEVICE));
        let context = objects.place(Id::<()>::new(CONTEXT));
        // SAFETY: the library is ours, has these signatures, and is never unloaded.
        unsafe {
            let library = Library::new(folder.path().join("libdxvk_d3d11.so"))?;
            let create = *library.get::<CreateDevice>(b"D3D11CreateDevice")?;
            mem::forget(library);
            create(0, 0, 0, 0, 0, 0, 0, device);
            (context,).pass_to(*device, GET_IMMEDIATE_CONTEXT);
        }
        Ok(Self(objects))
    }

    /// Runs each command before it prepares the next, which may use the object that it made.
    pub(crate) fn run(&mut self, stream: &[u32]) -> Result<()> {
        for command in Command::iter(stream) {
            self.0.prepare(command, false)?();
        }
        Ok(())
    }

    pub(crate) fn prepare(&mut self, stream: &[u32]) -> Result<Vec<PreparedCall>> {
        Command::iter(stream)
            .map(|command| self.0.prepare(command, false))
            .collect()
    }

    /// How many indexed draws have reached the context.
    pub(crate) fn draws(&self) -> u32 {
        let context = self.0.get(Id::<()>::new(CONTEXT));
        // SAFETY: the context is live, and this method takes no arguments.
        unsafe { ().pass_to(context, GET_CONTEXT_FLAGS) }.0
    }
}
