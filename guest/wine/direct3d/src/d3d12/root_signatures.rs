//! The objects that serialising and deserialising a root signature return.

#![expect(non_snake_case, reason = "COM's methods have Direct3D's names")]

use alloc::vec::Vec;
use core::ffi::c_void;
use core::ptr;

use despina_wire::neptune::c::{self, Arena, ToC};
use despina_wire::neptune::calls::d3d12::D3D12SerializeVersionedRootSignature;
use despina_wire::neptune::d3d12::{
    AnyRootSignatureDesc, DescriptorRangeType, RootBinding, RootBinding1, RootDescriptorTable,
    RootDescriptorTable1, RootParameter, RootParameter1, RootSignatureDesc, RootSignatureDesc1,
    RootSignatureVersion as Version, VersionedRootSignatureDesc,
};
use despina_wire::neptune::root_signature::{Binding, RootSignature};
use despina_wire::neptune::{HResult, ObjectId};
use windows_core::{IUnknown, IUnknown_Vtbl, implement, interface};

use crate::arguments::write;
use crate::host::connect;

/// With the longest message, this fits in a reply.
const MAX_BLOB_SIZE: u32 = 56 << 10;
const MAX_MESSAGE_SIZE: u32 = 4 << 10;

/// What version 1.0 assumes, in version 1.1's flags.
const DESCRIPTORS_VOLATILE: u32 = 1;
const DATA_VOLATILE: u32 = 2;

#[interface("8ba5fb08-5195-40e2-ac58-0d989c3a0102")]
pub(crate) unsafe trait ID3DBlob: IUnknown {
    fn GetBufferPointer(&self) -> *const u8;
    fn GetBufferSize(&self) -> usize;
}

#[interface("34ab647b-3cc8-46ac-841b-c0965645c046")]
unsafe trait ID3D12RootSignatureDeserializer: IUnknown {
    fn GetRootSignatureDesc(&self) -> *const c_void;
}

#[interface("7f91ce67-090c-4bb7-b78e-ed8ff2e31da0")]
unsafe trait ID3D12VersionedRootSignatureDeserializer: IUnknown {
    fn GetRootSignatureDescAtVersion(&self, version: u32, output: *mut *const c_void) -> u32;
    fn GetUnconvertedRootSignatureDesc(&self) -> *const c_void;
}

#[implement(ID3DBlob)]
struct Blob(Vec<u8>);

impl ID3DBlob_Impl for Blob_Impl {
    unsafe fn GetBufferPointer(&self) -> *const u8 {
        self.0.as_ptr()
    }

    unsafe fn GetBufferSize(&self) -> usize {
        self.0.len()
    }
}

/// Has the host serialise a description. Returns the result, the blob and the message.
pub(crate) fn serialize(
    desc: Option<VersionedRootSignatureDesc<'_>>,
) -> (HResult, [Option<ID3DBlob>; 2]) {
    let call = D3D12SerializeVersionedRootSignature {
        desc,
        blob_size: Some(MAX_BLOB_SIZE),
        message_size: Some(MAX_MESSAGE_SIZE),
    };
    match connect().map(|host| host.ask(ObjectId::NULL, &call)) {
        Ok(reply) => (
            reply.result,
            [reply.blob.0, reply.message.0]
                .map(|bytes| (!bytes.is_empty()).then(|| Blob(bytes).into())),
        ),
        Err(result) => (result, [None, None]),
    }
}

/// A root signature in both versions, as C has them.
struct Descriptions {
    version: Version,
    old: c::VersionedRootSignatureDesc,
    new: c::VersionedRootSignatureDesc,
    _arena: Arena,
}

