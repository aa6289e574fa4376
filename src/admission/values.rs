//! The values that have been declared or admitted, as small integers, and their retirement.

use std::{collections::VecDeque, sync::Arc};

use foldhash::{HashMap, HashSet};
use slab::Slab;

use crate::{
    clock::Seconds,
    labels::{OTHER, UNMATCHED},
    schema::LabelId,
};

/// How many freed values are remembered, for the requests that outlive them.
const REMEMBERED: usize = 1_024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ValueId(u32);

impl ValueId {
    pub(super) const NONE: Self = Self(0);
    pub(super) const OTHER: Self = Self(1);
    pub(super) const UNMATCHED: Self = Self(2);

    pub(super) fn is_named(self) -> bool {
        self != Self::NONE && self != Self::OTHER
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Life {
    Live,
    /// Nothing has carried it for a while. The next request that does brings it back.
    Expired {
        at: Seconds,
    },
    /// The app took it back `at` this time. Only requests from before then can have `used` it.
    Retired {
        at: Seconds,
        used: Seconds,
    },
}

#[derive(Debug)]
struct KnownValue {
    label: LabelId,
    text: Arc<str>,
    declared: bool,
    /// The routes on which it has a place as an undeclared value.
    routes: HashSet<ValueId>,
    life: Life,
    /// The last look for idle values that found it carried. `None` if it was carried since.
    carried: Option<Seconds>,
}

/// What a value is to a request that carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Unknown,
    Live(ValueId),
    /// It is retired, but the request began before that.
    Leaving(ValueId),
    Retired,
}

#[derive(Debug)]
pub(super) struct Values {
    all: Slab<KnownValue>,
    by_text: [HashMap<Arc<str>, ValueId>; LabelId::COUNT],
    /// The undeclared values of each label on each route.
    places: HashMap<(LabelId, ValueId), usize>,
    /// Retired values, and when they were freed. A request from before must not bring one back.
    freed: VecDeque<(LabelId, Arc<str>, Seconds)>,
}

impl Values {
    pub(super) fn new() -> Self {
        let mut values = Self {
            all: Slab::new(),
            by_text: Default::default(),
            places: HashMap::default(),
            freed: VecDeque::new(),
        };
        // No request has a say in the label `label`, so none can name these two.
        for placeholder in ["", OTHER] {
            values.declare(LabelId::LABEL, placeholder);
        }
        values.declare(LabelId::ROUTE, UNMATCHED);
        values
    }

    fn get(&self, id: ValueId) -> &KnownValue {
        &self.all[id.0 as usize]
    }

    fn get_mut(&mut self, id: ValueId) -> &mut KnownValue {
        &mut self.all[id.0 as usize]
    }

    pub(super) fn text(&self, id: ValueId) -> &Arc<str> {
        &self.get(id).text
    }

    pub(super) fn is_declared(&self, id: ValueId) -> bool {
        self.get(id).declared
    }

    pub(super) fn find(&self, label: LabelId, text: &str) -> Option<ValueId> {
        self.by_text[label.index()].get(text).copied()
    }

    /// Adds a value that [`find`](Self::find) does not know.
    pub(super) fn insert(&mut self, label: LabelId, text: &str) -> ValueId {
        let text = Arc::<str>::from(text);
        let id = ValueId(self.all.insert(KnownValue {
            label,
            text: Arc::clone(&text),
            declared: false,
            routes: HashSet::default(),
            life: Life::Live,
            carried: None,
        }) as u32);
        self.by_text[label.index()].insert(text, id);
        id
    }

    /// Takes back an [`insert`](Self::insert) that nothing refers to.
    pub(super) fn remove(&mut self, id: ValueId) {
        let value = self.all.remove(id.0 as usize);
        self.by_text[value.label.index()].remove(&value.text);
    }

    pub(super) fn declare(&mut self, label: LabelId, text: &str) -> ValueId {
        let id = self.find(label, text).unwrap_or_else(|| self.insert(label, text));
        let value = self.get_mut(id);
        (value.declared, value.life) = (true, Life::Live);
        self.vacate(id);
        id
    }

    /// Gives back the places that a value took while it was undeclared.
    fn vacate(&mut self, id: ValueId) {
        let value = &mut self.all[id.0 as usize];
        for route in value.routes.drain() {
            self.places.entry((value.label, route)).and_modify(|taken| *taken -= 1);
        }
    }

    /// Notes that a request which `started` at that time carries this text.
    pub(super) fn carry(
        &mut self,
        label: LabelId,
        text: &str,
        started: Seconds,
        now: Seconds,
    ) -> Standing {
        let Some(id) = self.find(label, text) else {
            let mut since = self.freed.iter().rev().take_while(|(.., at)| *at >= started);
            let was_freed = since.any(|(of, freed, _)| *of == label && **freed == *text);
            return if was_freed { Standing::Retired } else { Standing::Unknown };
        };
        let value = self.get_mut(id);
        match &mut value.life {
            Life::Retired { at, .. } if started > *at => Standing::Retired,
            Life::Retired { used, .. } => {
                *used = now;
                Standing::Leaving(id)
            }
            Life::Live | Life::Expired { .. } => {
                (value.life, value.carried) = (Life::Live, None);
                Standing::Live(id)
            }
        }
    }

