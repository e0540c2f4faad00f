//! Pipelines, descriptor heaps, root signatures and their arguments.

use std::ptr;
use std::sync::Arc;

use despina_ring::{CallError, require};
use despina_wire::neptune::Id;
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::{
    DescriptorHeapType, GpuAddress, GpuDescriptor, RootParameterType as Type,
};
use despina_wire::neptune::interfaces::D3d12RootSignature;
use zerocopy::IntoBytes;

use super::batch::{Play, Player};
use super::state::BindPoint::{self, Compute, Graphics};
use super::state::{RootArgument, RootArguments};
use crate::objects::descriptors::DescriptorHeap;
use crate::objects::pipeline::Pipeline;
use crate::objects::resource::CONSTANT_BUFFER_ALIGNMENT;
use crate::objects::root_signature::{Parameter, RootSignature};

impl RootArguments {
    #[inline]
    fn parameter(&self, index: u32, kind: Type) -> Result<Parameter, CallError> {
        let parameter = self
            .signature
            .as_ref()
            .and_then(|signature| signature.parameters.get(index as usize));
        let parameter = parameter.filter(|parameter| parameter.kind == kind);
        parameter
            .copied()
            .ok_or(CallError::Unmet("the root signature has such a parameter"))
    }

    /// The index is a parameter's.
    #[inline]
    fn set(&mut self, index: u32, argument: impl Into<RootArgument>) {
        self.arguments[index as usize] = argument.into();
        self.changed |= 1 << index;
    }
}

