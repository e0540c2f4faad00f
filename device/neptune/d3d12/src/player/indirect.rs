//! `ExecuteIndirect`.
//!
//! The library only runs draws that change no state, and single dispatches. For any other commands,
//! the work so far is finished, and they are read back and played like a list's own. That is slow,
//! but it checks and translates the addresses in them.

use std::ptr;
use std::time::Duration;

use despina_ring::{CallError, require};
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::{
    GpuAddress, HeapType, IndexBufferView, IndirectArgumentDesc, IndirectArgumentType as Type,
    IndirectTarget, RootParameterType, VertexBufferView,
};
use despina_wire::neptune::types::Format;
use zerocopy::IntoBytes;

use super::batch::{Play, Player};
use super::state::BindPoint;
use crate::library::with_mapped;
use crate::objects::command_signature::CommandSignature;
use crate::objects::resource::Resource;

const WORD_SIZE: u64 = 4;

/// The memory that the library takes for one command that has been read back.
const PLAYED_COMMAND_SIZE: u64 = 1 << 10;

/// A place in a buffer.
type Place<'a> = (&'a Resource, u64);

impl Play<'_> for list::ExecuteIndirect {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let signature = player.objects.command_signature(self.signature.erase())?;
        let arguments = player.resource(self.arguments)?;
        let counter = player.objects.resource_or_null(self.count_buffer.erase())?;
        let has_word = |buffer: &Resource, offset: u64| {
            offset.is_multiple_of(WORD_SIZE) && buffer.shape.has_bytes(offset, WORD_SIZE)
        };
        require(
            has_word(arguments, self.arguments_offset)
                && counter.is_none_or(|counter| has_word(counter, self.count_offset)),
            "the offsets are aligned, and within buffers",
        )?;

        // With a counter, programs give a maximum that the buffer need not have room for.
        let room =
            (arguments.shape.width - self.arguments_offset).checked_sub(signature.size.into());
        let fitting = room.map_or(0, |room| room / u64::from(signature.stride) + 1);
        let count = self.max_count.min(fitting.try_into().unwrap_or(u32::MAX));
        if count == 0 {
            return Ok(());
        }

        let is_dispatch = signature.work == Type::DISPATCH;
        let object = signature
            .object
            .as_ref()
            .filter(|_| !is_dispatch || (count == 1 && counter.is_none()));
        let Some(object) = object else {
            let counter = counter.map(|counter| (&**counter, self.count_offset));
            return player.read_back_and_play(
                signature,
                count,
                (arguments, self.arguments_offset),
                counter,
            );
        };
        if is_dispatch {
            player.apply_pipeline_and_root(BindPoint::Compute)?;
        } else {
            require(
                signature.work == Type::DRAW || player.index_count() > 0,
                "an index buffer is set",
            )?;
            player.prepare_to_draw()?;
        }
        let counter = counter.map_or(ptr::null_mut(), |counter| counter.as_raw());
        // SAFETY: the state has been checked, and the buffers have the commands and their count.
        unsafe {
            player.list().execute_indirect(
                object.as_raw(),
                count,
                arguments.as_raw(),
                self.arguments_offset,
                counter,
                self.count_offset,
            )
        };
        Ok(())
    }
}

