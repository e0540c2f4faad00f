//! What a command list does that the library lacks.

use despina_neptune::Options;
use despina_test_image::pipeline12::{
    FORMAT, create_pipeline, pipeline_desc, range, root_signature_desc, set_target, table,
    target_desc,
};
use despina_test_support::{TestGuest, shaders};
use despina_wire::neptune::calls::{
    d3d12_device as device, d3d12_graphics_command_list as list,
    d3d12_graphics_command_list1 as list1, d3d12_graphics_command_list2 as list2,
};
use despina_wire::neptune::d3d12::*;
use despina_wire::neptune::types::{Format, Rect};
use despina_wire::neptune::{HResult, Id};
use zerocopy::IntoBytes;

use super::canvas::{COMMON, Canvas12, SIDE, floats};
use super::guest;

/// Each of these leaves the canvas in one colour, which it returns. The fuzzer mutates them too.
pub(crate) const SCENES: [fn(&mut Canvas12) -> u32; 5] = [
    bundle,
    indirect_constants,
    computed_draw,
    partial_resolves,
    queries,
];

fn bundle(canvas: &mut Canvas12) -> u32 {
    let (_, bundle) = canvas.device.create_list(CommandListType::BUNDLE).unwrap();
    let direct = std::mem::replace(&mut canvas.device.list, bundle);
    canvas.draw();
    canvas.set_colour(0x00_00ff);
    assert_eq!(
        canvas.device.base.ring.ask(bundle, &list::Close {}),
        Ok(HResult::OK)
    );
    canvas.device.list = direct;

    // A bundle inherits its list's arguments, and leaves its own.
    canvas.set_colour(0x00_ff00);
    canvas
        .device
        .record(&list::ExecuteBundle {
            bundle: bundle.upcast(),
        })
        .unwrap();
    canvas.assert_filled(0x00_ff00);
    canvas
        .device
        .record(&list::ExecuteBundle {
            bundle: bundle.upcast(),
        })
        .unwrap();
    canvas.draw();
    0x00_00ff
}

fn execute_indirect(
    canvas: &mut Canvas12,
    argument_descs: Vec<IndirectArgumentDesc>,
    byte_stride: u32,
    call: list::ExecuteIndirect,
) {
    let num_argument_descs = argument_descs.len().try_into().unwrap();
    let desc = Some(CommandSignatureDesc {
        byte_stride,
        num_argument_descs,
        argument_descs,
        node_mask: 0,
    });
    let root_signature = canvas.root_signature;
    let signature = canvas
        .device
        .create(|iid, signature| device::CreateCommandSignature {
            desc,
            root_signature,
            iid,
            signature,
        })
        .unwrap();
    canvas
        .device
        .record(&list::ExecuteIndirect { signature, ..call })
        .unwrap();
}

fn indirect_constants(canvas: &mut Canvas12) -> u32 {
    let command = |colour| [floats(colour).as_bytes(), [3_u32, 1, 0, 0].as_bytes()].concat();
    let arguments = canvas
        .device
        .upload(&[0xff_0000, 0x12_3456, 0x00_ff00].map(command).concat())
        .unwrap()
        .id;
    // The count is only known once the GPU has written it.
    let counter = canvas.device.upload(&[0; 4]).unwrap();
    let writes = vec![WriteBufferImmediateParameter {
        dest: counter.address,
        value: 2,
    }];
    canvas
        .device
        .record(&list2::WriteBufferImmediate {
            count: 1,
            writes,
            modes: &[],
        })
        .unwrap();

    let constants = IndirectTarget::Constants(IndirectConstants {
        num_32bit_values_to_set: 4,
        ..Default::default()
    });
    let descs = vec![
        IndirectArgumentDesc {
            kind: IndirectArgumentType::CONSTANT,
            target: constants,
        },
        IndirectArgumentDesc::default(),
    ];
    execute_indirect(
        canvas,
        descs,
        32,
        list::ExecuteIndirect {
            max_count: 3,
            arguments,
            count_buffer: counter.id,
            ..Default::default()
        },
    );
    0x12_3456
}

