//! Runs in a Linux guest: draws a Direct3D frame through the kernel's own virtio-gpu driver, and
//! shows it.
//!
//! It leaves a child behind that holds the device, so the frame stays on the screen.

mod drm;
mod ring;

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use despina_wire::gpu::{BlobFlags, BlobId, CapsetId, PAGE_SIZE, Timeline};
use despina_wire::neptune::calls::{d3d11, device, device_context as context, device_context3};
use despina_wire::neptune::interfaces::{DeviceContext3, Unknown};
use despina_wire::neptune::transport::{
    ArmFence, ArmFlags, Capset, EVENT_TIMELINES, ExportBlob, ExportInfo,
};
use despina_wire::neptune::types::{
    BindFlags, Format, MiscFlags, PrimitiveTopology, SampleDesc, Texture2dDesc, Viewport,
};
use despina_wire::neptune::{Blob, EventToken, Id, ObjectId};

use self::drm::Card;
use self::ring::{DATA, Ring};

const VERTEX_SHADER: &[u8] = include_bytes!("../../../tests/shaders/basic.triangle_vs.dxbc");
const PIXEL_SHADER: &[u8] = include_bytes!("../../../tests/shaders/basic.orange_ps.dxbc");
const BLUE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];

fn id<I>(number: u64) -> Id<I> {
    Id::new(ObjectId(number))
}

fn main() -> Result<()> {
    let card = Card::open()?;
    for (name, parameter) in [
        ("blob resources", 3),
        ("host-visible memory", 4),
        ("context init", 6),
    ] {
        ensure!(
            card.parameter(parameter)? == 1,
            "the kernel does not report {name}"
        );
        println!("the kernel reports {name}");
    }
    ensure!(
        card.capset::<Capset>(CapsetId::NEPTUNE)?.wire_version == ring::VERSION,
        "the wire version is not 2"
    );
    card.create_context(CapsetId::NEPTUNE, EVENT_TIMELINES.end)?;
    let mut ring = Ring::new(&card)?;
    let texture = draw(&mut ring, card.current_mode()?.2)?;

    let blob_id = BlobId(texture.0);
    ring.request(
        texture,
        &ExportBlob {
            blob_id,
            info_blob: ring.blob,
            info_offset: DATA,
        },
    )?;
    let info: ExportInfo = ring.read(DATA)?;
    let blob = card.create_blob(
        blob_id,
        BlobFlags::SHAREABLE,
        info.allocation_size.next_multiple_of(PAGE_SIZE),
    )?;

    let (token, timeline) = (EventToken(1), EVENT_TIMELINES.start);
    ring.request(
        ObjectId::NULL,
        &ArmFence {
            token,
            timeline: Timeline(timeline),
            flags: ArmFlags::AUTO_RELEASE,
        },
    )?;
    let fence = card.submit(timeline, &[])?;
    ensure!(
        !Card::is_signalled(fence, 200),
        "the fence retired before its event"
    );
    ring.call(
        id::<DeviceContext3>(2),
        &device_context3::Flush1 {
            event: token,
            ..Default::default()
        },
    )?;
    ensure!(
        Card::is_signalled(fence, 120_000),
        "the fence did not retire"
    );

    card.show(&blob, info.planes[0].pitch.try_into()?)?;
    Command::new("sleep")
        .arg("3600")
        .stdin(Stdio::from(card.share()?))
        .spawn()?;
    println!("the Neptune frame is on the screen");
    Ok(())
}

/// An orange triangle on blue.
fn draw(ring: &mut Ring<'_>, [width, height]: [u32; 2]) -> Result<ObjectId> {
    let (device, immediate_context, texture, view, vertex_shader, pixel_shader) =
        (id(1), id(2), id(3), id(4), id(5), id(6));
    ring.call(
        Id::<Unknown>::NULL,
        &d3d11::D3D11CreateDevice {
            device,
            immediate_context,
            ..Default::default()
        },
    )?;
    let desc = Some(Texture2dDesc {
        width,
        height,
        mip_levels: 1,
        array_size: 1,
        format: Format::B8G8R8A8_UNORM,
        sample_desc: SampleDesc {
            count: 1,
            quality: 0,
        },
        bind_flags: BindFlags::RENDER_TARGET | BindFlags::SHADER_RESOURCE,
        misc_flags: MiscFlags::SHARED,
        ..Default::default()
    });
    ring.call(
        device,
        &device::CreateTexture2D {
            desc,
            texture,
            ..Default::default()
        },
    )?;
    ring.call(
        device,
        &device::CreateRenderTargetView {
            resource: texture.upcast(),
            desc: None,
            view,
        },
    )?;
    let (shader_bytecode, bytecode_length, class_linkage) =
        (Blob(VERTEX_SHADER), VERTEX_SHADER.len() as u64, Id::NULL);
    ring.call(
        device,
        &device::CreateVertexShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            vertex_shader,
        },
    )?;
    let (shader_bytecode, bytecode_length) = (Blob(PIXEL_SHADER), PIXEL_SHADER.len() as u64);
    ring.call(
        device,
        &device::CreatePixelShader {
            shader_bytecode,
            bytecode_length,
            class_linkage,
            pixel_shader,
        },
    )?;

    let viewports = &[Viewport {
        width: width as f32,
        height: height as f32,
        ..Default::default()
    }];
    let (render_target_views, depth_stencil_view) = (&[view], Id::NULL);
    ring.call(
        immediate_context,
        &context::ClearRenderTargetView {
            render_target_view: view,
            color_rgba: BLUE,
        },
    )?;
    ring.call(
        immediate_context,
        &context::OMSetRenderTargets {
            num_views: 1,
            render_target_views,
            depth_stencil_view,
        },
    )?;
    ring.call(
        immediate_context,
        &context::RSSetViewports {
            num_viewports: 1,
            viewports,
        },
    )?;
    ring.call(
        immediate_context,
        &context::IASetPrimitiveTopology {
            topology: PrimitiveTopology::TRIANGLELIST,
        },
    )?;
    ring.call(
        immediate_context,
        &context::VSSetShader {
            vertex_shader,
            ..Default::default()
        },
    )?;
    ring.call(
        immediate_context,
        &context::PSSetShader {
            pixel_shader,
            ..Default::default()
        },
    )?;
    ring.call(
        immediate_context,
        &context::Draw {
            vertex_count: 3,
            start_vertex_location: 0,
        },
    )?;
    Ok(texture.erase())
}
