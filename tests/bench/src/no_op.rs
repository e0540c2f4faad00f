//! Runs the renderer on objects that do nothing.

use anyhow::Result;
use despina_driver::neptune::Device;
use despina_test_support::stand_ins::no_op_dxvk;
use despina_wire::neptune::calls::device_context::GetContextFlags;

use crate::setting::Setting;

/// The same setting, with the library in place of DXVK.
pub(crate) fn load(setting: &Setting) -> Result<Setting> {
    let (folder, mut setting) = (no_op_dxvk()?, setting.clone());
    setting.dxvk = Some(folder.path().to_owned());
    setting.backend().map(|_| setting)
}

/// How many indexed draws have reached a device's context.
pub(crate) fn draws(device: &mut Device) -> Result<u32> {
    Ok(device.ring.ask(device.context, &GetContextFlags {})?)
}
