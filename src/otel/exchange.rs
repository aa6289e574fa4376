//! The labels that the conventions want of a request, beyond those that the layer has anyway.

use http::{Method, Version, request::Parts};

use super::{error_type::error_type, origin};
use crate::{
    request::{End, Feature, Head, Interest, Observer, Observers, Record},
    response::Side,
    schema::LabelId,
};

/// The conventions' operations, by how the path of a model's API ends. The first that fits counts.
const OPERATIONS: [(&str, &str); 12] = [
    ("/chat/completions", "chat"),
    ("/responses", "chat"),
    ("/messages", "chat"),
    ("/chat", "chat"),
    ("/completions", "text_completion"),
    ("/generate", "text_completion"),
    (":generateContent", "generate_content"),
    (":streamGenerateContent", "generate_content"),
    ("/embeddings", "embeddings"),
    ("/embed", "embeddings"),
    (":embedContent", "embeddings"),
    (":batchEmbedContents", "embeddings"),
];

/// The feature that gives every request and call those labels.
pub(super) struct Exchanges;

impl Feature for Exchanges {
    fn on_start(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        set(record, LabelId::SCHEME, origin::scheme(parts));
        set(record, LabelId::VERSION, version(parts.version));
        set(record, LabelId::OPERATION, operation(parts));
        observers.add(Served);
    }

    fn on_call(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        if let Some(server) = origin::server(parts) {
            let max_bytes = record.schema().limits.value_bytes;
            record.labels_mut().set(LabelId::SERVER, &server, max_bytes);
        }
        set(record, LabelId::OPERATION, operation(parts));
        observers.add(Call);
    }
}

/// The observer of a served request. It has no state, so adding it allocates nothing.
struct Served;

impl Observer for Served {
    fn on_end(&mut self, record: &mut Record<'_>, End { ending, .. }: &End) {
        if ending.has_response {
            set(record, LabelId::SENT_STATUS, ending.status.as_str());
        }
        set(record, LabelId::ERROR_TYPE, error_type(Side::Served, ending));
    }
}

/// The observer of an outbound call.
struct Call;

impl Observer for Call {
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        // Only the response shows which version the two sides agreed on.
        set(record, LabelId::VERSION, version(head.version));
        set(record, LabelId::SENT_STATUS, head.status.as_str());
        Interest::Nothing
    }

    fn on_end(&mut self, record: &mut Record<'_>, End { ending, .. }: &End) {
        set(record, LabelId::ERROR_TYPE, error_type(Side::Outbound, ending));
    }
}

/// Sets a label whose values come from a short list. The empty string stands for none.
fn set(record: &mut Record<'_>, label: LabelId, value: &str) {
    if !value.is_empty() {
        record.labels_mut().set(label, value, usize::MAX);
    }
}

fn version(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_11 => "1.1",
        Version::HTTP_2 => "2",
        Version::HTTP_3 => "3",
        _ => "",
    }
}

fn operation(parts: &Parts) -> &'static str {
    if parts.method != Method::POST {
        return "";
    }
    let path = parts.uri.path();
    OPERATIONS.iter().find(|(end, _)| path.ends_with(end)).map_or("", |(_, operation)| operation)
}
