//! The information in the tasks at one point, which sets the search's scale and its new directions.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::likelihood::{Parameters, Sample, Scratch};
use crate::error::Result;
use crate::estimators::transform::whitener;
use crate::linalg::kernels::flat_mut;
use crate::linalg::{self, BLOCK_ROWS, parallel};

/// Sums over tasks, with W and u as in the likelihood. All are p + 1 wide: the last entry is the
/// target's.
pub(super) struct Information {
    /// Of W.
    pub gram: Array2<f64>,
    /// Of u u': the cross moments, weighted by the current model.
    pub scores: Array2<f64>,
    /// Of W_ii^2, and of (u_i^2 - W_ii)^2.
    pub diagonal_squares: Array1<f64>,
    pub excess_squares: Array1<f64>,
    /// Of an estimate of the squared Frobenius norm of the varying slopes' part of W.
    pub isotropic_squares: f64,
    pub tasks: f64,
}

/// Adds the Gram matrix of the waiting rows, if there are at least `least`.
fn flush(sum: &mut Array2<f64>, waiting: &mut Vec<f64>, least: usize) {
    let shape = (waiting.len() / sum.ncols(), sum.ncols());
    if shape.0 >= least {
        linalg::add_gram(
            sum.view_mut(),
            1.0,
            ArrayView2::from_shape(shape, waiting).expect("whole rows"),
        );
        waiting.clear();
    }
}

impl Information {
    /// O(sum m p^2).
    pub(super) fn at(sample: &Sample<'_>, parameters: &Parameters) -> Self {
        let (directions, slopes) =
            (parameters.directions(), sample.design.scaling.varying_slopes());
        let (width, varying) = (directions.ncols(), slopes.sum().max(1.0));
        let piece = |part: Range<usize>| {
            let (square, line) = (Array2::zeros((width, width)), Array1::zeros(width));
            let (mut u, mut diagonal) = (line.clone(), line.clone());
            let mut sum = Self {
                gram: square.clone(),
                scores: square,
                diagonal_squares: line.clone(),
                excess_squares: line,
                isotropic_squares: 0.0,
                tasks: part.len() as f64,
            };
            let (mut scratch, mut rows, mut scores) = (Scratch::default(), Vec::new(), Vec::new());
            for &j in &sample.tasks[part] {
                let block = &sample.design.blocks[j];
                scratch.whiten(block, parameters, &directions);
                scratch.scores(&directions, flat_mut(&mut u), flat_mut(&mut diagonal));
                sum.diagonal_squares.zip_mut_with(&diagonal, |sum, w| *sum += w * w);
                ndarray::Zip::from(&mut sum.excess_squares)
                    .and(&u)
                    .and(&diagonal)
                    .for_each(|sum, u: &f64, w| *sum += (u * u - w).powi(2));
                sum.isotropic_squares += diagonal.slice(s![..-1]).dot(&slopes).powi(2)
                    / varying.min(block.rows.nrows() as f64);
                rows.extend_from_slice(&scratch.whitened);
                scores.extend(&u);
                flush(&mut sum.gram, &mut rows, BLOCK_ROWS);
                flush(&mut sum.scores, &mut scores, BLOCK_ROWS);
            }
            flush(&mut sum.gram, &mut rows, 0);
            flush(&mut sum.scores, &mut scores, 0);
            sum
        };
        let add = |a: Self, b: Self| Self {
            gram: a.gram + b.gram,
            scores: a.scores + b.scores,
            diagonal_squares: a.diagonal_squares + b.diagonal_squares,
            excess_squares: a.excess_squares + b.excess_squares,
            isotropic_squares: a.isotropic_squares + b.isotropic_squares,
            tasks: a.tasks + b.tasks,
        };
        // Each piece has its own matrices, which must stay small beside its rows.
        let pieces =
            parallel::pieces_for(sample.entries * width).min(sample.entries / (16 * width * width));
        let mut sum = parallel::reduce(0..sample.tasks.len(), pieces, &piece, &add);
        linalg::mirror(&mut sum.gram);
        linalg::mirror(&mut sum.scores);
        sum
    }

    /// As [`at`](Self::at), from an even share of the tasks if there are many. That is close
    /// enough to set a scale, unless it misses a rare feature.
    pub(super) fn roughly_at(sample: &Sample<'_>, parameters: &Parameters) -> Self {
        const ENOUGH_TASKS: usize = 200;
        let width = parameters.mean.len() + 1;
        let stride = (sample.entries / (50 * width * width)).min(sample.tasks.len() / ENOUGH_TASKS);
        if stride > 1 {
            let part = Sample::new(sample.design, |j| {
                sample.tasks.binary_search(&j).is_ok_and(|place| place % stride == 0)
            });
            let mut rough = Self::at(&part, parameters);
            let features = width - 1;
            if rough.whitener(&Array1::ones(features)).is_ok_and(|basis| basis.ncols() == features)
            {
                let factor = sample.tasks.len() as f64 / rough.tasks;
                rough.gram *= factor;
                rough.diagonal_squares *= factor;
                rough.isotropic_squares *= factor;
                rough.tasks *= factor;
                return rough;
            }
        }
        Self::at(sample, parameters)
    }

    /// The sum of W, for the coefficients alone.
    pub(super) fn coefficients(&self) -> ArrayView2<'_, f64> {
        self.gram.slice(s![..-1, ..-1])
    }

    /// Directions T among the coefficients that `mask` marks, with T' (sum of W) T = I.
    pub(super) fn whitener(&self, mask: &Array1<f64>) -> Result<Array2<f64>> {
        let column = mask.view().insert_axis(Axis(1));
        whitener((&self.coefficients() * mask * column).view())
    }

    /// The `count` rows that, added to L, raise the likelihood fastest, each at the length that
    /// one step of Fisher scoring gives it. Rows past the directions that exist are 0.
    pub(super) fn new_directions(&self, varies: &Array1<f64>, count: usize) -> Result<Array2<f64>> {
        /// A row of length 0 is a stationary point, so even a useless one starts a little away.
        const LEAST_VARIANCE: f64 = 0.02;
        let basis = self.whitener(varies)?;
        let scores = linalg::product(
            basis.t(),
            linalg::product(self.scores.slice(s![..-1, ..-1]), basis.view()).view(),
        );
        let eigen = linalg::leading_eigen(scores.view(), count.min(basis.ncols()))?;
        let lengths =
            eigen.values.mapv(|ratio| ((ratio - 1.0).max(LEAST_VARIANCE) * self.tasks).sqrt());
        let mut rows = Array2::zeros((count, varies.len()));
        rows.slice_mut(s![..lengths.len(), ..])
            .assign(&linalg::product((eigen.vectors * lengths).t(), basis.t()));
        Ok(rows)
    }

    /// A score test of whether some slopes want more variance than the others have. Where none
    /// does, each squared positive score has mean 1/2 and variance 5/4.
    pub(super) fn suggests_diagonal(&self, varying_slopes: &Array1<f64>) -> bool {
        let excess = (&self.scores.diag() - &self.gram.diag())
            / self.excess_squares.mapv(|sum| sum.sqrt().max(f64::MIN_POSITIVE));
        let statistic =
            excess.slice(s![..-1]).mapv(|score| score.max(0.0).powi(2)).dot(varying_slopes);
        let count = varying_slopes.sum();
        statistic > count / 2.0 + 2.0 * (1.25 * count).sqrt()
    }
}
