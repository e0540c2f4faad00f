//! `SetPrivateData`, with which a guest can have an object keep any amount of data. That is charged
//! for.

#![expect(unsafe_code, reason = "calls DXVK")]

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::{device, device_child, dxgi_object};
use despina_wire::neptune::{Blob, Call, HResult, ObjectId};

use super::arguments::{counted, present};
use super::checks::MAX_PRIVATE_DATA_SIZE;
use super::handler::{Forward, Handle};
use crate::dxvk::{keep_alive, private_data};
use crate::executor::Executor;

/// The memory that an entry is charged for, beside that of its data.
const ENTRY_OVERHEAD: u64 = 1 << 10;

/// `$key` is what the interface calls the entry's GUID.
macro_rules! set_private_data {
    ($interface:ident, $key:ident) => {
        impl<'a> Handle<'a> for $interface::SetPrivateData<'a> {
            fn handle(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<HResult, CallError> {
                // Null data removes the entry, whatever size goes with it.
                let data = counted(&self.data, self.data_size, true, "data")?;
                require(
                    data.len() <= MAX_PRIVATE_DATA_SIZE as usize,
                    "private data is at most 16 MiB",
                )?;
                let charge = executor.reserve_on_heap(ENTRY_OVERHEAD + data.len() as u64)?;
                let charge = keep_alive(charge);

                // DXVK reads a debug name up to its terminator, which applications leave out.
                let terminated = [data, &[0]].concat();
                let adjusted = $interface::SetPrivateData {
                    data: Blob(&terminated[..data.len()]),
                    ..*self
                };
                let result = adjusted.forward(executor, target)?;

                // The object keeps the charge, in place of that for any earlier data of this key.
                let object = executor.objects.target::<<Self as Call>::Target>(target)?;
                let charge_key = private_data::charge_for(&present(self.$key, "the key")?);
                // SAFETY: the data is a live COM object, to which the method adds a reference.
                unsafe { object.set_private_data_interface(&charge_key, charge.get().as_raw()) };
                Ok(result)
            }
        }
    };
}

set_private_data!(dxgi_object, name);
set_private_data!(device_child, guid);
set_private_data!(device, guid);
