//! Reads the notation into the model.

use crate::model::{
    Api, Com, Constants, Direction, Interface, Method, Parameter, Refusal, Shape, Signature,
    Struct, Union, function_type, method_type,
};
use crate::tokens::Tokens;

pub(crate) fn parse(sources: &[(&str, &str)]) -> Api {
    let mut api = Api::default();
    for (file, text) in sources {
        let tokens = &mut Tokens::new(file, text);
        while !tokens.peek().is_empty() {
            match tokens.name().as_str() {
                "enum" => api.enums.push(constants(tokens)),
                "flags" => api.flags.push(constants(tokens)),
                "struct" => api.structs.push(structure(tokens)),
                "interface" | "library" => api.interfaces.push(interface(tokens)),
                "refuse" => api.refusals.push(refusal(tokens, &api)),
                _ => tokens.fail("expected enum, flags, struct, interface, library or refuse"),
            }
        }
    }
    for (interface, method) in api.calls() {
        let is_decided = method.signature.is_some() || api.refusal(interface, method).is_some();
        assert!(
            is_decided,
            "{}.{} needs a signature, or a place in refused.idl",
            interface.name, method.name
        );
    }
    api
}

fn constants(tokens: &mut Tokens) -> Constants {
    let name = tokens.name();
    let mut next = 0;
    let values = tokens.list("{", "}", |tokens| {
        let name = tokens.name();
        let value = if tokens.accept("=") {
            tokens.number()
        } else {
            next
        };
        next = value + 1;
        (name, value)
    });
    Constants { name, values }
}

fn structure(tokens: &mut Tokens) -> Struct {
    let name = tokens.name();
    let (mut fields, mut union) = (Vec::new(), None);
    tokens.list("{", "}", |tokens| {
        let name = tokens.name();
        tokens.expect(":");
        if tokens.accept("union") {
            let selector = tokens.name();
            let arms = tokens.list("{", "}", |tokens| {
                (tokens.name(), tokens.list("(", ")", Tokens::name))
            });
            union = Some(Union {
                name,
                selector,
                arms,
            });
        } else {
            fields.push(parameter(tokens, name));
        }
    });
    Struct {
        name,
        fields,
        union,
    }
}

fn interface(tokens: &mut Tokens) -> Interface {
    let name = tokens.name();
    let parent = tokens.accept(":").then(|| tokens.name());
    tokens.expect("=");
    let number = tokens.number();
    let com = parent.map(|parent| Com {
        parent,
        guid: tokens.string(),
    });
    let command_type = if com.is_some() {
        method_type
    } else {
        function_type
    };

    let (mut methods, mut likenesses) = (Vec::new(), Vec::new());
    tokens.expect("{");
    for index in 0.. {
        if tokens.accept("}") {
            break;
        }
        let name = tokens.name();
        if tokens.accept("like") {
            likenesses.push((methods.len(), tokens.name()));
        }
        let signature = (tokens.peek() == "(").then(|| signature(tokens));
        tokens.expect(";");
        methods.push(Method {
            name,
            command_type: command_type(number, index),
            signature,
        });
    }
    for (index, name) in likenesses {
        let Some(original) = methods.iter().find(|method| method.name == name) else {
            tokens.fail(&format!("this interface has no method {name}"))
        };
        methods[index].signature = original.signature.clone();
    }
    Interface {
        name,
        number,
        com,
        methods,
    }
}

fn signature(tokens: &mut Tokens) -> Signature {
    let parameters = tokens.list("(", ")", |tokens| {
        let name = tokens.name();
        tokens.expect(":");
        parameter(tokens, name)
    });
    let returns = tokens.accept("->").then(|| tokens.name());
    let (sync, custom, adjusted) = (
        tokens.accept("sync"),
        tokens.accept("custom"),
        tokens.accept("adjusted"),
    );
    let requirements =
        std::iter::from_fn(|| tokens.accept("require").then(|| tokens.expression())).collect();
    Signature {
        parameters,
        returns,
        sync,
        custom,
        adjusted,
        requirements,
    }
}

fn parameter(tokens: &mut Tokens, name: String) -> Parameter {
    let direction = [
        ("out", Direction::Out),
        ("inout", Direction::InOut),
        ("new", Direction::New),
        ("v2", Direction::InSinceV2),
    ]
    .into_iter()
    .find_map(|(word, direction)| tokens.accept(word).then_some(direction))
    .unwrap_or(Direction::In);
    if direction == Direction::New && tokens.accept("as") {
        let direction = Direction::NewAs(tokens.name());
        return Parameter {
            name,
            direction,
            shape: Shape::Value,
            element: "Unknown".to_owned(),
            optional: false,
        };
    }
    let (element, shape) = if tokens.accept("[") {
        let element = tokens.name();
        tokens.expect(";");
        let shape = if tokens.at_number() {
            Shape::Fixed(tokens.number())
        } else {
            Shape::Counted(tokens.name())
        };
        tokens.expect("]");
        (element, shape)
    } else {
        let shape = if tokens.accept("&") {
            Shape::Pointer
        } else {
            Shape::Value
        };
        (tokens.name(), shape)
    };
    Parameter {
        name,
        direction,
        shape,
        element,
        optional: tokens.accept("?"),
    }
}

fn refusal(tokens: &mut Tokens, api: &Api) -> Refusal {
    let (reason, result) = (tokens.string(), tokens.name());
    let (mut methods, mut ranges) = (Vec::new(), Vec::new());
    tokens.list("{", "}", |tokens| {
        let command_type = if tokens.accept("library") {
            function_type
        } else {
            method_type
        };
        let owner = tokens.name();
        if tokens.accept(".") {
            let name = tokens.name();
            if !api
                .calls()
                .any(|(interface, method)| interface.name == owner && method.name == name)
            {
                tokens.fail(&format!("there is no {owner}.{name}"));
            }
            methods.push((owner, name));
        } else {
            tokens.expect("=");
            let first = tokens.number();
            let last = if tokens.accept("..") {
                tokens.number()
            } else {
                first
            };
            ranges.push((owner, command_type(first, 0)..=command_type(last, 0xff)));
        }
    });
    Refusal {
        reason,
        result,
        methods,
        ranges,
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn methods_are_numbered_in_order_and_share_signatures() {
        let api = parse(&[(
            "a",
            "interface A: Unknown = 76 \"g\" { B like C; C(x: u32)\n require x < 3; }",
        )]);
        let methods = &api.interfaces[0].methods;
        assert_eq!(
            [methods[0].command_type, methods[1].command_type],
            [0xff00_4c00, 0xff00_4c01]
        );
        assert_eq!(
            methods[0].signature.as_ref().unwrap().requirements,
            ["x < 3"]
        );
    }

    #[test]
    #[should_panic(expected = "a.idl:3: expected `:`")]
    fn a_mistake_names_its_line() {
        parse(&[("a.idl", "# comment\nstruct A {\n width u32 }")]);
    }

    #[test]
    #[should_panic(expected = "A.B needs a signature")]
    fn a_call_is_either_described_or_refused() {
        parse(&[("a", "library A = 1 { B; }")]);
    }
}
