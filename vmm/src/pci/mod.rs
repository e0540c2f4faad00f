//! One PCI bus, reached through ECAM.
//!
//! [`PciRoot`] routes accesses to functions. A function is built from a [`ConfigSpace`] and its
//! [`Interrupts`]. Most devices leave both to [`SingleBar`], and only supply their registers.

mod bridge;
mod config;
mod function;
mod interrupts;
mod root;
mod single_bar;
mod wiring;

pub(crate) use self::bridge::Bridge;
pub(crate) use self::config::{Bar, BarKind, ConfigSpace, Identity, RED_HAT};
pub(crate) use self::function::PciFunction;
pub(crate) use self::interrupts::{Interrupts, MsixLayout};
pub(crate) use self::root::{PciRoot, Routes};
pub(crate) use self::single_bar::{BusMaster, SingleBar};
pub(crate) use self::wiring::{Slot, Wiring};
