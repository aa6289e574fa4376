//! What ties the simulated fleets, the rules and the dashboard to the real layer.

use std::{collections::BTreeMap, future::pending, time::Duration};

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use tower_meter::{Metrics, Objective, names};

use super::{replica::*, shipped};
use crate::support::{Labels, build, call, on_paused_clock, samples_of};

#[test]
fn a_simulated_replica_exposes_what_a_real_one_does() {
    let soon = Duration::from_millis(1);
    let metrics = Metrics::builder()
        .objective(Objective::new().within(Duration::from_secs(60), 0.99))
        .objective(Objective::new().within(soon, 0.99).stalled_after(soon).on_routes(["/late"]));
    let status = async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap();
    let app = Router::new()
        .route("/{code}", get(status))
        .route("/late", get(pending::<()>))
        .route("/never", get(pending::<()>));
    let (metrics, app) = build(metrics, app);
    let real = on_paused_clock(async {
        for line in ["GET /200", "GET /500", "GET /401", "GET /no/route", "GET /late", "GET /never"]
        {
            let _ = timeout(Duration::from_millis(150), app.clone().oneshot(call(line).0)).await;
        }
        let mut open = app.oneshot(call("GET /late").0).boxed();
        assert!((&mut open).now_or_never().is_none());
        sleep(10 * soon).await;
        metrics.render()
    });

    let mut replica = Replica::start(Budgets::DEFAULT);
    replica.send(1, "/{code}", GOOD).send(1, "/{code}", FAILED).send(1, "/{code}", REJECTED);
    replica.send(1, "_UNMATCHED", REJECTED).send(1, "/late", SLOW).send(1, "/never", ABANDONED);
    let scrape = replica.hold(1, "/late", FOREVER, SLOW).end_minute(&[60]).remove(0);

    let simulated = scrape.into_iter().map(|((name, labels), value)| {
        let pairs = labels.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        (name, Labels::from_iter(pairs.map(|(label, value)| (label.into(), value.into()))), value)
    });
    assert_eq!(comparable(simulated), comparable(samples_of(&real)));
}

/// The samples that a simulated replica has too. Of a time or a limit, only whether it is zero.
fn comparable(
    samples: impl Iterator<Item = (String, Labels, f64)>,
) -> BTreeMap<(String, Labels), f64> {
    let kept = samples.filter_map(|(name, labels, value)| match name.as_str() {
        names::OUTCOMES | names::STALLED | names::BUDGET_RATIO => Some(((name, labels), value)),
        names::LONGEST_WAIT | names::LABEL_SETS_LIMIT => {
            Some(((name, labels), f64::from(value > 0.0)))
        }
        _ => None,
    });
    kept.collect()
}

/// The test of OTLP in Prometheus 3 finds data under these names.
const OF_OPENTELEMETRY: [&str; 3] = ["http_server_", "http_client_active_requests", "http_route"];

/// A misspelt name would give no error, only an alert that never fires.
#[test]
fn each_metric_that_is_read_is_the_layers_or_a_rules() {
    let (whole_scrape, rules) = (include_str!("../scrapes/whole.txt"), shipped("rules.yml"));
    let text = format!("{rules}{}", shipped("dashboard.json").replace("\\n", " "));
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':') {
        if word.contains(":http_") {
            let name = word.trim_end_matches(':');
            assert!(rules.contains(&format!("- record: {name}\n")), "no rule records {name}");
        } else if word.starts_with("http_")
            && !OF_OPENTELEMETRY.iter().any(|it| word.starts_with(it))
        {
            let family = word.trim_end_matches("_bucket");
            assert!(whole_scrape.contains(&format!("# TYPE {family} ")), "no family {family}");
        }
    }
}
