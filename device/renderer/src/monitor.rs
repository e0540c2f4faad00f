//! What a renderer tells whoever looks after it.

use std::fmt;
use std::time::Duration;

use despina_wire::gpu::{BlobId, ContextId};

use crate::Image;

/// Hears from a renderer. Any of the renderer's threads may call it.
pub trait Monitor: Send + Sync {
    /// The renderer can draw no more in this process. It says so once.
    fn report(&self, failure: Failure);

    /// A context is about to run a batch of commands, and is to blame if the process now crashes.
    #[doc(hidden)]
    fn note_running(&self, _context: ContextId) {}

    /// A context offers an image as a blob. The guest learns of it once this has returned.
    #[doc(hidden)]
    fn note_export(&self, _context: ContextId, _blob: BlobId, _image: &Image) {}
}

/// Why a renderer can draw no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Failure {
    pub kind: FailureKind,
    /// The context whose work was running, if that is known.
    pub context: Option<ContextId>,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum FailureKind {
    /// Some work has made no progress for this long.
    Hang(Duration),
    /// The GPU's driver has given up, as after a reset.
    GpuLost,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FailureKind::Hang(time) => write!(
                formatter,
                "the renderer has hung, with no progress for {:.1} seconds",
                time.as_secs_f64()
            )?,
            FailureKind::GpuLost => formatter.write_str("the renderer has lost its GPU")?,
        }
        match self.context {
            Some(context) => write!(formatter, ", in the work of context {context}"),
            None => Ok(()),
        }
    }
}
