//! The weighted low-rank problem itself, for a matrix in memory.

use ndarray::{Array2, ArrayView2, Axis, s};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::control::{Budget, Control, FitReport, Progress, Termination};
use crate::data::AsBatch;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::kernels::flat_mut;
use crate::linalg::packs::LANES;
use crate::linalg::{self, PackedSystems, parallel, product, triangle};

/// The subspace of a given rank with the least weighted loss: the sum of w_ij (x_ij - (U V')_ij)^2, with
/// no mean and no prior. It is the baseline for [`approximate`](super::approximate) and for learners of
/// rows with gaps or entry weights. To forecast the gaps, use
/// [`Completion`](crate::completion::Completion), which does not overfit.
///
/// The problem is NP-hard, so this is a local optimum, found by alternating least squares at
/// O(n d k^2) a sweep. Every entry starts with some weight toward 0, which makes the problem nearly an
/// SVD, and that weight is then taken away by halves.
///
/// ```
/// use subspaces::{geometry::Batch, online::WeightedLowRank};
///
/// let matrix = [[1.0, 2.0], [2.0, 4.0], [3.0, 100.0]];
/// let weighted = Batch::new(&matrix)?.with_entry_weights(&[[1.0, 1.0], [1.0, 1.0], [1.0, 0.0]])?;
/// let fit = WeightedLowRank::new(1).fit(weighted)?;
/// assert!(fit.report.converged() && fit.report.objective < 1e-12);
/// assert!(fit.subspace.loss([3.0, 6.0])? < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeightedLowRank {
    rank: usize,
    max_iterations: usize,
    budget: Budget,
}

/// The result of [`WeightedLowRank::fit`], whose page has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WeightedFit {
    /// V. [`Subspace::transform`] gives U.
    pub subspace: Subspace,
    /// How the sweeps ended. The objective is the weighted loss.
    pub report: FitReport,
}

impl WeightedLowRank {
    /// At this rank, from 1 to d.
    pub fn new(rank: usize) -> Self {
        Self { rank, max_iterations: 500, budget: Budget::default() }
    }

    /// The most sweeps. The default is 500, and the first 40 are spent on the way in.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The cap on its working memory: two copies of the matrix, and k^2 / 2 numbers for each row or
    /// column of its longer side.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Fits n x d rows. Give their weights or gaps through a [`Batch`](crate::geometry::Batch).
    ///
    /// # Errors
    /// If there is no row, the rank is out of range, or the budget is too small.
    pub fn fit(&self, rows: impl AsBatch) -> Result<WeightedFit> {
        self.fit_with(rows, &mut Control::new())
    }

    /// [`fit`](Self::fit), reporting each sweep to `control`, which may cancel.
    ///
    /// # Errors
    /// As [`fit`](Self::fit).
    pub fn fit_with(&self, rows: impl AsBatch, control: &mut Control<'_>) -> Result<WeightedFit> {
        /// The last weight toward 0, beside a line's mean weight. It keeps a line with few entries solvable.
        const LEAST_PULL: f64 = 1e-12;
        /// It stops once a sweep gains this share of the loss, or this share of all the energy.
        const GAINS: [f64; 2] = [1e-7, 1e-15];
        let rows = rows.as_batch()?;
        let (n, d, k) = (rows.len(), rows.dimension(), self.rank.min(rows.len()));
        ensure::at_least("rows", 1, n)?;
        ensure::dimension_and_rank(d, self.rank)?;
        self.budget.admit(
            &[n.max(d), 2 * n.min(d) + triangle(k + 4)],
            "raise the budget, or use `Completion`",
        )?;
        let mut weights = Array2::from_shape_fn((n, d), |(i, j)| rows.row(i).weight_of(j));
        let mut pulls = rows.to_array();
        weights /= linalg::binary_scale(linalg::max_abs(&weights));
        pulls.zip_mut_with(&weights, |value, &weight| *value *= f64::from(weight > 0.0));
        pulls /= linalg::binary_scale(linalg::max_abs(&pulls));
        let energy =
            pulls.iter().zip(&weights).map(|(value, weight)| weight * value * value).sum::<f64>();
        pulls *= &weights;

        let mut right =
            Subspace::random(d, k, &mut Xoshiro256PlusPlus::seed_from_u64(0))?.basis().to_owned();
        let (mut report, mut pull) =
            (FitReport::new(f64::INFINITY, 0, Termination::IterationLimit), 1.0);
        while report.iterations < self.max_iterations
            && report.termination == Termination::IterationLimit
        {
            let left = solve(weights.view(), pulls.view(), &right, pull)?.0;
            let explained;
            (right, explained) = solve(weights.t(), pulls.t(), &left, pull)?;
            let before = std::mem::replace(&mut report.objective, energy - explained);
            report.iterations += 1;
            if control
                .report(Progress::new("sweeps", report.iterations, self.max_iterations))
                .is_break()
            {
                report.termination = Termination::Cancelled;
            } else if pull == LEAST_PULL
                && before - report.objective <= GAINS[0] * report.objective + GAINS[1] * energy
            {
                report.termination = Termination::Converged;
            }
            pull = (pull / 2.0).max(LEAST_PULL);
        }
        let subspace = Subspace::from_basis(right).resized(self.rank);
        report.objective = subspace.total_loss(rows)?;
        Ok(WeightedFit { subspace, report })
    }
}

