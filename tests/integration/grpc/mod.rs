//! gRPC and gRPC-Web, with tonic's servers and clients.

mod clients;
mod defaults;
mod servers;
mod status;
mod web;
