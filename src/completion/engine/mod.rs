//! Variational Bayes for a low-rank matrix, in standard units.
//!
//! Each row and each column is a *line*, with a Gaussian belief about its components and its offset.
//! A sweep solves every row given the columns, and then every column given the rows. The columns see
//! the rows only as sums, so rows may be held anywhere.

mod covariates;
mod directions;
mod line;
mod moments;
mod noise;
mod prior;
mod problem;
mod rank;
mod search;
mod solver;
mod start;
mod sweep;
mod tuning;

pub(super) use covariates::{Covariates, finish_pattern, row_pattern};
pub(super) use line::{Bundle, Solved};
pub(super) use problem::{Model, Problem};
pub(super) use search::Search;
pub(super) use start::Earlier;
#[cfg(feature = "serde")]
pub(super) use {covariates::Whitening, moments::Layout, noise::Noise, noise::Tails, prior::Prior};
