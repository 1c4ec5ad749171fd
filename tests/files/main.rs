//! Tests of the module `io`.

#[cfg(feature = "arrow")]
mod arrow;
mod columns;
mod common;
mod fuzz;
mod saving;
mod sources;
