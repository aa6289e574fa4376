//! One answer in the form of each API. It has 30 input tokens, 20 of them cached, and 5 output
//! tokens, which a stream gives in three events.

use serde_json::{Value, json};

const TEXTS: [&str; 3] = ["Paris", "\n\ndata: [DONE]\n\n", r#""usage":{"output_tokens":99}"#];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Completions,
    Responses,
    Messages,
}

pub const APIS: [Api; 4] = [Api::Chat, Api::Completions, Api::Responses, Api::Messages];

/// The events of a stream.
pub struct Events {
    /// Those before the first token, which end in a ping.
    pub opening: String,
    pub tokens: [String; 3],
    /// Those that give the usage and end the stream.
    pub closing: String,
    /// One that may come in place of the closing ones.
    pub error: String,
}

impl Events {
    pub fn all(&self) -> String {
        format!("{}{}{}", self.opening, self.tokens.concat(), self.closing)
    }
}

impl Api {
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Completions => "/v1/completions",
            Self::Responses => "/v1/responses",
            Self::Messages => "/v1/messages",
        }
    }

    pub fn whole(self) -> Value {
        let (text, usage) = (TEXTS.concat(), self.usage());
        match self {
            Self::Chat => json!({
                "object": "chat.completion",
                "choices": [{ "index": 0, "message": { "role": "assistant", "content": text } }],
                "usage": usage,
            }),
            Self::Completions => json!({
                "object": "text_completion",
                "choices": [{ "index": 0, "text": text }],
                "usage": usage,
            }),
            Self::Responses => json!({
                "object": "response",
                "error": null,
                "output": [{ "type": "message", "content": [{ "type": "output_text", "text": text }] }],
                "usage": usage,
            }),
            Self::Messages => json!({
                "type": "message",
                "role": "assistant",
                "content": [{ "type": "text", "text": text }],
                "usage": usage,
            }),
        }
    }

    pub fn events(self) -> Events {
        match self {
            Self::Chat => {
                self.chunks(|text| json!({ "role": "assistant", "content": text }), "delta")
            }
            Self::Completions => self.chunks(|text| json!(text), "text"),
            Self::Responses => Events {
                opening: event("response.created", json!({ "response": { "usage": null } })) + PING,
                tokens: TEXTS
                    .map(|text| event("response.output_text.delta", json!({ "delta": text }))),
                closing: event("response.output_text.done", json!({ "text": TEXTS.concat() }))
                    + &event("response.completed", json!({ "response": self.whole() })),
                error: event(
                    "response.failed",
                    json!({ "response": { "error": { "code": "a" } } }),
                ),
            },
            Self::Messages => self.message_events(),
        }
    }

    fn usage(self) -> Value {
        let cached = json!({ "cached_tokens": 20 });
        match self {
            Self::Chat | Self::Completions => {
                json!({ "prompt_tokens": 30, "prompt_tokens_details": cached, "completion_tokens": 5 })
            }
            Self::Responses => {
                json!({ "input_tokens": 30, "input_tokens_details": cached, "output_tokens": 5 })
            }
            Self::Messages => json!({
                "input_tokens": 10,
                "cache_read_input_tokens": 15,
                "cache_creation_input_tokens": 5,
                "output_tokens": 5,
            }),
        }
    }

    /// The stream of chat or completions, whose choices have `output` under `key`.
    fn chunks(self, output: fn(&str) -> Value, key: &str) -> Events {
        let data = |data: Value| format!("data: {data}\n\n");
        let chunk =
            |text| data(json!({ "choices": [{ "index": 0, key: output(text) }], "usage": null }));
        Events {
            opening: chunk("") + PING,
            tokens: TEXTS.map(chunk),
            closing: data(json!({ "choices": [], "usage": self.usage() })) + "data: [DONE]\n\n",
            error: data(json!({ "error": { "message": "out of memory" } })),
        }
    }

    fn message_events(self) -> Events {
        let mut message = self.whole();
        message["content"] = json!([]);
        message["usage"]["output_tokens"] = json!(1);
        let block = json!({ "index": 0, "content_block": { "type": "text", "text": "" } });
        let delta = |text| json!({ "index": 0, "delta": { "type": "text_delta", "text": text } });
        let stop =
            json!({ "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 5 } });
        Events {
            opening: event("message_start", json!({ "message": message }))
                + &event("content_block_start", block)
                + &event("ping", json!({})),
            tokens: TEXTS.map(|text| event("content_block_delta", delta(text))),
            closing: event("content_block_stop", json!({ "index": 0 }))
                + &event("message_delta", stop)
                + &event("message_stop", json!({})),
            error: event("error", json!({ "error": { "type": "overloaded_error" } })),
        }
    }
}

pub const PING: &str = ": ping\n\n";

/// Embeddings of 30 input tokens.
pub fn embeddings() -> Value {
    json!({
        "object": "list",
        "data": [{ "object": "embedding", "index": 0, "embedding": [0.5, -0.25] }],
        "usage": { "prompt_tokens": 30, "total_tokens": 30 },
    })
}

fn event(name: &str, mut data: Value) -> String {
    data["type"] = json!(name);
    format!("event: {name}\ndata: {data}\n\n")
}
