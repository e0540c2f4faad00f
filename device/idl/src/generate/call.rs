//! A method that has a signature, with the facts about it that several generators need.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::syntax::{hex, ident, lifetime_if, snake_case};
use super::types;
use crate::model::{Api, Family, Interface, Method, Parameter, Signature};

/// A method that has a signature, and so a struct in `despina-wire`.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) api: &'a Api,
    pub(super) interface: &'a Interface,
    pub(super) method: &'a Method,
    pub(super) signature: &'a Signature,
}

impl<'a> Call<'a> {
    /// The calls of every interface and library.
    pub(super) fn all(api: &'a Api) -> impl Iterator<Item = Self> {
        api.interfaces
            .iter()
            .flat_map(|interface| Self::of_interface(api, interface))
    }

    /// The calls of one API.
    pub(super) fn of_family(api: &'a Api, family: Family) -> impl Iterator<Item = Self> {
        Self::all(api).filter(move |call| call.interface.family() == family)
    }

    pub(super) fn of_interface(
        api: &'a Api,
        interface: &'a Interface,
    ) -> impl Iterator<Item = Self> {
        interface.methods.iter().filter_map(move |method| {
            Some(Self {
                api,
                interface,
                method,
                signature: method.signature.as_ref()?,
            })
        })
    }

    pub(super) fn parameters(self) -> impl Iterator<Item = &'a Parameter> {
        self.signature.parameters.iter()
    }

    pub(super) fn command_type(self) -> TokenStream {
        hex(self.method.command_type)
    }

    /// Whether the call is made on an object, unlike a library's function.
    pub(super) fn is_method(self) -> bool {
        self.interface.com.is_some()
    }

    pub(super) fn is_on_context(self) -> bool {
        self.interface.name.starts_with("DeviceContext")
    }

    pub(super) fn is_refused(self) -> bool {
        self.api.refusal(self.interface, self.method).is_some()
    }

    pub(super) fn replies_with_references(self) -> bool {
        self.interface.replies_with_references(self.method)
    }

    /// Whether the reply has a field for this parameter.
    pub(super) fn replies_with(self, parameter: &Parameter) -> bool {
        parameter.is_in_reply() || (parameter.is_new() && self.replies_with_references())
    }

    /// Whether the reply is a struct. Otherwise it is only the return value.
    pub(super) fn has_reply_struct(self) -> bool {
        self.parameters()
            .any(|parameter| self.replies_with(parameter))
    }

    /// The path of the call's struct below `calls`, such as `device_context::Draw`.
    pub(super) fn path(self) -> TokenStream {
        let module = ident(&snake_case(&self.interface.name));
        let name = ident(&self.method.name);
        quote!(#module::#name)
    }

    /// The path of the reply's struct below `calls`.
    pub(super) fn reply_path(self) -> TokenStream {
        let module = ident(&snake_case(&self.interface.name));
        let name = format_ident!("{}Reply", self.method.name);
        quote!(#module::#name)
    }

    /// The generic parameters of the call's struct.
    pub(super) fn generics(self) -> TokenStream {
        let borrows = self.parameters().any(|parameter| {
            parameter.is_in_command() && types::borrows_from_command(self.api, parameter)
        });
        lifetime_if(borrows)
    }
}
