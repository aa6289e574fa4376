//! The lines of Prometheus text and of OpenMetrics.
//!
//! A name that is not an identifier stands in quotes, and a metric's then moves inside the braces:
//! `{"queue.depth","queue.name"="mail"} 3`.

use metrics_exporter_prometheus::formatting::sanitize_label_key;

use crate::schema::syntax::{is_identifier, is_metric_name};

const BLANKS: [char; 2] = [' ', '\t'];

/// A line such as `jobs_total{queue="mail"} 3`. Its timestamp and exemplar are not kept.
#[derive(Debug, PartialEq)]
pub(crate) struct SampleLine<'t> {
    /// As it is written. That is without its quotes, if it has any, but with its escapes.
    pub(crate) name: &'t str,
    /// Their names are identifiers, with `_` for each character that one cannot hold.
    pub(super) labels: Vec<(String, String)>,
    pub(crate) value: f64,
}

impl<'t> SampleLine<'t> {
    /// `None` if the line is malformed.
    pub(crate) fn parse(line: &'t str) -> Option<Self> {
        let (bare_name, rest) = split_bare_name(line);
        let (braces, rest) = match after('{', rest) {
            Some(rest) => Braces::split(rest)?,
            None => (Braces::default(), rest.strip_prefix(BLANKS)?),
        };
        let name = match braces.metric_name {
            Some(quoted) if bare_name.is_empty() => quoted,
            None if is_metric_name(bare_name) => bare_name,
            _ => return None,
        };
        let before_exemplar = rest.split_once(" # {").map_or(rest, |(numbers, _)| numbers);
        let mut numbers = before_exemplar.split_ascii_whitespace().map(str::parse::<f64>);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(value)), None | Some(Ok(_)), None) => {
                Some(Self { name, labels: braces.labels, value })
            }
            _ => None,
        }
    }

    /// A label's value, which is empty if the label is absent.
    pub(crate) fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|label| label.0 == name).map_or("", |label| &label.1)
    }

    /// Removes the label `le` or `quantile`, and returns its value if that is a number.
    pub(super) fn take_number(&mut self, name: &str) -> Option<f64> {
        let at = self.labels.iter().position(|label| label.0 == name)?;
        self.labels.remove(at).1.parse().ok()
    }
}

/// What a sample line has between its braces.
#[derive(Default)]
struct Braces<'t> {
    metric_name: Option<&'t str>,
    labels: Vec<(String, String)>,
}

impl<'t> Braces<'t> {
    /// Reads up to the closing brace, and also returns what follows that.
    fn split(mut text: &'t str) -> Option<(Self, &'t str)> {
        let mut braces = Self::default();
        loop {
            if let Some(rest) = after('}', text) {
                return (!braces.repeats_a_label()).then_some((braces, rest));
            }
            let rest = braces.add_next(text)?;
            text = after(',', rest).or_else(|| after('}', rest).and(Some(rest)))?;
        }
    }

