//! The rules that a description must meet once it has been parsed.
//!
//! DXVK trusts its caller, and a guest can send any arguments. So the host never forwards a call by
//! default: each one is refused, or says what checks it, or says why nothing needs to.

use crate::error::Result;
use crate::model::{
    Api, Direction, Family, Handling, Interface, Method, Parameter, Shape, Signature, Struct,
    Unchecked,
};

/// The types that `despina-wire` defines by hand.
const BUILT_IN_TYPES: [&str; 20] = [
    "u8",
    "u16",
    "u32",
    "u64",
    "i32",
    "i64",
    "f32",
    "Bool",
    "HResult",
    "Guid",
    "Handle",
    "EventToken",
    "WideName",
    "str",
    "wstr",
    "count",
    "GpuAddress",
    "CpuDescriptor",
    "GpuDescriptor",
    "PipelineStream",
];

/// Returns the description's first mistake, if it has any.
pub(crate) fn validate(api: &Api) -> Result<()> {
    for structure in &api.structs {
        check_struct(api, structure).map_err(|problem| {
            let message = format!("{} {problem}", structure.name);
            structure.location.error(message)
        })?;
    }
    for union in &api.unions {
        for (arm, _) in &union.arms {
            check_type(api, &arm.element).map_err(|problem| {
                let message = format!("{} {problem}", union.name);
                union.location.error(message)
            })?;
        }
    }
    for interface in &api.interfaces {
        if let Some(com) = &interface.com
            && !api.is_interface(&com.parent)
        {
            let message = format!("there is no interface {}", com.parent);
            return Err(interface.location.error(message));
        }
    }
    for (interface, method) in api.calls() {
        check_method(api, interface, method).map_err(|problem| {
            let message = format!("{}.{} {problem}", interface.name, method.name);
            method.location.error(message)
        })?;
    }
    Ok(())
}

/// The outcome of a rule. An error is a sentence without its subject, which [`validate`] adds.
type Verdict = std::result::Result<(), String>;

fn check_struct(api: &Api, structure: &Struct) -> Verdict {
    check_parameters(api, &structure.fields)?;
    match &structure.union {
        Some(union) => check_reference(&structure.fields, &union.selector),
        None => Ok(()),
    }
}

fn check_method(api: &Api, interface: &Interface, method: &Method) -> Verdict {
    let is_refused = api.refusal(interface, method).is_some();
    let Some(signature) = &method.signature else {
        if is_refused {
            return Ok(());
        }
        return Err(format!(
            "has no parameters, and is not refused. Choose one:\n  \
             to serve it, give its parameters between brackets, as device/idl/api/README.md \
             explains\n  \
             to refuse it, add `{}.{}` to a group in device/idl/api/refused.idl",
            interface.name, method.name
        ));
    };

    check_parameters(api, &signature.parameters)?;
    if let Some(returns) = &signature.returns {
        check_type(api, returns)?;
    }
    if is_refused {
        return Ok(());
    }
    if interface.family() == Family::D3d12 {
        return check_has_handler(signature);
    }
    if matches!(signature.handling, Handling::Recorded | Handling::Ignored) {
        return Err("is `recorded` or `ignored`, which only Direct3D 12's calls can be".to_owned());
    }
    if signature.handling != Handling::Custom {
        check_can_be_forwarded(api, interface, signature)?;
    }
    check_is_guarded(api, signature)
}

/// None of a guest's Direct3D 12 objects is the library's own, so no call is simply forwarded.
fn check_has_handler(signature: &Signature) -> Verdict {
    let is_handled = match signature.handling {
        Handling::Custom | Handling::Ignored => true,
        Handling::Recorded => signature.returns_nothing(),
        Handling::Generated | Handling::Adjusted => false,
    };
    if !is_handled || !signature.requirements.is_empty() || signature.unchecked.is_some() {
        return Err(
            "is Direct3D 12's, so it must be `custom`, `recorded` or `ignored \"reason\"`, with no \
             other check. Or refuse it in device/idl/api/d3d12/refused.idl."
                .to_owned(),
        );
    }
    Ok(())
}

/// Each type must exist, and so must each parameter that another one names.
fn check_parameters(api: &Api, parameters: &[Parameter]) -> Verdict {
    for parameter in parameters {
        check_type(api, &parameter.element)?;
        if let Shape::Counted(other) | Shape::Selected(other) = &parameter.shape {
            check_reference(parameters, other)?;
        }
        if let Direction::NewAs(iid) = &parameter.direction {
            check_reference(parameters, iid)?;
        }
    }
    Ok(())
}

