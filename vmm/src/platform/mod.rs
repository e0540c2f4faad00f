//! The small devices that firmware needs.

mod backlog;
mod clock;
mod flash;
mod fw_cfg;
mod ramfb;
mod rom;
mod uptime;

pub use self::clock::Clock;
pub(crate) use self::flash::{CodeFlash, VariableFlash};
pub(crate) use self::fw_cfg::{FwCfg, FwCfgPorts};
pub(crate) use self::ramfb::BootFramebuffer;
pub use self::rom::{Flash, Rom};
pub(crate) use self::uptime::Uptime;
