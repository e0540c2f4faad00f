//! Makes signatures cover what the code uses, as DXVK 2 sizes its variables by them.

use super::super::operand::Mask;
use super::super::signature::{
    Element, FLOAT, MAX_DISTANCES, REGISTERS, Signature, Signatures, UNSIGNED,
};
use super::super::{Stage, system_value};
use super::usage::Usage;

impl Signature<'_> {
    pub(in super::super) fn keep_registers_only(&mut self) {
        self.elements.retain(|element| element.register.is_some());
    }

    /// It comes last, so that no name changes its meaning.
    fn add_filler(&mut self, register: u32, mask: Mask) {
        let like = self.in_register(register).next().copied();
        self.elements.push(Element {
            stream: like.map_or(0, |element| element.stream),
            name: b"FILLER",
            index: 4 * register + mask.0.trailing_zeros(),
            component_type: like.map_or(FLOAT, |element| element.component_type),
            register: Some(register),
            mask,
            ..Element::default()
        });
    }

    pub(super) fn extend_to(&mut self, extent: u32) {
        if self.extent() < extent {
            self.add_filler(extent - 1, Mask::ALL);
        }
    }

    /// A register that the signature lacks already has all its components.
    pub(in super::super) fn widen(&mut self, register: u32, needed: Mask) {
        let present: Mask = self
            .in_register(register)
            .map(|element| element.mask)
            .collect();
        if self.in_register(register).next().is_some() && present.width() < needed.width() {
            self.add_filler(register, needed.without(present.filled()));
        }
    }

    /// A vertex attribute or a render target gets as many components as its first element has,
    /// starting at x.
    fn fill_from_x(&mut self, register: u32, needed: Mask) {
        let first = self
            .elements
            .iter_mut()
            .find(|element| element.register == Some(register));
        if let Some(element) = first.filter(|element| element.mask.count() < needed.width()) {
            element.mask = (element.mask | needed).filled();
        }
    }

    /// A pixel shader's input gets the components that its elements are said to read.
    fn mark_as_read(&mut self, register: u32, needed: Mask) {
        let is_ordinary = |it: &Element<'_>| {
            it.register == Some(register) && it.system_value == system_value::NONE
        };
        let read: Mask = self
            .elements
            .iter()
            .filter(|it| is_ordinary(it))
            .map(|it| it.mask & it.usage)
            .collect();
        if self.in_register(register).next().is_none() || needed.width() <= read.width() {
            return;
        }
        let present: Mask = self
            .elements
            .iter()
            .filter(|it| is_ordinary(it))
            .map(|it| it.mask)
            .collect();
        if present.width() < needed.width() {
            self.add_filler(register, needed.without(present));
        }
        for element in self.elements.iter_mut().filter(|it| is_ordinary(it)) {
            element.usage = element.mask;
        }
    }
}

impl Signatures<'_> {
    /// Mends what is wrong whatever the code does.
    pub(super) fn tidy(&mut self, stage: Stage) {
        if stage != Stage::Pixel {
            self.outputs.keep_registers_only();
        }
        for signature in [
            &mut self.inputs,
            &mut self.outputs,
            &mut self.patch_constants,
        ] {
            signature
                .elements
                .retain(|element| !element.is_distance() || !element.mask.is_empty());
            // DXVK 2 adds up the distances of all streams, and draws only the first stream.
            let has_too_many = signature
                .elements
                .iter()
                .map(Element::distances)
                .sum::<u32>()
                > MAX_DISTANCES;
            for element in &mut signature.elements {
                element.component_type = element.component_type.max(UNSIGNED);
                if has_too_many && element.is_distance() && element.stream > 0 {
                    element.system_value = system_value::NONE;
                }
            }
        }
    }

    pub(super) fn fit(&mut self, usage: &Usage) {
        let Usage {
            stage,
            inputs,
            outputs,
            patch_constants,
            ordinary_inputs,
            ..
        } = usage;
        // Other stages make room for the inputs that are declared as ordinary ones.
        let needs_room = |&register: &u32| {
            let is_made_room_for =
                *stage != Stage::Domain && !ordinary_inputs[register as usize].is_empty();
            !inputs.touched(register).is_empty() && !is_made_room_for
        };
        self.inputs.extend_to(
            (0..REGISTERS)
                .rfind(needs_room)
                .map_or(0, |highest| highest + 1),
        );
        self.patch_constants.extend_to(patch_constants.extent());
        if *stage == Stage::Hull {
            return self.outputs.extend_to(outputs.extent());
        }

        for (register, &input) in (0..).zip(ordinary_inputs) {
            match stage {
                Stage::Vertex => self.inputs.fill_from_x(register, input),
                Stage::Pixel => self.inputs.mark_as_read(register, input),
                _ => {}
            }
            match stage {
                Stage::Pixel => self
                    .outputs
                    .fill_from_x(register, outputs.touched(register)),
                _ => self.outputs.widen(register, outputs.touched(register)),
            }
        }
    }
}
