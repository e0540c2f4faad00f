//! Arrays, distances and streamed outputs that a shader does not write, or does not declare.

use super::*;

/// Declarations, and code that leaves something in r1 but for its last component, which is 1.
const ARRAYS: [(&str, &str); 5] = [
    (
        "dcl_indexable_temp 0 4 4",
        "mov r1.xyzw, x0[1].xyzw; mov r1.w, l(1.)",
    ),
    ("dcl_indexable_temp 0 4 4", "mov r1.w, l(1.)"),
    (
        "dcl_indexable_temp 0 4 4",
        "mov x0[2].xy, l(1.); mov r1.x, x0[2].w; mov r1.w, x0[2].y",
    ),
    (
        "dcl_indexable_temp 0 1 4",
        "mov x0[7].x, l(1.); mov r1.x, l(7); mov r1.w, x0[r1.x+0].x",
    ),
    (
        "",
        "mov x3[1].x, l(1.); mov r1.xyz, x5[0].xyz; mov r1.w, x3[1].x",
    ),
];

fn show() -> (Stage, String) {
    pixel("in A 1.x; dcl_input_ps linear v1.x; mul o0.xyzw, v1.x, l(0,1.,0,1.)")
}

fn plain_hull() -> (Stage, String) {
    hull(&format!(
        "in SV_Position 0.xyzw; out SV_Position 0.xyzw; {FACTORS}"
    ))
}

#[test]
fn an_array_need_not_be_written_or_declared_in_any_stage() {
    let (scene, cover) = (&mut Scene::new(1), || vertex("", ""));
    for (array, code) in ARRAYS {
        let (declarations, with_output) = (
            format!("out A 1.x; dcl_output o1.x; {array}"),
            format!("{code}; mov o1.x, r1.w"),
        );
        scene.assert_fills(
            &[
                cover(),
                pixel(&format!("{array}; {code}; mul o0.xyzw, r1.w, l(0,1.,0,1.)")),
            ],
            GREEN,
        );
        scene.assert_fills(&[vertex(&declarations, &with_output), show()], GREEN);
        scene.assert_fills(
            &[cover(), geometry(&declarations, &with_output), show()],
            GREEN,
        );
        scene.assert_fills(
            &[
                cover(),
                plain_hull(),
                domain(&declarations, &with_output),
                show(),
            ],
            GREEN,
        );
    }
}

#[test]
fn an_array_need_not_be_written_or_declared_in_any_phase() {
    let scene = &mut Scene::new(1);
    for (array, code) in ARRAYS {
        let phase = |name, output| {
            format!(
                "{name}; dcl_output {output}; dcl_temps 2; {array}; {code}; mov {output}, r1.w; ret;"
            )
        };
        let phases = [
            phase("out A 0.x; hs_control_point_phase", "o0.x"),
            FACTORS.into(),
            phase("patch B 4.x; hs_fork_phase", "o4.x"),
            phase("patch C 5.x; hs_join_phase", "o5.x"),
        ];
        let product = domain(
            "in A 0.x; patch B 4.x; patch C 5.x; out A 1.x; dcl_input vicp[3][0].x; dcl_input vpc4.x; dcl_input vpc5.x;
            dcl_output o1.x",
            "mul r0.x, vpc4.x, vpc5.x; mul o1.x, r0.x, vicp[2][0].x",
        );
        scene.assert_fills(
            &[vertex("", ""), hull(&phases.concat()), product, show()],
            GREEN,
        );
    }
}

#[test]
fn a_distance_that_is_not_written_clips_and_culls_nothing() {
    let (scene, cover) = (&mut Scene::new(1), || vertex("", ""));
    for name in ["SV_ClipDistance", "SV_CullDistance"] {
        let declare = |register| format!("dcl_output_siv {register} {name}");
        for (declaration, code, expected) in [
            (String::new(), "", GREEN),
            (declare("o1.xyzw"), "", GREEN),
            (declare("o1.y"), "mov o1.y, l(1.)", GREEN),
            (declare("o2.x"), "mov o2.x, l(-1.)", BLANK),
            (String::new(), "mov o1.z, l(-1.)", BLANK),
        ] {
            let declarations = format!("out {name}0 1.xyzw; out {name}1 2.xy; {declaration}");
            scene.assert_fills(&[vertex(&declarations, code), green()], expected);
            scene.assert_fills(&[cover(), geometry(&declarations, code), green()], expected);
            scene.assert_fills(
                &[cover(), plain_hull(), domain(&declarations, code), green()],
                expected,
            );
        }
    }
}

