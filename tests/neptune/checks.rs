//! Arguments that DXVK would take on trust. Each call fails, and its context carries on.

use despina_driver::neptune::{Device, texture_desc};
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, shaders};
use despina_wire::neptune::calls::{
    blend_state, device, device_context as context, device_context1, device_context2,
};
use despina_wire::neptune::interfaces::Resource;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Blob, Bool, Call, HResult, Id, Is};

use crate::{read_buffer, staging_buffer};

#[track_caller]
fn assert_invalid<'a, C: Call<'a, Reply = HResult>, I>(
    device: &mut Device,
    call: impl FnOnce(Id<I>) -> C,
) where
    despina_wire::neptune::interfaces::Device5: Is<C::Target>,
{
    let call = call(device.process().new_id());
    assert_eq!(
        device.ring.ask(device.id, &call),
        Ok(HResult::INVALID_ARG),
        "{call:?}"
    );
}

#[test]
fn textures_and_buffers_beyond_the_limits_are_not_created() {
    let mut device = TestGuest::default().device();
    let good = texture_desc(16, 16, Format::R8G8B8A8_UNORM, BindFlags::SHADER_RESOURCE);
    let staging = Texture2dDesc {
        usage: Usage::STAGING,
        bind_flags: BindFlags::empty(),
        cpu_access_flags: CpuAccess::READ,
        ..good
    };
    for desc in [
        Texture2dDesc {
            width: 16385,
            ..good
        },
        Texture2dDesc { height: 0, ..good },
        Texture2dDesc {
            array_size: u32::MAX >> 1,
            ..staging
        },
        Texture2dDesc {
            width: 16384,
            height: 16384,
            array_size: 2048,
            ..good
        },
        Texture2dDesc {
            width: 16385,
            misc_flags: MiscFlags::SHARED,
            ..good
        },
        Texture2dDesc {
            format: Format(9999),
            ..good
        },
        Texture2dDesc {
            format: Format::P010,
            ..staging
        },
        Texture2dDesc {
            format: Format::NV12,
            height: 15,
            ..good
        },
        Texture2dDesc {
            usage: Usage(4),
            ..good
        },
        Texture2dDesc {
            misc_flags: MiscFlags::TILED,
            ..good
        },
        Texture2dDesc {
            misc_flags: MiscFlags::TEXTURECUBE,
            ..good
        },
        Texture2dDesc {
            sample_desc: SampleDesc {
                count: 4,
                quality: 0,
            },
            ..staging
        },
    ] {
        assert_invalid(&mut device, |texture| device::CreateTexture2D {
            desc: Some(desc),
            texture,
            ..Default::default()
        });
    }
    assert_invalid(&mut device, |texture| device::CreateTexture2D {
        texture,
        ..Default::default()
    });
    let desc = Some(Texture3dDesc {
        width: 4096,
        height: 1,
        depth: 1,
        mip_levels: 1,
        format: Format::R8_UNORM,
        ..Default::default()
    });
    assert_invalid(&mut device, |texture| device::CreateTexture3D {
        desc,
        texture,
        ..Default::default()
    });
    for byte_width in [0, u32::MAX] {
        let desc = Some(BufferDesc {
            byte_width,
            ..Default::default()
        });
        assert_invalid(&mut device, |buffer| device::CreateBuffer {
            desc,
            buffer,
            ..Default::default()
        });
    }
}

