//! What the description says, as data. `api/README.md` explains the notation behind each part.

use std::ops::RangeInclusive;

use crate::error::Location;

/// The whole description.
#[derive(Debug, Default)]
pub struct Api {
    pub enums: Vec<Constants>,
    pub flags: Vec<Constants>,
    pub structs: Vec<Struct>,
    pub unions: Vec<TaggedUnion>,
    /// Interfaces and libraries.
    pub interfaces: Vec<Interface>,
    pub refusals: Vec<Refusal>,
}

/// The graphics API that a declaration belongs to, which the folder of its file decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// With DXGI.
    D3d11,
    D3d12,
}

impl Family {
    fn of(location: Location) -> Self {
        if location.file.starts_with("d3d12/") {
            Self::D3d12
        } else {
            Self::D3d11
        }
    }
}

macro_rules! declarations {
    ($($kind:ty),*) => {$(
        impl $kind {
            pub fn family(&self) -> Family {
                Family::of(self.location)
            }
        }
    )*};
}
declarations!(Constants, Struct, TaggedUnion, Interface);

/// An enumeration, or a set of flags.
#[derive(Debug)]
pub struct Constants {
    pub name: String,
    /// Each constant's name and value.
    pub values: Vec<(String, u32)>,
    pub(crate) location: Location,
}

/// A C structure.
#[derive(Debug)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Parameter>,
    pub union: Option<Union>,
    pub(crate) location: Location,
}

/// The last field of a view description: some numbers, whose meaning depends on an earlier field.
#[derive(Debug)]
pub struct Union {
    pub name: String,
    /// The name of the field that selects an arm.
    pub selector: String,
    /// Each value of the selector, with the names of the numbers that it selects.
    pub arms: Vec<(String, Vec<String>)>,
}

/// A C union, of which another field of the same structure selects the arm.
#[derive(Debug)]
pub struct TaggedUnion {
    pub name: String,
    /// The type of the field that selects.
    pub selector: String,
    /// Each arm, with the values that select it. With none, every other value does.
    pub arms: Vec<(Parameter, Vec<String>)>,
    pub(crate) location: Location,
}

/// A COM interface, or a library of functions.
#[derive(Debug)]
pub struct Interface {
    pub name: String,
    /// Neptune's number for the interface, which is a part of each of its command types.
    pub number: u32,
    /// `None` for a library, whose functions are called on no object.
    pub com: Option<Com>,
    /// The methods that the interface adds to its parent's, in the order of their slots.
    pub methods: Vec<Method>,
    pub(crate) location: Location,
}

/// What COM knows an interface by.
#[derive(Debug)]
pub struct Com {
    pub parent: String,
    pub guid: String,
}

/// A method of an interface, or a function of a library.
#[derive(Debug)]
pub struct Method {
    pub name: String,
    /// The number that stands for this method in a command's header.
    pub command_type: u32,
    /// Only a refused call may lack a signature.
    pub signature: Option<Signature>,
    pub(crate) location: Location,
}

/// A method's parameters and result, and what the host does with them.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub returns: Option<String>,
    /// The guest waits for the result even though the call has no outputs.
    pub sync: bool,
    pub handling: Handling,
    /// Rust expressions that must all be true for the call to reach DXVK.
    pub requirements: Vec<String>,
    /// Why the call may reach DXVK with neither a requirement nor a handler.
    pub unchecked: Option<Unchecked>,
}

/// Which code runs a call on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handling {
    /// Generated code checks the requirements and calls DXVK.
    #[default]
    Generated,
    /// A hand-written handler changes the arguments so that the requirements hold, and then runs
    /// the generated code.
    Adjusted,
    /// A hand-written handler decides everything.
    Custom,
    /// A command list stores the call, and a hand-written handler checks and makes it when the list
    /// is executed.
    Recorded,
    /// The call succeeds, and nothing need be done.
    Ignored,
}

/// The reason why a call needs no check of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unchecked {
    /// The call takes nothing from the guest. The build verifies this.
    NoInputs,
    /// The call takes only objects and interface ids, which are checked as they are looked up. The
    /// build verifies this.
    OnlyObjects,
    /// The author's own words for why any value is safe.
    Because(String),
}

/// A parameter of a method, or a field of a structure.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub shape: Shape,
    /// The name of the type, or of the type that is pointed to.
    pub element: String,
    /// Whether the guest may pass null.
    pub optional: bool,
}

/// Which way a parameter travels.
#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    In,
    /// An input that only wire version 2 has. Direct3D has no such parameter.
    InSinceV2,
    Out,
    InOut,
    /// The guest names an id for an object that the call returns.
    New,
    /// The same as `New`, with the interface given by the named parameter.
    NewAs(String),
}

/// How many elements a parameter has, and how C passes them.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Value,
    Pointer,
    Fixed(u32),
    /// As many elements as the named parameter says.
    Counted(String),
    /// The arm of a [`TaggedUnion`] that the named field selects.
    Selected(String),
}

/// A group of calls that the host does not run, for one reason.
#[derive(Debug)]
pub struct Refusal {
    pub reason: String,
    /// The name of the `HResult` that the guest gets.
    pub result: String,
    /// Single methods, each by its interface's name and its own.
    pub methods: Vec<(String, String)>,
    /// Whole interfaces and libraries, each by its name and the command types that it spans.
    pub ranges: Vec<(String, RangeInclusive<u32>)>,
}

