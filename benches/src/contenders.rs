//! The layers under test, each at its defaults and really recording.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{MatchedPath, Request},
    middleware::{self, Next},
    response::Response,
};
use axum_prometheus::{PrometheusMetricLayer, utils::SECONDS_DURATION_BUCKETS};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use opentelemetry::metrics::MeterProvider;
use tower::layer::layer_fn;
use tower_meter::{DEFAULT_BUCKETS, Metrics, MetricsBuilder};

use crate::{
    floor::{Counts, Floor},
    otel,
};

/// What a layer's duration histogram holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recorded {
    pub requests: u64,
    pub seconds: f64,
    pub label_sets: usize,
}

impl Recorded {
    fn parse(scrape: &str) -> Self {
        let values = |suffix: &str| {
            let names =
                ["request", "requests"].map(|stem| format!("{stem}_duration_seconds_{suffix}"));
            let lines = scrape.lines().filter(|line| names.iter().any(|name| line.contains(name)));
            lines
                .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
                .collect::<Vec<f64>>()
        };
        let counts = values("count");
        Self {
            requests: counts.iter().sum::<f64>() as u64,
            seconds: values("sum").iter().sum(),
            label_sets: counts.len(),
        }
    }
}

type Reader = Box<dyn Fn() -> Recorded + Send + Sync>;

pub struct Contender {
    pub name: &'static str,
    pub router: Router,
    /// A `metrics` 0.24 recorder. Each peer has its own, set for the thread that calls it.
    recorder: Option<Arc<PrometheusRecorder>>,
    read: Option<Reader>,
    threads: Vec<String>,
}

pub const PEERS: [fn(Router) -> Contender; 4] = [
    Contender::axum_otel_metrics,
    Contender::axum_prometheus,
    Contender::axum_metrics,
    Contender::from_fn,
];

impl Contender {
    fn new(name: &'static str, build: impl FnOnce() -> (Router, Option<Reader>)) -> Self {
        let before = thread_ids();
        let (router, read) = build();
        let threads: Vec<_> = thread_ids().difference(&before).cloned().collect();
        // As `axum::serve` does, or axum would apply the layers anew for every request.
        Self { name, router: router.with_state(()), recorder: None, read, threads }
    }

    pub fn bare(app: Router) -> Self {
        Self::new("no layer", || (app, None))
    }

    pub fn pass_through(app: Router) -> Self {
        Self::new("pass-through", || (app.layer(tower::layer::util::Identity::new()), None))
    }

    pub fn floor(app: Router) -> Self {
        Self::new("the floor", || {
            let counts = Arc::<Counts>::default();
            let shared = Arc::clone(&counts);
            let layer = layer_fn(move |inner| Floor(inner, Arc::clone(&shared)));
            let read = move || Recorded { requests: counts.requests(), ..Recorded::default() };
            (app.layer(layer), Some(Box::new(read)))
        })
    }

    /// The layer for outbound calls, with the router in the place of a client.
    pub fn tower_meter_client(app: Router, templates: impl Iterator<Item = String>) -> Self {
        Self::new("tower-meter", || {
            let metrics = Metrics::builder().build().unwrap();
            let layer = metrics.client_layer("upstream", templates).unwrap();
            (app.layer(layer), Some(Box::new(move || Recorded::parse(&metrics.render()))))
        })
    }

    pub fn tower_meter(app: Router) -> Self {
        Self::tower_meter_with(app, Metrics::builder())
    }

    pub fn tower_meter_with(app: Router, builder: MetricsBuilder) -> Self {
        Self::new("tower-meter", || {
            let metrics = builder.build().unwrap();
            (app.layer(metrics.layer()), Some(Box::new(move || Recorded::parse(&metrics.render()))))
        })
    }

    /// Recording into an exporter of the app's.
    pub fn tower_meter_foreign(app: Router) -> Self {
        use tower_meter::metrics_exporter_prometheus::PrometheusBuilder;

        Self::new("tower-meter", || {
            let exporter = PrometheusBuilder::new().set_buckets(DEFAULT_BUCKETS).unwrap();
            let recorder = exporter.build_recorder();
            let handle = Arc::new(recorder.handle());
            keep_up(Arc::downgrade(&handle), |handle| handle.run_upkeep());
            let meter = Metrics::builder().build_with_recorder(recorder).unwrap();
            (app.layer(meter.layer()), Some(Box::new(move || Recorded::parse(&handle.render()))))
        })
    }

