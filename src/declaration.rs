//! Which series `Meter::declare_series` starts at zero.

use crate::{
    admission::{FixedLabels, Stage},
    labels::{Outcome, Reason},
    objective::Waited,
    request::{Ending, Marks},
    schema::{FamilyId, Schema},
};

/// The families that only a 2xx stream has samples for, and that show before its end.
const OF_TOKENS: [FamilyId; 4] = [
    FamilyId::FIRST_TOKEN,
    FamilyId::BETWEEN_TOKENS,
    FamilyId::OUTPUT_TOKENS,
    FamilyId::INPUT_TOKENS,
];

/// Each family that a request which ends with these labels may write to, with its labels there.
pub(crate) fn rows(
    schema: &Schema,
    route: &str,
    ended: FixedLabels,
) -> Vec<(FamilyId, FixedLabels)> {
    let status = ended.status.unwrap_or_default();
    let on_time =
        Ending { labels: ended, stage: Stage::Succeeded, first_byte: None, bytes_sent: Some(0) };
    let objective = schema.objectives.of(route.as_bytes());
    let outcome = objective.map(|_| on_time.outcome(Marks::default(), Waited::default()));
    let ended = FixedLabels { outcome, ..ended };

    let mut families = vec![
        FamilyId::DURATION,
        FamilyId::REQUESTS,
        FamilyId::REQUEST_SIZE,
        FamilyId::RESPONSE_SIZE,
    ];
    families.extend(schema.measures().iter().map(|measure| measure.id));
    let mut rows = Vec::from_iter(families.into_iter().map(|family| (family, ended)));
    for reason in Reason::INCOMPLETE {
        rows.push((FamilyId::INCOMPLETE, FixedLabels { reason: Some(reason), ..ended }));
    }
    for outcome in
        ended.outcome.into_iter().flat_map(|usual| [usual, Outcome::Failed, Outcome::Slow])
    {
        rows.push((FamilyId::OUTCOMES, FixedLabels { outcome: Some(outcome), ..ended }));
    }
    if status.is_success() {
        let streaming =
            FixedLabels { status: ended.status, method: ended.method, ..FixedLabels::default() };
        let is_llm = schema.llm_routes.iter().any(|llm| llm == route);
        let tokens =
            OF_TOKENS.into_iter().filter(|family| is_llm || *family != FamilyId::INPUT_TOKENS);
        rows.extend(tokens.map(|family| (family, streaming)));
        rows.push((FamilyId::FIRST_BYTE, ended));
        rows.extend(is_llm.then_some((FamilyId::TIME_PER_TOKEN, ended)));
    }
    rows.retain(|(family, _)| schema.enabled.has(*family));
    rows
}
