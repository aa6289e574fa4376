use std::{collections::BTreeMap, sync::Arc};

/// A series's labels as the text formats have them between the braces. They are escaped once,
/// when the series is made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LabelText(Arc<str>);

impl LabelText {
    /// The caller must have checked the label names: only the values are escaped. A label with no
    /// value is left out, since to Prometheus it is absent.
    pub(crate) fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut text = String::new();
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty()) {
            text.extend([if text.is_empty() { "" } else { "," }, name.as_ref(), "=\""]);
            escape(value.as_ref(), true, &mut text);
            text.push('"');
        }
        Self(text.into())
    }

    /// The labels in the order of their names. Two series are the same if these are.
    pub(crate) fn identity(&self) -> Self {
        Self::new(BTreeMap::from_iter(self.pairs()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the names and the unescaped values back out of the text.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, String)> {
        let mut rest = self.as_str();
        std::iter::from_fn(move || {
            let (name, quoted) = rest.trim_start_matches(',').split_once("=\"")?;
            let mut value = String::new();
            let mut characters = quoted.chars();
            loop {
                value.push(match characters.next()? {
                    '"' => break,
                    '\\' => characters.next().map(|next| if next == 'n' { '\n' } else { next })?,
                    plain => plain,
                });
            }
            rest = characters.as_str();
            Some((name, value))
        })
    }
}

/// Appends `text` with its backslashes and newlines escaped, and its quotes too if `quotes`.
pub(crate) fn escape(text: &str, quotes: bool, out: &mut String) {
    for character in text.chars() {
        match character {
            '\\' => out.push_str(r"\\"),
            '\n' => out.push_str(r"\n"),
            '"' if quotes => out.push_str(r#"\""#),
            plain => out.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_come_back_as_they_went_in() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["\\", "\"", "\n", "n", ",", "=", "é", "}"];
        for _ in 0..1_000 {
            let pairs = ["a", "b"].map(|name| {
                (
                    name,
                    (0..rng.usize(1..6)).map(|_| rng.choice(pieces).unwrap()).collect::<String>(),
                )
            });
            let text = LabelText::new(pairs.clone());
            assert!(!text.as_str().contains('\n'));
            assert_eq!(Vec::from_iter(text.pairs()), pairs);
        }
    }
}
