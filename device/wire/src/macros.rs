//! The macros that declare wire types. Most of their uses are generated from the description of
//! Direct3D's calls in `device/idl`.

/// A 32-bit integer type with named values. Unlike a Rust enum, it can hold whatever a guest sends.
macro_rules! open_enum {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$value_meta:meta])* $value:ident = $number:expr,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl $name {
            $($(#[$value_meta])* pub const $value: Self = Self($number);)*
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match *self {
                    $(Self::$value => formatter.write_str(stringify!($value)),)*
                    Self(number) => write!(formatter, "{number:#x}"),
                }
            }
        }

        wire_newtype!($name);
    };
}

/// A set of flags that keeps the bits that it has no name for.
macro_rules! open_flags {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[doc = $doc:literal])* $flag:ident = $bits:expr,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        bitflags::bitflags! {
            impl $name: u32 {
                $($(#[doc = $doc])* const $flag = $bits;)*
                const _ = !0;
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                if self.is_empty() {
                    return formatter.write_str("0");
                }
                bitflags::parser::to_writer(self, formatter)
            }
        }

        wire_newtype!($name);
    };
}

/// A number that names something, so that one kind cannot be passed for another.
macro_rules! identifier {
    ($(#[$meta:meta])* $name:ident($number:ty)) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[repr(transparent)]
        pub struct $name(pub $number);

        impl core::fmt::Display for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.fmt(formatter)
            }
        }

        wire_newtype!($name);
    };
}

/// Structs whose bytes in memory are their bytes on the wire. `Name = TYPE { .. }` also says that
/// the struct is the body of that type of command.
macro_rules! layouts {
    ($(
        $(#[$meta:meta])*
        $name:ident $(= $kind:path)? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                zerocopy::FromZeros::new_zeroed()
            }
        }

        $(impl Body for $name {
            const TYPE: CommandType = $kind;
        })?
    )*};
}

/// Encodes a newtype as the number inside it.
macro_rules! wire_newtype {
    ($name:ident) => {
        impl $crate::codec::Wire<'_> for $name {
            #[inline]
            fn decode(
                reader: &mut $crate::codec::Reader<'_>,
            ) -> Result<Self, $crate::codec::DecodeError> {
                reader.read().map(Self)
            }

            #[inline]
            fn encode(&self, sink: &mut impl $crate::codec::Sink) {
                self.0.encode(sink);
            }
        }
    };
}

/// A struct that Neptune sends field by field. `= other` marks a tagged union, whose arm the earlier
/// field `other` selects.
macro_rules! wire_struct {
    (
        $(#[$meta:meta])* $name:ident $(<$lifetime:lifetime>)? {
            $($field:ident: $type:ty $(= $selector:ident)?,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name $(<$lifetime>)? {
            $(pub $field: $type,)*
        }

        impl<'a> Wire<'a> for $name $(<$lifetime>)? {
            #[inline]
            fn decode(_reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
                $(let $field = <$type>::decode(_reader $(, $selector)?)?;)*
                Ok(Self { $($field,)* })
            }

            fn encode(&self, _sink: &mut impl Sink) {
                $(self.$field.encode(_sink);)*
            }
        }
    };
}

/// A C union, of which only one arm is sent. Its selector is a field of the struct that holds it.
macro_rules! tagged_union {
    (
        $(#[$meta:meta])* $name:ident $(<$lifetime:lifetime>)?: $selector:ty {
            $($variant:ident($type:ty) = $pattern:pat,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub enum $name $(<$lifetime>)? {
            $($variant($type),)*
            /// The selector has a value for which nothing is sent.
            #[default]
            None,
        }

        impl $(<$lifetime>)? $name $(<$lifetime>)? {
            #[allow(unreachable_patterns, reason = "one arm may take all other values")]
            pub fn decode(
                reader: &mut Reader<$($lifetime)?>,
                selector: $selector,
            ) -> Result<Self, DecodeError> {
                match selector {
                    $($pattern => reader.read().map(Self::$variant),)*
                    _ => Ok(Self::None),
                }
            }

            pub fn encode(&self, sink: &mut impl Sink) {
                match self {
                    $(Self::$variant(value) => value.encode(sink),)*
                    Self::None => {}
                }
            }
        }
    };
}

/// The reply to a call that has outputs: its `result`, then those.
macro_rules! reply_struct {
    ($name:ident { $($fields:tt)* }) => {
        wire_struct! { $name { $($fields)* } }

        impl Reply for $name {
            fn failed(result: HResult) -> Self {
                Self { result: Reply::failed(result), ..Self::default() }
            }
        }
    };
}

/// A view description: fixed fields, then a C union of which one field selects the arm that is
/// sent.
macro_rules! view_struct {
    ($name:ident { $($field:ident: $type:ty,)* }
     $range:ident[$length:literal] by $selector:ident { $($arm:path => $names:expr,)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
            pub $range: [u32; $length],
        }

        impl ViewDesc for $name {
            fn format(&self) -> Format {
                self.format
            }

            fn dimension(&self) -> u32 {
                self.$selector.0
            }

            fn range(&self) -> (&'static [&'static str], &[u32]) {
                let names: &[&str] = match self.$selector {
                    $($arm => &$names,)*
                    _ => &[],
                };
                (names, &self.$range[..names.len()])
            }
        }

        impl Wire<'_> for $name {
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                let mut desc = Self { $($field: reader.read()?,)* $range: [0; $length] };
                let sent = desc.range().0.len();
                desc.$range[..sent].copy_from_slice(reader.words(sent)?);
                Ok(desc)
            }

            fn encode(&self, sink: &mut impl Sink) {
                $(self.$field.encode(sink);)*
                let (_, numbers) = self.range();
                for number in numbers {
                    number.encode(sink);
                }
            }
        }
    };
}

/// Declares the COM interfaces. Each line gives a name, Neptune's number, the IID, how many
/// descendants follow, and the line of ancestors.
macro_rules! interfaces {
    ($(
        $name:ident = $number:literal, $iid:literal, $descendants:literal, [$($ancestor:ident)*];
    )*) => {
        /// A COM interface that a guest may hold.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Interface {
            $($name,)*
        }

        /// Indexed by `Interface`.
        const INTERFACES: &[InterfaceInfo] = &[$(InterfaceInfo {
            interface: Interface::$name,
            name: stringify!($name),
            number: $number,
            iid: Guid::from_u128($iid),
            descendants: $descendants,
        },)*];

        $(
            #[derive(Clone, Copy, Debug, PartialEq)]
            pub enum $name {}

            impl InterfaceType for $name {
                const INTERFACE: Interface = Interface::$name;
            }

            $(impl Is<$ancestor> for $name {})*
        )*
    };
}