#[test]
fn views_must_start_within_their_resource() {
    let mut device = TestGuest::default().device();
    let desc = texture_desc(16, 16, Format::R8G8B8A8_UNORM, BindFlags::SHADER_RESOURCE);
    let texture = device.texture(&desc).unwrap().upcast();
    let staging = device.texture(&Texture2dDesc {
        usage: Usage::STAGING,
        bind_flags: BindFlags::empty(),
        cpu_access_flags: CpuAccess::READ,
        ..desc
    });
    let buffer = device
        .buffer(BindFlags::SHADER_RESOURCE, Usage::DEFAULT, &[0; 64])
        .unwrap()
        .upcast();
    let cases: [(Id<Resource>, _, _); _] = [
        (texture, SrvDimension::TEXTURE2D, [1, 1, 0, 0]),
        (texture, SrvDimension::TEXTURE2DARRAY, [0, 1, 1, 1]),
        (texture, SrvDimension::TEXTURECUBE, [0, 1, 0, 0]),
        (texture, SrvDimension(77), [0; 4]),
        (
            staging.unwrap().upcast(),
            SrvDimension::TEXTURE2D,
            [0, 1, 0, 0],
        ),
        (buffer, SrvDimension::BUFFER, [8, 9, 0, 0]),
        (buffer, SrvDimension::BUFFER, [u32::MAX, 2, 0, 0]),
    ];
    for (resource, view_dimension, range) in cases {
        let desc = Some(ShaderResourceViewDesc {
            format: Format::R8G8B8A8_UNORM,
            view_dimension,
            range,
        });
        assert_invalid(&mut device, |view| device::CreateShaderResourceView {
            resource,
            desc,
            view,
        });
    }
    // A raw view has elements of four bytes, whatever its format.
    let desc = Some(ShaderResourceViewDesc {
        format: Format::R8_UINT,
        view_dimension: SrvDimension::BUFFEREX,
        range: [0, 64, 1, 0],
    });
    assert_invalid(&mut device, |view| device::CreateShaderResourceView {
        resource: buffer,
        desc,
        view,
    });
}

#[test]
fn a_view_must_have_a_type() {
    let mut device = TestGuest::default().device();
    let uses = BindFlags::SHADER_RESOURCE | BindFlags::RENDER_TARGET | BindFlags::UNORDERED_ACCESS;
    let resource = device
        .texture(&texture_desc(16, 16, Format::R8G8B8A8_TYPELESS, uses))
        .unwrap()
        .upcast();
    let desc = |format| {
        Some(ShaderResourceViewDesc {
            format,
            view_dimension: SrvDimension::TEXTURE2D,
            range: [0, 1, 0, 0],
        })
    };
    for desc in [None, desc(Format::UNKNOWN), desc(Format::R8G8B8A8_TYPELESS)] {
        assert_invalid(&mut device, |view| device::CreateShaderResourceView {
            resource,
            desc,
            view,
        });
    }
    assert_invalid(&mut device, |view| device::CreateRenderTargetView {
        resource,
        desc: None,
        view,
    });
    assert_invalid(&mut device, |view| device::CreateUnorderedAccessView {
        resource,
        desc: None,
        view,
    });
    let desc = desc(Format::R8G8B8A8_UINT);
    let view = device.process().new_id();
    assert_eq!(
        device.ring.ask(
            device.id,
            &device::CreateShaderResourceView {
                resource,
                desc,
                view
            }
        ),
        Ok(HResult::OK)
    );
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
fn shaders_must_be_whole_and_layouts_sound() {
    let mut device = TestGuest::default().device();
    let whole = shaders::COVER;
    for (code, length) in [
        (&whole[..100], 100),
        (&whole[..100], whole.len()),
        (&[0x44; 200][..], 200),
        (&[][..], 0),
    ] {
        let shader_bytecode = Blob(code);
        let bytecode_length = length as u64;
        let class_linkage = Id::NULL;
        assert_invalid(&mut device, |vertex_shader| device::CreateVertexShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            vertex_shader,
        });
    }
    let good = InputElementDesc {
        semantic_name: "POSITION".into(),
        format: Format::R32_FLOAT,
        ..Default::default()
    };
    for (element, num_elements) in [
        (
            InputElementDesc {
                input_slot: 32,
                ..good
            },
            1,
        ),
        (
            InputElementDesc {
                semantic_name: Default::default(),
                ..good
            },
            1,
        ),
        (
            InputElementDesc {
                format: Format(9999),
                ..good
            },
            1,
        ),
        (good, 2),
    ] {
        assert_invalid(&mut device, |input_layout| device::CreateInputLayout {
            input_element_descs: vec![element],
            num_elements,
            shader_bytecode_with_input_signature: Blob(whole),
            bytecode_length: whole.len() as u64,
            input_layout,
        });
    }
}

