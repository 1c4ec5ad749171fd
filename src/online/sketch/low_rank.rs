//! The two sketches in O(d k) memory.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::spectrum::Spectrum;
use super::tally::Tally;
use super::{Pca, Sketch, SketchBuilder};
use crate::control::{Merge, MergeQuality};
use crate::error::{Result, ensure};
use crate::geometry::{Batch, Row, Subspace};
use crate::linalg::kernels::{self, flat};
use crate::linalg::{self, parallel, product};

/// A large block has this many rows for each direction held.
const LARGE_BLOCK: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct LowRank {
    pub tally: Tally,
    pub spectrum: Spectrum,
    /// For Frequent Directions, what has been taken from every direction so far.
    pub shrinkage: Option<f64>,
}

impl LowRank {
    fn build<S>(settings: &SketchBuilder<S>, shrinkage: Option<f64>) -> Result<Self> {
        let d = settings.dimension;
        ensure::dimension_and_rank(d, settings.rank)?;
        let directions =
            settings.rank.saturating_add(settings.spare.unwrap_or(settings.rank.max(2))).min(d);
        // The stored rows, a block of new ones, and a decomposition of both.
        settings
            .budget
            .admit(&[12, directions.saturating_add(2), d], "raise the budget, or lower the rank")?;
        Ok(Self { tally: settings.tally()?, spectrum: Spectrum::new(d, directions), shrinkage })
    }

    fn fade(&mut self, decay: f64) {
        self.spectrum.fade(decay);
        self.shrinkage.iter_mut().for_each(|shrinkage| *shrinkage *= decay);
    }

    fn shrink(&mut self, dropped: f64) {
        if let Some(shrinkage) = &mut self.shrinkage {
            *shrinkage += dropped;
            self.spectrum
                .energies
                .iter_mut()
                .for_each(|energy| *energy = (*energy - dropped).max(0.0));
        }
    }

    fn check(&self, row: Row<'_>, rank: usize) -> Result<()> {
        row.require_dimension(self.tally.dimension())?;
        ensure::rank(rank, 0, self.spectrum.directions())
    }

    fn loss(&self, row: Row<'_>, rank: usize) -> Result<f64> {
        self.check(row, rank)?;
        if !row.is_complete() {
            return self.pca(rank)?.loss(row);
        }
        let mut x = vec![0.0; row.dimension()];
        self.tally.deviation(row, &mut x);
        Ok(row.weight() * self.spectrum.loss(&mut x, rank))
    }

    fn loss_then_update(&mut self, row: Row<'_>, rank: usize) -> Result<f64> {
        self.check(row, rank)?;
        row.require_complete()?;
        // The loss falls out of the update, unless centring shrinks the innovation to next to nothing.
        let early = self.tally.center && self.tally.weight * self.tally.memory < row.weight();
        let loss = early.then(|| self.loss(row, rank)).transpose()?;
        Ok(loss.unwrap_or(self.add_row(row, rank)))
    }

    fn add_row(&mut self, row: Row<'_>, rank: usize) -> f64 {
        if row.weight() == 0.0 {
            return 0.0;
        }
        let gain = self.tally.absorb(row, self.spectrum.next_row());
        self.fade(self.tally.memory);
        let (loss, dropped) = self.spectrum.add_row(rank);
        self.shrink(dropped);
        if gain > 0.0 { loss * (row.weight() / gain) } else { 0.0 }
    }

    fn update(&mut self, rows: Batch<'_>) -> Result<()> {
        let (d, l) = (self.tally.dimension(), self.spectrum.directions());
        rows.require_complete(d)?;
        if rows.len() <= 4 + l / 4 {
            rows.rows().for_each(|row| _ = self.add_row(row, 0));
            return Ok(());
        }
        /// A block stays below 32 MiB however wide the rows, if that leaves it two a direction.
        const BLOCK_ENTRIES: usize = 1 << 22;
        let size = (LARGE_BLOCK * l).max(512).min(BLOCK_ENTRIES / d).max(2 * l);
        // A decomposition could fail, so the work is done on a copy.
        let (mut next, mut block) = (self.clone(), vec![0.0; size.min(rows.len()) * d]);
        parallel::blocks(0..rows.len(), size)
            .try_for_each(|range| next.add_rows(&rows, range, &mut block))?;
        *self = next;
        Ok(())
    }

