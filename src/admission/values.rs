//! The values that have been declared or admitted, their places and their retirement.

use std::{collections::VecDeque, sync::Arc};

use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::{Validity, filter::ValueFilter, label_set::ValueId};
use crate::{
    schema::{LabelId, OTHER, Schema, UNMATCHED},
    util::clock::Seconds,
};

/// How many freed values are remembered, for the requests that outlive them.
const REMEMBERED: usize = 1_024;

/// How many [extra](Place::Extra) places a label has in each scope.
const EXTRA_PLACES: usize = 10;

/// What an undeclared value has to hold to appear under its own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// Earned by a success.
    Main,
    /// Earned by a redirect or a failure of the server. Junk can cause those too, so these places
    /// are few, and are counted apart from the main ones.
    Extra,
}

impl Place {
    /// How many places of this kind `label` has in each scope.
    pub(super) fn limit(self, label: LabelId, schema: &Schema) -> usize {
        let own = schema.labels.max_values.iter().find(|(limited, _)| *limited == label);
        match (self, own.map_or(schema.limits.undeclared_values, |(_, limit)| *limit)) {
            (Self::Main, limit) => limit,
            // The app has asked for no undeclared values at all.
            (Self::Extra, 0) => 0,
            (Self::Extra, _) => EXTRA_PLACES,
        }
    }
}

/// The traffic whose values compete for the same places: one route of the server or of one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    /// `NONE` for served requests.
    pub(super) client: ValueId,
    /// `NONE` for the places of the routes themselves.
    pub(super) route: ValueId,
}

/// Where a value is on its way to being freed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Life {
    Live,
    /// It comes from the app's code, as a route template does, and cannot be retired.
    Permanent,
    /// Nothing has carried it for a while. The next request that does brings it back.
    Expired {
        at: Seconds,
    },
    /// `at` is when the app retired it, and `used` its last use by a request that began earlier.
    Retired {
        at: Seconds,
        used: Seconds,
    },
}

#[derive(Debug)]
struct KnownValue {
    label: LabelId,
    text: Arc<str>,
    /// `None` for a declared value, which needs no place. An undeclared one that holds none is on
    /// trial, or only in the app's own metrics.
    places: Option<HashMap<Scope, Place>>,
    life: Life,
    /// When the search for idle values first found it unused. An event resets this to `None`.
    idle_since: Option<Seconds>,
}

/// What a request finds when it looks up its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Unknown,
    Live(ValueId),
    /// It was retired after the request began, so the request may still use it.
    RetiredLater(ValueId),
    Retired,
}

impl Lookup {
    /// A retired value's lookup depends on when the request began, so it cannot be cached.
    pub(super) fn validity(self) -> Validity {
        match self {
            Self::Unknown | Self::Live(_) => Validity::Lasting,
            Self::RetiredLater(_) | Self::Retired => Validity::Once,
        }
    }
}

/// Every value that the app has declared, or that a request has earned a name for.
#[derive(Debug)]
pub(super) struct Values {
    all: Slab<KnownValue>,
    by_text: [HashMap<Arc<str>, ValueId>; LabelId::COUNT],
    /// How many places of each kind are taken, for each label and scope.
    taken: HashMap<(LabelId, Scope, Place), usize>,
    /// Retired values, and when they were freed. A request from before must not bring one back.
    freed: VecDeque<(LabelId, Arc<str>, Seconds)>,
    /// Has every value of `all` and of `freed`.
    filter: Arc<ValueFilter>,
}

impl Values {
    pub(super) fn new() -> Self {
        let mut values = Self {
            all: Slab::new(),
            by_text: Default::default(),
            taken: HashMap::default(),
            freed: VecDeque::new(),
            filter: Arc::new(ValueFilter::new()),
        };
        // These become `NONE` and `OTHER`, under a label to which no request can give a value.
        for placeholder in ["", OTHER] {
            values.declare(LabelId::LABEL, placeholder);
        }
        values.declare_permanent(LabelId::ROUTE, UNMATCHED);
        values
    }

    pub(super) fn filter(&self) -> &Arc<ValueFilter> {
        &self.filter
    }

    fn get(&self, id: ValueId) -> &KnownValue {
        &self.all[id.index()]
    }

    fn get_mut(&mut self, id: ValueId) -> &mut KnownValue {
        &mut self.all[id.index()]
    }

    pub(super) fn text(&self, id: ValueId) -> &Arc<str> {
        &self.get(id).text
    }

    pub(super) fn is_declared(&self, id: ValueId) -> bool {
        self.get(id).places.is_none()
    }

    pub(super) fn find(&self, label: LabelId, text: &str) -> Option<ValueId> {
        self.by_text[label.index()].get(text).copied()
    }

