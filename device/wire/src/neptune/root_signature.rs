//! Reads a serialised root signature: the chunk `RTS0` of a container of compiled shaders.
//!
//! The chunk is all 32-bit words. Its lists are found by their offsets in bytes from its start.

use alloc::vec::Vec;

use zerocopy::FromBytes;

use super::d3d12::{
    DescriptorRange, DescriptorRange1, RootConstants, RootDescriptor, RootDescriptor1,
    RootParameterType, RootSignatureFlags, RootSignatureVersion, StaticSamplerDesc,
};

const CONTAINER_MAGIC: [u8; 4] = *b"DXBC";
const CHUNK_TAG: [u8; 4] = *b"RTS0";

/// The most words that a root signature's arguments may take.
pub const MAX_ROOT_COST: u32 = 64;

layouts! {
    ContainerHeader {
        magic: [u8; 4],
        hash: [u8; 16],
        version: u32,
        size: u32,
        chunk_count: u32,
    }

    ChunkHeader {
        tag: [u8; 4],
        size: u32,
    }

    /// Where a list is.
    List {
        count: u32,
        offset: u32,
    }

    SignatureHeader {
        version: RootSignatureVersion,
        parameters: List,
        static_samplers: List,
        flags: RootSignatureFlags,
    }

    ParameterHeader {
        kind: RootParameterType,
        visibility: u32,
        offset: u32,
    }
}

/// A root signature of version 1.0 or 1.1. In the first, no range or descriptor has flags.
#[derive(Clone, Debug, PartialEq)]
pub struct RootSignature {
    pub version: RootSignatureVersion,
    pub parameters: Vec<Parameter>,
    pub static_samplers: Vec<StaticSamplerDesc>,
    pub flags: RootSignatureFlags,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub kind: RootParameterType,
    pub visibility: u32,
    pub binding: Binding,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    Table(Vec<DescriptorRange1>),
    Constants(RootConstants),
    Descriptor(RootDescriptor1),
}

impl RootSignature {
    /// Returns `None` if the container has no root signature, one that is malformed, or a table of
    /// more than `max_ranges`.
    pub fn read(container: &[u8], max_ranges: usize) -> Option<Self> {
        let chunk = find_chunk(container)?;
        let header: SignatureHeader = read_at(chunk, 0)?;
        let has_flags = match header.version {
            RootSignatureVersion::V1_0 => false,
            RootSignatureVersion::V1_1 => true,
            _ => return None,
        };
        if header.parameters.count > MAX_ROOT_COST {
            return None;
        }
        let parameters = read_list(chunk, header.parameters)?
            .into_iter()
            .map(|parameter| read_parameter(chunk, parameter, has_flags, max_ranges));
        Some(Self {
            version: header.version,
            parameters: parameters.collect::<Option<_>>()?,
            static_samplers: read_list(chunk, header.static_samplers)?,
            flags: header.flags,
        })
    }
}

fn find_chunk(container: &[u8]) -> Option<&[u8]> {
    let header: ContainerHeader = read_at(container, 0)?;
    if header.magic != CONTAINER_MAGIC {
        return None;
    }
    let offsets = List {
        count: header.chunk_count,
        offset: size_of::<ContainerHeader>().try_into().ok()?,
    };
    let mut found = None;
    for offset in read_list::<u32>(container, offsets)? {
        let rest = container.get(offset as usize..)?;
        let (chunk, body) = ChunkHeader::read_from_prefix(rest).ok()?;
        // Of two, a library might take the other.
        if chunk.tag == CHUNK_TAG && found.replace(body.get(..chunk.size as usize)?).is_some() {
            return None;
        }
    }
    found
}

fn read_parameter(
    chunk: &[u8],
    header: ParameterHeader,
    has_flags: bool,
    max_ranges: usize,
) -> Option<Parameter> {
    let binding = match header.kind {
        RootParameterType::DESCRIPTOR_TABLE => {
            let ranges: List = read_at(chunk, header.offset)?;
            if ranges.count as usize > max_ranges {
                return None;
            }
            Binding::Table(if has_flags {
                read_list(chunk, ranges)?
            } else {
                let ranges = read_list::<DescriptorRange>(chunk, ranges)?;
                ranges.into_iter().map(Into::into).collect()
            })
        }
        RootParameterType::CONSTANTS => Binding::Constants(read_at(chunk, header.offset)?),
        RootParameterType::CBV | RootParameterType::SRV | RootParameterType::UAV => {
            Binding::Descriptor(if has_flags {
                read_at(chunk, header.offset)?
            } else {
                read_at::<RootDescriptor>(chunk, header.offset)?.into()
            })
        }
        _ => return None,
    };
    Some(Parameter {
        kind: header.kind,
        visibility: header.visibility,
        binding,
    })
}

fn read_at<T: FromBytes>(bytes: &[u8], offset: u32) -> Option<T> {
    let (value, _) = T::read_from_prefix(bytes.get(offset as usize..)?).ok()?;
    Some(value)
}

fn read_list<T: FromBytes>(bytes: &[u8], list: List) -> Option<Vec<T>> {
    if list.count == 0 {
        return Some(Vec::new());
    }
    let size = size_of::<T>().checked_mul(list.count as usize)?;
    let elements = bytes.get(list.offset as usize..)?.get(..size)?;
    let elements = elements.chunks(size_of::<T>());
    elements.map(|element| read_at(element, 0)).collect()
}
