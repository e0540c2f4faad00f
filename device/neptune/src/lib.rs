//! A Neptune renderer for `despina-gpu`: runs a guest's Direct3D 11 calls on stock DXVK.
//!
//! ```no_run
//! use despina_neptune::{Backend, BackendOptions, Neptune, Options};
//!
//! let backend = Backend::load(&BackendOptions::default())?;
//! let renderer = Neptune::new(backend, Options::default());
//! # Ok::<(), despina_neptune::LoadError>(())
//! ```

#![warn(missing_docs)]

pub use despina_d3d11::{Backend, BackendOptions, LoadError, Neptune, Options, WireVersion};
