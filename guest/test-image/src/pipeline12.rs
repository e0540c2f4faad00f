//! The steps of setting up a Direct3D 12 draw that the scene, the tests and the benchmark share.

use alloc::vec::Vec;

use despina_driver::Result;
use despina_driver::neptune::Device12;
use despina_wire::neptune::calls::{d3d12_device as device, d3d12_graphics_command_list as list};
use despina_wire::neptune::d3d12::{
    CpuDescriptor, D3d12RasterizerDesc, DescriptorRange, DescriptorRangeType,
    GraphicsPipelineStateDesc, PrimitiveTopologyType, ResourceDesc, ResourceFlags, RootBinding,
    RootConstants, RootDescriptorTable, RootParameter, RootParameterType, RootSignatureDesc,
    RootSignatureFlags,
};
use despina_wire::neptune::interfaces::{D3d12PipelineState, D3d12RootSignature};
use despina_wire::neptune::types::{CullMode, FillMode, Format, Rect, SampleDesc, Viewport};
use despina_wire::neptune::{Bool, Id};

/// The format of every target.
pub const FORMAT: Format = Format::B8G8R8A8_UNORM;

pub fn target_desc([width, height]: [u32; 2]) -> ResourceDesc {
    ResourceDesc {
        flags: ResourceFlags::ALLOW_RENDER_TARGET,
        ..ResourceDesc::texture(width, height, FORMAT)
    }
}

/// A root parameter of so many constants, for the register `b0`.
pub fn constants(num_32bit_values: u32) -> RootParameter<'static> {
    let binding = RootBinding::Constants(RootConstants {
        num_32bit_values,
        ..RootConstants::default()
    });
    RootParameter {
        parameter_type: RootParameterType::CONSTANTS,
        binding,
        shader_visibility: 0,
    }
}

/// So many views, for the first registers of their type.
pub fn range(range_type: DescriptorRangeType, num_descriptors: u32) -> [DescriptorRange; 1] {
    [DescriptorRange {
        range_type,
        num_descriptors,
        ..DescriptorRange::default()
    }]
}

pub fn table(ranges: &[DescriptorRange; 1]) -> RootParameter<'_> {
    let binding = RootBinding::Table(RootDescriptorTable {
        num_descriptor_ranges: 1,
        ranges,
    });
    RootParameter {
        parameter_type: RootParameterType::DESCRIPTOR_TABLE,
        binding,
        shader_visibility: 0,
    }
}

pub fn root_signature_desc(parameters: Vec<RootParameter<'_>>) -> RootSignatureDesc<'_> {
    RootSignatureDesc {
        num_parameters: parameters.len().try_into().unwrap_or(0),
        parameters,
        flags: RootSignatureFlags::ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT,
        ..RootSignatureDesc::default()
    }
}

/// A pipeline that fills triangles in one target.
pub fn pipeline_desc<'a>(
    root_signature: Id<D3d12RootSignature>,
    vertex_shader: &'a [u8],
    pixel_shader: &'a [u8],
) -> GraphicsPipelineStateDesc<'a> {
    let mut desc = GraphicsPipelineStateDesc {
        root_signature,
        vs: vertex_shader.into(),
        ps: pixel_shader.into(),
        sample_mask: u32::MAX,
        rasterizer_state: D3d12RasterizerDesc {
            fill_mode: FillMode::SOLID,
            cull_mode: CullMode::NONE,
            depth_clip_enable: Bool::TRUE,
            ..Default::default()
        },
        primitive_topology_type: PrimitiveTopologyType::TRIANGLE,
        num_render_targets: 1,
        sample_desc: SampleDesc {
            count: 1,
            quality: 0,
        },
        ..Default::default()
    };
    desc.rtv_formats[0] = FORMAT;
    desc.blend_state.render_target[0].render_target_write_mask = 0xf;
    desc
}

pub fn create_pipeline(
    device: &mut Device12,
    desc: GraphicsPipelineStateDesc<'_>,
) -> Result<Id<D3d12PipelineState>> {
    device.create(|iid, pipeline| device::CreateGraphicsPipelineState {
        desc: Some(desc),
        iid,
        pipeline,
    })
}

/// The viewport and the scissor that cover a target.
pub fn whole([width, height]: [u32; 2]) -> (Viewport, Rect) {
    let viewport = Viewport {
        width: width as f32,
        height: height as f32,
        max_depth: 1.0,
        ..Viewport::default()
    };
    (
        viewport,
        Rect {
            left: 0,
            top: 0,
            right: width.cast_signed(),
            bottom: height.cast_signed(),
        },
    )
}

/// Draws into all of a target from now on.
pub fn set_target(device: &mut Device12, view: CpuDescriptor, size: [u32; 2]) -> Result<()> {
    let (viewport, scissor) = whole(size);
    device.record(&list::OMSetRenderTargets {
        num_targets: 1,
        targets: alloc::vec![view],
        ..Default::default()
    })?;
    device.record(&list::RSSetViewports {
        num_viewports: 1,
        viewports: &[viewport],
    })?;
    device.record(&list::RSSetScissorRects {
        num_rects: 1,
        rects: &[scissor],
    })
}
