//! Generates a guest's COM methods. Each reads its C arguments, sends the call, and stores the
//! reply's outputs.
//!
//! The helpers that they name are in the Wine libraries' `calls::arguments` and `calls::contexts`.

use super::{call_path, described, each, snake_case, types};
use crate::model::{Api, Direction, Interface, Method, Parameter, Shape, Signature, Struct};

/// Methods whose answer never changes, so that it is asked for once. Every `GetDesc…` is one too.
const CONSTANT_METHODS: [&str; 7] = [
    "GetContextFlags",
    "GetCreationFlags",
    "GetDataSize",
    "GetFeatureLevel",
    "GetStatus",
    "GetType",
    "IsAnnotationEnabled",
];

/// What one parameter adds to each stage of a method.
#[derive(Default)]
struct Stages {
    prepare: String,
    /// The value of its field in the command, if it has one.
    field: Option<String>,
    finish: String,
}

/// The method that is being generated.
struct Site<'a> {
    api: &'a Api,
    interface: &'a Interface,
    method: &'a Method,
    signature: &'a Signature,
}

pub(super) fn all(api: &Api) -> String {
    let mut source = each(
        api.structs
            .iter()
            .filter(|it| types::borrows(api, &it.name)),
        struct_with_text,
    );
    let mut slot_tables = Vec::new();
    for (interface, method, signature) in
        described(api).filter(|(interface, ..)| interface.com.is_some())
    {
        source += &Site {
            api,
            interface,
            method,
            signature,
        }
        .function(&mut slot_tables);
    }
    source
}

pub(super) fn function_name(interface: &Interface, method: &Method) -> String {
    format!(
        "{}_{}",
        snake_case(&interface.name),
        snake_case(&method.name)
    )
}

/// A method's parameters and return type, as Windows programs call it.
pub(super) fn c_signature(api: &Api, signature: &Signature) -> String {
    let parameters = signature
        .parameters
        .iter()
        .filter(|parameter| parameter.direction != Direction::InSinceV2);
    let declared = each(parameters, |parameter| {
        format!("{}: {}, ", parameter.name, c_type(api, parameter))
    });
    let returns = signature
        .returns
        .as_ref()
        .map(|returns| format!(" -> {returns}"))
        .unwrap_or_default();
    format!("(this: Pointer, {declared}){returns}")
}

fn c_type(api: &Api, parameter: &Parameter) -> String {
    let element = match parameter.element.as_str() {
        "str" => return "*const c_char".to_owned(),
        "wstr" => return "*const u16".to_owned(),
        "count" => return "*const InitialData".to_owned(),
        name if api.is_interface(name) => "Option<Pointer>".to_owned(),
        name if types::borrows(api, name) => format!("C{name}"),
        name => name.to_owned(),
    };
    match (&parameter.direction, &parameter.shape) {
        (Direction::In, Shape::Value) => element,
        (Direction::In, _) => format!("*const {element}"),
        _ => format!("*mut {element}"),
    }
}

