use std::{borrow::Cow, fmt, sync::Arc};

use http::{HeaderName, Method, header::HOST, request::Parts, response};

use super::{NOT_UTF_8, RawLabels};
use crate::error::BuildError;

pub(crate) type Callback = Arc<dyn Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync>;
type ResponseCallback = Arc<dyn Fn(&response::Parts) -> Option<Cow<'_, str>> + Send + Sync>;

/// An invalid name is kept for the builder's error.
type Header = Result<HeaderName, String>;

/// Where a dynamic label's value comes from. Pass it to
/// [`MetricsBuilder::label`](crate::MetricsBuilder::label).
///
/// Whatever the source, a value that the handler sets through
/// [`RequestMetrics`](crate::RequestMetrics) wins, and every value is bounded in the same way.
///
/// ```
/// use tower_meter::{Metrics, Source};
///
/// let metrics = Metrics::builder()
///     .label("model", Source::handler())
///     .label("tenant", Source::header("x-tenant").default_value("anonymous"))
///     .label("format", Source::callback(|request| {
///         request.uri.path().ends_with(".csv").then(|| "csv".into())
///     }))
///     .build()?;
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Source {
    pub(crate) kind: SourceKind,
    pub(crate) default: Option<String>,
    pub(crate) routes: Option<Vec<String>>,
    /// The only method whose requests it is read from.
    pub(crate) method: Option<Method>,
}

#[derive(Clone)]
pub(crate) enum SourceKind {
    Handler,
    Header(Header),
    QueryParam(String),
    Callback(Callback),
    ResponseHeader(Header),
    ResponseCallback(ResponseCallback),
    #[cfg(feature = "templates")]
    PathParam(String),
    #[cfg(feature = "json")]
    Json {
        field: Arc<str>,
        scalars: bool,
    },
}

impl Source {
    fn new(kind: SourceKind) -> Self {
        Self { kind, default: None, routes: None, method: None }
    }

    /// Only the handler, through [`RequestMetrics::set_label`](crate::RequestMetrics::set_label).
    pub fn handler() -> Self {
        Self::new(SourceKind::Handler)
    }

    /// The first request header of this name, in any letter case. Over HTTP/2, `host` is the
    /// request's authority.
    pub fn header(name: impl AsRef<str>) -> Self {
        Self::new(SourceKind::Header(header(name.as_ref())))
    }

    /// The first parameter of this name in the query string, decoded as a form is: `a+b` and
    /// `a%20b` are both `a b`.
    pub fn query_param(name: impl Into<String>) -> Self {
        Self::new(SourceKind::QueryParam(name.into()))
    }

    /// A function of the request's head, called once before the request goes on.
    pub fn callback(
        callback: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(SourceKind::Callback(Arc::new(callback)))
    }

    /// The first response header of this name, in any letter case. The header is still sent.
    ///
    /// A 4xx earns a value no series, so if the header is set only on errors, make the label
    /// [`trusted`](crate::MetricsBuilder::trusted).
    pub fn response_header(name: impl AsRef<str>) -> Self {
        Self::new(SourceKind::ResponseHeader(header(name.as_ref())))
    }

    /// A function of the response's head. It can read an extension, which the client never sees.
    ///
    /// ```
    /// use tower_meter::{Metrics, Source};
    ///
    /// /// The app's error type adds this to its response's extensions.
    /// #[derive(Clone)]
    /// struct ErrorType(&'static str);
    ///
    /// let error_type = Source::response_callback(|response| {
    ///     response.extensions.get().map(|ErrorType(name)| (*name).into())
    /// });
    /// let metrics = Metrics::builder().label("error_type", error_type).trusted("error_type").build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn response_callback(
        callback: impl Fn(&response::Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(SourceKind::ResponseCallback(Arc::new(callback)))
    }

    /// A parameter of the declared template, or else as axum's `Path` has it, percent-decoded:
    /// `model` for `/v1/models/{model}`.
    #[cfg(feature = "templates")]
    pub fn path_param(name: impl Into<String>) -> Self {
        Self::new(SourceKind::PathParam(name.into()))
    }

    /// A top-level string field of the JSON request body. It needs
    /// [`on_routes`](Self::on_routes) to choose the bodies to read.
    ///
    /// The layer sees the bytes as the app reads them, and neither changes nor delays them. A
    /// field that is absent, `null` or empty has no value. The value is `_OTHER` if the field is
    /// not a string, or if, before the field is found, the body is malformed, goes unread, or
    /// passes [`max_json_bytes`](crate::MetricsBuilder::max_json_bytes).
    /// If the field is there twice, the last counts.
    ///
    /// A request body other than axum's needs a [`RequestBodyLayer`](crate::RequestBodyLayer).
    ///
    /// ```
    /// use tower_meter::{Metrics, Source};
    ///
    /// let model = Source::json_field("model").on_routes(["/v1/chat/completions"]);
    /// let metrics = Metrics::builder().label("model", model).build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    #[cfg(feature = "json")]
    pub fn json_field(name: impl AsRef<str>) -> Self {
        Self::new(SourceKind::Json { field: name.as_ref().into(), scalars: false })
    }

