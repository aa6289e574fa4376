//! The labels that the layer's series can have, and those of one meter.

use std::{
    iter,
    ops::{BitOr, Index},
    sync::Arc,
};

use super::{Pair, syntax::Syntax};
use crate::error::BuildError;

#[derive(Debug)]
pub(crate) struct Labels {
    /// The rules for their names, and for those of the meter's metrics.
    pub(crate) syntax: Syntax,
    /// A label of the app's comes before one of the layer's that has the same name.
    pub(crate) all: Vec<LabelDef>,
    /// The ids of `all`. The next three masks are parts of it.
    pub(crate) present: LabelMask,
    pub(crate) dynamic: LabelMask,
    pub(crate) strict: LabelMask,
    pub(crate) trusted: LabelMask,
    /// The labels that have a limit of their own on undeclared values.
    pub(crate) max_values: Vec<(LabelId, usize)>,
    /// The label `model` of outbound calls. It is the app's dynamic label of that name, if there is
    /// one. Otherwise it has the id of a dynamic label, but is not in `dynamic`.
    pub(crate) model: Option<LabelId>,
    pub(crate) defaults: Vec<Pair>,
}

impl Labels {
    pub(crate) fn find(&self, name: &str) -> Option<LabelId> {
        self.all.iter().find(|label| label.name == name).map(|label| label.id)
    }

    pub(crate) fn find_dynamic(&self, name: &str) -> Option<LabelId> {
        self.find(name).filter(|label| self.dynamic.has(*label))
    }

    /// Why `name` is not a dynamic label's, and what to do about that.
    pub(crate) fn why_not_dynamic(&self, name: &str) -> String {
        let fix = match self.find(name) {
            Some(LabelId::ROUTE) => "a route comes from `route_callback` or `set_route`",
            Some(LabelId::METHOD | LabelId::STATUS) => "the layer sets this one itself",
            _ => "add it with `label`",
        };
        format!("it is not one of the dynamic labels {:?}; {fix}", self.names(self.dynamic))
    }

    pub(crate) fn require_dynamic(&self, name: &str) -> Result<LabelId, BuildError> {
        self.find_dynamic(name)
            .ok_or_else(|| BuildError::invalid("label name", name, self.why_not_dynamic(name)))
    }

    /// A label whose values admission judges: a dynamic one, or the route.
    pub(crate) fn require_bounded(&self, name: &str) -> Result<LabelId, BuildError> {
        match self.find(name) {
            Some(LabelId::ROUTE) => Ok(LabelId::ROUTE),
            _ => self.require_dynamic(name),
        }
    }

    pub(crate) fn names(&self, chosen: LabelMask) -> Vec<&str> {
        chosen.iter().map(|label| &*self[label].name).collect()
    }
}

impl Index<LabelId> for Labels {
    type Output = LabelDef;

    fn index(&self, id: LabelId) -> &LabelDef {
        self.all.iter().find(|label| label.id == id).expect("masks hold only the meter's labels")
    }
}

/// The value that a label is folded to.
pub(crate) const OTHER: &str = "_OTHER";

/// The route of a request that matched no template.
pub(crate) const UNMATCHED: &str = "_UNMATCHED";

/// The status of an outbound call that failed, before its response or in its body.
pub(crate) const CALL_FAILED: &str = "_ERROR";

/// The most dynamic labels, `signature` included. A fixed number keeps label sets off the heap.
pub(crate) const MAX_DYNAMIC: usize = 16;

/// A label, as its position in the order of exposure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LabelId(u8);

