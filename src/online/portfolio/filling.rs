//! How far to trust the leader's estimates of gaps, beside the running mean.
//!
//! A subspace through the origin, with one noise for all columns, is a poor model of sensors in mixed
//! units. So now and then some entries are hidden from the leader, and each column's true values are
//! regressed on its estimates, both about the column's mean.

use ndarray::Array1;

use crate::data::Row;
use crate::error::Result;
use crate::linalg::kernels::vectorized;
use crate::online::OnlineLearner;

/// A trial hides one entry in so many.
const HIDDEN: u64 = 4;
/// What is left of a column's earlier trials after each new one.
const MEMORY: f64 = 0.97;

#[derive(Clone, Debug)]
pub(super) struct Filling {
    /// Each column's entries so far, and their mean.
    pub counts: Vec<f64>,
    pub means: Vec<f64>,
    /// The sums of its regression: estimate times truth, and the squared estimate.
    pub products: Vec<f64>,
    pub squares: Vec<f64>,
}

impl Filling {
    pub fn new(dimension: usize) -> Self {
        let zeros = vec![0.0; dimension];
        Self {
            counts: zeros.clone(),
            means: zeros.clone(),
            products: zeros.clone(),
            squares: zeros,
        }
    }

    /// Holds a trial if one is due, before the leader has learned the row. They thin out to a few
    /// hundredths of the work.
    pub fn try_out(&mut self, leader: &impl OnlineLearner, row: Row<'_>, round: u64) {
        let period =
            (round / 16).min(64).next_power_of_two() * (leader.rank() as u64).div_ceil(4).max(1);
        if !round.is_multiple_of(period) {
            return;
        }
        let is_hidden = |j: usize| (j as u64 + round / period).is_multiple_of(HIDDEN);
        let shown = |j: usize| row.get(j).filter(|_| !is_hidden(j)).unwrap_or(f64::NAN);
        let shown: Vec<f64> = (0..row.dimension()).map(shown).collect();
        let Ok(estimates) = leader.fill_row(row.with_values(&shown)) else { return };
        for j in (0..row.dimension().min(estimates.len()))
            .filter(|&j| is_hidden(j) && row.weight_of(j) > 0.0)
        {
            let [estimate, truth] =
                [estimates[j], row.get(j).unwrap_or(0.0)].map(|value| value - self.means[j]);
            // Each trial counts the same, so that a wild one is soon forgotten.
            let size = estimate.hypot(truth);
            if self.counts[j] > 0.0 && size.is_normal() {
                self.products[j] = MEMORY * self.products[j] + (estimate / size) * (truth / size);
                self.squares[j] = MEMORY * self.squares[j] + (estimate / size).powi(2);
            }
        }
    }

    pub fn learn(&mut self, row: Row<'_>) {
        let columns = self.counts.iter_mut().zip(&mut self.means);
        match row.as_slice().filter(|_| row.weight() > 0.0) {
            Some(values) => vectorized(
                #[inline(always)]
                || columns.zip(values).for_each(|(column, &value)| add(column, value)),
            ),
            None => {
                let seen = columns.enumerate().filter(|(j, _)| row.weight_of(*j) > 0.0);
                seen.for_each(|(j, column)| add(column, row.get(j).unwrap_or(0.0)));
            }
        }
    }

    pub fn fill(&self, leader: &impl OnlineLearner, row: Row<'_>) -> Result<Array1<f64>> {
        /// A row this close to the subspace, beside its distance from the mean, has no noise.
        const EXACT: f64 = 1e-14;
        let mut filled = leader.fill_row(row)?;
        // There the leader's model suits the columns, and the trials would only add their noise.
        if row.is_standard {
            return Ok(filled);
        }
        let deviation = |j: usize| {
            row.get(j).map_or(0.0, |value| row.weight_of(j) * (value - self.means[j]).powi(2))
        };
        let spread: f64 = (0..row.dimension()).map(deviation).sum();
        if leader.score_row(row)?.is_some_and(|residuals| residuals.score() < EXACT * spread) {
            return Ok(filled);
        }
        for (j, value) in filled
            .iter_mut()
            .enumerate()
            .take(self.means.len())
            .filter(|(j, _)| self.squares[*j] > 0.0)
        {
            *value = self.means[j]
                + (self.products[j] / self.squares[j]).clamp(0.0, 1.0) * (*value - self.means[j]);
        }
        Ok(row.filled_from(filled))
    }
}

#[inline(always)]
fn add((count, mean): (&mut f64, &mut f64), value: f64) {
    *count += 1.0;
    *mean += (value - *mean) / *count;
}