impl Player<'_> {
    /// The buffer has `max_count` commands, which is at least one.
    fn read_back_and_play(
        &mut self,
        signature: &CommandSignature,
        max_count: u32,
        commands: Place<'_>,
        counter: Option<Place<'_>>,
    ) -> Result<(), CallError> {
        let size =
            u64::from(max_count - 1) * u64::from(signature.stride) + u64::from(signature.size);
        let _charge = self.device.reserve(size)?;
        let (words, counted) = self.read_back(commands, size, counter)?;
        let count = counted.unwrap_or(max_count).min(max_count);
        let charge = self
            .device
            .reserve(u64::from(count) * PLAYED_COMMAND_SIZE)?;
        charge.add_to(&mut self.charge);

        let point = if signature.work == Type::DISPATCH {
            BindPoint::Compute
        } else {
            BindPoint::Graphics
        };
        let mut outcome = Ok(());
        for command in words
            .chunks(signature.stride as usize / size_of::<u32>())
            .take(count as usize)
        {
            let mut rest = command;
            let played = signature
                .arguments
                .iter()
                .try_for_each(|(argument, length)| {
                    let values = rest.split_off(..*length).unwrap_or_default();
                    self.play_argument(point, argument, values)
                });
            outcome = outcome.and(played);
        }
        outcome
    }

    /// Waits for all work so far, and returns `size` bytes of commands, and their count.
    fn read_back(
        &mut self,
        (commands, offset): Place<'_>,
        size: u64,
        counter: Option<Place<'_>>,
    ) -> Result<(Vec<u32>, Option<u32>), CallError> {
        let total = size + WORD_SIZE;
        let copy = self.device.library.create_buffer(
            HeapType::READBACK,
            total,
            Some(self.device.reserve(total)?),
        )?;
        self.full_barrier();
        // SAFETY: the caller has checked both places, and the copy has room for both.
        unsafe {
            self.list()
                .copy_buffer_region(copy.as_raw(), 0, commands.as_raw(), offset, size);
            if let Some((counter, offset)) = counter {
                self.list().copy_buffer_region(
                    copy.as_raw(),
                    size,
                    counter.as_raw(),
                    offset,
                    WORD_SIZE,
                );
            }
        }
        if let Err(error) = self.submit_and_go_on() {
            // The list may still be the one that names it.
            self.batch.temporaries.push(copy);
            return Err(error);
        }
        self.device.library.timeline.wait(Duration::MAX);

        let mut words = vec![0_u32; (total / WORD_SIZE).try_into().unwrap_or(0)];
        let bytes = words.as_mut_bytes();
        // SAFETY: the copy has that size.
        unsafe {
            with_mapped(copy.get(), bytes.len(), |mapped| {
                bytes.copy_from_slice(mapped)
            })
        }?;
        let count = words.pop().filter(|_| counter.is_some());
        Ok((words, count))
    }

    fn play_argument(
        &mut self,
        point: BindPoint,
        argument: &IndirectArgumentDesc,
        values: &[u32],
    ) -> Result<(), CallError> {
        let address = |low: u32, high: u32| GpuAddress(u64::from(high) << 32 | u64::from(low));
        match (argument.kind, argument.target, values) {
            (
                Type::DRAW,
                _,
                &[
                    vertex_count_per_instance,
                    instance_count,
                    start_vertex_location,
                    start_instance_location,
                ],
            ) => list::DrawInstanced {
                vertex_count_per_instance,
                instance_count,
                start_vertex_location,
                start_instance_location,
            }
            .play(self),
            (
                Type::DRAW_INDEXED,
                _,
                &[
                    index_count_per_instance,
                    instance_count,
                    start_index_location,
                    base_vertex,
                    start_instance_location,
                ],
            ) => {
                let base_vertex_location = base_vertex.cast_signed();
                list::DrawIndexedInstanced {
                    index_count_per_instance,
                    instance_count,
                    start_index_location,
                    base_vertex_location,
                    start_instance_location,
                }
                .play(self)
            }
            (Type::DISPATCH, _, &[x, y, z]) => list::Dispatch { x, y, z }.play(self),
            (Type::INDEX_BUFFER_VIEW, _, &[low, high, size_in_bytes, format]) => self
                .set_index_buffer(IndexBufferView {
                    buffer_location: address(low, high),
                    size_in_bytes,
                    format: Format(format),
                }),
            (_, IndirectTarget::Slot(slot), &[low, high, size_in_bytes, stride_in_bytes]) => self
                .set_vertex_buffer(
                    slot as usize,
                    VertexBufferView {
                        buffer_location: address(low, high),
                        size_in_bytes,
                        stride_in_bytes,
                    },
                ),
            (_, IndirectTarget::Constants(constants), _) => self.set_root_constants(
                point,
                constants.root_parameter_index,
                constants.dest_offset_in_32bit_values,
                values.as_bytes(),
            ),
            (kind, IndirectTarget::RootParameter(index), &[low, high]) => {
                let kind = match kind {
                    Type::CONSTANT_BUFFER_VIEW => RootParameterType::CBV,
                    Type::SHADER_RESOURCE_VIEW => RootParameterType::SRV,
                    _ => RootParameterType::UAV,
                };
                self.set_root_descriptor(point, index, kind, address(low, high))
            }
            _ => Err(CallError::Unmet("each argument is one that we have")),
        }
    }
}
