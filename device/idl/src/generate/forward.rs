//! Generates the host's code that checks a decoded call and forwards it to DXVK.
//!
//! The helpers that it names are in the renderer's `calls::arguments` and `calls::returned`, and
//! the functions that requirements name are in its `calls::checks`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::call::Call;
use super::syntax::{ident, number, snake_case, tokens};
use crate::model::{Api, Direction, Family, Parameter, Shape};

/// What one parameter adds to each step of a call, in the order of the steps.
#[derive(Default)]
struct Steps {
    /// Binds the parameter's name to a checked value, which requirements can then use.
    bind: TokenStream,
    /// Runs once the requirements hold, and so may rely on their limits.
    prepare: TokenStream,
    /// The expression that DXVK is given.
    argument: TokenStream,
    /// Takes over the objects that the call returned.
    adopt: TokenStream,
    /// The parameter's field in the reply.
    reply_field: TokenStream,
}

/// An `impl Forward` for each served method whose parameters allow one. A `custom` call gets one
/// too, which its handler may use.
pub(super) fn implementations(api: &Api) -> TokenStream {
    let can_be_forwarded = |call: &Call| {
        call.is_method() && !call.is_refused() && call.parameters().all(|it| api.can_forward(it))
    };
    Call::of_family(api, Family::D3d11)
        .filter(can_be_forwarded)
        .map(implementation)
        .collect()
}

