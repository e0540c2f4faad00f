//! The Rust type of a parameter in a command, in a reply, and in a call to DXVK.

use crate::model::{Api, Direction, Parameter, Shape, Signature};

/// Whether values of this type borrow from the command.
pub(super) fn borrows(api: &Api, element: &str) -> bool {
    let field_borrows = |field: &Parameter| borrows(api, &field.element);
    matches!(element, "str" | "wstr")
        || api
            .structure(element)
            .is_some_and(|s| s.fields.iter().any(field_borrows))
}

/// Whether this type's bytes are the same on the wire and in memory, so that arrays of it need no
/// copy.
pub(super) fn is_plain(api: &Api, element: &str) -> bool {
    let field_is_plain =
        |field: &Parameter| field.shape == Shape::Value && is_plain(api, &field.element);
    match api.structure(element) {
        Some(structure) => structure.union.is_none() && structure.fields.iter().all(field_is_plain),
        None => !matches!(
            element,
            "u8" | "u16" | "u64" | "i64" | "str" | "wstr" | "WideName"
        ),
    }
}

fn element(api: &Api, parameter: &Parameter) -> String {
    match parameter.element.as_str() {
        "str" => "Text<'a>".to_owned(),
        "wstr" => "Blob<'a>".to_owned(),
        "count" => "BareCount".to_owned(),
        name if api.is_interface(name) => format!("Id<interfaces::{name}>"),
        name if borrows(api, name) => format!("{name}<'a>"),
        name => name.to_owned(),
    }
}

pub(super) fn in_command(api: &Api, parameter: &Parameter) -> String {
    let element = element(api, parameter);
    match &parameter.shape {
        Shape::Value if parameter.direction == Direction::In || parameter.is_new() => element,
        Shape::Value | Shape::Pointer => format!("Option<{element}>"),
        Shape::Fixed(length) if parameter.optional => format!("Omissible<{element}, {length}>"),
        Shape::Fixed(length) => format!("[{element}; {length}]"),
        Shape::Counted(_) if parameter.direction == Direction::InSinceV2 => {
            "SinceV2<Blob<'a>>".to_owned()
        }
        Shape::Counted(_) if element == "u8" => "Blob<'a>".to_owned(),
        Shape::Counted(_) if is_plain(api, &parameter.element) => format!("&'a [{element}]"),
        Shape::Counted(_) => format!("Vec<{element}>"),
    }
}

pub(super) fn in_reply(api: &Api, parameter: &Parameter) -> String {
    let element = element(api, parameter);
    match &parameter.shape {
        Shape::Value if parameter.is_new() => "SinceV2<Reference>".to_owned(),
        _ if parameter.is_new() => "SinceV2<Vec<Reference>>".to_owned(),
        Shape::Fixed(length) => format!("[{element}; {length}]"),
        Shape::Counted(_) if element == "u8" => "Bytes".to_owned(),
        Shape::Counted(_) => format!("Vec<{element}>"),
        _ if parameter.direction == Direction::InOut => format!("Option<{element}>"),
        _ if element == "Handle" => element,
        _ => format!("Present<{element}>"),
    }
}

/// The type of a reply's first part, which holds the return value.
pub(super) fn result(signature: &Signature) -> &str {
    match signature.returns.as_deref() {
        None => "Done",
        Some("u64") => "WideResult",
        Some("f32") => "FloatResult",
        Some(name) => name,
    }
}

pub(super) fn in_c(api: &Api, parameter: &Parameter) -> String {
    let element = match parameter.element.as_str() {
        "str" => return "*const c_char".to_owned(),
        "wstr" | "count" => return "*const c_void".to_owned(),
        name if api.is_interface(name) => "*mut c_void",
        name if borrows(api, name) => "c_void",
        name => name,
    };
    match (&parameter.direction, &parameter.shape) {
        (Direction::In, Shape::Value) => element.to_owned(),
        (Direction::In, _) => format!("*const {element}"),
        _ => format!("*mut {element}"),
    }
}
