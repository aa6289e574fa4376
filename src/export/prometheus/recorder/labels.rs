//! The labels of the app's series: which names they may have, and the default ones that they gain.

use std::{borrow::Cow, hash::BuildHasher};

use metrics::Key;
use metrics_exporter_prometheus::formatting::sanitize_label_key;
use smallvec::SmallVec;

use crate::{
    schema::{OTHER, Refusal, Schema, syntax::is_identifier},
    store::{ExposedType, LabelText},
};

/// A key's labels under valid names, followed by the default ones. They borrow from the key, since
/// a key past `max_app_series` is read anew on every use.
#[derive(Clone, Debug)]
pub(super) struct AppLabels<'k>(SmallVec<[AppLabel<'k>; 4]>);

#[derive(Clone, Debug)]
struct AppLabel<'k> {
    name: Cow<'k, str>,
    value: &'k str,
    /// The spelling of the name, if that lost letters in being made valid.
    lost: Option<Spelling>,
}

impl<'k> AppLabel<'k> {
    fn new(name: &'k str, value: &'k str) -> Self {
        if is_identifier(name) {
            return Self { name: name.into(), value, lost: None };
        }
        let valid = sanitize_label_key(name);
        let spelling = Spelling::of(&name.replace(':', "_"));
        Self { lost: (spelling.0 != valid).then_some(spelling), name: valid.into(), value }
    }

    /// Whether it sets its series apart from one with only the default labels.
    fn is_own(&self, schema: &Schema) -> bool {
        let mut defaults = schema.labels.defaults.iter();
        !self.value.is_empty()
            && defaults.all(|(name, value)| (&**name, &**value) != (&*self.name, self.value))
    }
}

impl<'k> AppLabels<'k> {
    /// The key's labels, unless a name is empty, reserved, or the same as another only once it is
    /// made valid. Of two labels with one name, the later wins.
    pub(super) fn of(
        key: &'k Key,
        kind: &ExposedType,
        schema: &'k Schema,
    ) -> Result<Self, Refusal> {
        let mut labels = SmallVec::<[AppLabel<'k>; 4]>::new();
        for label in key.labels() {
            let label = AppLabel::new(label.key(), label.value());
            if label.name.is_empty() || kind.reserves_label(&label.name) {
                return Err(Refusal::Label);
            }
            if let Some(earlier) = labels.iter().position(|other| other.name == label.name)
                && labels.remove(earlier).lost != label.lost
            {
                return Err(Refusal::Label);
            }
            labels.push(label);
        }
        for (name, value) in &schema.labels.defaults {
            if labels.iter().all(|own| *own.name != **name) {
                labels.push(AppLabel { name: Cow::Borrowed(name), value, lost: None });
            }
        }
        Ok(Self(labels))
    }

    /// The labels that a scrape shows. To Prometheus, one with no value is absent.
    fn shown(&self) -> impl Iterator<Item = &AppLabel<'k>> {
        self.0.iter().filter(|label| !label.value.is_empty())
    }

    /// Whether any label sets this series apart from one with only the default labels.
    pub(super) fn has_own(&self, schema: &Schema) -> bool {
        self.0.iter().any(|label| label.is_own(schema))
    }

    /// The same names, with `_OTHER` as the value of each of the series's own labels.
    pub(super) fn folded(mut self, schema: &Schema) -> Self {
        for label in self.0.iter_mut().filter(|label| label.is_own(schema)) {
            label.value = OTHER;
        }
        self
    }

    /// A hash that does not depend on the order of the labels.
    pub(super) fn fingerprint(&self, hasher: &impl BuildHasher) -> u64 {
        let hashes = self.shown().map(|label| hasher.hash_one((&label.name, label.value)));
        hashes.fold(0, u64::wrapping_add)
    }

    pub(super) fn identify(&self, hasher: &impl BuildHasher) -> SeriesLabels {
        let mut lost_spellings =
            Vec::from_iter(self.shown().filter_map(|label| label.lost.clone()));
        lost_spellings.sort();
        let text = LabelText::new(self.shown().map(|label| (&label.name, label.value)));
        SeriesLabels { text, lost_spellings, fingerprint: self.fingerprint(hasher) }
    }
}

/// What a series keeps of the labels of the key that made it.
#[derive(Clone, Debug)]
pub(super) struct SeriesLabels {
    pub(super) text: LabelText,
    /// What the names lost in being made valid. A key that lost something else is another series,
    /// though it looks the same.
    pub(super) lost_spellings: Vec<Spelling>,
    pub(super) fingerprint: u64,
}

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
}
