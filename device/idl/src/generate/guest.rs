//! Generates a guest's COM methods. Each reads its C arguments, sends the call, and stores the
//! reply's outputs.
//!
//! The helpers that they name are in the Wine libraries' `calls::arguments` and `calls::contexts`.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::c_forms::array_from_c;
use super::call::Call;
use super::slots::SlotTables;
use super::syntax::{ident, snake_case};
use super::types;
use crate::model::{Api, Direction, Interface, Method, Parameter, Shape, Signature};

/// Methods whose answer never changes, so that it is asked for once. Every `GetDesc…` is one too.
const CONSTANT_METHODS: [&str; 11] = [
    "GetCPUDescriptorHandleForHeapStart",
    "GetContextFlags",
    "GetCreationFlags",
    "GetDataSize",
    "GetFeatureLevel",
    "GetGPUDescriptorHandleForHeapStart",
    "GetGPUVirtualAddress",
    "GetHeapProperties",
    "GetStatus",
    "GetType",
    "IsAnnotationEnabled",
];

/// What one parameter adds to each step of a method, in the order of the steps.
#[derive(Default)]
struct Steps {
    /// Runs before the command is built.
    prepare: TokenStream,
    /// The value of the parameter's field in the command, if it has one.
    field: Option<TokenStream>,
    /// Runs after the command is sent, and may use the reply.
    finish: TokenStream,
}

impl Steps {
    fn only_field(value: TokenStream) -> Self {
        Self {
            field: Some(value),
            ..Self::default()
        }
    }
}

/// A function for each method that has a signature.
pub(super) fn methods(api: &Api) -> TokenStream {
    let mut items = TokenStream::new();
    let mut slot_tables = SlotTables::default();
    for call in Call::all(api).filter(|call| call.is_method()) {
        items.extend(function(call, &mut slot_tables));
    }
    items
}

/// The name of a method's function, such as `device_context_draw`.
pub(super) fn function_name(interface: &Interface, method: &Method) -> Ident {
    format_ident!(
        "{}_{}",
        snake_case(&interface.name),
        snake_case(&method.name)
    )
}