    pub(super) fn has_place(&self, id: ValueId, route: ValueId) -> bool {
        self.get(id).declared || self.get(id).routes.contains(&route)
    }

    pub(super) fn places_taken(&self, label: LabelId, route: ValueId) -> usize {
        self.places.get(&(label, route)).copied().unwrap_or(0)
    }

    pub(super) fn admit(&mut self, id: ValueId, route: ValueId) {
        let value = self.get_mut(id);
        value.routes.insert(route);
        let label = value.label;
        *self.places.entry((label, route)).or_default() += 1;
    }

    pub(super) fn retire(&mut self, label: LabelId, text: &str, now: Seconds) {
        let Some(id) = self.find(label, text) else { return };
        let life = &mut self.get_mut(id).life;
        if !matches!(life, Life::Retired { .. }) {
            *life = Life::Retired { at: now, used: now };
        }
    }

    /// Expires the undeclared values that nothing has carried for `idle`.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) {
        for (_, value) in &mut self.all {
            let carried = *value.carried.get_or_insert(now);
            if !value.declared && value.life == Life::Live && now - carried >= idle {
                value.life = Life::Expired { at: now };
            }
        }
    }

    /// The values that have been kept for `keep` after their last use.
    pub(super) fn due(&self, keep: Seconds, now: Seconds) -> HashSet<ValueId> {
        let is_due = |value: &KnownValue| match value.life {
            Life::Live => false,
            Life::Expired { at: since } | Life::Retired { used: since, .. } => now - since >= keep,
        };
        self.all
            .iter()
            .filter(|(_, value)| is_due(value))
            .map(|(id, _)| ValueId(id as u32))
            .collect()
    }

    /// Frees `doomed` and their places. An undeclared value that is then left with no place, and is
    /// not `combined` with others for the app's metrics, expires.
    pub(super) fn free(
        &mut self,
        doomed: &HashSet<ValueId>,
        combined: &HashSet<ValueId>,
        now: Seconds,
    ) {
        self.places.retain(|(_, route), _| !doomed.contains(route));
        for (id, value) in &mut self.all {
            value.routes.retain(|route| !doomed.contains(route));
            let is_used = !value.routes.is_empty() || combined.contains(&ValueId(id as u32));
            if !is_used && !value.declared && value.life == Life::Live {
                value.life = Life::Expired { at: now };
            }
        }
        for &id in doomed {
            self.vacate(id);
            let KnownValue { label, text, life, .. } = &self.all[id.0 as usize];
            if matches!(life, Life::Retired { .. }) {
                if self.freed.len() == REMEMBERED {
                    self.freed.pop_front();
                }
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

    #[test]
    fn a_retired_value_serves_only_earlier_requests_and_is_kept_after_the_last() {
        let mut values = Values::new();
        let id = values.declare(MODEL, "m");
        values.retire(MODEL, "m", 10.0);
        assert_eq!(values.carry(MODEL, "m", 11.0, 12.0), Standing::Retired);
        assert_eq!(values.carry(MODEL, "m", 9.0, 100.0), Standing::Leaving(id));
        assert!(values.due(120.0, 219.0).is_empty());

        values.free(&values.due(120.0, 220.0), &HashSet::default(), 220.0);
        assert_eq!(values.carry(MODEL, "m", 9.0, 221.0), Standing::Retired);
        assert_eq!(values.carry(MODEL, "m", 221.0, 222.0), Standing::Unknown);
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
        assert_eq!(values.carry(MODEL, "busy", 61.0, 61.0), Standing::Live(busy));
        assert_eq!(Vec::from_iter(values.due(0.0, 61.0)), [idle]);
    }

    #[test]
    fn a_value_expires_when_the_last_thing_that_used_it_is_freed() {
        let mut values = Values::new();
        let [gone, kept] = ["/gone", "/kept"].map(|text| values.declare(LabelId::ROUTE, text));
        let [only, both, named] = ["only", "both", "named"].map(|text| values.insert(MODEL, text));
        for (value, route) in [(only, gone), (both, gone), (both, kept)] {
            values.admit(value, route);
        }
        values.free(&HashSet::from_iter([gone]), &HashSet::from_iter([named]), 0.0);
        assert_eq!(Vec::from_iter(values.due(0.0, 0.0)), [only]);
        assert_eq!([gone, kept].map(|route| values.places_taken(MODEL, route)), [0, 1]);
    }
}
