//! Online sampling of rows by their ridge leverage.

use std::fmt::Debug;

use ndarray::{Array2, ArrayView2};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::control::Budget;
use crate::data::{AsRow, Row};
use crate::error::{Result, ensure};
use crate::linalg;
use crate::linalg::kernels::{self, flat, flat_mut};

/// Chooses which rows of a stream to keep. In [`ExactHrd`](super::ExactHrd), these refine the tree.
///
/// `Option` is one too: `None` keeps every row.
///
/// ```
/// use subspaces::geometry::Row;
/// use subspaces::online::{Coreset, RowSampler};
///
/// let (mut sampler, row) = (Coreset::new(2, 1)?, Row::new(&[0.6, 0.8])?);
/// for _ in 0..500 {
///     assert_eq!(sampler.would_keep(row)?, sampler.offer_row(row)?);
/// }
/// assert!(sampler.len() < 250); // A row that repeats is kept ever more rarely.
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait RowSampler: Debug + Send + Sync {
    /// Exactly what [`offer_row`](Self::offer_row) would answer next, without a change of state.
    ///
    /// # Errors
    /// If it cannot take the row.
    fn would_keep(&self, row: Row<'_>) -> Result<bool>;

    /// Takes in a row, and says whether it was kept.
    ///
    /// # Errors
    /// Only if [`would_keep`](Self::would_keep) fails.
    fn offer_row(&mut self, row: Row<'_>) -> Result<bool>;
}

impl<S: RowSampler> RowSampler for Option<S> {
    fn would_keep(&self, row: Row<'_>) -> Result<bool> {
        self.as_ref().map_or(Ok(true), |sampler| sampler.would_keep(row))
    }

    fn offer_row(&mut self, row: Row<'_>) -> Result<bool> {
        self.as_mut().map_or(Ok(true), |sampler| sampler.offer_row(row))
    }
}

/// The settings of a [`Coreset`].
///
/// ```
/// use subspaces::online::Coreset;
///
/// let mut small = Coreset::builder(2, 1).oversampling(2.0).seed(7).build()?;
/// let mut usual = Coreset::new(2, 1)?;
/// for t in (0..1000).map(f64::from) {
///     small.offer([t.cos(), t.sin()])?;
///     usual.offer([t.cos(), t.sin()])?;
/// }
/// assert!(2 * small.len() < usual.len());
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CoresetBuilder {
    pub(super) dimension: usize,
    pub(super) rank: usize,
    pub(super) oversampling: f64,
    pub(super) staleness: f64,
    pub(super) seed: u64,
    pub(super) budget: Budget,
}

impl CoresetBuilder {
    /// The constant c in the probability min(1, c * leverage). Default 16. Costs are distorted by
    /// up to about 2 / sqrt(c), a measured rule.
    #[must_use]
    pub fn oversampling(self, oversampling: f64) -> Self {
        Self { oversampling, ..self }
    }

    /// The share by which the kept rows may grow before leverages are brought up to date. The
    /// default of 0 costs an eigendecomposition for every row kept. Stale leverages are too high,
    /// so a larger share keeps a few more rows and loses no accuracy.
    #[must_use]
    pub fn staleness(self, staleness: f64) -> Self {
        Self { staleness, ..self }
    }

    /// The seed of its coins. Default 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The cap on the memory of its d x d matrices.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// An empty coreset.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, a setting is out of range, or d x d would pass
    /// the budget.
    pub fn build(self) -> Result<Coreset> {
        let d = self.dimension;
        ensure::dimension_and_rank(d, self.rank)?;
        ensure::positive("oversampling", self.oversampling)?;
        ensure::range(
            "staleness",
            self.staleness,
            (0.0..=1.0).contains(&self.staleness),
            "from 0 to 1",
        )?;
        self.budget
            .admit_square(d, "raise the budget, or use `Portfolio` or `FrequentDirections`")?;
        Ok(Coreset {
            rank: self.rank,
            oversampling: self.oversampling,
            staleness: self.staleness,
            rng: Xoshiro256PlusPlus::seed_from_u64(self.seed),
            rows: Vec::new(),
            weights: Vec::new(),
            energy: 0.0,
            gram: Array2::zeros((d, d)),
            eigenvalues: vec![0.0; d],
            eigenvectors: Array2::eye(d),
            decomposed_at: 0,
        })
    }
}

/// A few weighted rows on which every rank-k subspace costs about what it costs on the whole
/// stream so far: the paper's Theorem C.1.
///
/// Both of its merits have conditions. The number of rows kept grows as the logarithm of the
/// stream's energy over that of its first rows. So it is logarithmic in the stream's length for rows
/// of bounded length, but rows that keep growing are all kept. And the accuracy holds with high
/// probability, for rows that do not depend on its coins, and for costs above 1e-12 of the energy.
///
/// A row is kept with probability p = min(1, 2 c x' (G + ridge I)^-1 x) and weight 1 / p, where G
/// is the Gram matrix of the rows kept before. Kept rows are never removed or reweighted. O(d^2)
/// a row.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH),
/// which takes the theorem from
/// ["Near Optimal Linear Algebra in the Online and Sliding Window Models"](https://pmc.ncbi.nlm.nih.gov/articles/PMC8375632).
///
/// ```
/// let mut coreset = subspaces::online::Coreset::new(2, 1)?;
/// for _ in 0..10_000 {
///     coreset.offer(&[3.0, 4.0])?;
/// }
/// assert!(coreset.len() < 400);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Coreset {
    pub(super) rank: usize,
    pub(super) oversampling: f64,
    pub(super) staleness: f64,
    pub(super) rng: Xoshiro256PlusPlus,
    pub(super) rows: Vec<f64>,
    pub(super) weights: Vec<f64>,
    /// Of every row offered.
    pub(super) energy: f64,
    pub(super) gram: Array2<f64>,
    /// Of the Gram matrix when it held `decomposed_at` rows; an eigenvector in each row.
    pub(super) eigenvalues: Vec<f64>,
    pub(super) eigenvectors: Array2<f64>,
    pub(super) decomposed_at: usize,
}

impl Coreset {
    /// With the default settings.
    ///
    /// # Errors
    /// As [`CoresetBuilder::build`].
    pub fn new(dimension: usize, rank: usize) -> Result<Self> {
        Self::builder(dimension, rank).build()
    }

    /// The settings, to change before building.
    pub fn builder(dimension: usize, rank: usize) -> CoresetBuilder {
        CoresetBuilder {
            dimension,
            rank,
            oversampling: 16.0,
            staleness: 0.0,
            seed: 0,
            budget: Budget::default(),
        }
    }

    /// Takes in a row, and says whether it was kept. A zero row never is.
    ///
    /// # Errors
    /// If its length is wrong, an entry is not finite, or it has gaps or entry weights.
    pub fn offer(&mut self, row: impl AsRow) -> Result<bool> {
        self.offer_row(row.as_row()?)
    }

    /// The probability with which a row would be kept now.
    ///
    /// # Errors
    /// As [`offer`](Self::offer).
    pub fn probability(&self, row: impl AsRow) -> Result<f64> {
        let row = row.as_row()?;
        row.require_dimension(self.dimension())?;
        row.require_complete()?;
        let ridge = self.ridge_at(self.energy + row.energy()).max(f64::MIN_POSITIVE);
        let mut along = vec![0.0; self.dimension()];
        kernels::dots(&mut along, flat(&self.eigenvectors), &row.to_vec());
        let leverage: f64 = along
            .iter()
            .zip(&self.eigenvalues)
            .map(|(along, value)| row.weight() * along * along / (value + ridge))
            .sum();
        Ok((2.0 * self.oversampling * leverage).min(1.0))
    }

    /// The current ridge: the kept rows' best rank-k loss over 2 k. It never falls.
    pub fn ridge(&self) -> f64 {
        self.ridge_at(self.energy)
    }

    fn ridge_at(&self, energy: f64) -> f64 {
        /// While the rows span at most k directions, this gives a new one a probability of 1.
        const FLOOR: f64 = 1e-12;
        (self.eigenvalues[self.rank..].iter().sum::<f64>() / (2 * self.rank) as f64)
            .max(FLOOR * energy)
    }

    /// The number of entries in a row.
    pub fn dimension(&self) -> usize {
        self.gram.nrows()
    }

    /// The number of rows kept.
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// Whether no row has been kept.
    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// The kept rows as they came, in order.
    pub fn kept(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.len(), self.dimension()), &self.rows).expect("whole rows")
    }

    /// Each kept row's own weight over its probability.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The d x d sum of weight * x x' over the kept rows.
    pub fn gram(&self) -> ArrayView2<'_, f64> {
        self.gram.view()
    }
}

impl RowSampler for Coreset {
    fn would_keep(&self, row: Row<'_>) -> Result<bool> {
        Ok(self.rng.clone().random::<f64>() < self.probability(row)?)
    }

    fn offer_row(&mut self, row: Row<'_>) -> Result<bool> {
        let probability = self.probability(row)?;
        self.energy += row.energy();
        if probability == 0.0 || self.rng.random::<f64>() >= probability {
            return Ok(false);
        }
        let (x, weight) = (row.to_vec(), row.weight() / probability);
        kernels::add_outer(flat_mut(&mut self.gram), weight, &x, &x);
        self.rows.extend(x);
        self.weights.push(weight);
        // If the eigensolver fails, the old decomposition is only stale, which is safe.
        if self.len() as f64 > self.decomposed_at as f64 * (1.0 + self.staleness)
            && let Ok(eigen) = linalg::eigen(self.gram.view())
        {
            self.eigenvalues = eigen.values.iter().map(|value| value.max(0.0)).collect();
            self.eigenvectors.assign(&eigen.vectors.t());
            self.decomposed_at = self.len();
        }
        Ok(true)
    }
}
