//! Generates the code that checks a decoded call and passes it on to DXVK.
//!
//! The helpers that it names are in `despina-neptune`'s `calls::arguments`, and the functions that
//! requirements name are in its `calls::checks`.

use super::{call_path, described, each, snake_case, types};
use crate::model::{Api, Direction, Interface, Method, Parameter, Shape, Signature};

/// What one parameter adds to each stage of a call.
#[derive(Default)]
struct Stages {
    /// Binds its name to a checked value, which requirements can then use.
    bind: String,
    /// Runs once the requirements hold, so it may rely on their limits.
    prepare: String,
    argument: String,
    /// Takes over the objects that the call returned.
    adopt: String,
    reply: String,
}

pub(super) fn all(api: &Api) -> String {
    let can_pass = |p: &Parameter| {
        !matches!(p.element.as_str(), "Handle" | "EventToken" | "wstr")
            && p.direction != Direction::InSinceV2
            && (p.element == "str" || !types::borrows(api, &p.element))
    };
    let forwardable = described(api).filter(|(interface, method, signature)| {
        interface.com.is_some()
            && api.refusal(interface, method).is_none()
            && signature.parameters.iter().all(can_pass)
    });
    each(forwardable, |(interface, method, signature)| {
        forward(api, interface, method, signature)
    })
}

fn forward(api: &Api, interface: &Interface, method: &Method, signature: &Signature) -> String {
    let naming = if interface.replies_with_references(method) {
        "Naming::Reported"
    } else {
        "Naming::AsOffered"
    };
    let stages: Vec<Stages> = signature
        .parameters
        .iter()
        .map(|p| stages(api, signature, p, naming))
        .collect();
    let stage = |pick: fn(&Stages) -> &String| each(&stages, |stages| pick(stages).clone());
    let (bind, prepare, adopt) = (
        stage(|s| &s.bind),
        stage(|s| &s.prepare),
        stage(|s| &s.adopt),
    );
    let arguments = each(&stages, |stages| format!("{}, ", stages.argument));
    let requirements = each(&signature.requirements, |rule| {
        format!("require({rule}, {rule:?})?;\n")
    });
    let (path, function, owner) = (
        call_path(interface, method),
        snake_case(&method.name),
        &interface.name,
    );
    let is_in_reply = |p: &Parameter| !p.is_new() || interface.replies_with_references(method);
    let outputs = each(
        stages
            .iter()
            .zip(&signature.parameters)
            .filter(|(_, p)| is_in_reply(p)),
        |(s, _)| s.reply.clone(),
    );
    let reply = match outputs.as_str() {
        "" => "result.into()".to_owned(),
        _ => format!("calls::{path}Reply {{ result: result.into(), {outputs} }}"),
    };
    let borrows = signature
        .parameters
        .iter()
        .any(|p| p.is_in_command() && types::in_command(api, p).contains("'a"));
    let lifetime = if borrows { "<'a>" } else { "" };
    format!(
        "impl<'a> Forward<'a> for calls::{path}{lifetime} {{
            #[inline(always)]
            fn forward(&self, session: &mut Session, target: ObjectId) -> Result<Self::Reply, Fault> {{
                let this = session.objects.target::<interfaces::{owner}>(target)?;
                {bind}{requirements}{prepare}
                // SAFETY: objects are live, of the right interface and of one device; each pointer
                // is null where that is allowed, or covers the count passed with it; and the call's
                // requirements hold.
                let mut result = unsafe {{ this.{function}({arguments}) }};
                {adopt}
                Ok({reply})
            }}
        }}\n"
    )
}

fn stages(api: &Api, signature: &Signature, parameter: &Parameter, naming: &str) -> Stages {
    match &parameter.direction {
        Direction::In if api.is_interface(&parameter.element) => input_objects(parameter),
        Direction::In | Direction::InSinceV2 => input(parameter),
        Direction::Out | Direction::InOut => output(parameter),
        Direction::New | Direction::NewAs(_) => new_objects(signature, parameter, naming),
    }
}

fn input_objects(
    Parameter {
        name,
        shape,
        optional,
        ..
    }: &Parameter,
) -> Stages {
    if let Shape::Counted(count) = shape {
        let prepare = format!(
            "let mut list = ObjectList::new(); let {name} = list.fill(&this, self.{name}, {count}, {name:?})?;\n"
        );
        return Stages {
            prepare,
            argument: name.clone(),
            ..Stages::default()
        };
    }
    let (bind, argument) = match optional {
        true => (
            format!("let {name} = this.optional_sibling(self.{name})?;\n"),
            format!("object_or_null({name})"),
        ),
        false => (
            format!("let {name} = this.sibling(self.{name})?;\n"),
            format!("{name}.as_raw()"),
        ),
    };
    Stages {
        bind,
        argument,
        ..Stages::default()
    }
}

