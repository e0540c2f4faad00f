//! Keeps the stride of every target of stream output above zero.
//!
//! `DrawAuto` has Vulkan divide by the stride that DXVK noted in the buffer's last draw. That is
//! zero if the buffer had no draw, or none that DXVK found valid, or one whose shader does not
//! write to it. So each buffer gets an empty draw of the host's own before it is first bound as a
//! target.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ptr::{self, null_mut};

use despina_com::{Com, Ref};
use despina_ring::CallError;
use despina_wire::neptune::calls::device_context;
use despina_wire::neptune::interfaces::{
    Buffer, CommandList, DeviceContext, GeometryShader, VertexShader,
};
use despina_wire::neptune::types::{BindFlags, BufferDesc, MiscFlags, PrimitiveTopology};
use despina_wire::neptune::{Bool, Done, HResult, ObjectId};

use super::handler::{Forward, Handle};
use super::stream_output_shaders::{D3D11_SO_NO_RASTERIZED_STREAM, RawEntry};
use crate::dxvk::Device;
use crate::dxvk::private_data::HAS_STRIDE;
use crate::dxvk::resource_desc::ResourceDesc;
use crate::executor::Executor;

/// A vertex shader whose only output is a position.
const SHADER: &[u8] = include_bytes!("../../shaders/stream_output.cover_vs.dxbc");
const POSITION_SIZE: u32 = 16;
/// The size of `D3D11_DRAW_INSTANCED_INDIRECT_ARGS`.
const DRAW_ARGUMENTS_SIZE: u32 = 16;

fn has_stride(buffer: Ref<'_, Buffer>) -> bool {
    let mut size = 0;
    // SAFETY: without a place for the data, the method only stores its size.
    unsafe { buffer.get_private_data(&HAS_STRIDE, &mut size, null_mut()) == HResult::OK }
}

/// Streams no vertices to one of the device's buffers, and marks the buffer as having a stride.
fn give_stride(device: &Device, buffer: Ref<'_, Buffer>) -> Result<(), HResult> {
    let draw = EmptyDraw::new(device)?;
    // A command list leaves the guest's bindings on the immediate context as they are.
    // SAFETY: the method stores a new reference to a device context.
    let deferred = unsafe {
        Com::<DeviceContext>::receive(|made| device.d3d11().create_deferred_context(0, made))
    }?;
    let context = deferred.get();

    // SAFETY: all the objects are of one device, each array has the one element that its count
    // says, and `FinishCommandList` stores a new reference to a command list.
    unsafe {
        context.vs_set_shader(draw.vertex_shader.get().as_raw(), ptr::null(), 0);
        context.gs_set_shader(draw.geometry_shader.get().as_raw(), ptr::null(), 0);
        context.ia_set_primitive_topology(PrimitiveTopology::POINTLIST);
        context.so_set_targets(1, &buffer.as_raw(), &0);
        context.draw_instanced_indirect(draw.arguments.get().as_raw(), 0);
        let list =
            Com::<CommandList>::receive(|made| context.finish_command_list(Bool::FALSE, made))?;

        let immediate = device.immediate_context();
        immediate.execute_command_list(list.get().as_raw(), Bool::TRUE);
        buffer.set_private_data(&HAS_STRIDE, 1, &1).check()
    }
}

/// What a draw of no vertices needs. The draw is indirect, so that DXVK cannot tell and skip it.
struct EmptyDraw {
    arguments: Com<Buffer>,
    geometry_shader: Com<GeometryShader>,
    vertex_shader: Com<VertexShader>,
}

impl EmptyDraw {
    fn new(device: &Device) -> Result<Self, HResult> {
        let d3d11 = device.d3d11();
        let code = SHADER.as_ptr();
        let code_size = SHADER.len() as u64;
        // SAFETY: the code has that size, and the method stores a new reference to a vertex shader.
        let vertex_shader = unsafe {
            Com::receive(|made| d3d11.create_vertex_shader(code, code_size, null_mut(), made))
        }?;

        let position = RawEntry {
            stream: 0,
            semantic_name: c"SV_Position".as_ptr(),
            semantic_index: 0,
            start_component: 0,
            component_count: 4,
            output_slot: 0,
        };
        // SAFETY: the code has that size, there is one entry and one stride, and the method stores
        // a new reference to a geometry shader.
        let geometry_shader = unsafe {
            Com::receive(|made| {
                d3d11.create_geometry_shader_with_stream_output(
                    code,
                    code_size,
                    ptr::from_ref(&position).cast(),
                    1,
                    &POSITION_SIZE,
                    1,
                    D3D11_SO_NO_RASTERIZED_STREAM,
                    null_mut(),
                    made,
                )
            })
        }?;

        // A new buffer holds zeros.
        let desc = BufferDesc {
            byte_width: DRAW_ARGUMENTS_SIZE,
            misc_flags: MiscFlags::DRAWINDIRECT_ARGS,
            ..BufferDesc::default()
        };
        // SAFETY: the description is valid, and the method stores a new reference to a buffer.
        let arguments =
            unsafe { Com::receive(|made| d3d11.create_buffer(&desc, ptr::null(), made)) }?;

        Ok(Self {
            arguments,
            geometry_shader,
            vertex_shader,
        })
    }
}

impl<'a> Handle<'a> for device_context::SOSetTargets<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        for &id in self.so_targets {
            // The forwarded call deals with an id that is not a buffer's.
            let Ok(buffer) = context.argument(id) else {
                continue;
            };
            if has_stride(buffer) {
                continue;
            }
            let bind_flags = ResourceDesc::of(*buffer).bind_flags;
            if bind_flags.contains(BindFlags::STREAM_OUTPUT) {
                give_stride(context.device().ok_or(HResult::FAIL)?, buffer)?;
            }
        }
        self.forward(executor, target)
    }
}

/// A buffer that was never a target has nothing to draw.
impl Handle<'_> for device_context::DrawAuto {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<Done, CallError> {
        let context = executor.objects.target::<DeviceContext>(target)?;
        // SAFETY: the method stores a new reference to one buffer, or null.
        let buffer = unsafe {
            Com::<Buffer>::get_with(|found| {
                context.ia_get_vertex_buffers(0, 1, found, null_mut(), null_mut())
            })
        };

        if buffer.is_ok_and(|buffer| has_stride(buffer.get())) {
            self.forward(executor, target)
        } else {
            Ok(Done)
        }
    }
}
