//! Small scenes for the parts of Direct3D that the test image does not reach.

use std::fs;

use despina_driver::kernel::Delivery;
use despina_driver::neptune::texture_desc;
use despina_neptune::{Options, WireVersion};
use despina_test_image::Pipeline;
use despina_test_support::{Canvas, TestGuest, bgra, shaders};
use despina_wire::neptune::calls::{device, device_context as context, device_context1};
use despina_wire::neptune::transport::Update;
use despina_wire::neptune::types::*;
use despina_wire::neptune::{Bool, Id};

use crate::shorthands::{Shorthands, multisampled};
use crate::{query, read_buffer};

const FORMAT: Format = Format::B8G8R8A8_UNORM;

/// Each ends with a picture that has several colours.
pub(super) fn capture() -> Vec<Vec<u8>> {
    let capture = |scene: fn(&mut Canvas)| {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::default();
        options.capture = Some(folder.path().to_owned());
        options.wire_version = WireVersion::V1;
        let mut canvas = Canvas::new(&TestGuest::new(options, Delivery::MsiX));
        canvas.set_colour(0xff_8000);
        scene(&mut canvas);
        canvas.device.finish_frame().unwrap();
        drop(canvas);
        fs::read(
            fs::read_dir(&folder)
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path(),
        )
        .unwrap()
    };
    [
        deferred_work,
        copies_and_clears,
        multisampling,
        tessellation_and_compute,
    ]
    .map(capture)
    .into()
}

fn deferred_work(canvas: &mut Canvas) {
    let immediate = canvas.device.context;
    let device = &mut canvas.device;
    let queries = [QueryKind::OCCLUSION, QueryKind::PIPELINE_STATISTICS]
        .map(|kind| query(device, kind).upcast());
    let buffer = device
        .buffer(BindFlags::VERTEX_BUFFER, Usage::DEFAULT, &[1; 64])
        .unwrap();
    let deferred = device.deferred_context();
    device.context = Id::new(deferred.erase());
    device.target(canvas.texture.id, [16; 2], Id::NULL).unwrap();
    device.set_topology(PrimitiveTopology::TRIANGLELIST);
    device
        .send_update(buffer.erase(), Update::default(), Some(deferred), &[2; 64])
        .unwrap();
    for query in queries {
        device.run(&context::Begin { query }).unwrap();
    }
    canvas.constants = device.bound_constants(16).unwrap();
    canvas.use_shaders(shaders::TRIANGLE, shaders::COLOUR);
    canvas.fill(0xde_fe44);

    let device = &mut canvas.device;
    for query in queries {
        device.run(&context::End { query }).unwrap();
    }
    let command_list = device.finish_list(Bool::TRUE);
    device.context = immediate;
    device.execute_list(command_list);
    device
        .run(&context::GetData {
            query: queries[0],
            data_size: 8,
            get_data_flags: 0,
        })
        .unwrap();
    device.release(command_list).unwrap();
    read_buffer(device, buffer, 64);
}

