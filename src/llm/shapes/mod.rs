//! Where each API puts its facts. To read another API, add a file and list it here.

mod chat;
mod completions;
mod embeddings;
mod errors;
mod gemini;
mod messages;
mod ollama;
mod responses;

use super::fact::Table;

pub(super) const SHAPES: [&[Table]; 8] = [
    chat::SHAPE,
    completions::SHAPE,
    embeddings::SHAPE,
    responses::SHAPE,
    messages::SHAPE,
    gemini::SHAPE,
    ollama::SHAPE,
    errors::SHAPE,
];
