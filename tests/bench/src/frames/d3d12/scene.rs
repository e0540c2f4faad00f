//! The 5,000 draws of `draws`, with the same changes of state, as a Direct3D 12 program makes them.

use anyhow::Result;
use despina_driver::neptune::DescriptorHeap;
use despina_test_image::pipeline12::{
    pipeline_desc, range, root_signature_desc, table, target_desc, whole,
};
use despina_test_support::to_words;
use despina_wire::neptune::calls::d3d12_graphics_command_list as list;
use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12Resource, D3d12RootSignature};
use despina_wire::neptune::types::{
    Blend, BlendOp, Filter, Format, PrimitiveTopology, TextureAddressMode,
};
use despina_wire::neptune::{Bool, Call, Id, ObjectId};
use zerocopy::IntoBytes;

use super::side::Side;
use crate::frames::scene::{
    BACKGROUND, Choices, DRAWS, MESHES, PIXEL_SHADERS, SIZE, Stream, TEXTURES, VERTEX_SHADERS,
    constants, corners, input_elements, texel,
};

/// Each draw's constants start at a multiple of this.
const CONSTANTS_STRIDE: usize = 256;
const MESH_SIZE: u32 = 64;
const COMMON: ResourceStates = ResourceStates::empty();

pub(super) struct Scene<S: Side> {
    side: S,
    target: Id<D3d12Resource>,
    frame: S::Frame,
}

/// The calls for one command list.
struct List(ObjectId, Stream);

impl List {
    fn record<'a>(&mut self, call: impl Call<'a>) {
        self.1.call(self.0, &call);
    }

    fn transition(
        &mut self,
        texture: Id<D3d12Resource>,
        before: ResourceStates,
        after: ResourceStates,
    ) {
        self.record(list::ResourceBarrier {
            num_barriers: 1,
            barriers: vec![D3d12ResourceBarrier::transition(texture, before, after)],
        });
    }

    fn clear(&mut self, texture: Id<D3d12Resource>, view: CpuDescriptor, color: [f32; 4]) {
        self.transition(texture, COMMON, ResourceStates::RENDER_TARGET);
        self.record(list::ClearRenderTargetView {
            view,
            color,
            ..Default::default()
        });
    }
}

fn root_signature(side: &mut impl Side) -> Result<Id<D3d12RootSignature>> {
    let binding = RootBinding::Descriptor(RootDescriptor {
        shader_register: 1,
        register_space: 0,
    });
    let constants = RootParameter {
        parameter_type: RootParameterType::CBV,
        binding,
        shader_visibility: 0,
    };
    let sampler = StaticSamplerDesc {
        filter: Filter::MIN_MAG_MIP_LINEAR,
        address_u: TextureAddressMode::WRAP,
        address_v: TextureAddressMode::WRAP,
        address_w: TextureAddressMode::WRAP,
        ..Default::default()
    };
    let textures = range(DescriptorRangeType::SRV, 2);
    side.root_signature(RootSignatureDesc {
        num_static_samplers: 1,
        static_samplers: &[sampler],
        ..root_signature_desc(vec![constants, table(&textures)])
    })
}

/// By pass, then geometry, then material.
fn pipelines(
    side: &mut impl Side,
    root_signature: Id<D3d12RootSignature>,
) -> Result<Vec<Id<D3d12PipelineState>>> {
    let mut pipelines = Vec::new();
    for adds in [Bool::FALSE, Bool::TRUE] {
        for vertex_shader in VERTEX_SHADERS {
            for pixel_shader in PIXEL_SHADERS {
                let mut desc = pipeline_desc(root_signature, vertex_shader, pixel_shader);
                desc.input_layout = InputLayoutDesc {
                    input_element_descs: input_elements(),
                    num_elements: 2,
                };
                let blend = &mut desc.blend_state.render_target[0];
                blend.blend_enable = adds;
                [
                    blend.src_blend,
                    blend.dest_blend,
                    blend.src_blend_alpha,
                    blend.dest_blend_alpha,
                ] = [Blend::ONE; _];
                [blend.blend_op, blend.blend_op_alpha] = [BlendOp::ADD; _];
                pipelines.push(side.pipeline(desc)?);
            }
        }
    }
    Ok(pipelines)
}