/// The methods of `IUnknown`, with which every table of virtual functions starts.
pub(crate) const UNKNOWN_METHODS: [&str; 3] = ["QueryInterface", "AddRef", "Release"];

/// A command type's top byte is the number of a library, or this for the methods of interfaces.
const INTERFACE_GROUP: u32 = 0xff;
const GROUP_SHIFT: u32 = 24;
const INTERFACE_SHIFT: u32 = 8;
/// The last index that a method can have, as it is a command type's low byte.
pub(crate) const LAST_METHOD_INDEX: u32 = 0xff;

/// The command type of an interface's method.
pub(crate) fn method_type(interface: u32, index: u32) -> u32 {
    (INTERFACE_GROUP << GROUP_SHIFT) | (interface << INTERFACE_SHIFT) | index
}

/// The command type of a library's function.
pub(crate) fn function_type(library: u32, index: u32) -> u32 {
    (library << GROUP_SHIFT) | index
}

impl Api {
    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces
            .iter()
            .find(|interface| interface.name == name)
    }

    /// Whether a type is an interface. `Unknown` is one, although no file declares it.
    pub fn is_interface(&self, name: &str) -> bool {
        name == "Unknown" || self.interface(name).is_some()
    }

    /// An interface's parent, unless that is `Unknown`.
    pub(crate) fn parent(&self, interface: &Interface) -> Option<&Interface> {
        self.interface(&interface.com.as_ref()?.parent)
    }

    /// The interfaces that derive directly from the named one.
    pub(crate) fn children(&self, name: &str) -> impl Iterator<Item = &Interface> {
        self.interfaces
            .iter()
            .filter(move |child| child.com.as_ref().is_some_and(|com| com.parent == name))
    }

    pub fn structure(&self, name: &str) -> Option<&Struct> {
        self.structs.iter().find(|structure| structure.name == name)
    }

    pub fn union(&self, name: &str) -> Option<&TaggedUnion> {
        self.unions.iter().find(|union| union.name == name)
    }

    /// The fields of a structure, or the arms of a union. Any other type has none.
    pub fn members(&self, name: &str) -> Vec<&Parameter> {
        match (self.structure(name), self.union(name)) {
            (Some(structure), _) => structure.fields.iter().collect(),
            (_, Some(union)) => union.arms.iter().map(|(arm, _)| arm).collect(),
            (None, None) => Vec::new(),
        }
    }

    /// Whether any member of a type, at any depth, passes the test.
    pub(crate) fn contains(&self, name: &str, test: &dyn Fn(&Parameter) -> bool) -> bool {
        let mut members = self.members(name).into_iter();
        members.any(|member| test(member) || self.contains(&member.element, test))
    }

    /// Whether a type is text or holds some.
    pub(crate) fn contains_text(&self, element: &str) -> bool {
        let is_text = |element: &str| matches!(element, "str" | "wstr");
        is_text(element) || self.contains(element, &|member| is_text(&member.element))
    }

    /// Whether C lays a structure or a union out in another way than its decoded form, as it has
    /// pointers or a tagged union.
    pub fn has_c_form(&self, name: &str) -> bool {
        let differs = |member: &Parameter| {
            matches!(member.shape, Shape::Counted(_) | Shape::Selected(_))
                || member.element == "str"
                || self.is_interface(&member.element)
        };
        name == "PipelineStream" || self.union(name).is_some() || self.contains(name, &differs)
    }

    /// Whether C returns this type through a pointer that follows `this`, as COM does structures.
    pub fn is_returned_by_pointer(&self, name: &str) -> bool {
        self.structure(name).is_some() || matches!(name, "CpuDescriptor" | "GpuDescriptor")
    }

    /// Whether generated code can turn a parameter into an argument for DXVK. A handle means
    /// nothing on the host, and only plain `str` is converted to C's form of text.
    pub(crate) fn can_forward(&self, parameter: &Parameter) -> bool {
        match parameter.element.as_str() {
            _ if parameter.direction == Direction::InSinceV2 => false,
            "Handle" | "EventToken" => false,
            "str" => true,
            element => !self.contains_text(element),
        }
    }

    /// The refusal that names a method, if one does.
    pub fn refusal(&self, interface: &Interface, method: &Method) -> Option<&Refusal> {
        self.refusals.iter().find(|refusal| {
            refusal
                .methods
                .iter()
                .any(|(owner, name)| *owner == interface.name && *name == method.name)
        })
    }

    /// The place of an interface's first method in its table of virtual functions.
    pub fn first_slot(&self, interface: &Interface) -> usize {
        match self.parent(interface) {
            Some(parent) => self.first_slot(parent) + parent.methods.len(),
            None => UNKNOWN_METHODS.len(),
        }
    }

    /// Every method of every interface and library.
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
    /// Whether, in wire version 2, a method's reply says under which ids its objects are known.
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

    /// Whether the parameter is an id for an object that the call returns.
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

    /// Whether the call has neither a result nor outputs. The host first tries such a call on a
    /// fast path, which passes by the handler of one that is `adjusted`.
    pub(crate) fn returns_nothing(&self) -> bool {
        let is_input = |parameter: &Parameter| parameter.direction == Direction::In;
        self.returns.is_none() && self.parameters.iter().all(is_input)
    }

    /// The parameters that the method has in C.
    pub(crate) fn c_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters
            .iter()
            .filter(|parameter| parameter.direction != Direction::InSinceV2)
    }
}
