//! The learner of the paper's experiments.

use ndarray::{Array1, Array2};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::cells::{CellTree, Limits};
use super::proposal::extend_greedily;
use crate::control::Budget;
use crate::data::Row;
use crate::error::{Result, ensure};
use crate::geometry::{Subspace, span_loss};
use crate::linalg::{self, draw, heaviest, kernels, normalize_log_weights};
use crate::online::gaussian::Gaussian;
use crate::online::{Coreset, OnlineLearner, RowSampler};

pub(super) const POOL: usize = 16;
/// A tuple is proposed in every early round, and then in every tenth.
const EARLY_ROUNDS: u64 = 100;
const PROPOSE_EVERY: u64 = 10;

/// The settings of an [`Hrd`]. The first five defaults are the paper's.
///
/// ```
/// use subspaces::online::{self, Hrd};
///
/// let mut learner = Hrd::builder(3, 1).leaf_points(5, 10).max_leaves(4).build()?;
/// let rows: Vec<_> = (0..200).map(f64::from).map(|t| [t.cos(), t.sin(), (t * t).sin()]).collect();
/// online::run(&mut learner, &rows)?;
/// assert!((2..=4).contains(&learner.centroids().nrows()));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HrdBuilder {
    pub(super) dimension: usize,
    pub(super) rank: usize,
    pub(super) limits: Limits,
    pub(super) learning_rate: f64,
    oversampling: f64,
    seed: u64,
    budget: Budget,
}

impl HrdBuilder {
    /// A leaf may split from `min` points on, and must at `max`. Default 20 and 100.
    #[must_use]
    pub fn leaf_points(self, min: usize, max: usize) -> Self {
        Self { limits: Limits { min_points: min, max_points: max, ..self.limits }, ..self }
    }

    /// The most hyperplanes in a split, from 1 to 64. Default 15.
    #[must_use]
    pub fn normals(self, normals: usize) -> Self {
        Self { limits: Limits { normals, ..self.limits }, ..self }
    }

    /// The mean squared sine from its centroid above which a leaf splits early. Default 0.1.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { limits: Limits { epsilon, ..self.limits }, ..self }
    }

    /// Hedge's rate, on losses divided by the rows' mean energy. Default 0.5.
    #[must_use]
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate, ..self }
    }

    /// The most leaves. Default 512.
    #[must_use]
    pub fn max_leaves(self, max_leaves: usize) -> Self {
        Self { limits: Limits { max_leaves, ..self.limits }, ..self }
    }

    /// The most splits above a leaf. Default 12.
    #[must_use]
    pub fn max_depth(self, max_depth: usize) -> Self {
        Self { limits: Limits { max_depth, ..self.limits }, ..self }
    }

    /// The [oversampling](crate::online::CoresetBuilder::oversampling) of its coreset. Default 16.
    #[must_use]
    pub fn oversampling(self, oversampling: f64) -> Self {
        Self { oversampling, ..self }
    }

    /// The seed of its hyperplanes and its coreset. Default 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The cap on the memory of the coreset's d x d matrices.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Limits { min_points, max_points, normals, epsilon, max_leaves, .. } = self.limits;
        ensure::at_least("points in a leaf that splits", 2, min_points)?;
        ensure::range(
            "the most points in a leaf",
            max_points as f64,
            max_points >= min_points,
            "at least the least",
        )?;
        ensure::range("normals", normals as f64, (1..=64).contains(&normals), "from 1 to 64")?;
        ensure::fraction("epsilon", epsilon)?;
        ensure::at_least("leaves", 1, max_leaves)?;
        ensure::positive("learning_rate", self.learning_rate)
    }

    /// A learner that has seen no row.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, a setting is out of range, or d x d would pass
    /// the budget.
    pub fn build(self) -> Result<Hrd> {
        /// The leverages only steer the sampling, so they may lag.
        const STALENESS: f64 = 0.1;
        self.check()?;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let coreset = Coreset::builder(self.dimension, self.rank)
            .oversampling(self.oversampling)
            .staleness(STALENESS)
            .seed(rng.next_u64())
            .budget(self.budget)
            .build()?;
        Ok(Hrd {
            rank: self.rank,
            learning_rate: self.learning_rate,
            cells: CellTree::new(self.dimension, self.limits, rng),
            coreset,
            recent: Vec::new(),
            pool: vec![Subspace::initial(self.dimension, self.rank).flat().to_vec()],
            weights: vec![1.0],
            rounds: 0,
            energy: 0.0,
        })
    }
}

/// The practical spherical HRD learner. It runs at any size, and has no guarantee.
///
/// Rows' directions fill a tree that is cut by hyperplanes. Now and then it proposes the k leaf
/// centroids that greedily capture the most of a [`Coreset`]'s energy, made up with recent rows
/// if there are too few, and Hedge mixes the last 16 proposals. The paper leaves the split test and
/// the choice of tuples open, so those are this crate's own. Only the coreset grows with the
/// stream, and logarithmically. A row costs O(d^2), and a proposal O(leaves d^2).
///
/// Rows may have any length, gaps and entry weights.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// ```
/// use subspaces::online::{self, Hrd};
///
/// // Unit rows in a plane that the learner does not start in.
/// let row = |t: f64| [0.0, 0.0, 0.0, t.cos(), t.sin()];
/// let rows: Vec<_> = (0..500).map(f64::from).map(row).collect();
/// assert!(online::run(&mut Hrd::new(5, 2)?, &rows)?.loss < 5.0);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Hrd {
    pub(super) rank: usize,
    pub(super) learning_rate: f64,
    pub(super) cells: CellTree,
    pub(super) coreset: Coreset,
    /// The directions of the last k rows.
    pub(super) recent: Vec<f64>,
    /// Orthonormal bases, each in k consecutive rows, and their probabilities.
    pub(super) pool: Vec<Vec<f64>>,
    pub(super) weights: Vec<f64>,
    pub(super) rounds: u64,
    pub(super) energy: f64,
}

