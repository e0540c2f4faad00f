//! Shaders whose indices are far out of range. On lavapipe, one that nothing bounds reaches this
//! process's memory. Each shader takes its index from a constant buffer, so no compiler knows it.

use despina_wire::neptune::calls::device;
use despina_wire::neptune::types::{UavDimension, UnorderedAccessViewDesc};

use super::*;
use crate::fuzz::alone_on_lavapipe;

const WILD: [u32; 7] = [
    1000,
    0x0010_0000,
    0x0123_4564,
    0x1fff_0000,
    0x7fff_fff0,
    0x8765_4320,
    0xffff_f000,
];

const CONSTANTS: &str = "dcl_constantbuffer cb0[1].xyzw";
const INDEX: &str = "mov r1.x, cb0[0].x";
/// The output whose value [`show`] draws.
const RESULT: &str = "out A 1.x; dcl_output o1.x";

fn set_index(device: &mut Device, index: u32) {
    let constants = [index, 0, 0, 0];
    let flags = BindFlags::CONSTANT_BUFFER;
    let buffer = device.buffer(flags, Usage::DEFAULT, constants.as_bytes());
    let buffers = [buffer.unwrap()];
    macro_rules! bind {
        ($($call:ident),*) => {$(
            let call = context::$call { start_slot: 0, num_buffers: 1, constant_buffers: &buffers };
            device.run(&call).unwrap();
        )*};
    }
    bind!(
        VSSetConstantBuffers,
        HSSetConstantBuffers,
        DSSetConstantBuffers,
        GSSetConstantBuffers,
        PSSetConstantBuffers,
        CSSetConstantBuffers
    );
}

/// A pixel shader that draws the [`RESULT`] of the stage before.
fn show() -> (Stage, String) {
    pixel("in A 1.x; dcl_input_ps constant v1.x; mov o0.xyzw, v1.x")
}

/// A vertex shader whose register 1 has 1, 2 or 3, by the vertex, and whose register 2 has 7.
fn numbered_vertices() -> (Stage, String) {
    vertex(
        "out A 1.x; out B 2.x; dcl_output o1.x; dcl_output o2.x",
        "utof r1.x, v0.x; add o1.x, r1.x, l(1.); mov o2.x, l(7.)",
    )
}

/// The registers of [`numbered_vertices`], as they enter and leave a hull shader.
const POINTS_IN: &str = "in SV_Position 0.xyzw; in A 1.x; in B 2.x";
const POINTS_OUT: &str = "out SV_Position 0.xyzw; out A 1.x; out B 2.x";

/// Asserts that index `i` draws `elements[i]`, and that a wild one draws one of them or zero.
#[track_caller]
fn assert_reads(scene: &mut Scene, shaders: &[(Stage, String)], elements: &[f32]) {
    let texts: Vec<_> = shaders.iter().map(|(_, text)| text).collect();
    for index in WILD {
        set_index(&mut scene.device, index);
        for [value, ..] in scene.picture(shaders) {
            let is_from_array = value == 0.0 || elements.contains(&value);
            assert!(is_from_array, "{index:#x} gave {value}, with {texts:#?}");
        }
    }
    for (index, &element) in (0..).zip(elements) {
        set_index(&mut scene.device, index);
        scene.assert_fills(shaders, [element; 4]);
    }
}

#[test]
fn inputs_of_vertex_and_pixel_shaders() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        let reader = vertex(
            &format!("{CONSTANTS}; in B 1.x; dcl_input v1.x; {RESULT}"),
            &format!("{INDEX}; mov o1.x, v[r1.x+1].x"),
        );
        assert_reads(scene, &[reader, show()], &[0.0]);

        // DXVK tells the two ranges apart by the offset, and gives zero outside the one it picks.
        let ranges = "dcl_indexrange v0.x 1; dcl_indexrange v1.x 2";
        for (ranges, opcode) in [("", "mov"), (ranges, "mov"), ("", "eval_centroid")] {
            let reader = pixel(&format!(
                "{CONSTANTS}; in A 1.x; in B 2.x; dcl_input_ps constant v1.x;
                dcl_input_ps constant v2.x; {ranges}; {INDEX}; {opcode} o0.xyzw, v[r1.x+1].x"
            ));
            assert_reads(scene, &[numbered_vertices(), reader], &[1.0, 7.0]);
        }
    });
}

#[test]
fn inputs_of_geometry_shaders() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        let declarations = format!(
            "{CONSTANTS}; in A 1.x; in B 2.x; dcl_input v[3][1].x; dcl_input v[3][2].x; {RESULT}"
        );
        for (input, elements) in [
            ("v[r1.x+0][1].x", &[1.0, 2.0, 3.0][..]),
            ("v[1][r1.x+1].x", &[2.0, 7.0]),
            ("v[r1.x+0][r1.x+1].x", &[1.0, 7.0]),
        ] {
            let reader = geometry(&declarations, &format!("{INDEX}; mov o1.x, {input}"));
            assert_reads(scene, &[numbered_vertices(), reader, show()], elements);
        }
    });
}

