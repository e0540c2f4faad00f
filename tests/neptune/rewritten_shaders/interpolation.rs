//! `eval_centroid`, `eval_sample_index` and `eval_snapped`, against values that are worked out
//! here.

use super::*;

/// Covers the half of the target below its rising diagonal, with a w of 1, 2 and 4 at the corners.
/// Registers 1 to 3 have the first two corners' weights in xy, register 4 has a constant, and the
/// clip distance is the first weight plus one.
const SLOPE: &str = "in SV_VertexID 0.x; out SV_Position 0.xyzw; out A1 1.xy; out A2 2.xy; out A3 3.xy; out A4 4.xy;
    out SV_ClipDistance 5.x; dcl_input_sgv v0.x SV_VertexID; dcl_output_siv o0.xyzw SV_Position; dcl_output o1.xy;
    dcl_output o2.xy; dcl_output o3.xy; dcl_output o4.xy; dcl_output_siv o5.x SV_ClipDistance; dcl_temps 2;
    and r0.xy, v0.x, l(1,2,0,0);
    movc r1.xyzw, r0.x, l(2.,-2.,1.,2.), l(1.,1.,0.5,1.); movc o0.xyzw, r0.y, l(-4.,-4.,2.,4.), r1.xyzw;
    movc r1.xy, r0.x, l(0,1.,0,0), l(1.,0,0,0); movc r1.xy, r0.y, l(0,0,0,0), r1.xy;
    mov o1.xy, r1.xy; mov o2.xy, r1.xy; mov o3.xy, r1.xy; mov o4.xy, l(7,-1,0,0); add o5.x, r1.x, l(1.); ret";

/// Direct3D's standard pattern, in sixteenths of a pixel.
const SAMPLES: [[f32; 2]; 4] = [[-2.0, -6.0], [6.0, -2.0], [-6.0, 2.0], [2.0, 6.0]];
const CENTRE: [f32; 2] = [0.0; 2];

#[derive(Clone, Copy)]
struct Place {
    column: f32,
    row: f32,
}

impl Place {
    /// The first two corners' weights, some sixteenths of a pixel from the centre.
    fn flat_weights(self, [right, down]: [f32; 2]) -> [f32; 2] {
        let [x, y] = [
            self.column + 0.5 + right / 16.0,
            self.row + 0.5 + down / 16.0,
        ]
        .map(|it| it / SIDE as f32);
        [1.0 - y, x + y - 1.0]
    }

    fn weights(self, offset: [f32; 2]) -> [f32; 2] {
        let [first, second] = self.flat_weights(offset);
        let sum = first + second / 2.0 + (1.0 - first - second) / 4.0;
        [first / sum, second / 2.0 / sum]
    }

    /// The diagonal's pixels have only samples 1 and 3 covered.
    fn centroid(self) -> [f32; 2] {
        if self.column + self.row == SIDE as f32 - 1.0 {
            SAMPLES[1]
        } else {
            CENTRE
        }
    }
}

/// The code leaves a value in r0.xy, which must be as expected in each pixel that is drawn.
#[track_caller]
fn assert_gives(scene: &mut Scene, code: &str, expected: impl Fn(Place) -> [f32; 2]) {
    let shader = pixel(&format!("{code}; mov o0.xy, r0.xy; mov o0.zw, l(0,0,0,1.)"));
    let picture = scene.picture(&[(Stage::Vertex, SLOPE.into()), shader]);
    assert!(
        picture.iter().filter(|pixel| pixel[3] > 0.0).count() >= 120,
        "the triangle is missing, with {code}"
    );
    for (at, [x, y, _, coverage]) in (0..).zip(picture).filter(|(_, pixel)| pixel[3] > 0.0) {
        let place = Place {
            column: (at % SIDE) as f32,
            row: (at / SIDE) as f32,
        };
        let (got, [x, y]) = ([x / coverage, y / coverage, 0.0, 0.0], expected(place));
        assert!(
            is_near(got, [x, y, 0.0, 0.0]),
            "pixel {at} has {got:?}, not {x} and {y}, with {code}"
        );
    }
}

#[test]
fn an_input_has_its_value_at_the_place_asked_for_however_it_is_declared() {
    let scene = &mut Scene::new(4);
    for mode in ["linear", "centroid", "sample", "noperspective", "#5", "#7"] {
        let has_perspective = ["linear", "centroid", "sample"].contains(&mode);
        let weights = if has_perspective {
            Place::weights
        } else {
            Place::flat_weights
        };
        let input = format!("in A1 1.xy; dcl_input_ps {mode} v1.xy;");
        let snapped = format!("{input} eval_snapped r0.xy, v1.xy, l(5,-8,0,0)");
        assert_gives(scene, &snapped, |place| weights(place, [5.0, -8.0]));
        let sample = format!("{input} eval_sample_index r0.xy, v1.xy, l(2)");
        assert_gives(scene, &sample, |place| weights(place, SAMPLES[2]));
        if !["sample", "#7"].contains(&mode) {
            assert_gives(
                scene,
                &format!("{input} eval_centroid r0.xy, v1.xy"),
                |it| weights(it, it.centroid()),
            );
        }
    }
}

