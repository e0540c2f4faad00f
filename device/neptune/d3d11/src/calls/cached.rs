//! Charges for shaders and states.
//!
//! DXVK keeps each distinct one until its device goes, whatever the guest releases. So each is
//! charged for once, and for as long as the device lives.

use std::hash::BuildHasher;

use despina_ring::CallError;
use despina_wire::neptune::calls::{device, device1, device3};
use despina_wire::neptune::{Call, CommandType, ObjectId};

use crate::executor::Executor;

const BASE_SIZE: u64 = 1 << 10;
/// For each byte of the call, as DXVK keeps a shader's translation and the driver its compiled
/// code.
const SIZE_PER_BYTE: u64 = 4;

const CACHED_CREATIONS: &[CommandType] = &[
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

/// Whether a call creates something that DXVK caches. This is decided at compile time, where
/// `contains` is not available.
pub(super) const fn is_cached(kind: CommandType) -> bool {
    let mut index = 0;
    while index < CACHED_CREATIONS.len() {
        if CACHED_CREATIONS[index].0 == kind.0 {
            return true;
        }
        index += 1;
    }
    false
}

/// Has `make` run such a creation, and charges for it unless the device has had an equal one.
pub(super) fn create<'a, C: Call<'a>>(
    call: &C,
    executor: &mut Executor,
    target: ObjectId,
    make: impl FnOnce(&C, &mut Executor, ObjectId) -> Result<C::Reply, CallError>,
) -> Result<C::Reply, CallError> {
    // The call is encoded afresh because the guest's own encoding may have stray bytes in its
    // padding. Each of these calls ends in its new id, which is no part of the description.
    let mut description = Vec::new();
    call.encode(&mut description);
    description.truncate(description.len() - size_of::<ObjectId>());

    let device = executor.objects.device_of(target)?;
    let charges = device.cached.lock();
    let key = charges.hasher().hash_one((C::TYPE, &description));
    let is_charged_for = charges.contains_key(&key);
    drop(charges);
    if is_charged_for {
        return make(call, executor, target);
    }

    let charge = executor.reserve_on_heap(BASE_SIZE + SIZE_PER_BYTE * description.len() as u64)?;
    let reply = make(call, executor, target)?;
    device.cached.lock().insert(key, charge);
    Ok(reply)
}
