//! Shaders that DXVK would refuse, misread or crash on as they are, and what they draw.

mod assembler;
mod interpolation;
mod linking;
mod unwritten;
mod wild_indices;

use assembler::assemble;
use despina_driver::neptune::{Device, texture_desc};
use despina_test_image::Pipeline;
use despina_test_support::TestGuest;
use despina_wire::neptune::calls::device_context as context;
use despina_wire::neptune::interfaces::{RenderTargetView, Texture2D};
use despina_wire::neptune::types::{
    BindFlags, Format, PrimitiveTopology, SampleDesc, SoDeclarationEntry, Texture2dDesc, Usage,
};
use despina_wire::neptune::{HResult, Id, ObjectId};
use zerocopy::IntoBytes;

use crate::fuzz_shaders::mutant::{Mutant, Stage};
use crate::fuzz_shaders::runner::{bind, create};

const SIDE: u32 = 16;
const FORMAT: Format = Format::R32G32B32A32_FLOAT;

type Pixel = [f32; 4];
const GREEN: Pixel = [0.0, 1.0, 0.0, 1.0];
const BLANK: Pixel = [0.0; 4];

/// The start of a vertex shader. Its triangle covers the target.
const COVER: &str = "in SV_VertexID 0.x; out SV_Position 0.xyzw;
    dcl_input_sgv v0.x SV_VertexID; dcl_output_siv o0.xyzw SV_Position; dcl_temps 2;";
const COVER_CODE: &str =
    "and r0.xy, v0.x, l(1,2,0,0); movc o0.xy, r0.xy, l(3.,-3.,0,0), l(-1.,1.,0,0);
    mov o0.zw, l(0,0,0.5,1.);";
/// The start of a pixel shader.
const TARGET: &str = "out SV_Target 0.xyzw; dcl_output o0.xyzw; dcl_temps 2;";
/// The start of a geometry shader that passes a triangle on.
const GEOMETRY: &str = "in SV_Position 0.xyzw; out SV_Position 0.xyzw; dcl_inputprimitive triangle;
    dcl_outputtopology trianglestrip; dcl_maxout 3; dcl_input_siv v[3][0].xyzw SV_Position;
    dcl_output_siv o0.xyzw SV_Position; dcl_temps 2;";
/// The start of a hull shader for triangles, and a phase that leaves each whole.
const HULL: &str =
    "hs_decls; dcl_domain tri; dcl_partitioning integer; dcl_tessellator_output clockwise;";
const FACTORS: &str = "patch F0 0.x; patch F1 1.x; patch F2 2.x; patch F3 3.x; hs_fork_phase;
    dcl_output_siv o0.x 17; dcl_output_siv o1.x 18; dcl_output_siv o2.x 19; dcl_output_siv o3.x 20;
    mov o0.x, l(1.); mov o1.x, l(1.); mov o2.x, l(1.); mov o3.x, l(1.); ret;";
/// The start of a domain shader. Its triangle covers the target.
const DOMAIN: &str = "patch F0 0.x; patch F1 1.x; patch F2 2.x; patch F3 3.x; out SV_Position 0.xyzw; dcl_domain tri;
    dcl_input vDomain.xyz; dcl_output_siv o0.xyzw SV_Position; dcl_temps 2;";
const DOMAIN_CODE: &str =
    "mad o0.xy, vDomain.yz, l(4.,-4.,0,0), l(-1.,1.,0,0); mov o0.zw, l(0,0,0.5,1.);";

fn vertex(declarations: &str, code: &str) -> (Stage, String) {
    (
        Stage::Vertex,
        format!("{COVER} {declarations}; {COVER_CODE} {code}; ret"),
    )
}

/// Its patch has three control points, which are copied unless `phases` begins with one for them.
fn hull(phases: &str) -> (Stage, String) {
    (
        Stage::Hull,
        format!("{HULL} dcl_input_points #3; dcl_output_points #3; {phases}"),
    )
}

fn domain(declarations: &str, code: &str) -> (Stage, String) {
    (
        Stage::Domain,
        format!("{DOMAIN} dcl_input_points #3; {declarations}; {DOMAIN_CODE} {code}; ret"),
    )
}

/// The code runs for each vertex, whose number takes the place of `@`.
fn geometry(declarations: &str, code: &str) -> (Stage, String) {
    let vertices = ["0", "1", "2"]
        .map(|it| format!("mov o0.xyzw, v[@][0].xyzw; {code}; emit;").replace('@', it));
    (
        Stage::Geometry,
        format!("{GEOMETRY} {declarations}; {} ret", vertices.concat()),
    )
}

fn pixel(rest: &str) -> (Stage, String) {
    (Stage::Pixel, format!("{TARGET} {rest}; ret"))
}

fn green() -> (Stage, String) {
    pixel("mov o0.xyzw, l(0,1.,0,1.)")
}

/// For the fuzz target, as our compiler makes nothing like them.
pub(crate) fn samples() -> Vec<Mutant> {
    let interpolating = pixel(
        "in A1 1.xy; in A2 2.xyzw; dcl_input_ps centroid v1.xy; dcl_input_ps constant v2.xyzw; dcl_indexrange v1.xy 2;
        eval_centroid r0.xy, v1.xy; eval_sample_index r1.xy, v[r0.x+1].yx, v2.x; eval_snapped o0.xyzw, v1.xy, r1.xy",
    );
    let declarations =
        "out SV_ClipDistance 1.xy; out A 2.xy; dcl_indexable_temp 0 4 4; dcl_indexrange o1.xy 2";
    let code = "mov x0[1].x, l(1.); mov o2.xy, x0[r0.x+0].zw; mov o[r0.x+1].x, l(1.)";
    let shaders = [
        interpolating,
        vertex(declarations, code),
        domain(declarations, code),
        geometry(declarations, code),
    ];
    shaders
        .iter()
        .map(|(stage, text)| assemble(*stage, text))
        .collect()
}

