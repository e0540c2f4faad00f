//! Checks a picture of the scene by casting rays, which shares nothing with the way that a GPU
//! draws it.

use super::world::{self, Solid, Vector, dot, inverse, minus, rotate};
use crate::Pixels;

/// Every third pixel of every third row is checked.
const STEP: usize = 3;
/// Out of 255. GPUs filter textures with few bits.
const TOLERANCE: u8 = 6;
/// A pixel on an edge may go to either side.
const WRONG_PER_THOUSAND: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error(
    "{wrong} of {checked} checked pixels differ; the first, at {at:?}, is {found:?} rather than {expected:?}"
)]
pub struct Mismatch {
    wrong: usize,
    checked: usize,
    at: (u32, u32),
    found: [u8; 3],
    expected: [u8; 3],
}

pub fn check(pixels: Pixels<'_>) -> Result<(), Mismatch> {
    let places = || {
        (0..pixels.height)
            .step_by(STEP)
            .flat_map(|y| (0..pixels.width).step_by(STEP).map(move |x| (x, y)))
    };
    let mut wrong = places().filter_map(|(x, y)| {
        let (found, expected) = (pixels.rgb(x, y), colour(x, y, pixels.width, pixels.height));
        found
            .iter()
            .zip(expected)
            .any(|(found, expected)| found.abs_diff(expected) > TOLERANCE)
            .then_some(((x, y), found, expected))
    });
    let Some((at, found, expected)) = wrong.next() else {
        return Ok(());
    };
    let (wrong, checked) = (1 + wrong.count(), places().count());
    if wrong * 1000 <= checked * WRONG_PER_THOUSAND {
        Ok(())
    } else {
        Err(Mismatch {
            wrong,
            checked,
            at,
            found,
            expected,
        })
    }
}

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
    let (depth, lit) = hits
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap_or((world::FOG_DEPTH, world::FOG));
    let haze = (depth / world::FOG_DEPTH).min(1.0);
    [0, 1, 2].map(|channel| {
        ((lit[channel] + (world::FOG[channel] - lit[channel]) * haze * haze) * 255.0 + 0.5) as u8
    })
}

/// The depth at which a ray from the eye enters a box, and the colour there.
fn hit(solid: &Solid, direction: Vector) -> Option<(f32, Vector)> {
    let to_local = inverse(&solid.to_world);
    let (origin, direction) = (
        rotate(&to_local, minus(world::EYE, solid.centre)),
        rotate(&to_local, direction),
    );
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
    Some((depth, solid.tint.map(|tint| tint * brightness)))
}

/// Filters linearly, and wraps.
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