/// A phase that gives the patch constants 4 and 5 the values 4 and 5.
const PATCH_CONSTANTS: &str = "patch P 4.x; patch Q 5.x; hs_fork_phase; dcl_output o4.x;
    dcl_output o5.x; mov o4.x, l(4.); mov o5.x, l(5.); ret";

/// A pipeline whose hull shader has `phases`, and whose domain shader draws `source`.
fn tessellation(phases: &str, source: &str) -> [(Stage, String); 4] {
    let hull = hull(&format!("{POINTS_IN}; {POINTS_OUT}; {CONSTANTS}; {phases}"));
    let inputs = "patch P 4.x; patch Q 5.x; dcl_input vpc4.x; dcl_input vpc5.x;
        dcl_input vicp[3][1].x; dcl_input vicp[3][2].x";
    let domain = domain(
        &format!("{POINTS_IN}; {CONSTANTS}; {inputs}; {RESULT}"),
        &format!("{INDEX}; mov o1.x, {source}"),
    );
    [numbered_vertices(), hull, domain, show()]
}

#[test]
fn inputs_of_domain_shaders() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        let phases = format!("{FACTORS} {PATCH_CONSTANTS}");
        for (source, elements) in [
            ("vicp[r1.x+0][1].x", &[1.0, 2.0, 3.0][..]),
            ("vicp[1][r1.x+1].x", &[2.0, 7.0]),
            ("vpc[r1.x+4].x", &[4.0, 5.0]),
        ] {
            assert_reads(scene, &tessellation(&phases, source), elements);
        }
    });
}

#[test]
fn inputs_of_hull_shaders() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        for (source, elements) in [
            ("vicp[r1.x+0][1].x", &[1.0, 2.0, 3.0][..]),
            ("vicp[1][r1.x+1].x", &[2.0, 7.0]),
            ("vocp[r1.x+0][1].x", &[1.0, 2.0, 3.0]),
            ("vocp[1][r1.x+1].x", &[2.0, 7.0]),
            ("vpc[r1.x+4].x", &[4.0, 5.0]),
        ] {
            let phases = format!(
                "{FACTORS} {PATCH_CONSTANTS}; hs_join_phase; dcl_input vicp[3][1].x;
                dcl_input vicp[3][2].x; dcl_output o4.x; {INDEX}; mov o4.x, {source}; ret"
            );
            assert_reads(scene, &tessellation(&phases, "vpc4.x"), elements);
        }
    });
}

#[test]
fn outputs_of_hull_shaders() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        let phases = format!(
            "hs_control_point_phase; dcl_output o1.x; dcl_output o2.x; mov o2.x, l(8.); {INDEX};
            mov o[r1.x+1].x, l(9.); ret; {FACTORS} {PATCH_CONSTANTS}"
        );
        assert_reads(scene, &tessellation(&phases, "vicp[1][2].x"), &[8.0, 9.0]);

        let phases = format!(
            "{FACTORS} {PATCH_CONSTANTS}; hs_join_phase; dcl_output o4.x; dcl_output o5.x; {INDEX};
            mov o[r1.x+4].x, l(9.); ret"
        );
        assert_reads(scene, &tessellation(&phases, "vpc5.x"), &[5.0, 9.0]);
    });
}

/// We add nothing to these shaders, and rely on DXVK and on lavapipe's robust buffers.
#[test]
fn arrays_and_constants() {
    alone_on_lavapipe(|| {
        let scene = &mut Scene::new(1);
        // DXVK puts a large immediate constant buffer in a buffer, and a small one in an array.
        let immediates = |count: usize| {
            let values = "1. 1. 1. 1. 2. 2. 2. 2. ".repeat(count / 2);
            format!("icb {values}; {INDEX}; mov o0.xyzw, icb[r1.x+0].x")
        };
        let array = |length| {
            format!(
                "dcl_indexable_temp 0 {length} 4; {INDEX}; mov x0[0].x, l(1.); mov x0[1].x, l(2.);
                mov x0[r1.x+2].x, l(3.); mov o0.xyzw, x0[r1.x+0].x"
            )
        };
        for (code, elements) in [
            (immediates(2), &[1.0, 2.0][..]),
            (immediates(1024), &[1.0, 2.0]),
            (array(4), &[1.0, 2.0]),
            (array(500), &[1.0, 2.0]),
            (format!("{INDEX}; mov o0.xyzw, cb0[r1.x+0].y"), &[0.0]),
        ] {
            let reader = pixel(&format!("{CONSTANTS}; {code}"));
            assert_reads(scene, &[vertex("", ""), reader], elements);
        }
    });
}

