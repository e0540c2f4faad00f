//! Starts DXVK on the Vulkan device, and holds what all of its devices share.

use std::path::Path;

use despina_vulkan::{Adapter, Gpu};
use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::DxgiFactory1;
use despina_wire::neptune::types::FeatureLevel;
use parking_lot::Mutex;

use super::com::Com;
use super::error::LoadError;
use super::libraries::Libraries;
use super::loss::LossMonitor;
use super::requirements::{self, ENGINE};
use super::settings;

/// DXVK, running on our GPU.
pub(super) struct Runtime {
    pub(super) libraries: Libraries,
    pub(super) gpu: Gpu,
    /// The highest level that the adapter can serve.
    pub(super) max_feature_level: FeatureLevel,
    pub(super) loss: LossMonitor,
    /// DXVK's start-up and shut-down are not thread-safe, so devices and factories are created, and
    /// devices destroyed, under this lock.
    pub(super) lifecycle_lock: Mutex<()>,
    /// Keeps DXVK's own Vulkan instance alive, which makes later factories cheap.
    _factory: Com<DxgiFactory1>,
}

impl Runtime {
    /// The arguments are the fields of `BackendOptions`.
    pub(super) fn start(
        dxvk_folder: Option<&Path>,
        adapter_name: Option<&str>,
    ) -> Result<Self, LoadError> {
        // DXVK reads some of its settings as soon as it is loaded.
        settings::apply();
        let libraries = Libraries::load(dxvk_folder)?;

        // DXVK crashes on a broken Vulkan loader, so we use Vulkan before it does.
        let adapter = Adapter::choose(ENGINE, adapter_name).map_err(LoadError::from_vulkan)?;
        let max_feature_level = requirements::check(&adapter).map_err(LoadError::from_vulkan)?;
        let gpu = Gpu::open(adapter).map_err(LoadError::from_vulkan)?;

        let adapter_name = gpu.adapter().name();
        settings::restrict_to_adapter(adapter_name);
        let factory = libraries
            .create_factory()
            .map_err(|result| LoadError::DxvkFailed {
                adapter: adapter_name.to_owned(),
                result,
            })?;

        Ok(Self {
            libraries,
            gpu,
            max_feature_level,
            loss: LossMonitor::new(gpu.queue.loss()),
            lifecycle_lock: Mutex::new(()),
            _factory: factory,
        })
    }

    pub(super) fn create_factory(&self) -> Result<Com<DxgiFactory1>, HResult> {
        let _guard = self.lifecycle_lock.lock();
        self.libraries.create_factory()
    }
}
