//! The likelihood of Gaussian rows in the tasks' own parameters, eight tasks at a time.
//!
//! A task's rows Z have covariance C = Z S Z' + noise * I, with S = L'L + diag(spread). With
//! W = Z' C^-1 Z and u = Z' C^-1 (y - Z mean), the gradient of the negative log-likelihood is -u in
//! the mean and (W - u u') / 2 in S. The *evidence* is the sum of such terms over tasks.

pub mod allowance;
pub mod bundle;
pub mod compressed;
pub mod information;
pub mod metric;
pub mod sample;
pub mod scatter;
mod terms;
