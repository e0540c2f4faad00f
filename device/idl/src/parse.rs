//! Reads the notation into the model, with a function for each kind of declaration.

use std::ops::RangeInclusive;

use crate::error::Result;
use crate::model::{
    Api, Com, Constants, Direction, Handling, Interface, LAST_METHOD_INDEX, Method, Parameter,
    Refusal, Shape, Signature, Struct, TaggedUnion, Unchecked, Union, function_type, method_type,
};
use crate::tokens::Tokens;

/// Adds a file's declarations to `api`.
pub(crate) fn parse_file(name: &'static str, text: &str, api: &mut Api) -> Result<()> {
    let tokens = &mut Tokens::new(name, text);
    while !tokens.is_at_end() {
        if tokens.accept("enum") {
            api.enums.push(constants(tokens)?);
        } else if tokens.accept("flags") {
            api.flags.push(constants(tokens)?);
        } else if tokens.accept("struct") {
            api.structs.push(structure(tokens)?);
        } else if tokens.accept("union") {
            api.unions.push(tagged_union(tokens)?);
        } else if tokens.accept("interface") || tokens.accept("library") {
            api.interfaces.push(interface(tokens)?);
        } else if tokens.accept("refuse") {
            refusal(tokens, api)?;
        } else {
            return Err(
                tokens.unexpected("enum, flags, struct, union, interface, library or refuse")
            );
        }
    }
    Ok(())
}

/// Reads `Name { A = 1, B }`.
fn constants(tokens: &mut Tokens) -> Result<Constants> {
    let location = tokens.location();
    let name = tokens.name()?;
    let mut next_value = 0;
    let values = tokens.list("{", "}", |tokens| {
        let name = tokens.name()?;
        let value = if tokens.accept("=") {
            tokens.number()?
        } else {
            next_value
        };
        next_value = value.wrapping_add(1);
        Ok((name, value))
    })?;
    Ok(Constants {
        name,
        values,
        location,
    })
}

/// Reads `Name { field: Type, field: union selector { ARM(a, b) } }`.
fn structure(tokens: &mut Tokens) -> Result<Struct> {
    let mut structure = Struct {
        location: tokens.location(),
        name: tokens.name()?,
        fields: Vec::new(),
        union: None,
    };
    tokens.list("{", "}", |tokens| {
        let name = tokens.name()?;
        tokens.expect(":")?;
        if tokens.accept("union") {
            structure.union = Some(union(tokens, name)?);
        } else {
            structure.fields.push(parameter(tokens, name)?);
        }
        Ok(())
    })?;
    Ok(structure)
}

fn union(tokens: &mut Tokens, name: String) -> Result<Union> {
    let selector = tokens.name()?;
    let arms = tokens.list("{", "}", |tokens| {
        let arm = tokens.name()?;
        let numbers = tokens.list("(", ")", Tokens::name)?;
        Ok((arm, numbers))
    })?;
    Ok(Union {
        name,
        selector,
        arms,
    })
}

/// Reads `Name: SelectorType { arm: Type if A | B, arm: Type }`.
fn tagged_union(tokens: &mut Tokens) -> Result<TaggedUnion> {
    let location = tokens.location();
    let name = tokens.name()?;
    tokens.expect(":")?;
    let selector = tokens.name()?;
    let arms = tokens.list("{", "}", |tokens| {
        let name = tokens.name()?;
        tokens.expect(":")?;
        let arm = parameter(tokens, name)?;
        let mut values = Vec::new();
        while tokens.accept("if") || tokens.accept("|") {
            values.push(tokens.name()?);
        }
        Ok((arm, values))
    })?;
    Ok(TaggedUnion {
        name,
        selector,
        arms,
        location,
    })
}