impl LabelId {
    pub(crate) const CLIENT: Self = Self(0);
    pub(crate) const METHOD: Self = Self(1);
    pub(crate) const ROUTE: Self = Self(2);
    pub(crate) const STATUS: Self = Self(3);
    pub(crate) const STATUS_CLASS: Self = Self(4);
    /// The first dynamic label.
    pub(crate) const SIGNATURE: Self = Self(5);
    pub(crate) const GRPC_STATUS: Self = Self(Self::SIGNATURE.0 + MAX_DYNAMIC as u8);
    pub(crate) const GRPC_CODE: Self = Self(Self::GRPC_STATUS.0 + 1);
    pub(crate) const OUTCOME: Self = Self(Self::GRPC_CODE.0 + 1);
    pub(crate) const FINISH_REASON: Self = Self(Self::OUTCOME.0 + 1);
    pub(crate) const LABEL: Self = Self(Self::FINISH_REASON.0 + 1);
    pub(crate) const REASON: Self = Self(Self::LABEL.0 + 1);
    /// The first of the five labels that only OpenTelemetry's conventions have. Their values come
    /// from short lists, and so need no admission.
    pub(crate) const SCHEME: Self = Self(Self::REASON.0 + 1);
    pub(crate) const COUNT: usize =
        Self::SCHEME.0 as usize + if cfg!(feature = "opentelemetry") { 5 } else { 0 };
    /// Every label whose value can be free text has an index below this.
    pub(crate) const TEXTS: usize = Self::GRPC_STATUS.0 as usize;

    /// The dynamic label at this position among the dynamic ones.
    pub(crate) const fn dynamic(position: usize) -> Self {
        Self(Self::SIGNATURE.0 + position as u8)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[cfg(feature = "opentelemetry")]
impl LabelId {
    /// The version of HTTP.
    pub(crate) const VERSION: Self = Self(Self::SCHEME.0 + 1);
    /// The status of the response, which a request that got none lacks.
    pub(crate) const SENT_STATUS: Self = Self(Self::SCHEME.0 + 2);
    pub(crate) const ERROR_TYPE: Self = Self(Self::SCHEME.0 + 3);
    /// What a request asks of a model.
    pub(crate) const OPERATION: Self = Self(Self::SCHEME.0 + 4);
    /// The host and port of an outbound call. It can be any text, so it is the last dynamic label.
    pub(crate) const SERVER: Self = Self::dynamic(MAX_DYNAMIC - 1);
}

/// A set of labels, without values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LabelMask(u32);

impl LabelMask {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const DYNAMIC: Self = Self(((1 << MAX_DYNAMIC) - 1) << LabelId::SIGNATURE.0);
    /// The labels that a client has a say in, and that can be folded.
    pub(crate) const FOLDABLE: Self =
        Self(Self::DYNAMIC.0 | Self::of(&[LabelId::METHOD, LabelId::ROUTE]).0);

    pub(crate) const fn of(labels: &[LabelId]) -> Self {
        match labels {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
        }
    }

    pub(crate) fn has(self, label: LabelId) -> bool {
        self.0 & 1 << label.0 != 0
    }

    pub(crate) fn add(&mut self, label: LabelId) {
        self.0 |= 1 << label.0;
    }

    /// The bits of a mask whose labels are all below [`LabelId::TEXTS`]. Three such fit in a word.
    pub(crate) fn text_bits(self) -> u64 {
        const { assert!(3 * LabelId::TEXTS <= 64) };
        self.0.into()
    }

    /// The bits of any mask, in the lower half of a word.
    pub(crate) fn bits(self) -> u64 {
        const { assert!(LabelId::COUNT <= 32) };
        self.0.into()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = LabelId> {
        iter::from_fn(move || {
            if self.is_empty() {
                return None;
            }
            let label = LabelId(self.0.trailing_zeros() as u8);
            self.0 &= self.0 - 1;
            Some(label)
        })
    }
}

impl From<LabelId> for LabelMask {
    fn from(label: LabelId) -> Self {
        Self(1 << label.0)
    }
}

impl BitOr for LabelMask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<LabelId> for LabelMask {
    fn from_iter<I: IntoIterator<Item = LabelId>>(labels: I) -> Self {
        labels.into_iter().fold(Self(0), |mask, label| mask | label.into())
    }
}

/// One of a meter's labels.
#[derive(Clone, Debug)]
pub(crate) struct LabelDef {
    pub(crate) id: LabelId,
    /// What the builder and the handler call it.
    pub(crate) name: String,
    pub(crate) exposed: Arc<str>,
}
