//! `CreateInputLayout`, whose elements point to names and which takes a shader's signature.

#![expect(unsafe_code, reason = "calls DXVK")]

use std::ffi::{CStr, CString, c_char};

use despina_dxbc::prepare_input_signature;
use despina_ring::{CallError, Naming, require};
use despina_wire::neptune::calls::device;
use despina_wire::neptune::interfaces::Device;
use despina_wire::neptune::types::{Format, InputClassification, InputElementDesc};
use despina_wire::neptune::{HResult, Interface, ObjectId};

use super::arguments::{bad_shader, c_string, counted};
use super::checks::VERTEX_SLOTS;
use super::handler::Handle;
use super::returned::{Returned, only_validated};
use crate::executor::Executor;

/// `D3D11_IA_VERTEX_INPUT_STRUCTURE_ELEMENT_COUNT`.
const MAX_ELEMENTS: u32 = 32;
/// `D3D11_REQ_MULTI_ELEMENT_STRUCTURE_SIZE_IN_BYTES`.
const MAX_VERTEX_SIZE: u32 = 2048;
/// In place of an offset: straight after the element before.
const D3D11_APPEND_ALIGNED_ELEMENT: u32 = u32::MAX;

/// `D3D11_INPUT_ELEMENT_DESC`, as DXVK takes it.
#[repr(C)]
struct RawInputElement {
    semantic_name: *const c_char,
    semantic_index: u32,
    format: Format,
    input_slot: u32,
    aligned_byte_offset: u32,
    input_slot_class: InputClassification,
    instance_data_step_rate: u32,
}

impl RawInputElement {
    /// The result points to `name`.
    fn new(element: &InputElementDesc<'_>, name: &CStr) -> Self {
        Self {
            semantic_name: name.as_ptr(),
            semantic_index: element.semantic_index,
            format: element.format,
            input_slot: element.input_slot,
            aligned_byte_offset: element.aligned_byte_offset,
            input_slot_class: element.input_slot_class,
            instance_data_step_rate: element.instance_data_step_rate,
        }
    }
}

fn element_is_sound(element: &InputElementDesc<'_>) -> bool {
    let packing = element.format.packing();
    let offset = element.aligned_byte_offset;

    element.semantic_name.0.is_some()
        && packing.is_some_and(|packing| packing.block_width == 1)
        && element.input_slot < VERTEX_SLOTS
        && (offset < MAX_VERTEX_SIZE || offset == D3D11_APPEND_ALIGNED_ELEMENT)
        && element.input_slot_class <= InputClassification::INSTANCE_DATA
}

impl<'a> Handle<'a> for device::CreateInputLayout<'a> {
    fn handle(&self, executor: &mut Executor, target: ObjectId) -> Result<HResult, CallError> {
        let device = executor.objects.target::<Device>(target)?;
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
            self.num_elements <= MAX_ELEMENTS && elements.iter().all(element_is_sound),
            "the elements are sound",
        )?;
        let code = prepare_input_signature(code).map_err(bad_shader)?;

        let names: Vec<CString> = elements
            .iter()
            .map(|element| c_string(element.semantic_name))
            .collect();
        let raw_elements: Vec<_> = elements
            .iter()
            .zip(&names)
            .map(|(element, name)| RawInputElement::new(element, name))
            .collect();

        let mut layout = Returned::one();
        // SAFETY: the arrays have the lengths given, and the names outlive the call.
        let result = unsafe {
            device.create_input_layout(
                raw_elements.as_ptr().cast(),
                self.num_elements,
                code.as_ptr(),
                code.len() as u64,
                layout.storage(),
            )
        };
        let id = self.input_layout;
        // SAFETY: the method has stored null, or a new reference to an input layout.
        unsafe {
            layout.adopt(
                executor,
                target,
                id,
                Interface::InputLayout,
                Naming::AsOffered,
            )
        };
        Ok(only_validated(result, id))
    }
}
