//! The reasons for which the Vulkan device cannot be opened.

use std::io;

use ash::vk;

/// Why there is no device. The caller adds the remedy, which depends on how it is configured.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The loader or a driver is missing, or fails.
    #[error("no Vulkan driver works: {0}")]
    NoDriver(String),
    /// No adapter's name matches.
    #[error("none of {available} has \"{wanted}\" in its name")]
    NoSuchAdapter {
        /// The part of a name that was asked for.
        wanted: String,
        /// The names of all adapters, quoted and separated by commas.
        available: String,
    },
    /// The chosen adapter cannot be used.
    #[error("{adapter} lacks {missing}")]
    Unsupported {
        /// The adapter's name.
        adapter: String,
        /// The version, extension or feature that it lacks.
        missing: &'static str,
    },
    /// The queue's semaphore or thread cannot be created.
    #[error(transparent)]
    Host(#[from] io::Error),
}

impl From<vk::Result> for OpenError {
    fn from(error: vk::Result) -> Self {
        let reason = match error {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => "the Vulkan loader finds none".to_owned(),
            _ => format!("Vulkan fails with {error:?}"),
        };
        Self::NoDriver(reason)
    }
}
