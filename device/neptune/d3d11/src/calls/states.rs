//! States that DXVK accepts and then describes to Vulkan in a way that Vulkan forbids. Each becomes
//! the nearest valid one.

use despina_ring::CallError;
use despina_wire::neptune::calls::{device, device1};
use despina_wire::neptune::types::Blend;
use despina_wire::neptune::{HResult, ObjectId};

use super::arguments::present;
use super::checks::{MAX_LOD_BIAS, blending_is_sound, blending1_is_sound};
use super::handler::{Forward, Handle};
use crate::executor::Executor;

/// No texture has so many levels that a larger bias would choose another.
impl Handle<'_> for device::CreateSamplerState {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let mut desc = present(self.sampler_desc, "sampler_desc")?;
        desc.mip_lod_bias = if desc.mip_lod_bias.is_nan() {
            0.0
        } else {
            desc.mip_lod_bias.clamp(-MAX_LOD_BIAS, MAX_LOD_BIAS)
        };

        let adjusted = Self {
            sampler_desc: Some(desc),
            ..*self
        };
        adjusted.forward(executor, target)
    }
}

/// The same blend factor, taken from the first source in place of the second.
fn of_first_source(factor: Blend) -> Blend {
    match factor {
        Blend::SRC1_COLOR => Blend::SRC_COLOR,
        Blend::INV_SRC1_COLOR => Blend::INV_SRC_COLOR,
        Blend::SRC1_ALPHA => Blend::SRC_ALPHA,
        Blend::INV_SRC1_ALPHA => Blend::INV_SRC_ALPHA,
        other => other,
    }
}

/// Direct3D does not say what a later target gets from a second source, so a program can only leave
/// such a target unused.
macro_rules! blend_states {
    ($($call:ty => $is_sound:ident,)*) => {$(
        impl Handle<'_> for $call {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<HResult, CallError> {
                let mut desc = present(self.blend_state_desc, "blend_state_desc")?;
                if !$is_sound(&desc) {
                    for later in &mut desc.render_target[1..] {
                        later.src_blend = of_first_source(later.src_blend);
                        later.dest_blend = of_first_source(later.dest_blend);
                        later.src_blend_alpha = of_first_source(later.src_blend_alpha);
                        later.dest_blend_alpha = of_first_source(later.dest_blend_alpha);
                    }
                }

                let adjusted = Self { blend_state_desc: Some(desc), ..*self };
                adjusted.forward(executor, target)
            }
        }
    )*};
}

blend_states! {
    device::CreateBlendState => blending_is_sound,
    device1::CreateBlendState1 => blending1_is_sound,
}
