//! Any sketch as an online learner.

use ndarray::Array1;

use super::{Covariance, FrequentDirections, IncrementalSvd, Sketch};
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::{Residuals, Subspace};
use crate::online::OnlineLearner;
use crate::online::gaussian::{Gaussian, completed};

/// Plays a sketch's leading components. It has no regret bound.
///
/// It learns from a row with gaps by filling them with their conditional mean. If the sketch
/// centres, losses and residuals are those of the row less the running mean; if not, a zero row
/// teaches nothing.
///
/// ```
/// use subspaces::{online::SketchLearner, prelude::*};
///
/// // It starts on the first axis, and is charged before it learns.
/// let mut learner = SketchLearner::incremental_svd(3, 1)?;
/// assert!((learner.observe([0.0, 3.0, 4.0])? - 25.0).abs() < 1e-12);
/// assert!(learner.observe([0.0, 6.0, 8.0])? < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SketchLearner<S> {
    pub(super) sketch: S,
    pub(super) rank: usize,
}

impl<S: Sketch> SketchLearner<S> {
    /// Plays the first `rank` components.
    ///
    /// # Errors
    /// If the rank is not from 1 to the sketch's [`max_rank`](Sketch::max_rank).
    pub fn new(sketch: S, rank: usize) -> Result<Self> {
        ensure::rank(rank, 1, sketch.max_rank())?;
        Ok(Self { sketch, rank })
    }

    /// The sketch.
    pub fn sketch(&self) -> &S {
        &self.sketch
    }

    fn estimate(&self, row: Row<'_>) -> Result<Array1<f64>> {
        let axes = Gaussian::directions(self.dimension(), self.rank).min(self.sketch.max_rank());
        self.sketch.pca(axes)?.estimate(row, self.rank)
    }

    /// Whether the row is one that the sketch should not count.
    fn is_idle(&self, row: Row<'_>) -> bool {
        row.energy() == 0.0 && (row.observed() == 0 || !self.sketch.is_centered())
    }
}

impl SketchLearner<Covariance> {
    /// Follow the leader: the best subspace for all past rows, at O(d^3) a row. It is excellent on
    /// steady data, and can be made to lose every round.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, or d x d would pass the default budget.
    pub fn leader(dimension: usize, rank: usize) -> Result<Self> {
        Self::new(Covariance::builder(dimension).center(false).build()?, rank)
    }
}

impl SketchLearner<IncrementalSvd> {
    /// Over an [`IncrementalSvd`] that does not centre.
    ///
    /// # Errors
    /// As [`IncrementalSvd::new`].
    pub fn incremental_svd(dimension: usize, rank: usize) -> Result<Self> {
        Self::new(IncrementalSvd::builder(dimension, rank).center(false).build()?, rank)
    }
}

impl SketchLearner<FrequentDirections> {
    /// Over a [`FrequentDirections`] that does not centre.
    ///
    /// # Errors
    /// As [`FrequentDirections::new`].
    pub fn frequent_directions(dimension: usize, rank: usize) -> Result<Self> {
        Self::new(FrequentDirections::builder(dimension, rank).center(false).build()?, rank)
    }
}

impl<S: Sketch> OnlineLearner for SketchLearner<S> {
    fn dimension(&self) -> usize {
        self.sketch.dimension()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    /// The first axes if the sketch fails to give a snapshot; scoring then gives the error.
    fn subspace(&self) -> Subspace {
        self.sketch
            .pca(self.rank)
            .map_or_else(|_| Subspace::initial(self.dimension(), self.rank), |pca| pca.subspace)
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.check(row)?;
        if self.is_idle(row) {
            Ok(())
        } else if row.is_complete() {
            self.sketch.update_batch(row.into())
        } else {
            let (values, weight) = completed(row, self.estimate(row)?);
            self.sketch.update_batch(Row::trusted(&values).weighing(weight).into())
        }
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        self.sketch.loss(row, self.rank)
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        if row.is_complete() && !self.is_idle(row) {
            return self.sketch.loss_then_update(row, self.rank);
        }
        let loss = self.expected_loss(row)?;
        self.learn(row).map(|()| loss)
    }

    fn score_row(&self, row: Row<'_>) -> Result<Option<Residuals>> {
        self.sketch.pca(self.rank)?.score(row)
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        Ok(row.filled_from(self.estimate(row)?))
    }
}
