//! The exact sketch.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis};

use super::tally::StreamTally;
use super::{Pca, Sketch, SketchBuilder};
use crate::control::{Merge, MergeQuality};
use crate::data::Batch;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::{self, BLOCK_ROWS, GramBuffer, kernels, parallel};

/// Exact PCA from the d x d sum of squares. It merges exactly.
///
/// A row costs O(d^2) and a snapshot O(d^3). Columns may differ in size by any factor, as a time
/// stamp does from a sensor. But a combination of columns with less than d * 1e-16 of their own
/// variance is lost to rounding, and reported as 0. Finding that out costs
/// [`error_bound`](Sketch::error_bound) O(d^3). It is 0 unless that has happened, or rows came in
/// [single precision](Batch::in_single_precision), which adds 2.4e-5 of the total at worst.
///
/// It keeps small variances beside a column of far larger scale. It loses a small difference of
/// large columns, such as a start and an end time, if that variance is below about d × 1e-16 of
/// theirs. Its `error_bound` then says so.
///
/// ```
/// use subspaces::{online::Covariance, prelude::*};
///
/// let mut sketch = Covariance::new(2)?;
/// sketch.update(&[[3.0, 0.0], [-3.0, 0.0], [0.0, 1.0]])?;
/// sketch.update_row([0.0, -1.0])?;
/// assert!((sketch.pca(1)?.variance_ratios()[0] - 0.9).abs() < 1e-12); // 18 of 20
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Covariance {
    pub(super) tally: StreamTally,
    /// Only the lower triangle counts.
    pub(super) gram: Array2<f64>,
    /// Whether any rows came in single precision.
    pub(super) single: bool,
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

    fn empty(tally: StreamTally) -> Self {
        Self { gram: Array2::zeros((tally.dimension(), tally.dimension())), tally, single: false }
    }

    fn absorb(&mut self, rows: &Batch<'_>, range: Range<usize>) {
        let d = self.dimension();
        let mut buffer = GramBuffer::with_precision(d, range.len(), rows.is_single());
        self.single |= rows.is_single();
        // Fading is a pass over the whole matrix, so it waits for a full block.
        let step = if self.tally.memory < 1.0 { BLOCK_ROWS } else { buffer.step() };
        let mut block = linalg::aligned_zeros(range.len().min(step), d);
        let block = kernels::flat_mut(&mut block);
        for part in parallel::blocks(range, step) {
            buffer.upcoming = rows.memory_from(part.end);
            let (count, decay) = self.tally.absorb_block(rows, part, block);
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
        self.single |= later.single;
    }

    /// The whole sum of squares in the units of the components, less the constant columns.
    fn matrix(&self) -> Array2<f64> {
        let varies = |(j, &square): (usize, &f64)| {
            f64::from(!self.tally.center || self.tally.varies(j, square))
        };
        let factors: Array1<f64> = self
            .tally
            .factors()
            .unwrap_or_else(|| self.gram.diag().iter().enumerate().map(varies).collect());
        let mut matrix = &self.gram * &factors;
        matrix *= &factors.insert_axis(Axis(1));
        linalg::mirror(&mut matrix);
        matrix
    }

    /// The share of the largest eigenvalue of the correlations below which another is rounding.
    fn precision(&self) -> f64 {
        if self.single {
            4.0 * f64::from(f32::EPSILON)
        } else {
            f64::EPSILON * self.dimension().max(16) as f64
        }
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
            let mut part = Self::empty(self.tally.emptied());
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
        let matrix = self.matrix();
        let eigen = linalg::leading_eigen(matrix.view(), rank)?;
        let is_clear = |value: &f64| *value > 1e3 * self.precision() * eigen.values[0];
        if linalg::resolved_count(&eigen.values) == rank && eigen.values.iter().all(is_clear) {
            return Ok(self.tally.snapshot(Subspace::from_basis(eigen.vectors), eigen.values));
        }
        let (root, _) = linalg::gram_root(matrix.view(), self.precision())?;
        let (mut energies, axes) = linalg::singular_pairs(root.view(), rank)?;
        energies.truncate(axes.nrows());
        energies.resize(rank, 0.0);
        Ok(self
            .tally
            .snapshot(Subspace::from_directions(axes.reversed_axes(), rank), energies.into()))
    }

    fn is_centered(&self) -> bool {
        self.tally.center
    }

    fn error_bound(&self) -> Option<f64> {
        let (matrix, total) = (self.matrix(), self.tally.total());
        let lost = linalg::lost_in_gram(matrix.view(), self.precision()).unwrap_or(total);
        Some(lost + if self.single { linalg::SINGLE_ERROR * total } else { 0.0 })
    }
}

impl Merge for Covariance {
    fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
        self.tally.check_merge(&other.tally)?;
        self.append(other);
        Ok(MergeQuality::Exact)
    }
}