    /// Adds a value that [`find`](Self::find) does not know.
    pub(super) fn insert(&mut self, label: LabelId, text: &str) -> ValueId {
        self.filter.change(label, text, 1);
        let text = Arc::<str>::from(text);
        let id = ValueId::at(self.all.insert(KnownValue {
            label,
            text: Arc::clone(&text),
            places: Some(HashMap::default()),
            life: Life::Live,
            idle_since: None,
        }));
        self.by_text[label.index()].insert(text, id);
        id
    }

    /// Takes back an [`insert`](Self::insert) that nothing refers to.
    pub(super) fn remove(&mut self, id: ValueId) {
        let value = self.all.remove(id.index());
        self.by_text[value.label.index()].remove(&value.text);
        self.filter.change(value.label, &value.text, -1);
    }

    /// Makes a value one that needs no place. A retired one comes back.
    pub(super) fn declare(&mut self, label: LabelId, text: &str) -> ValueId {
        let id = self.find(label, text).unwrap_or_else(|| self.insert(label, text));
        self.vacate(id);
        let value = self.get_mut(id);
        value.places = None;
        if value.life != Life::Permanent {
            value.life = Life::Live;
        }
        id
    }

    /// Declares a value that cannot be retired.
    pub(super) fn declare_permanent(&mut self, label: LabelId, text: &str) -> ValueId {
        let id = self.declare(label, text);
        self.get_mut(id).life = Life::Permanent;
        id
    }

    /// The id of a value as a series shows it. One that is unknown is made permanent.
    pub(super) fn find_or_declare(&mut self, label: LabelId, text: &str) -> ValueId {
        let known = if text == OTHER { Some(ValueId::OTHER) } else { self.find(label, text) };
        known.unwrap_or_else(|| self.declare_permanent(label, text))
    }

    /// Gives back the places that a value took while it was undeclared.
    fn vacate(&mut self, id: ValueId) {
        let value = &mut self.all[id.index()];
        let Some(places) = &mut value.places else { return };
        for (scope, place) in places.drain() {
            *self.taken.entry((value.label, scope, place)).or_default() -= 1;
        }
    }

    /// Looks up the value of a request that `started` at that time, and keeps it from expiring.
    pub(super) fn note_use(
        &mut self,
        label: LabelId,
        text: &str,
        started: Seconds,
        now: Seconds,
    ) -> Lookup {
        let Some(id) = self.find(label, text) else {
            let mut since = self.freed.iter().rev().take_while(|(.., at)| *at >= started);
            let was_freed = since.any(|(of, freed, _)| *of == label && **freed == *text);
            return if was_freed { Lookup::Retired } else { Lookup::Unknown };
        };
        let value = self.get_mut(id);
        match &mut value.life {
            Life::Retired { at, .. } if started > *at => Lookup::Retired,
            Life::Retired { used, .. } => {
                *used = now;
                Lookup::RetiredLater(id)
            }
            Life::Permanent => Lookup::Live(id),
            Life::Live | Life::Expired { .. } => {
                value.life = Life::Live;
                value.idle_since = None;
                Lookup::Live(id)
            }
        }
    }

    /// The place that a value holds in `scope`. A declared value needs none, and holds none.
    pub(super) fn place(&self, id: ValueId, scope: Scope) -> Option<Place> {
        self.get(id).places.as_ref()?.get(&scope).copied()
    }

    /// Whether the value holds a main place on any route of the server, or of the same client.
    pub(super) fn has_main_place_beside(&self, id: ValueId, scope: Scope) -> bool {
        let mut places = self.get(id).places.iter().flatten();
        places.any(|(held, place)| *place == Place::Main && held.client == scope.client)
    }

    /// Whether the value is known only from redirects and failures, on whatever route.
    pub(super) fn has_only_extra_places(&self, id: ValueId) -> bool {
        let Some(places) = &self.get(id).places else { return false };
        !places.is_empty() && places.values().all(|place| *place == Place::Extra)
    }

    pub(super) fn places_taken(&self, label: LabelId, scope: Scope, place: Place) -> usize {
        self.taken.get(&(label, scope, place)).copied().unwrap_or(0)
    }

    /// Gives an undeclared value a place in `scope`, and frees the one that it held there.
    pub(super) fn give_place(&mut self, id: ValueId, scope: Scope, place: Place) {
        let value = &mut self.all[id.index()];
        let Some(places) = &mut value.places else { return };
        if let Some(earlier) = places.insert(scope, place) {
            *self.taken.entry((value.label, scope, earlier)).or_default() -= 1;
        }
        *self.taken.entry((value.label, scope, place)).or_default() += 1;
    }

