//! The Rust type of a parameter in a command, in a reply, and in a call through a C table.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::syntax::{ident, lifetime_if, number};
use crate::model::{Api, Direction, Parameter, Shape, Signature};

/// Whether this type's bytes are the same on the wire and in memory, so that arrays of it need no
/// copy. The wire packs everything in steps of four bytes.
pub(super) fn is_plain(api: &Api, element: &str) -> bool {
    let Some(structure) = api.structure(element) else {
        return !matches!(
            element,
            "u8" | "u16" | "u64" | "i64" | "str" | "wstr" | "WideName"
        );
    };
    let field_is_plain =
        |field: &Parameter| field.shape == Shape::Value && is_plain(api, &field.element);
    structure.union.is_none() && structure.fields.iter().all(field_is_plain)
}

/// Whether the type that [`in_command`] gives has a lifetime.
pub(super) fn borrows_from_command(api: &Api, parameter: &Parameter) -> bool {
    let is_array = matches!(parameter.shape, Shape::Counted(_));
    let is_read_in_place = parameter.direction == Direction::InSinceV2
        || parameter.element == "u8"
        || is_plain(api, &parameter.element);
    (is_array && is_read_in_place) || api.contains_text(&parameter.element)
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
            let generics = lifetime_if(api.contains_text(other));
            quote!(#name #generics)
        }
    }
}

/// The type of a parameter's field in its call's struct, or of a field of a structure.
pub(super) fn in_command(api: &Api, parameter: &Parameter) -> TokenStream {
    let element = element(api, parameter);
    match parameter.shape {
        Shape::Value if parameter.direction == Direction::In || parameter.is_new() => element,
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
pub(super) fn result(signature: &Signature) -> TokenStream {
    match signature.returns.as_deref() {
        None => quote!(Done),
        Some("u64") => quote!(WideResult),
        Some("f32") => quote!(FloatResult),
        Some(name) => {
            let name = ident(name);
            quote!(#name)
        }
    }
}

/// The type with which the host passes a parameter to DXVK.
pub(super) fn in_host_c(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.element);
    match parameter.element.as_str() {
        "str" => quote!(*const c_char),
        "wstr" | "count" => quote!(*const c_void),
        other if api.is_interface(other) => as_c_passes(parameter, quote!(*mut c_void)),
        other if api.contains_text(other) => as_c_passes(parameter, quote!(c_void)),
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
        other if api.contains_text(other) => {
            let c_form = format_ident!("C{name}");
            as_c_passes(parameter, quote!(#c_form))
        }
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
