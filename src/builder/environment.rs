//! Default labels from a JSON environment variable.

use std::{env, fmt};

use serde_core::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The variable's names and values, or what is wrong with it.
pub(crate) fn read(variable: &str) -> Result<Vec<(String, String)>, String> {
    let text = match env::var(variable) {
        Ok(text) => text,
        Err(env::VarError::NotPresent) => return Ok(Vec::new()),
        Err(env::VarError::NotUnicode(_)) => return Err("it is not valid UTF-8".into()),
    };
    let json = text.trim_start_matches('\u{feff}').trim();
    if json.is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(json).map(|Pairs(pairs)| pairs).map_err(|error| {
        format!(r#"{error}; write a JSON object such as {{"name":"value"}}, not {json}"#)
    })
}

struct Pairs(Vec<(String, String)>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, raw)) = map.next_entry::<String, &RawValue>()? {
            let raw = raw.get();
            // A number stays as it is written: version 1.10 is not version 1.1.
            let value = match raw.as_bytes().first() {
                Some(b'"') => serde_json::from_str(raw).map_err(Error::custom)?,
                Some(b'{' | b'[' | b'n') => {
                    return Err(Error::custom(format!(
                        "the value of {name:?} is not a string, number or boolean"
                    )));
                }
                _ => raw.to_owned(),
            };
            if self.0.iter().any(|(known, earlier)| *known == name && *earlier != value) {
                return Err(Error::custom(format!("{name:?} has two different values")));
            }
            self.0.push((name, value));
        }
        Ok(self)
    }
}