/// Reads `Name: Parent = 76 "iid" { methods }`. A library has neither a parent nor an IID.
fn interface(tokens: &mut Tokens) -> Result<Interface> {
    let location = tokens.location();
    let name = tokens.name()?;
    let parent = if tokens.accept(":") {
        Some(tokens.name()?)
    } else {
        None
    };
    tokens.expect("=")?;
    let number = tokens.number()?;

    let mut com = None;
    let mut first_command_type = function_type(number, 0);
    if let Some(parent) = parent {
        let guid = tokens.string()?;
        com = Some(Com { parent, guid });
        first_command_type = method_type(number, 0);
    }
    Ok(Interface {
        name,
        number,
        com,
        methods: methods(tokens, first_command_type)?,
        location,
    })
}

/// Reads `{ A(parameters) ...; B like A; C; }`. The methods get consecutive command types.
fn methods(tokens: &mut Tokens, first_command_type: u32) -> Result<Vec<Method>> {
    let mut methods = Vec::new();
    // A method may be like a later one, so those signatures are filled in at the end.
    let mut copies = Vec::new();
    let mut command_type = first_command_type;

    tokens.expect("{")?;
    while !tokens.accept("}") {
        let mut method = Method {
            location: tokens.location(),
            name: tokens.name()?,
            command_type,
            signature: None,
        };
        if tokens.accept("like") {
            copies.push((methods.len(), tokens.name()?));
        } else if tokens.peek() == "(" {
            method.signature = Some(signature(tokens)?);
        }
        tokens.expect(";")?;
        methods.push(method);
        command_type += 1;
    }

    for (index, name) in copies {
        let Some(original) = methods.iter().find(|method| method.name == name) else {
            let message = format!("this interface has no method {name}");
            return Err(methods[index].location.error(message));
        };
        methods[index].signature = original.signature.clone();
    }
    Ok(methods)
}

/// Reads `(parameters) -> Result`, and the words that follow, up to the semicolon.
fn signature(tokens: &mut Tokens) -> Result<Signature> {
    let parameters = tokens.list("(", ")", |tokens| {
        let name = tokens.name()?;
        tokens.expect(":")?;
        parameter(tokens, name)
    })?;
    let mut signature = Signature {
        parameters,
        ..Signature::default()
    };
    if tokens.accept("->") {
        signature.returns = Some(tokens.name()?);
    }

    signature.sync = tokens.accept("sync");
    if tokens.accept("custom") {
        signature.handling = Handling::Custom;
    } else if tokens.accept("adjusted") {
        signature.handling = Handling::Adjusted;
    } else if tokens.accept("recorded") {
        signature.handling = Handling::Recorded;
    } else if tokens.accept("ignored") {
        // The reason is for the reader.
        tokens.string()?;
        signature.handling = Handling::Ignored;
    }
    while tokens.accept("require") {
        signature.requirements.push(tokens.expression()?);
    }
    if tokens.accept("unchecked") {
        signature.unchecked = Some(unchecked(tokens)?);
    }

    if tokens.peek() != ";" {
        return Err(tokens.unexpected(
            "`;`, or before it and in this order: `-> Type`, `sync`, `custom`, `adjusted`, \
             `recorded` or `ignored`, \
             `require`, `unchecked`",
        ));
    }
    Ok(signature)
}

/// Reads the reason that follows `unchecked`.
fn unchecked(tokens: &mut Tokens) -> Result<Unchecked> {
    if tokens.accept("no_inputs") {
        return Ok(Unchecked::NoInputs);
    }
    if tokens.accept("only_objects") {
        return Ok(Unchecked::OnlyObjects);
    }
    let reason = tokens.peek().trim_matches('"').trim();
    if !tokens.peek().starts_with('"') || reason.is_empty() {
        return Err(tokens.unexpected("`no_inputs`, `only_objects` or a \"reason\""));
    }
    Ok(Unchecked::Because(tokens.string()?))
}

