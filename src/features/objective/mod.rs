//! Service level objectives: how long a request waits, and the outcomes and gauges that the alerts
//! read.

mod observer;
mod open;
mod setting;
mod stopwatch;

use std::sync::Arc;

pub use self::setting::Objective;
use self::{
    observer::Objectives,
    open::{ObjectiveGauges, OpenRequests},
    setting::TargetsByRoute,
};
use crate::{
    error::BuildError,
    names,
    request::Setup,
    schema::{Kind, LabelId, Metric, Subject, Use, Write},
};

const OUTCOMES: Metric<'_> = Metric {
    name: names::OUTCOMES,
    help: "Ended HTTP requests, by how they met their objective.",
    kind: Kind::Counter(Write::One),
    subject: Subject::Outcomes,
};

const STALLED: Metric<'_> = Metric {
    name: names::STALLED,
    help: "Open HTTP requests that have kept their client waiting for too long.",
    kind: Kind::Gauge(Write::ByUpkeep),
    subject: Subject::Fixed(&[LabelId::ROUTE]),
};

const LONGEST_WAIT: Metric<'_> = Metric {
    name: names::LONGEST_WAIT,
    help: "The longest present wait of an open HTTP request.",
    kind: Kind::Gauge(Write::ByUpkeep),
    subject: Subject::Fixed(&[LabelId::ROUTE]),
};

const BUDGET_RATIO: Metric<'_> = Metric {
    name: names::BUDGET_RATIO,
    help: "The share of HTTP requests that may have this outcome.",
    kind: Kind::Gauge(Write::ByUpkeep),
    subject: Subject::Fixed(&[LabelId::ROUTE, LabelId::OUTCOME]),
};

pub(super) fn set_up(
    setup: &mut Setup,
    objectives: &[Objective],
    token_routes: &[String],
) -> Result<(), BuildError> {
    let mut targets = TargetsByRoute::default();
    for objective in objectives {
        objective.add_to(&mut targets)?;
    }
    for route in token_routes {
        targets.await_tokens_on(route)?;
    }
    let used = match targets.default {
        Some(_) => Use::Always,
        None => Use::on_routes(&targets.named_routes),
    };
    let outcomes = setup.declare(OUTCOMES, used.clone());
    let gauges = Arc::new(ObjectiveGauges {
        stalled: setup.declare(STALLED, used.clone()),
        longest_wait: setup.declare(LONGEST_WAIT, used.clone()),
        budget_ratio: setup.declare(BUDGET_RATIO, used),
        targets,
        open: OpenRequests::new(),
    });
    if !objectives.is_empty() {
        setup.gauges.push(Arc::clone(&gauges) as _);
        setup.turn_on(Objectives { outcomes, gauges });
    }
    Ok(())
}
