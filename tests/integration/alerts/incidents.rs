//! Incidents and calm days, as the real layer records them, replayed through the shipped rules.
//! With `--nocapture`, each incident prints the minutes that it took to page.

#![cfg(feature = "axum")]

use std::{thread, time::Duration};

use super::{
    replay::*,
    replica::{Answer::*, *},
};
use crate::support::*;
use tower_meter::{
    Metrics, MetricsBuilder, Source,
    metrics::{counter, gauge, with_local_recorder},
};

const DOWN: &str = "HttpTargetDown";
const HANG: &str = "HttpRequestsHang";
const ERRORS: &str = "HttpErrorRatioHigh";
const REJECTED: &str = "HttpRequestsRejected";
const LATENCY: &str = "HttpLatencyHigh";
const STOPPED: &str = "HttpTrafficStopped";

const OK: Answer = Status(200);
const QUICK_STREAM: Answer = Stream(&[Act::Send("a")]);
const ENDLESS_STREAM: Answer = Stream(&[Act::Send("a"), Act::Hang]);
const SILENT_STREAM: Answer = Stream(&[Act::Hang]);

/// The minute of the last healthy scrape.
const ONSET: usize = 60;

fn labelled() -> MetricsBuilder {
    Metrics::builder().label("model", Source::handler()).label("tenant", Source::handler())
}

fn grpc() -> MetricsBuilder {
    Metrics::builder().grpc_status(true)
}

/// A healthy hour, in which each replica gets `traffic` each minute.
fn after_an_hour(
    builder: fn() -> MetricsBuilder,
    instances: &[&str],
    traffic: impl Fn(&mut Replica),
) -> Service {
    let mut service = Service::new(builder, instances);
    service.run(ONSET + 1, |service, _| service.replicas().for_each(&traffic));
    service
}

fn steady(replica: &mut Replica) {
    replica.send(100, "GET /r0", OK);
}

/// Default settings and [`steady`] traffic.
fn plain(instances: &[&str]) -> Service {
    after_an_hour(Metrics::builder, instances, steady)
}