#[test]
fn a_distance_keeps_its_place_after_one_that_is_not_written() {
    let vertex = vertex(
        "out SV_ClipDistance0 1.x; out SV_ClipDistance1 2.x",
        "mov o2.x, l(0.25)",
    );
    let pixel = pixel(
        "in SV_ClipDistance0 1.x; in SV_ClipDistance1 2.x; dcl_input_ps_siv linear v2.x SV_ClipDistance;
        mov o0.xyzw, v2.x",
    );
    Scene::new(1).assert_fills(&[vertex, pixel], [0.25; 4]);
}

#[test]
fn a_streamed_output_need_not_be_written_or_declared() {
    let (scene, entries) = (
        &mut Scene::new(1),
        [entry("A", 0, 0, 2), entry("B", 0, 0, 3)],
    );
    let (declarations, code) = ("out A 1.xy; out B 2.x; dcl_output o2.x", "mov o2.x, l(5.)");
    let streamed = scene.streamed(&[vertex("", ""), geometry(declarations, code)], &entries);
    assert_eq!(streamed, [0.0, 0.0, 5.0, 0.0, 0.0]);
    // From an earlier stage, the others are undefined.
    assert_eq!(
        scene.streamed(&[vertex(declarations, code)], &entries)[2],
        5.0
    );
    assert_eq!(
        scene.streamed(
            &[vertex("", ""), plain_hull(), domain(declarations, code)],
            &entries
        )[2],
        5.0
    );
}

#[test]
fn an_output_may_be_wider_than_its_signature_or_undeclared() {
    let vertex = vertex(
        "out A 1.xy",
        "mov o1.w, l(1.); mov o1.x, l(0); debug_break; ret; mov o1.w, l(0)",
    );
    let text = "in A 1.x; out SV_Target 0.xy; dcl_input_ps linear v1.xw; mov o0.xyz, v1.xwx; mov o0.w, v1.w; ret";
    Scene::new(1).assert_fills(&[vertex, (Stage::Pixel, text.into())], GREEN);
}

#[test]
fn an_index_picks_the_output_that_is_written() {
    let (scene, cover) = (&mut Scene::new(1), || vertex("", ""));
    let declarations =
        "out A1 1.xy; out A2 2.xy; dcl_output o1.xy; dcl_output o2.xy; dcl_indexrange o1.xy 2";
    let code = "mov o1.xy, l(0); mov o2.xy, l(1.); mov r1.x, l(1); mov o[r1.x+0].y, l(1.); mov o[r1.x+1].x, l(0);
        mov r1.x, l(1000000); mov o[r1.x+1].xy, l(0.5)";
    let both = || {
        pixel(
            "in A1 1.xy; in A2 2.xy; dcl_input_ps linear v1.xy; dcl_input_ps linear v2.xy; mov o0.xy, v1.xy; mov o0.zw, v2.xy",
        )
    };
    scene.assert_fills(&[vertex(declarations, code), both()], GREEN);
    scene.assert_fills(&[cover(), geometry(declarations, code), both()], GREEN);
    scene.assert_fills(
        &[cover(), plain_hull(), domain(declarations, code), both()],
        GREEN,
    );

    let distances = "out SV_ClipDistance0 1.x; out SV_ClipDistance1 2.x; dcl_indexrange o1.x 2";
    for (value, expected) in [("1.", GREEN), ("-1.", BLANK)] {
        let code = format!("mov r1.x, l(2); mov o[r1.x+0].x, l({value})");
        scene.assert_fills(&[vertex(distances, &code), green()], expected);
    }
}
