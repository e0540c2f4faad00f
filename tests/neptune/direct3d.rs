//! The parts of Direct3D 11 that the scenes do not reach.

use despina_driver::neptune::texture_desc;
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, bgra, colours, eventually, shaders};
use despina_wire::neptune::calls::{device_context as context, *};
use despina_wire::neptune::interfaces::{
    DepthStencilState, DeviceContext, DxgiAdapter1, DxgiDevice, DxgiFactory1, RenderTargetView,
    Unknown, UserDefinedAnnotation,
};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Bool, Guid, HResult, Id, Interface, Omissible};
use zerocopy::IntoBytes;

use crate::feedback::{registered_query, result};
use crate::{query, read_buffer};

#[test]
fn a_device_gets_the_first_level_that_it_can() {
    let mut ring = TestGuest::default().device().ring;
    let mut create = |levels: &[FeatureLevel]| {
        let device = ring.process.new_id();
        let feature_levels = levels.len().try_into().unwrap();
        let reply = ring
            .ask(
                Id::<Unknown>::NULL,
                &d3d11::D3D11CreateDevice {
                    levels,
                    feature_levels,
                    device,
                    ..Default::default()
                },
            )
            .unwrap();
        assert_eq!(
            ring.ask(device, &device::GetFeatureLevel {}),
            Ok(reply.feature_level.0)
        );
        (reply.result, reply.feature_level.0)
    };
    assert_eq!(create(&[]), (HResult::OK, FeatureLevel::LEVEL_11_0));
    assert_eq!(
        create(&[FeatureLevel::LEVEL_12_1, FeatureLevel::LEVEL_10_0]),
        (HResult::OK, FeatureLevel::LEVEL_10_0)
    );
    assert_eq!(
        create(&[FeatureLevel::LEVEL_12_0]),
        (HResult::UNSUPPORTED, FeatureLevel(0))
    );
}

#[test]
fn a_device_reports_what_works_and_nothing_that_cannot_cross_the_transport() {
    let mut device = TestGuest::default().device();
    let mut feature = |feature, size| {
        let call = device::CheckFeatureSupport {
            feature,
            feature_support_data_size: size,
            ..Default::default()
        };
        let reply = device.ring.ask(device.id, &call).unwrap();
        (
            reply.result,
            despina_test_support::to_words(&reply.feature_support_data.0),
        )
    };
    assert_eq!(feature(Feature::THREADING, 8), (HResult::OK, vec![1, 1]));
    assert_eq!(feature(Feature::THREADING, 4).0, HResult::INVALID_ARG);
    let options1 = feature(Feature::D3D11_OPTIONS1, 16).1;
    let options2 = feature(Feature::D3D11_OPTIONS2, 32).1;
    assert_eq!([options1[0], options1[3], options2[4], options2[5]], [0; 4]);

    const RENDER_TARGET: u32 = 0x4000;
    let format = Format::B8G8R8A8_UNORM;
    assert_ne!(
        device
            .ring
            .ask(device.id, &device::CheckFormatSupport { format })
            .unwrap()
            .format_support
            .0
            & RENDER_TARGET,
        0
    );
    let levels = device.ring.ask(
        device.id,
        &device2::CheckMultisampleQualityLevels1 {
            format,
            sample_count: 4,
            flags: 0,
        },
    );
    assert_eq!(levels.unwrap().num_quality_levels.0, 1);
    assert_eq!(
        device
            .ring
            .ask(device.id, &device::GetDeviceRemovedReason {}),
        Ok(HResult::OK)
    );
}

