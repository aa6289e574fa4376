//! The wanted fields, and the values found for them.

use std::sync::Arc;

use super::super::{Candidate, Fold};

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
    Found(Candidate),
}

/// What follows a wanted key.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    String(Result<&'a str, Fold>),
    /// A boolean or number, as it is written.
    Scalar(Result<&'a str, Fold>),
    Null,
    Nested,
}

#[derive(Debug, Default)]
pub(super) struct Fields {
    fields: Vec<Field>,
    longest_name: usize,
}

impl Fields {
    pub(super) fn want(&mut self, name: Arc<str>, scalars: bool) -> usize {
        self.longest_name = self.longest_name.max(name.len());
        self.fields.push(Field { name, scalars, search: Search::Missing });
        self.fields.len() - 1
    }

    pub(super) fn get(&self, index: usize) -> &Field {
        &self.fields[index]
    }

    pub(super) fn longest_name(&self) -> usize {
        self.longest_name
    }

    pub(super) fn all_found(&self) -> bool {
        self.fields.iter().all(|field| matches!(field.search, Search::Found(_)))
    }

    /// Returns whether the value after `key` is wanted. Of two equal keys, only the first is.
    pub(super) fn select(&mut self, key: &str) -> bool {
        let mut wanted = false;
        for field in &mut self.fields {
            if matches!(field.search, Search::Missing) && *field.name == *key {
                field.search = Search::Reading;
                wanted = true;
            }
        }
        wanted
    }

    /// Gives `value` to the selected fields.
    pub(super) fn fill(&mut self, value: Value<'_>, max_bytes: usize) {
        for field in self.fields.iter_mut().filter(|field| matches!(field.search, Search::Reading))
        {
            let text = match value {
                Value::String(text) => text,
                Value::Scalar(text) if field.scalars => text,
                Value::Null => Ok(""),
                Value::Scalar(_) | Value::Nested => Err(Fold::Invalid),
            };
            let mut candidate = Candidate::default();
            match text {
                Ok(text) => candidate.set(text, max_bytes),
                Err(reason) => candidate.refuse(reason),
            }
            field.search = Search::Found(candidate);
        }
    }
}
