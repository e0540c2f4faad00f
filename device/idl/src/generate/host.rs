//! Generates the host's bindings to DXVK's methods, and the table from command types to handlers.

use super::{call_path, described, each, snake_case, types};
use crate::model::{Api, Direction};

/// An unsafe method on `Ref` for each described call, and the slot of each other one.
pub(super) fn methods(api: &Api) -> String {
    each(&api.interfaces, |interface| {
        let Some(com) = &interface.com else {
            return String::new();
        };
        let methods = each(
            interface.methods.iter().zip(api.first_slot(interface)..),
            |(method, slot)| {
                let name = snake_case(&method.name);
                let Some(signature) = &method.signature else {
                    return format!(
                        "pub(crate) const {}_SLOT: usize = {slot};\n",
                        name.to_uppercase()
                    );
                };
                let parameters = signature
                    .parameters
                    .iter()
                    .filter(|p| p.direction != Direction::InSinceV2);
                let declared = each(parameters, |p| {
                    format!("{}: {}, ", p.name, types::in_c(api, p))
                });
                let returns = signature.returns.as_deref().unwrap_or("()");
                format!(
                    "com_method! {{ {slot} => pub(crate) fn {name}({declared}) -> {returns} }}\n"
                )
            },
        );
        let (name, parent) = (&interface.name, &com.parent);
        format!("impl Ref<'_, interfaces::{name}> {{\n{methods}}}\ninherits!({name}: {parent});\n")
    })
}

pub(super) fn dispatch(api: &Api) -> String {
    let arms = each(described(api), |(interface, method, signature)| {
        let way = match (
            api.refusal(interface, method),
            signature.custom || signature.adjusted,
        ) {
            (Some(_), _) => "refuse",
            (None, true) => "handle",
            (None, false) => "forward",
        };
        format!(
            "{:#x} => {way}::<calls::{}>(session, path, (object, flags), body),\n",
            method.command_type,
            call_path(interface, method)
        )
    });
    format!(
        "pub(crate) fn dispatch(session: &mut Session, path: &mut Path, command: Command<'_>) -> Result<(), Stop> {{
            let Command {{ header: Header {{ kind, flags, object, .. }}, body }} = command;
            match kind.0 {{ {arms} _ => undescribed(session, path, kind, flags) }}
        }}\n"
    )
}

/// The table for those calls alone that return nothing and are only passed on, which have no effect
/// if they fail. An `adjusted` call is among them, and reaches its handler only by failing here.
pub(super) fn dispatch_plain(api: &Api) -> String {
    let plain = described(api).filter(|(interface, method, signature)| {
        let returns_nothing = signature.returns.is_none()
            && signature
                .parameters
                .iter()
                .all(|p| p.direction == Direction::In);
        returns_nothing && !signature.custom && api.refusal(interface, method).is_none()
    });
    let arms = each(plain, |(interface, method, _)| {
        let (kind, call) = (method.command_type, call_path(interface, method));
        format!(
            "{kind:#x} => try_plainly::<calls::{call}>(session, command.header.object, command.body),\n"
        )
    });
    format!(
        "#[inline(always)]
        pub(crate) fn dispatch_plain(session: &mut Session, command: Command<'_>) -> bool {{
            match command.header.kind.0 {{ {arms} _ => false }}
        }}\n"
    )
}