fn check_type(api: &Api, name: &str) -> Verdict {
    let mut constants = api.enums.iter().chain(&api.flags);
    let exists = BUILT_IN_TYPES.contains(&name)
        || api.is_interface(name)
        || api.structure(name).is_some()
        || api.union(name).is_some()
        || constants.any(|set| set.name == name);
    if !exists {
        return Err(format!(
            "uses the unknown type {name}. Declare it in enums.idl or structs.idl, or use one of: \
             {}",
            BUILT_IN_TYPES.join(", ")
        ));
    }
    Ok(())
}

fn check_reference(parameters: &[Parameter], name: &str) -> Verdict {
    if !parameters.iter().any(|parameter| parameter.name == name) {
        return Err(format!("refers to `{name}`, which it does not have"));
    }
    Ok(())
}

fn check_can_be_forwarded(api: &Api, interface: &Interface, signature: &Signature) -> Verdict {
    const CHOICES: &str = "Mark it `custom` and write a handler, or list it in refused.idl.";
    if interface.com.is_none() {
        return Err(format!(
            "is a function, and only methods can be forwarded. {CHOICES}"
        ));
    }
    for parameter in &signature.parameters {
        if !api.can_forward(parameter) {
            return Err(format!(
                "takes `{}`, which cannot be forwarded to DXVK. {CHOICES}",
                parameter.name
            ));
        }
    }
    Ok(())
}

/// A served call has requirements or a handler, or else a reason to have neither.
fn check_is_guarded(api: &Api, signature: &Signature) -> Verdict {
    let has_requirements = !signature.requirements.is_empty();
    if signature.handling == Handling::Adjusted && !has_requirements && signature.returns_nothing()
    {
        return Err(
            "is `adjusted` and returns nothing, so its handler runs only when a `require` \
                    fails. Add one, or mark the call `custom`."
                .to_owned(),
        );
    }

    let is_checked = has_requirements || signature.handling != Handling::Generated;
    match &signature.unchecked {
        None if is_checked => Ok(()),
        None => Err(choices_of_guard(api, signature)),
        Some(_) if is_checked => {
            Err("has a `require` or a handler, so it is not `unchecked`. Remove one.".to_owned())
        }
        Some(reason) => check_reason(api, signature, reason),
    }
}

/// Verifies a reason for `unchecked`, as far as the parameters can show it.
fn check_reason(api: &Api, signature: &Signature, reason: &Unchecked) -> Verdict {
    let (word, counterexample) = match reason {
        Unchecked::NoInputs => ("no_inputs", inputs(signature).next()),
        Unchecked::OnlyObjects => ("only_objects", first_value(api, signature)),
        Unchecked::Because(_) => return Ok(()),
    };
    match counterexample {
        Some(input) => Err(format!(
            "is `unchecked {word}`, but takes `{}` from the guest. So it {}",
            input.name,
            choices_of_guard(api, signature)
        )),
        None => Ok(()),
    }
}

/// Says how to guard a call, with the form of `unchecked` that suits its parameters.
fn choices_of_guard(api: &Api, signature: &Signature) -> String {
    let unchecked = if inputs(signature).next().is_none() {
        "`unchecked no_inputs`, as it takes nothing from the guest"
    } else if first_value(api, signature).is_none() {
        "`unchecked only_objects`, if DXVK is safe with any live objects of the right kinds"
    } else {
        "`unchecked \"reason\"`, if DXVK's source shows that any value is safe"
    };
    format!(
        "would reach DXVK with nothing to check it. Put one of these before its semicolon:\n  \
         `require EXPRESSION`, to fail the call unless its arguments are sound\n  \
         `adjusted`, to correct its arguments in a handler and then forward it\n  \
         `custom`, to run a handler in its place\n  \
         {unchecked}\n\
         Or refuse it in device/idl/api/refused.idl. See device/idl/api/README.md."
    )
}

/// The parameters whose values the guest chooses and DXVK sees. The id of a new object stays with
/// the host.
fn inputs(signature: &Signature) -> impl Iterator<Item = &Parameter> {
    signature
        .parameters
        .iter()
        .filter(|parameter| parameter.is_in_command() && !parameter.is_new())
}

/// The first input that is neither an object nor the IID of an object to return. The host looks
/// those up, and fails the call if it does not know them.
fn first_value<'a>(api: &Api, signature: &'a Signature) -> Option<&'a Parameter> {
    let is_returned_iid = |input: &Parameter| {
        let direction = Direction::NewAs(input.name.clone());
        let mut parameters = signature.parameters.iter();
        parameters.any(|parameter| parameter.direction == direction)
    };
    inputs(signature).find(|input| !api.is_interface(&input.element) && !is_returned_iid(input))
}
