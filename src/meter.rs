//! The app's handle on the layer's series, wherever they go.

use std::{fmt, sync::Arc};

use http::{Method, StatusCode};
use metrics::{Label, LabelSet};

#[cfg(feature = "templates")]
use crate::client::ClientLayer;
use crate::{
    admission::FixedLabels,
    error::BuildError,
    request::{Facts, MeterCore, MeterRefs, Protocol, Setup, Stop, decide},
    schema::{
        FamilyId, GrpcStatus, LabelId, MethodLabel, MetricType, Outcome, Pair, Reason, Schema,
        Subject, UNMATCHED, Use,
    },
    server::MetricsLayer,
    source::{LabelReader, RawLabels, check_declared, route::check_template},
    store::{Foreign, Store},
    util::{
        Worker,
        clock::{self, Seconds},
    },
    wire::FinishReason,
};

/// The layer and its label sets, whichever recorder they write to. Clones share them.
///
/// You get one from [`build_with_recorder`](crate::MetricsBuilder::build_with_recorder),
/// [`build_with_global_recorder`](crate::MetricsBuilder::build_with_global_recorder) or
/// [`build_with_opentelemetry`](crate::manual::opentelemetry). A
/// [`Metrics`](crate::Metrics) is a meter with an endpoint, and has all these methods too.
///
/// A meter has a thread for upkeep, and an endpoint has one for scrapes. They need no async runtime,
/// and end when the last clone, layer, endpoint and request is dropped.
///
/// ```
/// use tower_meter::{Metrics, Source, metrics::gauge};
///
/// let meter = Metrics::builder().label("model", Source::handler()).build_with_global_recorder()?;
///
/// // When a model has loaded:
/// meter.allow("model", ["resnet"])?;
/// gauge!("model_load_seconds", meter.labels(&[("model", "resnet")])?).set(1.5);
///
/// // When it is unloaded:
/// meter.retire("model", ["resnet"])?;
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Meter {
    refs: MeterRefs,
}

/// Where a meter's series go.
pub(crate) enum Destination {
    /// To a scrape, beside the app's own metrics. The meter's thread keeps those up too.
    Endpoint {
        /// How long one of the app's series may be idle.
        app_idle: Option<Seconds>,
        app_upkeep: Box<dyn Fn() + Send>,
    },
    Foreign(Foreign),
}

impl Meter {
    pub(crate) fn start(
        schema: Arc<Schema>,
        reader: LabelReader,
        Setup { features, gauges, .. }: Setup,
        to: Destination,
    ) -> Result<Self, BuildError> {
        // The first reading calibrates the clock, which no request should wait for.
        clock::now();
        let (app_idle, app_upkeep, foreign) = match to {
            Destination::Endpoint { app_idle, app_upkeep } => (app_idle, Some(app_upkeep), None),
            Destination::Foreign(foreign) => (None, None, Some(foreign)),
        };
        // Upkeep has to run often enough to notice each of these times pass. An endpoint's own scrapes
        // set the features' gauges.
        let of_gauges = gauges.iter().filter_map(|gauges| gauges.resolution()).reduce(f64::min);
        let idle = [schema.limits.idle, app_idle, of_gauges.filter(|_| foreign.is_some())];
        let store = Store::new(Arc::clone(&schema), gauges, foreign);
        let (worker, thread) = Worker::new();
        let shared = Arc::new(MeterCore::new(Arc::clone(&schema), reader, store, features, worker));
        let weak = Arc::downgrade(&shared);
        let upkeep = move || {
            if let Some(shared) = weak.upgrade() {
                shared.store.upkeep();
            }
            if let Some(app_upkeep) = &app_upkeep {
                app_upkeep();
            }
        };
        let warn = move || {
            let warning = "upkeep panicked, and is tried again every few seconds; if the panic's \
                           message points to the app's recorder, keep that from panicking";
            schema.warnings.once(warning, warning);
        };
        thread.run(idle.into_iter().flatten().reduce(f64::min), upkeep, warn)?;
        Ok(Self { refs: MeterRefs::new(&shared) })
    }

