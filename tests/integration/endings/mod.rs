//! How requests and their bodies end, and what is recorded of each ending.

mod connections;
mod on_end;
mod plain_success;
mod streams;
mod uploads;
