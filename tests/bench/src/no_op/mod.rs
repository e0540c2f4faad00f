//! Runs the renderer on objects that do nothing. `library.rs` is compiled by the build script, and embedded.

use std::fs;

use anyhow::Result;
use despina_driver::neptune::Device;
use despina_wire::neptune::calls::device_context::GetContextFlags;
use tempfile::TempDir;

use crate::setting::Setting;

/// The same setting, with the library in place of DXVK.
pub(crate) fn load(setting: &Setting) -> Result<Setting> {
    let (folder, mut setting) = (TempDir::new()?, setting.clone());
    for name in ["libdxvk_d3d11.so", "libdxvk_dxgi.so"] {
        fs::write(folder.path().join(name), include_bytes!(concat!(env!("OUT_DIR"), "/no-op.so")))?;
    }
    setting.dxvk = Some(folder.path().to_owned());
    setting.backend().map(|_| setting)
}

/// How many indexed draws have reached a device's context.
pub(crate) fn draws(device: &mut Device) -> Result<u32> {
    Ok(device.ring.ask(device.context, &GetContextFlags {})?)
}
