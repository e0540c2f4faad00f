//! Generates `despina-wire`'s types, its list of interfaces, and a struct for each call.
//!
//! The output is mostly invocations of that crate's macros, which hold the logic of encoding.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::call::Call;
use super::syntax::{camel_case, hex, ident, index, lifetime_if, number, snake_case, tokens};
use super::types;
use crate::model::{
    Api, Constants, Family, Handling, Interface, Parameter, Refusal, Shape, Struct, TaggedUnion,
    Union,
};

/// Neptune's number and the IID of `IUnknown`, which no file declares.
const UNKNOWN_NUMBER: u32 = 1;
const UNKNOWN_IID: &str = "00000000-0000-0000-c000-000000000046";

/// One API's enumerations, flags, structures and unions.
pub(super) fn types(api: &Api, family: Family) -> TokenStream {
    let enums = api.enums.iter().filter(|set| set.family() == family);
    let enums = enums.map(constants);
    let flags = api.flags.iter().filter(|set| set.family() == family);
    let flags = flags.map(constants);
    let structs = api.structs.iter().filter(|item| item.family() == family);
    let structs = structs.map(|item| match &item.union {
        Some(union) => view_struct(api, item, union),
        None => plain_struct(api, item),
    });
    let unions = api.unions.iter().filter(|item| item.family() == family);
    let unions = unions.map(|item| tagged_union(api, item));
    quote! {
        #(open_enum! { #enums })*
        #(open_flags! { #flags })*
        #(#structs)*
        #(#unions)*
    }
}

