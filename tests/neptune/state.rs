//! State objects, private data and context states, as they are set and read back.

use despina_test_support::{Canvas, TestGuest};
use despina_wire::neptune::calls::{
    blend_state, depth_stencil_state, device, device_child, device_context as context,
    device_context1, device1, render_target_view, user_defined_annotation,
};
use despina_wire::neptune::interfaces::{
    DepthStencilState, RenderTargetView, UserDefinedAnnotation,
};
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Bool, Guid, Id, Interface, Omissible};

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
fn a_later_target_blends_with_the_first_source_if_the_first_target_has_no_second() {
    let mut device = TestGuest::default().device();
    let blending = |sources: [Blend; 2]| {
        let render_target = std::array::from_fn(|index| RenderTargetBlendDesc {
            blend_enable: Bool::TRUE,
            src_blend: sources[index.min(1)],
            dest_blend: Blend::ONE,
            blend_op: BlendOp::ADD,
            src_blend_alpha: Blend::ONE,
            dest_blend_alpha: Blend::ONE,
            blend_op_alpha: BlendOp::ADD,
            render_target_write_mask: 0xf,
        });
        Some(BlendDesc {
            independent_blend_enable: Bool::TRUE,
            render_target,
            ..BlendDesc::default()
        })
    };
    let kept = [
        [Blend::ONE, Blend::INV_SRC1_COLOR],
        [Blend::SRC1_ALPHA, Blend::ONE],
    ]
    .map(|sources| {
        let blend_state_desc = blending(sources);
        let state = device
            .create(|blend_state| device::CreateBlendState {
                blend_state_desc,
                blend_state,
            })
            .unwrap();
        let targets = device
            .ring
            .ask(state, &blend_state::GetDesc {})
            .unwrap()
            .desc
            .0
            .render_target;
        [targets[0].src_blend, targets[1].src_blend]
    });
    assert_eq!(
        kept,
        [
            [Blend::ONE, Blend::INV_SRC_COLOR],
            [Blend::SRC1_ALPHA, Blend::ONE]
        ]
    );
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
