//! Checks a picture of the scene by casting rays, which shares nothing with the way that a GPU
//! draws it.

use super::world::{self, Solid, Vector, dot, inverse, minus, rotate};
use crate::{Mismatch, Pixels};

/// Every third pixel of every third row is checked.
const STEP: usize = 3;
/// How far a channel may be off, out of 255, as GPUs filter textures with few bits.
const TOLERANCE: u8 = 6;
/// A pixel on an edge may go to either side.
const WRONG_PER_THOUSAND: usize = 3;

/// Where a ray from the eye enters a box.
struct Hit {
    depth: f32,
    colour: Vector,
}

/// Checks that a picture of any size shows the scene.
pub fn check(pixels: Pixels<'_>) -> Result<(), Mismatch> {
    let mut checked = 0;
    let mut mismatch = None;
    for y in (0..pixels.height).step_by(STEP) {
        for x in (0..pixels.width).step_by(STEP) {
            checked += 1;
            let found = pixels.rgb(x, y);
            let expected = colour(x, y, pixels.width, pixels.height);
            if (0..3).any(|channel| found[channel].abs_diff(expected[channel]) > TOLERANCE) {
                let first = mismatch.get_or_insert(Mismatch {
                    wrong: 0,
                    checked: 0,
                    at: (x, y),
                    found,
                    expected,
                });
                first.wrong += 1;
            }
        }
    }

    match mismatch {
        Some(mismatch) if mismatch.wrong * 1000 > checked * WRONG_PER_THOUSAND => Err(Mismatch {
            checked,
            ..mismatch
        }),
        _ => Ok(()),
    }
}

/// Works out the colour that a pixel should have.
#[expect(
    clippy::cast_possible_truncation,
    reason = "the level is rounded, and from 0 to 255"
)]
fn colour(x: u32, y: u32, width: u32, height: u32) -> [u8; 3] {
    let across =
        |at: u32, size: u32| (2.0 * at as f32 + 1.0 - size as f32) / height as f32 / world::ZOOM;
    let direction = rotate(
        &world::EYE_TO_WORLD,
        [across(x, width), -across(y, height), 1.0],
    );
    let hits = world::SOLIDS
        .iter()
        .filter_map(|solid| hit(solid, direction));
    let nearest = hits.min_by(|a, b| a.depth.total_cmp(&b.depth));
    let Hit { depth, colour } = nearest.unwrap_or(Hit {
        depth: world::FOG_DEPTH,
        colour: world::FOG,
    });

    let haze = (depth / world::FOG_DEPTH).min(1.0);
    [0, 1, 2].map(|channel| {
        let level = colour[channel] + (world::FOG[channel] - colour[channel]) * haze * haze;
        (level * 255.0 + 0.5) as u8
    })
}

fn hit(solid: &Solid, direction: Vector) -> Option<Hit> {
    let to_local = inverse(&solid.to_world);
    let origin = rotate(&to_local, minus(world::EYE, solid.centre));
    let direction = rotate(&to_local, direction);

    // On each axis the ray crosses a near face (side -1) and a far one (side 1). It enters the box
    // at the last of the near faces, unless it has already left by a far one.
    let crossing = |axis: usize, side: f32| {
        (side * solid.half_size[axis].copysign(direction[axis]) - origin[axis]) / direction[axis]
    };
    let axis = (0..3).max_by(|&a, &b| crossing(a, -1.0).total_cmp(&crossing(b, -1.0)))?;
    let depth = crossing(axis, -1.0);
    if depth < world::NEAR || (0..3).any(|axis| crossing(axis, 1.0) < depth) {
        return None;
    }

    let mut normal = [0.0; 3];
    normal[axis] = -1.0_f32.copysign(direction[axis]);
    let facing = dot(rotate(&solid.to_world, normal), world::TOWARDS_LIGHT).max(0.0);
    let [u, v] = [1, 2]
        .map(|next| (axis + next) % 3)
        .map(|axis| (origin[axis] + direction[axis] * depth) * 0.5);
    let brightness = sample(u, v) * (world::AMBIENT + (1.0 - world::AMBIENT) * facing);
    let colour = solid.tint.map(|tint| tint * brightness);
    Some(Hit { depth, colour })
}

/// Samples the texture with linear filtering and wrapping.
#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast takes the whole part of a small positive number"
)]
fn sample(u: f32, v: f32) -> f32 {
    const REPEATS_TO_POSITIVE: f32 = 16.0;
    let [(x, right), (y, down)] = [u, v].map(|at| {
        let at = (at + REPEATS_TO_POSITIVE) * world::TEXTURE_SIDE as f32 - 0.5;
        (at as u32, at - (at as u32) as f32)
    });
    let texel = |x: u32, y: u32| {
        f32::from(world::texel(
            x % world::TEXTURE_SIDE,
            y % world::TEXTURE_SIDE,
        )) / 255.0
    };
    let row = |y| texel(x, y) * (1.0 - right) + texel(x + 1, y) * right;
    row(y) * (1.0 - down) + row(y + 1) * down
}
