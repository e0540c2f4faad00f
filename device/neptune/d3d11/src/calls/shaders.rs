//! The creations that take compiled shaders.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ffi::{CString, c_char};
use std::ptr;

use despina_dxbc::{self as dxbc, Capture, Outputs, Stage};
use despina_wire::neptune::calls::device;
use despina_wire::neptune::interfaces::Device;
use despina_wire::neptune::types::{
    Format, InputClassification, InputElementDesc, SoDeclarationEntry,
};
use despina_wire::neptune::{HResult, Interface, ObjectId};

use super::Handle;
use super::arguments::{
    Returned, array_or_null, c_string, counted, object_or_null, only_validated,
};
use super::checks::{all_at_most, fits};
use super::stream_output::{NO_RASTERIZED_STREAM, StreamOutputEntry, all_strides};
use crate::fault::{Fault, require};
use crate::session::{Naming, Session};

const INPUT_SLOTS: u32 = 32;
const MAX_STRIDE: u32 = 2048;
/// In place of an offset: straight after the element before.
const APPEND: u32 = u32::MAX;
const STREAMS: u32 = 4;
/// One for each component of each stream.
const MAX_ENTRIES: usize = 512;
/// DXVK gives each entry that is not a gap an output location. Vulkan has no more, and lavapipe
/// crashes on more.
const MAX_CAPTURES: usize = 32;

/// `D3D11_INPUT_ELEMENT_DESC`.
#[repr(C)]
struct InputElement(
    *const c_char,
    u32,
    Format,
    u32,
    u32,
    InputClassification,
    u32,
);

fn element_is_sound(element: &InputElementDesc<'_>) -> bool {
    element.semantic_name.0.is_some()
        && element
            .format
            .packing()
            .is_some_and(|packing| packing.block_width == 1)
        && element.input_slot < INPUT_SLOTS
        && (element.aligned_byte_offset < MAX_STRIDE || element.aligned_byte_offset == APPEND)
        && element.input_slot_class <= InputClassification::INSTANCE_DATA
}

/// An entry with no name is a gap, which may be wider than a register.
fn entry_is_sound(entry: &SoDeclarationEntry<'_>) -> bool {
    entry.stream < STREAMS
        && u32::from(entry.output_slot) < STREAMS
        && (entry.semantic_name.0.is_none()
            || fits(
                entry.start_component.into(),
                entry.component_count.into(),
                4,
            ))
}

fn slot_is_sound(entries: &[SoDeclarationEntry<'_>], slot: u32) -> bool {
    let entries = entries
        .iter()
        .filter(|entry| u32::from(entry.output_slot) == slot);
    let size: u32 = entries
        .clone()
        .map(|entry| 4 * u32::from(entry.component_count))
        .sum();
    let mut streams = entries.filter_map(capture).map(|capture| capture.stream);
    size <= MAX_STRIDE
        && streams
            .next()
            .is_none_or(|first| streams.all(|stream| stream == first))
}

fn capture<'a>(entry: &SoDeclarationEntry<'a>) -> Option<Capture<'a>> {
    Some(Capture {
        stream: entry.stream,
        name: entry.semantic_name.0?,
        index: entry.semantic_index,
        first_component: entry.start_component,
        component_count: entry.component_count,
    })
}

/// Makes one of each run of entries that go on through a register and through a buffer.
fn joined<'a>(
    entries: &[SoDeclarationEntry<'a>],
    outputs: &Outputs<'_>,
) -> Vec<SoDeclarationEntry<'a>> {
    let mut joined: Vec<SoDeclarationEntry<'a>> = Vec::new();
    for entry in entries {
        let goes_on = |last: &SoDeclarationEntry<'_>| {
            capture(last)
                .zip(capture(entry))
                .is_some_and(|(last, next)| outputs.are_adjacent(&last, &next))
        };
        match joined
            .iter_mut()
            .rfind(|last| last.output_slot == entry.output_slot)
        {
            Some(last) if goes_on(last) => last.component_count += entry.component_count,
            _ => joined.push(*entry),
        }
    }
    joined
}

macro_rules! shader_creation {
    ($call:ident, $method:ident, $id:ident, $interface:ident, $stage:ident) => {
        impl<'a> Handle<'a> for device::$call<'a> {
            fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
                let device = session.objects.target::<Device>(target)?;
                let linkage = object_or_null(device.optional_sibling(self.class_linkage)?);
                let code = counted(
                    &self.shader_bytecode,
                    self.bytecode_length,
                    false,
                    "shader_bytecode",
                )?;
                let code = dxbc::prepare_shader(code, Stage::$stage)?;

                let mut shader = Returned::one();
                // SAFETY: the code has the length given, and the method stores a shader of that
                // interface.
                unsafe {
                    let result =
                        device.$method(code.as_ptr(), code.len() as u64, linkage, shader.storage());
                    shader.adopt(
                        session,
                        target,
                        self.$id,
                        Interface::$interface,
                        Naming::AsOffered,
                    );
                    Ok(only_validated(result, self.$id))
                }
            }
        }
    };
}

