//! Command signatures: how the arguments of indirect commands lie in a buffer.

#![expect(unsafe_code, reason = "calls the library")]

use std::ptr;

use despina_ring::{CallError, require};
use despina_wire::neptune::c::{Arena, ToC};
use despina_wire::neptune::d3d12::{
    CommandSignatureDesc, IndirectArgumentDesc, IndirectArgumentType as Type, IndirectTarget,
};
use despina_wire::neptune::interfaces::D3d12CommandSignature;
use despina_wire::neptune::root_signature::MAX_ROOT_COST;

use crate::library::{GpuObject, LibraryDevice};

/// One for each root constant and vertex buffer, and some to spare.
const MAX_ARGUMENTS: usize = 128;

pub(crate) struct CommandSignature {
    /// What changes state, and then the draw or the dispatch. Each has its size in words.
    pub(crate) arguments: Vec<(IndirectArgumentDesc, usize)>,
    /// The type of the last.
    pub(crate) work: Type,
    /// The size of one command, and the distance between two.
    pub(crate) size: u32,
    pub(crate) stride: u32,
    /// The library only runs commands that change no state.
    pub(crate) object: Option<GpuObject<D3d12CommandSignature>>,
}

impl CommandSignature {
    pub(crate) fn new(
        device: &LibraryDevice,
        desc: &CommandSignatureDesc,
    ) -> Result<Self, CallError> {
        let count = desc.num_argument_descs as usize;
        let given = desc
            .argument_descs
            .get(..count)
            .filter(|_| count <= MAX_ARGUMENTS);
        let given = given.ok_or(CallError::BadCount("argument_descs"))?;
        let is_work = |argument: &IndirectArgumentDesc| {
            matches!(
                argument.kind,
                Type::DRAW | Type::DRAW_INDEXED | Type::DISPATCH
            )
        };
        require(
            given
                .iter()
                .position(is_work)
                .is_some_and(|index| index + 1 == count),
            "a command ends with its only draw or dispatch",
        )?;
        let mut arguments = Vec::new();
        let mut size = 0;
        for argument in given {
            let words =
                words_of(argument).ok_or(CallError::Unmet("each argument is one that we have"))?;
            arguments.push((*argument, words as usize));
            size += words * 4;
        }
        require(
            desc.byte_stride >= size && desc.byte_stride.is_multiple_of(4),
            "the stride has room for a command",
        )?;

        let mut arena = Arena::default();
        let library_desc = desc.to_c(&mut arena);
        // SAFETY: the one argument is a draw or a dispatch, which needs no root signature.
        let create = || unsafe {
            device.create(None, |device, iid, made| {
                device.create_command_signature(&library_desc, ptr::null_mut(), iid, made)
            })
        };
        Ok(Self {
            arguments,
            work: given[count - 1].kind,
            size,
            stride: desc.byte_stride,
            object: (count == 1).then(create).transpose()?,
        })
    }
}

/// How many 32-bit words an argument takes in the buffer.
fn words_of(argument: &IndirectArgumentDesc) -> Option<u32> {
    match (argument.kind, argument.target) {
        (Type::DRAW | Type::VERTEX_BUFFER_VIEW | Type::INDEX_BUFFER_VIEW, _) => Some(4),
        (Type::DRAW_INDEXED, _) => Some(5),
        (Type::DISPATCH, _) => Some(3),
        (_, IndirectTarget::RootParameter(_)) => Some(2),
        (_, IndirectTarget::Constants(constants)) => {
            Some(constants.num_32bit_values_to_set).filter(|&count| count <= MAX_ROOT_COST)
        }
        _ => None,
    }
}