impl Player<'_> {
    #[inline]
    pub(super) fn set_pipeline(&mut self, pipeline: Option<&Arc<Pipeline>>) {
        self.state.pipeline.set(pipeline.cloned());
        self.state.drawable_size = None;
    }

    /// Direct3D promises nothing of the old arguments, but GPUs keep them, and programs count on it.
    fn set_root_signature(
        &mut self,
        point: BindPoint,
        id: Id<D3d12RootSignature>,
    ) -> Result<(), CallError> {
        let signature = (!id.is_null())
            .then(|| self.objects.root_signature(id.erase()))
            .transpose()?;
        let root = &mut self.state.root[point as usize];
        if signature.map(Arc::as_ptr) == root.signature.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        let type_at = |signature: Option<&Arc<RootSignature>>, index: usize| {
            let parameter = signature?.parameters.get(index)?;
            Some((parameter.kind, parameter.heap_type))
        };
        for (index, argument) in root.arguments.iter_mut().enumerate() {
            if type_at(signature, index) != type_at(root.signature.as_ref(), index) {
                *argument = RootArgument::default();
            }
        }
        root.signature = signature.cloned();
        self.state.applied_root = None;
        Ok(())
    }

    #[inline]
    fn set_root_table(
        &mut self,
        point: BindPoint,
        index: u32,
        handle: GpuDescriptor,
    ) -> Result<(), CallError> {
        let root = &mut self.state.root[point as usize];
        let heap_type = root.parameter(index, Type::DESCRIPTOR_TABLE)?.heap_type;
        let slot = heap_type.0 as usize;
        let find =
            |heap: &DescriptorHeap| Some(heap.library.as_ref()?.gpu(heap.index_of(handle.0)?));

        let mut table = self.state.heaps[slot].as_deref().and_then(find);
        // Some GPUs need no heap to be set, and so some programs forget to.
        if table.is_none()
            && let Some(heap) = self.device.descriptor_heaps.heap_of(handle.0)
            && heap.is_shader_visible()
            && heap.desc.kind == heap_type
        {
            table = find(&heap);
            self.state.heaps.edit()[slot] = Some(heap);
        }
        root.set(
            index,
            table.ok_or(CallError::Unmet(
                "the table is in a heap that shaders can see",
            ))?,
        );
        Ok(())
    }

    #[inline]
    pub(super) fn set_root_constants(
        &mut self,
        point: BindPoint,
        index: u32,
        offset: u32,
        values: &[u8],
    ) -> Result<(), CallError> {
        let root = &mut self.state.root[point as usize];
        let parameter = root.parameter(index, Type::CONSTANTS)?;
        let constants = &mut root.constants[parameter.first_constant..][..parameter.num_constants];
        let room = constants
            .get_mut(offset as usize..)
            .and_then(|rest| rest.as_mut_bytes().get_mut(..values.len()));
        room.ok_or(CallError::Unmet("the parameter has that many constants"))?
            .copy_from_slice(values);
        root.changed |= 1 << index;
        Ok(())
    }

    #[inline]
    pub(super) fn set_root_descriptor(
        &mut self,
        point: BindPoint,
        index: u32,
        kind: Type,
        address: GpuAddress,
    ) -> Result<(), CallError> {
        self.state.root[point as usize].parameter(index, kind)?;
        let alignment = if kind == Type::CBV {
            CONSTANT_BUFFER_ALIGNMENT
        } else {
            4
        };
        let (address, _) = self.translate(address, alignment)?;
        self.state.root[point as usize].set(index, address);
        Ok(())
    }

    /// Gives the library the pipeline and all that its shaders read.
    #[inline]
    pub(super) fn apply_pipeline_and_root(&mut self, point: BindPoint) -> Result<(), CallError> {
        let (list, state) = (self.batch.list(), &mut self.state);
        let root = &mut state.root[point as usize];
        let (Some(pipeline), Some(signature)) = (&*state.pipeline, &root.signature) else {
            return Err(CallError::Unmet("a pipeline and a root signature are set"));
        };
        require(
            pipeline.properties.is_compute == (point == Compute),
            "the pipeline is for this kind of work",
        )?;
        require(
            signature.is_compatible_with(&pipeline.root_signature),
            "the root signature is the pipeline's",
        )?;

        // SAFETY: the objects are this device's. Each argument has been checked against its
        // parameter of this signature, or is none.
        unsafe {
            if let Some(Some(pipeline)) = state.pipeline.take_change() {
                list.set_pipeline_state(pipeline.object.as_raw());
            }
            if let Some(heaps) = state.heaps.take_change() {
                let heaps = heaps
                    .iter()
                    .flatten()
                    .filter_map(|heap| heap.library.as_ref());
                let heaps: Vec<_> = heaps.map(|heap| heap.object.as_raw()).collect();
                list.set_descriptor_heaps(heaps.len().try_into().unwrap_or(0), heaps.as_ptr());
            }
            if state.applied_root.replace(point) != Some(point) {
                // Without the null one, the library would keep what it takes itself to have.
                for signature in [ptr::null_mut(), signature.object.as_raw()] {
                    match point {
                        Graphics => list.set_graphics_root_signature(signature),
                        Compute => list.set_compute_root_signature(signature),
                    }
                }
                root.changed = u64::MAX;
            }

            while root.changed != 0 {
                let index = root.changed.trailing_zeros();
                let Some(parameter) = signature.parameters.get(index as usize) else {
                    break;
                };
                root.changed &= !(1 << index);
                let RootArgument(argument) = root.arguments[index as usize];
                let (table, address) = (GpuDescriptor(argument), GpuAddress(argument));
                let values = root.constants[parameter.first_constant..].as_ptr().cast();
                let count = parameter.num_constants.try_into().unwrap_or(0);
                match (parameter.kind, point) {
                    (Type::DESCRIPTOR_TABLE, _) if argument == 0 => {}
                    (Type::DESCRIPTOR_TABLE, Graphics) => {
                        list.set_graphics_root_descriptor_table(index, table)
                    }
                    (Type::DESCRIPTOR_TABLE, Compute) => {
                        list.set_compute_root_descriptor_table(index, table)
                    }
                    (Type::CONSTANTS, _) if count == 0 => {}
                    (Type::CONSTANTS, Graphics) => {
                        list.set_graphics_root32_bit_constants(index, count, values, 0)
                    }
                    (Type::CONSTANTS, Compute) => {
                        list.set_compute_root32_bit_constants(index, count, values, 0)
                    }
                    (Type::CBV, Graphics) => {
                        list.set_graphics_root_constant_buffer_view(index, address)
                    }
                    (Type::CBV, Compute) => {
                        list.set_compute_root_constant_buffer_view(index, address)
                    }
                    (Type::SRV, Graphics) => {
                        list.set_graphics_root_shader_resource_view(index, address)
                    }
                    (Type::SRV, Compute) => {
                        list.set_compute_root_shader_resource_view(index, address)
                    }
                    (_, Graphics) => list.set_graphics_root_unordered_access_view(index, address),
                    (_, Compute) => list.set_compute_root_unordered_access_view(index, address),
                }
            }
            root.changed = 0;
        }
        Ok(())
    }
}

