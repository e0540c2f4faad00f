//! How a pixel shader's input is interpolated.

/// A `D3D10_SB_INTERPOLATION_MODE`, or any other number that a declaration has in its place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct InterpolationMode(pub(crate) u32);

impl InterpolationMode {
    pub(crate) const UNDEFINED: Self = Self(0);
    pub(crate) const CONSTANT: Self = Self(1);
    pub(crate) const LINEAR: Self = Self(2);
    const LINEAR_CENTROID: Self = Self(3);
    pub(crate) const NOPERSPECTIVE: Self = Self(4);
    const NOPERSPECTIVE_CENTROID: Self = Self(5);
    const LINEAR_SAMPLE: Self = Self(6);
    pub(crate) const NOPERSPECTIVE_SAMPLE: Self = Self(7);

    pub(crate) fn exists(self) -> bool {
        self.0 <= Self::NOPERSPECTIVE_SAMPLE.0
    }

    pub(crate) fn has_perspective(self) -> bool {
        !matches!(
            self,
            Self::NOPERSPECTIVE | Self::NOPERSPECTIVE_CENTROID | Self::NOPERSPECTIVE_SAMPLE
        )
    }

    pub(crate) fn is_at_sample(self) -> bool {
        matches!(self, Self::LINEAR_SAMPLE | Self::NOPERSPECTIVE_SAMPLE)
    }

    pub(crate) fn is_at_centroid(self) -> bool {
        matches!(self, Self::LINEAR_CENTROID | Self::NOPERSPECTIVE_CENTROID)
    }
}
