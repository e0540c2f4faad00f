//! Calls to the COM objects of DXVK and vkd3d.
//!
//! This crate has no stable interface of its own: depend on `despina-neptune`.
//!
//! [`Com`] owns a counted reference, and [`Ref`] borrows one. The methods of each interface are
//! declared on `Ref`. They are unsafe, as the libraries check little of what they are given. The
//! caller of each owes whatever Direct3D's documentation of it asks.
//!
//! | Module | Holds |
//! |---|---|
//! | `reference` | The two kinds of reference, and `IUnknown` |
//! | `methods` | The methods that `despina-idl` describes |
//! | [`dxvk`], [`d3d12`] | The methods that guests cannot call |
//! | `locate` | Where the libraries are installed |

#![expect(unsafe_code, reason = "calls through tables of virtual functions")]
#![expect(clippy::missing_safety_doc, reason = "Direct3D documents each method")]

pub mod d3d12;
pub mod dxvk;
mod locate;
mod methods;
mod reference;

pub use locate::usual_folders;
pub use reference::{Com, HasIid, Raw, Ref, unknown_slot};
