//! Makes room in a full budget, by waiting for the GPU to finish with what the guest has released.

use std::sync::Arc;
use std::time::{Duration, Instant};

use despina_renderer::{Charge, Exhausted};

use crate::dxvk::Device;

/// How long a command that finds no room waits for the GPU.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(1);

/// If `charge` fails, tries it again when `devices` have given back what they can.
pub(crate) fn charge_or_reclaim(
    devices: impl IntoIterator<Item = Arc<Device>>,
    charge: impl Fn() -> Result<Charge, Exhausted>,
) -> Result<Charge, Exhausted> {
    if let Ok(charge) = charge() {
        return Ok(charge);
    }

    let deadline = Instant::now() + RECLAIM_TIMEOUT;
    for device in devices {
        device.reclaim_memory(deadline);
    }
    charge()
}
