//! Finds the few directions that matter: across **many small regression tasks**, so that a new
//! task is fitted from a handful of rows, and along **one long stream**, with a guarantee against
//! the best subspace in hindsight.
//!
//! | to | start at |
//! |---|---|
//! | forecast for a new customer, patient or store | [`RandomEffects`](estimators::RandomEffects) |
//! | do so with curves, groupings and seasons, or for yes/no targets, counts and grades | [`Table`](models::Table), [`Family`](models::Family) |
//! | watch sensors for faults, and fill their gaps | [`Monitor`](online::Monitor) |
//! | fill a table's gaps, or recommend from ratings or clicks | [`Completion`](completion::Completion), [`Clicks`](completion::Clicks) |
//! | track a stream's subspace | [`Portfolio`](online::Portfolio) |
//! | do PCA on more rows than memory holds | [`Sketch`](online::Sketch) |
//! | do PCA on wide or sparse rows | [`Krylov`](online::Krylov) |
//! | compare, average or sample subspaces | [`Subspace`](geometry::Subspace) |
//! | see whole programs | [`guides`] |
//!
//! # Conventions
//! - Rows are samples. Wherever a call takes a row or rows, pass an `ndarray` array of any layout,
//!   a slice, a `Vec` or a fixed array, of `f64` or `f32`. For weights or gaps, wrap it in a
//!   [`Row`](geometry::Row) or a [`Batch`](geometry::Batch).
//! - Sizes come in the order dimension, rank; data in the order features, targets, ids.
//! - A failed call returns an [`Error`] that names the cause, and leaves the state as it was.
//!   Entries may be up to 1e100 in magnitude.
//! - Functions that draw take your generator, and learners that draw own a seeded one. The thread
//!   count never changes a result.
//! - Whatever would allocate d x d asks a [`Budget`](control::Budget) first.
//!
//! # Features
//! | feature | gives |
//! |---|---|
//! | `parallel` (default) | large passes on the caller's rayon pool |
//! | `serde` (default) | `Serialize` and `Deserialize` for fitted models, sketches and learners |
//! | `io` (default) | the module `io`: reading tables and matrices, and keeping models in files |
//! | `arrow` | tables from Arrow's record batches, and from Parquet files |
//! | `cluster` | the module `cluster`: fitting and merging across processes |
//! | `lapack` | factorisations by LAPACK, whose provider the final binary links |
//! | `lapack-openblas` | the same, linked to the system's OpenBLAS |

mod centering;
#[cfg(all(feature = "cluster", not(target_family = "wasm")))]
pub mod cluster;
pub mod completion;
pub mod conformance;
pub mod control;
mod data;
pub mod error;
pub mod estimators;
pub mod geometry;
pub mod guides;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub mod io;
mod linalg;
pub mod models;
pub mod online;
mod periods;
#[cfg(feature = "serde")]
mod saved;
mod shards;

pub use error::{Error, Result};
pub use {ndarray, rand};

/// The traits, and the types that most programs need.
pub mod prelude {
    pub use crate::control::Merge;
    pub use crate::estimators::{Estimator, RandomEffects, Transfer};
    pub use crate::geometry::{Batch, Row, Subspace};
    pub use crate::models::{StreamModel, TaskPopulation, Tasks};
    pub use crate::online::{OnlineLearner, Portfolio, Sketch};
}
