//! The kinds of value that options have, as they are read and as they are written back.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{
    OsStringValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser,
};
use despina_gpu::DisplaySize;
use despina_vmm::{CpuCount, HostmemSize};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::print::Text;
use crate::graphics::Direct3d;
use crate::size::Size;

/// Declares the words that an option takes.
macro_rules! choice {
    ($name:ident { $($variants:tt)* }) => {
        #[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub(crate) enum $name { $($variants)* }
    };
}

choice!(Switch {
    #[value(aliases = ["true", "yes"])]
    On,
    #[value(aliases = ["false", "no"])]
    Off,
});

choice!(Availability {
    /// On, if its program is installed and works
    Auto,
    #[value(aliases = ["true", "yes"])]
    On,
    #[value(aliases = ["false", "no", "none"])]
    Off,
});

choice!(SecureBoot {
    /// Firmware without Secure Boot. It has the UEFI shell
    #[value(aliases = ["false", "no"])]
    Off,
    /// Firmware with Secure Boot and no keys, which is enough for Windows 11's Setup
    Capable,
    /// With the distribution's and Microsoft's keys. Test-signed drivers do not load
    #[value(aliases = ["true", "yes"])]
    On,
});

choice!(Sandbox {
    /// Landlock and seccomp. A kernel that lacks either is an error
    #[value(aliases = ["true", "yes"])]
    On,
    /// Whichever of them the kernel has
    Partial,
    #[value(aliases = ["false", "no"])]
    Off,
});

choice!(Clock {
    #[value(alias = "localtime")]
    Local,
    Utc,
});

choice!(Display {
    /// A window, if there is a desktop to put it on
    Auto,
    Window,
    None,
});

choice!(Renderer {
    /// Direct3D, in the safest place that the command has for it
    Auto,
    /// Threads of this process, whose crash stops the guest
    Embedded,
    /// A sandboxed child process, whose crash the guest survives
    Process,
    /// The guest gets a screen and no Direct3D
    None,
});

impl Renderer {
    /// For a command that offers only some.
    pub(crate) fn among(kinds: &[Self]) -> impl TypedValueParser<Value = Self> + use<> {
        PossibleValuesParser::new(kinds.iter().filter_map(Self::to_possible_value))
            .try_map(|name| Self::from_str(&name, true))
    }

    pub(crate) fn direct3d(self) -> Direct3d {
        match self {
            Self::Auto | Self::Embedded | Self::Process => Direct3d::Required,
            Self::None => Direct3d::Absent,
        }
    }
}

/// A file, or one of a few words. A file with such a name is written as `./none`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Word(&'static str),
    File(PathBuf),
}

impl Place {
    pub(crate) const NONE: Self = Self::Word("none");

    /// [`super::words`] has turned the words that mean the same into these.
    pub(super) fn parser(words: &'static [&'static str]) -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().map(|path| {
            let word = words.iter().find(|word| path.as_os_str() == **word);
            word.map_or(Self::File(path), |word| Self::Word(word))
        })
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }

    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Word(word) => serializer.serialize_str(word),
            Self::File(path) => Text(path.as_os_str()).serialize(serializer),
        }
    }
}

#[derive(Clone)]
pub(crate) enum VncPlace {
    Nowhere,
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl VncPlace {
    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        if let Self::Unix(path) = self {
            Some(path)
        } else {
            None
        }
    }

    pub(crate) fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text| Self::parse(&text))
    }

    fn parse(text: &OsStr) -> Result<Self, &'static str> {
        const FIRST_PORT: u16 = 5900;
        let bytes = text.as_bytes();
        if let Some(path) = bytes
            .strip_prefix(b"unix:")
            .or(bytes.contains(&b'/').then_some(bytes))
        {
            return Ok(Self::Unix(OsStr::from_bytes(path).into()));
        }
        let text = text.to_string_lossy();
        let text = text.trim().to_ascii_lowercase();
        let (text, is_display) = match text.strip_prefix(':') {
            _ if ["none", "off", "false", "no"].contains(&&*text) => return Ok(Self::Nowhere),
            _ if ["on", "true", "yes"].contains(&&*text) => ("0", true),
            number => (number.unwrap_or(&text), number.is_some()),
        };
        let mut address = host_address(text).ok_or("write a port, ADDRESS:PORT or unix:PATH")?;
        // Viewers take small numbers for displays too.
        if address.port() < if is_display { FIRST_PORT } else { 100 } {
            address.set_port(FIRST_PORT + address.port());
        }
        Ok(Self::Tcp(address))
    }
}

/// A bare port is on loopback.
pub(crate) fn host_address(text: &str) -> Option<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse().ok();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or(text.parse().ok())
}

pub(super) fn cpus(text: &str) -> Result<CpuCount, String> {
    text.trim()
        .parse()
        .ok()
        .and_then(CpuCount::new)
        .ok_or_else(|| format!("it must be from 1 to {}", CpuCount::MAX))
}

pub(super) fn cpus_as_number<S: Serializer>(
    cpus: &Option<CpuCount>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    cpus.map(CpuCount::get).serialize(serializer)
}

/// A value that is written as the text that its flag would take.
pub(crate) trait Spelled: Sized {
    fn spelled(&self) -> String;

    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.spelled())
    }

    fn write_all<S: Serializer>(values: &[Self], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(Self::spelled))
    }
}

impl<T: Spelled> Spelled for Option<T> {
    fn spelled(&self) -> String {
        self.as_ref().map(T::spelled).unwrap_or_default()
    }
}

impl Spelled for Size {
    fn spelled(&self) -> String {
        self.to_string()
    }
}

impl Spelled for HostmemSize {
    fn spelled(&self) -> String {
        Size(self.bytes()).to_string()
    }
}

impl Spelled for DisplaySize {
    fn spelled(&self) -> String {
        format!("{}x{}", self.width(), self.height())
    }
}

impl Spelled for Uuid {
    fn spelled(&self) -> String {
        self.to_string()
    }
}

impl Serialize for VncPlace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nowhere => serializer.serialize_str("none"),
            Self::Tcp(address) => serializer.collect_str(address),
            Self::Unix(path) => Text(&[OsStr::new("unix"), path.as_os_str()].join(OsStr::new(":")))
                .serialize(serializer),
        }
    }
}
