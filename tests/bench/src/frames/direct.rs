//! Turns commands into plain calls ahead of time, so that making them decodes nothing. It shares no
//! code with the renderer, and checks nothing: the commands are our own.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_void};
use std::ptr;

use anyhow::{Result, bail};
use despina_test_image::script::{CONTEXT, DEVICE};
use despina_wire::neptune::calls::{device, device_context as context};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::InputElementDesc;
use despina_wire::neptune::{Call, Command, CommandType, HResult, Id, ObjectId, Reader, Wire};

pub(crate) type Raw = *mut c_void;
pub(crate) const NULL: Raw = ptr::null_mut();

pub(crate) const MAP: usize = 14;
const UNMAP: usize = 15;
const UPDATE_SUBRESOURCE: usize = 48;
const WRITE_DISCARD: u32 = 4;

/// A call with its arguments, ready to be made.
pub(crate) type PreparedCall = Box<dyn Fn()>;

/// The arguments of a method, as a tuple.
pub(crate) trait Arguments: Copy {
    /// Of a method that returns nothing, the result means nothing.
    ///
    /// # Safety
    /// The object has a method in that slot that can be called with these.
    unsafe fn pass_to(self, object: Raw, slot: usize) -> HResult;
}

macro_rules! tuples {
    ($(($($name:ident: $type:ident),*))*) => {$(
        impl<$($type: Copy),*> Arguments for ($($type,)*) {
            unsafe fn pass_to(self, object: Raw, slot: usize) -> HResult {
                let ($($name,)*) = self;
                // SAFETY: the caller promises it.
                unsafe { (*object.cast::<*const extern "C" fn(Raw, $($type),*) -> HResult>()).add(slot).read()(object, $($name),*) }
            }
        }
    )*};
}
tuples! { () (a: A) (a: A, b: B) (a: A, b: B, c: C) (a: A, b: B, c: C, d: D) (a: A, b: B, c: C, d: D, e: E) }
tuples! { (a: A, b: B, c: C, d: D, e: E, f: F) (a: A, b: B, c: C, d: D, e: E, f: F, g: G) }

/// `D3D11_MAPPED_SUBRESOURCE`.
#[repr(C)]
pub(crate) struct Mapped {
    pub(crate) data: *mut u8,
    pub(crate) pitches: [u32; 2],
}

/// `D3D11_INPUT_ELEMENT_DESC`.
#[derive(Clone)]
#[repr(C)]
struct Element(*const c_char, [u32; 6]);

impl From<&InputElementDesc<'_>> for Element {
    fn from(desc: &InputElementDesc<'_>) -> Self {
        let name = CString::new(desc.semantic_name.0.unwrap_or_default())
            .unwrap_or_default()
            .into_raw();
        Self(
            name,
            [
                desc.semantic_index,
                desc.format.0,
                desc.input_slot,
                desc.aligned_byte_offset,
                0,
                0,
            ],
        )
    }
}

/// The process ends soon after, so nothing is freed.
pub(super) fn kept<T: Clone>(values: &[T]) -> *const T {
    values.to_vec().leak().as_ptr()
}

pub(super) fn pointer<T: Clone>(value: Option<T>) -> *const T {
    value.map_or(ptr::null(), |value| kept(&[value]))
}

/// Where the pointer of each id is, or will be once its creation has run.
#[derive(Default)]
pub(crate) struct Objects(HashMap<ObjectId, Box<Raw>>);

impl Objects {
    pub(crate) fn place<I>(&mut self, id: Id<I>) -> *mut Raw {
        &raw mut **self.0.entry(id.erase()).or_insert_with(|| Box::new(NULL))
    }