#[test]
fn dxgi_lists_the_one_adapter_that_devices_use() {
    let mut device = TestGuest::default().device();
    let dxgi_device: Id<DxgiDevice> = device.query_interface(device.id).unwrap();
    let process = device.process().clone();
    let ring = &mut device.ring;
    let factory = process.new_id();
    let listed = process.new_id();
    let used = process.new_id();
    let parent = process.new_id();
    let iid = Some(Interface::DxgiFactory1.iid());
    assert_eq!(
        ring.ask(
            Id::<Unknown>::NULL,
            &dxgi::CreateDXGIFactory2 {
                flags: 0,
                iid,
                factory
            }
        ),
        Ok(HResult::OK)
    );
    let factory = Id::<DxgiFactory1>::new(factory.erase());
    let mut list = |index, adapter| {
        ring.ask(factory, &dxgi_factory1::EnumAdapters1 { index, adapter })
            .unwrap()
            .result
    };
    assert_eq!(
        [list(0, listed), list(1, process.new_id())],
        [HResult::OK, HResult::NOT_FOUND]
    );

    ring.send(dxgi_device, &dxgi_device::GetAdapter { adapter: used })
        .unwrap();
    let desc = ring
        .ask(listed, &dxgi_adapter1::GetDesc1 {})
        .unwrap()
        .desc
        .0;
    assert_eq!(
        ring.ask(
            Id::<DxgiAdapter1>::new(used.erase()),
            &dxgi_adapter1::GetDesc1 {}
        )
        .unwrap()
        .desc
        .0
        .description,
        desc.description
    );
    let name: String = desc
        .description
        .0
        .iter()
        .map_while(|&unit| char::from_u32(unit).filter(|&c| c != '\0'))
        .collect();
    assert_eq!(
        name,
        despina_neptune::Backend::load(&Default::default())
            .unwrap()
            .adapter_name()
    );

    let parent = ring
        .ask(used, &dxgi_object::GetParent { iid, parent })
        .unwrap()
        .parent
        .0
        .id;
    assert_eq!(
        ring.ask(
            Id::<DxgiFactory1>::new(parent),
            &dxgi_factory1::IsCurrent {}
        ),
        Ok(Bool::TRUE)
    );
    assert_eq!(
        ring.ask(
            used,
            &dxgi_adapter::EnumOutputs {
                index: 0,
                output: process.new_id()
            }
        )
        .unwrap()
        .result,
        HResult::NOT_FOUND
    );
}

#[test]
fn state_reads_back_as_it_was_set() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let process = canvas.device.process().clone();
    let device = &mut canvas.device;
    let face = DepthStencilOpDesc {
        stencil_fail_op: StencilOp::INVERT,
        stencil_depth_fail_op: StencilOp::KEEP,
        stencil_pass_op: StencilOp::INCR,
        stencil_func: ComparisonFunc::EQUAL,
    };
    let desc = DepthStencilDesc {
        depth_enable: Bool::TRUE,
        depth_func: ComparisonFunc::GREATER,
        stencil_enable: Bool::TRUE,
        stencil_read_mask: 0x5a,
        stencil_write_mask: 0xc3,
        front_face: face,
        back_face: face,
        ..Default::default()
    };
    let depth_stencil_state = device
        .create(|depth_stencil_state| device::CreateDepthStencilState {
            depth_stencil_desc: Some(desc),
            depth_stencil_state,
        })
        .unwrap();
    device
        .run(&context::OMSetDepthStencilState {
            depth_stencil_state,
            stencil_ref: 9,
        })
        .unwrap();
    device
        .run(&context::OMSetBlendState {
            blend_state: Id::NULL,
            blend_factor: Omissible(Some([0.25; 4])),
            sample_mask: 3,
        })
        .unwrap();

    let ring = &mut device.ring;
    let immediate = device.context;
    let depth_stencil_state = process.new_id();
    let bound = ring
        .ask(
            immediate,
            &context::OMGetDepthStencilState {
                depth_stencil_state,
            },
        )
        .unwrap();
    assert_eq!(bound.stencil_ref.0, 9);
    let depth_stencil_state = Id::<DepthStencilState>::new(bound.depth_stencil_state.0.id);
    assert_eq!(
        ring.ask(depth_stencil_state, &depth_stencil_state::GetDesc {})
            .unwrap()
            .desc
            .0,
        desc
    );
    let blend = ring
        .ask(immediate, &context::OMGetBlendState::default())
        .unwrap();
    assert_eq!((blend.blend_factor, blend.sample_mask.0), ([0.25; 4], 3));
    let viewports = ring
        .ask(
            immediate,
            &context::RSGetViewports {
                num_viewports: Some(4),
            },
        )
        .unwrap();
    assert_eq!(
        (
            viewports.num_viewports,
            viewports.viewports.len(),
            viewports.viewports[0].width
        ),
        (Some(1), 1, 16.0)
    );

    let render_target_views: &[Id<RenderTargetView>; 2] = &[process.new_id(), process.new_id()];
    ring.send(
        immediate,
        &context::OMGetRenderTargets {
            num_views: 2,
            render_target_views,
            ..Default::default()
        },
    )
    .unwrap();
    let dimensions = render_target_views.map(|view| {
        ring.ask(view, &render_target_view::GetDesc {})
            .unwrap()
            .desc
            .0
            .view_dimension
    });
    assert_eq!(dimensions, [RtvDimension::TEXTURE2D, RtvDimension::UNKNOWN]);
}

