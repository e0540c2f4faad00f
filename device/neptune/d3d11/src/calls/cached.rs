//! Shaders and states. DXVK keeps each distinct one until its device goes, so each is charged for
//! once, and for good.

use std::hash::BuildHasher;

use despina_wire::neptune::calls::{device, device1, device3};
use despina_wire::neptune::{Call, CommandType, ObjectId};

use crate::fault::Fault;
use crate::session::Session;

const LEAST_SIZE: u64 = 1 << 10;
/// DXVK keeps a shader's translation, and the driver its compiled code.
const SIZE_PER_BYTE: u64 = 4;

pub(super) const fn is_cached(kind: CommandType) -> bool {
    const CREATIONS: &[CommandType] = &[
        device::CreateVertexShader::TYPE,
        device::CreateHullShader::TYPE,
        device::CreateDomainShader::TYPE,
        device::CreateGeometryShader::TYPE,
        device::CreateGeometryShaderWithStreamOutput::TYPE,
        device::CreatePixelShader::TYPE,
        device::CreateComputeShader::TYPE,
        device::CreateBlendState::TYPE,
        device1::CreateBlendState1::TYPE,
        device::CreateDepthStencilState::TYPE,
        device::CreateRasterizerState::TYPE,
        device1::CreateRasterizerState1::TYPE,
        device3::CreateRasterizerState2::TYPE,
        device::CreateSamplerState::TYPE,
    ];
    let mut rest = CREATIONS;
    while let [first, others @ ..] = rest {
        if first.0 == kind.0 {
            return true;
        }
        rest = others;
    }
    false
}

pub(super) fn create<'a, C: Call<'a>>(
    call: &C,
    session: &mut Session,
    target: ObjectId,
    make: impl FnOnce(&C, &mut Session, ObjectId) -> Result<C::Reply, Fault>,
) -> Result<C::Reply, Fault> {
    // Unlike the guest's own encoding, this has no stray bytes in its padding. Each of these calls
    // ends in its new id.
    let mut description = Vec::new();
    call.encode(&mut description);
    description.truncate(description.len() - size_of::<ObjectId>());

    let device = session.objects.device_of(target)?;
    let key = device
        .cached
        .lock()
        .hasher()
        .hash_one((C::TYPE, &description));
    if device.cached.lock().contains_key(&key) {
        return make(call, session, target);
    }
    let charge = session.reserve(LEAST_SIZE + SIZE_PER_BYTE * description.len() as u64)?;
    let reply = make(call, session, target)?;
    device.cached.lock().insert(key, charge);
    Ok(reply)
}
