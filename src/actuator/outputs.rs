//! A set of a board's terminals, which are counted from 1.

use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Outputs(u64);

impl Outputs {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn only(output: u8) -> Self {
        Self(1 << index(output))
    }

    pub(super) fn has(self, output: u8) -> bool {
        !(self & Self::only(output)).is_empty()
    }

    pub(super) fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// In rising order.
    pub(super) fn iter(self) -> impl Iterator<Item = u8> {
        let without_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let rests = std::iter::successors(Some(self.0), without_lowest).take_while(|&bits| bits != 0);
        rests.map(|bits| bits.trailing_zeros() as u8 + 1)
    }

    /// The unbroken run of these that holds `output`.
    pub(super) fn run_round(self, output: u8) -> Self {
        let above = (output..=u64::BITS as u8).take_while(|&next| self.has(next));
        above.chain((1..output).rev().take_while(|&next| self.has(next))).collect()
    }
}

/// An output's place in an array.
pub(super) fn index(output: u8) -> usize {
    usize::from(output) - 1
}

impl FromIterator<u8> for Outputs {
    fn from_iter<I: IntoIterator<Item = u8>>(outputs: I) -> Self {
        outputs.into_iter().map(Self::only).fold(Self::NONE, Self::bitor)
    }
}

impl BitOr for Outputs {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Outputs {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Outputs {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
