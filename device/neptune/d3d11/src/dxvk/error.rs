//! The reasons for which DXVK cannot be started, in words for the user.

use despina_vulkan::OpenError;
use despina_wire::neptune::HResult;

/// Why the backend cannot be loaded. Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum LoadError {
    #[error(
        "DXVK was not found; looked in {0}. Run scripts/demo, which builds it, or use --dxvk to \
         name a folder that holds libdxvk_d3d11.so and libdxvk_dxgi.so"
    )]
    NoDxvk(String),
    #[error(
        "DXVK cannot be loaded: {0}. Use --dxvk to name a folder with DXVK-native 2.6 or later \
         for this system"
    )]
    BadDxvk(String),
    #[error(
        "no Vulkan driver works here: {0}. Install your GPU's, or mesa-vulkan-drivers 25 or \
         later to draw on the CPU"
    )]
    NoVulkan(String),
    #[error(
        "no Vulkan adapter has \"{wanted}\" in its name. Give --gpu a part of one of these: \
         {available}"
    )]
    NoSuchAdapter { wanted: String, available: String },
    #[error(
        "the Vulkan adapter {adapter} lacks {missing}, which DXVK needs. Update its driver, or \
         choose another adapter with --gpu"
    )]
    WeakAdapter {
        adapter: String,
        missing: &'static str,
    },
    #[error(
        "DXVK failed to start on {adapter} with {result:?}. Set DXVK_LOG_LEVEL=info to see why; \
         it must be version 2.6 or later, built with SDL 2 support"
    )]
    DxvkFailed { adapter: String, result: HResult },
    #[error(
        "DXVK has not taken its Vulkan functions from Despina. Load the renderer before anything \
         that opens libvulkan.so by that name"
    )]
    VulkanNameTaken,
    #[error("this process has already loaded DXVK with other options, and can do so only once")]
    AlreadyLoaded,
    #[error("cannot start the renderer")]
    Host(#[from] std::io::Error),
}

impl LoadError {
    /// Adds the remedy to a failure of Vulkan. A `From` would make `OpenError` a public name.
    pub(super) fn from_vulkan(error: OpenError) -> Self {
        match error {
            OpenError::NoDriver(reason) => Self::NoVulkan(reason),
            OpenError::NoSuchAdapter { wanted, available } => {
                Self::NoSuchAdapter { wanted, available }
            }
            OpenError::Unsupported { adapter, missing } => Self::WeakAdapter { adapter, missing },
            OpenError::Host(error) => Self::Host(error),
        }
    }
}
