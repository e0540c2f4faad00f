//! Buffers, textures and views of them: which can be created, and what a view reaches.

use despina_driver::neptune::texture_desc;
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, bgra, colours};
use despina_wire::neptune::calls::{
    device, device_context as context, device3, shader_resource_view1,
};
use despina_wire::neptune::interfaces::Resource;
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{HResult, Id};

use crate::assert_invalid;
use crate::shorthands::{Shorthands, multisampled};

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
            misc_flags: MiscFlags::TILE_POOL,
            ..good
        },
        Texture2dDesc {
            misc_flags: MiscFlags::TEXTURECUBE,
            ..good
        },
        multisampled(staging),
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
    let face = device.target_view(resource, format, RtvDimension::TEXTURE2DARRAY, [1, 9, 1]);
    device.clear_target(face, [0.0, 1.0, 1.0, 1.0]);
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
    let staging = Texture1dDesc {
        usage: Usage::STAGING,
        bind_flags: BindFlags::empty(),
        cpu_access_flags: CpuAccess::READ,
        ..desc
    };
    let [line, staging] = [desc, staging].map(|desc| {
        let create = |texture| device::CreateTexture1D {
            desc: Some(desc),
            texture,
            ..Default::default()
        };
        device.create(create).unwrap()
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
