//! The trait of sketches.

use std::fmt::Debug;

use super::pca::Pca;
use crate::data::{AsBatch, AsRow, Batch, Row};
use crate::error::Result;

/// A summary of rows, of a size that does not grow with them.
///
/// The built-in sketches take single rows or batches of any size, with row weights, from the
/// first row on. They centre by default, can forget, and [merge](crate::control::Merge). For rows
/// with gaps, wrap one in a [`SketchLearner`](super::SketchLearner).
///
/// ```
/// use subspaces::{online::IncrementalSvd, prelude::*};
///
/// let mut sketch = IncrementalSvd::new(2, 1)?;
/// sketch.update(&[[13.0, 14.0], [7.0, 6.0]])?;
/// sketch.update_row(&[10.0, 10.0])?;
/// let pca = sketch.pca(1)?;
/// assert!((pca.variances()[0] - 25.0).abs() < 1e-12 && (pca.components()[(0, 1)] - 0.8).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Sketch: Debug + Send + Sync {
    /// The number of entries in a row.
    fn dimension(&self) -> usize;

    /// Adds checked rows, of which there may be none.
    ///
    /// # Errors
    /// If the width is wrong, or the rows have gaps or entry weights. No row is then added.
    fn update_batch(&mut self, rows: Batch<'_>) -> Result<()>;

    /// A snapshot of the first `rank` components. Before any row, they are the first axes.
    ///
    /// # Errors
    /// If the rank exceeds [`max_rank`](Self::max_rank).
    fn pca(&self, rank: usize) -> Result<Pca>;

    /// The most components that it can give.
    fn max_rank(&self) -> usize {
        self.dimension()
    }

    /// Whether it subtracts the running mean.
    fn is_centered(&self) -> bool {
        false
    }

    /// The most by which the sum of squares that it holds in any direction falls short of the
    /// true one, if that is known. It is on the scale of [`Pca::energies`].
    fn error_bound(&self) -> Option<f64> {
        None
    }

    /// The loss of a row against the first `rank` components. Override it only for speed.
    ///
    /// # Errors
    /// If the row's length or the rank is wrong.
    fn loss(&self, row: Row<'_>, rank: usize) -> Result<f64> {
        self.pca(rank)?.loss(row)
    }

    /// [`loss`](Self::loss), and then adds the row. Override it only for speed.
    ///
    /// # Errors
    /// As those two steps.
    fn loss_then_update(&mut self, row: Row<'_>, rank: usize) -> Result<f64> {
        let loss = self.loss(row, rank)?;
        self.update_batch(row.into()).map(|()| loss)
    }

    /// Adds n x d rows. For row weights, pass a [`Batch`].
    ///
    /// # Errors
    /// If the width is wrong, or an entry is missing or not finite. No row is then added.
    fn update(&mut self, rows: impl AsBatch) -> Result<()>
    where
        Self: Sized,
    {
        self.update_batch(rows.as_batch()?)
    }

    /// Adds one row.
    ///
    /// # Errors
    /// As [`update`](Self::update).
    fn update_row(&mut self, row: impl AsRow) -> Result<()>
    where
        Self: Sized,
    {
        self.update_batch(row.as_row()?.into())
    }
}

impl<S: Sketch + ?Sized> Sketch for Box<S> {
    fn dimension(&self) -> usize {
        S::dimension(self)
    }

    fn update_batch(&mut self, rows: Batch<'_>) -> Result<()> {
        S::update_batch(self, rows)
    }

    fn pca(&self, rank: usize) -> Result<Pca> {
        S::pca(self, rank)
    }

    fn max_rank(&self) -> usize {
        S::max_rank(self)
    }

    fn is_centered(&self) -> bool {
        S::is_centered(self)
    }

    fn error_bound(&self) -> Option<f64> {
        S::error_bound(self)
    }

    fn loss(&self, row: Row<'_>, rank: usize) -> Result<f64> {
        S::loss(self, row, rank)
    }

    fn loss_then_update(&mut self, row: Row<'_>, rank: usize) -> Result<f64> {
        S::loss_then_update(self, row, rank)
    }
}
