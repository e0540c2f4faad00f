//! Venus (Vulkan) and virgl (OpenGL) for Linux guests, through the system's virglrenderer, loaded
//! at run time.
//!
//! ```no_run
//! let mut options = despina_virgl::Options::default();
//! options.venus = true;
//! let renderers = despina_virgl::load(&options)?;
//! # Ok::<(), despina_virgl::LoadError>(())
//! ```
//!
//! virglrenderer is not thread-safe and may wait for anything, so one thread makes every call to
//! it, in the order of the guest's requests. It does its own checking of the guest's commands.

#![warn(missing_docs)]

mod host;
mod library;
mod renderer;
mod resource;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};

use despina_renderer::{CapsetId, Renderer};

use self::renderer::VirglRenderer;
use self::worker::Worker;

/// Which renderers to load. The default is neither.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Vulkan, as capset 4.
    pub venus: bool,
    /// OpenGL, as capset 2. It takes that over from the device, and with it every resource that is
    /// not a blob.
    pub virgl: bool,
}

/// Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The library is not installed, or is too old.
    #[error(
        "virglrenderer cannot be loaded: {0}. On Debian, run: sudo apt install libvirglrenderer1"
    )]
    NoLibrary(String),
    /// It has no Venus, or lacks the program that runs that.
    #[error(
        "Venus needs virglrenderer 1.0 or later, with its render server. On Debian 13, run: sudo apt install virgl-server"
    )]
    NoVenus,
    /// It finds no OpenGL on this host.
    #[error(
        "virglrenderer cannot start OpenGL. Install your GPU's EGL driver; Mesa's is libegl-mesa0"
    )]
    NoOpenGl,
    /// [`load`] has been called before.
    #[error("this process has already loaded virglrenderer, and can do so only once")]
    AlreadyLoaded,
    /// A thread cannot be started.
    #[error("cannot start virglrenderer's thread")]
    Host(#[from] std::io::Error),
}

/// Returns a renderer for each kind that is asked for, all of which must go to one device.
///
/// The library's state belongs to the whole process, so this works once. Venus starts
/// `virgl_render_server`, which starts a process for each context, and ends when this process does.
pub fn load(options: &Options) -> Result<Vec<Box<dyn Renderer>>, LoadError> {
    static IS_LOADED: AtomicBool = AtomicBool::new(false);
    let wanted = [
        (options.virgl, CapsetId::VIRGL2),
        (options.venus, CapsetId::VENUS),
    ];
    let ids: Vec<_> = wanted
        .into_iter()
        .filter_map(|(is_wanted, id)| is_wanted.then_some(id))
        .collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    } else if IS_LOADED.swap(true, Ordering::Relaxed) {
        return Err(LoadError::AlreadyLoaded);
    }
    let (worker, capsets) = Worker::start(ids)?;
    Ok(capsets
        .into_iter()
        .map(|capset| {
            Box::new(VirglRenderer {
                capset,
                worker: worker.clone(),
            }) as _
        })
        .collect())
}
