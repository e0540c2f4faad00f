//! Makes signatures cover what the code uses, as DXVK 2 sizes its variables by them.

use super::usage::Usage;
use crate::format::signature::{Element, Signature, Signatures, UNSIGNED};
use crate::spec::limits::{MAX_DISTANCES, REGISTERS};
use crate::spec::{Mask, Stage, system_value};

/// Corrects what DXVK would get wrong whatever the code does.
pub(super) fn normalize(signatures: &mut Signatures<'_>, stage: Stage) {
    if stage != Stage::Pixel {
        signatures.outputs.keep_registers_only();
    }
    normalize_elements(&mut signatures.inputs.elements);
    normalize_elements(&mut signatures.outputs.elements);
    normalize_elements(&mut signatures.patch_constants.elements);
}

fn normalize_elements(elements: &mut Vec<Element<'_>>) {
    elements.retain(|element| !(element.is_distance() && element.mask.is_empty()));

    // DXVK 2 adds up the distances of all streams, although it draws only the first stream.
    let distances: u32 = elements.iter().map(Element::distance_count).sum();
    for element in elements {
        if distances > MAX_DISTANCES && element.is_distance() && element.stream > 0 {
            element.system_value = system_value::NONE;
        }
        // An unknown type becomes the first known one.
        element.component_type = element.component_type.max(UNSIGNED);
    }
}

/// Adds the registers and the components that a phase uses.
pub(super) fn fit(signatures: &mut Signatures<'_>, usage: &Usage) {
    let Signatures {
        inputs,
        outputs,
        patch_constants,
    } = signatures;
    inputs.extend_to(input_extent(usage));
    patch_constants.extend_to(usage.patch_constants.extent());
    if usage.stage == Stage::Hull {
        outputs.extend_to(usage.outputs.extent());
        return;
    }

    for register in 0..REGISTERS {
        let input = usage.ordinary_inputs[register as usize];
        let output = usage.outputs.touched(register);
        match usage.stage {
            Stage::Vertex => {
                fill_from_x(inputs, register, input);
                outputs.widen(register, output);
            }
            Stage::Pixel => {
                mark_as_read(inputs, register, input);
                fill_from_x(outputs, register, output);
            }
            _ => outputs.widen(register, output),
        }
    }
}

/// How many registers the input signature must span. Outside a domain shader, DXVK makes room by
/// itself for an input that is declared as an ordinary one.
fn input_extent(usage: &Usage) -> u32 {
    for register in (0..REGISTERS).rev() {
        let is_ordinary = !usage.ordinary_inputs[register as usize].is_empty();
        let has_room = is_ordinary && usage.stage != Stage::Domain;
        if usage.inputs.is_touched(register) && !has_room {
            return register + 1;
        }
    }
    0
}

/// Widens a vertex attribute or a render target. DXVK gives such a register as many components as
/// its first element has, starting at x.
fn fill_from_x(signature: &mut Signature<'_>, register: u32, needed: Mask) {
    let mut elements = signature.elements.iter_mut();
    if let Some(first) = elements.find(|element| element.register == Some(register))
        && first.mask.count() < needed.width()
    {
        first.mask = (first.mask | needed).filled();
    }
}

/// Widens a pixel shader's input. DXVK gives it the components that its elements are said to read.
fn mark_as_read(signature: &mut Signature<'_>, register: u32, needed: Mask) {
    let is_ordinary = |element: &Element<'_>| {
        element.register == Some(register) && element.system_value == system_value::NONE
    };
    let mut present = Mask::NONE;
    let mut read = Mask::NONE;
    for element in signature.elements.iter().filter(|it| is_ordinary(it)) {
        present |= element.mask;
        read |= element.mask & element.usage;
    }
    if !signature.has_register(register) || needed.width() <= read.width() {
        return;
    }

    if present.width() < needed.width() {
        signature.add_filler(register, needed.without(present));
    }
    for element in &mut signature.elements {
        if is_ordinary(element) {
            element.usage = element.mask;
        }
    }
}