#[test]
fn bindings_outside_their_slots_or_short_of_their_counts_are_skipped() {
    let mut canvas = Canvas::new(&TestGuest::default());
    let device = &mut canvas.device;
    let other = device
        .buffer(BindFlags::CONSTANT_BUFFER, Usage::DEFAULT, &[0; 16])
        .unwrap();
    for (start_slot, num_buffers, sent) in [
        (14, 1, 1),
        (0, 15, 15),
        (u32::MAX, 2, 2),
        (0, 2, 1),
        (0, u32::MAX, 0),
    ] {
        device
            .run(&context::PSSetConstantBuffers {
                start_slot,
                num_buffers,
                constant_buffers: &vec![other; sent],
            })
            .unwrap();
    }
    device
        .run(&context::OMSetRenderTargets {
            num_views: 9,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::RSSetViewports {
            num_viewports: 2,
            viewports: &[Viewport::default()],
        })
        .unwrap();
    device
        .run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology(31),
        })
        .unwrap();
    device
        .run(&context::PSSetShaderResources {
            start_slot: 127,
            num_views: 2,
            shader_resource_views: &[],
        })
        .unwrap();
    device
        .run(&context::DrawInstancedIndirect {
            buffer_for_args: other,
            aligned_byte_offset_for_args: 4,
        })
        .unwrap();
    device
        .run(&context::Dispatch {
            thread_group_count_x: u32::MAX,
            thread_group_count_y: 1,
            thread_group_count_z: 1,
        })
        .unwrap();
    device
        .run(&device_context2::ResizeTilePool {
            tile_pool: other,
            new_size_in_bytes: 1 << 16,
        })
        .unwrap();
    canvas.assert_healthy();
}

#[test]
fn copies_resolves_and_clears_stay_within_their_resources() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0);
    let device = &mut canvas.device;
    let buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[7; 16])
        .unwrap();
    let staging = staging_buffer(device, 16);
    let copy = context::CopySubresourceRegion {
        dst_resource: buffer.upcast(),
        src_resource: staging.upcast(),
        ..Default::default()
    };
    device
        .run(&context::CopySubresourceRegion {
            dst_subresource: 1,
            ..copy.clone()
        })
        .unwrap();
    device
        .run(&context::CopySubresourceRegion {
            dst_x: u32::MAX,
            ..copy
        })
        .unwrap();
    assert_eq!(read_buffer(device, buffer, 16), [7; 16]);

    let small = Texture2dDesc {
        sample_desc: SampleDesc {
            count: 4,
            quality: 0,
        },
        ..texture_desc(2, 2, Format::B8G8R8A8_UNORM, BindFlags::RENDER_TARGET)
    };
    let dst_resource = canvas.texture.id.upcast();
    let src_resource = device.texture(&small).unwrap().upcast();
    device
        .run(&context::ResolveSubresource {
            dst_resource,
            src_resource,
            format: small.format,
            ..Default::default()
        })
        .unwrap();

    let rect = &[
        Rect {
            left: -100,
            top: i32::MIN,
            right: 2,
            bottom: 3,
        },
        Rect {
            left: 15,
            top: 15,
            right: i32::MAX,
            bottom: i32::MAX,
        },
    ];
    let clear = device_context1::ClearView {
        view: canvas.view.upcast(),
        color: [1.0; 4],
        rect,
        num_rects: 2,
    };
    device.run(&clear).unwrap();
    device
        .run(&device_context1::ClearView {
            rect: &[Rect {
                left: 99,
                top: 0,
                right: 100,
                bottom: 1,
            }],
            num_rects: 1,
            ..clear
        })
        .unwrap();
    assert_eq!(
        canvas.pixels().iter().filter(|&&pixel| pixel != 0).count(),
        7
    );
}

#[test]
fn copies_neither_mix_stencil_or_chroma_with_other_formats_nor_split_a_sample_of_chroma() {
    let mut device = TestGuest::default().device();
    let mut copies = |to: Format, from: Format, dst_x: u32| {
        let [to, from] = [to, from].map(|format| {
            device
                .texture(&texture_desc(8, 8, format, BindFlags::empty()))
                .unwrap()
        });
        device.update(from, None, 32, &[0x11; 32 * 12]).unwrap();
        let dst_resource = to.upcast();
        let src_resource = from.upcast();
        device
            .run(&context::CopySubresourceRegion {
                dst_resource,
                dst_x,
                src_resource,
                ..Default::default()
            })
            .unwrap();
        device
            .read_texture(to)
            .is_ok_and(|(_, bytes)| bytes.contains(&0x11))
    };
    assert!(copies(Format::R32_UINT, Format::R8G8B8A8_UNORM, 1));
    assert!(copies(Format::D24_UNORM_S8_UINT, Format::R24G8_TYPELESS, 0));
    assert!(!copies(Format::D24_UNORM_S8_UINT, Format::R32_UINT, 0));
    assert!(!copies(Format::R32_UINT, Format::R24G8_TYPELESS, 0));
    assert!(!copies(Format::R32_UINT, Format::YUY2, 0));
    assert!(!copies(Format::NV12, Format::NV12, 1));
}