/// Reads what follows the colon of a parameter or a field, such as `out [u8; size]`.
fn parameter(tokens: &mut Tokens, name: String) -> Result<Parameter> {
    let mut parameter = Parameter {
        name,
        direction: direction(tokens)?,
        shape: Shape::Value,
        element: "Unknown".to_owned(),
        optional: false,
    };
    // The interface of such an object is known only when the call is made.
    if matches!(parameter.direction, Direction::NewAs(_)) {
        return Ok(parameter);
    }

    if tokens.accept("[") {
        parameter.element = tokens.name()?;
        tokens.expect(";")?;
        parameter.shape = if tokens.is_at_number() {
            Shape::Fixed(tokens.number()?)
        } else {
            Shape::Counted(tokens.name()?)
        };
        tokens.expect("]")?;
    } else {
        if tokens.accept("&") {
            parameter.shape = Shape::Pointer;
        }
        parameter.element = tokens.name()?;
    }
    if tokens.accept("by") {
        parameter.shape = Shape::Selected(tokens.name()?);
    }
    parameter.optional = tokens.accept("?");
    Ok(parameter)
}

fn direction(tokens: &mut Tokens) -> Result<Direction> {
    let direction = if tokens.accept("out") {
        Direction::Out
    } else if tokens.accept("inout") {
        Direction::InOut
    } else if tokens.accept("v2") {
        Direction::InSinceV2
    } else if !tokens.accept("new") {
        Direction::In
    } else if tokens.accept("as") {
        Direction::NewAs(tokens.name()?)
    } else {
        Direction::New
    };
    Ok(direction)
}

/// Reads `"reason" RESULT { A.B, C = 9, library D = 3 }`, and adds it to `api`.
fn refusal(tokens: &mut Tokens, api: &mut Api) -> Result<()> {
    // The refusal is added at once, so that each entry is also compared with those before it.
    let index = api.refusals.len();
    api.refusals.push(Refusal {
        reason: tokens.string()?,
        result: tokens.name()?,
        methods: Vec::new(),
        ranges: Vec::new(),
    });
    tokens.list("{", "}", |tokens| {
        let is_library = tokens.accept("library");
        let owner = tokens.name()?;
        if tokens.accept(".") {
            let name = refused_method(tokens, api, &owner)?;
            api.refusals[index].methods.push((owner, name));
        } else {
            let range = refused_range(tokens, api, is_library)?;
            api.refusals[index].ranges.push((owner, range));
        }
        Ok(())
    })?;
    Ok(())
}

/// Reads the name of a method of `owner`, which must be listed and not yet refused.
fn refused_method(tokens: &mut Tokens, api: &Api, owner: &str) -> Result<String> {
    let location = tokens.location();
    let name = tokens.name()?;

    let Some(interface) = api.interface(owner) else {
        return Err(location.error(format!(
            "there is no interface {owner}. Names have no prefix, so ID3D11Device is Device. To \
             refuse all of an interface that no file lists, write `{owner} = NUMBER`."
        )));
    };
    let Some(method) = interface.methods.iter().find(|method| method.name == name) else {
        return Err(location.error(format!(
            "there is no {owner}.{name}. Name the interface that first has the method, or list \
             `{name};` at its place in {owner}, in {}.",
            interface.location.file
        )));
    };
    if let Some(earlier) = api.refusal(interface, method) {
        return Err(location.error(format!(
            "{owner}.{name} is already refused, because \"{}\"",
            earlier.reason
        )));
    }
    Ok(name)
}

/// Reads `= 9` or `= 119..191`, and returns the command types of those interfaces or libraries.
fn refused_range(tokens: &mut Tokens, api: &Api, is_library: bool) -> Result<RangeInclusive<u32>> {
    let location = tokens.location();
    if !tokens.accept("=") {
        return Err(tokens.unexpected("`.Method`, or `= NUMBER` for a whole interface"));
    }
    let first = tokens.number()?;
    let last = if tokens.accept("..") {
        tokens.number()?
    } else {
        first
    };
    let range = if is_library {
        function_type(first, 0)..=function_type(last, LAST_METHOD_INDEX)
    } else {
        method_type(first, 0)..=method_type(last, LAST_METHOD_INDEX)
    };

    // The host looks for a listed method first, so it would serve one in spite of the range.
    for (interface, method) in api.calls() {
        if range.contains(&method.command_type) {
            return Err(location.error(format!(
                "this number is that of {0}, whose methods {1} lists. Refuse each by its name, \
                 such as `{0}.{2}`.",
                interface.name, interface.location.file, method.name
            )));
        }
    }
    Ok(range)
}
