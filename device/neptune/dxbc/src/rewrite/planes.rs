//! Assembles code that works out a pixel shader's inputs anywhere in the pixel.
//!
//! With q = 1 / w, both q and an input v times q are linear across the screen, so their derivatives
//! are exact. At a distance d from where v was read, the input is v + G·d / (1 + H·d), with
//! G = (∇(vq) − v∇q) / q and H = ∇q / q. For an input without perspective, q is 1.
//!
//! Locations are in pixels, from the pixel's centre.

use super::arrays::{self, element};
use super::interpolants::Interpolant;
use super::prologue::Prologue;
use crate::format::encode::{Temp, Words, clear, float, literal, negated, op, source};
use crate::spec::Opcode::*;
use crate::spec::{Mask, RegisterFile};

/// How many temporaries the code takes, after the shader's own.
pub(super) const TEMPORARIES: u32 = 8;

/// The bits of each component of an `eval_snapped` offset that count.
const OFFSET_BITS: u32 = 4;

/// The registers that the code uses. Each method returns instructions for the shader to run.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    /// ∇q in xy, q at the sample that is being shaded in z, and q at the centre in w.
    perspective: Temp,
    /// The location of the sample that is being shaded in xy, and that of the centroid in zw.
    known_locations: Temp,
    /// The location to evaluate at, in xy.
    location: Temp,
    /// Where [`Self::evaluate`] leaves its result.
    pub(super) result: Temp,
    scratch: [Temp; 4],

    // The rest are the numbers of arrays, which have an element for each input.
    /// The input as it was read: v.
    values: u32,
    /// G's x, and G's y.
    slopes: [u32; 2],
    /// H in xy, and the location where v was read in zw.
    frames: u32,
    /// What the shader reads in place of its inputs, if any has to be moved to the centroid.
    pub(super) copies: u32,
}

impl Planes {
    pub(super) fn new(first_temporary: u32, first_array: u32) -> Self {
        let temporary = |number| Temp(first_temporary.saturating_add(number));
        Self {
            scratch: [0, 1, 2, 3].map(temporary),
            result: temporary(4),
            location: temporary(5),
            known_locations: temporary(6),
            perspective: temporary(7),
            values: first_array,
            slopes: [first_array + 1, first_array + 2],
            frames: first_array + 3,
            copies: first_array + 4,
        }
    }

    /// Declares the arrays that describe the planes.
    pub(super) fn declare(self, input_count: u32, prologue: &mut Prologue) {
        for array in [self.values, self.slopes[0], self.slopes[1], self.frames] {
            arrays::declare(array, input_count, prologue);
        }
    }

    pub(super) fn declare_copies(self, input_count: u32, prologue: &mut Prologue) {
        arrays::declare(self.copies, input_count, prologue);
    }

    /// Finds q, ∇q and the location of this sample from `SV_Position`. With no register for that,
    /// all inputs are taken to be without perspective.
    pub(super) fn find_perspective(self, position: Option<u32>) -> Words {
        let q = self.perspective;
        let sample = self.known_locations;
        let Some(register) = position else {
            return [
                clear(sample.set("xy")),
                clear(q.set("xy")),
                op(Mov, &[q.set("zw"), float(1.0)]),
            ]
            .concat();
        };

        let position = |swizzle| source(RegisterFile::Input, &[register], swizzle);
        [
            // A pixel's centre is at a half.
            op(Frc, &[sample.set("xy"), position("xy")]),
            op(Add, &[sample.set("xy"), sample.get("xy"), float(-0.5)]),
            // q and ∇q at the sample.
            op(Div, &[q.set("z"), float(1.0), position("w")]),
            op(DerivRtxFine, &[q.set("x"), q.get("z")]),
            op(DerivRtyFine, &[q.set("y"), q.get("z")]),
            // q at the centre.
            op(Dp2, &[q.set("w"), q.get("xy"), sample.get("xy")]),
            op(Add, &[q.set("w"), q.get("z"), negated(q.get("w"))]),
        ]
        .concat()
    }

    /// Finds the centroid as Direct3D has it: the centre if all samples are covered, and otherwise
    /// the first sample that is.
    pub(super) fn find_centroid(self) -> Words {
        // `n` has the count of all samples in x, and of the covered ones in y.
        let [n, first, ..] = self.scratch;
        let rasterizer = source(RegisterFile::Rasterizer, &[], "x");
        let coverage = source(RegisterFile::InputCoverage, &[], "x");
        let centroid = self.known_locations.set("zw");
        [
            op(SampleInfo, &[n.set("x"), rasterizer]),
            op(CountBits, &[n.set("y"), coverage.clone()]),
            op(UtoF, &[n.set("y"), n.get("y")]),
            // x becomes all ones if a sample is not covered, and else zero.
            op(Lt, &[n.set("x"), n.get("y"), n.get("x")]),
            op(FirstBitLo, &[first.set("x"), coverage]),
            self.go_to_sample(first.get("x")),
            op(And, &[centroid, self.location.get("xy"), n.get("x")]),
        ]
        .concat()
    }

