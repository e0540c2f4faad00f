//! Generates the C forms of the structures that hold pointers or tagged unions, and the conversions
//! between those and the decoded forms.

use proc_macro2::TokenStream;
use quote::quote;

use super::syntax::{camel_case, ident, lifetime_if, number};
use super::types;
use crate::model::{Api, Parameter, Shape, Struct, TaggedUnion};

fn structs(api: &Api) -> impl Iterator<Item = &Struct> {
    api.structs.iter().filter(|item| api.has_c_form(&item.name))
}

/// The decoded type, by its path from the module that has the C forms in scope as `c`.
fn decoded_type(api: &Api, name: &str) -> TokenStream {
    let generics = lifetime_if(types::has_lifetime(api, name));
    let name = ident(name);
    quote!(decoded::#name #generics)
}

/// Only its user knows which pointer stands for an object, so such a type has no `ToC`.
fn holds_objects(api: &Api, name: &str) -> bool {
    api.contains(name, &|member| api.is_interface(&member.element))
}

/// For `despina-wire`: each C form, with an `impl ToC` if it can have one.
pub(super) fn definitions(api: &Api) -> TokenStream {
    let mut items = TokenStream::new();
    for item in structs(api) {
        let name = ident(&item.name);
        let fields = item.fields.iter().map(|field| declaration(api, field));
        items.extend(quote! {
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct #name { #(#fields,)* }
        });
        if !holds_objects(api, &item.name) {
            items.extend(struct_to_c(api, item));
        }
    }
    for item in &api.unions {
        let name = ident(&item.name);
        let arms = item.arms.iter().map(|(arm, _)| declaration(api, arm));
        items.extend(quote! {
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub union #name { #(#arms,)* pub none: () }
        });
        if !holds_objects(api, &item.name) {
            items.extend(union_to_c(api, item));
        }
    }
    items
}

fn declaration(api: &Api, member: &Parameter) -> TokenStream {
    let name = ident(&member.name);
    let element = ident(&member.element);
    let element = match member.element.as_str() {
        "str" => quote!(*const c_char),
        other if api.is_interface(other) => quote!(*mut c_void),
        _ => quote!(#element),
    };
    match member.shape {
        Shape::Counted(_) => quote!(pub #name: *const #element),
        Shape::Fixed(length) => {
            let length = number(length);
            quote!(pub #name: [#element; #length])
        }
        _ => quote!(pub #name: #element),
    }
}

fn impl_to_c(api: &Api, name: &str, body: TokenStream) -> TokenStream {
    let generics = lifetime_if(types::has_lifetime(api, name));
    let decoded = decoded_type(api, name);
    let name = ident(name);
    quote! {
        impl #generics ToC for #decoded {
            type C = #name;

            fn to_c(&self, arena: &mut Arena) -> #name { #body }
        }
    }
}

/// `place` names a member's decoded value.
fn member_to_c(api: &Api, member: &Parameter, place: TokenStream) -> TokenStream {
    let has_c_form = api.has_c_form(&member.element) || member.element == "str";
    match member.shape {
        Shape::Counted(_) if has_c_form => quote!(arena.convert_all(&#place)),
        Shape::Counted(_) => quote!(arena.keep(#place.to_vec())),
        _ if has_c_form => quote!(#place.to_c(arena)),
        _ => place,
    }
}

/// A count never says more than its array has.
fn struct_to_c(api: &Api, item: &Struct) -> TokenStream {
    let fields = item.fields.iter().map(|field| {
        let name = ident(&field.name);
        let counted_by_it = Shape::Counted(field.name.clone());
        if let Some(array) = item.fields.iter().find(|it| it.shape == counted_by_it) {
            let array = ident(&array.name);
            return quote!(#name: at_most(self.#name, self.#array.len()));
        }
        let value = member_to_c(api, field, quote!(self.#name));
        quote!(#name: #value)
    });
    let name = ident(&item.name);
    impl_to_c(api, &item.name, quote!(#name { #(#fields,)* }))
}

fn union_to_c(api: &Api, item: &TaggedUnion) -> TokenStream {
    let name = ident(&item.name);
    let arms = item.arms.iter().map(|(arm, _)| {
        let variant = camel_case(&arm.name);
        let field = ident(&arm.name);
        let value = member_to_c(api, arm, quote!((*value)));
        quote!(Self::#variant(value) => #name { #field: #value })
    });
    let body = quote!(match self { #(#arms,)* Self::None => #name { none: () } });
    impl_to_c(api, &item.name, body)
}

/// For the Wine libraries: an `impl FromC` for each structure, and an `impl SelectFromC` for each
/// union.
pub(super) fn readers(api: &Api) -> TokenStream {
    let mut items = TokenStream::new();
    for item in structs(api) {
        let name = ident(&item.name);
        let decoded = decoded_type(api, &item.name);
        let fields = item.fields.iter().map(|field| {
            let name = ident(&field.name);
            let value = member_from_c(api, field);
            quote!(#name: #value)
        });
        items.extend(quote! {
            impl FromC for c::#name {
                type Decoded<'a> = #decoded;

                unsafe fn decode<'a>(&self) -> Self::Decoded<'a> {
                    unsafe { decoded::#name { #(#fields,)* } }
                }
            }
        });
    }
    for item in &api.unions {
        let name = ident(&item.name);
        let decoded = decoded_type(api, &item.name);
        let selector = ident(&item.selector);
        let arms = item.arms.iter().map(|(arm, values)| {
            let variant = camel_case(&arm.name);
            let value = member_from_c(api, arm);
            let pattern = types::selecting_pattern(item, values);
            quote!(#pattern => decoded::#name::#variant(#value))
        });
        items.extend(quote! {
            impl SelectFromC for c::#name {
                type Selector = #selector;
                type Decoded<'a> = #decoded;

                unsafe fn select<'a>(&self, selector: #selector) -> Self::Decoded<'a> {
                    unsafe { match selector { #(#arms,)* _ => decoded::#name::None } }
                }
            }
        });
    }
    items
}

fn member_from_c(api: &Api, member: &Parameter) -> TokenStream {
    let name = ident(&member.name);
    let element = member.element.as_str();
    match &member.shape {
        Shape::Selected(selector) => {
            let selector = ident(selector);
            quote!(self.#name.select(self.#selector))
        }
        Shape::Counted(count) => {
            let count = ident(count);
            array_from_c(api, element, quote!(array(self.#name, self.#count)))
        }
        _ if element == "str" => quote!(text(self.#name)),
        _ if api.is_interface(element) => quote!(id_of_raw(self.#name)),
        _ if api.has_c_form(element) => quote!(self.#name.decode()),
        _ => quote!(self.#name),
    }
}

/// Turns an expression for a slice of C's elements into one for the decoded array.
pub(super) fn array_from_c(api: &Api, element: &str, slice: TokenStream) -> TokenStream {
    if element == "u8" {
        quote!(Blob(#slice))
    } else if types::is_plain(api, element) {
        slice
    } else if api.has_c_form(element) {
        quote!(#slice.iter().map(|element| element.decode()).collect())
    } else {
        quote!(#slice.to_vec())
    }
}
