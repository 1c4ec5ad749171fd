//! A large block of rows, cut down to a few in one pass.
//!
//! With B the rows and V the sketch's axes, it keeps Q'B, where Q spans B V': the l combinations of
//! the rows that reach along the axes. What is left out is orthogonal to the axes, and adding the
//! rest is a step of the power method. O(d l) a row.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::tally::{StreamTally, WIDE};
use crate::data::Batch;
use crate::geometry::rows_in_cache;
use crate::linalg::{self, Panels, kernels::flat_mut, parallel};

/// The sums V B'B and V B'B V' over some rows, and their tally.
pub(super) struct Condensed {
    pub tally: StreamTally,
    image: Array2<f64>,
    along: Array2<f64>,
}

impl Condensed {
    /// For rows that follow those of `before`, whose tally it continues.
    pub(super) fn of(
        rows: &Batch<'_>,
        range: Range<usize>,
        before: &StreamTally,
        axes: ArrayView2<'_, f64>,
        buffer: &mut Vec<f64>,
    ) -> Self {
        /// Joining two pieces costs as much as a few rows.
        const PIECE_ROWS: usize = 256;
        let (l, d) = axes.dim();
        let start = |tally: StreamTally| Self {
            tally,
            image: linalg::aligned_zeros(l, d),
            along: Array2::zeros((l, l)),
        };
        let (first, panels) = (range.start, (d < WIDE).then(|| Panels::<f64>::new(axes.t())));
        let piece = |part: Range<usize>, step: usize, buffer: &mut Vec<f64>| {
            let mut sums =
                start(if part.start == first { before.clone() } else { before.emptied() });
            linalg::make_room(buffer, step * d);
            for block in parallel::blocks(part, step) {
                let upcoming = rows.memory(block.end..block.end + step);
                let (count, decay) = sums.tally.absorb_block(rows, block, buffer);
                let along = panels.as_ref().map(|panels| {
                    let mut along = Array2::zeros((count, l));
                    panels.add_product(flat_mut(&mut along), buffer, upcoming);
                    along
                });
                sums.add(decay, &buffer[..count * d], along, axes);
            }
            sums
        };
        if d >= WIDE {
            return piece(range.clone(), range.len(), buffer);
        }
        let pieces =
            parallel::pieces_for(range.len() * d * l / 8).min(range.len() / PIECE_ROWS).min(8);
        let piece = |part| piece(part, rows_in_cache(d), &mut Vec::new());
        parallel::reduce(range, pieces, &piece, &|mut earlier: Self, later| {
            let (decay, between) = earlier.tally.merge(&later.tally);
            earlier.add(decay, &between, None, axes);
            earlier.image += &later.image;
            earlier.along += &later.along;
            earlier
        })
    }

    /// `along` has the rows' coordinates, if they are known.
    fn add(
        &mut self,
        decay: f64,
        rows: &[f64],
        along: Option<Array2<f64>>,
        axes: ArrayView2<'_, f64>,
    ) {
        if decay < 1.0 {
            self.image *= decay;
            self.along *= decay;
        }
        let d = axes.ncols();
        let rows = ArrayView2::from_shape((rows.len() / d, d), rows).expect("whole rows");
        let along = along.unwrap_or_else(|| linalg::cross_rows(rows, axes));
        linalg::mix_rows(self.image.view_mut(), true, along.t(), rows);
        linalg::add_product(self.along.view_mut(), 1.0, along.t(), along.view());
    }

    /// The rows' sum of squares along the axes.
    pub(super) fn energy_along(&self) -> f64 {
        self.along.diag().sum()
    }

    /// Q'B, unless the rows' coordinates are too nearly dependent to be made orthonormal.
    pub(super) fn rows(&self) -> Option<Array2<f64>> {
        /// The rows then keep ten digits.
        const LARGEST_INVERSE: f64 = 1e3;
        let (matrix, lengths) = linalg::correlations(self.along.view());
        let inverse = linalg::inverse_cholesky(matrix.view())
            .filter(|inverse| linalg::max_abs(inverse) < LARGEST_INVERSE)?;
        let weights = inverse / lengths;
        let mut rows = linalg::aligned_zeros(self.image.nrows(), self.image.ncols());
        linalg::mix_rows(rows.view_mut(), false, weights.view(), self.image.view());
        Some(rows)
    }
}
