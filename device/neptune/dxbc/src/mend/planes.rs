//! Code that works out a pixel shader's inputs anywhere in the pixel.
//!
//! With q = 1 / w, both q and an input v times q are linear across the screen, so their derivatives
//! are exact. At a distance d from where v was read, the input is v + G·d / (1 + H·d), with G =
//! (∇(vq) − v∇q) / q and H = ∇q / q. For an input without perspective, q is 1.

use super::super::encode::{Temp, Words, clear, float, literal, negated, op, source, target};
use super::super::opcode::Opcode::*;
use super::super::operand::{File, Mask};
use super::Prologue;
use super::interpolation::Mode;

pub(super) const TEMPORARIES: u32 = 8;

/// The registers that the code uses. Places are in pixels, from the pixel's centre.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    /// ∇q in xy, q at the sample that is being shaded in z, and q at the centre in w.
    perspective: Temp,
    /// The place of the sample that is being shaded in xy, and that of the centroid in zw.
    places: Temp,
    /// The place to evaluate at, in xy.
    place: Temp,
    pub(super) result: Temp,
    scratch: [Temp; 4],
    // Arrays with an element for each input.
    values: u32,
    /// G's x and y.
    slopes: [u32; 2],
    /// H in xy, and the place where v was read in zw.
    frames: u32,
    /// What the shader reads in place of its inputs, if any has to be moved to the centroid.
    pub(super) copies: u32,
}

fn element(array: u32, register: u32) -> Words {
    target(File::IndexableTemp, &[array, register], Mask::ALL)
}

/// Components that are not declared become zero.
fn load(into: Temp, register: u32, declared: Mask) -> Words {
    let mut words = clear(into.set("xyzw"));
    if !declared.is_empty() {
        words.extend(op(
            Mov,
            &[
                into.masked(declared),
                source(File::Input, &[register], "xyzw"),
            ],
        ));
    }
    words
}

impl Planes {
    pub(super) fn new(first_temporary: u32, first_array: u32) -> Self {
        let temporary = |number| Temp(first_temporary.saturating_add(number));
        Self {
            perspective: temporary(TEMPORARIES - 1),
            places: temporary(6),
            place: temporary(5),
            result: temporary(4),
            scratch: [0, 1, 2, 3].map(temporary),
            values: first_array,
            slopes: [first_array + 1, first_array + 2],
            frames: first_array + 3,
            copies: first_array + 4,
        }
    }

    pub(super) fn declare(self, input_count: u32, has_copies: bool, prologue: &mut Prologue) {
        for array in self.values..=if has_copies { self.copies } else { self.frames } {
            prologue
                .declarations
                .extend(op(DclIndexableTemp, &[vec![array, input_count, 4]]));
            // A shader may have no input, and an array must be written.
            prologue.operations.extend(clear(element(array, 0)));
        }
    }

    /// With no register for the position, all inputs are taken to be without perspective.
    pub(super) fn find_perspective(self, position: Option<u32>) -> Words {
        let Self {
            perspective: q,
            places,
            ..
        } = self;
        let Some(register) = position else {
            return [
                clear(places.set("xy")),
                clear(q.set("xy")),
                op(Mov, &[q.set("zw"), float(1.0)]),
            ]
            .concat();
        };
        let position = |swizzle| source(File::Input, &[register], swizzle);
        [
            op(Frc, &[places.set("xy"), position("xy")]),
            op(Add, &[places.set("xy"), places.get("xy"), float(-0.5)]),
            op(Div, &[q.set("z"), float(1.0), position("w")]),
            op(DerivRtxFine, &[q.set("x"), q.get("z")]),
            op(DerivRtyFine, &[q.set("y"), q.get("z")]),
            op(Dp2, &[q.set("w"), q.get("xy"), places.get("xy")]),
            op(Add, &[q.set("w"), q.get("z"), negated(q.get("w"))]),
        ]
        .concat()
    }

    /// As Direct3D has it: the centre if all samples are covered, and else the first sample that
    /// is.
    pub(super) fn find_centroid(self) -> Words {
        let ([count, first, ..], coverage) =
            (self.scratch, || source(File::InputCoverage, &[], "x"));
        [
            op(
                SampleInfo,
                &[count.set("x"), source(File::Rasterizer, &[], "x")],
            ),
            op(CountBits, &[count.set("y"), coverage()]),
            op(UtoF, &[count.set("y"), count.get("y")]),
            op(Lt, &[count.set("x"), count.get("y"), count.get("x")]),
            op(FirstBitLo, &[first.set("x"), coverage()]),
            self.go_to_sample(first.get("x")),
            op(
                And,
                &[self.places.set("zw"), self.place.get("xy"), count.get("x")],
            ),
        ]
        .concat()
    }

