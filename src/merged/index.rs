//! The sample lines of a text, sorted by family, so that one family at a time can be read.

use super::{
    line::split_name,
    metadata::{DeclaredType, DeclaredTypes, Membership},
};

/// A sample line and its [`Membership`]. A text can have millions, so this holds only the lengths
/// of the names, which the line starts with.
pub(super) struct IndexedLine<'t> {
    pub(super) text: &'t str,
    pub(super) number: u32,
    pub(super) kind: DeclaredType,
    family_length: u32,
    declared_length: u32,
}

impl<'t> IndexedLine<'t> {
    pub(super) fn family(&self) -> &'t str {
        &self.text[..self.family_length as usize]
    }

    pub(super) fn declared_as(&self) -> &'t str {
        &self.text[..self.declared_length as usize]
    }
}

/// A malformed line is listed under the name that it starts with, and spoils only that family.
pub(super) fn sample_lines(text: &str) -> Vec<IndexedLine<'_>> {
    let types = DeclaredTypes::of(text);
    let mut lines = Vec::new();
    for (number, text) in (1..).zip(text.lines().map(str::trim_start)) {
        let (name, _) = split_name(text);
        if !text.is_empty() && !text.starts_with('#') && !types.is_start_timestamp(name) {
            let Membership { family, declared_as, kind } = types.membership(name);
            let family_length = family.len() as u32;
            let declared_length = declared_as.len() as u32;
            lines.push(IndexedLine { text, number, kind, family_length, declared_length });
        }
    }
    lines.shrink_to_fit();
    lines.sort_unstable_by_key(|line| (line.family(), line.number));
    lines
}
