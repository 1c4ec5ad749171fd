//! Tests of the examples, run as real processes. A plain `cargo test` builds them first.

mod cluster;
mod cluster_effects;
mod columns;
mod common;
mod complete;
mod figures;
mod files;
mod fuzz;
mod limits;
mod matrix_market;
mod monitor;
mod outputs;
mod pca;
mod pipes;
mod plots;
mod real_data;
mod real_tables;
mod stream;
#[path = "../../examples/support/mod.rs"]
mod support;
mod transfer;
