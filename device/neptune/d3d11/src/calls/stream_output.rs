//! Keeps the stride of every target of stream output above zero.
//!
//! `DrawAuto` has Vulkan divide by the stride that DXVK noted in the buffer's last draw. That is
//! zero if it had no draw, or none that DXVK found valid, or one whose shader does not write to it.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ffi::c_char;
use std::ptr::{self, null_mut};

use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::interfaces::{
    Buffer, CommandList, DeviceContext, GeometryShader, VertexShader,
};
use despina_wire::neptune::types::{
    BindFlags, BufferDesc, MiscFlags, PrimitiveTopology, SoDeclarationEntry,
};
use despina_wire::neptune::{Bool, Done, HResult, ObjectId};

use super::{Forward, Handle};
use crate::dxvk::Device;
use crate::dxvk::com::{Com, Ref};
use crate::dxvk::private_data::HAS_STRIDE;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::fault::Fault;
use crate::session::Session;

pub(super) const NO_RASTERIZED_STREAM: u32 = u32::MAX;
const SHADER: &[u8] = include_bytes!("../../shaders/stream_output.cover_vs.dxbc");

/// `D3D11_SO_DECLARATION_ENTRY`.
#[repr(C)]
pub(super) struct StreamOutputEntry(
    pub(super) u32,
    pub(super) *const c_char,
    pub(super) u32,
    pub(super) u8,
    pub(super) u8,
    pub(super) u8,
);

/// A stride for each slot that is at least what is given, what its entries need, and one component.
pub(super) fn all_strides(entries: &[SoDeclarationEntry<'_>], given: &[u32]) -> [u32; 4] {
    std::array::from_fn(|slot| {
        let in_slot = entries
            .iter()
            .filter(|entry| usize::from(entry.output_slot) == slot);
        let components: u32 = in_slot.map(|entry| u32::from(entry.component_count)).sum();
        given
            .get(slot)
            .copied()
            .unwrap_or(0)
            .max(4 * components.max(1))
    })
}

fn has_stride(buffer: Ref<'_, Buffer>) -> bool {
    // SAFETY: this only asks for a size.
    unsafe { buffer.get_private_data(&HAS_STRIDE, &mut 0, null_mut()) == HResult::OK }
}

/// Streams no vertices to one of the device's buffers. The draw is indirect, so that DXVK cannot
/// tell and skip it.
fn give_stride(device: &Device, buffer: Ref<'_, Buffer>) -> Result<(), HResult> {
    let (d3d11, code, size) = (device.d3d11(), SHADER.as_ptr(), SHADER.len() as u64);
    let position = StreamOutputEntry(0, c"SV_Position".as_ptr(), 0, 0, 4, 0);
    let zeros = BufferDesc {
        byte_width: 16,
        misc_flags: MiscFlags::DRAWINDIRECT_ARGS,
        ..BufferDesc::default()
    };
    // SAFETY: the descriptions are valid, each creation stores the interface that it names, and all
    // is of one device.
    unsafe {
        let vertex = Com::<VertexShader>::receive(|made| {
            d3d11.create_vertex_shader(code, size, null_mut(), made)
        })?;
        let geometry = Com::<GeometryShader>::receive(|made| {
            let (entry, stream) = (ptr::from_ref(&position).cast(), NO_RASTERIZED_STREAM);
            d3d11.create_geometry_shader_with_stream_output(
                code,
                size,
                entry,
                1,
                &16,
                1,
                stream,
                null_mut(),
                made,
            )
        })?;
        let arguments =
            Com::<Buffer>::receive(|made| d3d11.create_buffer(&zeros, ptr::null(), made))?;
        let deferred =
            Com::<DeviceContext>::receive(|made| d3d11.create_deferred_context(0, made))?;
        let context = deferred.get();
        context.vs_set_shader(vertex.get().as_raw(), ptr::null(), 0);
        context.gs_set_shader(geometry.get().as_raw(), ptr::null(), 0);
        context.ia_set_primitive_topology(PrimitiveTopology::POINTLIST);
        context.so_set_targets(1, &buffer.as_raw(), &0);
        context.draw_instanced_indirect(arguments.get().as_raw(), 0);
        let list =
            Com::<CommandList>::receive(|made| context.finish_command_list(Bool::FALSE, made))?;
        device
            .immediate_context()
            .execute_command_list(list.get().as_raw(), Bool::TRUE);
        buffer.set_private_data(&HAS_STRIDE, 1, &1).check()
    }
}

impl<'a> Handle<'a> for device_context::SOSetTargets<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let context = session.objects.target::<DeviceContext>(target)?;
        let is_new = |buffer: &Ref<'_, Buffer>| {
            !has_stride(*buffer)
                && ResourceDesc::of(**buffer)
                    .bind_flags
                    .contains(BindFlags::STREAM_OUTPUT)
        };
        for buffer in self
            .so_targets
            .iter()
            .filter_map(|&id| context.sibling(id).ok())
            .filter(is_new)
        {
            give_stride(context.device().ok_or(HResult::FAIL)?, buffer)?;
        }
        self.forward(session, target)
    }
}

/// A buffer that was never a target has nothing to draw.
impl Handle<'_> for device_context::DrawAuto {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<Done, Fault> {
        let context = session.objects.target::<DeviceContext>(target)?;
        // SAFETY: the method stores a new reference to one buffer, or null.
        let buffer = unsafe {
            Com::<Buffer>::get_with(|found| {
                context.ia_get_vertex_buffers(0, 1, found, null_mut(), null_mut())
            })
        };
        if buffer.is_ok_and(|buffer| has_stride(buffer.get())) {
            self.forward(session, target)
        } else {
            Ok(Done)
        }
    }
}