impl Play<'_> for list::SetPipelineState {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let id = self.pipeline_state;
        let pipeline = (!id.is_null())
            .then(|| player.objects.pipeline(id.erase()))
            .transpose();
        // Draws that were meant for a missing pipeline must not get the last one.
        player.set_pipeline(pipeline.unwrap_or(None));
        pipeline.map(drop)
    }
}

impl Play<'_> for list::ClearState {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.clear_state();
        list::SetPipelineState {
            pipeline_state: self.pipeline_state,
        }
        .play(player)
    }
}

impl<'a> Play<'a> for list::SetDescriptorHeaps<'a> {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        let mut heaps = [None, None];
        for id in self.heaps.iter().filter(|id| !id.is_null()) {
            let heap = player.objects.descriptor_heap(id.erase())?;
            require(heap.is_shader_visible(), "shaders can see the heap")?;
            heaps[usize::from(heap.desc.kind == DescriptorHeapType::SAMPLER)] = Some(heap.clone());
        }
        player.state.heaps.set(heaps);
        Ok(())
    }
}

impl Play<'_> for list::SetGraphicsRootSignature {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_signature(Graphics, self.root_signature)
    }
}

impl Play<'_> for list::SetGraphicsRootDescriptorTable {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_table(Graphics, self.index, self.base_descriptor)
    }
}

impl Play<'_> for list::SetGraphicsRoot32BitConstant {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_constants(Graphics, self.index, self.offset, self.value.as_bytes())
    }
}

impl<'a> Play<'a> for list::SetGraphicsRoot32BitConstants<'a> {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_constants(Graphics, self.index, self.offset, &self.values)
    }
}

impl Play<'_> for list::SetGraphicsRootConstantBufferView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Graphics, self.index, Type::CBV, self.address)
    }
}

impl Play<'_> for list::SetGraphicsRootShaderResourceView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Graphics, self.index, Type::SRV, self.address)
    }
}

impl Play<'_> for list::SetGraphicsRootUnorderedAccessView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Graphics, self.index, Type::UAV, self.address)
    }
}

impl Play<'_> for list::SetComputeRootSignature {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_signature(Compute, self.root_signature)
    }
}

impl Play<'_> for list::SetComputeRootDescriptorTable {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_table(Compute, self.index, self.base_descriptor)
    }
}

impl Play<'_> for list::SetComputeRoot32BitConstant {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_constants(Compute, self.index, self.offset, self.value.as_bytes())
    }
}

impl<'a> Play<'a> for list::SetComputeRoot32BitConstants<'a> {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_constants(Compute, self.index, self.offset, &self.values)
    }
}

impl Play<'_> for list::SetComputeRootConstantBufferView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Compute, self.index, Type::CBV, self.address)
    }
}

impl Play<'_> for list::SetComputeRootShaderResourceView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Compute, self.index, Type::SRV, self.address)
    }
}

impl Play<'_> for list::SetComputeRootUnorderedAccessView {
    #[inline]
    fn play(&self, player: &mut Player<'_>) -> Result<(), CallError> {
        player.set_root_descriptor(Compute, self.index, Type::UAV, self.address)
    }
}
