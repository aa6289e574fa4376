//! A snapshot of families, the formats that it is written in, and the choice among them.

mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;

use http::{HeaderMap, header::ACCEPT};
use mediatype::{MediaType, MediaTypeList, Name, ReadParams};

pub(crate) use self::lines::text;
use self::open_metrics::open_metrics;
use crate::store::MetricFamily;

/// Families in the order of their names, each with series in the order of their labels.
#[derive(Debug)]
pub(crate) struct Snapshot(Vec<MetricFamily>);

impl Snapshot {
    /// Keeps the families that have a series. No two of those may share a name, or that of a sample.
    pub(crate) fn new(mut families: Vec<MetricFamily>) -> Self {
        families.retain(|family| !family.series.is_empty());
        families.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for family in &mut families {
            family.series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Self(families)
    }

    fn families(&self) -> &[MetricFamily] {
        &self.0
    }

    fn find(&self, name: &str) -> Option<&MetricFamily> {
        let position = self.0.binary_search_by_key(&name, |family| &family.name).ok()?;
        Some(&self.0[position])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    OpenMetrics,
    #[cfg(feature = "protobuf")]
    Protobuf,
}

impl Format {
    /// The format with the highest q-value in `Accept`. Of equals, a named one wins over a
    /// wildcard, and then the first. Text is the answer to anything else.
    ///
    /// Protobuf is always on offer, for its start timestamps. OpenMetrics is not, since without
    /// exemplars it adds nothing to the text format, and it costs some families their type.
    pub(crate) fn negotiate(headers: &HeaderMap, offers_open_metrics: bool) -> Self {
        let lists = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let offers = lists.flat_map(MediaTypeList::new).filter_map(|range| {
            let range = range.ok()?;
            let quality = param(&range, "q").map_or(Ok(1.0), |q| q.parse::<f32>()).ok()?;
            let is_named = range.subty != "*";
            let format = Self::of(&range)?;
            let is_offered = format != Self::OpenMetrics || offers_open_metrics;
            (is_offered && quality > 0.0 && quality <= 1.0).then_some((format, (quality, is_named)))
        });
        let best = offers.reduce(|best, offer| if offer.1 > best.1 { offer } else { best });
        best.map_or(Self::Text, |(format, _)| format)
    }

    fn of(range: &MediaType<'_>) -> Option<Self> {
        let is = |ty: &str, subtype: &str| range.ty == ty && range.subty == subtype;
        #[cfg(feature = "protobuf")]
        if is("application", "vnd.google.protobuf")
            && param(range, "proto")? == "io.prometheus.client.MetricFamily"
            && param(range, "encoding")? == "delimited"
        {
            return Some(Self::Protobuf);
        }
        if is("application", "openmetrics-text") {
            let version = param(range, "version");
            // Older Prometheus servers call this same format 0.0.1.
            matches!(version.as_deref(), None | Some("1.0.0" | "0.0.1"))
                .then_some(Self::OpenMetrics)
        } else {
            (is("text", "plain") || is("text", "*") || is("*", "*")).then_some(Self::Text)
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            #[cfg(feature = "protobuf")]
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; \
                 encoding=delimited"
            }
        }
    }

    pub(crate) fn encode(self, snapshot: &Snapshot) -> Vec<u8> {
        match self {
            Self::Text => text(snapshot).into(),
            Self::OpenMetrics => open_metrics(snapshot).into(),
            #[cfg(feature = "protobuf")]
            Self::Protobuf => protobuf::protobuf(snapshot),
        }
    }
}

fn param(range: &MediaType<'_>, name: &str) -> Option<String> {
    Some(range.get_param(Name::new(name)?)?.unquoted_str().into_owned())
}

#[cfg(all(test, feature = "protobuf"))]
mod tests {
    use super::{Format::*, *};

    #[test]
    fn the_best_offer_that_is_understood_wins() {
        let cases = [
            ("", Text),
            ("*/*", Text),
            ("nonsense;;,=", Text),
            ("text/html, application/json", Text),
            ("OM", OpenMetrics),
            ("Application/OpenMetrics-Text ; Version=\"1.0.0\"", OpenMetrics),
            ("OM;version=2.0.0", Text),
            ("OM;version=2.0.0, OM;version=1.0.0;q=0.5, text/plain;q=0.4", OpenMetrics),
            ("OM;q=0.5, text/plain", Text),
            ("OM;q=0", Text),
            ("OM;q=NaN", Text),
            ("OM;q=7", Text),
            ("*/*, OM", OpenMetrics),
            ("junk, OM", OpenMetrics),
            ("PROTO;encoding=delimited,OM;version=1.0.0;q=0.8,*/*;q=0.1", Protobuf),
            ("PROTO;encoding=text,OM;q=0.8", OpenMetrics),
            ("application/vnd.google.protobuf", Text),
        ];
        for (accept, format) in cases {
            let accept = accept.replace("OM", "application/openmetrics-text").replace(
                "PROTO",
                "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily",
            );
            let headers = HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]);
            assert_eq!(Format::negotiate(&headers, true), format, "{accept}");
        }
    }
}
