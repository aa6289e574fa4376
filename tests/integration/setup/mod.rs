//! The builder's settings, the layer's place in an app, and the mistakes in either.

mod layer_orders;
mod mistakes;
mod plain_hyper;
mod reserved_names;
mod settings;
