//! The two sketches in O(d k) memory.

use super::engine::LowRank;
use super::{Pca, Sketch, SketchBuilder};
use crate::control::{Merge, MergeQuality};
use crate::data::{Batch, Row};
use crate::error::Result;

macro_rules! low_rank_sketch {
    ($(#[$doc:meta])* $name:ident, $shrinks:expr, $quality:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(pub(in crate::online) LowRank);

        impl SketchBuilder<$name> {
            /// The directions held beyond the rank, in which new ones gather strength. The default
            /// is the rank, and at least 2.
            #[must_use]
            pub fn spare(mut self, spare: usize) -> Self {
                self.spare = Some(spare);
                self
            }

            /// An empty sketch.
            ///
            /// # Errors
            /// If the rank is not from 1 to the dimension, the memory is out of range, or the
            /// budget is too small.
            pub fn build(self) -> Result<$name> {
                LowRank::build(&self, $shrinks).map($name)
            }
        }

        impl $name {
            /// A sketch for `rank` components that centres and never forgets.
            ///
            /// # Errors
            /// If the rank is not from 1 to the dimension, or the default budget is too small.
            pub fn new(dimension: usize, rank: usize) -> Result<Self> {
                Self::builder(dimension, rank).build()
            }

            /// The settings, to change before building.
            pub fn builder(dimension: usize, rank: usize) -> SketchBuilder<Self> {
                SketchBuilder::new(dimension, rank)
            }

            /// The number of rows of positive weight so far, merged ones included.
            pub fn rows(&self) -> u64 {
                self.0.tally.rows
            }
        }

        impl Sketch for $name {
            fn dimension(&self) -> usize {
                self.0.tally.dimension()
            }

            fn update_batch(&mut self, rows: Batch<'_>) -> Result<()> {
                self.0.update(rows)
            }

            fn pca(&self, rank: usize) -> Result<Pca> {
                self.0.pca(rank)
            }

            fn max_rank(&self) -> usize {
                self.0.spectrum.directions()
            }

            fn is_centered(&self) -> bool {
                self.0.tally.center
            }

            fn error_bound(&self) -> Option<f64> {
                self.0.error_bound()
            }

            fn loss(&self, row: Row<'_>, rank: usize) -> Result<f64> {
                self.0.loss(row, rank)
            }

            fn loss_then_update(&mut self, row: Row<'_>, rank: usize) -> Result<f64> {
                self.0.loss_then_update(row, rank)
            }
        }

        impl Merge for $name {
            fn merge(&mut self, other: &Self) -> Result<MergeQuality> {
                self.0.merge(&other.0).map(|()| MergeQuality::$quality)
            }
        }
    };
}

low_rank_sketch! {
    /// The fastest sketch: the leading l = rank + spare directions and their energies.
    ///
    /// It is exact while the rows span at most l directions. Beyond that it promises nothing, its
    /// result depends a little on how rows are batched, and its merge is heuristic. It is close
    /// to exact PCA where the variances fall off, and understates those in a flat run. A single row costs O(d l + l^3) and allocates nothing. In
    /// batches of 16 l rows or more, a row costs O(d l). A batch of wide
    /// [sparse rows](crate::geometry::SparseBatch) pays O(d l^2) only once for every sqrt(8 d l) rows,
    /// so pass thousands at a time.
    ///
    /// The update by a single row follows
    /// ["Fast low-rank modifications of the thin singular value decomposition"](https://doi.org/10.1016/j.laa.2005.07.021).
    ///
    /// ```
    /// use subspaces::{online::IncrementalSvd, prelude::*};
    ///
    /// // A thousand columns that all follow one signal.
    /// let mut sketch = IncrementalSvd::new(1000, 2)?;
    /// for t in (0..50).map(f64::from) {
    ///     sketch.update_row(vec![t.sin(); 1000])?;
    /// }
    /// assert!(sketch.pca(2)?.variance_ratios()[0] > 0.999);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    IncrementalSvd, false, Heuristic
}

low_rank_sketch! {
    /// [`IncrementalSvd`] with a guarantee: it shrinks every energy by the largest that it drops.
    ///
    /// In every direction it holds at most the true sum of squares, and at least that less
    /// [`error_bound`](Sketch::error_bound). For every k <= l, that bound is at most the best
    /// rank-k loss / (l + 1 - k). Both hold after any merges, and with centring and forgetting.
    /// Snapshots add the bound back, so their variances err upward.
    ///
    /// It is from
    /// ["Frequent Directions: Simple and Deterministic Matrix Sketching"](https://arxiv.org/abs/1501.01711).
    ///
    /// ```
    /// use subspaces::{ndarray::{Array2, array}, online::FrequentDirections, prelude::*};
    ///
    /// // Five directions, of which it holds three. The first has a sum of squares of 100.
    /// let mut sketch = FrequentDirections::builder(5, 1).center(false).build()?;
    /// sketch.update(Array2::from_diag(&array![10.0, 4.0, 3.0, 2.0, 1.0]))?;
    /// let bound = sketch.error_bound().unwrap();
    /// assert!((sketch.pca(1)?.energies()[0] - 100.0).abs() <= bound && bound <= 10.0);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    FrequentDirections, true, Bounded
}