fn input(
    Parameter {
        name,
        shape,
        element,
        optional,
        ..
    }: &Parameter,
) -> Stages {
    let (value, argument) = match (shape, element.as_str(), optional) {
        (Shape::Value, "count", _) => ("()".to_owned(), "std::ptr::null()".to_owned()),
        (Shape::Value, "str", _) => (format!("c_string(self.{name})"), format!("{name}.as_ptr()")),
        (Shape::Value, ..) => (format!("self.{name}"), name.clone()),
        (Shape::Pointer, _, true) => (
            format!("self.{name}.as_ref()"),
            format!("value_or_null({name})"),
        ),
        (Shape::Pointer, _, false) => (
            format!("present(self.{name}.as_ref(), {name:?})?"),
            name.clone(),
        ),
        (Shape::Fixed(_), _, true) => (
            format!("self.{name}.0.as_ref()"),
            format!("value_or_null({name}).cast()"),
        ),
        (Shape::Fixed(_), _, false) => (format!("&self.{name}"), format!("{name}.as_ptr()")),
        (Shape::Counted(count), ..) => (
            format!("counted(&self.{name}, self.{count}, {optional}, {name:?})?"),
            format!("array_or_null({name})"),
        ),
    };
    Stages {
        bind: format!("let {name} = {value};\n"),
        argument,
        ..Stages::default()
    }
}

fn output(
    Parameter {
        name,
        direction,
        shape,
        element,
        optional,
    }: &Parameter,
) -> Stages {
    let mut stages = Stages::default();
    let reply = match (shape, direction) {
        (Shape::Counted(count), _) => {
            stages.prepare =
                format!("let mut {name} = output_array::<{element}>({count}, {name:?})?;\n");
            if *direction == Direction::InOut {
                stages.prepare += &format!("prefill(&mut {name}, &self.{name});\n");
            }
            stages.argument = format!("output_or_null(&mut {name})");
            // The count is read again: an in/out one now says how much was written.
            format!("written({name}, {count}).into()")
        }
        (Shape::Fixed(length), _) => {
            stages.prepare = format!("let mut {name} = [{element}::default(); {length}];\n");
            stages.argument = format!("{name}.as_mut_ptr()");
            name.clone()
        }
        (_, Direction::InOut) => {
            stages.bind = format!("let mut {name} = self.{name};\n");
            if !optional {
                stages.bind += &format!("present({name}, {name:?})?;\n");
            }
            stages.argument = format!("in_out(&mut {name})");
            name.clone()
        }
        _ => {
            stages.prepare = format!("let mut {name} = {element}::default();\n");
            stages.argument = format!("&mut {name}");
            format!("Present({name})")
        }
    };
    Stages {
        reply: if reply == *name {
            format!("{name}, ")
        } else {
            format!("{name}: {reply}, ")
        },
        ..stages
    }
}

fn new_objects(signature: &Signature, parameter: &Parameter, naming: &str) -> Stages {
    let Parameter {
        name,
        direction,
        shape,
        element,
        optional,
    } = parameter;
    let mut prepare = match shape {
        Shape::Counted(count) => format!("let mut {name} = Returned::many({count}, {name:?})?;\n"),
        _ => format!("let mut {name} = Returned::one();\n"),
    };
    prepare += &match direction {
        Direction::NewAs(iid) => format!("let {name}_interface = known_interface({iid})?;\n"),
        _ => format!("let {name}_interface = Interface::{element};\n"),
    };
    let adopt = if *shape == Shape::Value {
        "adopt"
    } else {
        "adopt_all"
    };
    let mut adopt = format!(
        "// SAFETY: the call stored null, or a new reference to that interface.
        let {name} = unsafe {{ {name}.{adopt}(session, target, self.{name}, {name}_interface, {naming}) }};\n"
    );
    if *optional && signature.returns.as_deref() == Some("HResult") {
        adopt += &format!("result = only_validated(result, self.{name});\n");
    }
    let reply = format!("{name}: SinceV2({name}), ");
    Stages {
        prepare,
        argument: format!("{name}.storage()"),
        adopt,
        reply,
        ..Stages::default()
    }
}