/// The C form of a struct that points to text, and its conversion.
fn struct_with_text(Struct { name, fields, .. }: &Struct) -> String {
    let declared = each(fields, |field| match field.element.as_str() {
        "str" => format!("{}: *const c_char, ", field.name),
        element => format!("{}: {element}, ", field.name),
    });
    let converted = each(fields, |field| match field.element.as_str() {
        "str" => format!("{0}: text(self.{0}), ", field.name),
        _ => format!("{0}: self.{0}, ", field.name),
    });
    format!(
        "#[repr(C)] pub(crate) struct C{name} {{ {declared} }}
        impl C{name} {{ unsafe fn convert(&self) -> {name}<'_> {{ unsafe {{ {name} {{ {converted} }} }} }} }}\n"
    )
}

impl Site<'_> {
    fn function(&self, slot_tables: &mut Vec<String>) -> String {
        let Self {
            api,
            interface,
            method,
            signature,
        } = *self;
        let (mut prepare, mut fields, mut finish) = (String::new(), String::new(), String::new());
        if self.is_on_context() {
            prepare += "let _turn = take_turn(this);\n";
        }
        for parameter in &signature.parameters {
            let stages = self.stages(parameter);
            prepare += &stages.prepare;
            fields += &stages
                .field
                .map(|value| format!("{}: {value}, ", parameter.name))
                .unwrap_or_default();
            finish += &stages.finish;
            finish += &self.binding(parameter, slot_tables).unwrap_or_default();
        }

        let has_outputs = signature
            .parameters
            .iter()
            .any(|p| p.is_in_reply() || p.is_new());
        let is_constant =
            method.name.starts_with("GetDesc") || CONSTANT_METHODS.contains(&method.name.as_str());
        let send = match (has_outputs || signature.returns.is_some(), is_constant) {
            (false, _) => "this.send(&call);",
            (true, false) => "let reply = this.ask(&call);",
            (true, true) => "let reply = this.ask_once(&call);",
        };
        let result = self.result();
        let result = match signature.returns.as_deref() {
            None => String::new(),
            Some("u64") => format!("{result}.0"),
            Some("f32") => format!("{result}.0 as f32"),
            Some(_) => result.to_owned(),
        };
        format!(
            "pub(crate) unsafe extern \"system\" fn {}{} {{ unsafe {{
                let this = this.object();
                {prepare}
                let call = calls::{} {{ {fields} }};
                {send}
                {finish}{result}
            }} }}\n",
            function_name(interface, method),
            c_signature(api, signature),
            call_path(interface, method),
        )
    }

    fn is_on_context(&self) -> bool {
        self.interface.name.starts_with("DeviceContext")
    }

    /// Where the return value is. A reply with no outputs is that value itself.
    fn result(&self) -> &'static str {
        let has_references = self.interface.replies_with_references(self.method);
        let is_struct = self
            .signature
            .parameters
            .iter()
            .any(|p| p.is_in_reply() || p.is_new() && has_references);
        if is_struct { "reply.result" } else { "reply" }
    }

    /// The output array whose length is in the parameter named `count`.
    fn output_counted_by(&self, count: &str) -> Option<&str> {
        let is_counted = |p: &&Parameter| p.shape == Shape::Counted(count.to_owned());
        let mut arrays = self.signature.parameters.iter().filter(is_counted);
        arrays
            .find(|array| array.is_in_reply() || array.is_new())
            .map(|array| array.name.as_str())
    }

    fn stages(&self, parameter: &Parameter) -> Stages {
        match (&parameter.direction, &parameter.shape) {
            (Direction::In, _) if self.api.is_interface(&parameter.element) => {
                input_objects(parameter)
            }
            (Direction::In, _) => self.input(parameter),
            // It is what the program has put in the output.
            (Direction::InSinceV2, Shape::Counted(count)) => {
                let output = self
                    .output_counted_by(count)
                    .expect("an output of the same size");
                Stages {
                    field: Some(format!("SinceV2(Blob(array({output}, {count})))")),
                    ..Stages::default()
                }
            }
            (Direction::InSinceV2, _) => panic!("{} is not an array", parameter.name),
            (Direction::Out | Direction::InOut, _) => self.output(parameter),
            (Direction::New | Direction::NewAs(_), _) => self.new_objects(parameter),
        }
    }

    fn input(
        &self,
        Parameter {
            name,
            shape,
            element,
            optional,
            ..
        }: &Parameter,
    ) -> Stages {
        let field = match (shape, element.as_str()) {
            (Shape::Value, "count") => "BareCount(0)".to_owned(),
            (Shape::Value, "str") => format!("text({name})"),
            (Shape::Value, "wstr") => format!("wide_text({name})"),
            (Shape::Value, _) => name.clone(),
            (Shape::Pointer, _) => format!("read({name})"),
            (Shape::Fixed(_), _) if *optional => format!("Omissible(read({name}.cast()))"),
            (Shape::Fixed(_), _) => format!("read({name}.cast()).unwrap_or_default()"),
            (Shape::Counted(count), "u8") => format!("Blob(array({name}, {count}))"),
            (Shape::Counted(count), _) if types::is_plain(self.api, element) => {
                format!("array({name}, {count})")
            }
            (Shape::Counted(count), _) if types::borrows(self.api, element) => {
                format!("array({name}, {count}).iter().map(|element| element.convert()).collect()")
            }
            (Shape::Counted(count), _) => format!("array({name}, {count}).to_vec()"),
        };
        Stages {
            field: Some(field),
            ..Stages::default()
        }
    }

    fn output(
        &self,
        Parameter {
            name,
            direction,
            shape,
            element,
            ..
        }: &Parameter,
    ) -> Stages {
        let is_input = *direction == Direction::InOut;
        let has_name = |it: &Struct| it.fields.iter().any(|field| field.element == "WideName");
        let mut stages = Stages::default();
        match shape {
            Shape::Counted(count) => {
                stages.prepare = format!("let {name}_capacity = {count}.length();\n");
                stages.field = is_input.then(|| format!("Blob(array({name}, {count}))"));
                let elements = if element == "u8" { ".0" } else { "" };
                stages.finish =
                    format!("write_array({name}, {name}_capacity, &reply.{name}{elements});\n");
            }
            Shape::Fixed(_) => stages.finish = format!("write({name}.cast(), reply.{name});\n"),
            _ if is_input => {
                stages.field = Some(match self.output_counted_by(name) {
                    Some(array) => format!("capacity({name}, {array})"),
                    None => format!("read({name})"),
                });
                stages.finish = format!("write({name}, reply.{name}.unwrap_or_default());\n");
            }
            _ if element == "Handle" => stages.finish = format!("write({name}, reply.{name});\n"),
            _ if self.api.structure(element).is_some_and(has_name) => {
                stages.finish =
                    format!("write_named({name}, &reply.{name}.0, &reply.{name}.0.description);\n");
            }
            _ => stages.finish = format!("write({name}, reply.{name}.0);\n"),
        }
        stages
    }

    fn new_objects(
        &self,
        Parameter {
            name,
            direction,
            shape,
            element,
            ..
        }: &Parameter,
    ) -> Stages {
        let interface = match direction {
            Direction::NewAs(iid) => format!("interface_of({iid})"),
            _ => format!("Interface::{element}"),
        };
        if let Shape::Counted(count) = shape {
            return Stages {
                prepare: format!("let {name}_ids = offer_ids({name}, {count});\n"),
                field: Some(format!("&{name}_ids")),
                finish: format!(
                    "write_found({name}, {name}_ids.len(), this, &reply.{name}.0, {interface});\n"
                ),
            };
        }
        let finish = if self.interface.replies_with_references(self.method) {
            format!("write_found({name}, 1, this, &[reply.{name}.0], {interface});\n")
        } else {
            // A view keeps its resource alive, and a shader its class linkage.
            let is_object =
                |p: &&Parameter| p.direction == Direction::In && self.api.is_interface(&p.element);
            let source = self
                .signature
                .parameters
                .iter()
                .find(is_object)
                .map_or("None", |p| p.name.as_str());
            format!(
                "write_created({name}, {}, this, call.{name}.erase(), {interface}, {source});\n",
                self.result()
            )
        };
        Stages {
            prepare: String::new(),
            field: Some(format!("offer_id({name})")),
            finish,
        }
    }

    /// Notes the objects that a call binds. Calls that set the same slots, such as
    /// `VSSetConstantBuffers` and `VSSetConstantBuffers1`, share a table.
    fn binding(&self, parameter: &Parameter, slot_tables: &mut Vec<String>) -> Option<String> {
        let Parameter {
            name,
            shape,
            element,
            direction,
            ..
        } = parameter;
        let (stage, verb) = self.method.name.split_at(2);
        let binds = verb.starts_with("Set") || self.method.name == "SetPredication";
        if !(self.is_on_context()
            && binds
            && *direction == Direction::In
            && self.api.is_interface(element))
        {
            return None;
        }
        let key = format!("{stage} {element} {}", *shape == Shape::Value);
        if !slot_tables.contains(&key) {
            slot_tables.push(key.clone());
        }
        let table = slot_tables.iter().position(|other| *other == key)?;
        let Shape::Counted(count) = shape else {
            return Some(format!(
                "bind(this, {table}, None, &raw const {name}, 1);\n"
            ));
        };
        // The slot's number, if there is one, comes directly before the count.
        let parameters = &self.signature.parameters;
        let start = parameters
            .windows(2)
            .find(|pair| pair[1].name == *count && pair[0].name.ends_with("start_slot"));
        let start = start.map_or("None".to_owned(), |pair| format!("Some({})", pair[0].name));
        Some(format!("bind(this, {table}, {start}, {name}, {count});\n"))
    }
}

fn input_objects(Parameter { name, shape, .. }: &Parameter) -> Stages {
    match shape {
        Shape::Counted(count) => Stages {
            prepare: format!("let {name}_ids = ids_of({name}, {count});\n"),
            field: Some(format!("&{name}_ids")),
            finish: String::new(),
        },
        _ => Stages {
            prepare: if name.starts_with("dst_") {
                format!("note_written({name});\n")
            } else {
                String::new()
            },
            field: Some(format!("id_of({name})")),
            finish: String::new(),
        },
    }
}