impl Descriptions {
    fn read(container: &[u8]) -> Result<Self, HResult> {
        let signature = RootSignature::read(container, usize::MAX).ok_or(HResult::INVALID_ARG)?;
        let RootSignature {
            version,
            mut parameters,
            static_samplers,
            flags,
        } = signature;
        let [num_parameters, num_static_samplers] =
            [parameters.len(), static_samplers.len()].map(|count| count.try_into().unwrap_or(0));

        let mut old_ranges = Vec::new();
        for parameter in &mut parameters {
            if version == Version::V1_0 {
                make_volatile(&mut parameter.binding);
            }
            old_ranges.push(match &parameter.binding {
                Binding::Table(ranges) => ranges.iter().copied().map(Into::into).collect(),
                _ => Vec::new(),
            });
        }

        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (parameter, old_ranges) in parameters.iter().zip(&old_ranges) {
            let num_descriptor_ranges = old_ranges.len().try_into().unwrap_or(0);
            let (old_binding, new_binding) = match &parameter.binding {
                Binding::Table(ranges) => (
                    RootBinding::Table(RootDescriptorTable {
                        num_descriptor_ranges,
                        ranges: old_ranges,
                    }),
                    RootBinding1::Table(RootDescriptorTable1 {
                        num_descriptor_ranges,
                        ranges,
                    }),
                ),
                &Binding::Constants(constants) => (
                    RootBinding::Constants(constants),
                    RootBinding1::Constants(constants),
                ),
                &Binding::Descriptor(descriptor) => (
                    RootBinding::Descriptor(descriptor.into()),
                    RootBinding1::Descriptor(descriptor),
                ),
            };
            let (parameter_type, shader_visibility) = (parameter.kind, parameter.visibility);
            old.push(RootParameter {
                parameter_type,
                binding: old_binding,
                shader_visibility,
            });
            new.push(RootParameter1 {
                parameter_type,
                binding: new_binding,
                shader_visibility,
            });
        }

        let static_samplers = &static_samplers;
        let old = RootSignatureDesc {
            num_parameters,
            parameters: old,
            num_static_samplers,
            static_samplers,
            flags,
        };
        let new = RootSignatureDesc1 {
            num_parameters,
            parameters: new,
            num_static_samplers,
            static_samplers,
            flags,
        };
        let mut arena = Arena::default();
        Ok(Self {
            version,
            old: VersionedRootSignatureDesc {
                version: Version::V1_0,
                desc: AnyRootSignatureDesc::Version10(old),
            }
            .to_c(&mut arena),
            new: VersionedRootSignatureDesc {
                version: Version::V1_1,
                desc: AnyRootSignatureDesc::Version11(new),
            }
            .to_c(&mut arena),
            _arena: arena,
        })
    }

    fn at(&self, version: Version) -> *const c_void {
        match version {
            Version::V1_0 => ptr::from_ref(&self.old).cast(),
            Version::V1_1 => ptr::from_ref(&self.new).cast(),
            _ => ptr::null(),
        }
    }
}

fn make_volatile(binding: &mut Binding) {
    match binding {
        Binding::Table(ranges) => {
            for range in ranges {
                let has_data = range.range_type != DescriptorRangeType::SAMPLER;
                range.flags = DESCRIPTORS_VOLATILE | if has_data { DATA_VOLATILE } else { 0 };
            }
        }
        Binding::Descriptor(descriptor) => descriptor.flags = DATA_VOLATILE,
        Binding::Constants(_) => {}
    }
}

#[implement(ID3D12RootSignatureDeserializer)]
struct Deserializer(Descriptions);

impl ID3D12RootSignatureDeserializer_Impl for Deserializer_Impl {
    unsafe fn GetRootSignatureDesc(&self) -> *const c_void {
        ptr::from_ref(&self.0.old.desc).cast()
    }
}

#[implement(ID3D12VersionedRootSignatureDeserializer)]
struct VersionedDeserializer(Descriptions);

impl ID3D12VersionedRootSignatureDeserializer_Impl for VersionedDeserializer_Impl {
    unsafe fn GetRootSignatureDescAtVersion(
        &self,
        version: u32,
        output: *mut *const c_void,
    ) -> u32 {
        let desc = self.0.at(Version(version));
        // SAFETY: Direct3D's contract.
        unsafe { write(output, desc) };
        if desc.is_null() {
            HResult::INVALID_ARG.0
        } else {
            HResult::OK.0
        }
    }

    unsafe fn GetUnconvertedRootSignatureDesc(&self) -> *const c_void {
        self.0.at(self.0.version)
    }
}

pub(crate) fn deserializer(container: &[u8]) -> Result<IUnknown, HResult> {
    Ok(Deserializer(Descriptions::read(container)?).into())
}

pub(crate) fn versioned_deserializer(container: &[u8]) -> Result<IUnknown, HResult> {
    Ok(VersionedDeserializer(Descriptions::read(container)?).into())
}