    /// Like [`json_field`](Self::json_field), but a boolean or a number is a value too, as it is
    /// written: `true` for `"stream": true`.
    #[cfg(feature = "json")]
    pub fn json_scalar(name: impl AsRef<str>) -> Self {
        Self::new(SourceKind::Json { field: name.as_ref().into(), scalars: true })
    }

    /// The value when the source has none, or an empty one. It counts as declared.
    pub fn default_value(mut self, value: impl Into<String>) -> Self {
        self.default = Some(value.into());
        self
    }

    /// Limits the source, and its default value, to requests with one of these `route` labels.
    /// By default it applies to all.
    pub fn on_routes(mut self, routes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.routes.get_or_insert_default().extend(routes.into_iter().map(Into::into));
        self
    }

    pub(crate) fn check(&self, label: &str) -> Result<(), BuildError> {
        let cause = match (&self.kind, &self.routes) {
            (_, Some(routes)) if routes.is_empty() => "`on_routes` was given no route".into(),
            (SourceKind::Header(Err(name)) | SourceKind::ResponseHeader(Err(name)), _) => {
                format!("{name:?} is not a valid header name")
            }
            (SourceKind::QueryParam(name), _)
                if name.is_empty() || name.starts_with('?') || name.ends_with('=') =>
            {
                format!("{name:?} is not a query parameter's name; write it without `?` or `=`")
            }
            #[cfg(feature = "json")]
            (SourceKind::Json { field, .. }, None) => {
                format!("choose the routes whose bodies hold {field:?} with `on_routes`")
            }
            #[cfg(feature = "templates")]
            (SourceKind::PathParam(name), _)
                if name.is_empty() || name.contains(['{', '}', '*']) =>
            {
                format!("{name:?} is not a parameter's name; write it without braces or `*`")
            }
            #[cfg(feature = "templates")]
            (SourceKind::PathParam(name), Some(routes)) => {
                match routes.iter().find(|route| !super::route::has_param(route, name)) {
                    Some(route) => format!("the route {route:?} has no parameter {name:?}"),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        Err(BuildError::invalid("source of label", label, cause))
    }

    /// Whether it gives every request a value, so that a later source is never read.
    pub(crate) fn always_has_value(&self) -> bool {
        self.default.is_some() && self.routes.is_none()
    }

    pub(crate) fn applies_to(&self, raw: &RawLabels) -> bool {
        self.routes.as_ref().is_none_or(|routes| raw.is_on(routes))
    }

    /// The value, if the request's head holds one that does not depend on its route.
    pub(crate) fn read_request<'a>(&self, parts: &'a Parts) -> Option<Cow<'a, [u8]>> {
        match &self.kind {
            SourceKind::Header(Ok(name)) => match parts.headers.get(name) {
                Some(value) => Some(value.as_bytes().into()),
                // A user's name and password may come before the host.
                None if name == HOST => {
                    Some(parts.uri.authority()?.as_str().rsplit('@').next()?.as_bytes().into())
                }
                None => None,
            },
            SourceKind::QueryParam(name) => form_urlencoded::parse(parts.uri.query()?.as_bytes())
                .find_map(|(key, value)| (key == **name).then_some(value))
                // The decoder puts U+FFFD in the place of what is not UTF-8.
                .map(
                    |value| {
                        if value.contains('\u{fffd}') { NOT_UTF_8.into() } else { bytes(value) }
                    },
                ),
            SourceKind::Callback(callback) => callback(parts).map(bytes),
            _ => None,
        }
    }

    /// Whether the source could give another value once the request has another route.
    pub(crate) fn depends_on_route(&self) -> bool {
        #[cfg(feature = "templates")]
        if matches!(self.kind, SourceKind::PathParam(_)) {
            return true;
        }
        self.routes.is_some()
    }

    #[cfg_attr(not(feature = "json"), expect(clippy::unused_self))]
    pub(crate) fn reads_bodies(&self) -> bool {
        #[cfg(feature = "json")]
        return matches!(self.kind, SourceKind::Json { .. });
        #[cfg(not(feature = "json"))]
        false
    }

    pub(crate) fn reads_responses(&self) -> bool {
        matches!(self.kind, SourceKind::ResponseHeader(_) | SourceKind::ResponseCallback(_))
    }

    pub(crate) fn read_response<'a>(&self, parts: &'a response::Parts) -> Option<Cow<'a, [u8]>> {
        match &self.kind {
            SourceKind::ResponseHeader(Ok(name)) => {
                Some(parts.headers.get(name)?.as_bytes().into())
            }
            SourceKind::ResponseCallback(callback) => callback(parts).map(bytes),
            _ => None,
        }
    }
}

fn header(name: &str) -> Header {
    name.parse().map_err(|_| name.to_owned())
}

fn bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("default", &self.default)
            .field("routes", &self.routes)
            .finish_non_exhaustive()
    }
}
