//! States that DXVK accepts and then describes to Vulkan in a way that it forbids. Each becomes the
//! nearest valid one.

use despina_wire::neptune::calls::{device, device1};
use despina_wire::neptune::types::Blend;
use despina_wire::neptune::{HResult, ObjectId};

use super::arguments::present;
use super::checks::{MAX_LOD_BIAS, blending_is_sound, blending1_is_sound};
use super::{Forward, Handle};
use crate::fault::Fault;
use crate::session::Session;

/// No texture has so many levels that a larger bias would choose another.
impl Handle<'_> for device::CreateSamplerState {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let mut desc = present(self.sampler_desc, "sampler_desc")?;
        let bias = desc.mip_lod_bias;
        desc.mip_lod_bias = if bias.is_nan() {
            0.0
        } else {
            bias.clamp(-MAX_LOD_BIAS, MAX_LOD_BIAS)
        };
        Self {
            sampler_desc: Some(desc),
            ..*self
        }
        .forward(session, target)
    }
}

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
/// such a one unused.
macro_rules! blend_states {
    ($($call:ty => $is_sound:ident,)*) => {$(
        impl Handle<'_> for $call {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
                let mut desc = present(self.blend_state_desc, "blend_state_desc")?;
                if !$is_sound(&desc) {
                    for later in &mut desc.render_target[1..] {
                        later.src_blend = of_first_source(later.src_blend);
                        later.dest_blend = of_first_source(later.dest_blend);
                        later.src_blend_alpha = of_first_source(later.src_blend_alpha);
                        later.dest_blend_alpha = of_first_source(later.dest_blend_alpha);
                    }
                }
                Self { blend_state_desc: Some(desc), ..*self }.forward(session, target)
            }
        }
    )*};
}

blend_states! {
    device::CreateBlendState => blending_is_sound,
    device1::CreateBlendState1 => blending1_is_sound,
}
