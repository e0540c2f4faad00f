//! What the description says.

use std::ops::RangeInclusive;

#[derive(Debug, Default)]
pub struct Api {
    pub enums: Vec<Constants>,
    pub flags: Vec<Constants>,
    pub structs: Vec<Struct>,
    /// Interfaces and libraries.
    pub interfaces: Vec<Interface>,
    pub refusals: Vec<Refusal>,
}

#[derive(Debug)]
pub struct Constants {
    pub name: String,
    pub values: Vec<(String, u32)>,
}

#[derive(Debug)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Parameter>,
    pub union: Option<Union>,
}

/// The last field of a view description: some numbers, whose meaning depends on an earlier field.
#[derive(Debug)]
pub struct Union {
    pub name: String,
    pub selector: String,
    pub arms: Vec<(String, Vec<String>)>,
}

#[derive(Debug)]
pub struct Interface {
    pub name: String,
    pub number: u32,
    /// `None` for a library, whose functions are called on no object.
    pub com: Option<Com>,
    pub methods: Vec<Method>,
}

#[derive(Debug)]
pub struct Com {
    pub parent: String,
    pub guid: String,
}

#[derive(Debug)]
pub struct Method {
    pub name: String,
    pub command_type: u32,
    /// Only refused calls may lack one.
    pub signature: Option<Signature>,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub returns: Option<String>,
    /// The guest waits for the result even though the call has no outputs.
    pub sync: bool,
    /// The host has a handler for it, in place of passing it on.
    pub custom: bool,
    /// It is passed on as it is if its requirements hold. The host has a handler that makes them
    /// hold.
    pub adjusted: bool,
    pub requirements: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub shape: Shape,
    pub element: String,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    In,
    /// An input that only wire version 2 has.
    InSinceV2,
    Out,
    InOut,
    /// The guest names an id for an object that the call returns.
    New,
    /// The same, with the interface given by the named parameter.
    NewAs(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Value,
    Pointer,
    Fixed(u32),
    /// As many elements as the named parameter says.
    Counted(String),
}

#[derive(Debug)]
pub struct Refusal {
    pub reason: String,
    pub result: String,
    pub methods: Vec<(String, String)>,
    /// Whole interfaces and libraries, by the command types that they span.
    pub ranges: Vec<(String, RangeInclusive<u32>)>,
}

pub(crate) fn method_type(interface: u32, index: u32) -> u32 {
    0xff00_0000 | interface << 8 | index
}

pub(crate) fn function_type(library: u32, index: u32) -> u32 {
    library << 24 | index
}

impl Api {
    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces
            .iter()
            .find(|interface| interface.name == name)
    }

    pub fn is_interface(&self, name: &str) -> bool {
        name == "Unknown" || self.interface(name).is_some()
    }

    pub fn structure(&self, name: &str) -> Option<&Struct> {
        self.structs.iter().find(|structure| structure.name == name)
    }

    pub fn refusal(&self, interface: &Interface, method: &Method) -> Option<&Refusal> {
        let names =
            |(owner, name): &(String, String)| *owner == interface.name && *name == method.name;
        self.refusals
            .iter()
            .find(|refusal| refusal.methods.iter().any(names))
    }

    /// The place of an interface's first method in its table of virtual functions.
    pub fn first_slot(&self, interface: &Interface) -> usize {
        const UNKNOWN_METHODS: usize = 3;
        let parent = interface
            .com
            .as_ref()
            .and_then(|com| self.interface(&com.parent));
        parent.map_or(UNKNOWN_METHODS, |parent| {
            self.first_slot(parent) + parent.methods.len()
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = (&Interface, &Method)> {
        self.interfaces.iter().flat_map(|interface| {
            interface
                .methods
                .iter()
                .map(move |method| (interface, method))
        })
    }
}

impl Interface {
    /// Whether, in wire version 2, a method's reply says under which ids its objects were filed.
    pub fn replies_with_references(&self, method: &Method) -> bool {
        self.com.is_some() && !method.name.starts_with("Create") && !method.name.starts_with("Open")
    }
}

impl Parameter {
    pub fn is_in_command(&self) -> bool {
        self.direction != Direction::Out
    }

    pub fn is_in_reply(&self) -> bool {
        matches!(self.direction, Direction::Out | Direction::InOut)
    }

    pub fn is_new(&self) -> bool {
        matches!(self.direction, Direction::New | Direction::NewAs(_))
    }
}

impl Signature {
    /// Whether a guest with one ring waits for the reply.
    pub fn guest_waits(&self) -> bool {
        let returns_a_value = self
            .returns
            .as_ref()
            .is_some_and(|returns| returns != "HResult");
        self.sync || returns_a_value || self.parameters.iter().any(Parameter::is_in_reply)
    }
}