#[test]
fn private_data_and_markers_work() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let annotation: Id<UserDefinedAnnotation> = canvas
        .device
        .query_interface(canvas.device.context)
        .unwrap();
    let ring = &mut canvas.device.ring;
    let guid = Some(Guid::from_u128(0x429b8c22_9188_4b0c_8742_acb0bf85c200));
    ring.send(
        canvas.constants,
        &device_child::SetPrivateData {
            guid,
            data_size: 4,
            data: Blob(b"name"),
        },
    )
    .unwrap();
    let mut get = |size| {
        ring.ask(
            canvas.constants,
            &device_child::GetPrivateData {
                guid,
                data_size: Some(size),
            },
        )
        .unwrap()
    };
    assert_eq!(
        (
            get(0).data_size,
            get(100).data.0,
            get(2).result.is_failure()
        ),
        (Some(4), b"name".to_vec(), true)
    );
    assert_eq!(
        ring.ask(
            annotation,
            &user_defined_annotation::BeginEvent {
                name: Blob(b"a\0\0\0")
            }
        ),
        Ok(-1)
    );
}

#[test]
fn swapping_context_states_swaps_all_bindings() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    let levels = &[FeatureLevel::LEVEL_11_0];
    let emulated_interface = Some(Interface::Device.iid());
    let create = |context_state| device1::CreateDeviceContextState {
        levels,
        feature_levels: 1,
        sdk_version: 7,
        emulated_interface,
        context_state,
        flags: 0,
    };
    let empty = canvas.device.create(create).unwrap();
    let previous_state = canvas.device.process().new_id();
    canvas
        .device
        .run(&device_context1::SwapDeviceContextState {
            state: empty,
            previous_state,
        })
        .unwrap();
    canvas.fill(0xff_0000);
    assert_eq!(canvas.colour(), 0);
    canvas
        .device
        .run(&device_context1::SwapDeviceContextState {
            state: previous_state,
            previous_state: Id::NULL,
        })
        .unwrap();
    canvas.assert_healthy();
}

#[test]
fn tessellation_makes_a_shape_from_one_point() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    canvas.set_colour(0x00_00ff);
    let device = &mut canvas.device;
    let shader_bytecode = Blob(shaders::GRID_HULL);
    let bytecode_length = shaders::GRID_HULL.len() as u64;
    let class_linkage = Id::NULL;
    let hull_shader = device
        .create(|hull_shader| device::CreateHullShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            hull_shader,
        })
        .unwrap();
    let shader_bytecode = Blob(shaders::GRID_DOMAIN);
    let bytecode_length = shaders::GRID_DOMAIN.len() as u64;
    let domain_shader = device
        .create(|domain_shader| device::CreateDomainShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            domain_shader,
        })
        .unwrap();
    let rasterizer_desc = Some(RasterizerDesc2 {
        fill_mode: FillMode::SOLID,
        cull_mode: CullMode::NONE,
        ..Default::default()
    });
    let rasterizer_state = device
        .create(|rasterizer_state| device3::CreateRasterizerState2 {
            rasterizer_desc,
            rasterizer_state,
        })
        .unwrap()
        .upcast();
    device
        .run(&context::RSSetState { rasterizer_state })
        .unwrap();
    device
        .run(&context::HSSetShader {
            hull_shader,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::DSSetShader {
            domain_shader,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::PATCHLIST_1,
        })
        .unwrap();
    device
        .run(&context::Draw {
            vertex_count: 1,
            start_vertex_location: 0,
        })
        .unwrap();
    assert_eq!(canvas.pixels(), [[0xff; 8], [0; 8]].concat().repeat(16));
}

