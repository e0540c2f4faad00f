//! Stages that are each sound, but do not suit each other or are more than DXVK expects.

use super::*;

#[test]
fn a_geometry_shader_reads_the_system_values_of_the_stage_before() {
    let signature =
        |way| format!("{way} SV_ClipDistance 1.x; {way} SV_RenderTargetArrayIndex 2.x;");
    let vertex = vertex(
        &format!(
            "{} dcl_output_siv o1.x SV_ClipDistance; dcl_output_siv o2.x SV_RenderTargetArrayIndex",
            signature("out")
        ),
        "mov o1.x, l(0.5); mov o2.x, l(3)",
    );
    let geometry = geometry(
        &format!(
            "{} dcl_input_siv v[3][1].x SV_ClipDistance; dcl_input_siv v[3][2].x SV_RenderTargetArrayIndex;
            out A 1.xy; dcl_output o1.xy",
            signature("in")
        ),
        "mov o1.x, v[@][1].x; utof o1.y, v[@][2].x",
    );
    let pixel = pixel("in A 1.xy; dcl_input_ps linear v1.xy; mov o0.xyzw, v1.xy");
    Scene::new(1).assert_fills(&[vertex, geometry, pixel], [0.5, 3.0, 0.5, 3.0]);
}

#[test]
fn a_hull_shader_may_output_no_control_points() {
    let hull = format!(
        "in SV_Position 0.xyzw; {HULL} dcl_input_points #3; dcl_output_points #0; {FACTORS}"
    );
    let domain = format!("{DOMAIN} dcl_input_points #0; {DOMAIN_CODE} ret");
    Scene::new(1).assert_fills(
        &[
            vertex("", ""),
            (Stage::Hull, hull),
            (Stage::Domain, domain),
            green(),
        ],
        GREEN,
    );
}

/// What each shader reads is undefined, and reaches only the red of the picture.
#[test]
fn a_stage_may_read_what_the_stage_before_lacks() {
    let (scene, cover) = (&mut Scene::new(1), || vertex("", ""));
    let output = "out A 1.x; dcl_output o1.x";
    let show =
        || pixel("in A 1.x; dcl_input_ps linear v1.x; mov o0.x, v1.x; mov o0.yzw, l(0,1.,0,1.)");
    let small_hull = || {
        hull(&format!(
            "in SV_Position 0.xyzw; out SV_Position 0.xyzw; {FACTORS}"
        ))
    };
    let reading_hull = |points: u32| {
        let text = format!(
            "in B 9.xyzw; out B 0.xyzw; {HULL} dcl_input_points #{points}; dcl_output_points #3; hs_control_point_phase;
            dcl_input v[{points}][9].xyzw; dcl_output o0.xyzw; mov o0.xyzw, v[{}][9].xyzw; ret; {FACTORS}",
            points - 1
        );
        (Stage::Hull, text)
    };
    let reading_domain = |points: u32, inputs: &str, source: &str| {
        let text = format!(
            "{DOMAIN} dcl_input_points #{points}; {inputs}; {output}; {DOMAIN_CODE} mov o1.x, {source}; ret"
        );
        (Stage::Domain, text)
    };
    let first_point = || reading_domain(3, "in B 0.xyzw; dcl_input vicp[3][0].x", "vicp[0][0].x");
    let system_value = |name, register| {
        pixel(&format!(
            "in {name} {register}; dcl_input_ps_siv linear v{register} {name}; mov o0.x, v{register}; mov o0.yzw, l(0,1.,0,1.)"
        ))
    };
    for shaders in [
        vec![cover(), show()],
        vec![cover(), system_value("SV_ClipDistance", "3.x")],
        vec![cover(), system_value("SV_CullDistance", "3.x")],
        vec![cover(), system_value("SV_RenderTargetArrayIndex", "3.x")],
        vec![
            cover(),
            geometry("", ""),
            system_value("SV_PrimitiveID", "3.x"),
        ],
        vec![
            vertex(
                &format!("in B 5.xyzw; dcl_input v5.x; {output}"),
                "mov o1.x, v5.x",
            ),
            show(),
        ],
        vec![
            cover(),
            geometry(
                &format!("in B 9.xyzw; dcl_input v[3][9].x; {output}"),
                "mov o1.x, v[@][9].x",
            ),
            show(),
        ],
        vec![cover(), reading_hull(3), first_point(), show()],
        vec![cover(), reading_hull(32), first_point(), show()],
        vec![
            cover(),
            small_hull(),
            reading_domain(3, "in B 20.xyzw; dcl_input vicp[3][20].x", "vicp[2][20].x"),
            show(),
        ],
        vec![
            cover(),
            small_hull(),
            reading_domain(32, "in B 0.xyzw; dcl_input vicp[32][0].x", "vicp[31][0].x"),
            show(),
        ],
        vec![
            cover(),
            small_hull(),
            reading_domain(3, "patch B 20.x; dcl_input vpc20.x", "vpc20.x"),
            show(),
        ],
        vec![
            cover(),
            small_hull(),
            reading_domain(
                3,
                "patch B 30.x; in C 31.x; dcl_input vicp[3][31].x",
                "vicp[0][31].x",
            ),
            show(),
        ],
    ] {
        let texts: Vec<_> = shaders.iter().map(|(_, text)| text).collect();
        assert!(
            scene
                .picture(&shaders)
                .iter()
                .all(|pixel| pixel[1..] == GREEN[1..]),
            "{texts:#?}"
        );
    }
}