    /// Recording into an SDK like the one that axum-otel-metrics has.
    pub fn tower_meter_otel(app: Router, builder: MetricsBuilder) -> Self {
        Self::new("tower-meter", || {
            let (provider, read) = otel::provider();
            let meter = builder.build_with_opentelemetry(&provider.meter("app")).unwrap();
            (app.layer(meter.layer()), Some(Box::new(read)))
        })
    }

    pub fn axum_otel_metrics(app: Router) -> Self {
        Self::new("axum-otel-metrics", || {
            let (provider, read) = otel::provider();
            let builder = axum_otel_metrics::HttpMetricsLayerBuilder::new().with_provider(provider);
            (app.layer(builder.build()), Some(Box::new(read)))
        })
    }

    fn axum_prometheus(app: Router) -> Self {
        Self::with_exporter("axum-prometheus", app.layer(PrometheusMetricLayer::new()))
    }

    fn axum_metrics(app: Router) -> Self {
        Self::with_exporter("axum-metrics", app.layer(axum_metrics::MetricLayer::default()))
    }

    fn from_fn(app: Router) -> Self {
        Self::with_exporter("middleware::from_fn", app.layer(middleware::from_fn(typical)))
    }

    fn with_exporter(name: &'static str, router: Router) -> Self {
        let builder = PrometheusBuilder::new().set_buckets(SECONDS_DURATION_BUCKETS).unwrap();
        let recorder = Arc::new(builder.build_recorder());
        let contender = Self::new(name, || {
            keep_up(Arc::downgrade(&recorder), |recorder| recorder.handle().run_upkeep());
            let read = Arc::clone(&recorder);
            (router, Some(Box::new(move || Recorded::parse(&read.handle().render()))))
        });
        Self { recorder: Some(recorder), ..contender }
    }

    /// Runs `work` with this contender's recorder in place.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.recorder {
            Some(recorder) => metrics::with_local_recorder(&**recorder, work),
            None => work(),
        }
    }

    /// `None` for a layer that records nothing.
    pub fn recorded(&self) -> Option<Recorded> {
        self.read.as_ref().map(|read| read())
    }

    /// The processor time of its upkeep threads so far, in nanoseconds.
    pub fn background_time(&self) -> f64 {
        let time = |id: &String| {
            let stat = fs::read_to_string(format!("/proc/self/task/{id}/schedstat")).unwrap();
            stat.split(' ').next().unwrap().parse::<f64>().unwrap()
        };
        self.threads.iter().map(time).sum()
    }
}

/// Runs an exporter's upkeep at its default interval, for as long as it lives.
fn keep_up<T: Send + Sync + 'static>(exporter: Weak<T>, upkeep: fn(&T)) {
    thread::spawn(move || {
        while exporter.upgrade().inspect(|exporter| upkeep(exporter)).is_some() {
            thread::sleep(Duration::from_secs(5));
        }
    });
}

fn thread_ids() -> BTreeSet<String> {
    let tasks = fs::read_dir("/proc/self/task").expect("the benchmarks need Linux");
    tasks.map(|task| task.unwrap().file_name().into_string().unwrap()).collect()
}

/// What people write by hand: a count and a histogram, by the matched route or else the path.
async fn typical(request: Request, next: Next) -> Response {
    let began = Instant::now();
    let matched = request.extensions().get();
    let route = matched.map_or(request.uri().path(), MatchedPath::as_str).to_owned();
    let method = request.method().to_string();
    let response = next.run(request).await;
    let status = response.status().as_str().to_owned();
    let labels = [("method", method), ("route", route), ("status", status)];
    metrics::counter!("requests_total", &labels).increment(1);
    metrics::histogram!("request_duration_seconds", &labels).record(began.elapsed());
    response
}
