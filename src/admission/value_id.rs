//! The small integer that stands for a label's value.

/// A value's position in the table of known values. It is used again once the value is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ValueId(u32);

impl ValueId {
    /// The label has no value.
    pub(super) const NONE: Self = Self(0);
    pub(super) const OTHER: Self = Self(1);
    pub(super) const UNMATCHED: Self = Self(2);

    pub(super) fn at(index: usize) -> Self {
        Self(index as u32)
    }

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether it is a real value: neither empty nor `_OTHER`.
    pub(super) fn is_named(self) -> bool {
        self != Self::NONE && self != Self::OTHER
    }
}