#[test]
fn a_patch_may_have_many_constants_and_wide_control_points() {
    let hull = hull(&format!(
        "out A 30.x; hs_control_point_phase; dcl_output o30.x; mov o30.x, l(0.5); ret; {FACTORS}
        patch B 29.x; hs_fork_phase; dcl_output o29.x; mov o29.x, l(0.25); ret"
    ));
    let domain = domain(
        "in A 30.x; patch B 29.x; out A 1.xy; dcl_input vicp[3][30].x; dcl_input vpc29.x; dcl_output o1.xy",
        "mov o1.x, vicp[1][30].x; mov o1.y, vpc29.x",
    );
    let pixel = pixel("in A 1.xy; dcl_input_ps linear v1.xy; mov o0.xyzw, v1.xy");
    Scene::new(1).assert_fills(
        &[vertex("", ""), hull, domain, pixel],
        [0.5, 0.25, 0.5, 0.25],
    );
}

#[test]
fn stream_output_may_take_each_component_by_itself() {
    let declarations: String = (1..31)
        .map(|it| format!("out A{it} {it}.xyzw; dcl_output o{it}.xyzw;"))
        .collect();
    let code: String = (1..31)
        .map(|it| format!("add o{it}.xyzw, l({it}.), l(0,0.25,0.5,0.75);"))
        .collect();
    let entries: Vec<_> = (1..31)
        .flat_map(|it| [0, 1, 2, 3].map(|component| entry("A", it, component, 1)))
        .collect();
    let expected: Vec<_> = (4..124_u8).map(|it| f32::from(it) / 4.0).collect();
    let (scene, shaders) = (&mut Scene::new(1), [vertex(&declarations, &code)]);
    assert_eq!(scene.streamed(&shaders, &entries), expected);

    let backwards: Vec<_> = entries.into_iter().take(33).rev().collect();
    assert!(
        scene
            .streamed(&shaders, &backwards[1..])
            .iter()
            .eq(expected[..32].iter().rev())
    );
    let code = assemble(Stage::Vertex, &shaders[0].1).container();
    assert_eq!(
        create(
            &mut scene.device,
            Stage::Geometry,
            code.as_bytes(),
            &backwards
        ),
        Err(HResult::INVALID_ARG)
    );
}
