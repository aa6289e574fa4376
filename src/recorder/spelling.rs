/// What a name says, apart from its punctuation. Making a name valid for Prometheus turns a leading
/// digit and every letter outside ASCII into `_`, so `延迟` and `错误` come out alike, as do `2xx`
/// and `5xx`. Their spellings differ, while those of `queue.depth` and `queue_depth` do not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Spelling(String);

impl Spelling {
    pub(super) fn of(name: &str) -> Self {
        let is_punctuation = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != ':';
        Self(name.replace(is_punctuation, "_"))
    }

    /// A label name's spelling, if `valid` has lost part of it.
    pub(super) fn lost_from_label(name: &str, valid: &str) -> Option<Self> {
        Some(Self::of(&name.replace(':', "_"))).filter(|spelling| spelling.0 != valid)
    }
}
