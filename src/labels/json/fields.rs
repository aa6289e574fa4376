//! The wanted fields, and the values found for them.

use std::{ops::ControlFlow, sync::Arc};

use super::{
    super::{FoldReason, RawValue},
    visitor::{JsonValue, Visitor},
};

#[derive(Debug)]
pub(super) struct Field {
    name: Arc<str>,
    pub(super) scalars: bool,
    pub(super) search: Search,
}

#[derive(Debug)]
pub(super) enum Search {
    Missing,
    /// Its key was the last one read.
    Reading,
    Found(RawValue),
}

#[derive(Debug)]
pub(super) struct Fields {
    fields: Vec<Field>,
    longest_name: usize,
    max_value_bytes: usize,
}

impl Fields {
    pub(super) fn new(max_value_bytes: usize) -> Self {
        Self { fields: Vec::new(), longest_name: 0, max_value_bytes }
    }

    pub(super) fn want(&mut self, name: Arc<str>, scalars: bool) -> usize {
        self.longest_name = self.longest_name.max(name.len());
        self.fields.push(Field { name, scalars, search: Search::Missing });
        self.fields.len() - 1
    }

    pub(super) fn get(&self, index: usize) -> &Field {
        &self.fields[index]
    }
}

impl Visitor for Fields {
    fn longest_key(&self) -> usize {
        self.longest_name
    }

    /// Of two equal keys, only the first is wanted.
    fn select(&mut self, key: &[u8]) -> bool {
        let mut wanted = false;
        for field in &mut self.fields {
            if matches!(field.search, Search::Missing) && field.name.as_bytes() == key {
                field.search = Search::Reading;
                wanted = true;
            }
        }
        wanted
    }

    /// Gives `value` to the selected fields.
    fn visit(&mut self, value: JsonValue<'_>) -> ControlFlow<()> {
        for field in self.fields.iter_mut().filter(|field| matches!(field.search, Search::Reading))
        {
            let text = match value {
                JsonValue::String(text) => text,
                JsonValue::Scalar(text) if field.scalars => text,
                JsonValue::Null => Ok(""),
                JsonValue::Scalar(_) | JsonValue::Nested => Err(FoldReason::Invalid),
            };
            let mut raw = RawValue::default();
            match text {
                Ok(text) => raw.set(text, self.max_value_bytes),
                Err(reason) => raw.refuse(reason),
            }
            field.search = Search::Found(raw);
        }
        let all_found = self.fields.iter().all(|field| matches!(field.search, Search::Found(_)));
        if all_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
