//! Generates `despina-wire`'s share. The macros that it names, which hold the logic, are in that
//! crate.

use super::{call_path, described, each, snake_case, types};
use crate::model::{Api, Constants, Interface, Method, Shape, Signature, Struct};

pub(super) fn types(api: &Api) -> String {
    let constants =
        |set: &Constants| each(&set.values, |(name, value)| format!("{name} = {value}, "));
    each(&api.enums, |set| {
        format!("open_enum! {{ {} {{ {} }} }}\n", set.name, constants(set))
    }) + &each(&api.flags, |set| {
        format!("open_flags! {{ {} {{ {} }} }}\n", set.name, constants(set))
    }) + &each(&api.structs, |item| structure(api, item))
}

fn structure(api: &Api, structure: &Struct) -> String {
    let name = &structure.name;
    let fields = each(&structure.fields, |field| {
        format!("{}: {}, ", field.name, types::in_command(api, field))
    });
    if let Some(union) = &structure.union {
        let selector = structure
            .fields
            .iter()
            .find(|field| field.name == union.selector)
            .expect("a selector");
        let length = union
            .arms
            .iter()
            .map(|(_, names)| names.len())
            .max()
            .unwrap_or(0);
        let arms = each(&union.arms, |(arm, names)| {
            format!("{}::{arm} => {names:?}, ", selector.element)
        });
        let (range, selector) = (&union.name, &selector.name);
        return format!(
            "view_struct! {{ {name} {{ {fields} }} {range}[{length}] by {selector} {{ {arms} }} }}\n"
        );
    }
    let plain = if types::is_plain(api, name) {
        ", FromBytes, IntoBytes, Immutable"
    } else {
        ""
    };
    let lifetime = if types::borrows(api, name) {
        "<'a>"
    } else {
        ""
    };
    format!(
        "wire_struct! {{ #[derive(Copy{plain})] #[repr(C)] {name}{lifetime} {{ {fields} }} }}\n"
    )
}

/// Lists the interfaces so that the descendants of each directly follow it.
pub(super) fn interfaces(api: &Api) -> String {
    fn family(api: &Api, name: &str, number: u32, guid: &str, ancestors: &str) -> Vec<String> {
        let lineage = format!("{name} {ancestors}");
        let mut lines = Vec::new();
        for child in &api.interfaces {
            if let Some(com) = child.com.as_ref().filter(|com| com.parent == name) {
                lines.extend(family(api, &child.name, child.number, &com.guid, &lineage));
            }
        }
        let (guid, descendants) = (guid.replace('-', "_"), lines.len());
        lines.insert(
            0,
            format!("{name} = {number}, 0x{guid}, {descendants}, [{lineage}];\n"),
        );
        lines
    }
    format!(
        "interfaces! {{\n{}}}\n",
        family(
            api,
            "Unknown",
            1,
            "00000000-0000-0000-c000-000000000046",
            ""
        )
        .concat()
    )
}

pub(super) fn calls(api: &Api) -> String {
    let has_calls = |interface: &&Interface| {
        interface
            .methods
            .iter()
            .any(|method| method.signature.is_some())
    };
    let modules = each(api.interfaces.iter().filter(has_calls), |interface| {
        let calls = each(&interface.methods, |method| {
            method
                .signature
                .as_ref()
                .map(|signature| call(api, interface, method, signature))
                .unwrap_or_default()
        });
        format!(
            "pub mod {} {{\nuse super::*;\n{calls}}}\n",
            snake_case(&interface.name)
        )
    });
    let visits = each(described(api), |(interface, method, _)| {
        format!(
            "{:#x} => Some(visitor.visit::<{}>()),\n",
            method.command_type,
            call_path(interface, method)
        )
    });
    let refusal = |name: &str, refusal: &crate::model::Refusal| {
        format!(
            "Some(Refusal {{ name: {name:?}, reason: {:?}, result: HResult::{} }}),\n",
            refusal.reason, refusal.result
        )
    };
    let refused_methods = each(api.calls(), |(interface, method)| {
        let name = format!("{}.{}", interface.name, method.name);
        let arm = |found| format!("{:#x} => {}", method.command_type, refusal(&name, found));
        api.refusal(interface, method).map(arm).unwrap_or_default()
    });
    let refused_ranges = each(&api.refusals, |found| {
        each(&found.ranges, |(name, range)| {
            format!("{range:#x?} => {}", refusal(name, found))
        })
    });
    format!(
        "{modules}
        /// Shows the visitor the call of this type, if one is described.
        pub fn visit<'a, V: Visitor<'a>>(kind: CommandType, visitor: V) -> Option<V::Output> {{
            match kind.0 {{ {visits} _ => None }}
        }}
        /// Why the host refuses calls of this type, if it does.
        pub fn refusal(kind: CommandType) -> Option<Refusal> {{
            match kind.0 {{ {refused_methods} {refused_ranges} _ => None }}
        }}"
    )
}

fn call(api: &Api, interface: &Interface, method: &Method, signature: &Signature) -> String {
    let name = &method.name;
    let parameters = || signature.parameters.iter();
    let inputs = each(
        parameters().filter(|parameter| parameter.is_in_command()),
        |parameter| {
            format!(
                "{}: {}, ",
                parameter.name,
                types::in_command(api, parameter)
            )
        },
    );
    let has_references = interface.replies_with_references(method);
    let outputs = each(
        parameters().filter(|p| p.is_in_reply() || p.is_new() && has_references),
        |parameter| format!("{}: {}, ", parameter.name, types::in_reply(api, parameter)),
    );
    let new_ids = each(
        parameters().filter(|parameter| parameter.is_new()),
        |parameter| match parameter.shape {
            Shape::Value => format!("each(self.{}.erase());", parameter.name),
            _ => format!(
                "self.{}.iter().for_each(|id| each(id.erase()));",
                parameter.name
            ),
        },
    );
    let result = types::result(signature);
    let (reply, reply_struct) = if outputs.is_empty() {
        (result.to_owned(), String::new())
    } else {
        (
            format!("{name}Reply"),
            format!("reply_struct! {{ {name}Reply {{ result: {result}, {outputs} }} }}"),
        )
    };
    let lifetime = if inputs.contains("'a") { "<'a>" } else { "" };
    let target = if interface.com.is_some() {
        &interface.name
    } else {
        "Unknown"
    };
    let (kind, owner, waits) = (
        method.command_type,
        &interface.name,
        signature.guest_waits() || interface.com.is_none(),
    );
    format!(
        "wire_struct! {{ {name}{lifetime} {{ {inputs} }} }}
        {reply_struct}
        impl<'a> Call<'a> for {name}{lifetime} {{
            const TYPE: CommandType = CommandType({kind:#x});
            const NAME: &'static str = \"{owner}.{name}\";
            const GUEST_WAITS: bool = {waits};
            type Target = interfaces::{target};
            type Reply = {reply};
            fn new_ids(&self, mut each: impl FnMut(ObjectId)) {{ {new_ids} }}
        }}\n"
    )
}