/// A method's parameters and return type, as Windows programs call it.
pub(super) fn c_signature(api: &Api, signature: &Signature) -> TokenStream {
    let parameters = signature.c_parameters().map(|parameter| {
        let name = ident(&parameter.name);
        let c_type = types::in_guest_c(api, parameter);
        quote!(#name: #c_type)
    });
    match signature.returns.as_deref() {
        Some(returns) if api.is_returned_by_pointer(returns) => {
            let returns = ident(returns);
            quote!((this: Pointer, result: *mut #returns, #(#parameters),*) -> *mut #returns)
        }
        Some(returns) => {
            let returns = ident(returns);
            quote!((this: Pointer, #(#parameters),*) -> #returns)
        }
        None => quote!((this: Pointer, #(#parameters),*)),
    }
}

fn function<'a>(call: Call<'a>, slot_tables: &mut SlotTables<'a>) -> TokenStream {
    let mut prepare = TokenStream::new();
    let mut fields = TokenStream::new();
    let mut finish = TokenStream::new();
    if call.is_on_context() {
        prepare.extend(quote!(let _turn = take_turn(this);));
    }
    for parameter in call.parameters() {
        let steps = steps(call, parameter);
        prepare.extend(steps.prepare);
        if let Some(value) = steps.field {
            let name = ident(&parameter.name);
            fields.extend(quote!(#name: #value,));
        }
        finish.extend(steps.finish);
        finish.extend(slot_tables.record(call, parameter));
    }

    let name = function_name(call.interface, call.method);
    let signature = c_signature(call.api, call.signature);
    let path = call.path();
    let send = send(call);
    let return_value = return_value(call);
    quote! {
        pub(crate) unsafe extern "system" fn #name #signature {
            unsafe {
                let this = this.object();
                #prepare
                let call = calls::#path { #fields };
                #send
                #finish
                #return_value
            }
        }
    }
}

/// The statement that sends the command, and waits for a reply if the method needs one.
fn send(call: Call) -> TokenStream {
    let name = call.method.name.as_str();
    let has_outputs = call
        .parameters()
        .any(|parameter| parameter.is_in_reply() || parameter.is_new());
    if !has_outputs && call.signature.returns.is_none() {
        quote!(this.send(&call);)
    } else if name.starts_with("GetDesc") || CONSTANT_METHODS.contains(&name) {
        quote!(let reply = this.ask_once(&call);)
    } else {
        quote!(let reply = this.ask(&call);)
    }
}

/// Where the reply has its result. A reply with no outputs is that result itself.
fn result(call: Call) -> TokenStream {
    if call.has_reply_struct() {
        quote!(reply.result)
    } else {
        quote!(reply)
    }
}

fn return_value(call: Call) -> TokenStream {
    let result = result(call);
    match call.signature.returns.as_deref() {
        None => quote!(),
        Some(returns) if call.api.is_returned_by_pointer(returns) => {
            quote!(write(result, #result.0); result)
        }
        Some("u64" | "GpuAddress") => quote!(#result.0),
        Some("f32") => quote!(#result.0 as f32),
        Some(_) => result,
    }
}

fn steps(call: Call, parameter: &Parameter) -> Steps {
    match parameter.direction {
        Direction::In if call.api.is_interface(&parameter.element) => {
            input_objects(call, parameter)
        }
        Direction::In => Steps::only_field(input_value(call.api, parameter)),
        Direction::InSinceV2 => Steps::only_field(input_since_v2(call, parameter)),
        Direction::Out | Direction::InOut => output_values(call, parameter),
        Direction::New | Direction::NewAs(_) => new_objects(call, parameter),
    }
}

fn input_objects(call: Call, parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    if let Shape::Counted(count) = &parameter.shape {
        let count = ident(count);
        let ids = format_ident!("{name}_ids");
        return Steps {
            prepare: quote!(let #ids = ids_of(#name, #count);),
            ..Steps::only_field(quote!(&#ids))
        };
    }
    let mut steps = Steps::only_field(quote!(id_of(#name)));
    if parameter.name.starts_with("dst_") && call.is_on_context() {
        steps.prepare = quote!(note_written(#name););
    }
    steps
}

fn input_value(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.name);
    let element = parameter.element.as_str();
    match &parameter.shape {
        Shape::Value | Shape::Selected(_) => match element {
            "count" => quote!(BareCount(0)),
            "str" => quote!(text(#name)),
            "wstr" => quote!(wide_text(#name)),
            _ => quote!(#name),
        },
        Shape::Pointer if api.has_c_form(element) => quote!(read(#name).map(|it| it.decode())),
        Shape::Pointer => quote!(read(#name)),
        Shape::Fixed(_) if parameter.optional => quote!(Omissible(read(#name.cast()))),
        Shape::Fixed(_) => quote!(read(#name.cast()).unwrap_or_default()),
        Shape::Counted(count) => {
            let count = ident(count);
            array_from_c(api, element, quote!(array(#name, #count)))
        }
    }
}

/// C has no such parameter. The command carries what the program has put in the output array that
/// has the same count.
fn input_since_v2(call: Call, parameter: &Parameter) -> TokenStream {
    let Shape::Counted(count) = &parameter.shape else {
        panic!("the `v2` parameter {} is not an array", parameter.name);
    };
    let output = output_counted_by(call, count).expect("an output of the same size");
    let count = ident(count);
    quote!(SinceV2(Blob(array(#output, #count))))
}

/// The output array whose length is in the parameter named `count`.
fn output_counted_by(call: Call, count: &str) -> Option<Ident> {
    let shape = Shape::Counted(count.to_owned());
    let array = call
        .parameters()
        .find(|it| it.shape == shape && (it.is_in_reply() || it.is_new()))?;
    Some(ident(&array.name))
}

fn output_values(call: Call, parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let is_also_input = parameter.direction == Direction::InOut;
    let mut steps = Steps::default();
    match &parameter.shape {
        Shape::Counted(count) => {
            // The capacity is read first, as the reply may overwrite the count.
            let count = ident(count);
            let capacity = format_ident!("{name}_capacity");
            steps.prepare = quote!(let #capacity = #count.length(););
            if is_also_input {
                steps.field = Some(quote!(Blob(array(#name, #count))));
            }
            steps.finish = if parameter.element == "u8" {
                quote!(write_array(#name, #capacity, &reply.#name.0);)
            } else {
                quote!(write_array(#name, #capacity, &reply.#name);)
            };
        }
        Shape::Fixed(_) => steps.finish = quote!(write(#name.cast(), reply.#name);),
        _ if is_also_input => {
            steps.field = Some(match output_counted_by(call, &parameter.name) {
                Some(array) => quote!(capacity(#name, #array)),
                None => quote!(read(#name)),
            });
            steps.finish = quote!(write(#name, reply.#name.unwrap_or_default()););
        }
        _ if parameter.element == "Handle" => steps.finish = quote!(write(#name, reply.#name);),
        _ if has_wide_name(call.api, &parameter.element) => {
            steps.finish = quote!(write_named(#name, &reply.#name.0, &reply.#name.0.description););
        }
        _ => steps.finish = quote!(write(#name, reply.#name.0);),
    }
    steps
}

/// Whether a structure holds an adapter's name, whose characters are narrower on Windows.
fn has_wide_name(api: &Api, element: &str) -> bool {
    let Some(structure) = api.structure(element) else {
        return false;
    };
    let mut fields = structure.fields.iter();
    fields.any(|field| field.element == "WideName")
}

fn new_objects(call: Call, parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let interface = if let Direction::NewAs(iid) = &parameter.direction {
        let iid = ident(iid);
        quote!(interface_of(#iid))
    } else {
        let element = ident(&parameter.element);
        quote!(Interface::#element)
    };

    if let Shape::Counted(count) = &parameter.shape {
        let count = ident(count);
        let ids = format_ident!("{name}_ids");
        return Steps {
            prepare: quote!(let #ids = offer_ids(#name, #count);),
            field: Some(quote!(&#ids)),
            finish: quote!(write_found(#name, #ids.len(), this, &reply.#name.0, #interface);),
        };
    }

    let finish = if call.replies_with_references() {
        quote!(write_found(#name, 1, this, &[reply.#name.0], #interface);)
    } else {
        let result = result(call);
        let source = source_object(call);
        quote!(write_created(#name, #result, this, call.#name.erase(), #interface, #source);)
    };
    Steps {
        finish,
        ..Steps::only_field(quote!(offer_id(#name)))
    }
}

/// The argument that a created object keeps alive: a view's resource, or a shader's class linkage.
fn source_object(call: Call) -> Ident {
    let source = call
        .parameters()
        .find(|it| it.direction == Direction::In && call.api.is_interface(&it.element));
    match source {
        Some(parameter) => ident(&parameter.name),
        None => ident("None"),
    }
}
