//! The reasons for which virglrenderer cannot be started, in words for the user.

/// Why the renderers cannot be loaded. Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The library is not installed, or is too old.
    #[error(
        "virglrenderer cannot be loaded: {0}. On Debian, run: sudo apt install libvirglrenderer1"
    )]
    NoLibrary(String),
    /// The library has no Venus, or lacks the program that runs that.
    #[error(
        "Venus needs virglrenderer 1.0 or later, with its render server. On Debian 13, run: \
         sudo apt install virgl-server"
    )]
    NoVenus,
    /// The library finds no OpenGL on this host.
    #[error(
        "virglrenderer cannot start OpenGL. Install your GPU's EGL driver; Mesa's is libegl-mesa0"
    )]
    NoOpenGl,
    /// [`load`](crate::load()) has been called before.
    #[error("this process has already loaded virglrenderer, and can do so only once")]
    AlreadyLoaded,
    /// The library's thread cannot be started.
    #[error("cannot start virglrenderer's thread")]
    Host(#[from] std::io::Error),
}
