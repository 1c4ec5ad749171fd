//! Tests of the public API. One binary, so that it is linked once.

mod common;
mod completion;
mod conformance;
mod effects;
mod geometry;
mod hrd;
mod meta;
mod models;
mod monitor;
mod optimizer;
mod saving;
mod streams;
