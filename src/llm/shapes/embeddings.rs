//! OpenAI's embeddings. The model and the usage are as in `chat`, but Voyage gives only the total.

use crate::llm::fact::{Fact, Table};

pub(super) const SHAPE: &[Table] =
    &[Table { under: &["data"], facts: &[("embedding", Fact::Known)] }];