    pub(crate) fn shared(&self) -> &MeterCore {
        self.refs.current()
    }

    /// The layer that measures requests. All the layers of one meter share its series and limits.
    pub fn layer(&self) -> MetricsLayer {
        MetricsLayer { refs: self.refs.clone() }
    }

    /// The layer that measures the outbound calls of an HTTP client, under the label `client`. A
    /// call's `route` is the one of `templates` that its path matches, or `_UNMATCHED`. For gRPC, use
    /// [`grpc_client_layer`](Self::grpc_client_layer).
    ///
    /// Each call has an [`outcome`](crate::manual::metrics#how-a-request-went). One that was cut
    /// short has a `reason` too: `timeout`, `connect`, `cancelled` or `error`. An `Err`, in
    /// place of a response or in its body, has `status="_ERROR"`, and a call that is dropped before
    /// its response has 499.
    ///
    /// ```
    /// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// use tower::Layer;
    ///
    /// # let metrics = tower_meter::Metrics::builder().build()?;
    /// let client = Client::builder(TokioExecutor::new()).build_http::<String>();
    /// let billing = metrics.client_layer("billing", ["/v1/invoices/{id}"])?.layer(client);
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name or a template is invalid, or the app has given the name of one of the
    /// calls' metrics or labels to something else.
    #[cfg(feature = "templates")]
    pub fn client_layer(
        &self,
        client: &str,
        templates: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<ClientLayer, BuildError> {
        ClientLayer::new(self.refs.clone(), client, &Vec::from_iter(templates))
    }

    /// [`client_layer`](Self::client_layer) for a gRPC client, whose routes are the methods that it
    /// calls.
    ///
    /// ```
    /// use tonic::transport::Channel;
    /// use tonic_health::pb::health_client::HealthClient;
    /// use tower::Layer;
    /// use tower_meter::{BuildError, Meter};
    ///
    /// fn connect(meter: &Meter, channel: Channel) -> Result<(), BuildError> {
    ///     let client = HealthClient::new(meter.grpc_client_layer("health")?.layer(channel));
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for `client_layer`, or if [`grpc_routes`](crate::MetricsBuilder::grpc_routes) is off.
    #[cfg(feature = "templates")]
    pub fn grpc_client_layer(&self, client: &str) -> Result<ClientLayer, BuildError> {
        if !self.shared().reader.grpc_routes {
            let cause = "`grpc_routes` is off, so list its methods with `client_layer`";
            return Err(BuildError::invalid("gRPC client", client, cause));
        }
        self.client_layer(client, std::iter::empty::<&str>())
    }

    /// Declares values at run time, as [`MetricsBuilder::allow`](crate::MetricsBuilder::allow)
    /// does, or brings retired ones back. They are kept until you [`retire`](Self::retire) them, so
    /// do not pass what a client sent.
    ///
    /// # Errors
    ///
    /// If the label is not a dynamic one, `route` or `method`, or a value is too long or holds a
    /// control character. None is declared then.
    pub fn allow(
        &self,
        label: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), BuildError> {
        let MeterCore { schema, store, .. } = self.shared();
        let values = Vec::from_iter(values);
        let texts =
            Vec::from_iter(values.iter().map(AsRef::as_ref).filter(|text| !text.is_empty()));
        if schema.labels.find(label) == Some(LabelId::METHOD) {
            return schema.methods.declare(&texts);
        }
        let id = schema.labels.require_bounded(label)?;
        for text in &texts {
            check_declared(label, text, schema.value_rules())?;
        }
        store.with_admission(|admission| {
            for text in texts {
                admission.allow(id, text);
            }
        });
        Ok(())
    }

    /// Takes back declared or admitted values of a dynamic label or of a route callback, such as
    /// a model that has been unloaded. A value that has no series is ignored, and a route template
    /// stays, with one warning.
    ///
    /// New requests have `_OTHER` in its place. Its series, its places in every limit and its memory
    /// are freed [a while](crate::MetricsBuilder::keep_retired_for) after its last count, and until
    /// then the requests that were running keep it. Afterwards it is like a value never seen.
    ///
    /// A foreign recorder keeps the series until it expires them itself.
    ///
    /// # Errors
    ///
    /// If the label is neither a dynamic one, nor `route`.
    pub fn retire(
        &self,
        label: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), BuildError> {
        let MeterCore { schema, store, .. } = self.shared();
        if schema.labels.find(label) == Some(LabelId::METHOD) {
            return Err(BuildError::invalid("label name", label, "a method cannot be retired"));
        }
        let values = Vec::from_iter(values);
        let texts = values.iter().map(AsRef::as_ref).filter(|text| *text != UNMATCHED);
        for route in store.retire(schema.labels.require_bounded(label)?, Vec::from_iter(texts)) {
            let warning = format!(
                "`retire` leaves the route {route:?}, since it is a template. Only a route from a \
                 callback, a handler or a gRPC call can be retired"
            );
            schema.warnings.once(("retire", route), warning);
        }
        Ok(())
    }

    /// Labels for a metric that the app records outside any request, with the same names as
    /// [`RequestMetrics::labels`](crate::RequestMetrics::labels) gives inside one. A dynamic label
    /// that is not in `values` is empty.
    ///
    /// Declared values are always kept. Unless their label is strict, so are undeclared ones, in
    /// as many combinations as a label has [places](crate::MetricsBuilder::max_undeclared_values) on
    /// a route. The rest are `_OTHER`.
    ///
    /// # Errors
    ///
    /// If a name is not that of a dynamic label.
    pub fn labels(&self, values: &[(&str, &str)]) -> Result<LabelSet, BuildError> {
        let labels = self.pairs(values)?.into_iter().map(|(name, value)| Label::new(name, value));
        Ok(Vec::from_iter(labels).into())
    }

    /// [`labels`](Self::labels) for the macros of `metrics` 0.24.
    ///
    /// # Errors
    ///
    /// If a name is not that of a dynamic label.
    #[cfg(feature = "metrics-024")]
    pub fn labels_024(
        &self,
        values: &[(&str, &str)],
    ) -> Result<Vec<metrics_024::Label>, BuildError> {
        let pairs = self.pairs(values)?.into_iter();
        Ok(pairs.map(|(name, value)| metrics_024::Label::new(name, value)).collect())
    }

    fn pairs(&self, values: &[(&str, &str)]) -> Result<Vec<Pair>, BuildError> {
        let MeterCore { schema, store, .. } = self.shared();
        let mut raw = RawLabels::default();
        for (name, text) in values {
            let label = schema.labels.require_dynamic(name)?;
            raw.set(label, text, schema.limits.value_bytes);
        }
        let verdict =
            store.with_admission(|admission| admission.app_labels(&raw, None, clock::now()));
        Ok(verdict.app_labels.unwrap_or_default())
    }

    /// Exposes a route's series at zero, for each status: those of ended requests, your measures
    /// and, for a 2xx, the first byte and the tokens. Prometheus's `increase()` misses the first
    /// event of a series that it never saw at zero.
    ///
    /// `values` holds dynamic labels, whose values this declares, and for a gRPC method its
    /// `grpc_status` or `grpc_code`. Each status takes one label set from the budget.
    ///
    /// ```
    /// # let metrics = tower_meter::Metrics::builder().build()?;
    /// metrics.declare_series(http::Method::POST, "/predict", &[200, 500], &[("signature", "rank")])?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the method, the route, a status or a label is invalid, or a budget has no room.
    /// Nothing is declared then.
    pub fn declare_series(
        &self,
        method: Method,
        route: &str,
        statuses: &[u16],
        values: &[(&str, &str)],
    ) -> Result<(), BuildError> {
        let MeterCore { schema, store, .. } = self.shared();
        let label = schema.methods.label(&method);
        if label == MethodLabel::OTHER {
            return Err(BuildError::invalid(
                "method",
                method,
                "it is not a standard or declared method",
            ));
        }
        if !store.with_admission(|admission| admission.knows(LabelId::ROUTE, route)) {
            check_template(route)?;
        }
        let statuses = statuses.iter().copied().map(check_status).collect::<Result<Vec<_>, _>>()?;
        let (mut grpc, mut texts) = (GrpcStatus::NONE, vec![(LabelId::ROUTE, route)]);
        for &(name, text) in values {
            match schema.labels.find(name) {
                Some(LabelId::GRPC_STATUS) => {
                    grpc = check_grpc(
                        GrpcStatus::parse(text.as_bytes()),
                        text,
                        "use a code from 0 to 16",
                    )?;
                }
                Some(LabelId::GRPC_CODE) => {
                    grpc = check_grpc(
                        GrpcStatus::from_name(text),
                        text,
                        "use a name such as OK or NotFound",
                    )?;
                }
                _ => {
                    let label = schema.labels.require_dynamic(name)?;
                    check_declared(name, text, schema.value_rules())?;
                    texts.retain(|(earlier, _)| *earlier != label);
                    texts.extend((!text.is_empty()).then_some((label, text)));
                }
            }
        }
        let ended = FixedLabels {
            method: label,
            grpc_status: grpc,
            grpc_code: grpc,
            ..FixedLabels::default()
        };
        let rows = Vec::from_iter(statuses.into_iter().flat_map(|status| {
            declared_rows(schema, route, FixedLabels { status: Some(status), ..ended })
        }));
        store.declare_series(&texts, &rows).map_err(|full| {
            let series =
                format!("{method} {route} {}", rows[full].1.status.unwrap_or_default().as_u16());
            let cause = format!("max_label_sets ({}) has no room for it", schema.limits.label_sets);
            BuildError::invalid("series", series, cause)
        })
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").finish_non_exhaustive()
    }
}

fn check_status(status: u16) -> Result<StatusCode, BuildError> {
    StatusCode::from_u16(status)
        .map_err(|_| BuildError::invalid("status", status, "use a code from 100 to 999"))
}

fn check_grpc(code: GrpcStatus, text: &str, advice: &str) -> Result<GrpcStatus, BuildError> {
    match code {
        GrpcStatus::OTHER => Err(BuildError::invalid("gRPC status", text, advice)),
        code => Ok(code),
    }
}

/// Each family that a request which ends with these labels may write to, with its labels there.
fn declared_rows(schema: &Schema, route: &str, given: FixedLabels) -> Vec<(FamilyId, FixedLabels)> {
    let FixedLabels { status, method, grpc_status, .. } = given;
    let protocol = if grpc_status == GrpcStatus::NONE { Protocol::Http } else { Protocol::Grpc };
    let facts =
        Facts { status, method, protocol, grpc_status, stop: Stop::Whole, ..Facts::default() };
    let ending = decide(&facts);
    let (ended, is_success) = (ending.labels, ending.status.is_success());

    let mut rows = Vec::new();
    for family in schema.enabled() {
        if !family.used.covers(route) && family.used != Use::OnDemand {
            continue;
        }
        // OpenTelemetry's SDK has no empty histograms, so theirs would only use up the budget.
        if family.max_unbudgeted.is_some() && matches!(family.kind, MetricType::Histogram(_)) {
            continue;
        }
        let variants = match family.subject {
            Subject::Request => vec![ended],
            Subject::Stream if is_success => vec![ended],
            Subject::Streaming if is_success => {
                vec![FixedLabels { status, method, ..FixedLabels::default() }]
            }
            Subject::Answer if is_success => FinishReason::ALL
                .map(|reason| FixedLabels { finish_reason: Some(reason), ..ended })
                .into(),
            Subject::Incomplete => Reason::INCOMPLETE
                .map(|reason| FixedLabels { reason: Some(reason), ..ended })
                .into(),
            Subject::Outcomes => [ending.outcome, Outcome::Failed, Outcome::Slow]
                .map(|outcome| FixedLabels { outcome: Some(outcome), ..ended })
                .into(),
            _ => continue,
        };
        rows.extend(variants.into_iter().map(|labels| (family.id, labels)));
    }
    rows
}