    /// Withholds a value from the requests that begin after `now`. Returns false if it is permanent.
    pub(super) fn retire(&mut self, label: LabelId, text: &str, now: Seconds) -> bool {
        let Some(id) = self.find(label, text) else { return true };
        let life = &mut self.get_mut(id).life;
        if matches!(life, Life::Live | Life::Expired { .. }) {
            *life = Life::Retired { at: now, used: now };
        }
        *life != Life::Permanent
    }

    /// Expires the undeclared values that nothing has carried for `idle`.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) {
        for (_, value) in &mut self.all {
            let idle_since = *value.idle_since.get_or_insert(now);
            if value.places.is_some() && value.life == Life::Live && now - idle_since >= idle {
                value.life = Life::Expired { at: now };
            }
        }
    }

    /// The values that have been kept for `keep` after their last use.
    pub(super) fn due(&self, keep: Seconds, now: Seconds) -> HashSet<ValueId> {
        let is_due = |value: &KnownValue| match value.life {
            Life::Live | Life::Permanent => false,
            Life::Expired { at: since } | Life::Retired { used: since, .. } => now - since >= keep,
        };
        self.all.iter().filter(|(_, value)| is_due(value)).map(|(id, _)| ValueId::at(id)).collect()
    }

    /// Frees `due` and their places. An undeclared value that is then left with no place, and is
    /// not `combined` with others for the app's metrics, expires.
    pub(super) fn free(
        &mut self,
        due: &HashSet<ValueId>,
        combined: &HashSet<ValueId>,
        now: Seconds,
    ) {
        self.taken.retain(|(_, scope, _), _| !due.contains(&scope.route));
        for (id, value) in &mut self.all {
            let Some(places) = &mut value.places else { continue };
            places.retain(|scope, _| !due.contains(&scope.route));
            let is_used = !places.is_empty() || combined.contains(&ValueId::at(id));
            if !is_used && value.life == Life::Live {
                value.life = Life::Expired { at: now };
            }
        }
        for &id in due {
            self.vacate(id);
            let KnownValue { label, text, life, .. } = &self.all[id.index()];
            if matches!(life, Life::Retired { .. }) {
                if self.freed.len() == REMEMBERED
                    && let Some((label, text, _)) = self.freed.pop_front()
                {
                    self.filter.change(label, &text, -1);
                }
                self.filter.change(*label, text, 1);
                self.freed.push_back((*label, Arc::clone(text), now));
            }
            self.remove(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: LabelId = LabelId::SIGNATURE;

    fn on(route: ValueId) -> Scope {
        Scope { client: ValueId::NONE, route }
    }

    #[test]
    fn a_retired_value_serves_only_earlier_requests_and_is_kept_after_the_last() {
        let mut values = Values::new();
        let id = values.declare(MODEL, "m");
        values.retire(MODEL, "m", 10.0);
        assert_eq!(values.note_use(MODEL, "m", 11.0, 12.0), Lookup::Retired);
        assert_eq!(values.note_use(MODEL, "m", 9.0, 100.0), Lookup::RetiredLater(id));
        assert!(values.due(120.0, 219.0).is_empty());

        values.free(&values.due(120.0, 220.0), &HashSet::default(), 220.0);
        assert_eq!(values.note_use(MODEL, "m", 9.0, 221.0), Lookup::Retired);
        assert_eq!(values.note_use(MODEL, "m", 221.0, 222.0), Lookup::Unknown);
    }

    #[test]
    fn only_an_undeclared_value_expires_and_a_request_brings_it_back() {
        let mut values = Values::new();
        values.declare(MODEL, "declared");
        let [idle, busy] = ["idle", "busy"].map(|text| values.insert(MODEL, text));
        values.expire(60.0, 0.0);
        values.expire(60.0, 59.0);
        assert!(values.due(0.0, 59.0).is_empty());
        values.expire(60.0, 60.0);
        assert_eq!(values.note_use(MODEL, "busy", 61.0, 61.0), Lookup::Live(busy));
        assert_eq!(Vec::from_iter(values.due(0.0, 61.0)), [idle]);
    }

    #[test]
    fn a_value_expires_when_the_last_thing_that_used_it_is_freed() {
        let mut values = Values::new();
        let [gone, kept] = ["/gone", "/kept"].map(|text| values.declare(LabelId::ROUTE, text));
        let [only, both, named] = ["only", "both", "named"].map(|text| values.insert(MODEL, text));
        for (value, route) in [(only, gone), (both, gone), (both, kept)] {
            values.give_place(value, on(route), Place::Main);
        }
        values.free(&HashSet::from_iter([gone]), &HashSet::from_iter([named]), 0.0);
        assert_eq!(Vec::from_iter(values.due(0.0, 0.0)), [only]);
        assert_eq!(
            [gone, kept].map(|route| values.places_taken(MODEL, on(route), Place::Main)),
            [0, 1]
        );
    }
}