    pub(super) fn find_plane(
        self,
        register: u32,
        declared: Mask,
        varying: Mask,
        mode: Mode,
    ) -> Words {
        let [v, q, vq, slope] = self.scratch;
        let mut words = load(v, register, declared);
        words.extend(op(Mov, &[element(self.values, register), v.get("xyzw")]));

        // ∇q goes to xy, and q where v was read to z.
        words.extend(match mode.has_perspective() {
            true => op(
                Mov,
                &[
                    q.set("xyz"),
                    self.perspective
                        .get(if mode.is_at_sample() { "xyz" } else { "xyw" }),
                ],
            ),
            false => [clear(q.set("xy")), op(Mov, &[q.set("z"), float(1.0)])].concat(),
        });
        words.extend(op(Mul, &[vq.set("xyzw"), v.get("xyzw"), q.get("z")]));
        for (array, (derivative, axis)) in self
            .slopes
            .into_iter()
            .zip([(DerivRtxFine, "x"), (DerivRtyFine, "y")])
        {
            words.extend(clear(slope.set("xyzw")));
            if !varying.is_empty() {
                words.extend(op(derivative, &[slope.masked(varying), vq.get("xyzw")]));
                words.extend(op(
                    Mad,
                    &[
                        slope.masked(varying),
                        negated(v.get("xyzw")),
                        q.get(axis),
                        slope.get("xyzw"),
                    ],
                ));
                words.extend(op(
                    Div,
                    &[slope.masked(varying), slope.get("xyzw"), q.get("z")],
                ));
            }
            words.extend(op(Mov, &[element(array, register), slope.get("xyzw")]));
        }

        words.extend(op(Div, &[q.set("xy"), q.get("xy"), q.get("z")]));
        words.extend(match mode.is_at_sample() {
            true => op(Mov, &[q.set("zw"), self.places.get("xy")]),
            false => clear(q.set("zw")),
        });
        words.extend(op(Mov, &[element(self.frames, register), q.get("xyzw")]));
        words
    }

    pub(super) fn copy_as_given(self, register: u32, declared: Mask) -> Words {
        let copy = op(
            Mov,
            &[element(self.copies, register), self.result.get("xyzw")],
        );
        [load(self.result, register, declared), copy].concat()
    }

    pub(super) fn copy_at_centroid(self, register: u32) -> Words {
        [
            self.go_to_centroid(),
            self.evaluate(|array| source(File::IndexableTemp, &[array, register], "xyzw")),
            op(
                Mov,
                &[element(self.copies, register), self.result.get("xyzw")],
            ),
        ]
        .concat()
    }

    pub(super) fn go_to_centroid(self) -> Words {
        op(Mov, &[self.place.set("xy"), self.places.get("zw")])
    }

    /// A sample that does not exist lies at the centre.
    pub(super) fn go_to_sample(self, sample: Words) -> Words {
        op(
            SamplePos,
            &[
                self.place.set("xy"),
                source(File::Rasterizer, &[], "xy"),
                sample,
            ],
        )
    }

    /// The low four bits of each component count sixteenths of a pixel, from −8 to 7.
    pub(super) fn go_to_offset(self, offset: Words) -> Words {
        let place = self.place;
        [
            op(IShl, &[place.set("xy"), offset, literal(28)]),
            op(ItoF, &[place.set("xy"), place.get("xy")]),
            op(
                Mul,
                &[place.set("xy"), place.get("xy"), float(2_f32.powi(-32))],
            ),
        ]
        .concat()
    }

    /// Leaves an input's value at the place in `result`. `read` gives that input's element of an
    /// array.
    pub(super) fn evaluate(self, read: impl Fn(u32) -> Words) -> Words {
        let (
            Self {
                place: d, result, ..
            },
            [frame, change, ..],
        ) = (self, self.scratch);
        [
            op(Mov, &[frame.set("xyzw"), read(self.frames)]),
            op(Add, &[d.set("xy"), d.get("xy"), negated(frame.get("zw"))]),
            op(Dp2, &[d.set("z"), frame.get("xy"), d.get("xy")]),
            op(Add, &[d.set("z"), d.get("z"), float(1.0)]),
            op(Div, &[d.set("xy"), d.get("xy"), d.get("z")]),
            op(Mul, &[change.set("xyzw"), read(self.slopes[0]), d.get("x")]),
            op(
                Mad,
                &[
                    change.set("xyzw"),
                    read(self.slopes[1]),
                    d.get("y"),
                    change.get("xyzw"),
                ],
            ),
            op(
                Add,
                &[result.set("xyzw"), read(self.values), change.get("xyzw")],
            ),
            // Adding even zero would change the bits of an integer. Nor is a change that is not a
            // number wanted.
            op(
                Max,
                &[
                    change.set("xyzw"),
                    change.get("xyzw"),
                    negated(change.get("xyzw")),
                ],
            ),
            op(Lt, &[change.set("xyzw"), float(0.0), change.get("xyzw")]),
            op(
                Movc,
                &[
                    result.set("xyzw"),
                    change.get("xyzw"),
                    result.get("xyzw"),
                    read(self.values),
                ],
            ),
        ]
        .concat()
    }
}