/// A dispatch comes between a draw's arguments and the draw.
fn computed_draw(canvas: &mut Canvas12) -> u32 {
    canvas.fill(0xff_0000);
    canvas.set_colour(0x65_4321);
    let (device, views) = (&mut canvas.device, canvas.views);
    let desc = ResourceDesc {
        flags: ResourceFlags::ALLOW_UNORDERED_ACCESS,
        ..ResourceDesc::buffer(16)
    };
    let resource = device.resource(desc, HeapFlags::empty()).unwrap();
    let elements = UavRange::Buffer(BufferUav {
        num_elements: 4,
        ..Default::default()
    });
    let desc = Some(D3d12UnorderedAccessViewDesc {
        format: Format::R32_UINT,
        view_dimension: D3d12UavDimension::BUFFER,
        range: elements,
    });
    device
        .call(&device::CreateUnorderedAccessView {
            resource,
            counter: Id::NULL,
            desc,
            descriptor: views.cpu(1),
        })
        .unwrap();
    device
        .call(&device::CopyDescriptorsSimple {
            count: 1,
            dst_start: views.cpu(2),
            src_start: views.cpu(1),
            kind: DescriptorHeapType::CBV_SRV_UAV,
        })
        .unwrap();

    let root_signature = device
        .root_signature(root_signature_desc(vec![table(&range(
            DescriptorRangeType::UAV,
            1,
        ))]))
        .unwrap();
    let desc = Some(ComputePipelineStateDesc {
        root_signature,
        cs: shaders::ARGUMENTS.into(),
        ..Default::default()
    });
    let pipeline_state = device
        .create(|iid, pipeline| device::CreateComputePipelineState {
            desc,
            iid,
            pipeline,
        })
        .unwrap();
    device
        .record(&list::ClearUnorderedAccessViewUint {
            visible_view: views.gpu(1),
            view: views.cpu(1),
            resource,
            ..Default::default()
        })
        .unwrap();
    device
        .transition(resource, COMMON, ResourceStates::UNORDERED_ACCESS)
        .unwrap();
    device
        .record(&list::SetPipelineState { pipeline_state })
        .unwrap();
    device
        .record(&list::SetComputeRootSignature { root_signature })
        .unwrap();
    device
        .record(&list::SetComputeRootDescriptorTable {
            index: 0,
            base_descriptor: views.gpu(2),
        })
        .unwrap();
    device.record(&list::Dispatch { x: 1, y: 1, z: 1 }).unwrap();
    device
        .transition(
            resource,
            ResourceStates::UNORDERED_ACCESS,
            ResourceStates::INDIRECT_ARGUMENT,
        )
        .unwrap();

    device
        .record(&list::SetPipelineState {
            pipeline_state: canvas.pipeline,
        })
        .unwrap();
    execute_indirect(
        canvas,
        vec![IndirectArgumentDesc::default()],
        16,
        list::ExecuteIndirect {
            max_count: 1,
            arguments: resource,
            ..Default::default()
        },
    );
    0x65_4321
}