fn copies_and_clears(canvas: &mut Canvas) {
    let device = &mut canvas.device;
    let both = BindFlags::RENDER_TARGET | BindFlags::SHADER_RESOURCE;
    let misc_flags = MiscFlags::TEXTURECUBE | MiscFlags::GENERATE_MIPS;
    let cube = Texture2dDesc {
        array_size: 6,
        mip_levels: 3,
        misc_flags,
        ..texture_desc(16, 16, FORMAT, both)
    };
    let plain = texture_desc(16, 16, FORMAT, BindFlags::SHADER_RESOURCE);
    let dynamic = Texture2dDesc {
        usage: Usage::DYNAMIC,
        cpu_access_flags: CpuAccess::WRITE,
        ..plain
    };
    let blocks = Texture2dDesc {
        format: Format::BC1_UNORM,
        mip_levels: 2,
        ..plain
    };
    let texels = Texture2dDesc {
        format: Format::R32G32_UINT,
        width: 4,
        height: 4,
        ..plain
    };
    let [cube, dynamic, blocks, texels] =
        [cube, dynamic, blocks, texels].map(|desc| device.texture(&desc).unwrap());
    let format = FORMAT;
    let bind_flags = both;
    let desc = Some(Texture3dDesc {
        width: 8,
        height: 8,
        depth: 4,
        mip_levels: 2,
        format,
        bind_flags,
        ..Default::default()
    });
    let volume = device
        .create(|texture| device::CreateTexture3D {
            desc,
            texture,
            ..Default::default()
        })
        .unwrap();
    let desc = Some(Texture1dDesc {
        width: 8,
        mip_levels: 1,
        array_size: 2,
        format,
        bind_flags,
        ..Default::default()
    });
    let line = device
        .create(|texture| device::CreateTexture1D {
            desc,
            texture,
            ..Default::default()
        })
        .unwrap();

    let region = Region {
        left: 0,
        top: 0,
        front: 0,
        right: 4,
        bottom: 4,
        back: 1,
    };
    device
        .write_discarding(dynamic, &bgra(0x00_ff00, 256))
        .unwrap();
    device.update(blocks, Some(region), 8, &[0x55; 8]).unwrap();
    device
        .update(volume, Some(region), 16, &bgra(0x00_00ff, 16))
        .unwrap();
    device.update(line, None, 0, &bgra(0xff_0000, 8)).unwrap();
    device
        .run(&context::CopyResource {
            dst_resource: texels.upcast(),
            src_resource: blocks.upcast(),
        })
        .unwrap();
    let picture = canvas.texture.id.upcast();
    for (dst_resource, src_resource) in [
        (cube.upcast(), dynamic.upcast()),
        (picture, cube.upcast()),
        (volume.upcast(), volume.upcast()),
    ] {
        let dst_x = 2;
        let src_box = Some(region);
        device
            .run(&context::CopySubresourceRegion {
                dst_resource,
                dst_x,
                src_resource,
                src_box,
                ..Default::default()
            })
            .unwrap();
    }
    let shader_resource_view = device.shader_view(cube).unwrap();
    device
        .run(&context::GenerateMips {
            shader_resource_view,
        })
        .unwrap();
    let rect = &[Rect {
        left: 1,
        top: 1,
        right: 3,
        bottom: 3,
    }];
    for (resource, view_dimension) in [
        (cube.upcast(), RtvDimension::TEXTURE2DARRAY),
        (volume.upcast(), RtvDimension::TEXTURE3D),
    ] {
        let view = device
            .target_view(resource, format, view_dimension, [1, 1, 1])
            .upcast();
        device
            .run(&device_context1::ClearView {
                view,
                color: [1.0; 4],
                rect,
                num_rects: 1,
            })
            .unwrap();
        device
            .run(&device_context1::DiscardView {
                resource_view: view,
            })
            .unwrap();
    }
    device.read_texture(texels).unwrap();
}

fn multisampling(canvas: &mut Canvas) {
    let device = &mut canvas.device;
    let [colour, depth] = [
        (FORMAT, BindFlags::RENDER_TARGET),
        (Format::D24_UNORM_S8_UINT, BindFlags::DEPTH_STENCIL),
    ]
    .map(|(format, bind)| {
        let desc = multisampled(texture_desc(16, 16, format, bind));
        device.texture(&desc).unwrap()
    });
    let depth_stencil_view = device
        .create(|view| device::CreateDepthStencilView {
            resource: depth.upcast(),
            desc: None,
            view,
        })
        .unwrap();
    canvas.view = device.target(colour, [16; 2], depth_stencil_view).unwrap();
    device
        .run(&context::ClearDepthStencilView {
            depth_stencil_view,
            clear_flags: 3,
            depth: 1.0,
            stencil: 0,
        })
        .unwrap();
    canvas.clear(0);
    canvas.use_shaders(shaders::TRIANGLE, shaders::COLOUR);
    canvas.draw();
    let picture = canvas.texture.id.upcast();
    canvas.device.resolve(picture, colour.upcast(), FORMAT);
}

fn tessellation_and_compute(canvas: &mut Canvas) {
    let device = &mut canvas.device;
    device.use_tessellation();
    device.use_compute_shader(shaders::ARGUMENTS);
    let rasterizer_desc = Some(RasterizerDesc {
        fill_mode: FillMode::SOLID,
        cull_mode: CullMode::NONE,
        ..Default::default()
    });
    let rasterizer_state = device
        .create(|rasterizer_state| device::CreateRasterizerState {
            rasterizer_desc,
            rasterizer_state,
        })
        .unwrap();
    device
        .run(&context::RSSetState { rasterizer_state })
        .unwrap();

    device.draw_one_vertex();

    let buffer = device
        .buffer(BindFlags::UNORDERED_ACCESS, Usage::DEFAULT, &[0; 64])
        .unwrap();
    let desc = Some(UnorderedAccessViewDesc {
        format: Format::R32_UINT,
        view_dimension: UavDimension::BUFFER,
        range: [4, 8, 0],
    });
    let view = device
        .create(|view| device::CreateUnorderedAccessView {
            resource: buffer.upcast(),
            desc,
            view,
        })
        .unwrap();
    device
        .run(&context::ClearUnorderedAccessViewUint {
            unordered_access_view: view,
            values: [9; 4],
        })
        .unwrap();
    let bind = context::CSSetUnorderedAccessViews {
        num_uavs: 1,
        unordered_access_views: &[view],
        ..Default::default()
    };
    device.run(&bind).unwrap();
    device
        .run(&context::Dispatch {
            thread_group_count_x: 1,
            thread_group_count_y: 1,
            thread_group_count_z: 1,
        })
        .unwrap();
    read_buffer(device, buffer, 64);
}