fn implementation(call: Call) -> TokenStream {
    let steps: Vec<Steps> = call
        .parameters()
        .map(|parameter| steps(call, parameter))
        .collect();
    let bind = steps.iter().map(|steps| &steps.bind);
    let prepare = steps.iter().map(|steps| &steps.prepare);
    let arguments = steps.iter().map(|steps| &steps.argument);
    let adopt = steps.iter().map(|steps| &steps.adopt);
    let reply_fields = steps.iter().map(|steps| &steps.reply_field);

    // The log quotes a requirement that fails.
    let requirement_texts = &call.signature.requirements;
    let requirements = requirement_texts.iter().map(|text| tokens(text));

    let reply = if call.has_reply_struct() {
        let reply_path = call.reply_path();
        quote!(calls::#reply_path { result: result.into(), #(#reply_fields)* })
    } else {
        quote!(result.into())
    };

    let path = call.path();
    let generics = call.generics();
    let interface = ident(&call.interface.name);
    let binding = ident(&snake_case(&call.method.name));
    let safety = " SAFETY: objects are live, of the right interface and of one device; each \
                  pointer is null where that is allowed, or covers the count passed with it; and \
                  the call's requirements hold.";
    quote! {
        impl<'a> Forward<'a> for calls::#path #generics {
            #[inline(always)]
            fn forward(
                &self,
                executor: &mut Executor,
                target: ObjectId,
            ) -> Result<Self::Reply, CallError> {
                let this = executor.objects.target::<interfaces::#interface>(target)?;
                #(#bind)*
                #(require(#requirements, #requirement_texts)?;)*
                #(#prepare)*
                #[doc = #safety]
                let mut result = unsafe { this.#binding(#(#arguments),*) };
                #(#adopt)*
                Ok(#reply)
            }
        }
    }
}

fn steps(call: Call, parameter: &Parameter) -> Steps {
    match parameter.direction {
        Direction::In if call.api.is_interface(&parameter.element) => input_objects(parameter),
        Direction::In | Direction::InSinceV2 => input_values(parameter),
        Direction::Out | Direction::InOut => output_values(parameter),
        Direction::New | Direction::NewAs(_) => new_objects(call, parameter),
    }
}

/// Objects are looked up by their ids, and must belong to the same device as the call's target.
fn input_objects(parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let label = &parameter.name;
    match &parameter.shape {
        Shape::Counted(count) => {
            let count = ident(count);
            Steps {
                prepare: quote! {
                    let mut list = ObjectList::new();
                    let #name = list.fill(&this, self.#name, #count, #label)?;
                },
                argument: quote!(#name),
                ..Steps::default()
            }
        }
        _ if parameter.optional => Steps {
            bind: quote!(let #name = this.optional_argument(self.#name)?;),
            argument: quote!(object_or_null(#name)),
            ..Steps::default()
        },
        _ => Steps {
            bind: quote!(let #name = this.argument(self.#name)?;),
            argument: quote!(#name.as_raw()),
            ..Steps::default()
        },
    }
}

fn input_values(parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let label = &parameter.name;
    let optional = parameter.optional;
    let steps = |value: TokenStream, argument: TokenStream| Steps {
        bind: quote!(let #name = #value;),
        argument,
        ..Steps::default()
    };
    match &parameter.shape {
        Shape::Value | Shape::Selected(_) => match parameter.element.as_str() {
            "count" => steps(quote!(()), quote!(std::ptr::null())),
            "str" => steps(quote!(c_string(self.#name)), quote!(#name.as_ptr())),
            _ => steps(quote!(self.#name), quote!(#name)),
        },
        Shape::Pointer if optional => {
            steps(quote!(self.#name.as_ref()), quote!(value_or_null(#name)))
        }
        Shape::Pointer => steps(quote!(present(self.#name.as_ref(), #label)?), quote!(#name)),
        Shape::Fixed(_) if optional => steps(
            quote!(self.#name.0.as_ref()),
            quote!(value_or_null(#name).cast()),
        ),
        Shape::Fixed(_) => steps(quote!(&self.#name), quote!(#name.as_ptr())),
        Shape::Counted(count) => {
            let count = ident(count);
            steps(
                quote!(counted(&self.#name, self.#count, #optional, #label)?),
                quote!(array_or_null(#name)),
            )
        }
    }
}

/// The host makes room for each output, so DXVK never writes to the guest's memory.
fn output_values(parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let label = &parameter.name;
    let element = ident(&parameter.element);
    let is_also_input = parameter.direction == Direction::InOut;
    match &parameter.shape {
        Shape::Counted(count) => {
            let count = ident(count);
            let mut prepare = quote!(let mut #name = output_array::<#element>(#count, #label)?;);
            if is_also_input {
                prepare.extend(quote!(prefill(&mut #name, &self.#name);));
            }
            Steps {
                prepare,
                argument: quote!(output_or_null(&mut #name)),
                // The count is read again, as an `inout` one now says how much was written.
                reply_field: quote!(#name: written(#name, #count).into(),),
                ..Steps::default()
            }
        }
        Shape::Fixed(length) => {
            let length = number(*length);
            Steps {
                prepare: quote!(let mut #name = [#element::default(); #length];),
                argument: quote!(#name.as_mut_ptr()),
                reply_field: quote!(#name,),
                ..Steps::default()
            }
        }
        _ if is_also_input => {
            let mut bind = quote!(let mut #name = self.#name;);
            if !parameter.optional {
                bind.extend(quote!(present(#name, #label)?;));
            }
            Steps {
                bind,
                argument: quote!(in_out(&mut #name)),
                reply_field: quote!(#name,),
                ..Steps::default()
            }
        }
        _ => Steps {
            prepare: quote!(let mut #name = #element::default();),
            argument: quote!(&mut #name),
            reply_field: quote!(#name: Present(#name),),
            ..Steps::default()
        },
    }
}

/// The objects that a call returns are entered in the table under the ids that the guest offered.
fn new_objects(call: Call, parameter: &Parameter) -> Steps {
    let name = ident(&parameter.name);
    let label = &parameter.name;
    let name_interface = format_ident!("{name}_interface");

    let mut storage = quote!(Returned::one());
    let mut adopt_method = quote!(adopt);
    if let Shape::Counted(count) = &parameter.shape {
        let count = ident(count);
        storage = quote!(Returned::many(#count, #label)?);
        adopt_method = quote!(adopt_all);
    }
    let interface = if let Direction::NewAs(iid) = &parameter.direction {
        let iid = ident(iid);
        quote!(known_interface(#iid)?)
    } else {
        let element = ident(&parameter.element);
        quote!(Interface::#element)
    };

    let mut naming = quote!(Naming::AsOffered);
    let mut reply_field = quote!();
    if call.replies_with_references() {
        naming = quote!(Naming::Reported);
        reply_field = quote!(#name: SinceV2(#name),);
    }

    let mut adopt = quote! {
        /// SAFETY: the call stored null, or a new reference to that interface.
        let #name = unsafe {
            #name.#adopt_method(executor, target, self.#name, #name_interface, #naming)
        };
    };
    if parameter.optional && call.signature.returns.as_deref() == Some("HResult") {
        adopt.extend(quote!(result = only_validated(result, self.#name);));
    }
    Steps {
        bind: quote!(),
        prepare: quote! {
            let mut #name = #storage;
            let #name_interface = #interface;
        },
        argument: quote!(#name.storage()),
        adopt,
        reply_field,
    }
}
