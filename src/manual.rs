//! The manual, a topic a page. It is documentation only, and holds no code.

/// The pages are the files in `docs`. Their links to each other are named, so that the definitions
/// in `docs/rustdoc-links.txt` can come first and point them here.
macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!("../docs/rustdoc-links.txt")]
        #[doc = include_str!(concat!("../docs/", $file, ".md"))]
        pub mod $module {}
    )*};
}

pages! {
    guide: "guide",
    metrics: "metrics",
    cardinality: "cardinality",
    sources: "sources",
    services: "services",
    model_serving: "model-serving",
    deployment: "deployment",
    formats: "formats",
    monitoring: "monitoring",
    opentelemetry: "opentelemetry",
    recorders: "recorders",
    migrating: "migrating",
    troubleshooting: "troubleshooting",
    performance: "performance",
    architecture: "architecture",
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
