//! The weight, mean and total energy of a stream, which every sketch tracks exactly.
//!
//! A tally turns each row into an innovation z, such that the centred sum of squares gains z z'
//! (Welford's recurrence). So a sketch only ever adds plain rows.

use std::ops::Range;

use ndarray::Array1;

use super::pca::Pca;
use crate::centering::{Columns, RunningMean, is_rounding};
use crate::data::{Batch, Row};
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::kernels::{self, vectorized};
use crate::linalg::parallel;

/// From this width on, threads share the columns of a block, and not its rows.
pub(super) const WIDE: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct StreamTally {
    pub center: bool,
    pub memory: f64,
    /// Rows of positive weight.
    pub rows: u64,
    pub weight: f64,
    /// The sum of w min(w, 1), which corrects the bias of a variance.
    pub overlap: f64,
    pub energy: f64,
    pub mean: RunningMean,
    /// Each column's part of the energy, if the columns are to be standardised.
    pub squares: Option<Vec<f64>>,
}

impl StreamTally {
    pub(super) fn new(dimension: usize, center: bool, memory: f64, standardize: bool) -> Self {
        Self {
            center,
            memory,
            rows: 0,
            weight: 0.0,
            overlap: 0.0,
            energy: 0.0,
            mean: RunningMean::zeros(dimension),
            squares: standardize.then(|| vec![0.0; dimension]),
        }
    }