#[test]
fn indirect_calls_take_their_arguments_from_the_gpu() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.set_colour(0x65_4321);
    let device = &mut canvas.device;
    let desc = Some(BufferDesc {
        byte_width: 16,
        bind_flags: BindFlags::UNORDERED_ACCESS,
        misc_flags: MiscFlags::DRAWINDIRECT_ARGS,
        ..Default::default()
    });
    let [dispatch, draw] = [(); 2].map(|()| {
        device
            .create(|buffer| device::CreateBuffer {
                desc,
                buffer,
                ..Default::default()
            })
            .unwrap()
    });
    device
        .update(dispatch, None, 0, [1_u32; 4].as_bytes())
        .unwrap();
    let desc = Some(UnorderedAccessViewDesc1 {
        format: Format::R32_UINT,
        view_dimension: UavDimension::BUFFER,
        range: [0, 4, 0, 0],
    });
    let view = device
        .create(|view| device3::CreateUnorderedAccessView1 {
            resource: draw.upcast(),
            desc,
            view,
        })
        .unwrap()
        .upcast();
    let shader_bytecode = Blob(shaders::ARGUMENTS);
    let bytecode_length = shaders::ARGUMENTS.len() as u64;
    let class_linkage = Id::NULL;
    let compute_shader = device
        .create(|compute_shader| device::CreateComputeShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            compute_shader,
        })
        .unwrap();
    device
        .run(&context::CSSetShader {
            compute_shader,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::CSSetUnorderedAccessViews {
            num_uavs: 1,
            unordered_access_views: &[view],
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::DispatchIndirect {
            buffer_for_args: dispatch,
            aligned_byte_offset_for_args: 4,
        })
        .unwrap();
    device
        .run(&context::DrawInstancedIndirect {
            buffer_for_args: draw,
            aligned_byte_offset_for_args: 0,
        })
        .unwrap();
    assert_eq!(canvas.colour(), 0x65_4321);
}

#[test]
fn a_counter_is_set_beside_kept_render_targets_and_copied_out() {
    const KEEP: u32 = u32::MAX;
    const COUNTER: u32 = 4;
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let desc = Some(BufferDesc {
        byte_width: 256,
        bind_flags: BindFlags::UNORDERED_ACCESS,
        misc_flags: MiscFlags::BUFFER_STRUCTURED,
        structure_byte_stride: 8,
        ..Default::default()
    });
    let resource = device
        .create(|buffer| device::CreateBuffer {
            desc,
            buffer,
            ..Default::default()
        })
        .unwrap()
        .upcast();
    let desc = Some(UnorderedAccessViewDesc {
        format: Format::UNKNOWN,
        view_dimension: UavDimension::BUFFER,
        range: [0, 32, COUNTER],
    });
    let src_view = device
        .create(|view| device::CreateUnorderedAccessView {
            resource,
            desc,
            view,
        })
        .unwrap();
    device
        .run(&context::OMSetRenderTargetsAndUnorderedAccessViews {
            num_rtvs: KEEP,
            uav_start_slot: 1,
            num_uavs: 1,
            unordered_access_views: &[src_view],
            uav_initial_counts: &[21],
            ..Default::default()
        })
        .unwrap();
    let dst_buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[0; 8])
        .unwrap();
    device
        .run(&context::CopyStructureCount {
            dst_buffer,
            dst_aligned_byte_offset: 4,
            src_view,
        })
        .unwrap();
    assert_eq!(read_buffer(device, dst_buffer, 8), [0_u32, 21].as_bytes());
    canvas.assert_healthy();
}

