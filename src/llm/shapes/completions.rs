//! OpenAI's legacy completions. All but the text is as in `chat`.

use crate::llm::{
    fact::{Fact, Table},
    finding::TokenKind::Reply,
};

pub(super) const SHAPE: &[Table] =
    &[Table { under: &["choices"], facts: &[("text", Fact::Text(Reply))] }];
