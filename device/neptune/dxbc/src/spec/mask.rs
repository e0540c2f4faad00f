//! Sets of a register's components.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use super::limits::COMPONENTS;

/// Some of a register's four components, with x in the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mask(pub(crate) u32);

impl Mask {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const X: Self = Self(0b0001);
    pub(crate) const XY: Self = Self(0b0011);
    pub(crate) const ZW: Self = Self(0b1100);
    pub(crate) const XYZ: Self = Self(0b0111);
    pub(crate) const ALL: Self = Self(0b1111);

    /// The mask of one component, where x is 0.
    pub(crate) fn only(component: u32) -> Self {
        Self(1 << component)
    }

    /// The mask of the first `count` components.
    pub(crate) fn leading(count: u32) -> Self {
        Self((1 << count) - 1)
    }

    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// The number of the first component. For an empty mask, it is past the end of any register.
    pub(crate) fn first(self) -> u32 {
        self.0.trailing_zeros()
    }

    /// How many components there are from x to the last of this mask's.
    pub(crate) fn width(self) -> u32 {
        u32::BITS - self.0.leading_zeros()
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// This mask with all the components before its last.
    pub(crate) fn filled(self) -> Self {
        Self::leading(self.width())
    }

    pub(crate) fn components(self) -> impl Iterator<Item = u32> {
        (0..COMPONENTS).filter(move |&component| !(self & Self::only(component)).is_empty())
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Mask {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Self> for Mask {
    fn from_iter<T: IntoIterator<Item = Self>>(masks: T) -> Self {
        masks.into_iter().fold(Self::default(), Self::bitor)
    }
}