/// Runs one thread of a compute shader, and returns what that leaves in `r0.x`.
fn compute(device: &mut Device, declarations: &str, code: &str, index: u32) -> u32 {
    // The view is a buffer (dimension 1) of unsigned integers (type 4, four times).
    let text = format!(
        "{CONSTANTS}; dcl_uav_typed #1 u0.x {}; {declarations}; dcl_temps 2; dcl_thread_group 1 1 1;
        {INDEX}; {code}; store_uav_typed u0.xyzw, l(0), r0.x; ret",
        0x4444
    );
    let code = assemble(Stage::Compute, &text).container();
    let mut ids = [ObjectId::NULL; 6];
    let shader = create(device, Stage::Compute, code.as_bytes(), &[]);
    ids[Stage::Compute as usize] = shader.expect(&text);
    bind(device, ids);
    set_index(device, index);

    let buffer = device.buffer(BindFlags::UNORDERED_ACCESS, Usage::DEFAULT, &[0; 4]);
    let buffer = buffer.unwrap();
    let desc = Some(UnorderedAccessViewDesc {
        format: Format::R32_UINT,
        view_dimension: UavDimension::BUFFER,
        range: [0, 1, 0],
    });
    let view = device.create(|view| device::CreateUnorderedAccessView {
        resource: buffer.upcast(),
        desc,
        view,
    });
    let set_view = context::CSSetUnorderedAccessViews {
        num_uavs: 1,
        unordered_access_views: &[view.unwrap()],
        ..Default::default()
    };
    device.run(&set_view).unwrap();

    let dispatch = context::Dispatch {
        thread_group_count_x: 1,
        thread_group_count_y: 1,
        thread_group_count_z: 1,
    };
    device.run(&dispatch).unwrap();
    let bytes = crate::read_buffer(device, buffer, 4);
    u32::from_le_bytes(bytes.try_into().unwrap())
}

/// Each case is some code, an index that is in range, and the result for that. The code starts with
/// 1, 2, 3 and 4 in shared memory, and writes nothing but 9.
fn assert_shares(declaration: &str, fill: &str, cases: &[(&str, u32, u32)]) {
    let device = &mut TestGuest::default().device();
    for &(code, index, expected) in cases {
        let code = format!("{fill}; {code}");
        for wild in WILD {
            let value = compute(device, declaration, &code, wild);
            assert!(matches!(value, 1..=4 | 9), "{wild:#x} gave {value}: {code}");
        }
        let value = compute(device, declaration, &code, index);
        assert_eq!(value, expected, "{code}");
    }
}

#[test]
fn raw_shared_memory() {
    alone_on_lavapipe(|| {
        let then_third = |code| format!("{code}; ld_raw r0.x, l(8), g0.x");
        assert_shares(
            "dcl_tgsm_raw g0.x 16",
            "store_raw g0.xyzw, l(0), l(1,2,3,4)",
            &[
                ("ld_raw r0.x, r1.x, g0.x", 4, 2),
                ("ld_raw r0.x, r1.x, g0.x", 12, 4),
                ("ld_raw r0.x, r1.x, g0.z", 4, 4),
                (&then_third("store_raw g0.xy, r1.x, l(9)"), 4, 9),
                (&then_third("store_raw g0.xy, r1.x, l(9)"), 0, 3),
                (&then_third("atomic_umax g0.x, r1.x, l(9)"), 8, 9),
                ("imm_atomic_exch r0.x, g0.x, r1.x, l(9)", 8, 3),
            ],
        );
    });
}

#[test]
fn structured_shared_memory() {
    alone_on_lavapipe(|| {
        let then_third = |code| format!("{code}; ld_structured r0.x, l(1), l(0), g0.x");
        let exchange = "imm_atomic_exch r0.x, g0.x, r1.xy, l(9)";
        assert_shares(
            "dcl_tgsm_structured g0.x 8 2",
            "store_structured g0.xy, l(0), l(0), l(1,2,0,0);
            store_structured g0.xy, l(1), l(0), l(3,4,0,0)",
            &[
                ("ld_structured r0.x, r1.x, l(4), g0.x", 0, 2),
                ("ld_structured r0.x, r1.x, l(0), g0.y", 1, 4),
                ("ld_structured r0.x, l(1), r1.x, g0.x", 0, 3),
                (
                    &then_third("store_structured g0.xy, r1.x, l(0), l(9)"),
                    1,
                    9,
                ),
                (&then_third("store_structured g0.x, l(1), r1.x, l(9)"), 4, 3),
                (&format!("mov r1.y, l(0); {exchange}"), 1, 3),
                (&format!("mov r1.y, r1.x; mov r1.x, l(0); {exchange}"), 4, 2),
            ],
        );
    });
}
