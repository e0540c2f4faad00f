//! Generates a guest's tables of COM methods.
//!
//! A table names its methods without a path. The module that includes it imports all the generated
//! ones with a glob, and each hand-written one by name, which takes precedence.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::guest::{c_signature, function_name};
use super::syntax::{ident, index, snake_case};
use crate::model::{Api, Family, Interface, Method, UNKNOWN_METHODS};

/// The methods of Direct3D 12 that have no encoding, and that a guest serves by other means.
const LOCAL_METHODS: [&str; 4] = [
    "Map",
    "SetEventOnMultipleFenceCompletion",
    "Unmap",
    "WriteToSubresource",
];

/// A table for the newest version of each interface, and the function that finds it.
pub(super) fn tables(api: &Api) -> TokenStream {
    let mut tables = TokenStream::new();
    let mut arms = TokenStream::new();
    for interface in api.interfaces.iter().filter(|it| it.com.is_some()) {
        let newest = newest_version(api, interface);
        let table_name = table_name(newest);
        if newest.name == interface.name {
            tables.extend(table(&table_name, &entries(api, interface)));
        }
        let name = ident(&interface.name);
        let newest = ident(&newest.name);
        arms.extend(quote!(Interface::#name => (Interface::#newest, &#table_name),));
    }
    tables.extend(table(&ident("UNKNOWN"), &unknown_entries()));

    quote! {
        #tables

        /// The newest version of an interface, and its table, which serves the older ones too.
        pub(crate) fn vtable(interface: Interface) -> (Interface, &'static [Entry]) {
            match interface {
                Interface::Unknown => (Interface::Unknown, &UNKNOWN),
                #arms
            }
        }
    }
}

fn table_name(interface: &Interface) -> Ident {
    ident(&snake_case(&interface.name).to_uppercase())
}

fn table(name: &Ident, entries: &[TokenStream]) -> TokenStream {
    let length = index(entries.len());
    quote!(static #name: [Entry; #length] = [#(#entries),*];)
}

/// Follows an interface's versions, such as `Device` to `Device5`, while only one of its children
/// adds methods.
fn newest_version<'a>(api: &'a Api, interface: &'a Interface) -> &'a Interface {
    let extensions: Vec<_> = api
        .children(&interface.name)
        .filter(|child| !child.methods.is_empty())
        .collect();
    match extensions[..] {
        [only] => newest_version(api, only),
        _ => interface,
    }
}

fn unknown_entries() -> Vec<TokenStream> {
    let mut entries = Vec::new();
    for method in UNKNOWN_METHODS {
        let name = format_ident!("unknown_{}", snake_case(method));
        entries.push(quote!(Entry(#name as *const ())));
    }
    entries
}

/// The entries of an interface's ancestors, and then its own.
fn entries(api: &Api, interface: &Interface) -> Vec<TokenStream> {
    let mut all = match api.parent(interface) {
        Some(parent) => entries(api, parent),
        None => unknown_entries(),
    };
    for method in &interface.methods {
        all.push(entry(api, interface, method));
    }
    all
}

/// The cast to a function pointer checks a hand-written method against the description. A refused
/// call has no such cast, as its description may lack parameters.
///
/// A method of Direct3D 12 that the description only names is refused in the guest, unless it is one
/// of [`LOCAL_METHODS`].
fn entry(api: &Api, interface: &Interface, method: &Method) -> TokenStream {
    let name = function_name(interface, method);
    match &method.signature {
        Some(signature) if api.refusal(interface, method).is_none() => {
            let signature = c_signature(api, signature);
            quote!(Entry(#name as unsafe extern "system" fn #signature as *const ()))
        }
        None if interface.family() == Family::D3d12
            && !LOCAL_METHODS.contains(&method.name.as_str()) =>
        {
            let name = format!("{}.{}", interface.name, method.name);
            let result = ident(
                &api.refusal(interface, method)
                    .expect("it is refused")
                    .result,
            );
            quote!(Entry(refused!(#name, #result) as *const ()))
        }
        _ => quote!(Entry(#name as *const ())),
    }
}
