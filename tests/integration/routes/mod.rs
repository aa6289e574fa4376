//! Which route a request gets.

mod mounts;
mod named;
mod sub_requests;
mod templates;