    /// Adds the label or the metric's name that `text` starts with, and returns what follows it.
    fn add_next(&mut self, text: &'t str) -> Option<&'t str> {
        let (name, rest) = match split_quoted_name(text) {
            Some((name, rest)) if after('=', rest).is_none() => {
                return self.metric_name.replace(name).is_none().then_some(rest);
            }
            Some((name, rest)) => (sanitize_label_key(&unescape(name)), rest),
            None => {
                let (name, rest) = split_bare_name(text);
                (is_identifier(name).then(|| name.to_owned())?, rest)
            }
        };
        let (value, rest) = split_quoted(after('=', rest)?)?;
        self.labels.push((name, unescape(value)));
        Some(rest)
    }

    fn repeats_a_label(&self) -> bool {
        let mut names = Vec::from_iter(self.labels.iter().map(|(name, _)| name));
        names.sort_unstable();
        names.windows(2).any(|pair| pair[0] == pair[1])
    }
}

/// The part of a sample line that is its name. It may be empty if the line is malformed.
pub(super) fn sample_name(line: &str) -> &str {
    let quoted = after('{', line).and_then(|rest| Braces::split(rest)?.0.metric_name);
    quoted.unwrap_or_else(|| split_bare_name(line).0)
}

/// The keyword, the metric name and the rest of a comment such as `# TYPE jobs_total counter`.
pub(super) fn split_comment(line: &str) -> Option<(&str, &str, &str)> {
    let (keyword, rest) = split_bare_name(line.strip_prefix('#')?);
    let (name, rest) = split_quoted_name(rest).unwrap_or_else(|| split_bare_name(rest));
    Some((keyword, name, rest.trim_start_matches(BLANKS)))
}

/// The name that `text` starts with after any blanks, which may be empty, and what follows it.
fn split_bare_name(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(BLANKS);
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
    text.split_at(end.unwrap_or(text.len()))
}

fn split_quoted_name(text: &str) -> Option<(&str, &str)> {
    split_quoted(text).filter(|(name, _)| !name.is_empty())
}

/// What follows `mark`, if `text` starts with it after any blanks.
fn after(mark: char, text: &str) -> Option<&str> {
    text.trim_start_matches(BLANKS).strip_prefix(mark)
}

/// What stands in the quotes that `text` starts with after any blanks, and what follows them.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    after('"', text)?.split_once(|character| {
        let is_end = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_end
    })
}

/// Undoes `\\`, `\"` and `\n`. Any other backslash stands for itself, as it does in Prometheus.
pub(super) fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let escape =
            characters.next_if(|next| character == '\\' && matches!(next, '\\' | '"' | 'n'));
        plain.push(match escape {
            Some('n') => '\n',
            Some(escaped) => escaped,
            None => character,
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_sample_is_read() {
        let cases: [(_, &[_], _); 12] = [
            ("a:b 1", &[], 1.0),
            (" \ta:b\t{ } -Inf ", &[], f64::NEG_INFINITY),
            ("a:b 1e3 1700000000000", &[], 1e3),
            (r#"a:b{k="v"}+Inf"#, &[("k", "v")], f64::INFINITY),
            (r#"a:b{ k = "v" , j="",} 1"#, &[("k", "v"), ("j", "")], 1.0),
            (r#"a:b{k="\\\"\n\\"} 1"#, &[("k", "\\\"\n\\")], 1.0),
            (r#"a:b{k="C:\dir\\n"} 1"#, &[("k", r"C:\dir\n")], 1.0),
            (r#"a:b{k="é,j=} # {"} 1"#, &[("k", "é,j=} # {")], 1.0),
            (r#"{"a:b"} 1"#, &[], 1.0),
            (r#"{ k="v" , "a:b" , "j.é"="w"} 1"#, &[("k", "v"), ("j__", "w")], 1.0),
            (r#"a:b{"k\"="="v"} 1"#, &[("k__", "v")], 1.0),
            (r#"a:b 2 1.5 # {trace_id="x"} 1 2"#, &[], 2.0),
        ];
        for (line, labels, value) in cases {
            let labels = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            assert_eq!(SampleLine::parse(line), Some(SampleLine { name: "a:b", labels, value }));
        }
        assert!(SampleLine::parse("a NaN").unwrap().value.is_nan());
    }

    #[test]
    fn anything_else_is_malformed() {
        #[rustfmt::skip]
        let lines = [
            "a", "a ", "1a 1", "a-1", "a.b 1", "é 1", "{} 1", "a one", "a 1 2 3", "a 1 # b", "a{ 1",
            "a{,} 1", "a{k} 1", "a{k=v} 1", r#"a{k="v} 1"#, r#"a{k="v\"} 1"#, r#"a{k="v"j="w"} 1"#,
            r#"a{k="v",k="w"} 1"#, r#"a{k:j="v"} 1"#, r#"a{="v"} 1"#, r#"a{"b"} 1"#,
            r#"{"a","b"} 1"#, r#"{""} 1"#, r#"{k="v"} 1"#, r#""a" 1"#, r#"a{""="v"} 1"#,
            r#"a{"k.j"="v",k_j="w"} 1"#,
        ];
        for line in lines {
            assert_eq!(SampleLine::parse(line), None, "{line}");
        }
    }
}
