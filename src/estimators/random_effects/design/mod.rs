//! How a table's columns become a task's own features and the shared blocks.
//!
//! A whole row is [z, w, y]. The p entries of z have coefficients that may be a task's own: the
//! intercept, the standard features, and the smoothest shapes of some curves. The q entries of w are
//! the columns of each [`Basis`](basis::Basis) in turn, whose coefficients all tasks share.

pub mod basis;
pub mod contrasts;
pub mod remainders;
pub mod scale;
pub mod scaling;
pub mod spline;
pub mod surface;
mod whole;

pub use whole::Design;
