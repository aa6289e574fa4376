//! The key under which a shard caches an event's verdict.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};
use smallvec::SmallVec;

use crate::{
    admission::{Event, SeriesId, ValueFilter},
    schema::{LabelId, LabelMask, syntax::ValueRules},
    source::{FoldReason, RawLabels, check_value},
    util::are_same_bytes,
};

/// Ends each value in a key. Neither UTF-8 nor a fold's marker holds this byte.
const END: u8 = 0xff;

#[derive(Debug)]
pub(super) struct Key {
    pub(super) hash: u64,
    /// All of the event but its texts.
    words: [u64; 6],
    /// The values, each followed by [`END`], and then the route unless it is a template.
    texts: SmallVec<[u8; 64]>,
}

impl Key {
    pub(super) fn heap_bytes(&self) -> usize {
        if self.texts.spilled() { self.texts.capacity() } else { 0 }
    }
}

/// The labels of an event whose values admission has never seen.
///
/// Admission treats all such values alike, so a key leaves their texts out. A flood of distinct
/// junk is then one entry in a shard, and takes no shared lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Unseen {
    labels: LabelMask,
    /// Those of `labels` whose values could never have a series, each for a fold reason of its own.
    invalid: LabelMask,
    too_long: LabelMask,
}

impl Unseen {
    pub(super) fn of(
        Event { raw, values, .. }: &Event<'_>,
        filter: &ValueFilter,
        rules: ValueRules,
    ) -> Self {
        let mut unseen = Self::default();
        for label in (*values | LabelId::ROUTE.into()).iter() {
            if raw.needs_admission(label)
                && let Ok(text) = raw.value(label)
                && !text.is_empty()
                && !filter.may_know(label, text.as_bytes())
            {
                unseen.labels.add(label);
                match check_value(text, rules) {
                    Ok(()) => {}
                    Err(FoldReason::TooLong) => unseen.too_long.add(label),
                    Err(_) => unseen.invalid.add(label),
                }
            }
        }
        unseen
    }
}

/// A [`Key`] that borrows its texts from the event, for a lookup.
pub(super) struct KeyRef<'e> {
    pub(super) hash: u64,
    words: [u64; 6],
    raw: &'e RawLabels,
    values: LabelMask,
    route: &'e [u8],
}

impl<'e> KeyRef<'e> {
    #[inline(always)]
    pub(super) fn new(event: &Event<'e>, unseen: Unseen) -> Self {
        let (raw, values) = (event.raw, event.values.without(unseen.labels));
        let (route, seed) = match unseen.labels.has(LabelId::ROUTE) {
            true => (&[][..], 0),
            // No client chooses a template, and the odds that two of a thousand share a hash are 1
            // in 10¹³. So the hash stands for its text, which spares comparing that.
            false if !raw.needs_admission(LabelId::ROUTE) => (&[][..], raw.route_hash()),
            false => (raw.route_bytes(), raw.route_hash()),
        };
        let [families, more_families] = event.families.words();
        let [first_release, second_release] =
            event.releases.map(|series| u64::from(SeriesId::to_bits(series)));
        let words = [
            families,
            more_families,
            first_release | second_release << 32,
            event.fixed.bits(),
            // Each field is shifted past the widest value of the one before it.
            values.bits()
                | event.losses_counted.text_bits() << 32
                | (event.purpose as u64) << 54
                | event.claimed_route_earns.map_or(2, |place| place as u64) << 56
                | (event.stage as u64) << 58
                | (raw.route_kind() as u64) << 62,
            unseen.labels.text_bits()
                | unseen.invalid.text_bits() << LabelId::TEXTS
                | unseen.too_long.text_bits() << (2 * LabelId::TEXTS),
        ];

        let seed = if values.is_empty() { seed } else { hash_values(seed, raw, values) };
        // All that a client could choose freely is in the seed, which is then random.
        let mut hasher = FoldHasher::with_seed(seed, SharedSeed::global_fixed());
        for word in words {
            hasher.write_u64(word);
        }
        Self { hash: hasher.finish(), words, raw, values, route }
    }

    #[inline(always)]
    pub(super) fn matches(&self, key: &Key) -> bool {
        if self.hash != key.hash
            || self.words.iter().zip(&key.words).any(|(ours, theirs)| ours != theirs)
        {
            return false;
        }
        // With the same hash and words, the key has none either.
        let has_no_text = self.values.is_empty() && self.route.is_empty();
        has_no_text || matches_texts(&key.texts, self.raw, self.values, self.route)
    }

    pub(super) fn to_key(&self) -> Key {
        let values = self.values.iter().flat_map(|label| [self.raw.key_bytes(label), &[END]]);
        let texts = Vec::from_iter(values.chain([self.route])).concat();
        Key { hash: self.hash, words: self.words, texts: SmallVec::from_slice(&texts) }
    }
}

#[inline(never)]
fn hash_values(seed: u64, raw: &RawLabels, values: LabelMask) -> u64 {
    let mut hasher = FoldHasher::with_seed(seed, SharedSeed::global_random());
    for label in values.iter() {
        hasher.write(raw.key_bytes(label));
    }
    hasher.finish()
}

/// Whether a key's `texts` are these values and this route.
#[inline(never)]
fn matches_texts(mut texts: &[u8], raw: &RawLabels, values: LabelMask, route: &[u8]) -> bool {
    for label in values.iter() {
        let value = raw.key_bytes(label);
        match texts.split_at_checked(value.len()) {
            Some((text, [END, after @ ..])) if are_same_bytes(text, value) => texts = after,
            _ => return false,
        }
    }
    are_same_bytes(texts, route)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metrics, admission::Admission};

    #[test]
    fn only_unseen_values_of_one_kind_share_a_key() {
        let schema = Metrics::builder().schema();
        let rules = schema.value_rules();
        let mut admission = Admission::new(schema);
        admission.allow(LabelId::SIGNATURE, "known");
        let share_a_key = |a: (&str, &str, u16), b: (&str, &str, u16)| {
            let raws = [a, b].map(|(route, value, _)| RawLabels::with_signature(route, value));
            let events = [Event::ending(&raws[0], a.2), Event::ending(&raws[1], b.2)];
            let [a, b] = events.map(|e| KeyRef::new(&e, Unseen::of(&e, admission.filter(), rules)));
            a.matches(&b.to_key())
        };
        assert!(share_a_key(("/a", "junk", 404), ("/a", "more junk", 404)));
        assert!(share_a_key(("/a", "known", 200), ("/a", "known", 200)));
        for other in [
            ("/a", "known", 404),
            ("/a", "", 404),
            ("/a", &"long".repeat(33), 404),
            ("/a", "\n", 404),
            ("/b", "junk", 404),
            ("/a", "junk", 400),
        ] {
            assert!(!share_a_key(("/a", "junk", 404), other), "{other:?}");
        }
    }
}
