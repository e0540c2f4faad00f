//! DXVK, and the Vulkan device that we lend to it.
//!
//! Every guest device is a DXVK device on the one `VkDevice`, so a shared texture is one `VkImage`
//! that all can see.

pub(crate) mod com;
pub(crate) mod detours;
mod device;
pub(crate) mod holds;
mod image;
mod interop;
mod lender;
mod libraries;
mod locate;
mod loss;
pub(crate) mod mapping;
mod memory;
pub(crate) mod private_data;
mod queue;
pub(crate) mod shape;
mod sharing;
mod transfer;
mod vulkan;

use std::path::PathBuf;
use std::time::Instant;

use despina_wire::neptune::HResult;
use despina_wire::neptune::interfaces::DxgiFactory1;
use parking_lot::Mutex;

pub(crate) use device::Device;
pub(crate) use image::SharedImage;
pub(crate) use lender::keepsake;

use self::com::Com;
use self::libraries::Dxvk;
use self::loss::Loss;
use self::queue::Queue;
use self::vulkan::Vulkan;

/// Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum LoadError {
    #[error(
        "DXVK was not found; looked in {0}. Run scripts/demo, which builds it, or use --dxvk to name a folder that \
         holds libdxvk_d3d11.so and libdxvk_dxgi.so"
    )]
    NoDxvk(String),
    #[error(
        "DXVK cannot be loaded: {0}. Use --dxvk to name a folder with DXVK-native 2.6 or later for this system"
    )]
    BadDxvk(String),
    #[error(
        "no Vulkan driver works here: {0}. Install your GPU's, or mesa-vulkan-drivers 25 or later to draw on the CPU"
    )]
    NoVulkan(String),
    #[error(
        "no Vulkan adapter has \"{wanted}\" in its name. Give --gpu a part of one of these: {available}"
    )]
    NoSuchAdapter { wanted: String, available: String },
    #[error(
        "the Vulkan adapter {adapter} lacks {missing}, which DXVK needs. Update its driver, or choose another adapter \
         with --gpu"
    )]
    WeakAdapter {
        adapter: String,
        missing: &'static str,
    },
    #[error(
        "DXVK failed to start on {adapter} with {result:?}. Set DXVK_LOG_LEVEL=info to see why; it must be version \
         2.6 or later, built with SDL 2 support"
    )]
    DxvkFailed { adapter: String, result: HResult },
    #[error("this process has already loaded DXVK with other options, and can do so only once")]
    AlreadyLoaded,
    #[error("cannot start the renderer")]
    Host(#[from] std::io::Error),
}

/// Which DXVK and which GPU to use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BackendOptions {
    /// The folder with DXVK's libraries. Without it they are searched for.
    pub dxvk: Option<PathBuf>,
    /// A part of the Vulkan adapter's name, in any letter case. Without it the most capable kind is
    /// taken.
    pub gpu: Option<String>,
}

impl BackendOptions {
    /// The files that DXVK would be loaded from, for a sandbox to allow. None are named if it is
    /// the system's.
    pub fn dxvk_files(&self) -> Vec<PathBuf> {
        locate::locate(self.dxvk.as_deref(), |_| false)
            .map_or(Vec::new(), |found| vec![found.d3d11, found.dxgi])
    }
}

/// DXVK and Vulkan, loaded once and for the life of the process.
pub struct Backend {
    options: BackendOptions,
    dxvk: Dxvk,
    vulkan: Vulkan,
    queue: Queue,
    transfers: transfer::Transfers,
    /// DXVK's start-up and shut-down are not thread-safe, so devices and factories come and go one
    /// at a time.
    lifecycle: Mutex<()>,
    /// Keeps DXVK's own instance alive, which makes later factories cheap.
    _factory: Com<DxgiFactory1>,
}

impl Backend {
    /// Loads the backend, or returns the one that is loaded.
    ///
    /// This claims some things for the whole process:
    ///
    /// - It sets `DXVK_CONFIG`, `DXVK_WSI_DRIVER` and `DXVK_FILTER_DEVICE_NAME`, and gives defaults
    ///   to `DXVK_LOG_PATH`, `DXVK_LOG_LEVEL`, `DXVK_STATE_CACHE` and `DXVK_SHADER_CACHE`. So
    ///   **call it before any other thread starts**.
    /// - A stand-in takes the name `libSDL2-2.0.so.0`, so the process cannot use SDL 2 itself.
    /// - DXVK, the Vulkan driver and their threads stay until the process ends.
    pub fn load(options: &BackendOptions) -> Result<&'static Self, LoadError> {
        static LOADED: Mutex<Option<&'static Backend>> = Mutex::new(None);
        let mut loaded = LOADED.lock();
        if let Some(backend) = *loaded {
            return if backend.options == *options {
                Ok(backend)
            } else {
                Err(LoadError::AlreadyLoaded)
            };
        }

        libraries::set_environment();
        let dxvk = Dxvk::load(options.dxvk.as_deref())?;
        // DXVK crashes on a broken Vulkan loader, so we meet it first.
        let vulkan = Vulkan::open(options.gpu.as_deref())?;
        libraries::restrict_to_adapter(&vulkan.name);
        let factory = dxvk.factory().map_err(|result| LoadError::DxvkFailed {
            adapter: vulkan.name.clone(),
            result,
        })?;
        let queue = Queue::start(&vulkan)?;
        log::info!(
            "rendering on {} with DXVK from {}",
            vulkan.name,
            dxvk.origin
        );
        let (options, transfers, lifecycle) = (options.clone(), Default::default(), Mutex::new(()));
        let backend = Self {
            options,
            dxvk,
            vulkan,
            queue,
            transfers,
            lifecycle,
            _factory: factory,
        };
        Ok(loaded.insert(Box::leak(Box::new(backend))))
    }

    /// The Vulkan adapter that it draws on.
    pub fn adapter_name(&self) -> &str {
        &self.vulkan.name
    }

    /// All that Vulkan lists, usable or not.
    pub fn adapter_names() -> Result<Vec<String>, LoadError> {
        vulkan::adapter_names()
    }

    /// Where DXVK was found.
    pub fn origin(&self) -> &str {
        &self.dxvk.origin
    }

    /// Makes a Direct3D device, as a guest would, and returns its feature level as a major and a
    /// minor number.
    pub fn try_device(&'static self) -> Result<(u32, u32), LoadError> {
        let level = Device::new(self, &[self.vulkan.feature_level], 0, Vec::new())
            .map(|device| device.feature_level().0);
        let level = level.map_err(|result| LoadError::DxvkFailed {
            adapter: self.vulkan.name.clone(),
            result,
        })?;
        Ok((level >> 12, level >> 8 & 0xf))
    }

    /// Whether that adapter is software, such as lavapipe.
    pub fn draws_on_cpu(&self) -> bool {
        self.vulkan.is_cpu
    }

    #[inline]
    pub(crate) fn loss(&self) -> &Loss {
        &self.queue.timeline.loss
    }

    /// Returns whether all that waits for the GPU, in order to be freed, has been freed in time.
    pub(crate) fn wait_until_idle(&self, deadline: Instant) -> bool {
        self.queue.sequels_underway.wait_for_all(deadline)
    }

    pub(crate) fn factory(&self) -> Result<Com<DxgiFactory1>, HResult> {
        let _one_at_a_time = self.lifecycle.lock();
        self.dxvk.factory()
    }
}
