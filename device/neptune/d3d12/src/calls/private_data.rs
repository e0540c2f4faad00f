//! The data that a program keeps with an object. The library never sees it.

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_object::{GetPrivateData, SetName, SetPrivateData};
use despina_wire::neptune::{Guid, HResult, ObjectId};

use super::handler::{Handle, present};
use crate::executor::Executor;

const MAX_SIZE: usize = 16 << 20;

/// The memory that an entry is charged for, beside that of its data.
const ENTRY_OVERHEAD: u64 = 256;

/// `WKPDID_D3DDebugObjectNameW`.
const NAME: Guid = Guid::from_u128(0x4cca5fd8_921f_42c8_8566_70caf2a9b741);

/// Empty data removes the entry.
fn store(
    executor: &Executor,
    target: ObjectId,
    key: Guid,
    data: &[u8],
) -> Result<HResult, CallError> {
    let mut entries = executor.objects.get(target)?.private_data.lock();
    if data.is_empty() {
        return Ok(entries.remove(&key).map_or(HResult::FALSE, |_| HResult::OK));
    }
    require(data.len() <= MAX_SIZE, "private data is at most 16 MiB")?;
    let charge = executor
        .device()?
        .reserve(ENTRY_OVERHEAD + data.len() as u64)?;
    entries.insert(key, (data.to_vec(), charge));
    Ok(HResult::OK)
}

impl<'a> Handle<'a> for SetPrivateData<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        store(executor, target, *present(&self.guid, "guid")?, &self.data)
    }
}

impl<'a> Handle<'a> for SetName<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        store(executor, target, NAME, &self.name)?;
        Ok(HResult::OK)
    }
}

impl Handle<'_> for GetPrivateData {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Self::Reply, CallError> {
        let entries = executor.objects.get(target)?.private_data.lock();
        let room = *present(&self.data_size, "data_size")?;
        let Some((data, _)) = entries.get(present(&self.guid, "guid")?) else {
            return Ok(Self::Reply {
                result: HResult::NOT_FOUND,
                data_size: Some(0),
                ..Default::default()
            });
        };

        let mut reply = Self::Reply {
            data_size: data.len().try_into().ok(),
            ..Default::default()
        };
        match room as usize {
            // The guest only asks for the size.
            0 => {}
            room if room < data.len() => reply.result = HResult::MORE_DATA,
            _ => reply.data = data.clone().into(),
        }
        Ok(reply)
    }
}
