//! Direct3D 12's enums, flags and structs. Those that equal Direct3D 11's are in [`super::types`].
//!
//! A struct has its C layout, unless [`super::c`] has another of its name.

#![allow(clippy::large_enum_variant, reason = "a union is as large as in C")]

use alloc::vec::Vec;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::command::Reply;
use super::interfaces::{self, Id};
use super::types::*;
use super::values::{Blob, Bool};
use crate::codec::{DecodeError, Reader, Sink, Wire, WireVersion};

identifier! {
    /// A place in a buffer. Zero is none.
    GpuAddress(u64)
}

identifier! {
    /// A descriptor, to the calls that write it or read it at once. Zero is none.
    CpuDescriptor(u64)
}

identifier! {
    /// A descriptor, to shaders. Zero is none.
    GpuDescriptor(u64)
}

include!(concat!(env!("OUT_DIR"), "/d3d12.rs"));

impl Reply for CommandListType {}

/// In a transition barrier, in place of one subresource's index.
pub const ALL_SUBRESOURCES: u32 = u32::MAX;

/// A shader resource view's mapping that leaves each channel where it is.
pub const IDENTITY_MAPPING: u32 = 0x1688;

/// The usual alignment of heaps and of the resources in them.
pub const PLACEMENT_ALIGNMENT: u64 = 64 << 10;

/// The alignment of the rows of a texture that is laid out in a buffer.
pub const PITCH_ALIGNMENT: u32 = 256;

wire_struct! {
    /// One of a pipeline's settings.
    Subobject<'a> {
        kind: PipelineStateSubobjectType,
        value: SubobjectValue<'a> = kind,
    }
}

/// The settings of a pipeline, in any order. Those that are left out have their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PipelineStream<'a>(pub Vec<Subobject<'a>>);

impl<'a> Wire<'a> for PipelineStream<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        // Version 1 sends the guest's memory as it is, whose pointers mean nothing here.
        if reader.version() == WireVersion::V1 {
            let _size: u64 = reader.read()?;
            let _bytes: Blob = reader.read()?;
            return Ok(Self::default());
        }
        reader.read().map(Self)
    }

    fn encode(&self, sink: &mut impl Sink) {
        if sink.version() == WireVersion::V1 {
            0_u64.encode(sink);
            Blob::default().encode(sink);
        } else {
            self.0.encode(sink);
        }
    }
}

impl HeapProperties {
    /// A heap of one of the three standard types.
    pub fn of_type(kind: HeapType) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    /// Whether the CPU can reach a heap's memory.
    pub fn is_cpu_visible(&self) -> bool {
        match self.kind {
            HeapType::UPLOAD | HeapType::READBACK => true,
            HeapType::CUSTOM => matches!(
                self.cpu_page_property,
                CpuPageProperty::WRITE_COMBINE | CpuPageProperty::WRITE_BACK
            ),
            _ => false,
        }
    }
}

impl ResourceDesc {
    /// A buffer of this size.
    pub fn buffer(size: u64) -> Self {
        Self {
            dimension: ResourceDimension::BUFFER,
            layout: D3d12TextureLayout::ROW_MAJOR,
            width: size,
            ..Self::texture(1, 1, Format::UNKNOWN)
        }
    }

    /// A two-dimensional texture with one level and one sample.
    pub fn texture(width: u32, height: u32, format: Format) -> Self {
        Self {
            dimension: ResourceDimension::TEXTURE2D,
            width: width.into(),
            height,
            depth_or_array_size: 1,
            mip_levels: 1,
            format,
            sample_desc: SampleDesc {
                count: 1,
                quality: 0,
            },
            ..Self::default()
        }
    }

    pub fn is_buffer(&self) -> bool {
        self.dimension == ResourceDimension::BUFFER
    }
}

/// Converts between two versions of a struct, by the fields that both have.
macro_rules! common_fields {
    ($old:ident, $new:ident: $($field:ident),*) => {
        impl From<$old> for $new {
            fn from(old: $old) -> Self {
                Self { $($field: old.$field,)* ..Self::default() }
            }
        }

        impl From<$new> for $old {
            fn from(new: $new) -> Self {
                Self { $($field: new.$field,)* }
            }
        }
    };
}
common_fields!(
    ResourceDesc, ResourceDesc1: dimension, alignment, width, height, depth_or_array_size,
    mip_levels, format, sample_desc, layout, flags
);
common_fields!(
    DepthStencilDesc, DepthStencilDesc1: depth_enable, depth_write_mask, depth_func, stencil_enable,
    stencil_read_mask, stencil_write_mask, front_face, back_face
);
common_fields!(
    DescriptorRange, DescriptorRange1: range_type, num_descriptors, base_shader_register,
    register_space, offset_in_descriptors_from_table_start
);
common_fields!(RootDescriptor, RootDescriptor1: shader_register, register_space);

impl<'a> From<&'a [u8]> for ShaderBytecode<'a> {
    fn from(bytecode: &'a [u8]) -> Self {
        Self {
            bytecode: Blob(bytecode),
            bytecode_length: bytecode.len() as u64,
        }
    }
}

impl D3d12ResourceBarrier {
    /// Moves all of a resource from one state to another.
    pub fn transition(
        resource: Id<interfaces::D3d12Resource>,
        state_before: ResourceStates,
        state_after: ResourceStates,
    ) -> Self {
        Self {
            kind: ResourceBarrierType::TRANSITION,
            flags: 0,
            details: BarrierDetails::Transition(ResourceTransitionBarrier {
                resource,
                subresource: ALL_SUBRESOURCES,
                state_before,
                state_after,
            }),
        }
    }
}

impl TextureCopyLocation {
    pub fn subresource(resource: Id<interfaces::D3d12Resource>, index: u32) -> Self {
        Self {
            resource,
            kind: TextureCopyType::SUBRESOURCE_INDEX,
            place: CopyPlace::Subresource(index),
        }
    }

    pub fn footprint(
        resource: Id<interfaces::D3d12Resource>,
        footprint: PlacedSubresourceFootprint,
    ) -> Self {
        Self {
            resource,
            kind: TextureCopyType::PLACED_FOOTPRINT,
            place: CopyPlace::Footprint(footprint),
        }
    }
}
