//! Writes the layer's series to a recorder of the app's, of `metrics` 0.25 or of 0.24.

/// The two versions have the same API, and no type in common. `$retain` makes a key cheap to copy.
macro_rules! backend {
    ($module:ident, $metrics:ident, $retain:expr) => {
        pub(crate) mod $module {
            use std::sync::Arc;

            use $metrics::{Key, KeyName, Label, Level, Metadata, Recorder, Unit};

            use crate::{
                schema::{Family, MetricType, Pair},
                store::{Backend, Foreign, Writer},
            };

            const METADATA: Metadata<'static> = Metadata::new("tower_meter", Level::INFO, None);

            pub(crate) fn given(recorder: impl Recorder + Send + Sync + 'static) -> Foreign {
                Foreign::new(Arc::new(Target(Some(Box::new(recorder)))))
            }

            pub(crate) fn global() -> Foreign {
                Foreign::new(Arc::new(Target(None)))
            }

            fn labels(pairs: &[Pair]) -> Vec<Label> {
                pairs.iter().map(|(name, value)| Label::new(name.clone(), value.clone())).collect()
            }

            /// The global recorder, unless one is given.
            struct Target(Option<Box<dyn Recorder + Send + Sync>>);

            impl Target {
                fn with<T>(&self, action: impl FnOnce(&dyn Recorder) -> T) -> T {
                    match &self.0 {
                        Some(recorder) => action(&**recorder),
                        None => $metrics::with_recorder(action),
                    }
                }
            }

            impl Backend for Target {
                fn identity(&self) -> usize {
                    self.with(|recorder| std::ptr::from_ref(recorder).addr())
                }

                fn describe(&self, family: &Family) {
                    let name = KeyName::from(family.exposed.clone());
                    let unit = family.unit.and_then(|unit| Unit::from_string(unit.as_str()));
                    let help = family.help.clone().into();
                    self.with(|recorder| match family.kind {
                        MetricType::Counter => recorder.describe_counter(name, unit, help),
                        MetricType::Gauge => recorder.describe_gauge(name, unit, help),
                        MetricType::Histogram(_) => recorder.describe_histogram(name, unit, help),
                    });
                }

                fn writer(
                    self: Arc<Self>,
                    family: &Family,
                    pairs: &[Pair],
                ) -> Option<Box<dyn Writer>> {
                    let key = $retain(Key::from_parts(family.exposed.clone(), labels(pairs)));
                    Some(Box::new(KeyWriter { target: self, key }))
                }
            }

            struct KeyWriter {
                target: Arc<Target>,
                key: Key,
            }

            impl Writer for KeyWriter {
                fn increment(&self, count: u64) {
                    self.target
                        .with(|to| to.register_counter(&self.key, &METADATA).increment(count));
                }

                fn set(&self, level: f64) {
                    self.target.with(|to| to.register_gauge(&self.key, &METADATA).set(level));
                }

                fn record(&self, value: f64, count: usize) {
                    let histogram =
                        self.target.with(|to| to.register_histogram(&self.key, &METADATA));
                    for _ in 0..count {
                        histogram.record(value);
                    }
                }
            }
        }
    };
}

backend!(v025, metrics, |key: Key| key.to_retained());
#[cfg(feature = "metrics-024")]
backend!(v024, metrics_024, std::convert::identity);