#[test]
fn plain_reads_stay_as_they_are_declared() {
    let scene = &mut Scene::new(4);
    let inputs =
        "in A1 1.xy; in A2 2.xy; dcl_input_ps centroid v1.xy; dcl_input_ps linear v2.xy; dcl_indexrange v1.xy 2;
        eval_snapped r1.xy, v1.xy, l(7,7,0,0); mov r1.z, l(1);";
    assert_gives(scene, &format!("{inputs} mov r0.xy, v1.xy"), |place| {
        place.weights(place.centroid())
    });
    assert_gives(
        scene,
        &format!("{inputs} mov r0.xy, -v[r1.z+1].xy"),
        |place| place.weights(CENTRE).map(|it| -it),
    );
}

#[test]
fn swizzles_modifiers_and_branches_are_kept() {
    let code = "in SV_Position 0.xyzw; in A1 1.xy; dcl_input_ps_siv noperspective v0.x SV_Position;
        dcl_input_ps linear v1.xy; mov r0.xy, l(1,-3,0,0); ftou r1.x, v0.x; and r1.x, r1.x, l(1);
        if nonzero r1.x; eval_snapped r0.xy, -v1.yx, r0.xy; endif; movc r0.xy, r1.x, r0.xy, l(0,0,0,0)";
    assert_gives(&mut Scene::new(1), code, |place| {
        let [first, second] = place.weights([1.0, -3.0]);
        if place.column % 2.0 == 1.0 {
            [-second, -first]
        } else {
            [0.0; 2]
        }
    });
}

#[test]
fn an_index_picks_the_input() {
    let scene = &mut Scene::new(4);
    let code = |index| {
        format!(
            "in A1 1.xy; in A2 2.xy; in B 9.xy; dcl_input_ps linear v1.xy; dcl_input_ps noperspective v2.xy;
            dcl_input_ps linear v9.xy; dcl_indexrange v1.xy 9; mov r0.x, l({index});
            eval_sample_index r0.xy, v[r0.x+0].xy, l(3)"
        )
    };
    assert_gives(scene, &code(1), |place| place.weights(SAMPLES[3]));
    assert_gives(scene, &code(2), |place| place.flat_weights(SAMPLES[3]));
    for missing in [9, 1 << 30] {
        assert_gives(scene, &code(missing), |_| [0.0; 2]);
    }
}

#[test]
fn what_is_no_ordinary_input_can_be_interpolated() {
    let scene = &mut Scene::new(1);
    for eval in [
        "eval_centroid r0.xy, @",
        "eval_sample_index r0.xy, @, l(0)",
        "eval_snapped r0.xy, @, l(4,0,0,0)",
    ] {
        let offset = if eval.contains("snapped") {
            [4.0, 0.0]
        } else {
            CENTRE
        };
        let code = |before: &str, source, after: &str| {
            format!("{before}; {}; {after}", eval.replace('@', source))
        };

        let missing = code("in B 9.xy; dcl_input_ps linear v9.xy", "v9.xy", "");
        assert_gives(scene, &missing, |_| [0.0; 2]);
        let integers = code(
            "in A4 4.xy; dcl_input_ps constant v4.xy",
            "v4.xy",
            "and r0.xy, r0.xy, l(15); utof r0.xy, r0.xy",
        );
        assert_gives(scene, &integers, |_| [7.0, 15.0]);
        let face = code(
            "in SV_IsFrontFace 6.x; dcl_input_ps_sgv v6.x SV_IsFrontFace",
            "v6.x",
            "and r0.xy, r0.xy, l(1.)",
        );
        assert_gives(scene, &face, |_| [1.0; 2]);
        let position = code(
            "in SV_Position 0.xyzw; dcl_input_ps_siv noperspective v0.xy SV_Position",
            "v0.xy",
            "",
        );
        assert_gives(scene, &position, |place| {
            [place.column + 0.5 + offset[0] / 16.0, place.row + 0.5]
        });
        let distance = code(
            "in SV_ClipDistance 5.x; dcl_input_ps_siv linear v5.x SV_ClipDistance",
            "v5.x",
            "",
        );
        assert_gives(scene, &distance, |place| {
            [place.weights(offset)[0] + 1.0; 2]
        });
        assert_gives(scene, &code("mov r1.xy, l(2.,3.,0,0)", "r1.xy", ""), |_| {
            [2.0, 3.0]
        });
        assert_gives(scene, &code("", "v20.xy", ""), |_| [0.0; 2]);
    }
}

#[test]
fn a_sample_that_does_not_exist_lies_at_the_centre() {
    let code =
        "in A1 1.xy; dcl_input_ps linear v1.xy; eval_sample_index r0.xy, v1.xy, l(1000000000)";
    assert_gives(&mut Scene::new(4), code, |place| place.weights(CENTRE));
}

#[test]
fn a_shader_may_interpolate_with_all_its_registers_taken() {
    let inputs: String = (0..32)
        .map(|it| format!("in A{it} {it}.xy; dcl_input_ps noperspective v{it}.xy;"))
        .collect();
    let code = format!("{inputs} eval_snapped r0.xy, v1.xy, l(3,3,0,0)");
    assert_gives(&mut Scene::new(1), &code, |place| {
        place.flat_weights([3.0; 2])
    });
}