    pub(crate) fn get<I>(&self, id: Id<I>) -> Raw {
        self.0.get(&id.erase()).map_or(NULL, |object| **object)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Raw> {
        self.0.values().map(|object| **object)
    }

    pub(super) fn list<I>(&self, ids: &[Id<I>]) -> *const Raw {
        kept(&ids.iter().map(|&id| self.get(id)).collect::<Vec<_>>())
    }

    /// The objects that the command names must exist, and must outlive the result.
    pub(crate) fn prepare(&mut self, command: Command<'_>, discards: bool) -> Result<PreparedCall> {
        let kind = command.header.kind;
        let this = self.get(Id::<()>::new(command.header.object));
        if kind == CommandType::UPDATE {
            let (update, _, data) = Update::decode(command.body)?;
            return Ok(self.prepare_update(this, update, data.to_vec().leak(), discards));
        }
        // A command's type ends in its method's place after those that the interface inherits.
        let slot = usize::from(kind.0.to_le_bytes()[0])
            + if command.header.object == DEVICE {
                3
            } else {
                7
            };
        macro_rules! calls {
            ($call:ident; $($type:ty => $arguments:expr;)*) => {$(
                if kind == <$type>::TYPE {
                    let $call = <$type>::decode(&mut Reader::new(command.body))?;
                    let arguments = $arguments;
                    // SAFETY: these are the method's arguments, and all that they point to is kept.
                    return Ok(Box::new(move || _ = unsafe { arguments.pass_to(this, slot) }));
                }
            )*};
        }
        calls! { c;
            device::CreateBuffer => (pointer(c.desc), NULL, self.place(c.buffer));
            device::CreateTexture2D => (pointer(c.desc), NULL, self.place(c.texture));
            device::CreateShaderResourceView => (self.get(c.resource), pointer(c.desc), self.place(c.view));
            device::CreateRenderTargetView => (self.get(c.resource), NULL, self.place(c.view));
            device::CreateDepthStencilView => (self.get(c.resource), NULL, self.place(c.view));
            device::CreateVertexShader =>
                (kept(&c.shader_bytecode), c.bytecode_length, NULL, self.place(c.vertex_shader));
            device::CreatePixelShader =>
                (kept(&c.shader_bytecode), c.bytecode_length, NULL, self.place(c.pixel_shader));
            device::CreateInputLayout => (
                kept(&c.input_element_descs.iter().map(Element::from).collect::<Vec<_>>()),
                c.num_elements,
                kept(&c.shader_bytecode_with_input_signature),
                c.bytecode_length,
                self.place(c.input_layout),
            );
            device::CreateBlendState => (pointer(c.blend_state_desc), self.place(c.blend_state));
            device::CreateDepthStencilState => (pointer(c.depth_stencil_desc), self.place(c.depth_stencil_state));
            device::CreateRasterizerState => (pointer(c.rasterizer_desc), self.place(c.rasterizer_state));
            device::CreateSamplerState => (pointer(c.sampler_desc), self.place(c.sampler_state));
            context::ClearRenderTargetView => (self.get(c.render_target_view), kept(&c.color_rgba));
            context::ClearDepthStencilView =>
                (self.get(c.depth_stencil_view), c.clear_flags, c.depth, u32::from(c.stencil));
            context::OMSetRenderTargets =>
                (c.num_views, self.list(c.render_target_views), self.get(c.depth_stencil_view));
            context::OMSetBlendState => (self.get(c.blend_state), pointer(c.blend_factor.0), c.sample_mask);
            context::OMSetDepthStencilState => (self.get(c.depth_stencil_state), c.stencil_ref);
            context::RSSetState => (self.get(c.rasterizer_state),);
            context::RSSetViewports => (c.num_viewports, kept(c.viewports));
            context::RSSetScissorRects => (c.num_rects, kept(c.rects));
            context::IASetPrimitiveTopology => (c.topology,);
            context::IASetInputLayout => (self.get(c.input_layout),);
            context::IASetIndexBuffer => (self.get(c.index_buffer), c.format, c.offset);
            context::IASetVertexBuffers =>
                (c.start_slot, c.num_buffers, self.list(c.vertex_buffers), kept(c.strides), kept(c.offsets));
            context::VSSetShader => (self.get(c.vertex_shader), NULL, 0_u32);
            context::VSSetConstantBuffers => (c.start_slot, c.num_buffers, self.list(c.constant_buffers));
            context::HSSetShader => (self.get(c.hull_shader), NULL, 0_u32);
            context::DSSetShader => (self.get(c.domain_shader), NULL, 0_u32);
            context::GSSetShader => (self.get(c.shader), NULL, 0_u32);
            context::CSSetShader => (self.get(c.compute_shader), NULL, 0_u32);
            context::PSSetShader => (self.get(c.pixel_shader), NULL, 0_u32);
            context::PSSetSamplers => (c.start_slot, c.num_samplers, self.list(c.samplers));
            context::PSSetShaderResources => (c.start_slot, c.num_views, self.list(c.shader_resource_views));
            context::DrawIndexed => (c.index_count, c.start_index_location, c.base_vertex_location);
            context::DrawIndexedInstanced => (
                c.index_count_per_instance,
                c.instance_count,
                c.start_index_location,
                c.base_vertex_location,
                c.start_instance_location,
            );
        }
        bail!("the baseline cannot make the call {kind:?}")
    }

    fn prepare_update(
        &self,
        resource: Raw,
        update: Update,
        data: &'static [u8],
        discards: bool,
    ) -> PreparedCall {
        let context = self.get(Id::<()>::new(CONTEXT));
        if !discards {
            let arguments = (
                resource,
                0_u32,
                pointer((update.has_region != 0).then_some(update.region)),
                data.as_ptr(),
                update.row_pitch,
                0_u32,
            );
            // SAFETY: the data fills the box, or else the resource.
            return Box::new(move || _ = unsafe { arguments.pass_to(context, UPDATE_SUBRESOURCE) });
        }
        // SAFETY: the buffer is dynamic, and has the data's size.
        Box::new(move || unsafe {
            let mut mapped = Mapped {
                data: ptr::null_mut(),
                pitches: [0; 2],
            };
            if (resource, 0_u32, WRITE_DISCARD, 0_u32, &raw mut mapped).pass_to(context, MAP)
                == HResult::OK
            {
                mapped
                    .data
                    .copy_from_nonoverlapping(data.as_ptr(), data.len());
                (resource, 0_u32).pass_to(context, UNMAP);
            }
        })
    }
}
