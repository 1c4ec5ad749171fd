//! The exact sketch.

use std::ops::Range;

use ndarray::Array2;

use super::tally::Tally;
use super::{Pca, Sketch, SketchBuilder};
use crate::control::{Merge, MergeQuality};
use crate::error::{Result, ensure};
use crate::geometry::{Batch, Subspace};
use crate::linalg::{self, BLOCK_ROWS, GramBuffer, kernels, parallel};

/// Exact PCA from the d x d sum of squares. It merges exactly.
///
/// A row costs O(d^2) and a snapshot O(d^3). Variances below about d * 1e-16 of the largest are
/// lost to rounding, and reported as 0.
#[derive(Clone, Debug)]
pub struct Covariance {
    pub(super) tally: Tally,
    /// Only the lower triangle counts.
    pub(super) gram: Array2<f64>,
}

impl SketchBuilder<Covariance> {
    /// An empty sketch.
    ///
    /// # Errors
    /// If the dimension is 0, the memory is out of range, or d x d would pass the budget.
    pub fn build(self) -> Result<Covariance> {
        ensure::at_least("features", 1, self.dimension)?;
        self.budget.admit_square(
            self.dimension,
            "raise the budget, or use `IncrementalSvd` or `FrequentDirections`",
        )?;
        Ok(Covariance::empty(self.tally()?))
    }
}

impl Covariance {
    /// A sketch that centres and never forgets.
    ///
    /// # Errors
    /// If the dimension is 0, or d x d would pass the default budget.
    pub fn new(dimension: usize) -> Result<Self> {
        Self::builder(dimension).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize) -> SketchBuilder<Self> {
        SketchBuilder::new(dimension, dimension)
    }

    /// The number of rows of positive weight so far, merged ones included.
    pub fn rows(&self) -> u64 {
        self.tally.rows
    }

    fn empty(tally: Tally) -> Self {
        Self { gram: Array2::zeros((tally.dimension(), tally.dimension())), tally }
    }

    fn absorb(&mut self, rows: &Batch<'_>, range: Range<usize>) {
        let d = self.dimension();
        let mut buffer = GramBuffer::new(d, range.len());
        // Fading is a pass over the whole matrix, so it waits for a full block.
        let step = if self.tally.memory < 1.0 { BLOCK_ROWS } else { buffer.step() };
        let mut block = vec![0.0; range.len().min(step) * d];
        for part in parallel::blocks(range, step) {
            buffer.upcoming = rows.memory_from(part.end);
            let (count, decay) = self.tally.absorb_block(rows, part, &mut block);
            if decay < 1.0 {
                buffer.flush(&mut self.gram);
                self.gram *= decay;
            }
            buffer.push(&mut self.gram, &block[..count * d]);
        }
        buffer.flush(&mut self.gram);
    }

    fn append(&mut self, later: &Self) {
        let (decay, between) = self.tally.merge(&later.tally);
        self.gram *= decay;
        kernels::add_outer(kernels::flat_mut(&mut self.gram), 1.0, &between, &between);
        self.gram += &later.gram;
    }
}

impl Sketch for Covariance {
    fn dimension(&self) -> usize {
        self.tally.dimension()
    }

    fn update_batch(&mut self, rows: Batch<'_>) -> Result<()> {
        let d = self.dimension();
        rows.require_complete(d)?;
        let pieces = linalg::gram_pieces(rows.len(), d);
        if pieces < 2 {
            self.absorb(&rows, 0..rows.len());
            return Ok(());
        }
        let piece = |range: Range<usize>| {
            let mut part = Self::empty(Tally::new(d, self.tally.center, self.tally.memory));
            part.absorb(&rows, range);
            part
        };
        let all = parallel::reduce(0..rows.len(), pieces, &piece, &|mut earlier: Self, later| {
            earlier.append(&later);
            earlier
        });
        self.append(&all);
        Ok(())
    }

    fn pca(&self, rank: usize) -> Result<Pca> {
        ensure::rank(rank, 0, self.dimension())?;
        let mut gram = self.gram.clone();
        linalg::mirror(&mut gram);
        let eigen = linalg::leading_eigen(gram.view(), rank)?;
        let rounding =
            f64::EPSILON * self.dimension().max(16) as f64 * linalg::max_abs(&eigen.values);
        Ok(self.tally.snapshot(
            Subspace::from_basis(eigen.vectors),
            eigen.values.mapv(|energy| if energy > rounding { energy } else { 0.0 }),
        ))
    }

    fn is_centered(&self) -> bool {
        self.tally.center
    }

    fn error_bound(&self) -> Option<f64> {
        Some(0.0)
    }
}

impl Merge for Covariance {
    fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
        self.tally.check_merge(&other.tally)?;
        self.append(other);
        Ok(MergeQuality::Exact)
    }
}