#[test]
fn multisampling_resolves_an_edge_into_a_shared_texture() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let desc = Texture2dDesc {
        sample_desc: SampleDesc {
            count: 4,
            quality: 0,
        },
        ..texture_desc(16, 16, Format::B8G8R8A8_UNORM, BindFlags::RENDER_TARGET)
    };
    let multisampled = canvas.device.texture(&desc).unwrap();
    canvas.view = canvas
        .device
        .target(multisampled, [16; 2], Id::NULL)
        .unwrap();
    canvas.clear(0);
    canvas.use_shaders(shaders::TRIANGLE, shaders::COLOUR);
    canvas.fill(0x00_00fe);
    let dst_resource = canvas.texture.id.upcast();
    let src_resource = multisampled.upcast();
    canvas
        .device
        .run(&context::ResolveSubresource {
            dst_resource,
            src_resource,
            format: desc.format,
            ..Default::default()
        })
        .unwrap();
    let pixels = canvas.pixels();
    assert_eq!([pixels[0], pixels[15], pixels[255]], [0xfe, 0x7f, 0]);
}

#[test]
fn a_face_of_a_cube_and_a_slice_of_a_line_can_be_drawn_and_copied() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let format = Format::B8G8R8A8_UNORM;
    let bind_flags = BindFlags::RENDER_TARGET | BindFlags::SHADER_RESOURCE;
    let desc = Texture2dDesc {
        array_size: 12,
        mip_levels: 2,
        misc_flags: MiscFlags::TEXTURECUBE,
        ..texture_desc(32, 32, format, bind_flags)
    };
    let resource = device.texture(&desc).unwrap().upcast();
    let desc = Some(ShaderResourceViewDesc1 {
        format,
        view_dimension: SrvDimension::TEXTURECUBEARRAY,
        range: [0, u32::MAX, 6, 1, 0],
    });
    let view = device
        .create(|view| device3::CreateShaderResourceView1 {
            resource,
            desc,
            view,
        })
        .unwrap();
    assert_eq!(
        device
            .ring
            .ask(view, &shader_resource_view1::GetDesc1 {})
            .unwrap()
            .desc1
            .0
            .range,
        [0, 2, 6, 1, 0]
    );
    let desc = Some(RenderTargetViewDesc {
        format,
        view_dimension: RtvDimension::TEXTURE2DARRAY,
        range: [1, 9, 1],
    });
    let render_target_view = device
        .create(|view| device::CreateRenderTargetView {
            resource,
            desc,
            view,
        })
        .unwrap();
    device
        .run(&context::ClearRenderTargetView {
            render_target_view,
            color_rgba: [0.0, 1.0, 1.0, 1.0],
        })
        .unwrap();
    let dst_resource = canvas.texture.id.upcast();
    device
        .run(&context::CopySubresourceRegion {
            dst_resource,
            src_resource: resource,
            src_subresource: 19,
            ..Default::default()
        })
        .unwrap();

    let desc = Texture1dDesc {
        width: 4,
        mip_levels: 1,
        array_size: 2,
        format,
        bind_flags,
        ..Default::default()
    };
    let descs = [
        desc,
        Texture1dDesc {
            usage: Usage::STAGING,
            bind_flags: BindFlags::empty(),
            cpu_access_flags: CpuAccess::READ,
            ..desc
        },
    ];
    let [line, staging] = descs.map(Some).map(|desc| {
        device
            .create(|texture| device::CreateTexture1D {
                desc,
                texture,
                ..Default::default()
            })
            .unwrap()
    });
    device
        .send_update(
            line.erase(),
            Update {
                subresource: 1,
                ..Update::default()
            },
            None,
            &bgra(0xab_cdef, 4),
        )
        .unwrap();
    device
        .run(&context::CopySubresourceRegion {
            dst_resource: staging.upcast(),
            src_resource: line.upcast(),
            src_subresource: 1,
            ..Default::default()
        })
        .unwrap();
    assert_eq!(
        colours(&device.read_staging(staging, 16).unwrap().1),
        [0xab_cdef; 4]
    );
    assert_eq!(canvas.colour(), 0x00_ffff);
}