/// Makes the textures, and a table for each pair that draws use, in the order of their use.
fn tables(side: &mut impl Side) -> Result<DescriptorHeap> {
    let targets = side.descriptor_heap(DescriptorHeapType::RTV, TEXTURES.into())?;
    let mut list = List(side.list(), Stream::default());
    let mut textures = Vec::new();
    for index in 0..TEXTURES {
        let view = targets.cpu(index.into());
        let texture = side.texture(target_desc([4; 2]), view)?;
        let [red, green, blue] = texel(index).map(|level| f32::from(level) / 255.0);
        list.clear(texture, view, [red, green, blue, 1.0]);
        list.transition(
            texture,
            ResourceStates::RENDER_TARGET,
            ResourceStates::PIXEL_SHADER_RESOURCE,
        );
        textures.push(texture);
    }
    let filling = side.prepare(&to_words(&list.1.bytes))?;
    side.play(&filling, 1)?;

    let views = side.descriptor_heap(DescriptorHeapType::CBV_SRV_UAV, (2 * TEXTURES).into())?;
    for (index, texture) in
        (0..).zip((0..TEXTURES).flat_map(|table| Choices::of(2 * table).textures))
    {
        side.shader_view(textures[usize::from(texture)], views.cpu(index))?;
    }
    Ok(views)
}

impl<S: Side> Scene<S> {
    pub(super) fn new(mut side: S) -> Result<Self> {
        let root_signature = root_signature(&mut side)?;
        let pipelines = pipelines(&mut side, root_signature)?;
        let views = tables(&mut side)?;
        let view = side.descriptor_heap(DescriptorHeapType::RTV, 1)?.cpu(0);
        let target = side.texture(target_desc(SIZE), view)?;

        let vertices = side.upload((0..MESHES).map(corners).collect::<Vec<_>>().as_bytes())?;
        let indices = side.upload(
            &[0_u16, 1, 2, 0, 2, 3, 0, 0]
                .as_bytes()
                .repeat(MESHES.into()),
        )?;
        let mut all_constants = Vec::new();
        for draw in 0..DRAWS {
            all_constants.extend(constants(draw).as_bytes());
            all_constants.resize(all_constants.len().next_multiple_of(CONSTANTS_STRIDE), 0);
        }
        let all_constants = side.upload(&all_constants)?;

        let (viewport, scissor) = whole(SIZE);
        let mut list = List(side.list(), Stream::default());
        list.clear(target, view, BACKGROUND);
        list.record(list::OMSetRenderTargets {
            num_targets: 1,
            targets: vec![view],
            ..Default::default()
        });
        list.record(list::RSSetViewports {
            num_viewports: 1,
            viewports: &[viewport],
        });
        list.record(list::RSSetScissorRects {
            num_rects: 1,
            rects: &[scissor],
        });
        list.record(list::SetDescriptorHeaps {
            num_heaps: 1,
            heaps: &[views.id],
        });
        list.record(list::SetGraphicsRootSignature { root_signature });
        list.record(list::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLELIST,
        });

        let (mut last_pipeline, mut last_mesh) = (None, None);
        for draw in 0..DRAWS {
            let Choices {
                pass,
                geometry,
                material,
                mesh,
                ..
            } = Choices::of(draw);
            let pipeline_state = pipelines[usize::from((pass * 2 + geometry) * 4 + material)];
            if last_pipeline.replace(pipeline_state) != Some(pipeline_state) {
                list.record(list::SetPipelineState { pipeline_state });
            }
            if last_mesh.replace(mesh) != Some(mesh) {
                let buffer_location =
                    GpuAddress(vertices.0 + u64::from(MESH_SIZE) * u64::from(mesh));
                let views = vec![VertexBufferView {
                    buffer_location,
                    size_in_bytes: MESH_SIZE,
                    stride_in_bytes: 16,
                }];
                list.record(list::IASetVertexBuffers {
                    start_slot: 0,
                    num_views: 1,
                    views,
                });
                let buffer_location = GpuAddress(indices.0 + 16 * u64::from(mesh));
                list.record(list::IASetIndexBuffer {
                    view: Some(IndexBufferView {
                        buffer_location,
                        size_in_bytes: 12,
                        format: Format::R16_UINT,
                    }),
                });
            }
            if draw % 2 == 0 {
                list.record(list::SetGraphicsRootDescriptorTable {
                    index: 1,
                    base_descriptor: views.gpu((draw % (2 * TEXTURES)).into()),
                });
            }
            let address = GpuAddress(all_constants.0 + u64::from(draw) * CONSTANTS_STRIDE as u64);
            list.record(list::SetGraphicsRootConstantBufferView { index: 0, address });
            list.record(list::DrawIndexedInstanced {
                index_count_per_instance: 6,
                instance_count: 1,
                ..Default::default()
            });
        }
        list.transition(target, ResourceStates::RENDER_TARGET, COMMON);

        let frame = side.prepare(&to_words(&list.1.bytes))?;
        Ok(Self {
            side,
            target,
            frame,
        })
    }

    pub(super) fn draw(&mut self, frames: u32) -> Result<()> {
        self.side.play(&self.frame, frames)
    }

    pub(super) fn picture(&mut self) -> Result<Vec<u8>> {
        self.side.read(self.target, target_desc(SIZE))
    }
}
