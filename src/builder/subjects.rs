//! The labels and the budget that a metric has for its [`Subject`].

use crate::{
    error::BuildError,
    schema::{Family, LabelId, LabelMask, Labels, MethodLabel, MetricType, Subject},
};

/// The labels that tell how a request ended.
const OF_ENDING: LabelMask = LabelMask::of(&[
    LabelId::STATUS,
    LabelId::STATUS_CLASS,
    LabelId::GRPC_STATUS,
    LabelId::GRPC_CODE,
]);

/// The labels that a family has only if `labels_for` or its subject asks for them.
const ON_REQUEST: LabelMask =
    LabelMask::of(&[LabelId::STATUS_CLASS, LabelId::GRPC_CODE, LabelId::OUTCOME]);

/// The labels that `labels_for` may give a family, and those that it has in any case.
fn options(subject: Subject, labels: &Labels) -> (LabelMask, LabelMask) {
    let running = labels.dynamic | LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE]);
    let ended = running | OF_ENDING | LabelId::OUTCOME.into();
    let call = LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE]);
    let ended_call =
        call | LabelMask::from_iter(labels.model) | OF_ENDING | LabelId::OUTCOME.into();
    let (possible, always) = match subject {
        Subject::Request | Subject::Stream => (ended, LabelMask::NONE),
        Subject::Incomplete => (ended, LabelId::REASON.into()),
        Subject::Outcomes => (ended, LabelId::OUTCOME.into()),
        Subject::Answer => (ended, LabelId::FINISH_REASON.into()),
        Subject::Streaming => (running | OF_ENDING, LabelMask::NONE),
        Subject::Running => (running, LabelMask::NONE),
        Subject::Call | Subject::CallTokens => (ended_call, LabelId::CLIENT.into()),
        Subject::CallOutcomes => (ended_call | LabelId::REASON.into(), LabelId::CLIENT.into()),
        Subject::CallAnswer => {
            (ended_call, LabelMask::of(&[LabelId::CLIENT, LabelId::FINISH_REASON]))
        }
        Subject::RunningCall => (call, LabelId::CLIENT.into()),
        Subject::Fixed(labels) => (LabelMask::NONE, LabelMask::of(labels)),
    };
    ((possible | always).within(labels.present), always.within(labels.present))
}

pub(super) fn default_labels(subject: Subject, labels: &Labels) -> LabelMask {
    let (possible, always) = options(subject, labels);
    let usual = match subject {
        Subject::Outcomes => {
            let model = labels.find_dynamic("model");
            [LabelId::ROUTE, LabelId::SIGNATURE].into_iter().chain(model).collect()
        }
        Subject::Running => LabelId::ROUTE.into(),
        Subject::CallTokens | Subject::CallAnswer => {
            labels.model.into_iter().chain([LabelId::ROUTE]).collect()
        }
        Subject::CallOutcomes => possible.without(ON_REQUEST) | LabelId::OUTCOME.into(),
        _ => possible.without(ON_REQUEST),
    };
    always | usual
}

/// The labels that `labels_for` gives a family.
pub(super) fn choose_labels(
    family: &Family,
    names: &[String],
    labels: &Labels,
) -> Result<LabelMask, BuildError> {
    if matches!(family.subject, Subject::Fixed(_)) {
        return Err(BuildError::invalid("metric name", &family.name, "its labels are fixed"));
    }
    let (possible, mut chosen) = options(family.subject, labels);
    for name in names {
        let candidates = || labels.all.iter().filter(|label| possible.has(label.id));
        let by_name = candidates().find(|label| label.name == *name);
        let by_exposed_name = candidates().find(|label| *label.exposed == **name);
        let cause = match (by_name, by_exposed_name) {
            (Some(one), Some(other)) if one.id != other.id => format!(
                "in the labels of {} it could also mean {:?}, which is renamed to it; give one of \
                 the two another name",
                family.name, other.name
            ),
            (Some(label), _) | (_, Some(label)) => {
                chosen.add(label.id);
                continue;
            }
            (None, None) => format!("{} can have only {:?}", family.name, labels.names(possible)),
        };
        return Err(BuildError::invalid("label name", name, cause));
    }
    Ok(chosen)
}

/// A counter's or a gauge's label set is one series and a histogram's some twenty, so they have more.
pub(super) fn budget(family: &Family, max_label_sets: usize) -> usize {
    match (family.subject, &family.kind) {
        (Subject::Fixed(_), _) => max_label_sets / 2,
        (Subject::Running, _) if family.labels.has(LabelId::METHOD) => {
            2 * MethodLabel::COUNT * max_label_sets
        }
        (Subject::Running, _) | (_, MetricType::Gauge) => 2 * max_label_sets,
        (_, MetricType::Counter) => 4 * max_label_sets,
        (_, MetricType::Histogram(_)) => max_label_sets,
    }
}
