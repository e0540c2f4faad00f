//! The Rust type of a parameter in a command, in a reply, and in a call through a C table.

use proc_macro2::TokenStream;
use quote::quote;

use super::syntax::{ident, lifetime_if, number};
use crate::model::{Api, Direction, Parameter, Shape, Signature, TaggedUnion};

/// Whether this type's bytes are the same on the wire and in memory, so that arrays of it need no
/// copy. The wire packs everything in steps of four bytes.
pub(super) fn is_plain(api: &Api, element: &str) -> bool {
    let Some(structure) = api.structure(element) else {
        let is_narrow_or_wide = matches!(
            element,
            "u8" | "u16" | "u64" | "i64" | "GpuAddress" | "CpuDescriptor" | "GpuDescriptor"
        );
        return !is_narrow_or_wide && !matches!(element, "str" | "wstr" | "WideName");
    };
    let field_is_plain =
        |field: &Parameter| field.shape == Shape::Value && is_plain(api, &field.element);
    structure.union.is_none()
        && !api.has_c_form(element)
        && structure.fields.iter().all(field_is_plain)
}

/// Whether the type that [`in_command`] gives has a lifetime.
pub(super) fn borrows_from_command(api: &Api, parameter: &Parameter) -> bool {
    let is_array = matches!(parameter.shape, Shape::Counted(_));
    let is_read_in_place = parameter.direction == Direction::InSinceV2
        || parameter.element == "u8"
        || is_plain(api, &parameter.element);
    (is_array && is_read_in_place) || has_lifetime(api, &parameter.element)
}

/// Whether a type's decoded values borrow from the command.
pub(super) fn has_lifetime(api: &Api, element: &str) -> bool {
    let mut members = api.members(element).into_iter();
    matches!(element, "str" | "wstr" | "PipelineStream")
        || members.any(|member| borrows_from_command(api, member))
}

/// Whether a type's decoded values own no array, and so can be copied.
pub(super) fn is_copy(api: &Api, element: &str) -> bool {
    !api.contains(element, &|member| {
        matches!(member.shape, Shape::Counted(_))
            && member.element != "u8"
            && !is_plain(api, &member.element)
    })
}

/// The type of one element, in a command or in a reply.
fn element(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.element);
    match parameter.element.as_str() {
        "str" => quote!(Text<'a>),
        "wstr" => quote!(Blob<'a>),
        "count" => quote!(BareCount),
        other if api.is_interface(other) => quote!(Id<interfaces::#name>),
        other => {
            let generics = lifetime_if(has_lifetime(api, other));
            quote!(#name #generics)
        }
    }
}

/// The type of a parameter's field in its call's struct, or of a field of a structure.
pub(super) fn in_command(api: &Api, parameter: &Parameter) -> TokenStream {
    let element = element(api, parameter);
    match parameter.shape {
        Shape::Value if parameter.direction == Direction::In || parameter.is_new() => element,
        Shape::Selected(_) => element,
        Shape::Value | Shape::Pointer => quote!(Option<#element>),
        Shape::Fixed(length) => {
            let length = number(length);
            if parameter.optional {
                quote!(Omissible<#element, #length>)
            } else {
                quote!([#element; #length])
            }
        }
        Shape::Counted(_) if parameter.direction == Direction::InSinceV2 => {
            quote!(SinceV2<Blob<'a>>)
        }
        Shape::Counted(_) if parameter.element == "u8" => quote!(Blob<'a>),
        Shape::Counted(_) if is_plain(api, &parameter.element) => quote!(&'a [#element]),
        Shape::Counted(_) => quote!(Vec<#element>),
    }
}

/// The type of a parameter's field in the reply's struct.
pub(super) fn in_reply(api: &Api, parameter: &Parameter) -> TokenStream {
    let element = element(api, parameter);
    match parameter.shape {
        Shape::Value if parameter.is_new() => quote!(SinceV2<Reference>),
        _ if parameter.is_new() => quote!(SinceV2<Vec<Reference>>),
        Shape::Fixed(length) => {
            let length = number(length);
            quote!([#element; #length])
        }
        Shape::Counted(_) if parameter.element == "u8" => quote!(Bytes),
        Shape::Counted(_) => quote!(Vec<#element>),
        _ if parameter.direction == Direction::InOut => quote!(Option<#element>),
        _ if parameter.element == "Handle" => element,
        _ => quote!(Present<#element>),
    }
}

/// The type of a reply's first part, which holds the return value.
pub(super) fn result(api: &Api, signature: &Signature) -> TokenStream {
    match signature.returns.as_deref() {
        None => quote!(Done),
        Some("u64") => quote!(WideResult),
        Some("f32") => quote!(FloatResult),
        Some(name) if name == "GpuAddress" || api.is_returned_by_pointer(name) => {
            let name = ident(name);
            quote!(Wide<#name>)
        }
        Some(name) => {
            let name = ident(name);
            quote!(#name)
        }
    }
}

/// The type with which the host passes a parameter to a library.
pub(super) fn in_host_c(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.element);
    match parameter.element.as_str() {
        "str" => quote!(*const c_char),
        "wstr" | "count" => quote!(*const c_void),
        other if api.is_interface(other) => as_c_passes(parameter, quote!(*mut c_void)),
        other if api.has_c_form(other) => as_c_passes(parameter, quote!(c::#name)),
        _ => as_c_passes(parameter, quote!(#name)),
    }
}

/// The type with which a Windows program passes a parameter to the Wine libraries.
pub(super) fn in_guest_c(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.element);
    match parameter.element.as_str() {
        "str" => quote!(*const c_char),
        "wstr" => quote!(*const u16),
        "count" => quote!(*const InitialData),
        other if api.is_interface(other) => as_c_passes(parameter, quote!(Option<Pointer>)),
        other if api.has_c_form(other) => as_c_passes(parameter, quote!(c::#name)),
        _ => as_c_passes(parameter, quote!(#name)),
    }
}

/// C passes a single input by value, and everything else by pointer.
fn as_c_passes(parameter: &Parameter, element: TokenStream) -> TokenStream {
    match (&parameter.direction, &parameter.shape) {
        (Direction::In, Shape::Value) => element,
        (Direction::In, _) => quote!(*const #element),
        _ => quote!(*mut #element),
    }
}

/// The pattern for the values that select one arm of a union.
pub(super) fn selecting_pattern(union: &TaggedUnion, values: &[String]) -> TokenStream {
    if values.is_empty() {
        return quote!(_);
    }
    let selector = ident(&union.selector);
    let values = values.iter().map(|value| ident(value));
    quote!(#(#selector::#values)|*)
}