    fn add_rows(
        &mut self,
        rows: &Batch<'_>,
        range: Range<usize>,
        buffer: &mut [f64],
    ) -> Result<()> {
        let (d, l, before) =
            (self.tally.dimension(), self.spectrum.directions(), self.tally.energy);
        let (count, decay) = self.tally.absorb_block(rows, range, buffer);
        self.fade(decay);
        let block = ArrayView2::from_shape((count, d), &buffer[..count * d]).expect("whole rows");
        // The decomposition takes the lesser side, so narrow rows go in all at once.
        let size = if d <= 3 * l + 16 { count.max(1) } else { (2 * l).max(16) };
        if count > size
            && let Some(condensed) = self.condense(block, before * decay)?
        {
            return self.add_block(condensed.view());
        }
        block.axis_chunks_iter(Axis(0), size).try_for_each(|part| self.add_block(part))
    }

    /// A large block B that holds no surprise, cut down to the l combinations of its rows that
    /// reach along the current axes V: Q'B, where Q spans B V'. What is left out is orthogonal to
    /// the axes, and adding the rest is a step of the power method. O(d l) a row.
    ///
    /// Frequent Directions cannot do this, since it could not account for what is left out.
    fn condense(
        &self,
        block: ArrayView2<'_, f64>,
        past_energy: f64,
    ) -> Result<Option<Array2<f64>>> {
        /// How much more than in the past may lie outside the axes.
        const SURPRISE: f64 = 1.2;
        let energy = self.tally.energy - past_energy;
        if self.shrinkage.is_some() || past_energy < 0.8 * energy || energy <= 0.0 {
            return Ok(None);
        }
        let along = product(block, self.spectrum.axes(self.spectrum.directions()).t());
        let outside = 1.0 - kernels::square(flat(&along)) / energy;
        if outside > SURPRISE * (1.0 - self.spectrum.energies.iter().sum::<f64>() / past_energy) {
            return Ok(None);
        }
        Ok(Some(product(linalg::column_span(along.view())?.t(), block)))
    }

    fn add_block(&mut self, block: ArrayView2<'_, f64>) -> Result<()> {
        let dropped = self.spectrum.add_block(block)?;
        self.shrink(dropped);
        Ok(())
    }

    fn pca(&self, rank: usize) -> Result<Pca> {
        ensure::rank(rank, 0, self.spectrum.directions())?;
        let energies = self.spectrum.energies[..rank]
            .iter()
            .map(|energy| energy + self.shrinkage.unwrap_or(0.0));
        /// Squared rounding, which single rows leave where there is no energy.
        const ROUNDING: f64 = 1e-26;
        let energies = energies
            .map(|energy| if energy > ROUNDING * self.tally.energy { energy } else { 0.0 })
            .collect();
        Ok(self
            .tally
            .snapshot(Subspace::from_basis(self.spectrum.axes(rank).reversed_axes()), energies))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.tally.check_merge(&other.tally)?;
        ensure::same(
            "rank plus spare directions",
            self.spectrum.directions(),
            other.spectrum.directions(),
        )?;
        let mut next = self.clone();
        let (decay, between) = next.tally.merge(&other.tally);
        next.fade(decay);
        let mut block = other.spectrum.scaled_axes();
        block.push_row(ndarray::aview1(&between)).expect("equal widths");
        next.add_block(block.view())?;
        next.shrinkage = next.shrinkage.zip(other.shrinkage).map(|(ours, theirs)| ours + theirs);
        *self = next;
        Ok(())
    }
}

macro_rules! low_rank_sketch {
    ($(#[$doc:meta])* $name:ident, $shrinkage:expr, $quality:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(pub(super) LowRank);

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
                LowRank::build(&self, $shrinkage).map($name)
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
                self.0.shrinkage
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
    /// result depends a little on how rows are batched, and its merge is heuristic; in practice it
    /// is very close to exact PCA. A single row costs O(d l + l^3) and allocates nothing. In
    /// batches of 16 l rows or more, a row costs O(d l).
    IncrementalSvd, None, Heuristic
}

low_rank_sketch! {
    /// [`IncrementalSvd`] with a guarantee: it shrinks every energy by the largest that it drops.
    ///
    /// In every direction it holds at most the true sum of squares, and at least that less
    /// [`error_bound`](Sketch::error_bound). For every k <= l, that bound is at most the best
    /// rank-k loss / (l + 1 - k). Both hold after any merges, and with centring and forgetting.
    /// Snapshots add the bound back, so their variances err upward.
    FrequentDirections, Some(0.0), Bounded
}
