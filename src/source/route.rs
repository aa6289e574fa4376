//! Route templates, and what axum knows of a request's route.

use http::request::Parts;

use crate::error::BuildError;

/// Refuses the mistakes that would make a template match nothing, without a word.
pub(crate) fn check_template(template: &str) -> Result<(), BuildError> {
    let cause = if !template.starts_with('/') {
        "a route starts with `/`"
    } else if template.contains("/:") || template.contains("/*") {
        "write parameters as `{name}` and wildcards as `{*name}`"
    } else if template.contains(['?', '#']) {
        "a route has no query or fragment"
    } else if template.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
        "a route has no white space, backslash or control character"
    } else if template.matches('{').count() != template.matches('}').count() {
        "its braces are not balanced"
    } else {
        return Ok(());
    };
    Err(BuildError::invalid("route", template, cause))
}

/// Whether `template` has a parameter or wildcard of this name.
#[cfg(feature = "templates")]
pub(crate) fn has_param(template: &str, name: &str) -> bool {
    ["{", "{*"].iter().any(|start| template.contains(&format!("{start}{name}}}")))
}

/// What a template has before its `{*wildcard}`, if it has one.
#[cfg(feature = "templates")]
fn before_wildcard(template: &str) -> Option<&str> {
    let (prefix, _) = template.rsplit_once("{*")?;
    let is_escaped = (prefix.len() - prefix.trim_end_matches('{').len()) % 2 == 1;
    (!is_escaped).then_some(prefix)
}

/// Templates that the app declared. A wildcard also matches an empty rest, so `/{*path}` covers `/`.
#[cfg(feature = "templates")]
#[derive(Debug)]
pub(crate) struct Templates(matchit::Router<String>);

#[cfg(feature = "templates")]
impl Templates {
    /// matchit panics past this.
    const MAX_PARAMS: usize = 25;

    /// `None` if there is no template.
    pub(crate) fn new(templates: &[impl AsRef<str>]) -> Result<Option<Self>, BuildError> {
        let distinct = std::collections::BTreeSet::from_iter(templates.iter().map(AsRef::as_ref));
        let mut router = matchit::Router::new();
        for &template in &distinct {
            check_template(template)?;
            let unescaped = template.replace("{{", "");
            if unescaped.matches('{').count() - unescaped.matches("{*").count() > Self::MAX_PARAMS {
                let cause = format!("a route can have at most {} parameters", Self::MAX_PARAMS);
                return Err(BuildError::invalid("route", template, cause));
            }
            router
                .insert(template, template.to_owned())
                .map_err(|error| BuildError::invalid("route", template, error))?;
        }
        for template in &distinct {
            if let Some(prefix) = before_wildcard(template) {
                // This fails if another template has the same path, and that one wins.
                let _ = router.insert(prefix, (*template).to_owned());
            }
        }
        Ok((!distinct.is_empty()).then_some(Self(router)))
    }

    pub(crate) fn find(&self, path: &str) -> Option<&str> {
        self.0.at(path).ok().map(|matched| matched.value.as_str())
    }

    /// The percent-decoded value of the parameter `name` in `path`.
    pub(crate) fn param<'p>(
        &self,
        name: &str,
        path: &'p str,
    ) -> Option<std::borrow::Cow<'p, [u8]>> {
        let raw = self.0.at(path).ok()?.params.get(name)?;
        Some(percent_encoding::percent_decode_str(raw).into())
    }
}

/// Without the feature, no template can be declared.
#[cfg(not(feature = "templates"))]
#[derive(Debug)]
pub(crate) enum Templates {}

#[cfg(not(feature = "templates"))]
impl Templates {
    pub(crate) fn new(_: &[String]) -> Result<Option<Self>, BuildError> {
        Ok(None)
    }

    pub(crate) fn find(&self, _: &str) -> Option<&str> {
        match *self {}
    }
}

/// The template that axum matched, or the empty string.
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
#[inline]
pub(crate) fn matched(parts: &Parts) -> &str {
    #[cfg(feature = "axum")]
    if let Some(matched) = parts.extensions.get::<axum::extract::MatchedPath>() {
        return matched.as_str();
    }
    ""
}

/// What is left of axum's template without the bytes that a sub-request has `inherited`.
#[inline]
pub(crate) fn own_part(matched: &str, inherited: Option<usize>) -> &str {
    inherited.map_or(matched, |start| matched.get(start..).unwrap_or_default())
}

/// The URI as the client sent it, before a nested router took its prefix off.
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
pub(crate) fn original_uri(parts: &Parts) -> Option<&http::Uri> {
    #[cfg(feature = "axum")]
    if let Some(original) = parts.extensions.get::<axum::extract::OriginalUri>() {
        return Some(original);
    }
    None
}

/// The template of the prefixes that nested routers have taken off the path, or the empty string.
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
pub(crate) fn nested(parts: &Parts) -> &str {
    #[cfg(feature = "axum")]
    if let Some(nested) = parts.extensions.get::<axum::extract::NestedPath>() {
        return nested.as_str().trim_end_matches('/');
    }
    ""
}

/// Whether one of axum's templates could have matched `path`.
pub(crate) fn fits(template: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    for pattern in template.split('/') {
        let Some(segment) = segments.next() else { return false };
        match pattern.split_once('{') {
            None if pattern == segment => {}
            Some((start, name)) if segment.starts_with(start) => {
                if name.starts_with('*') {
                    return true;
                }
            }
            _ => return false,
        }
    }
    segments.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_fits_by_its_segments() {
        for (template, path) in [("/", "/"), ("/u/{id}", "/u/1"), ("/v{n}/{*rest}", "/v1/a/b")] {
            assert!(fits(template, path), "{template} {path}");
        }
        for (template, path) in [("/", "/u"), ("/u/{id}", "/u"), ("/u", "/u/1"), ("/v{n}", "/w1")] {
            assert!(!fits(template, path), "{template} {path}");
        }
    }

    /// A route callback can hand a client's text to the matcher.
    #[cfg(feature = "templates")]
    #[test]
    fn no_template_makes_the_matcher_panic() {
        let pieces = ["/", "/", "{", "}", "{{", "}}", "{a}", "/{a}", "{*a}", "*", "a", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || {
            let count = random.usize(..7);
            let tail = String::from_iter((0..count).map(|_| random.choice(pieces).unwrap()));
            format!("{}/{tail}", "/{p}".repeat(random.choice([0, 0, 0, 24, 25]).unwrap()))
        };
        let mut found = 0;
        for _ in 0..20_000 {
            let template = text();
            if let Ok(Some(templates)) = Templates::new(&[&template]) {
                found +=
                    [template, text()].iter().filter_map(|at| templates.param("a", at)).count();
            }
        }
        assert!(found > 100, "{found}");
    }
}