impl Hrd {
    /// With the default settings.
    ///
    /// # Errors
    /// As [`HrdBuilder::build`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> HrdBuilder {
        let limits = Limits {
            min_points: 20,
            max_points: 100,
            normals: 15,
            epsilon: 0.1,
            max_depth: 12,
            max_leaves: 512,
        };
        HrdBuilder {
            dimension,
            rank,
            limits,
            learning_rate: 0.5,
            oversampling: 16.0,
            seed: 0,
            budget: Budget::default(),
        }
    }

    /// The leaves' unit centroids, one a row; none before the first row.
    pub fn centroids(&self) -> Array2<f64> {
        let (leaves, d) =
            (if self.rounds == 0 { 0 } else { self.cells.leaves() }, self.dimension());
        Array2::from_shape_vec((leaves, d), self.cells.centroids()[..leaves * d].to_vec())
            .expect("whole rows")
    }

    /// The coreset on which proposals are scored.
    pub fn coreset(&self) -> &Coreset {
        &self.coreset
    }

    /// The probability of each tuple in the pool.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    fn losses(&self, row: Row<'_>) -> Result<Vec<f64>> {
        self.check(row)?;
        let mut scratch = Vec::new();
        Ok(self.pool.iter().map(|basis| span_loss(basis, row, &mut scratch)).collect())
    }

    fn model(&self) -> Gaussian<'_> {
        let (count, energies) =
            (Gaussian::directions(self.dimension(), self.rank), &self.coreset.eigenvalues);
        Gaussian {
            axes: &kernels::flat(&self.coreset.eigenvectors)[..count * self.dimension()],
            energies: &energies[..count],
            total: energies.iter().sum(),
            rank: self.rank,
        }
    }

    fn normalize_weights(&mut self) {
        let total: f64 = self.weights.iter().sum();
        self.weights.iter_mut().for_each(|weight| *weight /= total);
    }

    /// The newcomer takes half of every member's weight, and the lightest member leaves.
    fn propose(&mut self) {
        let (mut basis, gram) = (Vec::new(), self.coreset.gram());
        extend_greedily(&mut basis, self.rank, &self.cells.centroids(), gram);
        extend_greedily(&mut basis, self.rank, &self.recent, gram);
        if self.pool.len() == POOL {
            let lightest =
                heaviest(&self.weights.iter().map(|weight| -weight).collect::<Vec<f64>>());
            self.pool.remove(lightest);
            self.weights.remove(lightest);
        }
        self.pool
            .push(Subspace::from_axes(basis, self.dimension()).resized(self.rank).flat().to_vec());
        self.weights.push(self.weights.iter().sum());
        self.normalize_weights();
    }
}

impl OnlineLearner for Hrd {
    fn dimension(&self) -> usize {
        self.cells.dimension
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn subspace(&self) -> Subspace {
        Subspace::from_axes(self.pool[heaviest(&self.weights)].clone(), self.dimension())
    }

    fn learn(&mut self, row: Row<'_>) -> Result<()> {
        self.observe_row(row).map(drop)
    }

    fn sample(&self, rng: &mut dyn Rng) -> Subspace {
        Subspace::from_axes(self.pool[draw(&self.weights, rng)].clone(), self.dimension())
    }

    fn expected_loss(&self, row: Row<'_>) -> Result<f64> {
        Ok(kernels::dot(&self.losses(row)?, &self.weights))
    }

    fn observe_row(&mut self, row: Row<'_>) -> Result<f64> {
        let losses = self.losses(row)?;
        let (expected, energy) = (kernels::dot(&losses, &self.weights), row.energy());
        if energy < f64::MIN_POSITIVE {
            return Ok(expected);
        }
        let (mut x, weight) = self.model().complete(row);
        self.coreset.offer_row(Row::trusted(&x).weighing(weight))?;
        self.rounds += 1;
        self.energy += energy;
        /// About 1e-200, from which a subspace can still come back.
        const LEAST_LOG_WEIGHT: f64 = -460.0;
        let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
        for (weight, loss) in self.weights.iter_mut().zip(losses) {
            let excess = (loss - least) / self.energy * self.rounds as f64;
            *weight = (weight.ln() - self.learning_rate * excess).max(LEAST_LOG_WEIGHT);
        }
        normalize_log_weights(&mut self.weights);

        let length = linalg::length(&x).max(f64::MIN_POSITIVE);
        kernels::scale(&mut x, length.recip());
        self.cells.insert(&x);
        if self.recent.len() == self.rank * x.len() {
            self.recent.drain(..x.len());
        }
        self.recent.extend(x);
        if self.rounds <= EARLY_ROUNDS || self.rounds.is_multiple_of(PROPOSE_EVERY) {
            self.propose();
        }
        Ok(expected)
    }

    fn fill_row(&self, row: Row<'_>) -> Result<Array1<f64>> {
        self.check(row).map(|()| row.filled_from(self.model().estimate(row)))
    }
}