/// Each half of the canvas comes from the same half of a texture with several samples.
fn partial_resolves(canvas: &mut Canvas12) -> u32 {
    let (device, descriptor) = (&mut canvas.device, canvas.targets.cpu(1));
    let mut desc = target_desc([SIDE; 2]);
    desc.sample_desc.count = 4;
    let resource = device.resource(desc, HeapFlags::empty()).unwrap();
    device
        .call(&device::CreateRenderTargetView {
            resource,
            desc: None,
            descriptor,
        })
        .unwrap();
    let pipeline = GraphicsPipelineStateDesc {
        sample_desc: desc.sample_desc,
        ..pipeline_desc(canvas.root_signature, shaders::COVER, shaders::ORANGE)
    };
    let pipeline_state = create_pipeline(device, pipeline).unwrap();

    device
        .transition(resource, COMMON, ResourceStates::RENDER_TARGET)
        .unwrap();
    device
        .record(&list::ClearRenderTargetView {
            view: descriptor,
            color: floats(0x00_00ff),
            ..Default::default()
        })
        .unwrap();
    set_target(device, descriptor, [SIDE; 2]).unwrap();
    device
        .record(&list::SetPipelineState { pipeline_state })
        .unwrap();
    device
        .record(&list::RSSetScissorRects {
            num_rects: 1,
            rects: &[Rect {
                left: 8,
                top: 0,
                right: 16,
                bottom: 16,
            }],
        })
        .unwrap();
    canvas.draw();

    let device = &mut canvas.device;
    device
        .transition(
            resource,
            ResourceStates::RENDER_TARGET,
            ResourceStates::RESOLVE_SOURCE,
        )
        .unwrap();
    device
        .transition(
            canvas.texture,
            ResourceStates::RENDER_TARGET,
            ResourceStates::RESOLVE_DEST,
        )
        .unwrap();
    for dst_x in [0, 8] {
        device
            .record(&list1::ResolveSubresourceRegion {
                dst_resource: canvas.texture,
                dst_x,
                src_resource: resource,
                src_rect: Some(Rect {
                    left: 8,
                    top: 0,
                    right: 16,
                    bottom: 16,
                }),
                format: FORMAT,
                mode: ResolveMode::AVERAGE,
                ..Default::default()
            })
            .unwrap();
    }
    device
        .transition(
            canvas.texture,
            ResourceStates::RESOLVE_DEST,
            ResourceStates::RENDER_TARGET,
        )
        .unwrap();
    0xff_6600
}

fn queries(canvas: &mut Canvas12) -> u32 {
    let desc = Some(QueryHeapDesc {
        kind: QueryHeapType::OCCLUSION,
        count: 1,
        node_mask: 0,
    });
    let heap = canvas
        .device
        .create(|iid, heap| device::CreateQueryHeap { desc, iid, heap })
        .unwrap();
    let result = canvas.device.mapped_buffer(8).unwrap();
    let resolve = list::ResolveQueryData {
        heap,
        num_queries: 1,
        dst_buffer: result.id,
        ..Default::default()
    };
    canvas
        .device
        .record(&list::BeginQuery {
            heap,
            ..Default::default()
        })
        .unwrap();
    canvas.fill(0x20_4060);
    // The GPU would wait for this one for ever.
    canvas.device.record(&resolve).unwrap();
    canvas
        .device
        .record(&list::EndQuery {
            heap,
            ..Default::default()
        })
        .unwrap();
    canvas.device.record(&resolve).unwrap();
    canvas.assert_filled(0x20_4060);
    assert_eq!(
        canvas.device.read(&result, 8).unwrap(),
        u64::from(SIDE * SIDE).as_bytes()
    );
    0x20_4060
}

#[test]
fn each_scene_draws_its_colour_in_guest_memory_and_while_capturing() {
    let folder = tempfile::tempdir().unwrap();
    let mut capturing = Options::default();
    capturing.capture = Some(folder.path().to_owned());
    for (guest, is_in_place) in [(guest(), true), (TestGuest::with_d3d12(capturing), false)] {
        for scene in SCENES {
            let mut canvas = Canvas12::new(&guest);
            assert_eq!(
                canvas.device.mapped_buffer(4).unwrap().is_in_place,
                is_in_place
            );
            let colour = scene(&mut canvas);
            canvas.assert_filled(colour);
        }
    }
}

#[test]
fn a_list_keeps_the_target_that_its_descriptor_had() {
    let guest = guest();
    let mut canvas = Canvas12::new(&guest);
    canvas.fill(0xab_cdef);
    let descriptor = canvas.targets.cpu(0);
    canvas
        .device
        .call(&device::CreateRenderTargetView {
            resource: Id::NULL,
            desc: None,
            descriptor,
        })
        .unwrap();
    canvas.assert_filled(0xab_cdef);
}
