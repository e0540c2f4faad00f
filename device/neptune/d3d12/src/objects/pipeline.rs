//! Pipelines. A guest can describe one in three ways, and the library always gets it as a stream.

#![expect(unsafe_code, reason = "calls the library")]

use std::sync::Arc;

use despina_renderer::Charge;
use despina_ring::{CallError, require};
use despina_wire::neptune::c::{self, Arena, ToC};
use despina_wire::neptune::d3d12::{
    ComputePipelineStateDesc, GraphicsPipelineStateDesc, PipelineStateSubobjectType as Type,
    PipelineStream, RtFormatArray, ShaderBytecode, StreamOutputDesc, Subobject,
    SubobjectValue as Value,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12RootSignature};
use despina_wire::neptune::types::{Format, SampleDesc};
use despina_wire::neptune::{Bool, Id};
use zerocopy::IntoBytes;

use super::root_signature::{RootSignature, sealed};
use super::shape::depth_format;
use crate::library::{GpuObject, LibraryDevice};

const MAX_INPUT_ELEMENTS: usize = 32;
const MAX_ELEMENT_OFFSET: u32 = 2047;
const APPEND_ELEMENT: u32 = u32::MAX;
const MAX_STREAM_OUTPUT_ENTRIES: usize = 512;
const STREAM_OUTPUT_SLOTS: u32 = 4;

/// The memory of a pipeline, and how much more it takes for each byte of its shaders.
const PIPELINE_SIZE: u64 = 64 << 10;
const SIZE_PER_SHADER_BYTE: u64 = 32;

/// What a draw or a dispatch must know of its pipeline.
#[derive(Clone, Copy)]
pub(crate) struct Properties {
    pub(crate) is_compute: bool,
    pub(crate) takes_patches: bool,
    pub(crate) samples: u32,
    /// Which render targets it writes.
    pub(crate) targets: [bool; 8],
    pub(crate) uses_depth: bool,
}

pub(crate) struct Pipeline {
    pub(crate) object: GpuObject<D3d12PipelineState>,
    /// The library only borrows it.
    pub(crate) root_signature: Arc<RootSignature>,
    pub(crate) properties: Properties,
}

/// Any of the three descriptions.
pub(crate) struct Settings<'a>(Vec<Subobject<'a>>);

impl<'a> Settings<'a> {
    fn of(values: impl IntoIterator<Item = (Type, Value<'a>)>) -> Self {
        Self(
            values
                .into_iter()
                .map(|(kind, value)| Subobject { kind, value })
                .collect(),
        )
    }

    pub(crate) fn of_graphics(desc: GraphicsPipelineStateDesc<'a>) -> Self {
        let formats = RtFormatArray {
            formats: desc.rtv_formats,
            num_render_targets: desc.num_render_targets,
        };
        Self::of([
            (
                Type::ROOT_SIGNATURE,
                Value::RootSignature(desc.root_signature),
            ),
            (Type::VS, Value::Shader(desc.vs)),
            (Type::PS, Value::Shader(desc.ps)),
            (Type::DS, Value::Shader(desc.ds)),
            (Type::HS, Value::Shader(desc.hs)),
            (Type::GS, Value::Shader(desc.gs)),
            (Type::STREAM_OUTPUT, Value::StreamOutput(desc.stream_output)),
            (Type::BLEND, Value::Blend(desc.blend_state)),
            (Type::SAMPLE_MASK, Value::Number(desc.sample_mask)),
            (Type::RASTERIZER, Value::Rasterizer(desc.rasterizer_state)),
            (
                Type::DEPTH_STENCIL,
                Value::DepthStencil(desc.depth_stencil_state),
            ),
            (Type::INPUT_LAYOUT, Value::InputLayout(desc.input_layout)),
            (
                Type::IB_STRIP_CUT_VALUE,
                Value::Number(desc.ib_strip_cut_value),
            ),
            (
                Type::PRIMITIVE_TOPOLOGY,
                Value::Number(desc.primitive_topology_type.0),
            ),
            (
                Type::RENDER_TARGET_FORMATS,
                Value::RenderTargetFormats(formats),
            ),
            (Type::DEPTH_STENCIL_FORMAT, Value::Number(desc.dsv_format.0)),
            (Type::SAMPLE_DESC, Value::SampleDesc(desc.sample_desc)),
        ])
    }

    pub(crate) fn of_compute(desc: ComputePipelineStateDesc<'a>) -> Self {
        Self::of([
            (
                Type::ROOT_SIGNATURE,
                Value::RootSignature(desc.root_signature),
            ),
            (Type::CS, Value::Shader(desc.cs)),
        ])
    }

    pub(crate) fn of_stream(stream: PipelineStream<'a>) -> Self {
        Self(stream.0)
    }

    /// The root signature that is named. If that is null, a shader must have one in it.
    pub(crate) fn root_signature(&self) -> Id<D3d12RootSignature> {
        let named = self.0.iter().find_map(|subobject| match subobject.value {
            Value::RootSignature(id) => Some(id),
            _ => None,
        });
        named.unwrap_or_default()
    }

    pub(crate) fn shaders(&self) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter_map(|subobject| match subobject.value {
            Value::Shader(shader) => code_of(shader),
            _ => None,
        })
    }