    /// Stores an input's v, G and H, and where it was read, in the arrays.
    pub(super) fn find_plane(self, register: u32, declared: Mask, input: Interpolant) -> Words {
        let [v, q, vq, slope] = self.scratch;
        let mut code = vec![load(v, register, declared), store(self.values, register, v)];

        // ∇q goes to xy, and q where v was read goes to z.
        if input.mode.has_perspective() {
            let swizzle = if input.mode.is_at_sample() {
                "xyz"
            } else {
                "xyw"
            };
            code.push(op(Mov, &[q.set("xyz"), self.perspective.get(swizzle)]));
        } else {
            code.push(clear(q.set("xy")));
            code.push(op(Mov, &[q.set("z"), float(1.0)]));
        }

        // G = (∇(vq) − v∇q) / q, one axis at a time. It is zero for components that do not vary.
        code.push(op(Mul, &[vq.set("xyzw"), v.get("xyzw"), q.get("z")]));
        for (array, derivative, axis) in [
            (self.slopes[0], DerivRtxFine, "x"),
            (self.slopes[1], DerivRtyFine, "y"),
        ] {
            code.push(clear(slope.set("xyzw")));
            if !input.varying.is_empty() {
                let varying = || slope.masked(input.varying);
                let minus_v = negated(v.get("xyzw"));
                code.extend([
                    op(derivative, &[varying(), vq.get("xyzw")]),
                    op(Mad, &[varying(), minus_v, q.get(axis), slope.get("xyzw")]),
                    op(Div, &[varying(), slope.get("xyzw"), q.get("z")]),
                ]);
            }
            code.push(store(array, register, slope));
        }

        // H = ∇q / q goes to xy, and the location where v was read goes to zw.
        code.push(op(Div, &[q.set("xy"), q.get("xy"), q.get("z")]));
        if input.mode.is_at_sample() {
            code.push(op(Mov, &[q.set("zw"), self.known_locations.get("xy")]));
        } else {
            code.push(clear(q.set("zw")));
        }
        code.push(store(self.frames, register, q));
        code.concat()
    }

    /// Copies an input that is not moved, as the shader then reads all its inputs from the copies.
    pub(super) fn copy_as_given(self, register: u32, declared: Mask) -> Words {
        [
            load(self.result, register, declared),
            store(self.copies, register, self.result),
        ]
        .concat()
    }

    /// Makes an input's copy from its value at the centroid.
    pub(super) fn copy_at_centroid(self, register: u32) -> Words {
        [
            self.go_to_centroid(),
            self.evaluate(|array| source(RegisterFile::IndexableTemp, &[array, register], "xyzw")),
            store(self.copies, register, self.result),
        ]
        .concat()
    }

    /// Sets the location to evaluate at to the centroid.
    pub(super) fn go_to_centroid(self) -> Words {
        let centroid = self.known_locations.get("zw");
        op(Mov, &[self.location.set("xy"), centroid])
    }

    /// Sets the location to that of a sample. A sample that does not exist lies at the centre.
    pub(super) fn go_to_sample(self, sample: Words) -> Words {
        let rasterizer = source(RegisterFile::Rasterizer, &[], "xy");
        op(SamplePos, &[self.location.set("xy"), rasterizer, sample])
    }

    /// Sets the location to an offset, whose low four bits count sixteenths of a pixel from −8 to
    /// 7.
    pub(super) fn go_to_offset(self, offset: Words) -> Words {
        let d = self.location;
        [
            // At the top of a word, the four bits keep their sign, and 2³² is one pixel.
            op(IShl, &[d.set("xy"), offset, literal(32 - OFFSET_BITS)]),
            op(ItoF, &[d.set("xy"), d.get("xy")]),
            op(Mul, &[d.set("xy"), d.get("xy"), float(2_f32.powi(-32))]),
        ]
        .concat()
    }

    /// Leaves an input's value at the location in `result`. `read` gives that input's element of an
    /// array, as a source.
    pub(super) fn evaluate(self, read: impl Fn(u32) -> Words) -> Words {
        let d = self.location;
        let [frame, delta, ..] = self.scratch;
        let [slope_x, slope_y] = self.slopes.map(&read);
        let v = || read(self.values);
        let set_result = || self.result.set("xyzw");
        let result = self.result.get("xyzw");
        let set_change = || delta.set("xyzw");
        let change = || delta.get("xyzw");
        [
            // d becomes the distance from where v was read, divided by 1 + H·d.
            op(Mov, &[frame.set("xyzw"), read(self.frames)]),
            op(Add, &[d.set("xy"), d.get("xy"), negated(frame.get("zw"))]),
            op(Dp2, &[d.set("z"), frame.get("xy"), d.get("xy")]),
            op(Add, &[d.set("z"), d.get("z"), float(1.0)]),
            op(Div, &[d.set("xy"), d.get("xy"), d.get("z")]),
            // The result is v + G·d.
            op(Mul, &[set_change(), slope_x, d.get("x")]),
            op(Mad, &[set_change(), slope_y, d.get("y"), change()]),
            op(Add, &[set_result(), v(), change()]),
            // The result is v itself where the change is zero or not a number. Adding even zero
            // would alter the bits of an integer.
            op(Max, &[set_change(), change(), negated(change())]),
            op(Lt, &[set_change(), float(0.0), change()]),
            op(Movc, &[set_result(), change(), result, v()]),
        ]
        .concat()
    }
}

/// Reads an input into a temporary. Components that are not declared become zero.
fn load(into: Temp, register: u32, declared: Mask) -> Words {
    let mut words = clear(into.set("xyzw"));
    if !declared.is_empty() {
        let input = source(RegisterFile::Input, &[register], "xyzw");
        words.extend(op(Mov, &[into.masked(declared), input]));
    }
    words
}

/// Writes a temporary to an input's element of an array.
fn store(array: u32, register: u32, value: Temp) -> Words {
    op(Mov, &[element(array, register), value.get("xyzw")])
}
