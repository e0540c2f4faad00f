//! Root signatures: what a command list gives to a pipeline's shaders.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;

use despina_ring::{CallError, require};
use despina_wire::neptune::d3d12::{DescriptorHeapType, DescriptorRangeType, RootParameterType};
use despina_wire::neptune::interfaces::D3d12RootSignature;
use despina_wire::neptune::root_signature::{self as serialized, Binding, MAX_ROOT_COST};
use zerocopy::IntoBytes;

use super::resource::Reserve;
use crate::library::{GpuObject, LibraryDevice};

const MAX_STATIC_SAMPLERS: usize = 2032;
const MAX_RANGES: usize = 4096;

/// The memory of a root signature, and of each of its ranges and samplers.
const SIGNATURE_SIZE: u64 = 16 << 10;
const ENTRY_SIZE: u64 = 1 << 10;

/// What is needed to check the argument for one parameter.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) kind: RootParameterType,
    /// Where its constants are among all of the signature's.
    pub(crate) first_constant: usize,
    pub(crate) num_constants: usize,
    /// The type of heap that a table is in.
    pub(crate) heap_type: DescriptorHeapType,
}

pub(crate) struct RootSignature {
    pub(crate) object: GpuObject<D3d12RootSignature>,
    pub(crate) parameters: Vec<Parameter>,
    /// Without the flags that are only hints.
    layout: serialized::RootSignature,
}

impl RootSignature {
    /// `container` is serialised, or is a shader that has a root signature in it.
    pub(crate) fn new(
        device: &LibraryDevice,
        container: &[u8],
        reserve: Reserve<'_>,
    ) -> Result<Self, CallError> {
        let container = sealed(container)?;
        let bytes = container.as_bytes();
        let layout = serialized::RootSignature::read(bytes, MAX_RANGES);
        let mut layout = layout.ok_or(CallError::Unmet("the blob has a root signature"))?;
        require(
            layout.static_samplers.len() <= MAX_STATIC_SAMPLERS,
            "there are at most 2,032 samplers",
        )?;
        let parameters = check_parameters(&layout)?;

        let mut entries = layout.static_samplers.len();
        for parameter in &mut layout.parameters {
            match &mut parameter.binding {
                Binding::Table(ranges) => {
                    entries += ranges.len();
                    for range in ranges {
                        range.flags = 0;
                    }
                }
                Binding::Descriptor(descriptor) => descriptor.flags = 0,
                Binding::Constants(_) => {}
            }
        }
        let charge = reserve(SIGNATURE_SIZE + entries as u64 * ENTRY_SIZE)?;
        // SAFETY: the blob has that size, and the library checks what we have not.
        let object = unsafe {
            device.create(Some(charge), |device, iid, made| {
                device.create_root_signature(0, bytes.as_ptr(), bytes.len() as u64, iid, made)
            })
        }?;
        Ok(Self {
            object,
            parameters,
            layout,
        })
    }

    /// Whether arguments for this signature suit a pipeline that was made for `other`.
    #[inline]
    pub(crate) fn is_compatible_with(&self, other: &Self) -> bool {
        ptr::eq(self, other)
            || (self.layout.parameters == other.layout.parameters
                && self.layout.static_samplers.len() == other.layout.static_samplers.len())
    }
}

fn check_parameters(layout: &serialized::RootSignature) -> Result<Vec<Parameter>, CallError> {
    let mut parameters = Vec::new();
    let mut cost = 0_u32;
    let mut first_constant = 0;
    for parameter in &layout.parameters {
        let mut checked = Parameter {
            kind: parameter.kind,
            first_constant,
            num_constants: 0,
            heap_type: DescriptorHeapType::CBV_SRV_UAV,
        };
        let words = match &parameter.binding {
            Binding::Table(ranges) => {
                let samplers = ranges
                    .iter()
                    .filter(|range| range.range_type == DescriptorRangeType::SAMPLER)
                    .count();
                require(
                    samplers == 0 || samplers == ranges.len(),
                    "samplers have tables of their own",
                )?;
                if samplers > 0 {
                    checked.heap_type = DescriptorHeapType::SAMPLER;
                }
                1
            }
            Binding::Constants(constants) => {
                checked.num_constants = constants.num_32bit_values as usize;
                constants.num_32bit_values
            }
            Binding::Descriptor(_) => 2,
        };
        cost = cost.saturating_add(words);
        require(
            cost <= MAX_ROOT_COST && parameters.len() < MAX_ROOT_COST as usize,
            "the arguments take at most 64 words",
        )?;
        first_constant += checked.num_constants;
        parameters.push(checked);
    }
    Ok(parameters)
}

/// A copy of a container with the right hash. The library insists on that, but Triton leaves it out
/// of the containers that it makes for DXIL.
pub(super) fn sealed(container: &[u8]) -> Result<Vec<u32>, CallError> {
    /// The words of a container's header, and which of them is its size.
    const HEADER_WORDS: usize = 8;
    const SIZE_WORD: usize = 6;

    // A container for DXIL need not end at a whole word.
    let mut words = vec![0_u32; container.len().div_ceil(size_of::<u32>())];
    words.as_mut_bytes()[..container.len()].copy_from_slice(container);
    let size = words.get(SIZE_WORD).map_or(0, |&size| size as usize);
    let sizes = HEADER_WORDS * size_of::<u32>()..=container.len();
    require(
        container.starts_with(b"DXBC") && sizes.contains(&size),
        "the bytecode is a whole container",
    )?;
    words.truncate(size.div_ceil(size_of::<u32>()));
    words[SIZE_WORD] = words[SIZE_WORD].next_multiple_of(4);
    despina_dxbc::seal(&mut words);
    Ok(words)
}
