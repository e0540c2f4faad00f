//! Direct3D 12 as one of the renderer's graphics APIs.

use std::sync::Arc;

use despina_ring::Context;
use despina_wire::neptune::transport::Features;

use crate::executor::Executor;
use crate::library::{Capabilities, Vkd3d};

/// What the Direct3D 12 executors of all of a guest's contexts share.
#[derive(Clone, Copy)]
pub struct Direct3D12 {
    library: Option<&'static Vkd3d>,
}

impl Direct3D12 {
    /// Without a library, nothing is advertised, and no device can be created.
    pub fn new(library: Option<&'static Vkd3d>) -> Self {
        Self { library }
    }

    /// What to advertise in the capset.
    pub fn features(&self) -> Features {
        let Some(library) = self.library else {
            return Features::empty();
        };
        // Making a device takes time, and Wine's vkd3d is known to lack conservative rasterisation.
        let allows_dxil = !library.shares_gpu()
            && Capabilities::of(library).is_ok_and(|found| found.allow_dxil_in_triton());
        if allows_dxil {
            Features::D3D12 | Features::DXIL
        } else {
            Features::D3D12
        }
    }

    /// Makes one context's state.
    pub fn new_executor(&self, context: Arc<Context>) -> Executor {
        Executor::new(context, self.library)
    }
}