/// Draws one triangle at a time into a texture of floats.
struct Scene {
    device: Device,
    target: Id<Texture2D>,
    view: Id<RenderTargetView>,
    samples: u32,
}

impl Scene {
    fn new(samples: u32) -> Self {
        let mut device = TestGuest::default().device();
        let desc = texture_desc(SIDE, SIDE, FORMAT, BindFlags::RENDER_TARGET);
        let sample_desc = SampleDesc {
            count: samples,
            quality: 0,
        };
        let target = device
            .texture(&Texture2dDesc {
                sample_desc,
                ..desc
            })
            .unwrap();
        let view = device.target(target, [SIDE; 2], Id::NULL).unwrap();
        Self {
            device,
            target,
            view,
            samples,
        }
    }

    /// With entries, the last shader is made into a geometry shader with stream output.
    #[track_caller]
    fn draw(&mut self, shaders: &[(Stage, String)], entries: &[SoDeclarationEntry<'_>]) {
        let (device, mut ids) = (&mut self.device, [ObjectId::NULL; 6]);
        let mut code = Vec::new();
        for (stage, text) in shaders {
            code = assemble(*stage, text).container();
            ids[*stage as usize] = create(device, *stage, code.as_bytes(), &[]).expect(text);
        }
        if !entries.is_empty() {
            ids[Stage::Geometry as usize] =
                create(device, Stage::Geometry, code.as_bytes(), entries).unwrap();
        }
        bind(device, ids);
        let tessellates = ids[Stage::Hull as usize] != ObjectId::NULL;
        let topology = if tessellates {
            PATCHES_OF_THREE
        } else {
            PrimitiveTopology::TRIANGLELIST
        };
        device
            .run(&context::IASetPrimitiveTopology { topology })
            .unwrap();
        device
            .run(&context::ClearRenderTargetView {
                render_target_view: self.view,
                color_rgba: BLANK,
            })
            .unwrap();
        device
            .run(&context::Draw {
                vertex_count: 3,
                start_vertex_location: 0,
            })
            .unwrap();
    }

    /// The mean of each pixel's samples, row by row.
    #[track_caller]
    fn picture(&mut self, shaders: &[(Stage, String)]) -> Vec<Pixel> {
        self.draw(shaders, &[]);
        let (device, mut texture) = (&mut self.device, self.target);
        if self.samples > 1 {
            texture = device
                .texture(&texture_desc(SIDE, SIDE, FORMAT, BindFlags::RENDER_TARGET))
                .unwrap();
            let (dst_resource, src_resource) = (texture.upcast(), self.target.upcast());
            let resolve = context::ResolveSubresource {
                dst_resource,
                src_resource,
                format: FORMAT,
                ..Default::default()
            };
            device.run(&resolve).unwrap();
        }
        floats(&device.read_texture(texture).unwrap().1)
            .as_chunks()
            .0
            .to_vec()
    }

    #[track_caller]
    fn assert_fills(&mut self, shaders: &[(Stage, String)], expected: Pixel) {
        for pixel in self.picture(shaders) {
            let texts: Vec<_> = shaders.iter().map(|(_, text)| text).collect();
            assert!(
                is_near(pixel, expected),
                "{pixel:?} is not {expected:?}, with {texts:#?}"
            );
        }
    }

    /// What the first vertex streams out, with each entry's components in a row.
    fn streamed(
        &mut self,
        shaders: &[(Stage, String)],
        entries: &[SoDeclarationEntry<'_>],
    ) -> Vec<f32> {
        let buffer = self
            .device
            .buffer(BindFlags::STREAM_OUTPUT, Usage::DEFAULT, &[0x55; 2048])
            .unwrap();
        self.device
            .run(&context::SOSetTargets {
                num_buffers: 1,
                so_targets: &[buffer],
                offsets: &[0],
            })
            .unwrap();
        self.draw(shaders, entries);
        self.device.run(&context::SOSetTargets::default()).unwrap();
        let count = entries
            .iter()
            .map(|entry| usize::from(entry.component_count))
            .sum();
        floats(&crate::read_buffer(&mut self.device, buffer, 2048))[..count].to_vec()
    }
}

const PATCHES_OF_THREE: PrimitiveTopology = PrimitiveTopology(PrimitiveTopology::PATCHLIST_1.0 + 2);

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|float| f32::from_le_bytes(*float))
        .collect()
}

fn is_near(pixel: Pixel, expected: Pixel) -> bool {
    pixel
        .into_iter()
        .zip(expected)
        .all(|(got, wanted)| (got - wanted).abs() < 5e-4)
}

fn entry(
    name: &str,
    semantic_index: u32,
    start_component: u8,
    component_count: u8,
) -> SoDeclarationEntry<'_> {
    let semantic_name = name.into();
    SoDeclarationEntry {
        semantic_name,
        semantic_index,
        start_component,
        component_count,
        ..Default::default()
    }
}