shader_creation!(
    CreateVertexShader,
    create_vertex_shader,
    vertex_shader,
    VertexShader,
    Vertex
);
shader_creation!(
    CreateHullShader,
    create_hull_shader,
    hull_shader,
    HullShader,
    Hull
);
shader_creation!(
    CreateDomainShader,
    create_domain_shader,
    domain_shader,
    DomainShader,
    Domain
);
shader_creation!(
    CreateGeometryShader,
    create_geometry_shader,
    geometry_shader,
    GeometryShader,
    Geometry
);
shader_creation!(
    CreatePixelShader,
    create_pixel_shader,
    pixel_shader,
    PixelShader,
    Pixel
);
shader_creation!(
    CreateComputeShader,
    create_compute_shader,
    compute_shader,
    ComputeShader,
    Compute
);

impl<'a> Handle<'a> for device::CreateInputLayout<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let device = session.objects.target::<Device>(target)?;
        let elements = counted(
            &self.input_element_descs,
            self.num_elements,
            false,
            "input_element_descs",
        )?;
        let code = counted(
            &self.shader_bytecode_with_input_signature,
            self.bytecode_length,
            false,
            "shader_bytecode",
        )?;
        require(
            self.num_elements <= INPUT_SLOTS && elements.iter().all(element_is_sound),
            "the elements are sound",
        )?;
        let code = dxbc::prepare_input_signature(code)?;

        let names: Vec<CString> = elements
            .iter()
            .map(|element| c_string(element.semantic_name))
            .collect();
        let in_c = |(e, name): (&InputElementDesc<'_>, &CString)| {
            let (slot, offset, step) = (
                e.input_slot,
                e.aligned_byte_offset,
                e.instance_data_step_rate,
            );
            InputElement(
                name.as_ptr(),
                e.semantic_index,
                e.format,
                slot,
                offset,
                e.input_slot_class,
                step,
            )
        };
        let elements: Vec<_> = elements.iter().zip(&names).map(in_c).collect();
        let (elements, mut layout) = (elements.as_ptr().cast(), Returned::one());
        // SAFETY: the arrays have the lengths given, the names outlive the call, and it stores an
        // input layout.
        unsafe {
            let result = device.create_input_layout(
                elements,
                self.num_elements,
                code.as_ptr(),
                code.len() as u64,
                layout.storage(),
            );
            layout.adopt(
                session,
                target,
                self.input_layout,
                Interface::InputLayout,
                Naming::AsOffered,
            );
            Ok(only_validated(result, self.input_layout))
        }
    }
}

impl<'a> Handle<'a> for device::CreateGeometryShaderWithStreamOutput<'a> {
    fn handle(&self, session: &mut Session, target: ObjectId) -> Result<HResult, Fault> {
        let device = session.objects.target::<Device>(target)?;
        let linkage = device.optional_sibling(self.class_linkage)?;
        let code = counted(
            &self.shader_bytecode,
            self.bytecode_length,
            false,
            "shader_bytecode",
        )?;
        let entries = counted(
            &self.so_declaration,
            self.num_entries,
            false,
            "so_declaration",
        )?;
        let strides = counted(
            self.buffer_strides,
            self.num_strides,
            true,
            "buffer_strides",
        )?;
        require(
            entries.len() <= MAX_ENTRIES && entries.iter().all(entry_is_sound),
            "the entries are sound",
        )?;
        let strides = all_strides(entries, strides);
        require(
            self.num_strides <= STREAMS && all_at_most(&strides, MAX_STRIDE),
            "the strides are sound",
        )?;
        require(
            self.rasterized_stream < STREAMS || self.rasterized_stream == NO_RASTERIZED_STREAM,
            "the stream exists",
        )?;
        require(
            (0..STREAMS).all(|slot| slot_is_sound(entries, slot)),
            "a buffer takes 2048 bytes of one stream",
        )?;

        let entries = match entries.iter().filter_map(capture).count() {
            ..=MAX_CAPTURES => entries.to_vec(),
            _ => joined(entries, &Outputs::read(code)?),
        };
        let captures: Vec<_> = entries.iter().filter_map(capture).collect();
        require(
            captures.len() <= MAX_CAPTURES,
            "the entries take at most 32 runs of components",
        )?;
        let code = dxbc::prepare_stream_output(code, &captures)?;

        let names: Vec<CString> = entries
            .iter()
            .map(|entry| c_string(entry.semantic_name))
            .collect();
        let in_c = |(e, name): (&SoDeclarationEntry<'_>, &CString)| {
            let name = e.semantic_name.0.map_or(ptr::null(), |_| name.as_ptr());
            StreamOutputEntry(
                e.stream,
                name,
                e.semantic_index,
                e.start_component,
                e.component_count,
                e.output_slot,
            )
        };
        let entries: Vec<_> = entries.iter().zip(&names).map(in_c).collect();
        let mut shader = Returned::one();
        // SAFETY: the arrays have the lengths given, the names outlive the call, and it stores a
        // geometry shader.
        unsafe {
            let result = device.create_geometry_shader_with_stream_output(
                code.as_ptr(),
                code.len() as u64,
                array_or_null(&entries).cast(),
                entries.len().try_into().unwrap_or(0),
                strides.as_ptr(),
                STREAMS,
                self.rasterized_stream,
                object_or_null(linkage),
                shader.storage(),
            );
            shader.adopt(
                session,
                target,
                self.geometry_shader,
                Interface::GeometryShader,
                Naming::AsOffered,
            );
            Ok(only_validated(result, self.geometry_shader))
        }
    }
}
