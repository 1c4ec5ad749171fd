//! What both forms of the model share. In standard units it is
//!
//! ```text
//! row = c + A last + e,    e ~ N(0, Q).
//! ```

use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use ndarray::{Array2, ArrayRef2, ArrayView2};

use crate::error::{Error, Result};
use crate::linalg;

/// Which error: one row's, or the smoothed one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Persistence {
    Sudden,
    Lasting,
}

/// What is known of a row. Its gaps have the covariance diag(own) + shared' shared.
#[derive(Clone, Debug)]
pub(super) struct Expectation {
    /// The entries, and the mean of each gap.
    pub row: Vec<f64>,
    /// In increasing order.
    pub gaps: Vec<usize>,
    pub own: Vec<f64>,
    /// A column for each gap.
    pub shared: Array2<f64>,
}

impl Expectation {
    /// A row with no past: each NaN is at its `usual` value, give or take a standard deviation.
    pub(super) fn first(mut row: Vec<f64>, usual: &[f64]) -> Self {
        let gaps = gaps_in(&row);
        gaps.iter().for_each(|&j| row[j] = usual[j]);
        Self { row, own: vec![1.0; gaps.len()], shared: Array2::zeros((0, gaps.len())), gaps }
    }

    /// The variance of each gap.
    pub(super) fn variances(&self) -> Vec<f64> {
        column_squares(&self.shared)
            .iter()
            .zip(&self.own)
            .map(|(shared, own)| shared + own)
            .collect()
    }
}

pub(super) fn gaps_in(row: &[f64]) -> Vec<usize> {
    (0..row.len()).filter(|&j| row[j].is_nan()).collect()
}

/// An entry of the covariance of a pair of rows: two places in the pair, the later first.
pub(super) type Doubt = (usize, usize, f64);

/// What a row's surprise r, which is what was seen less its forecast, says when it or the last row
/// has gaps. S is the covariance of r.
#[derive(Debug)]
pub(super) struct Correction {
    /// The mean of e.
    pub error: Vec<f64>,
    /// S^-1 r, and 0 in the gaps. It is also Q^-1 times `error`.
    pub pull: Vec<f64>,
    /// The diagonal of S^-1, and 0 in the gaps.
    pub information: Vec<f64>,
    /// The mean of `error`' Q^-1 `error` over all the rows that could have come.
    pub freedom: f64,
    /// What to add to the forecast of each gap.
    pub corrections: Vec<f64>,
    /// The gaps' covariance, as in [`Expectation`].
    pub own: Vec<f64>,
    pub shared: Array2<f64>,
    /// What to add to the mean of each gap of the last row.
    pub revisions: Vec<f64>,
    /// The covariance of the two rows' gaps, as far as the form can learn from it.
    pub doubts: Vec<Doubt>,
}

/// The inverse of a covariance.
pub(super) trait Precision: Debug + Send + Sync + RefUnwindSafe {
    fn times(&self, x: &[f64]) -> Vec<f64>;

    fn diagonal(&self) -> &[f64];
}

/// A solved model.
pub(super) trait Dynamics: Debug + Send + Sync + RefUnwindSafe {
    /// The mean of the rows that it learned.
    fn usual(&self) -> &[f64];

    /// c + A last.
    fn forecast(&self, last: &[f64]) -> Vec<f64>;

    /// The inverse of an error's covariance, times that error.
    fn weigh(&self, pace: Persistence, error: &[f64]) -> Vec<f64>;

    /// The diagonal of that inverse.
    fn precisions(&self, pace: Persistence) -> &[f64];

    /// One over the diagonal of Q.
    fn precisions_alone(&self) -> &[f64];

    /// The covariance of some sensors' errors.
    fn covariance(&self, pace: Persistence, sensors: &[usize]) -> Result<Array2<f64>>;

    /// One step of a Kalman filter. The `surprise` is 0 in the `gaps`.
    fn condition(&self, last: &Expectation, surprise: &[f64], gaps: &[usize])
    -> Result<Correction>;
}

/// Consecutive rows to learn from, each after the one before it, with their gaps filled.
#[derive(Debug, Default)]
pub(super) struct Successions {
    /// 2 d for each pair.
    pub entries: Vec<f64>,
    pub weights: Vec<f64>,
    /// What filling left out of the weighted sums of squares. Without it a model would take its own
    /// guesses for readings, and grow too sure.
    pub doubts: Vec<Doubt>,
}

/// The inverse of L in A = L L'.
pub(super) fn inverse_root(a: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    linalg::inverse_cholesky(a)
        .ok_or(Error::Numerical { what: "a covariance of the monitor is not positive definite" })
}

pub(super) fn column_squares(a: &ArrayRef2<f64>) -> Vec<f64> {
    let mut sums = vec![0.0; a.ncols()];
    for row in a.rows() {
        ndarray::aview_mut1(&mut sums).zip_mut_with(&row, |sum, entry| *sum += entry * entry);
    }
    sums
}

/// Some columns of A, in row-major order.
pub(super) fn columns(a: &ArrayRef2<f64>, which: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn((a.nrows(), which.len()), |(i, j)| a[(i, which[j])])
}

/// One step of an exponential average. What has faded to nothing becomes 0, since subnormal
/// numbers are slow.
#[inline(always)]
pub(super) fn smooth(average: &mut f64, kept: f64, added: f64) {
    const NOTHING: f64 = 1e-120;
    *average = (kept * *average + added + NOTHING) - NOTHING;
}
