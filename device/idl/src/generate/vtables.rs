//! Generates a guest's tables of COM methods.
//!
//! A table names its methods without a path. The module that includes it imports all the generated
//! ones with a glob, and each hand-written one by name, which takes precedence.

use super::guest::{c_signature, function_name};
use super::{each, snake_case};
use crate::model::{Api, Interface};

pub(super) fn all(api: &Api) -> String {
    let interfaces = || {
        api.interfaces
            .iter()
            .filter(|interface| interface.com.is_some())
    };
    let tables = each(
        interfaces().filter(|interface| newest(api, interface).name == interface.name),
        |interface| {
            let (name, length) = (
                table_name(interface),
                api.first_slot(interface) + interface.methods.len(),
            );
            format!(
                "static {name}: [Entry; {length}] = [\n{}];\n",
                entries(api, Some(interface))
            )
        },
    );
    let arms = each(interfaces(), |interface| {
        let newest = newest(api, interface);
        format!(
            "Interface::{} => (Interface::{}, &{}),\n",
            interface.name,
            newest.name,
            table_name(newest)
        )
    });
    format!(
        "{tables}
        static UNKNOWN: [Entry; 3] = [{}];
        /// The newest version of an interface, and its table, which serves the older ones too.
        pub(crate) fn vtable(interface: Interface) -> (Interface, &'static [Entry]) {{
            match interface {{ Interface::Unknown => (Interface::Unknown, &UNKNOWN), {arms} }}
        }}\n",
        entries(api, None)
    )
}

fn table_name(interface: &Interface) -> String {
    snake_case(&interface.name).to_uppercase()
}

/// Follows an interface's versions, such as `Device` to `Device5`, while only one of its children
/// adds methods.
fn newest<'a>(api: &'a Api, interface: &'a Interface) -> &'a Interface {
    let extends = |child: &&Interface| {
        !child.methods.is_empty()
            && child
                .com
                .as_ref()
                .is_some_and(|com| com.parent == interface.name)
    };
    match api.interfaces.iter().filter(extends).collect::<Vec<_>>()[..] {
        [only] => newest(api, only),
        _ => interface,
    }
}

/// `None` stands for `IUnknown`.
fn entries(api: &Api, interface: Option<&Interface>) -> String {
    let Some(interface) = interface else {
        return each(["query_interface", "add_ref", "release"], |name| {
            format!("Entry(unknown_{name} as *const ()),\n")
        });
    };
    let parent = interface
        .com
        .as_ref()
        .and_then(|com| api.interface(&com.parent));
    let own = each(&interface.methods, |method| {
        let name = function_name(interface, method);
        // The cast checks a hand-written method against the description. That of a refused call may
        // lack parameters.
        match method
            .signature
            .as_ref()
            .filter(|_| api.refusal(interface, method).is_none())
        {
            Some(signature) => {
                format!(
                    "Entry({name} as unsafe extern \"system\" fn{} as *const ()),\n",
                    c_signature(api, signature)
                )
            }
            None => format!("Entry({name} as *const ()),\n"),
        }
    });
    entries(api, parent) + &own
}