/// The one alert that ever fires is this page. It fires within 15 minutes, says `summary` then, and
/// goes on to the end.
#[track_caller]
fn pages(service: &Service, name: &str, summary: &str) {
    let (fired, account) = service.replay(name, service.now().min(ONSET + 15));
    let [page] = &fired[..] else { panic!("not one alert: {fired:#?}") };
    assert!(page.name == name && page.labels.contains(r#"severity="page""#), "{page:?}");
    assert!((ONSET + 1..=ONSET + 15).contains(&page.first), "{page:?}");
    assert_eq!(page.minutes, service.now() + 1 - page.first, "it paused or ended: {page:?}");
    assert!(account.contains(&format!(r#"summary="app: {summary}""#)), "{account}");
    println!("{:>2} minutes: {summary}", page.first - ONSET);
}

/// These are all the alerts that ever fire.
#[track_caller]
fn raises(service: &Service, names: &[&str]) -> Vec<Fired> {
    let (fired, _) = service.replay("None", 0);
    assert_eq!(fired.iter().map(|alert| &alert.name).collect::<Vec<_>>(), names, "{fired:#?}");
    fired
}

mod hangs {
    use super::*;

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn requests_pile_up() {
        let mut service = plain(&["a"]);
        service.run(30, |service, _| _ = service.on("a").send(100, "GET /r0", Never));
        pages(&service, HANG, "hang, instance=a, route=/r0, state=waiting");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_pool_of_clients_is_stuck_for_hours() {
        let mut service = plain(&["a"]);
        service.on("a").send(8, "GET /r0", Never);
        service.run(120, |_, _| {});
        pages(&service, HANG, "hang, instance=a, route=/r0, state=waiting");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn one_request_in_a_hundred_never_ends() {
        let mut service = plain(&["a"]);
        service.run(20, |service, _| {
            service.on("a").send(99, "GET /r0", OK).send(1, "GET /r0", Never);
        });
        pages(&service, HANG, "hang, instance=a, route=/r0, state=waiting");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn every_client_gives_up_for_hours() {
        let mut service = plain(&["a"]);
        service.run(120, |service, _| _ = service.on("a").send(100, "GET /r0", Never).hang_up(100));
        pages(&service, HANG, "hang, instance=a, method=GET, route=/r0, status=499");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_timeout_ends_them() {
        for (status, name, symptom) in [(408, HANG, "hang"), (504, ERRORS, "errors")] {
            let mut service = plain(&["a"]);
            service.run(30, |service, _| _ = service.on("a").send(100, "GET /r0", Status(status)));
            let summary = format!("{symptom}, instance=a, method=GET, route=/r0, status={status}");
            pages(&service, name, &summary);
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn streams_never_send_a_byte() {
        for (leaving, place) in
            [(50, "method=GET, route=/r0, status=200"), (0, "route=/r0, state=waiting")]
        {
            let mut service = after_an_hour(Metrics::builder, &["a"], |replica| {
                replica.send(50, "GET /r0", QUICK_STREAM);
            });
            service.run(30, |service, _| {
                service.on("a").send(50, "GET /r0", SILENT_STREAM).hang_up(leaving);
            });
            pages(&service, HANG, &format!("hang, instance=a, {place}"));
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn one_small_signature_hangs() {
        let mut service = after_an_hour(Metrics::builder, &["a"], |replica| {
            replica.send(100, "GET /r0 signature=big", OK).send(2, "GET /r0 signature=small", OK);
        });
        service.run(30, |service, _| {
            let replica = service.on("a").send(100, "GET /r0 signature=big", OK);
            replica.send(2, "GET /r0 signature=small", Never).hang_up(2);
        });
        pages(
            &service,
            HANG,
            "hang, instance=a, method=GET, route=/r0, signature=small, status=499",
        );
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn handlers_hang_before_they_set_their_labels() {
        let mut service = after_an_hour(Metrics::builder, &["a"], |replica| {
            replica.send(50, "GET /r0 signature=s", OK);
        });
        service.run(30, |service, _| _ = service.on("a").send(50, "GET /r0", Never).hang_up(50));
        pages(&service, HANG, "hang, instance=a, method=GET, route=/r0, status=499");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn open_streams_stop_giving_tokens() {
        let mut service = after_an_hour(Metrics::builder, &["a"], |replica| {
            replica.send(10, "GET /r0", QUICK_STREAM).send(1, "GET /r0", Tokens(5));
        });
        service
            .run(30, |service, _| _ = service.on("a").send(10, "GET /r0", Tokens(0)).hang_up(10));
        pages(&service, HANG, "hang, instance=a, route=/r0, state=no tokens");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_new_replica_hangs_from_its_start() {
        let mut service = plain(&["a", "b"]);
        service.start("new");
        service.run(30, |service, _| {
            ["a", "b"].into_iter().for_each(|instance| steady(service.on(instance)));
            service.on("new").send(20, "GET /r0", Never).hang_up(20);
        });
        pages(&service, HANG, "hang, instance=new, method=GET, route=/r0, status=499");
    }
}

mod processes {
    use super::*;

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn the_only_one_is_down_for_hours() {
        let mut service = plain(&["a"]);
        service.kill("a");
        pages(service.run(150, |_, _| {}), DOWN, "down, instance=a, state=unreachable");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn one_of_three_is_down() {
        let mut service = plain(&["a", "b", "c"]);
        service.kill("b");
        service.run(30, |service, _| service.replicas().for_each(steady));
        pages(&service, DOWN, "down, instance=b, state=unreachable");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn all_vanish_from_discovery() {
        let mut service = plain(&["a", "b"]);
        service.remove("a");
        service.remove("b");
        pages(service.run(90, |_, _| {}), DOWN, "down, state=missing");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_crash_loop_with_or_without_failed_scrapes() {
        for scrapes_fail in [true, false] {
            let mut service = plain(&["a"]);
            service.run(40, |service, minute| {
                match minute % 3 {
                    0 if scrapes_fail => service.kill("a"),
                    1 => service.start("a"),
                    _ => {}
                }
                service.replicas().for_each(steady);
            });
            pages(&service, DOWN, "down, instance=a, state=restarting");
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn traffic_stops_while_health_checks_go_on() {
        let mut service = after_an_hour(Metrics::builder, &["a"], |replica| {
            replica.send(60, "GET /r0", OK).send(12, "GET /r1", OK);
        });
        service.run(120, |service, _| _ = service.on("a").send(12, "GET /r1", OK));
        pages(&service, STOPPED, "no traffic, route=/r0");
    }
}

mod errors {
    use super::*;

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn one_small_slice_fails() {
        for (slice, place) in [
            ("GET /r0 signature=s", "method=GET, route=/r0, signature=s"),
            ("GET /r0 model=m", "method=GET, model=m, route=/r0"),
            ("PUT /r0", "method=PUT, route=/r0"),
            ("GET /r1", "method=GET, route=/r1"),
        ] {
            let traffic = |replica: &mut Replica, answer| {
                replica.send(200, "GET /r0", OK).send(1, slice, answer);
            };
            let mut service = after_an_hour(labelled, &["a"], |replica| traffic(replica, OK));
            service.run(20, |service, _| traffic(service.on("a"), Status(500)));
            pages(&service, ERRORS, &format!("errors, instance=a, {place}, status=500"));
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_tenant_fails_thinly_across_routes_and_replicas() {
        let mut service = Service::new(labelled, &["a", "b"]);
        service.run(ONSET + 21, |service, minute| {
            let answer = if minute > ONSET { Status(500) } else { OK };
            for replica in service.replicas() {
                let request = format!("GET /r{} tenant=t", minute % 10);
                replica.send(200, "GET /r0", OK).send(1, &request, answer);
            }
        });
        pages(
            &service,
            ERRORS,
            "errors on 5 routes on 2 replicas, method=GET, status=500, tenant=t",
        );
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn one_replica_that_gets_little_traffic_fails() {
        let mut service = plain(&["a", "b", "c"]);
        service.run(30, |service, _| {
            ["a", "b"].into_iter().for_each(|instance| steady(service.on(instance)));
            service.on("c").send(2, "GET /r0", Status(503));
        });
        pages(&service, ERRORS, "errors, instance=c, method=GET, route=/r0, status=503");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn fifty_quiet_routes_fail_or_hang() {
        for (answer, leaving, name, summary) in [
            (Status(500), 0, ERRORS, "errors on 50 routes, instance=a, method=GET, status=500"),
            (Never, 250, HANG, "hang on 50 routes, instance=a, method=GET, status=499"),
        ] {
            let traffic = |replica: &mut Replica, answer| {
                (0..50).for_each(|n| _ = replica.send(5, &format!("GET /r{n}"), answer));
            };
            let mut service = after_an_hour(Metrics::builder, &["a"], |app| traffic(app, OK));
            service.run(30, |service, _| {
                traffic(service.on("a"), answer);
                service.on("a").hang_up(leaving);
            });
            pages(&service, name, summary);
        }
    }

    /// No series ever grows, so `rate()` is zero throughout.
    #[test]
    #[ignore = "needs promtool on PATH"]
    fn every_error_is_the_first_of_its_series() {
        let mut service = plain(&["a"]);
        service.run(20, |service, minute| {
            steady(service.on("a"));
            service.on("a").send(3, &format!("GET /r{}", minute + 1), Status(500));
        });
        pages(&service, ERRORS, "errors on 5 routes, instance=a, method=GET, status=500");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn failures_among_a_hundred_times_as_many_rejections() {
        for (builder, [good, bad, rejected], place) in [
            (
                Metrics::builder as fn() -> _,
                [OK, Status(500), Status(401)],
                "instance=a, method=POST, route=/r0, status=500",
            ),
            (
                grpc,
                [Grpc("0"), Grpc("13"), Grpc("16")],
                "grpc_status=13, instance=a, method=POST, route=/r0, status=200",
            ),
        ] {
            let mut service =
                after_an_hour(builder, &["a"], |replica| _ = replica.send(15, "POST /r0", good));
            service.run(15, |service, _| {
                let replica = service.on("a").send(12, "POST /r0", good);
                replica.send(3, "POST /r0", bad).send(1500, "POST /r0", rejected);
            });
            pages(&service, ERRORS, &format!("errors, {place}"));
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn streams_break_after_their_200() {
        let mut service = plain(&["a"]);
        service.run(20, |service, _| {
            let broken = Stream(&[Act::Send("a"), Act::Fail]);
            service.on("a").send(80, "GET /r0", OK).send(20, "GET /r0", broken);
        });
        pages(&service, ERRORS, "errors, instance=a, method=GET, route=/r0, status=200");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn every_caller_is_rejected() {
        let mut service = plain(&["a"]);
        service.run(90, |service, _| _ = service.on("a").send(100, "GET /r0", Status(401)));
        pages(&service, REJECTED, "rejections, instance=a, method=GET, route=/r0, status=401");
    }
}

mod budget {
    use super::*;

    fn fail(service: &mut Service, count: usize) {
        service.on("a").send(100 - count, "GET /r0", OK).send(count, "GET /r0", Status(500));
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_steady_four_percent_pages() {
        let mut service = plain(&["a"]);
        service.run(120, |service, _| fail(service, 4));
        pages(&service, ERRORS, "errors, instance=a, method=GET, route=/r0, status=500");
    }

    /// The hour's window fills at 43 minutes for 2%, and the six hours' at 216 for 1%.
    #[test]
    #[ignore = "needs promtool on PATH"]
    fn slower_burns_page_when_their_long_window_fills() {
        for (percent, expected, names) in
            [(2, 43..58, &[ERRORS][..]), (1, 216..231, &["HttpErrorBudgetBurning", ERRORS])]
        {
            let mut service = Service::new(Metrics::builder, &["a"]);
            service.run(360, |service, _| fail(service, 0));
            service.run(expected.end, |service, _| fail(service, percent));
            let page = raises(&service, names).pop().unwrap();
            assert!(expected.contains(&(page.first - 360)), "{page:?}");
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_third_of_a_percent_is_a_ticket() {
        let mut service = plain(&["a"]);
        service.run(150, |service, minute| fail(service, usize::from(minute % 3 == 0)));
        let ticket = &raises(&service, &["HttpErrorBudgetBurning"])[0];
        assert!(ticket.labels.contains(r#"severity="ticket""#), "{ticket:?}");
    }
}

mod labels {
    use super::*;

    fn small() -> MetricsBuilder {
        Metrics::builder().max_label_sets(40).allow("signature", (0..200).map(|n| n.to_string()))
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn declared_traffic_that_does_not_fit_is_a_ticket_and_junk_is_not() {
        for (prefix, names) in [("", &["HttpLabelsLost"][..]), ("junk", &[])] {
            let mut service = Service::new(small, &["a"]);
            service.run(30, |service, minute| {
                steady(service.on("a"));
                for n in (0..200).filter(|_| minute == 5) {
                    let request = format!("GET /r0 signature={prefix}{n}");
                    service.on("a").send(1, &request, OK).send(1, &request, Status(400));
                }
            });
            raises(&service, names);
        }
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_refused_metric_is_a_ticket() {
        let mut service = Service::new(Metrics::builder, &["a"]);
        with_local_recorder(&service.on("a").metrics.recorder(), || {
            counter!("jobs").increment(1);
            gauge!("jobs").set(1);
        });
        raises(service.run(5, |_, _| {}), &["HttpAppMetricsRefused"]);
    }
}

mod one_page {
    use super::*;

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn an_incident_with_many_symptoms_pages_once_and_ends() {
        let mut service = plain(&["a", "b"]);
        service.run(30, |service, minute| {
            if minute == 18 {
                service.kill("b");
            }
            for replica in service.replicas() {
                replica.send(30, "GET /r0", Status(504)).send(70, "GET /r0", Never).hang_up(50);
            }
        });
        service.start("a");
        service.start("b");
        service.run(90, |service, _| service.replicas().for_each(steady));
        let page = &raises(&service, &[ERRORS])[0];
        assert!((ONSET + 30..=ONSET + 45).contains(&page.last), "{page:?}");
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_standing_page_does_not_hide_the_next_incident() {
        let mut service = plain(&["a"]);
        service.run(55, |service, minute| {
            let answer = if minute < 40 { OK } else { Status(500) };
            service.on("a").send(5, "GET /r1", Status(500)).send(100, "GET /r0", answer);
        });
        let second = &raises(&service, &[ERRORS, "HttpIncidentSpreading"])[1];
        assert!(second.first > ONSET + 40, "{second:?}");
        let (_, account) = service.replay(&second.name, second.first);
        assert!(account.contains(r#"summary="app: new trouble, /r0""#), "{account}");
    }
}

/// The layer's clock is real, so these wait for real, side by side.
#[test]
#[ignore = "needs promtool on PATH"]
fn durations() {
    thread::scope(|scope| {
        scope.spawn(plain_responses_are_slow_beside_quick_streams);
        scope.spawn(plain_responses_are_slow_beside_as_many_streams);
        scope.spawn(streams_start_late);
        scope.spawn(a_fifth_of_the_clients_give_up);
        scope.spawn(one_model_is_slow_on_custom_buckets);
        scope.spawn(one_signature_times_out_with_an_odd_status);
        scope.spawn(long_streams_and_stalled_uploads_raise_nothing);
        scope.spawn(impatient_clients_are_a_ticket_in_either_spelling);
    });
}

fn plain_responses_are_slow_beside_quick_streams() {
    let traffic = |replica: &mut Replica, answer| {
        replica.send(57, "GET /r0", answer).send(3, "GET /r0", QUICK_STREAM);
    };
    let mut service = after_an_hour(Metrics::builder, &["a"], |replica| traffic(replica, OK));
    service.run(12, |service, _| traffic(service.on("a"), After(4000, 200)));
    pages(&service, LATENCY, "latency, instance=a, method=GET, route=/r0, status=200");
}

fn plain_responses_are_slow_beside_as_many_streams() {
    let traffic = |replica: &mut Replica, answer| {
        replica.send(80, "GET /r0", answer).send(100, "GET /r0", QUICK_STREAM);
    };
    let mut service = after_an_hour(Metrics::builder, &["a"], |replica| traffic(replica, OK));
    // At this rate and duration, a scrape finds four of them in flight.
    service.on("a").send(4, "GET /r0", Never);
    service.run(14, |service, _| traffic(service.on("a"), After(3000, 200)));
    pages(&service, LATENCY, "latency, instance=a, method=GET, route=/r0, status=200");
}

fn streams_start_late() {
    let mut service = plain(&["a"]);
    service.run(12, |service, _| {
        service.on("a").send(80, "GET /r0", QUICK_STREAM).send(20, "GET /r0", Paced(2600, 2600));
    });
    pages(&service, LATENCY, "latency, instance=a, method=GET, route=/r0, status=200");
}

fn one_model_is_slow_on_custom_buckets() {
    let traffic = |replica: &mut Replica, answer| {
        replica.send(300, "GET /r0", OK).send(2, "GET /r0 model=m", answer);
    };
    let builder = || labelled().buckets([0.1, 1.0, 3.0, 10.0]);
    let mut service = after_an_hour(builder, &["a"], |replica| traffic(replica, OK));
    service.run(13, |service, _| traffic(service.on("a"), After(3100, 200)));
    service.decimal_bounds = true;
    pages(&service, LATENCY, "latency, instance=a, method=GET, model=m, route=/r0, status=200");
}

/// So many clients wait for over a second, and leave.
fn abandon(replica: &mut Replica, count: usize) -> &mut Replica {
    replica.send(count, "GET /r0", Never);
    thread::sleep(Duration::from_millis(1100));
    replica.hang_up(count)
}

fn a_fifth_of_the_clients_give_up() {
    let mut service = plain(&["a"]);
    service.run(25, |service, _| _ = abandon(service.on("a"), 20).send(80, "GET /r0", OK));
    pages(&service, HANG, "hang, instance=a, method=GET, route=/r0, status=499");
}

fn one_signature_times_out_with_an_odd_status() {
    let traffic = |replica: &mut Replica, answer| {
        replica.send(200, "GET /r0", OK).send(5, "GET /r0 signature=s", answer);
    };
    let mut service = after_an_hour(Metrics::builder, &["a"], |replica| traffic(replica, OK));
    service.run(13, |service, _| traffic(service.on("a"), After(2600, 429)));
    pages(&service, HANG, "hang, instance=a, method=GET, route=/r0, signature=s, status=429");
}

fn long_streams_and_stalled_uploads_raise_nothing() {
    let mut service = plain(&["a"]);
    // Each scrape finds some streams under way, and some requests waiting.
    service.on("a").send(2, "GET /r0", ENDLESS_STREAM).send(2, "GET /r0", Never);
    service.run(15, |service, _| {
        steady(service.on("a"));
        service.on("a").send(50, "GET /r0", Paced(0, 2600)).send(500, "POST /r0", After(2600, 408));
    });
    raises(&service, &[]);
}

fn impatient_clients_are_a_ticket_in_either_spelling() {
    let mut service = plain(&["a"]);
    service.run(22, |service, _| steady(abandon(service.on("a"), 50)));
    raises(&service, &["HttpCancellationsHigh"]);
    service.decimal_bounds = true;
    raises(&service, &["HttpCancellationsHigh"]);
}

mod calm {
    use super::*;

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_scan_of_a_service_whose_traffic_varies() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut service = Service::new(Metrics::builder, &["a"]);
        service.run(ONSET + 50, |service, minute| {
            let replica = service.on("a");
            for _ in 0..rng.usize(30..70) {
                replica.send(1, &format!("GET /r{}", rng.usize(..10)), OK);
            }
            for n in (0..12).filter(|_| (ONSET..ONSET + 30).contains(&minute)) {
                replica
                    .send(20, &format!("GET /{minute}/{n}.php"), OK)
                    .send(10, &format!("GET /r{n} signature=junk{minute}"), Status(400))
                    .send(10, &format!("GET /r{n}"), Status(401))
                    .send(10, &format!("PROPFIND /r{n}"), Status(501))
                    .send(10, &format!("GET /r{n}"), Never)
                    .hang_up(10);
            }
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_scanner_hangs_up_while_traffic_ebbs() {
        let mut service = plain(&["a"]);
        service.run(40, |service, minute| {
            service
                .on("a")
                .send(85 - minute / 2, "GET /r0", OK)
                .send(30, "GET /r0", Never)
                .hang_up(30);
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_restart_with_a_minute_of_503s() {
        let mut service = plain(&["a"]);
        service.run(90, |service, minute| {
            match minute {
                0 => _ = service.on("a").send(30, "GET /r0", Status(503)),
                1 => service.kill("a"),
                3 => service.start("a"),
                _ => {}
            }
            service.replicas().for_each(steady);
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_rolling_deployment_and_a_scale_down() {
        let mut service = plain(&["a", "b", "c"]);
        service.run(60, |service, minute| {
            match minute {
                0 => service.start("d"),
                1 => service.kill("a"),
                3 => service.remove("a"),
                4 => service.remove("b"),
                20 => service.remove("c"),
                _ => {}
            }
            service.replicas().for_each(steady);
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn an_endless_stream_fills_up_and_its_clients_close_their_tabs() {
        let mut service = plain(&["a"]);
        service.run(60, |service, minute| {
            steady(service.on("a"));
            let leaving = if minute < 20 { 0 } else { 25 };
            service.on("a").send(20, "GET /r1", ENDLESS_STREAM).hang_up(leaving);
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn traffic_ebbs_on_a_route_whose_clients_often_cancel() {
        let mut service = Service::new(Metrics::builder, &["a"]);
        service.run(ONSET + 60, |service, minute| {
            let count = if minute < ONSET { 40 } else { 10 };
            service
                .on("a")
                .send(2 * count, "GET /r0", OK)
                .send(count, "GET /r0", Never)
                .hang_up(count);
        });
        raises(&service, &[]);
    }

    #[test]
    #[ignore = "needs promtool on PATH"]
    fn a_batch_ends_and_a_stray_request_fails_or_sticks() {
        let mut service = plain(&["a"]);
        service.run(150, |service, minute| {
            steady(service.on("a"));
            service.on("a").send(if minute < 15 { 500 } else { 0 }, "GET /r1", OK);
            if minute % 20 == 0 {
                service.on("a").send(1, "GET /r2", Status(500)).send(1, "GET /r3", Never);
            }
        });
        raises(&service, &[]);
    }

    /// The other target has the layer's series but for the one that marks a target as ours.
    #[test]
    #[ignore = "needs promtool on PATH"]
    fn another_exporter_fails_hangs_and_dies() {
        for job in ["other", "app"] {
            let mut other = Replica::start(Metrics::builder());
            let mut service = plain(&["a"]);
            service.run(50, |service, minute| {
                steady(service.on("a"));
                other.send(50, "GET /r0", Status(500)).send(10, "GET /r0", Never);
                let scrape = other.scrape();
                let lines = scrape.lines().filter(|line| line.starts_with("http_request"));
                // Without the finite buckets' counts, every request seems to have been slow.
                let slow = lines.map(|line| match line.rsplit_once(' ') {
                    Some((series, _)) if series.contains("le=") && !series.contains("+Inf") => {
                        format!("{series} 0\n")
                    }
                    _ => format!("{line}\n"),
                });
                service.ingest(job, "other", (minute < 30).then(|| slow.collect()));
            });
            raises(&service, &[]);
        }
    }
}