#[test]
fn queries_answer_by_reply_too() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let [statistics, disjoint, timestamp] = [
        QueryKind::PIPELINE_STATISTICS,
        QueryKind::TIMESTAMP_DISJOINT,
        QueryKind::TIMESTAMP,
    ]
    .map(|kind| query(&mut canvas.device, kind).upcast());
    for query in [statistics, disjoint] {
        canvas.device.run(&context::Begin { query }).unwrap();
    }
    canvas.draw();
    for query in [timestamp, statistics, disjoint] {
        canvas.device.run(&context::End { query }).unwrap();
    }
    let device = &mut canvas.device;
    let mut first_number = |query| {
        let data_size = device
            .ring
            .ask(query, &asynchronous::GetDataSize {})
            .unwrap();
        let mut ask = || {
            device
                .ring
                .ask(
                    device.context,
                    &context::GetData {
                        query,
                        data_size,
                        get_data_flags: 0,
                    },
                )
                .unwrap()
        };
        eventually("the query has its result", || ask().result == HResult::OK);
        u64::from_le_bytes(*ask().data.0.first_chunk().unwrap())
    };
    assert_eq!(first_number(statistics), 3, "vertices");
    assert!(first_number(disjoint) > 0 && first_number(timestamp) > 0);
}

#[test]
fn a_deferred_context_records_draws_maps_updates_and_queries_for_later() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    let (occlusion, pool) = registered_query(&mut canvas, QueryKind::OCCLUSION, 8);
    let immediate = canvas.device.context;
    let deferred: Id<DeviceContext> = canvas
        .device
        .create(|deferred_context| device::CreateDeferredContext {
            context_flags: 0,
            deferred_context,
        })
        .unwrap();
    let buffer = canvas
        .device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[1; 4])
        .unwrap();

    canvas.device.context = Id::new(deferred.erase());
    canvas
        .device
        .target(canvas.texture.id, [16; 2], Id::NULL)
        .unwrap();
    canvas.constants = canvas.device.bound_constants(16).unwrap();
    canvas.use_shaders(shaders::COVER, shaders::COLOUR);
    canvas
        .device
        .run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLELIST,
        })
        .unwrap();
    canvas
        .device
        .run(&context::Begin {
            query: occlusion.upcast(),
        })
        .unwrap();
    canvas.fill(0xde_fe44);
    canvas
        .device
        .run(&context::End {
            query: occlusion.upcast(),
        })
        .unwrap();
    canvas
        .device
        .send_update(buffer.erase(), Update::default(), Some(deferred), &[2; 4])
        .unwrap();
    canvas.device.run(&context::Flush {}).unwrap();
    let command_list = canvas.device.process().new_id();
    canvas
        .device
        .run(&context::FinishCommandList {
            restore_deferred_context_state: Bool::FALSE,
            command_list,
        })
        .unwrap();
    canvas.device.release(deferred).unwrap();
    canvas.device.context = immediate;

    assert_eq!(
        (
            canvas.colour(),
            read_buffer(&mut canvas.device, buffer, 4),
            result(&pool, 1)
        ),
        (0, vec![1; 4], None)
    );
    canvas
        .device
        .run(&context::ExecuteCommandList {
            command_list,
            restore_context_state: Bool::TRUE,
        })
        .unwrap();
    assert_eq!(
        (canvas.colour(), read_buffer(&mut canvas.device, buffer, 4)),
        (0xde_fe44, vec![2; 4])
    );
    eventually("the recorded query is published", || {
        result(&pool, 1) == Some(256)
    });
}