    /// One with the same settings, and no rows.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.dimension(), self.center, self.memory, self.squares.is_some())
    }

    /// Each row's weight at the end of `range`, and a tally that has only counted those rows.
    pub(super) fn count(&self, rows: &Batch<'_>, range: Range<usize>) -> (Vec<f64>, Self) {
        let (mut weights, mut counted, mut decay) = (vec![0.0; range.len()], self.emptied(), 1.0);
        for (i, faded) in range.zip(&mut weights).rev().filter(|row| rows.weight(row.0) > 0.0) {
            *faded = rows.weight(i) * decay;
            counted.rows += 1;
            counted.weight += *faded;
            counted.overlap += *faded * rows.weight(i).min(1.0) * decay;
            decay *= self.memory;
        }
        (weights, counted)
    }

    /// Completes a [`count`](Self::count) with the moments of its rows.
    pub(super) fn set_moments(&mut self, columns: &Columns) {
        let squares = columns.spread.pow2() * self.weight;
        (self.mean.main, self.energy) = (columns.center.to_vec(), squares.sum());
        self.squares.iter_mut().for_each(|own| *own = squares.to_vec());
    }

    pub(super) fn dimension(&self) -> usize {
        self.mean.main.len()
    }

    /// Writes the row less the mean.
    pub(super) fn deviation(&self, row: Row<'_>, out: &mut [f64]) {
        row.copy_to(out);
        if self.center {
            self.mean.subtract_from(out);
        }
    }

    /// Takes in a row of positive weight and writes its innovation. Returns the innovation's
    /// squared length over that of the row's deviation.
    pub(super) fn absorb(&mut self, row: Row<'_>, out: &mut [f64]) -> f64 {
        let (share, gain) = self.step(row.weight());
        row.copy_to(out);
        if self.center {
            self.mean.approach(out, share, gain.sqrt());
        } else if gain != 1.0 {
            kernels::scale(out, gain.sqrt());
        }
        self.add_squares(out);
        gain
    }

    /// Counts one row, and returns what [`join`](Self::join) does.
    fn step(&mut self, weight: f64) -> (f64, f64) {
        self.fade(1);
        self.overlap += weight * weight.min(1.0);
        self.join(weight)
    }

    /// Ages everything by this many rows, and returns the factor.
    fn fade(&mut self, rows: u64) -> f64 {
        let decay = if rows == 1 { self.memory } else { self.memory.powf(rows as f64) };
        self.rows += rows;
        self.weight *= decay;
        self.overlap *= decay * decay;
        self.energy *= decay;
        if let Some(squares) = self.squares.as_mut().filter(|_| decay < 1.0) {
            kernels::scale(squares, decay);
        }
        decay
    }

    /// Adds the weight of a point. Returns its share of the total, and the factor with which its
    /// squared deviation enters the sum of squares.
    fn join(&mut self, weight: f64) -> (f64, f64) {
        let share = weight / (self.weight + weight);
        let gain = if self.center { self.weight * share } else { weight };
        self.weight += weight;
        (share, gain)
    }

    fn add_squares(&mut self, innovation: &[f64]) {
        self.energy += kernels::square(innovation);
        self.add_column_squares(innovation);
    }

    fn add_column_squares(&mut self, innovation: &[f64]) {
        if let Some(squares) = &mut self.squares {
            vectorized(
                #[inline(always)]
                || squares.iter_mut().zip(innovation).for_each(|(sum, z)| *sum += z * z),
            );
        }
    }

    /// Takes in some rows and writes their innovations, each faded to the end of the block.
    /// Returns how many there are, and the factor by which earlier rows fade.
    pub(super) fn absorb_block(
        &mut self,
        rows: &Batch<'_>,
        range: Range<usize>,
        out: &mut [f64],
    ) -> (usize, f64) {
        /// The columns that a thread takes, and the rows of them that it keeps in cache.
        const COLUMNS: usize = 1024;
        const ROWS: usize = 8;
        let (d, center, mut decay) = (self.dimension(), self.center, 1.0);
        let mut kept = Vec::with_capacity(range.len());
        kept.extend(range.map(|i| rows.row(i)).filter(|row| row.weight() > 0.0));
        let mut steps: Vec<(f64, f64)> = kept.iter().map(|row| self.step(row.weight())).collect();
        for (_, factor) in steps.iter_mut().rev() {
            (*factor, decay) = (f64::sqrt(*factor * decay), decay * self.memory);
        }

        // A strip has its first column, its part of the mean, and its part of each output row.
        let out = &mut out[..kept.len() * d];
        let strips = (0..d).step_by(COLUMNS).zip(self.mean.parts(COLUMNS));
        let mut strips: Vec<_> =
            strips.map(|(first, mean)| (first, mean, Vec::with_capacity(kept.len()))).collect();
        for row in out.chunks_exact_mut(d) {
            strips.iter_mut().zip(row.chunks_mut(COLUMNS)).for_each(|(to, part)| to.2.push(part));
        }
        let energies = parallel::map_mut(&mut strips, d >= WIDE, &|(first, mean, parts)| {
            let mut energy = 0.0;
            for few in parallel::blocks(0..kept.len(), ROWS) {
                let (parts, steps) = (&mut parts[few.clone()], &steps[few.clone()]);
                for (row, part) in kept[few].iter().zip(&mut *parts) {
                    row.copy_columns_to(*first, part);
                }
                if center {
                    mean.approach_each(parts, steps);
                } else {
                    let scaled = parts.iter_mut().zip(steps).filter(|(_, step)| step.1 != 1.0);
                    scaled.for_each(|(part, step)| kernels::scale(part, step.1));
                }
                energy += parts.iter().map(|part| kernels::square(part)).sum::<f64>();
            }
            energy
        });
        self.energy += energies.iter().sum::<f64>();
        out.chunks_exact(d).for_each(|innovation| self.add_column_squares(innovation));
        (kept.len(), decay)
    }

    pub(super) fn check_merge(&self, other: &Self) -> Result<()> {
        ensure::same("the dimension", self.dimension(), other.dimension())?;
        ensure::same("center", self.center, other.center)?;
        ensure::same("standardize", self.squares.is_some(), other.squares.is_some())?;
        ensure::same("memory", self.memory, other.memory)
    }

    /// Takes in later rows. Returns the factor by which ours fade, and the innovation that the
    /// difference of the means adds.
    pub(super) fn merge(&mut self, later: &Self) -> (f64, Vec<f64>) {
        let (decay, mut between) = (self.fade(later.rows), vec![0.0; self.dimension()]);
        if later.weight > 0.0 {
            let (share, gain) = self.join(later.weight);
            between = self.mean.approach_mean(&later.mean, share, gain.sqrt());
        }
        self.add_squares(&between);
        self.overlap += later.overlap;
        self.energy += later.energy;
        if let (Some(ours), Some(theirs)) = (&mut self.squares, &later.squares) {
            kernels::add_scaled(ours, 1.0, theirs);
        }
        (decay, between)
    }

    /// n - 1 for unit or whole weights, and the unbiased divisor for weights below 1.
    fn divisor(&self) -> f64 {
        let divisor = self.weight - self.overlap / self.weight;
        if divisor > 1e-9 * self.weight {
            divisor
        } else if self.weight > 0.0 {
            self.weight
        } else {
            1.0
        }
    }

    /// Whether column j, with this sum of squares, varies by more than rounding.
    pub(super) fn varies(&self, j: usize, square: f64) -> bool {
        /// A smaller sum has lost digits to underflow.
        const LEAST: f64 = 1e-300;
        square > LEAST && !is_rounding((square / self.weight).sqrt(), self.mean.main[j])
    }

    /// If it standardises: one over each column's standard deviation, or 0 where there is none.
    pub(super) fn factors(&self) -> Option<Array1<f64>> {
        let root = self.divisor().sqrt();
        let factor = |(j, &square): (usize, &f64)| {
            if self.varies(j, square) { root / square.sqrt() } else { 0.0 }
        };
        Some(self.squares.as_ref()?.iter().enumerate().map(factor).collect())
    }

    /// The sum of squares with each column times its factor.
    pub(super) fn energy_under(&self, factors: Option<&Array1<f64>>) -> f64 {
        let Some((squares, factors)) = self.squares.as_ref().zip(factors) else {
            return self.energy;
        };
        squares.iter().zip(factors).map(|(square, factor)| square * factor * factor).sum()
    }

    /// The sum of squares in the units of the components.
    pub(super) fn total(&self) -> f64 {
        self.energy_under(self.factors().as_ref())
    }

    pub(super) fn snapshot(&self, subspace: Subspace, energies: Array1<f64>) -> Pca {
        let invert = |factor: f64| if factor > 0.0 { factor.recip() } else { 0.0 };
        let (mean, scale) =
            (self.mean.values().collect(), self.factors().map(|factors| factors.mapv(invert)));
        Pca::of_energies(subspace, mean, scale, energies, self.total(), self.divisor())
    }
}
