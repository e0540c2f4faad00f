//! Generates the guest's record of which objects are bound to a context.
//!
//! Direct3D keeps a bound object alive, so the Wine libraries hold a reference for each slot. They
//! keep a numbered table for each kind of slot, and this module hands out the numbers.

use proc_macro2::TokenStream;
use quote::quote;

use super::call::Call;
use super::syntax::{ident, index};
use crate::model::{Direction, Parameter, Shape};

/// A kind of slot. Calls that set the same slots, such as `VSSetConstantBuffers` and
/// `VSSetConstantBuffers1`, have the same key.
#[derive(PartialEq)]
struct Key<'a> {
    /// The first two letters of the method's name, such as `VS` or `OM`.
    stage: &'a str,
    interface: &'a str,
    is_array: bool,
}

/// The kinds of slot that have been met so far. The place of each is the number of its table.
#[derive(Default)]
pub(super) struct SlotTables<'a>(Vec<Key<'a>>);

impl<'a> SlotTables<'a> {
    /// The statement that records what a parameter binds, which is empty if it binds nothing.
    pub(super) fn record(&mut self, call: Call<'a>, parameter: &'a Parameter) -> TokenStream {
        let (stage, verb) = call.method.name.split_at(2);
        let is_setter = verb.starts_with("Set") || call.method.name == "SetPredication";
        let is_object =
            parameter.direction == Direction::In && call.api.is_interface(&parameter.element);
        if !(call.is_on_context() && is_setter && is_object) {
            return quote!();
        }

        let table = index(self.number_of(Key {
            stage,
            interface: &parameter.element,
            is_array: parameter.shape != Shape::Value,
        }));
        let name = ident(&parameter.name);
        let Shape::Counted(count) = &parameter.shape else {
            return quote!(bind(this, #table, None, &raw const #name, 1););
        };
        let start = start_slot(call, count);
        let count = ident(count);
        quote!(bind(this, #table, #start, #name, #count);)
    }

    fn number_of(&mut self, key: Key<'a>) -> usize {
        if let Some(number) = self.0.iter().position(|known| *known == key) {
            return number;
        }
        self.0.push(key);
        self.0.len() - 1
    }
}

/// The first slot that an array is bound to. Its parameter, if any, comes just before the count.
fn start_slot(call: Call, count: &str) -> TokenStream {
    for pair in call.signature.parameters.windows(2) {
        if pair[0].name.ends_with("start_slot") && pair[1].name == count {
            let start = ident(&pair[0].name);
            return quote!(Some(#start));
        }
    }
    quote!(None)
}
