//! Tests of the examples, run as real processes. A plain `cargo test` builds them first.

#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_effects;
#[cfg(feature = "cluster")]
mod cluster_low_rank;
mod common;
mod complete;
mod figures;
mod files;
mod limits;
mod matrix_market;
mod monitor;
mod monitor_resuming;
mod outputs;
mod pca;
mod pipes;
mod plots;
mod real_data;
mod real_tables;
mod stream;
mod transfer;
mod transfer_terms;
