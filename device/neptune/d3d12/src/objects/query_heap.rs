//! Heaps of queries.

#![expect(unsafe_code, reason = "calls the library")]

use despina_ring::{CallError, require};
use despina_wire::neptune::d3d12::{QueryHeapDesc, QueryHeapType, QueryType};
use despina_wire::neptune::interfaces::D3d12QueryHeap;

use super::resource::Reserve;
use crate::library::{GpuObject, LibraryDevice};

/// The memory of one query, in the driver.
const QUERY_SIZE: u64 = 512;

pub(crate) struct QueryHeap {
    pub(crate) object: GpuObject<D3d12QueryHeap>,
    desc: QueryHeapDesc,
}

impl QueryHeap {
    pub(crate) fn new(
        device: &LibraryDevice,
        mut desc: QueryHeapDesc,
        reserve: Reserve<'_>,
    ) -> Result<Self, CallError> {
        require(desc.count > 0, "the heap has a query")?;
        let charge = reserve(u64::from(desc.count) * QUERY_SIZE)?;
        desc.node_mask = 0;
        // Copies run on the same queue as all other work.
        if desc.kind == QueryHeapType::COPY_QUEUE_TIMESTAMP {
            desc.kind = QueryHeapType::TIMESTAMP;
        }
        // SAFETY: the library checks the type, and the count has been charged for.
        let object = unsafe {
            device.create(Some(charge), |device, iid, made| {
                device.create_query_heap(&desc, iid, made)
            })
        }?;
        Ok(Self { object, desc })
    }

    /// Checks that the heap has these queries, and returns the size of one's result.
    pub(crate) fn check(&self, kind: QueryType, first: u32, count: u32) -> Result<u64, CallError> {
        let streams = QueryType::SO_STATISTICS_STREAM0..=QueryType::SO_STATISTICS_STREAM3;
        let (heap_type, counters) = match kind {
            QueryType::OCCLUSION | QueryType::BINARY_OCCLUSION => (QueryHeapType::OCCLUSION, 1),
            QueryType::TIMESTAMP => (QueryHeapType::TIMESTAMP, 1),
            QueryType::PIPELINE_STATISTICS => (QueryHeapType::PIPELINE_STATISTICS, 11),
            _ if streams.contains(&kind) => (QueryHeapType::SO_STATISTICS, 2),
            _ => return Err(CallError::Unmet("the query's type is known")),
        };
        require(
            heap_type == self.desc.kind
                && first
                    .checked_add(count)
                    .is_some_and(|end| end <= self.desc.count),
            "the heap has such queries",
        )?;
        Ok(counters * size_of::<u64>() as u64)
    }
}
