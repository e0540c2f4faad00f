//! Reads a program's structs that hold pointers or tagged unions. Most of this is generated.

use alloc::vec::Vec;
use core::ffi::c_void;
use core::mem;

use despina_wire::neptune::c::{self, decoded};
use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Id};

use crate::arguments::{array, id_of, text};
use crate::com::Pointer;

/// A struct as C has it.
pub(crate) trait FromC {
    type Decoded<'a>;

    /// # Safety
    /// Its pointers are null or valid, for as long as the result is used.
    unsafe fn decode<'a>(&self) -> Self::Decoded<'a>;
}

/// A union as C has it.
trait SelectFromC {
    type Selector;
    type Decoded<'a>;

    /// # Safety
    /// As for [`FromC::decode`], and the union holds what the selector says.
    unsafe fn select<'a>(&self, selector: Self::Selector) -> Self::Decoded<'a>;
}

/// # Safety
/// The pointer is null or one of our objects.
unsafe fn id_of_raw<I>(object: *mut c_void) -> Id<I> {
    // SAFETY: the two types have one layout, and the caller vouches for the object.
    unsafe { id_of(mem::transmute::<*mut c_void, Option<Pointer>>(object)) }
}

#[allow(
    unused_unsafe,
    unreachable_patterns,
    clippy::undocumented_unsafe_blocks,
    reason = "all structs share one template"
)]
mod generated {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/from_c.rs"));
}

/// The size and the alignment of the value that follows a subobject's type.
fn layout_of(value: &SubobjectValue<'_>) -> Option<(usize, usize)> {
    fn of<T>() -> Option<(usize, usize)> {
        Some((size_of::<T>(), align_of::<T>()))
    }
    match value {
        SubobjectValue::RootSignature(_) => of::<*mut c_void>(),
        SubobjectValue::Shader(_) => of::<c::ShaderBytecode>(),
        SubobjectValue::StreamOutput(_) => of::<c::StreamOutputDesc>(),
        SubobjectValue::Blend(_) => of::<BlendDesc1>(),
        SubobjectValue::Rasterizer(_) => of::<D3d12RasterizerDesc>(),
        SubobjectValue::DepthStencil(_) => of::<DepthStencilDesc>(),
        SubobjectValue::DepthStencil1(_) => of::<DepthStencilDesc1>(),
        SubobjectValue::InputLayout(_) => of::<c::InputLayoutDesc>(),
        SubobjectValue::RenderTargetFormats(_) => of::<RtFormatArray>(),
        SubobjectValue::SampleDesc(_) => of::<SampleDesc>(),
        SubobjectValue::CachedPso(_) => of::<c::CachedPipelineState>(),
        SubobjectValue::ViewInstancing(_) => of::<c::ViewInstancingDesc>(),
        SubobjectValue::Number(_) => of::<u32>(),
        SubobjectValue::None => None,
    }
}

/// Takes the first subobject off a stream. One that is unknown or cut short has no value, which the
/// host refuses.
///
/// # Safety
/// As for [`FromC::decode`].
unsafe fn take_subobject<'a>(stream: &mut &[u8]) -> Option<Subobject<'a>> {
    let kind = PipelineStateSubobjectType(u32::from_le_bytes(*stream.first_chunk()?));
    // SAFETY: zeros are valid in every arm, as null pointers and empty arrays.
    let mut value: c::SubobjectValue = unsafe { mem::zeroed() };
    // SAFETY: as above.
    let layout = layout_of(&unsafe { value.select(kind) });
    let bytes = layout
        .and_then(|(size, alignment)| Some((alignment, stream.get(alignment..alignment + size)?)));
    let Some((start, bytes)) = bytes else {
        *stream = &[];
        return Some(Subobject {
            kind,
            value: SubobjectValue::None,
        });
    };

    *stream = stream
        .get((start + bytes.len()).next_multiple_of(size_of::<usize>())..)
        .unwrap_or_default();
    // SAFETY: the bytes are one of the union's arms, whose pointers the caller vouches for.
    unsafe {
        (&raw mut value)
            .cast::<u8>()
            .copy_from(bytes.as_ptr(), bytes.len());
        Some(Subobject {
            kind,
            value: value.select(kind),
        })
    }
}

impl FromC for c::PipelineStream {
    type Decoded<'a> = PipelineStream<'a>;

    unsafe fn decode<'a>(&self) -> PipelineStream<'a> {
        let mut subobjects = Vec::new();
        // SAFETY: the caller vouches for the stream, and for the pointers in it.
        unsafe {
            let mut stream = array(self.subobjects.cast::<u8>(), self.size as u64);
            while let Some(subobject) = take_subobject(&mut stream) {
                subobjects.push(subobject);
            }
        }
        PipelineStream(subobjects)
    }
}
