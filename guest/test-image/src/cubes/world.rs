//! What the scene shows. The GPU and the reference both draw from this.

pub(super) type Vector = [f32; 3];
/// A matrix, as rows whose length is one and which stand at right angles.
pub(super) type Rotation = [Vector; 3];

pub(super) fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(super) fn rotate(rotation: &Rotation, vector: Vector) -> Vector {
    rotation.map(|row| dot(row, vector))
}

pub(super) fn inverse(rotation: &Rotation) -> Rotation {
    [0, 1, 2].map(|column| rotation.map(|row| row[column]))
}

pub(super) fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// Tips forwards and then turns about the vertical. Each is given as the tangent of half its angle,
/// which makes the sine and the cosine plain fractions.
const fn rotation(turn: f32, tip: f32) -> Rotation {
    let turn_cos = (1.0 - turn * turn) / (1.0 + turn * turn);
    let turn_sin = 2.0 * turn / (1.0 + turn * turn);
    let tip_cos = (1.0 - tip * tip) / (1.0 + tip * tip);
    let tip_sin = 2.0 * tip / (1.0 + tip * tip);
    [
        [turn_cos, turn_sin * tip_sin, turn_sin * tip_cos],
        [0.0, tip_cos, -tip_sin],
        [-turn_sin, turn_cos * tip_sin, turn_cos * tip_cos],
    ]
}

/// A box in the scene.
pub(super) struct Solid {
    pub(super) centre: Vector,
    pub(super) half_size: Vector,
    pub(super) to_world: Rotation,
    pub(super) tint: Vector,
}

const fn cube(centre: Vector, half_side: f32, turn: f32, tip: f32, tint: Vector) -> Solid {
    Solid {
        centre,
        half_size: [half_side; 3],
        to_world: rotation(turn, tip),
        tint,
    }
}

/// The nearest come first and some cut through others, so only a depth test draws them right.
pub(super) const SOLIDS: [Solid; 7] = [
    cube([1.3, 0.5, -2.4], 0.5, 0.45, 0.0, [1.0, 0.82, 0.25]),
    cube([-1.9, 0.55, -1.1], 0.8, 0.2, 0.3, [1.0, 0.38, 0.32]),
    cube([0.0, 1.0, 0.3], 1.0, 0.35, 0.0, [0.30, 0.62, 1.0]),
    cube([0.9, 2.1, 0.6], 0.6, -0.25, 0.35, [0.95, 0.95, 1.0]),
    cube([3.1, 1.0, 2.2], 1.0, -0.2, 0.0, [0.35, 0.9, 0.6]),
    cube([-3.4, 1.5, 4.2], 1.5, 0.55, 0.0, [0.72, 0.5, 1.0]),
    Solid {
        centre: [0.0, -1.0, 0.0],
        half_size: [30.0, 1.0, 30.0],
        to_world: rotation(0.15, 0.0),
        tint: [0.55, 0.6, 0.7],
    },
];

pub(super) const EYE: Vector = [0.0, 3.9, -7.6];
pub(super) const EYE_TO_WORLD: Rotation = rotation(0.0, 0.175);
/// One over the tangent of half the vertical field of view.
pub(super) const ZOOM: f32 = 2.4;
pub(super) const NEAR: f32 = 0.5;
pub(super) const FAR: f32 = 64.0;

pub(super) const TOWARDS_LIGHT: Vector = [-0.48, 0.64, -0.6];
pub(super) const AMBIENT: f32 = 0.35;
pub(super) const FOG: Vector = [0.05, 0.07, 0.14];
pub(super) const FOG_DEPTH: f32 = 22.0;

pub(super) const TEXTURE_SIDE: u32 = 64;

/// The grey of a texel: two by two tiles, with soft grooves between them.
pub(super) fn texel(x: u32, y: u32) -> u8 {
    let tile = TEXTURE_SIDE / 2;
    let from_groove = [x % tile, y % tile].map(|at| at.min(tile - 1 - at));
    let grey = if x / tile == y / tile { 255 } else { 205 };
    match from_groove[0].min(from_groove[1]) {
        0 => grey - 95,
        1 => grey - 35,
        _ => grey,
    }
}