#[test]
fn levels_are_only_generated_in_a_format_that_can_be_filtered() {
    let mut device = TestGuest::default().device();
    let mut generates = |format| {
        let small = texture_desc(
            2,
            2,
            format,
            BindFlags::RENDER_TARGET | BindFlags::SHADER_RESOURCE,
        );
        let desc = Texture2dDesc {
            width: 4,
            height: 4,
            mip_levels: 2,
            misc_flags: MiscFlags::GENERATE_MIPS,
            ..small
        };
        let [texture, level] = [desc, small].map(|desc| device.texture(&desc).unwrap());
        device.update(texture, None, 64, &[0x3c; 256]).unwrap();
        let shader_resource_view = device.shader_view(texture).unwrap();
        device
            .run(&context::GenerateMips {
                shader_resource_view,
            })
            .unwrap();
        let dst_resource = level.upcast();
        let src_resource = texture.upcast();
        let copy = context::CopySubresourceRegion {
            dst_resource,
            src_resource,
            src_subresource: 1,
            ..Default::default()
        };
        device.run(&copy).unwrap();
        device.read_texture(level).unwrap().1.contains(&0x3c)
    };
    let formats = [
        Format::R8G8B8A8_UNORM,
        Format::R32G32B32A32_TYPELESS,
        Format::R32G32B32A32_UINT,
        Format::R8_SINT,
    ];
    assert_eq!(formats.map(&mut generates), [true, false, false, false]);
}

#[test]
fn drawing_from_a_buffer_that_nothing_was_streamed_to_draws_nothing() {
    let mut canvas = Canvas::new(&TestGuest::default());
    canvas.clear(0x22_2222);
    let device = &mut canvas.device;
    let [never_bound, never_drawn_to, in_an_unused_slot] = [(); 3].map(|()| {
        device
            .buffer(
                BindFlags::VERTEX_BUFFER | BindFlags::STREAM_OUTPUT,
                Usage::DEFAULT,
                &[0; 64],
            )
            .unwrap()
    });
    let position = SoDeclarationEntry {
        semantic_name: "SV_Position".into(),
        component_count: 4,
        ..Default::default()
    };
    let create = |geometry_shader| device::CreateGeometryShaderWithStreamOutput {
        shader_bytecode: Blob(shaders::COVER),
        bytecode_length: shaders::COVER.len() as u64,
        so_declaration: vec![position],
        num_entries: 1,
        rasterized_stream: u32::MAX,
        geometry_shader,
        ..Default::default()
    };
    let shader = device.create(create).unwrap();
    device
        .run(&context::GSSetShader {
            shader,
            ..Default::default()
        })
        .unwrap();
    device
        .run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::POINTLIST,
        })
        .unwrap();
    device
        .run(&context::SOSetTargets {
            num_buffers: 1,
            so_targets: &[never_drawn_to],
            offsets: &[0],
        })
        .unwrap();
    let so_targets = &[Id::NULL, in_an_unused_slot];
    device
        .run(&context::SOSetTargets {
            num_buffers: 2,
            so_targets,
            offsets: &[0, 0],
        })
        .unwrap();
    device
        .run(&context::Draw {
            vertex_count: 1,
            start_vertex_location: 0,
        })
        .unwrap();
    device.run(&context::SOSetTargets::default()).unwrap();
    device.run(&context::GSSetShader::default()).unwrap();
    device
        .run(&context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLELIST,
        })
        .unwrap();

    for buffer in [never_bound, never_drawn_to, in_an_unused_slot] {
        let vertex_buffers = &[buffer];
        let strides = &[16];
        let offsets = &[0];
        device
            .run(&context::IASetVertexBuffers {
                start_slot: 0,
                num_buffers: 1,
                vertex_buffers,
                strides,
                offsets,
            })
            .unwrap();
        device.run(&context::DrawAuto {}).unwrap();
    }
    assert_eq!(canvas.colour(), 0x22_2222);
    canvas.assert_healthy();
}
