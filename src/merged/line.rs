//! The lines of Prometheus text and of OpenMetrics.

use crate::syntax::is_identifier;

const BLANKS: [char; 2] = [' ', '\t'];

/// A line such as `jobs_total{queue="mail"} 3`. Its timestamp and exemplar are not kept.
#[derive(Debug, PartialEq)]
pub(crate) struct SampleLine<'t> {
    pub(crate) name: &'t str,
    pub(super) labels: Vec<(String, String)>,
    pub(crate) value: f64,
}

impl<'t> SampleLine<'t> {
    /// `None` if the line is malformed.
    pub(crate) fn parse(line: &'t str) -> Option<Self> {
        let (name, rest) = split_name(line);
        let (labels, rest) = match rest.trim_start_matches(BLANKS).strip_prefix('{') {
            Some(rest) => split_labels(rest)?,
            None => (Vec::new(), rest.strip_prefix(BLANKS)?),
        };
        let before_exemplar = rest.split_once(" # {").map_or(rest, |(numbers, _)| numbers);
        let mut numbers = before_exemplar.split_ascii_whitespace().map(str::parse::<f64>);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(value)), None | Some(Ok(_)), None) if is_identifier(name, true) => {
                Some(Self { name, labels, value })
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

/// The keyword, the metric name and the rest of a comment such as `# TYPE jobs_total counter`.
pub(super) fn split_comment(line: &str) -> Option<(&str, &str, &str)> {
    let (keyword, rest) = split_name(line.strip_prefix('#')?);
    let (name, rest) = split_name(rest);
    Some((keyword, name, rest.trim_start_matches(BLANKS)))
}

/// The name that `text` starts with after any blanks, which may be empty, and what follows it.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(BLANKS);
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
    text.split_at(end.unwrap_or(text.len()))
}

/// The labels up to the closing brace, and what follows that.
fn split_labels(mut text: &str) -> Option<(Vec<(String, String)>, &str)> {
    let mut labels = Vec::new();
    loop {
        if let Some(rest) = after('}', text) {
            let mut names = Vec::from_iter(labels.iter().map(|(name, _): &(String, _)| name));
            names.sort_unstable();
            let is_repeated = names.windows(2).any(|pair| pair[0] == pair[1]);
            return (!is_repeated).then_some((labels, rest));
        }
        let (name, rest) = split_name(text);
        let (value, rest) = split_quoted(after('"', after('=', rest)?)?)?;
        labels.push((is_identifier(name, false).then(|| name.to_owned())?, unescape(value)));
        text = after(',', rest).or_else(|| after('}', rest).and(Some(rest)))?;
    }
}

/// What follows `mark`, if `text` starts with it after any blanks.
fn after(mark: char, text: &str) -> Option<&str> {
    text.trim_start_matches(BLANKS).strip_prefix(mark)
}

/// The text before and after the first quote that is not escaped.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|character| {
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
        let cases: [(_, &[_], _); 9] = [
            ("a:b 1", &[], 1.0),
            (" \ta:b\t{ } -Inf ", &[], f64::NEG_INFINITY),
            ("a:b 1e3 1700000000000", &[], 1e3),
            (r#"a:b{k="v"}+Inf"#, &[("k", "v")], f64::INFINITY),
            (r#"a:b{ k = "v" , j="",} 1"#, &[("k", "v"), ("j", "")], 1.0),
            (r#"a:b{k="\\\"\n\\"} 1"#, &[("k", "\\\"\n\\")], 1.0),
            (r#"a:b{k="C:\dir\\n"} 1"#, &[("k", r"C:\dir\n")], 1.0),
            (r#"a:b{k="é,j=} # {"} 1"#, &[("k", "é,j=} # {")], 1.0),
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
            r#"a{k="v",k="w"} 1"#, r#"a{k:j="v"} 1"#, r#"a{="v"} 1"#, r#"{"a.b"} 1"#,
        ];
        for line in lines {
            assert_eq!(SampleLine::parse(line), None, "{line}");
        }
    }
}
