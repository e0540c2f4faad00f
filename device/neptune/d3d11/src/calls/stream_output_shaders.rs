//! `CreateGeometryShaderWithStreamOutput`, whose *entries* say which of a shader's outputs go to
//! which buffer.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use despina_dxbc::{Capture, Outputs, prepare_stream_output};
use despina_ring::{CallError, Naming, require};
use despina_wire::neptune::calls::device;
use despina_wire::neptune::interfaces::Device;
use despina_wire::neptune::types::SoDeclarationEntry;
use despina_wire::neptune::{HResult, Interface, ObjectId};

use super::arguments::{array_or_null, bad_shader, c_string, counted, object_or_null};
use super::checks::{all_at_most, fits};
use super::handler::Handle;
use super::returned::{Returned, only_validated};
use crate::executor::Executor;

pub(super) const D3D11_SO_NO_RASTERIZED_STREAM: u32 = u32::MAX;
const D3D11_SO_STREAM_COUNT: u32 = 4;
const D3D11_SO_BUFFER_SLOT_COUNT: u32 = 4;
const D3D11_SO_BUFFER_MAX_STRIDE_IN_BYTES: u32 = 2048;

const COMPONENT_SIZE: u32 = 4;
const COMPONENTS_PER_REGISTER: u32 = 4;
/// One for each component of each stream.
const MAX_ENTRIES: usize = 512;
/// DXVK gives each entry that is not a gap an output location. Vulkan has no more, and lavapipe
/// crashes on more.
const MAX_CAPTURES: usize = 32;

type Strides = [u32; D3D11_SO_BUFFER_SLOT_COUNT as usize];

/// `D3D11_SO_DECLARATION_ENTRY`, as DXVK takes it.
#[repr(C)]
pub(super) struct RawEntry {
    pub(super) stream: u32,
    /// Null for a gap.
    pub(super) semantic_name: *const c_char,
    pub(super) semantic_index: u32,
    pub(super) start_component: u8,
    pub(super) component_count: u8,
    pub(super) output_slot: u8,
}

impl RawEntry {
    /// The result points to `name`, unless the entry is a gap.
    fn new(entry: &SoDeclarationEntry<'_>, name: &CStr) -> Self {
        Self {
            stream: entry.stream,
            semantic_name: if is_gap(entry) {
                ptr::null()
            } else {
                name.as_ptr()
            },
            semantic_index: entry.semantic_index,
            start_component: entry.start_component,
            component_count: entry.component_count,
            output_slot: entry.output_slot,
        }
    }
}

/// An entry with no name skips components of its buffer.
fn is_gap(entry: &SoDeclarationEntry<'_>) -> bool {
    entry.semantic_name.0.is_none()
}

/// The output that an entry captures, unless it is a gap.
fn capture<'a>(entry: &SoDeclarationEntry<'a>) -> Option<Capture<'a>> {
    Some(Capture {
        stream: entry.stream,
        name: entry.semantic_name.0?,
        index: entry.semantic_index,
        first_component: entry.start_component,
        component_count: entry.component_count,
    })
}

fn entries_of_slot<'a, 'b>(
    entries: &'a [SoDeclarationEntry<'b>],
    slot: u32,
) -> impl Iterator<Item = &'a SoDeclarationEntry<'b>> {
    entries
        .iter()
        .filter(move |entry| u32::from(entry.output_slot) == slot)
}

