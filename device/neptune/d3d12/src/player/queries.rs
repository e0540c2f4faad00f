//! Queries and predication.

use std::sync::Arc;

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::QueryType;

use super::batch::{ActiveQuery, Play, Player};
use crate::objects::query_heap::QueryHeap;

const MAX_ACTIVE_QUERIES: usize = 64;

/// `D3D12_PREDICATION_OP_NOT_EQUAL_ZERO`, the last of the two.
const LAST_PREDICATION_OPERATION: u32 = 1;

impl Player<'_> {
    /// Which of the active queries is among `count` from `first` on.
    fn find_active(&self, heap: &Arc<QueryHeap>, first: u32, count: u32) -> Option<usize> {
        let is_among = |query: &ActiveQuery| {
            Arc::ptr_eq(&query.heap, heap) && query.index.wrapping_sub(first) < count
        };
        self.active_queries.iter().position(is_among)
    }
}

impl Play<'_> for list::BeginQuery {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let heap = player.objects.query_heap(self.heap.erase())?;
        heap.check(self.kind, self.index, 1)?;
        require(
            self.kind != QueryType::TIMESTAMP && player.find_active(heap, self.index, 1).is_none(),
            "the query can begin",
        )?;
        if player.active_queries.len() == MAX_ACTIVE_QUERIES {
            return Err(CallError::Limit("active queries"));
        }

        player.active_queries.push(ActiveQuery {
            heap: heap.clone(),
            kind: self.kind,
            index: self.index,
        });
        // SAFETY: the heap has the query, which is not active.
        unsafe {
            player
                .list()
                .begin_query(heap.object.as_raw(), self.kind, self.index)
        };
        Ok(())
    }
}

impl Play<'_> for list::EndQuery {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let heap = player.objects.query_heap(self.heap.erase())?;
        heap.check(self.kind, self.index, 1)?;
        let kind = match player.find_active(heap, self.index, 1) {
            Some(position) => player.active_queries.swap_remove(position).kind,
            None if self.kind == QueryType::TIMESTAMP => self.kind,
            None => return Err(CallError::Unmet("the query has begun")),
        };
        // SAFETY: the heap has the query, which is active or needs no beginning.
        unsafe {
            player
                .list()
                .end_query(heap.object.as_raw(), kind, self.index)
        };
        Ok(())
    }
}

impl Play<'_> for list::ResolveQueryData {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let heap = player.objects.query_heap(self.heap.erase())?;
        let buffer = player.resource(self.dst_buffer)?;
        let size = heap.check(self.kind, self.start_index, self.num_queries)?
            * u64::from(self.num_queries);
        require(
            self.dst_offset.is_multiple_of(8) && buffer.shape.has_bytes(self.dst_offset, size),
            "the results are aligned, and within the buffer",
        )?;
        // The GPU would wait for its result for ever.
        require(
            player
                .find_active(heap, self.start_index, self.num_queries)
                .is_none(),
            "the queries have ended",
        )?;

        // SAFETY: the heap has the queries, and the buffer has room for their results.
        unsafe {
            player.list().resolve_query_data(
                heap.object.as_raw(),
                self.kind,
                self.start_index,
                self.num_queries,
                buffer.as_raw(),
                self.dst_offset,
            )
        };
        Ok(())
    }
}

impl Play<'_> for list::SetPredication {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let buffer = player.objects.resource_or_null(self.buffer.erase())?;
        if let Some(buffer) = buffer {
            require(
                self.offset.is_multiple_of(8)
                    && buffer.shape.has_bytes(self.offset, 8)
                    && self.operation <= LAST_PREDICATION_OPERATION,
                "the predicate is aligned, and within its buffer",
            )?;
        }
        player.predicate = buffer.map(|buffer| (buffer.clone(), self.offset, self.operation));
        player.apply_predicate();
        Ok(())
    }
}
