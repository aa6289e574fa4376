//! The labels of the app's series: which names they may have, and the default ones that they gain.

use metrics::Key;
use metrics_exporter_prometheus::formatting::sanitize_label_key;

use super::spelling::Spelling;
use crate::{
    labels::OTHER,
    refusals::Refusal,
    schema::Schema,
    store::{ExposedType, LabelText},
};

/// Appends the default labels that `pairs` does not set itself.
pub(crate) fn add_defaults(pairs: &mut Vec<(String, String)>, schema: &Schema) {
    for (name, value) in &schema.labels.defaults {
        if pairs.iter().all(|(own, _)| **own != **name) {
            pairs.push((name.to_string(), value.to_string()));
        }
    }
}

/// A key's labels under valid names, followed by the default ones.
#[derive(Clone, Debug)]
pub(super) struct AppLabels {
    pairs: Vec<(String, String)>,
    /// The sorted spellings of the names that lost letters in being made valid.
    pub(super) lost_spellings: Vec<Spelling>,
}

impl AppLabels {
    /// The key's labels, unless a name is empty, reserved, or the same as another only once it is
    /// made valid. Of two labels with one name, the later wins.
    pub(super) fn of(key: &Key, kind: &ExposedType, schema: &Schema) -> Result<Self, Refusal> {
        let mut labels = Vec::<(String, &str, Option<Spelling>)>::new();
        for label in key.labels() {
            let name = sanitize_label_key(label.key());
            let lost = Spelling::lost_from_label(label.key(), &name);
            let is_ambiguous = labels.iter().any(|other| other.0 == name && other.2 != lost);
            if is_ambiguous || name.is_empty() || kind.reserves_label(&name) {
                return Err(Refusal::Label);
            }
            labels.retain(|(earlier, ..)| *earlier != name);
            labels.push((name, label.value(), lost));
        }
        let mut pairs = Vec::new();
        let mut lost_spellings = Vec::new();
        for (name, value, lost) in labels {
            pairs.push((name, value.to_owned()));
            lost_spellings.extend(lost.filter(|_| !value.is_empty()));
        }
        add_defaults(&mut pairs, schema);
        lost_spellings.sort();
        Ok(Self { pairs, lost_spellings })
    }

    /// Whether any label sets this series apart from one with only the default labels.
    pub(super) fn has_own(&self, schema: &Schema) -> bool {
        self.pairs.iter().any(|pair| is_own(pair, schema))
    }

    /// The same names, with `_OTHER` as the value of each of the series's own labels.
    pub(super) fn folded(mut self, schema: &Schema) -> Self {
        for pair in self.pairs.iter_mut().filter(|pair| is_own(pair, schema)) {
            pair.1 = OTHER.to_owned();
        }
        self
    }

    pub(super) fn text(&self) -> LabelText {
        LabelText::new(self.pairs.iter().map(|(name, value)| (name, value)))
    }
}

fn is_own((name, value): &(String, String), schema: &Schema) -> bool {
    let mut defaults = schema.labels.defaults.iter();
    !value.is_empty() && defaults.all(|default| (&*default.0, &*default.1) != (&**name, &**value))
}