/// How many bytes of each vertex go to the buffer in `slot`.
fn vertex_size(entries: &[SoDeclarationEntry<'_>], slot: u32) -> u32 {
    entries_of_slot(entries, slot)
        .map(|entry| COMPONENT_SIZE * u32::from(entry.component_count))
        .sum()
}

/// Only a gap may be wider than a register.
fn entry_is_sound(entry: &SoDeclarationEntry<'_>) -> bool {
    let start = entry.start_component.into();
    let count = entry.component_count.into();

    entry.stream < D3D11_SO_STREAM_COUNT
        && u32::from(entry.output_slot) < D3D11_SO_BUFFER_SLOT_COUNT
        && (is_gap(entry) || fits(start, count, COMPONENTS_PER_REGISTER))
}

/// A buffer takes a bounded number of bytes for each vertex, all from one stream.
fn slot_is_sound(entries: &[SoDeclarationEntry<'_>], slot: u32) -> bool {
    let mut captures = entries_of_slot(entries, slot).filter_map(capture);
    let has_one_stream = match captures.next() {
        Some(first) => captures.all(|other| other.stream == first.stream),
        None => true,
    };
    has_one_stream && vertex_size(entries, slot) <= D3D11_SO_BUFFER_MAX_STRIDE_IN_BYTES
}

/// A stride for each slot that is at least what is given, what its entries need, and one component.
/// `stream_output.rs` says why none may be zero.
fn all_strides(entries: &[SoDeclarationEntry<'_>], given: &[u32]) -> Strides {
    let mut strides = Strides::default();
    for slot in 0..D3D11_SO_BUFFER_SLOT_COUNT {
        let given = given.get(slot as usize).copied().unwrap_or(0);
        strides[slot as usize] = given.max(vertex_size(entries, slot)).max(COMPONENT_SIZE);
    }
    strides
}

/// Checks a call's description of its streams, and returns the stride of every slot.
fn check_declaration(
    call: &device::CreateGeometryShaderWithStreamOutput<'_>,
    entries: &[SoDeclarationEntry<'_>],
    given_strides: &[u32],
) -> Result<Strides, CallError> {
    require(
        entries.len() <= MAX_ENTRIES && entries.iter().all(entry_is_sound),
        "the entries are sound",
    )?;

    let strides = all_strides(entries, given_strides);
    require(
        call.num_strides <= D3D11_SO_BUFFER_SLOT_COUNT
            && all_at_most(&strides, D3D11_SO_BUFFER_MAX_STRIDE_IN_BYTES),
        "the strides are sound",
    )?;
    require(
        call.rasterized_stream < D3D11_SO_STREAM_COUNT
            || call.rasterized_stream == D3D11_SO_NO_RASTERIZED_STREAM,
        "the stream exists",
    )?;
    require(
        (0..D3D11_SO_BUFFER_SLOT_COUNT).all(|slot| slot_is_sound(entries, slot)),
        "a buffer takes 2048 bytes of one stream",
    )?;
    Ok(strides)
}

/// Makes one entry of each run of entries that are adjacent both in a register and in a buffer.
fn merge_adjacent<'a>(
    entries: &[SoDeclarationEntry<'a>],
    outputs: &Outputs<'_>,
) -> Vec<SoDeclarationEntry<'a>> {
    let mut merged: Vec<SoDeclarationEntry<'a>> = Vec::new();
    for entry in entries {
        let previous = merged
            .iter_mut()
            .rfind(|previous| previous.output_slot == entry.output_slot);
        if let Some(previous) = previous
            && let Some(first) = capture(previous)
            && let Some(second) = capture(entry)
            && outputs.are_adjacent(&first, &second)
        {
            previous.component_count += entry.component_count;
        } else {
            merged.push(*entry);
        }
    }
    merged
}

impl<'a> Handle<'a> for device::CreateGeometryShaderWithStreamOutput<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = executor.objects.target::<Device>(target)?;
        let linkage = device.optional_argument(self.class_linkage)?;
        let length = self.bytecode_length;
        let code = counted(&self.shader_bytecode, length, false, "shader_bytecode")?;
        let count = self.num_entries;
        let entries = counted(&self.so_declaration, count, false, "so_declaration")?;
        let count = self.num_strides;
        let given_strides = counted(self.buffer_strides, count, true, "buffer_strides")?;
        let strides = check_declaration(self, entries, given_strides)?;

        let mut entries = entries.to_vec();
        if entries.iter().filter_map(capture).count() > MAX_CAPTURES {
            entries = merge_adjacent(&entries, &Outputs::read(code).map_err(bad_shader)?);
        }
        let captures: Vec<_> = entries.iter().filter_map(capture).collect();
        require(
            captures.len() <= MAX_CAPTURES,
            "the entries take at most 32 runs of components",
        )?;
        let code = prepare_stream_output(code, &captures, executor.backend.processor())
            .map_err(bad_shader)?;

        let names: Vec<CString> = entries
            .iter()
            .map(|entry| c_string(entry.semantic_name))
            .collect();
        let raw_entries: Vec<_> = entries
            .iter()
            .zip(&names)
            .map(|(entry, name)| RawEntry::new(entry, name))
            .collect();

        let mut shader = Returned::one();
        // SAFETY: the arrays have the lengths given, the names outlive the call, and the linkage is
        // null or the device's.
        let result = unsafe {
            device.create_geometry_shader_with_stream_output(
                code.as_ptr(),
                code.len() as u64,
                array_or_null(&raw_entries).cast(),
                raw_entries.len().try_into().unwrap_or(0),
                strides.as_ptr(),
                D3D11_SO_BUFFER_SLOT_COUNT,
                self.rasterized_stream,
                object_or_null(linkage),
                shader.storage(),
            )
        };
        let id = self.geometry_shader;
        let interface = Interface::GeometryShader;
        // SAFETY: the method has stored null, or a new reference to a geometry shader.
        unsafe { shader.adopt(executor, target, id, interface, Naming::AsOffered) };
        Ok(only_validated(result, id))
    }
}