fn constants(set: &Constants) -> TokenStream {
    let name = ident(&set.name);
    let names = set.values.iter().map(|(name, _)| ident(name));
    let values = set.values.iter().map(|(_, value)| number(*value));
    quote!(#name { #(#names = #values,)* })
}

fn command_field(api: &Api, parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.name);
    let field_type = types::in_command(api, parameter);
    if let Shape::Selected(selector) = &parameter.shape {
        let selector = ident(selector);
        return quote!(#name: #field_type = #selector);
    }
    quote!(#name: #field_type)
}

fn plain_struct(api: &Api, item: &Struct) -> TokenStream {
    let name = ident(&item.name);
    let generics = lifetime_if(types::has_lifetime(api, &item.name));
    let fields = item.fields.iter().map(|field| command_field(api, field));
    let derives = if types::is_plain(api, &item.name) {
        quote!(Copy, FromBytes, IntoBytes, Immutable)
    } else if types::is_copy(api, &item.name) {
        quote!(Copy)
    } else {
        quote!()
    };
    quote! {
        wire_struct! { #[derive(#derives)] #[repr(C)] #name #generics { #(#fields,)* } }
    }
}

/// An enum with a variant for each arm.
fn tagged_union(api: &Api, item: &TaggedUnion) -> TokenStream {
    let name = ident(&item.name);
    let generics = lifetime_if(types::has_lifetime(api, &item.name));
    let selector = ident(&item.selector);
    let derives = types::is_copy(api, &item.name).then(|| quote!(#[derive(Copy)]));
    let arms = item.arms.iter().map(|(arm, values)| {
        let variant = camel_case(&arm.name);
        let arm_type = types::in_command(api, arm);
        let pattern = types::selecting_pattern(item, values);
        quote!(#variant(#arm_type) = #pattern)
    });
    quote!(tagged_union! { #derives #name #generics: #selector { #(#arms,)* } })
}

/// A view's description. Its union becomes an array with room for the longest arm.
fn view_struct(api: &Api, item: &Struct, union: &Union) -> TokenStream {
    let name = ident(&item.name);
    let fields = item.fields.iter().map(|field| command_field(api, field));

    let selector = item
        .fields
        .iter()
        .find(|field| field.name == union.selector)
        .expect("validation has found the selector");
    let selector_name = ident(&selector.name);
    let selector_type = ident(&selector.element);

    let array = ident(&union.name);
    let longest_arm = union.arms.iter().map(|(_, names)| names.len()).max();
    let length = index(longest_arm.unwrap_or(0));
    let arms = union.arms.iter().map(|(arm, names)| {
        let arm = ident(arm);
        quote!(#selector_type::#arm => [#(#names),*])
    });
    quote! {
        view_struct! { #name { #(#fields,)* } #array[#length] by #selector_name { #(#arms,)* } }
    }
}

/// Lists the interfaces so that the descendants of each directly follow it. Whether one interface
/// derives from another is then a comparison of their places.
pub(super) fn interfaces(api: &Api) -> TokenStream {
    let rows = interface_rows(api, &["Unknown"], UNKNOWN_NUMBER, UNKNOWN_IID);
    quote!(interfaces! { #(#rows)* })
}

/// The rows of an interface and of all its descendants. `lineage` names the interface, and then
/// its ancestors.
fn interface_rows(api: &Api, lineage: &[&str], wire_number: u32, iid: &str) -> Vec<TokenStream> {
    let mut rows = Vec::new();
    for child in api.children(lineage[0]) {
        let com = child.com.as_ref().expect("a child has a parent");
        let lineage = [&[child.name.as_str()], lineage].concat();
        rows.extend(interface_rows(api, &lineage, child.number, &com.guid));
    }

    let name = ident(lineage[0]);
    let wire_number = number(wire_number);
    let iid = tokens(&format!("0x{}", iid.replace('-', "_")));
    let descendants = index(rows.len());
    let lineage = lineage.iter().map(|name| ident(name));
    let row = quote!(#name = #wire_number, #iid, #descendants, [#(#lineage)*];);
    rows.insert(0, row);
    rows
}

/// A module of calls for each interface, and the tables that lead from a command type to a call or
/// to its refusal.
pub(super) fn calls(api: &Api) -> TokenStream {
    let modules = api
        .interfaces
        .iter()
        .map(|interface| call_module(api, interface));
    let command_types = Call::all(api).map(Call::command_type);
    let paths = Call::all(api).map(Call::path);
    let recorded = Call::all(api).filter(|call| call.signature.handling == Handling::Recorded);
    let recorded_types = recorded.map(Call::command_type);
    let refusal_arms = refusal_arms(api);
    quote! {
        #(#modules)*

        /// Shows the visitor the call of this type, if one is described.
        pub fn visit<'a, V: Visitor<'a>>(kind: CommandType, visitor: V) -> Option<V::Output> {
            match kind.0 {
                #(#command_types => Some(visitor.visit::<#paths>()),)*
                _ => None,
            }
        }

        /// Whether calls of this type are stored in a Direct3D 12 command list just as they come.
        #[inline]
        pub fn is_recorded(kind: CommandType) -> bool {
            matches!(kind.0, #(#recorded_types)|*)
        }

        /// Why the host refuses calls of this type, if it does.
        pub fn refusal(kind: CommandType) -> Option<Refusal> {
            match kind.0 {
                #refusal_arms
                _ => None,
            }
        }
    }
}

fn refusal_arms(api: &Api) -> TokenStream {
    let mut arms = TokenStream::new();
    for (interface, method) in api.calls() {
        if let Some(refusal) = api.refusal(interface, method) {
            let name = format!("{}.{}", interface.name, method.name);
            arms.extend(refusal_arm(hex(method.command_type), &name, refusal));
        }
    }
    for refusal in &api.refusals {
        for (name, range) in &refusal.ranges {
            let first = hex(*range.start());
            let last = hex(*range.end());
            arms.extend(refusal_arm(quote!(#first..=#last), name, refusal));
        }
    }
    arms
}

fn refusal_arm(pattern: TokenStream, name: &str, refusal: &Refusal) -> TokenStream {
    let reason = &refusal.reason;
    let result = ident(&refusal.result);
    quote! {
        #pattern => Some(Refusal { name: #name, reason: #reason, result: HResult::#result }),
    }
}

fn call_module(api: &Api, interface: &Interface) -> TokenStream {
    let calls: Vec<_> = Call::of_interface(api, interface)
        .map(call_struct)
        .collect();
    if calls.is_empty() {
        return quote!();
    }
    let module = ident(&snake_case(&interface.name));
    quote! {
        pub mod #module {
            use super::*;
            #(#calls)*
        }
    }
}

/// A call's struct, that of its reply, and the `impl Call` that joins them.
fn call_struct(call: Call) -> TokenStream {
    let name = ident(&call.method.name);
    let generics = call.generics();
    let inputs = call
        .parameters()
        .filter(|parameter| parameter.is_in_command())
        .map(|parameter| command_field(call.api, parameter));

    let mut reply = types::result(call.api, call.signature);
    let mut reply_struct = quote!();
    if call.has_reply_struct() {
        let reply_name = format_ident!("{name}Reply");
        let outputs = reply_fields(call);
        reply_struct = quote!(reply_struct! { #reply_name { result: #reply, #outputs } });
        reply = quote!(#reply_name);
    }

    let command_type = call.command_type();
    let full_name = format!("{}.{name}", call.interface.name);
    let guest_waits = call.signature.guest_waits() || !call.is_method();
    let target = if call.is_method() {
        ident(&call.interface.name)
    } else {
        ident("Unknown")
    };
    let new_ids = call
        .parameters()
        .filter(|parameter| parameter.is_new())
        .map(visit_new_ids);
    quote! {
        wire_struct! { #name #generics { #(#inputs,)* } }
        #reply_struct

        impl<'a> Call<'a> for #name #generics {
            const TYPE: CommandType = CommandType(#command_type);
            const NAME: &'static str = #full_name;
            const GUEST_WAITS: bool = #guest_waits;
            type Target = interfaces::#target;
            type Reply = #reply;

            fn new_ids(&self, mut each: impl FnMut(ObjectId)) {
                #(#new_ids)*
            }
        }
    }
}

fn reply_fields(call: Call) -> TokenStream {
    let mut fields = TokenStream::new();
    for parameter in call.parameters() {
        if call.replies_with(parameter) {
            let name = ident(&parameter.name);
            let field_type = types::in_reply(call.api, parameter);
            fields.extend(quote!(#name: #field_type,));
        }
    }
    fields
}

fn visit_new_ids(parameter: &Parameter) -> TokenStream {
    let name = ident(&parameter.name);
    match parameter.shape {
        Shape::Value => quote!(each(self.#name.erase());),
        _ => quote!(self.#name.iter().for_each(|id| each(id.erase()));),
    }
}