/// Fits each row by the orthonormal columns of `other`. Returns an orthonormal basis of the fitted
/// coordinates, and the energy that they explain.
fn solve(
    weights: ArrayView2<'_, f64>,
    pulls: ArrayView2<'_, f64>,
    other: &Array2<f64>,
    pull: f64,
) -> Result<(Array2<f64>, f64)> {
    const BLOCK: usize = 32 * LANES;
    let (n, k) = (weights.nrows(), other.ncols());
    let pairs: Vec<(usize, usize)> = (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))).collect();
    let squares = Array2::from_shape_fn((other.nrows(), pairs.len()), |(j, p)| {
        other[(j, pairs[p].0)] * other[(j, pairs[p].1)]
    });
    let mut fitted = Array2::zeros((n, k));
    let piece = |part: std::ops::Range<usize>, out: &mut [f64]| {
        let (mut systems, mut explained) = (PackedSystems::new(k), 0.0);
        for (block, out) in parallel::blocks(part, BLOCK).zip(out.chunks_mut(BLOCK * k)) {
            let (weights, pulls) =
                (weights.slice(s![block.clone(), ..]), pulls.slice(s![block, ..]));
            let (matrices, vectors) =
                (product(weights, squares.view()), product(pulls, other.view()));
            let ridges = weights
                .sum_axis(Axis(1))
                .mapv(|sum| (pull * sum / other.nrows() as f64).max(1e-200));
            for (first, out) in (0..).step_by(LANES).zip(out.chunks_mut(LANES * k)) {
                for (lane, i) in (first..first + LANES).map(|i| i.min(ridges.len() - 1)).enumerate()
                {
                    for (p, &(a, b)) in pairs.iter().enumerate() {
                        systems.matrix[p].0[lane] = matrices[(i, p)]
                            + if a == b { ridges[i] + 1e-14 * matrices[(i, p)] } else { 0.0 };
                    }
                    (0..k).for_each(|a| systems.vector[a].0[lane] = vectors[(i, a)]);
                }
                systems.solve();
                for (lane, out) in out.chunks_mut(k).enumerate() {
                    (0..k).for_each(|a| out[a] = systems.vector[a].0[lane]);
                    explained += vectors.row(first + lane).dot(&ndarray::aview1(out));
                }
            }
        }
        explained
    };
    let pieces = parallel::pieces_for(weights.len() * pairs.len() / 4);
    let explained =
        parallel::reduce_into(0..n, flat_mut(&mut fitted), k, pieces, &piece, &|a, b| a + b);
    ensure::finite("the weights differ too widely", &fitted)?;
    Ok((linalg::orthonormal_factor(fitted.view(), k), explained))
}