    pub(crate) fn memory_size(&self) -> u64 {
        let code_size: usize = self.shaders().map(<[u8]>::len).sum();
        PIPELINE_SIZE + code_size as u64 * SIZE_PER_SHADER_BYTE
    }

    /// Checks the settings, and copies them out of the command.
    pub(crate) fn prepare(
        &self,
        root_signature: Arc<RootSignature>,
    ) -> Result<Prepared, CallError> {
        let mut prepared = Prepared {
            stream: Vec::new(),
            arena: Arena::default(),
            properties: Properties {
                is_compute: false,
                takes_patches: false,
                samples: 1,
                targets: [false; _],
                uses_depth: true,
            },
            stages: Vec::new(),
            root_signature,
        };
        prepared.push(
            Type::ROOT_SIGNATURE,
            prepared.root_signature.object.as_raw(),
        );
        let mut seen = Vec::new();
        for Subobject { kind, value } in &self.0 {
            require(!seen.contains(kind), "no setting is given twice")?;
            seen.push(*kind);
            prepared.add(*kind, value)?;
        }

        let has = |stage| prepared.stages.contains(&stage);
        let is_graphics = has(Type::VS) && !has(Type::CS) && has(Type::HS) == has(Type::DS);
        require(
            is_graphics || prepared.stages == [Type::CS],
            "the shaders make a whole pipeline",
        )?;
        prepared.properties.takes_patches = has(Type::HS);
        prepared.properties.is_compute = !is_graphics;
        Ok(prepared)
    }
}

fn code_of(shader: ShaderBytecode<'_>) -> Option<&[u8]> {
    let length = shader.bytecode_length.try_into().unwrap_or(usize::MAX);
    let code = shader.bytecode.0;
    Some(&code[..code.len().min(length)]).filter(|code| !code.is_empty())
}

/// A pipeline's settings as the library takes them. Compiling them needs nothing else.
pub(crate) struct Prepared {
    /// Each subobject starts at a multiple of a pointer's size.
    stream: Vec<usize>,
    arena: Arena,
    properties: Properties,
    stages: Vec<Type>,
    root_signature: Arc<RootSignature>,
}

// SAFETY: the arena only has arrays of numbers and of pointers into itself.
unsafe impl Send for Prepared {}

impl Prepared {
    fn push<T: Copy>(&mut self, kind: Type, value: T) {
        #[repr(C)]
        struct Record<T>(Type, T);

        const { assert!(align_of::<T>() <= align_of::<usize>()) };
        let start = self.stream.len();
        self.stream.resize(
            start + size_of::<Record<T>>().div_ceil(size_of::<usize>()),
            0,
        );
        // SAFETY: the room has just been made, and is aligned.
        unsafe {
            self.stream
                .as_mut_ptr()
                .add(start)
                .cast::<Record<T>>()
                .write(Record(kind, value))
        };
    }

    fn push_converted<T: ToC<C: Copy>>(&mut self, kind: Type, value: &T) {
        let value = value.to_c(&mut self.arena);
        self.push(kind, value);
    }

