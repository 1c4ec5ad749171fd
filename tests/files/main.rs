//! Tests of the module `io`.

mod columns;
mod common;
mod fuzz;
mod saving;
mod sources;