    fn add(&mut self, kind: Type, value: &Value<'_>) -> Result<(), CallError> {
        match value {
            Value::Shader(shader) => self.add_shader(kind, *shader)?,
            Value::StreamOutput(desc) => {
                require(
                    is_sound_stream_output(desc),
                    "the stream output is within Direct3D's limits",
                )?;
                self.push_converted(kind, desc);
            }
            Value::InputLayout(desc) => {
                let elements = &desc.input_element_descs;
                let are_sound = elements.iter().all(|element| {
                    element.semantic_name.0.is_some()
                        && matches!(
                            element.aligned_byte_offset,
                            0..=MAX_ELEMENT_OFFSET | APPEND_ELEMENT
                        )
                        && is_color_format(element.format)
                });
                require(
                    are_sound && elements.len() <= MAX_INPUT_ELEMENTS,
                    "the input layout is sound",
                )?;
                self.push_converted(kind, desc);
            }
            Value::RenderTargetFormats(array) => {
                let used = array.formats.get(..array.num_render_targets as usize);
                let used = used.ok_or(CallError::BadCount("render target formats"))?;
                for (is_written, &format) in self.properties.targets.iter_mut().zip(used) {
                    *is_written = format != Format::UNKNOWN;
                    require(
                        !*is_written || is_color_format(format),
                        "render targets have colours",
                    )?;
                }
                self.push(kind, *array);
            }
            Value::SampleDesc(desc) => {
                // Programs that have no targets leave the count at zero.
                let count = desc.count.max(1);
                require(
                    count.is_power_of_two() && count <= 16,
                    "there are 1, 2, 4, 8 or 16 samples",
                )?;
                self.properties.samples = count;
                self.push(kind, SampleDesc { count, ..*desc });
            }
            Value::DepthStencil(desc) => {
                self.properties.uses_depth =
                    [desc.depth_enable, desc.stencil_enable] != [Bool::FALSE; 2];
                self.push(kind, *desc);
            }
            Value::DepthStencil1(desc) => {
                let tests = [
                    desc.depth_enable,
                    desc.stencil_enable,
                    desc.depth_bounds_test_enable,
                ];
                self.properties.uses_depth = tests != [Bool::FALSE; 3];
                self.push(kind, *desc);
            }
            Value::Number(number) if kind == Type::DEPTH_STENCIL_FORMAT => {
                self.push(kind, depth_format(Format(*number)).unwrap_or_default());
            }
            Value::Number(_) if matches!(kind, Type::NODE_MASK | Type::FLAGS) => {}
            Value::Number(number) => self.push(kind, *number),
            Value::Blend(desc) => self.push(kind, *desc),
            Value::Rasterizer(desc) => self.push(kind, *desc),
            Value::ViewInstancing(desc) => {
                require(desc.view_instance_count == 0, "there is one view")?
            }
            // The first is there already, and the other only saves time.
            Value::RootSignature(_) | Value::CachedPso(_) => {}
            Value::None => return Err(CallError::Unmet("each setting is one that is reported")),
        }
        Ok(())
    }

    fn add_shader(&mut self, stage: Type, shader: ShaderBytecode<'_>) -> Result<(), CallError> {
        let Some(code) = code_of(shader) else {
            return Ok(());
        };
        require(
            !matches!(stage, Type::AS | Type::MS),
            "there are no mesh shaders",
        )?;
        let container = sealed(code)?;
        let shader = c::ShaderBytecode {
            bytecode_length: container.as_bytes().len() as u64,
            bytecode: self.arena.keep(container).cast(),
        };
        self.stages.push(stage);
        self.push(stage, shader);
        Ok(())
    }

    /// This can take long. Any thread may do it.
    pub(crate) fn compile(
        self,
        device: &LibraryDevice,
        charge: Charge,
    ) -> Result<Pipeline, CallError> {
        let stream = c::PipelineStream {
            size: size_of_val(&self.stream[..]),
            subobjects: self.stream.as_ptr().cast(),
        };
        // SAFETY: each subobject has its type's layout, and points into the arena.
        let object = unsafe {
            device.create(Some(charge), |device, iid, made| {
                device.create_pipeline_state(&stream, iid, made)
            })
        }?;
        Ok(Pipeline {
            object,
            root_signature: self.root_signature,
            properties: self.properties,
        })
    }
}

fn is_color_format(format: Format) -> bool {
    !format.is_depth()
        && format
            .packing()
            .is_some_and(|packing| packing.block_width == 1)
}

fn is_sound_stream_output(desc: &StreamOutputDesc<'_>) -> bool {
    desc.declaration.len() <= MAX_STREAM_OUTPUT_ENTRIES
        && desc.buffer_strides.len() <= STREAM_OUTPUT_SLOTS as usize
        && desc.declaration.iter().all(|entry| {
            entry.stream < STREAM_OUTPUT_SLOTS && u32::from(entry.output_slot) < STREAM_OUTPUT_SLOTS
        })
}
